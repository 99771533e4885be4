"""Chooses a program for each call of a traced function, and makes one for a new kind of call."""

from types import FunctionType
from typing import Callable, Dict, Hashable, Iterator, List, Optional, Sequence

import torch
from torch import Tensor

from .modes import autocast_state, is_capturing, obstacle
from .program import Program

# Tracing takes about a millisecond for each torch call. A function whose calls are never alike
# stops after so many programs for one set of shapes, or so many traced torch calls in all.
_MOST_ALIKE, _MOST_TRACED, _COST_OF_A_TRACE = 48, 30_000, 20


class Programs:
    """Those of one function. None is ever dropped: a CUDA graph may use its constants."""

    def __init__(self, original: FunctionType, is_stylegan: bool) -> None:
        self._original, self._is_stylegan = original, is_stylegan
        self._by_shapes: Dict[Hashable, List[Program]] = {}
        self._traced = 0
        #: Gets the reason for each call that runs the function's own code, and None for the others.
        self.count: Optional[Callable[[Optional[str]], None]] = None

    def __iter__(self) -> Iterator[Program]:
        return (program for programs in self._by_shapes.values() for program in programs)

    def call(self, *args: object, **kwargs: object) -> object:
        reason = obstacle()
        if reason is None:
            values = (*args, *kwargs.values()) if kwargs else args
            shapes = [each.shape for each in values if type(each) is Tensor]
            key = (torch.is_grad_enabled(), autocast_state(), len(args), *kwargs, *shapes)
            for program in self._by_shapes.get(key, ()):
                found = program.run(*values)
                if found is not None:
                    break
            else:
                program = self._new(key, args, kwargs)
                found = program.run(*values)
            if found:
                if self.count is not None:
                    self.count(None)
                return found[0]
            reason = program.refusal or "what it reads keeps changing"
        if self.count is not None:
            self.count(reason)
        return self._original(*args, **kwargs)

    def _new(self, key: Hashable, args: Sequence[object], kwargs: Dict[str, object]) -> Program:
        if self._traced > _MOST_TRACED or len(self._by_shapes.get(key, ())) >= _MOST_ALIKE:
            return _refusing("it is called in too many ways")
        if is_capturing():
            return _refusing("its first call of this kind came during a CUDA graph's capture")
        from .writing import trace  # Many programs define a layer that they never call.

        program = trace(self._original, args, kwargs, self._is_stylegan)
        self._traced += program.size + _COST_OF_A_TRACE
        self._by_shapes.setdefault(key, []).append(program)
        return program


def _refusing(reason: str) -> Program:
    return Program(lambda *values: (), reason)
