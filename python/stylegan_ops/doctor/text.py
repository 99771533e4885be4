"""The report, for people."""

from typing import Any, Dict, Iterator, List

Json = Dict[str, Any]

_MOST_LINES_ON_THE_DROP_IN = 20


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
    for operator, row in device["operators"].items():
        code = row["target"] or {"reference": "plain PyTorch"}.get(row["code"], row["code"])
        verdict = f"ok (error {row['error']:.0e})" if row["ok"] else "FAILED"
        yield _row(operator, f"{code:<16}{verdict}")


def _problems(report: Json) -> Iterator[str]:
    for problem in report["problems"]:
        yield ""
        yield f"Problem: {problem['cause']}"
        yield f"Remedy:  {problem['remedy']}"


def _installation(report: Json) -> Iterator[str]:
    yield from _wheel(report["wheel"]) if report["wheel"]["version"] else ["stylegan-ops"]
    if report["torch"]["version"]:
        yield from _machine(report)
    for device in report["devices"]:
        yield ""
        yield from _device(device)


def _drop_in(copies: List[Json], is_verbose: bool) -> List[str]:
    from ..dropin import survey

    lines = survey.describe(copies)
    if is_verbose or len(lines) <= _MOST_LINES_ON_THE_DROP_IN:
        return lines
    files = [file for copy in copies for file in copy["files"]]
    rebound, kept = (sum(len(file[key]) for file in files) for key in ("rebound", "kept"))
    mends = sorted({mend for file in files for mend in file["mends"]})
    lines = [f"The drop-in rebinds {rebound} functions, and leaves {kept} their own code."]
    return lines + [f"It mends, where needed: {', '.join(mends)}."] * bool(mends)


def _forecast(report: Json, is_verbose: bool) -> Iterator[str]:
    from . import verdict

    listing = verdict.Listing(report["forecast"], is_verbose)
    if report["problems"]:
        yield "This installation has a problem, which comes first."
        yield from _problems(report)
        yield ""
    yield from verdict.verdict(report["scripts"])
    yield from listing.remedies()
    yield from listing.reasons()
    yield ""
    yield from _drop_in(report["repository"], is_verbose)
    yield ""
    if is_verbose:
        yield from _installation(report)
        return
    if not report["problems"]:
        devices = ", ".join(device["device"] for device in report["devices"])
        yield f"The operators are right on {devices}, with torch {report['torch']['version']}."
    more = f", and {listing.left_out} more findings" if listing.left_out else ""
    yield f"--verbose shows every file and device{more}."


def lines(report: Json, is_verbose: bool = False) -> Iterator[str]:
    if "forecast" in report:
        yield from _forecast(report, is_verbose)
    else:
        yield from _installation(report)
        yield from _problems(report)
    if report["ok"] and not any(finding["remedy"] for finding in report.get("forecast", ())):
        yield ""
        yield "No problems found."
