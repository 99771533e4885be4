"""The part of the report that needs torch. Its keys are a format, so they may only be added to."""

import platform
from typing import Any, Dict, List, Optional

import torch

from ..native import build_info, devices, images, library
from ..native.errors import KernelsUnavailableError
from ..ops import registry, torch_internals
from . import gpus, probes, trials

Json = Dict[str, Any]

_REPORT_IT = "report it with the output of `stylegan-ops doctor --json`; until then pass impl='ref'"


def gather() -> Json:
    problems: List[Json] = []
    report: Json = {
        "torch": {
            "version": str(torch.__version__),
            "cuda": torch.version.cuda,
            "hip": getattr(torch.version, "hip", None),
        },
        "library": _library(problems),
    }
    is_loaded = report["library"]["loaded"]
    seen_by_torch = gpus.from_torch()
    report["driver"] = _driver(is_loaded, len(seen_by_torch), problems)

    cpu = _device("cpu", library.cpu_variant() if is_loaded else platform.machine(), None)
    report["devices"] = [_examine(cpu, devices.CPU, problems)]
    for index, (name, sm) in enumerate(seen_by_torch):
        if torch_internals.IS_ROCM:
            device = _examine(_device(f"cuda:{index}", name, None), None, problems)
        else:
            device = _device(f"cuda:{index}", name, sm)
            fault = gpus.torch_fault(name, sm)
            if fault is None:
                _examine(device, index, problems)
            else:
                _note(problems, fault.cause, fault.remedy)
        report["devices"].append(device)
    report["probes"] = probes.run_all()
    for name, verdict in report["probes"].items():
        if verdict.startswith("broken"):
            _note(problems, f"beside this torch, our check for {name} is {verdict}", _REPORT_IT)
    return dict(report, problems=problems)


def _note(problems: List[Json], cause: str, remedy: str) -> None:
    problem = {"cause": cause, "remedy": remedy}
    if problem not in problems:
        problems.append(problem)


def _library(problems: List[Json]) -> Json:
    try:
        library.load()
    except KernelsUnavailableError as error:
        is_pure_wheel = (build_info.read() or {"library": "lost"})["library"] is None
        if not is_pure_wheel:  # which is no fault until there is an NVIDIA GPU
            _note(problems, error.cause, error.remedy)
        return {"loaded": False, "error": error.cause, "remedy": error.remedy}
    return {"loaded": True, "error": None, "remedy": None}


def _driver(is_library_loaded: bool, seen_by_torch: int, problems: List[Json]) -> Json:
    if torch_internals.IS_ROCM or not is_library_loaded:
        why = "torch is built for ROCm" if torch_internals.IS_ROCM else "the library is not loaded"
        return {"version": None, "error": f"not asked, as {why}", "gpus": []}
    found, error = gpus.from_driver()
    if not found:
        if gpus.is_driver_broken(error):
            _note(problems, error.cause, error.remedy)
        return {"version": None, "error": error.cause, "gpus": []}
    if not seen_by_torch:
        fault = gpus.torch_blindness(found[0])
        _note(problems, fault.cause, fault.remedy)
    return {
        "version": "{}.{}".format(*found[0].driver),
        "error": None,
        "gpus": [{"name": gpu.name, "sm": gpu.sm} for gpu in found],
    }


def _device(device: str, name: str, sm: Optional[int]) -> Json:
    return {"device": device, "name": name, "sm": sm, "operators": {}}


def _examine(device: Json, index: Optional[int], problems: List[Json]) -> Json:
    """Fill in which code each operator uses there, and try it. No index means no kernels."""
    where = device["device"]
    for operator in registry.OPERATORS:
        row: Json = {"code": "reference", "target": None, "ok": False, "error": None}
        device["operators"][operator] = row
        try:
            if index is not None:
                row.update(_code(operator, index, problems))
            impl = "ref" if row["code"] == "reference" else "cuda"
            outcome = trials.run(operator, where, impl)
        except RuntimeError as error:
            is_full = "out of memory" in str(error)
            remedy = f"free some of {where}'s memory, then try again" if is_full else _REPORT_IT
            _note(problems, f"{operator} failed on {where}: {error}", remedy)
            continue
        if outcome.fault:
            _note(problems, f"{operator} is wrong on {where}: {outcome.fault}", _REPORT_IT)
        else:
            row.update(ok=True, error=outcome.error)
    return device


def _code(operator: str, index: int, problems: List[Json]) -> Json:
    try:
        image = devices.prepare(operator, index)
    except KernelsUnavailableError as error:
        if index != devices.CPU:
            _note(problems, error.cause, error.remedy)
        return {}
    if image is None:
        return {"code": "native"}
    return {"code": image["file"], "target": images.label(image)}
