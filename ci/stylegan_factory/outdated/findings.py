"""Hold the matrix and the pins against the releases, and write the edit for each difference."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from stylegan_factory import facts
from stylegan_factory.cell import Cell, version_key
from stylegan_factory.matrix.values import CUDA_DATA, OLDEST_TORCH
from stylegan_factory.outdated.releases import Builds


@dataclass(frozen=True)
class Finding:
    id: str  # The same in every run that finds it.
    title: str
    body: str  # Markdown.


def oldest_torch(cells: Sequence[Cell]) -> str:
    minors = (cell.torch for cell in cells if cell.torch)
    return min(minors, key=version_key, default=OLDEST_TORCH)


def of_torch(cells: Sequence[Cell], builds: Builds) -> Iterator[Finding]:
    """Builds that have no cell. A cell with no build is left alone: it may be ahead of torch."""
    have: Builds = defaultdict(set)
    for cell in cells:
        if cell.torch and cell.cuda:
            have[cell.torch].add(cell.cuda)
    oldest = version_key(oldest_torch(cells))
    for minor in _ordered(minor for minor in builds if version_key(minor) >= oldest):
        if missing := _ordered(_usable(builds[minor]) - have[minor]):
            line = f"  {minor}: [{', '.join(_ordered([*have[minor], *missing]))}]"
            yield Finding(
                "-".join(["torch", minor, *missing]),
                f"torch {minor} has builds for CUDA {', '.join(missing)}, and no wheel for them",
                _edit(f"In matrix.yaml, make this the line of {minor} under `torch`:", [line]),
            )
        elif not builds[minor] and not have[minor]:
            yield Finding(
                f"torch-{minor}",
                f"torch {minor} is released, and has no wheel",
                _edit(
                    "In matrix.yaml, add its CUDA versions under `torch`. The index names none:",
                    [f"  {minor}: [CUDA, ...]"],
                ),
            )


def of_nvrtc(released: Mapping[str, facts.Pin], builds: Builds) -> Iterator[Finding]:
    """Later patches of the pins, and unpinned CUDA versions that are new or that torch uses."""
    known = facts.cudas()
    newest = max(map(version_key, known))
    used = _usable(cuda for cudas in builds.values() for cuda in cudas)
    for cuda in _ordered(released):
        pin = released[cuda]
        pinned = known[cuda].nvrtc if cuda in known else None
        if pinned and version_key(pin.version) > version_key(pinned.version):
            title = f"NVRTC {pin.version} is released, and {pinned.version} is pinned"
            advice = f"It changes the wheels' bytes, so it needs a new VERSION. In {CUDA_DATA}:"
        elif not pinned and (cuda in used or version_key(cuda) > newest):
            title = f"CUDA {cuda} is released, and has no pinned compiler"
            advice = f"Check `sm` against NVIDIA's release notes, and put this into {CUDA_DATA}:"
        else:
            continue
        yield Finding(f"nvrtc-{pin.version}", title, _edit(advice, _entry(cuda, pin)))


def _entry(cuda: str, pin: facts.Pin) -> list[str]:
    """For cuda.yaml. A new CUDA gets the GPUs of the one before it."""
    known = facts.cudas()
    nearest = [each for each in _ordered(known) if version_key(each) <= version_key(cuda)][-1]
    return [
        f"{cuda}:",
        f"  sm: {' '.join(known[nearest].sms)}",
        "  nvrtc:",
        f"    pypi: {pin.name}",
        f"    version: {pin.version}",
        "    sha256:",
        *(f"      {machine}: {sha256}" for machine, sha256 in pin.sha256.items()),
    ]


def _usable(cudas: Iterable[str]) -> set[str]:
    """Without those that are too old to write cubins."""
    oldest = min(version_key(each.version) for each in facts.cudas().values() if each.nvrtc)
    return {cuda for cuda in cudas if version_key(cuda) >= oldest}


def _ordered(versions: Iterable[str]) -> list[str]:
    return sorted(versions, key=version_key)


def _edit(advice: str, lines: Sequence[str]) -> str:
    return "\n".join([advice, "", "```yaml", *lines, "```"])
