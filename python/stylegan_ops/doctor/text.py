"""The report, for people."""

from typing import Any, Dict, Iterator, List

Json = Dict[str, Any]

_SHOWN = 4  # Places or scripts for each finding. `--json` has them all.
_HEADINGS = {
    "stops": "What will stop the scripts here:",
    "may stop": "What may stop them, depending on their options:",
    "note": "Worth knowing:",
}


def _row(label: str, value: str) -> str:
    return f"  {label:<17} {value}"


def _wheel(wheel: Json) -> Iterator[str]:
    yield f"stylegan-ops {wheel['version']}"
    made = [wheel["tag"], wheel["platform"]]
    made += [f"meant for torch {wheel['torch']}"] if wheel["torch"] else []
    made += [f"compiled by CUDA {wheel['cuda']}"] if wheel["cuda"] else []
    yield _row("wheel", ", ".join(filter(None, made)) or "no build info")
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


def _some(items: List[str]) -> str:
    more = f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def _forecast(findings: List[Json]) -> Iterator[str]:
    for number, finding in enumerate(findings, 1):
        if number == 1 or finding["level"] != findings[number - 2]["level"]:
            yield ""
            yield _HEADINGS[finding["level"]]
        yield f"{number:3}. {finding['cause']}"
        yield "     at " + _some([f"{each['file']}:{each['line']}" for each in finding["places"]])
        if finding["scripts"]:
            yield f"     stops {_some(finding['scripts'])} at the start"


def _remedies(findings: List[Json]) -> Iterator[str]:
    numbers: Dict[str, List[str]] = {}
    for number, finding in enumerate(findings, 1):
        if finding["remedy"]:
            numbers.setdefault(finding["remedy"], []).append(str(number))
    if numbers:
        yield ""
        yield "Remedies:"
        yield from (f"  for {', '.join(each)}: {remedy}" for remedy, each in numbers.items())


def lines(report: Json) -> Iterator[str]:
    findings = report.get("forecast", [])
    yield from _wheel(report["wheel"]) if report["wheel"]["version"] else ["stylegan-ops"]
    if report["torch"]["version"]:
        yield from _machine(report)
    for device in report["devices"]:
        yield ""
        yield from _device(device)
    if "repository" in report:
        from ..dropin import survey

        yield ""
        yield from survey.describe(report["repository"])
    yield from _forecast(findings)
    for problem in report["problems"]:
        yield ""
        yield f"Problem: {problem['cause']}"
        yield f"Remedy:  {problem['remedy']}"
    yield from _remedies(findings)
    if report["ok"] and not any(finding["remedy"] for finding in findings):
        yield ""
        yield "No problems found."
