"""Marks the checks that torch.compile is to run, rather than trace."""

from typing import Callable, TypeVar

F = TypeVar("F", bound=Callable[..., object])


def constant_when_compiled(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without a second spent on importing the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function
