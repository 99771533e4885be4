"""Every backward pass through a replay gives the eager gradients, and is replayed if it repeats."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from graphs_kit import WARM, Net, compare, step, warm

import stylegan_ops
from stylegan_ops import graphed
from stylegan_ops.compat.nvlabs import conv2d_gradfix

grad = torch.autograd.grad


class Features(Net):
    """Each result depends on the one before it, and all on x. One step is an operator of ours."""

    def forward(self, x):
        low = stylegan_ops.bias_act(self.first(x), act="tanh")
        middle = self.second(low) * x[:, :3]
        return low, middle, (middle.sin() + low[:, :3] * x[:, 1:]).exp(), x.cos()


def _with_a_hook(results, x, net):
    results[1].register_hook(lambda gradient: gradient * 3)
    return grad(results[2].sum(), [x, net.first.weight])


def _with_a_retained_gradient(results, x, net):
    results[0].retain_grad()
    (results[2].sum() + results[0].sum()).backward()
    return results[0].grad, x.grad


def _path_length(results, x, net):
    (slope,) = grad(results[2].square().sum(), results[1], create_graph=True)
    return grad(slope.square().sum(), [results[1], results[0], x, net.second.weight])


def _one_after_another(results, x, net):
    return grad(results[3].sum(), x), grad(results[0].sum(), x)


PASSES = {
    "from the lowest": lambda results, x, net: grad(
        results[0].sum(), [x, *net.parameters()], allow_unused=True
    ),
    "from the highest": lambda results, x, net: grad(results[2].sum(), [x, *net.parameters()]),
    "from all": lambda results, x, net: grad(sum(y.square().sum() for y in results), x),
    "to another result": lambda results, x, net: grad(results[2].sum(), results[:2]),
    "with a hook": _with_a_hook,
    "with a retained gradient": _with_a_retained_gradient,
    "twice, through a result": _path_length,
    "one after another": _one_after_another,
}


@pytest.mark.parametrize("name", PASSES)
def test_results_that_depend_on_one_another(device, graphs, name):
    def program(net, draw):
        gradients = []
        for _ in range(WARM + 2):
            x = draw().requires_grad_()
            gradients.append(PASSES[name](net(x), x, net))
        return gradients

    compare(device, program, Features)
    assert graphs.said("captured the backward pass") and not graphs.said("eagerly")


def test_each_pass_may_differ_from_the_one_before(device, graphs):
    def program(net, draw):
        gradients = []
        for differentiate in 3 * list(PASSES.values()):
            x = draw().requires_grad_()
            gradients.append(differentiate(net(x), x, net))
        return gradients

    compare(device, program, Features)
    assert graphs.replays > 40


def test_retain_graph(device, graphs):
    def program(net, draw):
        warm(net, draw)
        y, weight = net(draw()), net.first.weight
        results = [grad(y.sum(), weight, retain_graph=True), warm(net, draw, 6)]
        results.append(grad(y.square().sum(), weight))
        with pytest.raises(RuntimeError, match="second time"):
            grad(y.sum(), weight)
        return results

    compare(device, program)
    assert not graphs.said("eagerly")


@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives_are_replayed_too(device, graphs, order):
    def program(net, draw):
        for turn in range(2 * WARM):
            x = draw().requires_grad_()
            y = value = net(x, noisy=True)
            if turn == 2 * WARM - 1:
                net.strength = 2.0  # The call that ran is what counts.
            for _ in range(order - 1):
                (value,) = grad(value.sin().sum(), x, create_graph=True)
            (value.square().sum() + y.sum()).backward()
        return x.grad, [parameter.grad for parameter in net.parameters()]

    compare(device, program)
    assert graphs.said("captured the backward pass of the backward pass of Net")


def _both(y, slope, x, net):
    (slope.square().sum() + y.square().sum()).backward()


def _twice_over(y, slope, x, net):
    for _ in range(2):
        (slope.square().sum() + y.square().sum()).backward(retain_graph=True)


def _after_a_failed_pass(y, slope, x, net):
    hook = y.register_hook(lambda gradient: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        grad(slope.square().sum() + y.sum(), net.first.weight, retain_graph=True)
    hook.remove()
    y.square().sum().backward()


def _with_two_derivatives(y, slope, x, net):
    (other,) = grad(y[:, 0].sum(), net.first.weight, create_graph=True)
    (slope.square().sum() + other.square().sum() + y.sum()).backward()


def _with_an_undefined_gradient(y, slope, x, net):
    class Nothing(torch.autograd.Function):
        forward = staticmethod(lambda ctx, y: y.sum())
        backward = staticmethod(lambda ctx, gradient: None)

    (slope.square().sum() + Nothing.apply(y)).backward()


PENALTIES = {
    "both": _both,
    "the derivative alone": lambda y, slope, x, net: slope.square().sum().backward(),
    "to some inputs": lambda y, slope, x, net: grad(slope.square().sum() + y.sum(), [x]),
    "with a history": lambda y, slope, x, net: grad(
        grad(slope.square().sum() + y.sum(), x, create_graph=True)[0].square().sum(), x
    ),
    "to the unused result": lambda y, slope, x, net: grad(
        slope.square().sum(), [x, y], allow_unused=True
    )[0],
    "to the result too": lambda y, slope, x, net: grad(slope.square().sum() + y.sum(), [x, y]),
    "twice over": _twice_over,
    "after a failed pass": _after_a_failed_pass,
    "with two derivatives": _with_two_derivatives,
    "with an undefined gradient": _with_an_undefined_gradient,
}


def _penalise(net, draw, penalty):
    x = draw().requires_grad_()
    y = net(x)
    (slope,) = grad(y, x, torch.randn_like(y), create_graph=True)
    return penalty(y, slope, x, net), x.grad


@pytest.mark.parametrize("name", PENALTIES)
def test_a_loss_of_a_result_and_its_derivative(device, graphs, name):
    def program(net, draw):
        results = [_penalise(net, draw, PENALTIES[name]) for _ in range(2 * WARM)]
        return results, [parameter.grad for parameter in net.parameters()]

    compare(device, program)
    assert graphs.said("captured the backward pass") and not graphs.said("eagerly")


def test_such_a_loss_walks_the_history_once(device, graphs):
    net = graphed(Net().to(device))
    for _ in range(2 * WARM):
        before, x = graphs.replays, torch.randn(2, 4, device=device, requires_grad=True)
        y = net(x)
        with ThreadPoolExecutor(1) as thread:  # As a GPU's backward passes are.
            (slope,) = thread.submit(grad, y.sum(), x, create_graph=True).result()
        _both(y, slope, x, net)
    assert graphs.replays - before == 3  # The call, the derivative, and one pass from the loss.


def test_a_second_derivative_after_its_argument_was_changed_is_refused(device, graphs):
    net = graphed(Net().to(device))
    for _ in range(WARM - 1):
        x = torch.ones(2, 4, device=device, requires_grad=True) * 2
        y = net(x)
    x.mul_(2)
    with pytest.raises(RuntimeError, match="changed in place since the call"):
        grad(y.sum(), net.first.weight, create_graph=True)


def test_a_changed_weight_raises_only_in_a_pass_that_reads_it(device, graphs):
    def program(net, draw):
        for _ in range(WARM - 1):
            x = draw().requires_grad_()
            results = net(x)
        with torch.no_grad():
            net.second.weight.add_(1)
        gradient = grad(results[0].sum(), x, retain_graph=True)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            results[1].sum().backward()
        return gradient

    compare(device, program, Features)
    assert graphs.replays == 1


def test_a_whole_pass_without_weight_gradients(device, graphs):
    class Convolving(Net):
        def forward(self, x):
            weight = self.first.weight[:, :, None, None] * 2
            y = conv2d_gradfix.conv2d(x[:, :, None, None], weight, self.first.bias)
            return y, y.sin()

    def program(net, draw):
        for _ in range(WARM + 1):
            with conv2d_gradfix.no_weight_gradients():
                net(draw())[1].sum().backward()
        return net.first.weight.grad, net.first.bias.grad

    compare(device, program, Convolving)
    assert graphs.said("captured the backward pass")


SLOPE = 2.0
passes = []


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * SLOPE


class Counted(Scale):
    @staticmethod
    def backward(ctx, gradient):
        passes.append(None)
        return gradient * len(passes)


class Forgetful(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        slope, ctx.slope = ctx.slope, None
        return gradient * slope


@pytest.mark.parametrize(
    "function, message",
    [
        (Scale, "backward pass of Custom has changed"),
        (Counted, "(backward) changes passes"),
        (Forgetful, "may not work twice"),
    ],
)
def test_the_programs_own_backward_functions(device, graphs, monkeypatch, function, message):
    class Custom(Net):
        def forward(self, x):
            return function.apply(super().forward(x))

    def program(net, draw):
        passes.clear()
        results = warm(net, draw, 2 * WARM)
        with monkeypatch.context() as patches:
            patches.setitem(globals(), "SLOPE", 3.0)
            return results, step(net, draw()), len(passes)

    compare(device, program, Custom)
    assert graphs.said(message), graphs.messages


def test_distributed_data_parallel_with_accumulation(device, graphs):
    def program(net, draw):
        parallel = torch.nn.parallel.DistributedDataParallel(net)
        parallel.register_comm_hook(None, halve)
        optimiser = torch.optim.SGD(net.parameters(), 0.1)
        for _ in range(WARM):
            optimiser.zero_grad()
            with parallel.no_sync():
                parallel(draw()).square().mean().backward()
            parallel(draw()).square().mean().backward()
            optimiser.step()
        return net.state_dict()

    def halve(state, bucket):
        """As if another rank had only zeros."""
        future = torch.distributed.all_reduce(bucket.buffer().div_(2), async_op=True).get_future()
        return future.then(lambda done: done.value()[0])

    backend = "nccl" if device == "cuda" else "gloo"
    torch.distributed.init_process_group(
        backend, store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        compare(device, program)
    finally:
        torch.distributed.destroy_process_group()
    assert graphs.replays == 13, graphs.messages
