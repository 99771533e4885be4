"""What is installed, whether it gives right answers, and what will stop a script here.

torch and most of this package are imported only where their failure can be reported.
"""

import os
import platform
import sys
import warnings
from typing import Any, Dict, Optional

from . import breakage

Json = Dict[str, Any]


def _unchecked_report() -> Json:
    """Every key of a report, before anything is known. They are the format of `--json`."""
    return {
        "format": 1,
        "ok": False,
        "wheel": {**dict.fromkeys(("version", "tag", "platform", "torch", "cuda")), "images": []},
        "python": platform.python_version(),
        "system": f"{sys.platform} {platform.machine()}",
        "torch": dict.fromkeys(("version", "cuda", "hip")),
        "dropin_enabled": None,
        "library": {"loaded": False, "error": "not tried", "remedy": None},
        "driver": {"version": None, "error": "not asked", "gpus": []},
        "devices": [],
        "probes": {},
        "problems": [],
    }


def _check_installation(report: Json) -> None:
    from ..dropin.processes import environment
    from ..native import build_info

    built = build_info.read() or {}
    report["dropin_enabled"] = environment.is_enabled()
    report["wheel"] = {
        "version": build_info.version(),
        **{key: built.get(key) for key in ("tag", "platform", "torch", "cuda")},
        "images": [image["file"] for image in built.get("images", [])],
    }
    problem = breakage.unusable_torch()
    if problem:
        report["problems"].append(problem)
    else:
        from . import findings

        report.update(findings.gather())


def _check_repository(report: Json, path: str, device: Optional[str]) -> None:
    from .. import settings
    from .forecast import Forecast, Machine

    gpus = report["devices"][1:]
    machine = Machine(
        has_torch=report["torch"]["version"] is not None,
        torch_cuda=report["torch"]["cuda"],
        has_gpu=bool(gpus),
        sms=tuple(sorted({gpu["sm"] for gpu in gpus if gpu["sm"]})),
        redirects_cuda=(device or settings.device()) == "cpu",
    )
    forecast = Forecast(path, machine)
    outlook = forecast.outlook()
    report.update(repository=forecast.copies(), forecast=outlook.findings, scripts=outlook.scripts)


def examine(path: Optional[str] = None, device: Optional[str] = None) -> Json:
    """The report on this installation, and on what is at `path` under ``run --device DEVICE``.

    Raises OSError or ValueError if the path, or a user's table of fingerprints, can't be read.
    """
    is_script = path is not None and path.endswith(".py") and os.path.isfile(path)
    if path is not None and not (is_script or os.path.isdir(path)):
        problem = "is no Python file" if os.path.exists(path) else "does not exist"
        raise ValueError(f"{path} {problem}; give a script, or the folder of a repository")
    report = _unchecked_report()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are the libraries', and about our own probing.
        try:
            _check_installation(report)
        except Exception as error:
            report["problems"].append(breakage.blame(error))
        try:
            if path is not None:
                _check_repository(report, path, device)
        except (ImportError, SyntaxError) as error:
            report["problems"].append(breakage.blame(error))
    report["ok"] = (
        not report["problems"]
        and all(copy["ok"] for copy in report.get("repository", ()))
        and all(finding["level"] != "stops" for finding in report.get("forecast", ()))
    )
    return report
