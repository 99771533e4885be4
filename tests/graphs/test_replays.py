"""A replay is never stale: whatever a program does, it gets the answers of eager calls."""

import contextlib
import copy
import pickle
import threading

import graphs_kit
import pytest
import torch
from graphs_kit import WARM, Net, compare, step, warm
from layers_kit import assert_close
from torch.utils.checkpoint import checkpoint

from stylegan_ops import graphed


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_results_and_gradients_outlive_later_calls(device, graphs, mode):
    compare(device, mode()(lambda net, draw: warm(net, draw, WARM + 2)))
    assert (graphs.captures, graphs.replays) == ((2, 7) if mode is torch.enable_grad else (1, 4))


def test_a_result_may_be_changed_in_place(device, graphs):
    def program(net, draw):
        for _ in range(WARM + 1):
            y = net(draw()).mul_(2)
            y.sum().backward()
        return y, net.first.weight.grad

    compare(device, program)
    assert graphs.replays == 5


def test_several_forward_calls_before_one_backward(device, graphs):
    def program(net, draw):
        results = []
        for _ in range(2 * WARM):
            inputs = [draw().requires_grad_() for _ in range(3)]
            a, b, c = (net(x, noisy=True) for x in inputs)
            results.append(torch.autograd.grad((a * b * c).sum(), [*inputs, net.first.weight]))
        return results

    compare(device, program)
    assert graphs.captures == 4


def test_a_change_between_two_forward_calls_of_one_backward(device, graphs):
    def program(net, draw):
        warm(net, draw)
        first = net(draw())
        net.strength = 0.25
        net.offset.add_(1)
        return torch.autograd.grad((first * net(draw())).sum(), list(net.parameters()))

    compare(device, program)
    assert graphs.replays >= 4


def test_gradients_accumulate_and_tensor_hooks_run_once(device, graphs):
    def program(net, draw):
        x, seen = draw().requires_grad_(), []
        net.first.weight.register_hook(lambda gradient: seen.append(gradient) or gradient * 2)
        for i in range(WARM + 3):
            net(x * i).sum().backward()
        return x.grad, [parameter.grad for parameter in net.parameters()], seen

    compare(device, program)
    assert graphs.replays == 9


def _load(net):
    net.load_state_dict({name: value + 1 for name, value in net.state_dict().items()})


KEEPS_THE_GRAPH = {
    "in place": torch.no_grad()(lambda net: net.first.weight.mul_(2)),
    "through data": lambda net: net.first.weight.data.mul_(2),
    "buffer": lambda net: net.offset.add_(1),
    "load_state_dict": _load,
    "equal attribute": lambda net: setattr(net, "strength", float("0.5")),
    "own hook": lambda net: net.register_forward_hook(lambda _, x, y: y * 2),
}
DROPS_THE_GRAPH = {
    "data assigned": lambda net: setattr(net.first.weight, "data", net.first.weight.data * 2),
    "data transposed": lambda net: setattr(
        net.first.weight, "data", net.first.weight.data.view(4, 5).t()
    ),
    "parameter replaced": lambda net: setattr(
        net.first, "bias", torch.nn.Parameter(net.first.bias + 1)
    ),
    "buffer replaced": lambda net: setattr(net, "offset", net.offset * 2),
    "there and back": lambda net: net.half().float(),
    "frozen": lambda net: net.first.requires_grad_(False),
    "buffer thawed": lambda net: net.offset.requires_grad_(),
    "submodule swapped": lambda net: setattr(
        net, "second", torch.nn.Linear(5, 3).to(net.offset.device)
    ),
    "class swapped": lambda net: setattr(net.first, "__class__", Negated),
    "attribute": lambda net: setattr(net, "strength", 0.25),
    "list attribute": lambda net: net.gains.reverse(),
    "eval": lambda net: net.eval(),
}


class Negated(torch.nn.Linear):
    def forward(self, x):
        return -super().forward(x)


@pytest.mark.parametrize("name", [*KEEPS_THE_GRAPH, *DROPS_THE_GRAPH])
@pytest.mark.parametrize("noisy", [False, True])
def test_a_change_to_the_module(device, graphs, name, noisy):
    def program(net, draw):
        before = warm(net, draw, noisy=noisy)
        {**KEEPS_THE_GRAPH, **DROPS_THE_GRAPH}[name](net)
        return before, warm(net, draw, 2 * WARM, noisy=noisy)

    compare(device, program)
    assert graphs.captures == (2 if name in KEEPS_THE_GRAPH else 4), graphs.messages


