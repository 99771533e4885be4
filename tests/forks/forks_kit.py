"""Compares a traced function with its own code, in float64."""

import torch

from stylegan_ops.families.traced.calls import Programs
from stylegan_ops.families.traced.writing import trace


def tensors_in(value):
    if isinstance(value, (tuple, list, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for each in items for tensor in tensors_in(each)]
    if isinstance(value, torch.nn.Module):
        return list(value.parameters())
    return [value] if torch.is_tensor(value) else []


def as_call(function, args):
    """A module is called through its class's `forward`."""
    is_module = isinstance(function, torch.nn.Module)
    return (type(function).forward, (function, *args)) if is_module else (function, args)


def program_of(function, *args, **kwargs):
    return trace(*as_call(function, args), kwargs, is_stylegan=True)


def outcome(call, leaves):
    """Its results, their gradients, and the next random number."""
    torch.manual_seed(5)
    results = tensors_in(call())
    after = torch.rand(1, device=results[0].device)
    if not any(each.requires_grad for each in results):
        return [*results, after]
    loss = sum((each * torch.rand(each.shape).to(each)).sum() for each in results)
    return [*results, after, *torch.autograd.grad(loss, leaves, allow_unused=True)]


def assert_alike(found, expected, tolerance=1e-10):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert ours.requires_grad == theirs.requires_grad
            assert (ours - theirs).abs().max() <= tolerance * max(theirs.abs().max(), 1)


def checked(function, *args, tolerance=1e-10, **kwargs):
    """The kinds of node in a function's program, which must do what the function does."""
    program = program_of(function, *args, **kwargs)
    if program.refusal is not None:
        assert "can't be followed: " not in program.refusal
        return []
    function, args = as_call(function, args)
    leaves = [each for each in tensors_in((args, kwargs)) if each.requires_grad]
    found = outcome(lambda: program.run(*args, *kwargs.values())[0], leaves)
    assert_alike(found, outcome(lambda: function(*args, **kwargs), leaves), tolerance)
    return program.kinds


def served(function):
    """The function as the drop-in runs it, and a list that gets each call's reason, or None."""
    programs, reasons = Programs(function, is_stylegan=True), []
    programs.count = reasons.append
    return programs.call, reasons


def random(*shape, grad=True, device="cpu"):
    return torch.randn(shape, dtype=torch.float64).to(device).requires_grad_(grad)
