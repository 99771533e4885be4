"""`stylegan-ops doctor`: what is installed, what it finds, and whether it gives right answers.

torch and most of this package are imported only where their failure can be reported.
"""

import argparse
import json
import os
import platform
import sys
import warnings
from typing import Any, Dict

from . import breakage, text

Json = Dict[str, Any]


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="check this installation, or say what will happen to a repository",
        description="Say what this wheel was built from and which code each device will use, and "
        "run each operator against plain PyTorch there. The exit status is 1 if a result is wrong, "
        "the installation is damaged, an NVIDIA GPU can't use the kernels, or something will stop "
        "a script of the repository.",
    )
    parser.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="also read this repository, without running it, and say what the drop-in will do to "
        "it and what will stop its scripts",
    )
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), help="predict for `stylegan-ops run --device ...`"
    )
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    parser.set_defaults(handler=handler)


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
    from ...dropin import environment
    from ...native import build_info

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


def _check_repository(report: Json, args: argparse.Namespace) -> None:
    from ... import settings
    from .forecast import Forecast, Machine

    gpus = report["devices"][1:]
    machine = Machine(
        has_torch=report["torch"]["version"] is not None,
        torch_cuda=report["torch"]["cuda"],
        has_gpu=bool(gpus),
        sms=tuple(sorted({gpu["sm"] for gpu in gpus if gpu["sm"]})),
        redirects_cuda=(args.device or settings.device()) == "cpu",
    )
    forecast = Forecast(args.path, machine)
    report.update(repository=forecast.copies(), forecast=forecast.findings())


def _refuse(reason: object) -> int:
    print(f"stylegan-ops doctor: {reason}", file=sys.stderr)
    return 2


def handler(args: argparse.Namespace) -> int:
    if args.path is not None and not os.path.isdir(args.path):
        problem = "is not a folder" if os.path.exists(args.path) else "does not exist"
        return _refuse(f"{args.path} {problem}; give the folder of a repository")
    report = _unchecked_report()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are the libraries', and about our own probing.
        try:
            _check_installation(report)
        except Exception as error:
            report["problems"].append(breakage.blame(error))
        try:
            if args.path is not None:
                _check_repository(report, args)
        except (OSError, ValueError) as error:  # The folder, or a user's table of fingerprints.
            return _refuse(error)
        except (ImportError, SyntaxError) as error:
            report["problems"].append(breakage.blame(error))
    report["ok"] = (
        not report["problems"]
        and all(copy["ok"] for copy in report.get("repository", ()))
        and all(finding["level"] != "stops" for finding in report.get("forecast", ()))
    )
    print(json.dumps(report, indent=2) if args.json else "\n".join(text.lines(report)))
    return 0 if report["ok"] else 1