def test_phases_that_turn_requires_grad_on_and_off_keep_their_graphs(device, graphs):
    def program(net, draw):
        results = []
        for _ in range(WARM + 3):
            for is_trained in True, False:
                results += step(net.requires_grad_(is_trained), draw().requires_grad_())
        return results

    compare(device, program)
    assert graphs.captures == 4 and not graphs.said("dropped")


WRITES = {
    "in place": lambda net, y: net.offset.lerp_(y.detach().mean(0), 0.5),
    "through data": lambda net, y: net.offset.data.add_(1),
    "to a weight": lambda net, y: net.first.bias.data.mul_(0.9),
    "by batch norm": lambda net, y: net.norm(y),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_call_that_updates_a_buffer_does_so_once_at_each_replay(device, graphs, name):
    write = WRITES[name]

    class Averaging(Net):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(3)

        def forward(self, x):
            y = super().forward(x)
            return y + write(self, y).sum()

    def program(net, draw):
        results = warm(net, draw, WARM + 1)
        net.strength = 0.25  # The stale graph must not run even once more.
        return results, warm(net, draw, 1), net.state_dict()

    compare(device, program, Averaging, 1e-4)
    assert graphs.replays == 5, graphs.messages


def test_autograd_learns_of_a_replays_write(device, graphs):
    class Counting(Net):
        def forward(self, x):
            return x + self.offset.add_(1).sum()

    net, x = graphed(Counting().to(device)), torch.ones(3, device=device)
    warm(net, lambda: x)
    product = x.clone().requires_grad_() * net.offset
    net(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
    assert graphs.replays == 3


def test_what_a_call_copies_from_the_host_is_kept(device, graphs):
    class Masked(Net):
        def forward(self, x):
            mask = torch.arange(self.count, dtype=torch.float64).to(x).mul_(2)
            return (
                super().forward(x) * mask.sum() + torch.tensor([self.count], device=x.device) * 1.0
            )

    def program(net, draw):
        results = []
        for net.count in 3.0, 5.0:
            results += warm(net, draw, 2 * WARM)
        return results

    compare(device, program, Masked)
    assert graphs.captures == 4, graphs.messages


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_another_dtype(device, graphs, dtype):
    def program(net, draw):
        return warm(net, draw), warm(net.to(dtype), lambda: draw().to(dtype))

    compare(device, program, tolerance=1e-2)
    assert graphs.captures == 4


@pytest.mark.parametrize("holder, name", [(graphs_kit, "GAIN"), (torch.nn.Linear, "forward")])
def test_a_patched_global_or_method(device, graphs, monkeypatch, holder, name):
    def program(net, draw):
        before = warm(net, draw)
        with monkeypatch.context() as patches:
            patches.setattr(holder, name, 3.0 if name == "GAIN" else lambda m, x: x @ m.weight.t())
            return before, warm(net, draw, 1)

    compare(device, program)
    assert graphs.said("has changed")


@pytest.mark.parametrize(
    "register",
    [
        lambda net, hook: net.first.register_forward_hook(hook),
        lambda net, hook: net.first.register_forward_pre_hook(hook),
        lambda net, hook: net.second.register_full_backward_hook(hook),
        lambda net, hook: torch.nn.modules.module.register_module_forward_hook(hook),
    ],
)
def test_a_hook_runs_at_every_call_until_it_is_removed(device, graphs, register):
    def program(net, draw):
        seen = warm(net, draw)
        handle = register(net, lambda *arguments: seen.append(arguments[-1]))
        seen += warm(net, draw, 2 * WARM)
        handle.remove()
        return seen, warm(net, draw, 4 * WARM)

    compare(device, program)
    assert graphs.said("a hook") and graphs.captures == 4


def test_other_arguments(device, graphs):
    def program(net, draw):
        results = warm(net, draw, scale=2)
        results += [step(net, draw(), scale=scale) for scale in (3, 2.5, True, 2)]
        results += [
            step(net, x, scale=2) for x in (draw(3), draw(4).t()[:2], draw().requires_grad_())
        ]
        return results + warm(net, lambda: draw(1).expand(3, 4), WARM + 1, scale=2)

    compare(device, program)
    assert graphs.replays == 12


def test_autocast_caches_no_weight(device, graphs):
    def program(net, draw):
        results = warm(net, draw)
        for _ in range(WARM + 2):
            with torch.autocast(device, torch.bfloat16):
                y = net.first(draw()), net(draw())
            results += [y[1], torch.autograd.grad(y[1].sum(), net.first.weight)]
            net.first.weight.data.mul_(1.5)
        return results + warm(net, draw, 1)

    compare(device, program)
    assert graphs.captures == 4


@contextlib.contextmanager
def _set(holder, name, value):
    earlier = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, earlier)


@pytest.mark.parametrize("holder", [torch.backends.cuda.matmul, torch.backends.cudnn])
def test_the_tf32_flags(device, graphs, holder):
    def make():
        layers = torch.nn.Linear(4, 4096), torch.nn.Unflatten(1, (64, 8, 8))
        return torch.nn.Sequential(*layers, torch.nn.Conv2d(64, 64, 3), torch.nn.Linear(6, 64))

    def program(net, draw):
        results = []
        for allowed in True, False:
            with _set(holder, "allow_tf32", allowed), torch.no_grad():
                results += warm(net, lambda: draw(16))
        return results

    compare(device, program, make)
    assert graphs.captures == 2


def test_noise_is_new_at_each_call_and_follows_the_seed(device, graphs):
    def program(net, draw):
        x, images = draw(), []
        for seed in 1, 1:
            torch.manual_seed(seed)
            images.append([step(net, x, noisy=True) for _ in range(WARM + 1)])
        assert_close(*images)
        assert not torch.allclose(images[1][-1][0], images[1][-2][0])
        return images

    compare(device, program)
    assert graphs.replays == 2 * (WARM + 3) + 1


def test_calls_from_several_threads(device, graphs):
    net, plain = (torch.manual_seed(0) and Net().to(device) for _ in range(2))
    inputs = torch.randn(4, 30, 2, 4, device=device)
    warm(graphed(net), lambda: inputs[0, 0])
    results = {}

    def work(index):
        results[index] = [step(net, x) for x in inputs[index]]

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for index in range(4):
        assert_close(results[index], [step(plain, x) for x in inputs[index]])
    assert graphs.replays > 2


WATCHERS = {
    "trace": lambda net, x: torch.jit.trace(net, x * 0)(x),
    "compile": lambda net, x: torch.compile(net, backend="eager", fullgraph=True)(x),
    "export": lambda net, x: torch.export.export(net, (x * 0,)).module()(x),
    "vmap": lambda net, x: torch.vmap(net)(torch.stack([x, x * 2])),
    "jvp": lambda net, x: torch.func.jvp(net, (x,), (x,)),
    "checkpoint": lambda net, x: torch.autograd.grad(
        checkpoint(net, x, use_reentrant=False).sum(), net.first.weight
    ),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", WATCHERS)
def test_tracers_and_transforms_see_the_module_itself(device, graphs, name):
    compare(device, lambda net, draw: [warm(net, draw), WATCHERS[name](net, draw())])
    assert graphs.replays == 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_a_plain_module(device, graphs, duplicate):
    net, x = graphed(Net().to(device)), torch.ones(2, 4, device=device)
    warm(net, lambda: x)
    twin = duplicate(net)
    assert type(twin) is Net and list(vars(twin)) == list(vars(net)) == list(vars(Net()))
    assert b"stylegan_ops" not in pickle.dumps(net)
    assert_close(warm(twin, lambda: x), warm(net, lambda: x))
    assert twin.offset.data_ptr() != net.offset.data_ptr()


def test_nested_results_and_arguments_that_are_handed_back(device, graphs):
    class Nested(Net):
        def forward(self, pair, *, options):
            y = self.first(pair[0] + pair[1] * options["gain"])
            return {
                "y": [y, y],
                "x": pair[0],
                "other": pair[1].exp(),
                "best": y.argmax(),
                "n": None,
            }

    def program(net, draw):
        for i in range(WARM + 2):
            pair = [draw().requires_grad_(), draw().requires_grad_()]
            result = net(pair, options={"gain": 2})
            assert result["x"] is pair[0] and result["y"][0] is result["y"][1]
            total = result["other"].sum() + (result["y"][0].sum() if i <= WARM else 0)
            yield result, torch.autograd.grad(total, pair, allow_unused=True)

    compare(device, lambda net, draw: list(program(net, draw)), Nested)
    assert graphs.replays == 6


def test_a_graphed_module_inside_another(device, graphs):
    def program(net, draw):
        return warm(net, draw, 2 * WARM)

    compare(device, program, lambda: torch.nn.Sequential(graphed(Net()), torch.nn.Tanh()))
    assert graphs.said("captured Sequential")
