"""What a trace follows, what it refuses, and when its program stops being valid."""

import contextlib
import random as python_random
from unittest import mock

import fork_habits as habits
import pytest
import torch
from forks_kit import assert_alike, checked, outcome, program_of, random, served
from torch import nn
from torch.nn import functional as F


def test_ordinary_python_is_followed():
    layer, x = habits.Busy(), random(2, 3)
    assert checked(layer, x)
    assert checked(layer, x, None, random(2, 1), 5, scale=2, negate=True)
    both = served(habits.Busy.forward)[0](layer, x)["both"]
    assert both[0] is x and both[1] is layer.sizes and both[2] is None


@pytest.mark.parametrize("function", habits.REFUSED)
def test_an_effect_or_a_dependence_on_values_is_refused(function, capsys):
    layer, x = habits.Base(), random(2, 3, grad=False)
    before, state = x.clone(), torch.get_rng_state()
    refusal = program_of(function, x, layer).refusal
    assert refusal.startswith("it ") and "can't be followed: " not in refusal
    # Nor has the trace itself done any of it.
    assert habits.CALLS == 0 and not layer.log and "seen" not in habits.TABLE
    assert x.equal(before) and state.equal(torch.get_rng_state()) and not capsys.readouterr().out


def test_a_text_that_was_edited_after_the_import_is_not_believed(tmp_path):
    path, variables = tmp_path / "edited.py", {"core": habits.core}
    exec(compile("def f(x):\n    return core(x) + 1\n", str(path), "exec"), variables)
    path.write_text("def f(x):\n    return core(x) + 2\n")
    assert "source" in program_of(variables["f"], random(2)).refusal


def _hooked(register, hook):
    stack = contextlib.ExitStack()
    stack.callback(register(hook).remove)
    return stack


def _set(owner, name, value):
    return mock.patch.object(owner, name, value, create=True)


@contextlib.contextmanager
def _with_default(gain):
    earlier, habits.core.__defaults__ = habits.core.__defaults__, (gain,)
    yield
    habits.core.__defaults__ = earlier


def _done(_):
    return contextlib.ExitStack()


def _other_core(x, gain=3.0):
    return x * gain


CHANGES = {
    "global": lambda layer: _set(habits, "GAIN", 5.0),
    "helper": lambda layer: _set(habits, "core", _other_core),
    "shadowed builtin": lambda layer: _set(
        habits, "enumerate", lambda items, _: zip([3, 4], items)
    ),
    "table": lambda layer: mock.patch.dict(habits.TABLE, slope=0.5),
    "defaults": lambda layer: _with_default(4.0),
    "keyword default": lambda layer: mock.patch.dict(habits.Busy.forward.__kwdefaults__, scale=2),
    "class attribute": lambda layer: _set(habits.Base, "shift", 2.0),
    "attribute in a subclass": lambda layer: _set(habits.Busy, "shift", 2.0),
    "instance attribute": lambda layer: _set(layer, "shift", 2.0),
    "new attribute": lambda layer: _set(layer, "flag", True),
    "property": lambda layer: _set(habits.Base, "doubled", property(lambda self: self.bias)),
    "property over a parameter": lambda layer: _set(habits.Busy, "bias", property(lambda self: 1)),
    "parent's method": lambda layer: _set(habits.Base, "forward", lambda self, x: x),
    "list": lambda layer: _done(layer.sizes.reverse()),
    "parameter": lambda layer: _done(setattr(layer, "bias", nn.Parameter(random(1)))),
    "appended module": lambda layer: _done(layer.parts.add_module("last", nn.Tanh())),
    "submodule's option": lambda layer: _set(layer.parts[1], "negative_slope", 0.7),
    "submodule's forward": lambda layer: _set(layer.parts[1], "forward", torch.tanh),
    "torch's class": lambda layer: _set(nn.LeakyReLU, "forward", lambda self, x: x),
    "call": lambda layer: _set(nn.LeakyReLU, "__call__", lambda self, x: x),
    "torch's function": lambda layer: _set(F, "leaky_relu", lambda x, *others: x),
    "another of torch's": lambda layer: _set(torch, "randn_like", torch.zeros_like),
    "tensor's operator": lambda layer: _set(torch.Tensor, "__add__", torch.Tensor.__sub__),
    "tensor's method": lambda layer: _set(torch.Tensor, "split", lambda x, *_, dim: (x[:, :0], x)),
    "hook": lambda layer: _hooked(layer.parts[0].register_forward_hook, lambda m, x, y: -y),
    "pre-hook": lambda layer: _hooked(layer.parts.register_forward_pre_hook, lambda m, x: -x[0]),
    "weight norm": lambda layer: _done(nn.utils.weight_norm(layer.parts[0]).weight_g.data.mul_(2)),
}


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_after_the_first_call_is_obeyed(name):
    layer, x = habits.Busy(), random(2, 3)
    call, reasons = served(habits.Busy.forward)
    before = outcome(lambda: call(layer, x), [x])
    with CHANGES[name](layer):
        expected = outcome(lambda: layer(x), [x])
        found = outcome(lambda: call(layer, x), [x])
        program = program_of(layer, x)
    assert reasons[0] is None and not all(map(torch.equal, before, expected))
    assert_alike(found, expected)
    assert program.refusal is None or "can't be followed: " not in program.refusal


