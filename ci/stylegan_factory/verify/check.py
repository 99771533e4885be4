"""Install one wheel beside an interpreter's torch, run it, and say what happened."""

import json
import os
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stylegan_factory import project
from stylegan_factory.cell import PURE, Target
from stylegan_factory.errors import Unavailable, VerifyFailed
from stylegan_factory.index.checks import Check, Gpu
from stylegan_factory.verify.interpreter import EXISTING, Interpreter, tail

OVERLAY = Path(__file__).with_name("overlay.py")
STAND_IN = project.ROOT / "ci" / "standin"

_DOCTOR = ["-m", "stylegan_ops", "doctor", "--json"]
_TORCH_FACTS = (
    "import json, torch;"
    "print(json.dumps({'version': torch.__version__, 'cuda': torch.version.cuda}))"
)


def record_of(wheel: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return dict(json.loads(archive.read(f"{project.BUILT}/record.json")))
    except (OSError, zipfile.BadZipFile, KeyError, ValueError) as error:
        raise VerifyFailed(
            f"{wheel} is not a wheel from this factory: {error}",
            "Give a file that `ci/factory build` wrote.",
        ) from error


def check(
    wheel: Path,
    request: Sequence[str],
    base: Interpreter,
    *,
    stand_in: Path | None = None,
    require_gpu: bool = False,
) -> Check:
    """Run `pip install REQUEST`, which should give `wheel`, then `doctor`.

    `doctor` also probes each private torch call, and reports a broken one as a problem.
    The install goes into a throwaway environment on top of `base`, which is left unchanged.
    `stand_in` is a stand-in driver library, against which the launch path is run as well.
    """
    record = record_of(wheel)
    if record["platform"] == PURE or base.torch_source != EXISTING:
        # `doctor` rightly fails beside a GPU that the pure wheel, or a CPU torch, cannot use.
        base = base.with_gpus([])
        require_gpu = False
    with tempfile.TemporaryDirectory(prefix="verify-", ignore_cleanup_errors=True) as scratch:
        cwd = Path(scratch, "empty")
        cwd.mkdir()
        python, facts = _overlay(base, Path(scratch, "env"), cwd)
        problems: list[str] = []

        options = ["--no-index", "--no-cache-dir", "--disable-pip-version-check"]
        if facts["has_package"]:  # pip would take the copy underneath as satisfying the request
            options += ["--ignore-installed", "--no-deps"]
        installed = python.run("-m", "pip", "install", *options, *request, cwd=cwd)
        doctor: dict[str, Any] = {}
        if installed.returncode:
            problems.append(_failure("pip install", installed))
        else:
            doctor = _report("doctor", python, _DOCTOR, cwd)
            if (visible := _hide_unserved_gpus(wheel, record, doctor)) is not None:
                python = python.with_gpus(visible)
                doctor = _report("doctor", python, _DOCTOR, cwd)
                require_gpu = require_gpu and bool(visible)
            problems += doctor["problems"] + _other_wheel(record, doctor)

        if stand_in and not problems:
            arguments = [python.path(STAND_IN / "exercise.py"), python.path(stand_in)]
            problems += _report("the stand-in driver's run", python, arguments, cwd)["problems"]
        torch = doctor.get("torch") or {}
        if not torch.get("version"):  # `doctor` has ended before it imported torch.
            torch = _torch(base, cwd)

    gpus = [] if problems else _gpus(doctor)
    if require_gpu and not problems and not gpus:
        raise Unavailable(
            f"torch {torch['version']} at {base.python} ran our kernels on no GPU.",
            "Check `nvidia-smi` and `torch.cuda.is_available()`, or drop --require-gpu.",
        )
    return Check(
        passed=not problems,
        torch=torch["version"],
        torch_cuda=torch["cuda"],
        torch_source=base.torch_source,
        python=facts["python"],
        pip=facts["pip"],
        host=base.host,
        gpus=gpus,
        stand_in=stand_in is not None and not problems,
        probes=doctor.get("probes", {}),
        problems=problems,
    )


def show(name: str, result: Check) -> None:
    print(f"{name}: {'passed on ' if result.passed else ''}{result.summary()}")
    for problem in result.problems:
        print("    " + problem.replace("\n", "\n    "))
    print(end="", flush=True)


def _overlay(base: Interpreter, folder: Path, cwd: Path) -> tuple[Interpreter, dict[str, Any]]:
    done = base.run(base.path(OVERLAY), base.path(folder), cwd=cwd)
    facts = _json(done.stdout)
    if done.returncode or facts is None:
        raise _unusable(base, done)
    python = folder / ("Scripts/python.exe" if base.is_windows else "bin/python")
    return replace(base, python=python), facts


def _torch(base: Interpreter, cwd: Path) -> dict[str, Any]:
    """Ask torch itself. If it cannot even be imported, the wheel is not to blame."""
    done = base.run("-c", _TORCH_FACTS, cwd=cwd)
    facts = _json(done.stdout)
    if facts is None:
        raise _unusable(base, done)
    return facts


def _unusable(base: Interpreter, done: subprocess.CompletedProcess[str]) -> Unavailable:
    return Unavailable(
        _failure(str(base.python), done), "Verifying needs a Python with working torch and pip."
    )


def _report(name: str, python: Interpreter, arguments: list[str], cwd: Path) -> dict[str, Any]:
    """Run a program that prints one JSON object. Its "problems" are empty only if it passed."""
    done = python.run(*arguments, cwd=cwd)
    report = _json(done.stdout) or {}
    problems = [
        problem["cause"] if isinstance(problem, dict) else str(problem)
        for problem in report.get("problems", ())
    ]
    if not problems and (done.returncode or report.get("ok") is not True):
        problems = [_failure(name, done)]
    return {**report, "problems": problems}


def _hide_unserved_gpus(
    wheel: Path, record: dict[str, Any], doctor: dict[str, Any]
) -> list[str] | None:
    """The GPUs to leave visible, or None if the wheel has code for all that `doctor` saw.

    `doctor` rightly fails beside a GPU that a wheel was never meant for, such as a T4 for a wheel
    that starts at sm_80. That says nothing against the wheel.
    """
    gpus = [device for device in doctor.get("devices", ()) if device["sm"] is not None]
    targets = [Target("", i["sm"], i["specific"], i["kind"]) for i in record["images"]]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = chosen.split(",") if chosen else map(str, range(len(gpus)))
    visible = []
    for name, gpu in zip(names, gpus, strict=False):
        if any(target.runs_on(gpu["sm"]) for target in targets):
            visible.append(name)
        else:
            print(f"{wheel.name} has no code for {gpu['name']}, and is checked without that GPU.")
    return visible if len(visible) < len(gpus) else None


def require_some_gpu(results: Iterable[tuple[str, Check]]) -> None:
    """With --require-gpu, a wheel may lack code for this machine's GPUs, but not all of them.

    Each result comes with its wheel's platform.
    """
    native = [result for platform, result in results if platform != PURE]
    if native and all(result.passed and not result.gpus for result in native):
        raise Unavailable(
            "None of these wheels has code for this machine's GPUs.",
            "Verify them on a GPU of their arch list, or drop --require-gpu.",
        )


def _other_wheel(record: dict[str, Any], doctor: dict[str, Any]) -> list[str]:
    if "wheel" not in doctor:
        return []
    wanted, found = (f"{r['version']} for {r['platform']}" for r in (record, doctor["wheel"]))
    return [] if wanted == found else [f"pip installed {found}, not {wanted}."]


def _gpus(doctor: dict[str, Any]) -> list[Gpu]:
    gpus = []
    for device in doctor["devices"]:
        codes = sorted({operator["code"] for operator in device["operators"].values()})
        if device["sm"] is not None and "reference" not in codes:
            gpu = Gpu(device["name"], device["sm"], doctor["driver"]["version"], codes)
            if gpu not in gpus:
                gpus.append(gpu)
    return gpus


def _json(output: str) -> dict[str, Any] | None:
    try:
        found = json.loads(output[output.index("{") :])
    except ValueError:
        return None
    return dict(found)


def _failure(name: str, done: subprocess.CompletedProcess[str]) -> str:
    return f"{name} failed with status {done.returncode}:\n{tail(done.stderr or done.stdout)}"
