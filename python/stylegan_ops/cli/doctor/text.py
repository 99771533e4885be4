"""The report, for people."""

from typing import Any, Dict, Iterator, List

Json = Dict[str, Any]


def _row(label: str, value: str) -> str:
    return f"  {label:<16}{value}"


def _wheel(wheel: Json) -> Iterator[str]:
    yield f"stylegan-ops {wheel['version']}"
    made = [wheel["tag"], wheel["platform"]]
    made += [f"meant for torch {wheel['torch']}"] if wheel["torch"] else []
    made += [f"compiled by CUDA {wheel['cuda']}"] if wheel["cuda"] else []
    yield _row("wheel", ", ".join(filter(None, made)) or "no build record")
    targets = dict.fromkeys(file.split(".")[1] for file in wheel["images"])
    yield _row("GPU code", " ".join(targets) or "none")


def _machine(report: Json) -> Iterator[str]:
    torch, driver, library = report["torch"], report["driver"], report["library"]
    if not library["loaded"]:
        yield _row("library", library["error"])
        yield _row("", f"to get it: {library['remedy']}")
    yield _row("Python", f"{report['python']} on {report['system']}")
    if torch["hip"]:
        built_for = f"ROCm {torch['hip']}"
    else:
        built_for = f"CUDA {torch['cuda']}" if torch["cuda"] else "the CPU"
    yield _row("torch", f"{torch['version']}, built for {built_for}")
    names = ", ".join(gpu["name"] for gpu in driver["gpus"])
    yield _row("NVIDIA driver", driver["error"] or f"for CUDA {driver['version']}, with {names}")
    is_enabled = report["dropin_enabled"]
    yield _row(
        "drop-in", "on for this environment" if is_enabled else "on under `stylegan-ops run`"
    )


def _device(device: Json) -> Iterator[str]:
    sm = "" if device["sm"] is None else f" (sm_{device['sm']})"
    yield f"{device['device']}: {device['name']}{sm}"
    for operator, entry in device["operators"].items():
        code = entry["target"] or {"reference": "plain PyTorch"}.get(entry["code"], entry["code"])
        verdict = f"ok (error {entry['error']:.0e})" if entry["ok"] else "FAILED"
        yield _row(operator, f"{code:<16}{verdict}")


def lines(report: Json, repository: List[str]) -> Iterator[str]:
    yield from _wheel(report["wheel"])
    yield from _machine(report)
    for device in report["devices"]:
        yield ""
        yield from _device(device)
    if repository:
        yield ""
        yield from repository
    for problem in report["problems"]:
        yield ""
        yield f"Problem: {problem['cause']}"
        yield f"Remedy:  {problem['remedy']}"
    if report["ok"]:
        yield ""
        yield "No problems found."