def test_a_hook_that_has_gone_leaves_no_trace():
    layer, x = habits.Base(), random(2, 3)
    call, reasons = served(habits.Base.forward)
    with _hooked(layer.parts.register_forward_hook, lambda *_: None):
        call(layer, x)
    call(layer, x)
    assert "its Sequential has a hook" in reasons[0] and reasons[1] is None


def test_layers_share_a_program_and_keep_their_weights():
    call, _ = served(habits.Base.forward)
    x = random(2, 3)
    for layer in habits.Base(), habits.Base():
        assert_alike([call(layer, x)], [layer(x)])
    assert len(list(call.__self__)) == 1


def test_a_function_whose_calls_are_never_alike_stops_being_traced():
    call, reasons = served(habits.core)
    x = random(2)
    for gain in range(2, 60):
        assert_alike([call(x, gain)], [habits.core(x, gain)])
    assert reasons[0] is None and reasons[-1] == "it is called in too many ways"


def test_a_mistake_raises_torchs_own_error():
    with pytest.raises(RuntimeError, match="split"):
        served(habits.Busy.forward)[0](habits.Busy(), random(2, 4))


@pytest.mark.skipif(not hasattr(torch, "func"), reason="needs torch.func")
def test_transforms_and_modes_see_the_own_code():
    call, reasons = served(habits.core)
    x = random(2, 3)
    call(x)
    torch.func.vmap(call)(x)
    with type("Watch", (torch.overrides.BaseTorchFunctionMode,), {})():
        call(x)
    assert reasons[0] is None and "transform" in reasons[1] and "mode" in reasons[2]


def _apply(x, steps):
    for name, args in steps:
        x = (
            F.pad(x, *args)
            if name == "pad"
            else x[args]
            if name == "item"
            else getattr(x, name)(*args)
        )
    return habits.core(x), x.shape, x.dtype


def _step(choose, shape):
    rank, axis = len(shape), choose.randrange(-len(shape), len(shape))
    cut = slice(choose.choice([None, 1, -2]), choose.choice([None, -1, 5]), choose.randint(1, 2))
    return choose.choice(
        [
            *((name, (axis,)) for name in ("unsqueeze", "squeeze", "flip", "flatten", "sum")),
            ("mean", (axis, True)),
            ("transpose", (axis, 0)),
            ("reshape", (shape[axis], -1)),
            ("repeat", (2, *[1] * (rank - 1), 2)),
            ("expand", (2, *[-1] * rank)),
            ("narrow", (axis, 0, 1)),
            ("item", (None, ..., cut)),
            ("item", (-1, None)),
            ("pad", ([choose.randint(-1, 2), choose.randint(0, 2)],)),
            ("mul", (torch.ones((), dtype=torch.float64),)),
            ("add", (torch.ones(shape[-1], dtype=torch.float64),)),
        ]
    )


def test_shapes_and_dtypes_are_those_that_torch_gives():
    choose = python_random.Random(1)
    for _ in range(60):
        x, steps = torch.randn(2, 3, 4), []
        for _ in range(4):
            longer = [*steps, _step(choose, _apply(x, steps)[1])]
            shape = _apply(x, longer)[1]
            steps = longer if shape and 0 not in shape else steps
        program = program_of(_apply, x, steps)
        assert program.refusal is None, steps
        found = program.run(x, steps)[0]
        assert found[1:] == _apply(x, steps)[1:], steps
        assert_alike(found[:1], _apply(x, steps)[:1], 1e-6)
