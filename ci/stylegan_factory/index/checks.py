"""What one run of `verify` found, and the report files that carry it between machines.

ci/verify-offline imports this, and has the standard library alone.
"""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from stylegan_factory.errors import BadManifest


@dataclass(frozen=True)
class Gpu:
    """A real GPU on which every operator ran, and the images that it loaded."""

    name: str
    sm: int
    driver: str
    images: list[str]


@dataclass(frozen=True)
class Check:
    """One wheel, installed and run beside one torch build."""

    passed: bool
    torch: str  # torch.__version__
    torch_cuda: str | None  # the CUDA that this torch was built for; None for a CPU build
    torch_source: str  # "conda-forge", "PyPI", or "existing" for an interpreter that was given
    python: str
    pip: str
    host: str  # "native", "wine" or "qemu-user"
    gpus: list[Gpu] = field(default_factory=list)
    stand_in: bool = False  # the launch path ran against the stand-in driver, not a GPU
    probes: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def torch_minor(self) -> str:
        return ".".join(self.torch.split(".")[:2])

    def supersedes(self, earlier: "Check") -> bool:
        """Whether this is a later run in the setting of `earlier`."""
        setting = ("torch", "torch_cuda", "torch_source", "python", "host")
        if any(getattr(self, name) != getattr(earlier, name) for name in setting):
            return False
        mine, theirs = ({gpu.name for gpu in check.gpus} for check in (self, earlier))
        return mine >= theirs

    def summary(self) -> str:
        """One line for people, which claims only what ran."""
        build = f"CUDA {self.torch_cuda} build" if self.torch_cuda else "CPU build"
        where = {"wine": ", under Wine", "qemu-user": ", under qemu-user"}.get(self.host, "")
        setting = f"beside torch {self.torch} ({build}) on Python {self.python}{where}"
        if not self.passed:
            return f"FAILED {setting}"
        ran = ["CPU"]
        for gpu in self.gpus:
            images = sorted({image.split(".", 1)[-1] for image in gpu.images})
            ran.append(f"{gpu.name} ({', '.join(images)})")
        if self.stand_in:
            ran.append("a stand-in driver")
        return f"{' and '.join(ran)} {setting}"


@dataclass(frozen=True)
class _Report:
    format: Literal[1]
    checks: Mapping[str, Sequence[Check]]  # by the sha256 of their wheel


def merged(earlier: Sequence[Check], later: Iterable[Check]) -> list[Check]:
    checks = list(earlier)
    for check in later:
        checks = [old for old in checks if not check.supersedes(old)] + [check]
    return checks


def write_report(path: Path, checks: Mapping[str, Sequence[Check]]) -> None:
    """Save checks, keyed by the sha256 of their wheel."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(asdict(_Report(1, dict(checks))), indent=1) + "\n")
    partial.replace(path)


def read_reports(paths: Iterable[Path], known: Container[str]) -> dict[str, list[Check]]:
    """The checks of several reports, which must all be about wheels with a `known` sha256."""
    checks: dict[str, list[Check]] = {}
    for path in paths:
        for sha256, found in _read_report(path).items():
            if sha256 not in known:
                raise BadManifest(
                    f"{path} is about a wheel with sha256 {sha256}, and no wheel here has it.",
                    "A check holds only for the very file that ran. Verify these wheels again.",
                )
            checks.setdefault(sha256, []).extend(found)
    return checks


def _read_report(path: Path) -> Mapping[str, Sequence[Check]]:
    from stylegan_factory.index import reading

    try:
        return reading.parse(_Report, reading.from_file(path)).checks
    except (OSError, ValueError) as error:
        raise BadManifest(
            f"{path} is not a verification report: {error}",
            "Give a file written by `ci/factory verify --report` or `ci/verify-offline`.",
        ) from error
