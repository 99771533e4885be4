"""A launch: one call of the library, prepared for tensors of given descriptions.

At batch 1 a generator's time is Python's, not the GPU's. So all that follows from shapes, strides,
dtypes and options is worked out and packed once. Running a launch allocates its results, and sends
that struct with their addresses.
"""

import ctypes
import functools
from typing import Any, Callable, Dict, Mapping, Optional, Tuple

import torch
from torch import Tensor

from . import devices, fields, library
from .descriptions import Description

DTYPES = {torch.float16: 0, torch.bfloat16: 1, torch.float32: 2, torch.float64: 3}

# What a dry run or a question sees in place of a tensor's address: not null, and well aligned.
_SOME_ADDRESS = 1 << 16

Run = Callable[..., Any]  # its result is a tensor, or a tuple of them
Slots = Dict[str, Optional[Description]]


class Launch:
    """`launch.run(*inputs)` returns the result, or a tuple if there are several.

    call       the name given to SGO_ENTRY
    inputs     the address fields that `run` fills from its arguments, in their order. Each has the
               description that its tensor must have, or None where `run` is given None. The first
               one has a tensor
    outputs    the address fields for which `run` allocates a tensor; None for a null address
    constants  every other field but the target

    The library checks nothing, so the caller answers for the tensors matching their descriptions.
    """

    def __init__(
        self,
        kernels: devices.Kernels,
        call: str,
        dtype: torch.dtype,
        inputs: Slots,
        outputs: Slots,
        constants: Mapping[str, object],
    ) -> None:
        self._kernels = kernels
        self._layout = fields.layout_of(call)
        self._entry = getattr(library.load(), "sgo_" + call)
        slots = {**inputs, **outputs}
        addresses = {name: 0 if slot is None else _SOME_ADDRESS for name, slot in slots.items()}
        target = {"image": kernels.image, "stream": 0, "dtype": DTYPES[dtype], "threads": 1}
        self._dry_run = self._layout.pack(
            {**constants, **addresses, "target": target, "target.is_dry_run": True}
        )

        model = next(iter(inputs.values()))
        assert model is not None
        results = {name: slot for name, slot in outputs.items() if slot is not None}
        is_on_cpu = kernels.device == devices.CPU
        template = _template(
            call,
            tuple(name if slot is not None else None for name, slot in inputs.items()),
            tuple((name, _allocation(model, slot)) for name, slot in results.items()),
            is_on_cpu,
        )
        self.run: Run = template(
            self._dry_run, self._entry, self._failure, kernels.device, list(results.values())
        )

    def is_accepted(self) -> bool:
        """False if the library has no kernel for these sizes, and `run` would raise."""
        status = self._entry(self._dry_run)
        if status == library.FAILED:
            raise self._failure(status)
        return bool(status == library.OK)

    def ask(self, question: str) -> int:
        """What the library's `sgo_<call>_<question>` answers for this call."""
        function = library.load()[f"sgo_{self._layout.call}_{question}"]
        function.restype = ctypes.c_int64
        return int(function(self._dry_run))

    def _failure(self, status: int) -> RuntimeError:
        cause = library.last_error() if status == library.FAILED else "no kernel suits these sizes"
        return RuntimeError(f"stylegan_ops.{self._kernels.operator} failed: {cause}")


def _allocation(model: Description, result: Description) -> str:
    """The quickest way to an empty `{0}`, given a first input like `model`.

    Allocating is a fifth of a small call's time, and each argument that torch parses adds to it.
    """
    if result == model and model.numel():
        return "torch.empty_like(in0)"
    if result.dtype is model.dtype and hasattr(Tensor, "new_empty_strided"):
        return "in0.new_empty_strided({0}_shape, {0}_strides)"
    return "torch.empty_strided({0}_shape, {0}_strides, dtype={0}_dtype, device={0}_device)"


# `run` is written out for each arrangement of tensors, as `namedtuple` writes its methods. Loops
# over the tensors would add a sixth to the time of a small call.
_SOURCE = """
def make(packed, function, failure, device, results):
    {pieces} = split(packed)
    {descriptions} = results

    def run({inputs}):
        {allocations}
        status = function(pack({values}))
        if status:
            raise failure(status)
        return {results}

    return run
"""


@functools.lru_cache(maxsize=None)
def _template(
    call: str,
    inputs: Tuple[Optional[str], ...],
    results: Tuple[Tuple[str, str], ...],
    is_on_cpu: bool,
) -> Callable[..., Run]:
    """`make` of `_SOURCE`. Tensors go by their address fields; an absent one is None."""
    layout = fields.layout_of(call)
    outs = [f"out{index}" for index in range(len(results))]
    # What each run fills in. Between these fields lie constant pieces of the struct.
    filled = {name: f"in{index}.data_ptr()" for index, name in enumerate(inputs) if name}
    filled.update({name: f"{out}.data_ptr()" for out, (name, _) in zip(outs, results)})
    assert all(layout.fields[name].code == fields.ADDRESS for name in filled)
    filled["target.is_dry_run"] = "0"
    if is_on_cpu:
        filled["target.threads"] = "torch.get_num_threads()"
    else:
        filled["target.stream"] = "devices.current_stream(device)"
    names = sorted(filled, key=layout.fields.__getitem__)
    packer = layout.with_gaps([layout.fields[name] for name in names], "s")
    values = [f"piece{index}, {filled[name]}" for index, name in enumerate(names)]

    source = _SOURCE.format(
        pieces=", _, ".join(f"piece{index}" for index in range(len(names) + 1)),
        descriptions=" ".join(f"({o}_shape, {o}_strides, {o}_dtype, {o}_device)," for o in outs),
        inputs=", ".join(f"in{index}" for index in range(len(inputs))),
        allocations="; ".join(f"{o} = {how.format(o)}" for o, (_, how) in zip(outs, results)),
        values=", ".join([*values, f"piece{len(names)}"]),
        results=", ".join(outs),
    )
    scope = {"torch": torch, "devices": devices, "split": packer.unpack, "pack": packer.pack}
    exec(compile(source, f"<launch of {call}>", "exec"), scope)
    return scope["make"]  # type: ignore[return-value]
