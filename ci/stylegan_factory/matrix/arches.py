"""TORCH_CUDA_ARCH_LIST values, and whether a CUDA release can compile them."""

import platform
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from stylegan_factory import facts
from stylegan_factory.cell import Kind, Target, version_key
from stylegan_factory.matrix import values
from stylegan_factory.matrix.document import Node

_ARCH = re.compile(r"(sm|compute)?[-_]?([1-9]\d?)\.?(\d)(a)?(\+ptx)?", re.ASCII)


@dataclass(frozen=True)
class Arch:
    """A target that still lacks its CUDA, and the word that asked for it."""

    name: str  # Such as "86" or "90a".
    kind: Kind
    node: Node

    def target(self, cuda: str) -> Target:
        """A cubin for sm_90 is made as sm_90a where CUDA can: it serves the same GPUs, faster."""
        name = self.name
        if (name, self.kind) == ("90", "cubin") and "90a" in facts.cudas()[cuda].sms:
            name = "90a"
        return Target(cuda, int(name.rstrip("a")), name.endswith("a"), self.kind)


def meaning(word: str) -> list[tuple[str, Kind]]:
    """The sms and kinds of code that one word of a list asks for. Empty if it is no such word."""
    names = {name.lower(): items for name, items in facts.gpu_names().items()}
    word = word.lower()
    found: list[tuple[str, Kind]] = []
    for item in names.get(word.removesuffix("+ptx"), word).lower().split():
        if match := _ARCH.fullmatch(item):
            prefix, major, minor, specific, ptx = match.groups("")
            if prefix != "compute":
                found.append((major + minor + specific, "cubin"))
            if prefix == "compute" or ptx:
                found.append((major + minor + specific, "ptx"))
    return found


def parse(node: Node) -> list[Arch]:
    """Read `8.0;8.6+PTX`, `Ampere`, `sm_86` or `compute_86` (PTX alone), in any mixture."""
    arches: dict[tuple[str, Kind], Arch] = {}
    for word in node.words():
        if not (asked := meaning(word.text())):
            raise word.error(
                f"`{word.text()}` is not a GPU architecture.",
                f"Write 8.6, 8.6+PTX, sm_86 or one of {', '.join(facts.gpu_names())}.",
            )
        for name, kind in asked:
            arches.setdefault((name, kind), Arch(name, kind, word))
    if not arches:
        raise node.error("the arch list is empty.", "Name at least one GPU, such as 8.6.")
    return list(arches.values())


def default(cuda: Node, system: str) -> list[Arch]:
    """A cubin for each of the platform's GPUs that this CUDA knows, and PTX for the newest."""
    known = facts.cudas()[values.cuda(cuda)].sms
    names = [name for name in facts.platforms()[system].default_sms if name in known]
    return [*(Arch(name, "cubin", cuda) for name in names), Arch(names[-1], "ptx", cuda)]


def targets(arches: Iterable[Arch], cuda: Node) -> tuple[Target, ...]:
    """What that CUDA must compile for the list; refused if it cannot."""
    release = facts.cudas()[values.cuda(cuda)]
    found = []
    for arch in arches:
        if arch.name not in release.sms:
            raise _unsupported(arch, release.version, cuda)
        found.append(arch.target(release.version))
    if not release.nvrtc:
        raise values.unpinned(cuda, release.version)
    return tuple(sorted(set(found)))


def for_any_torch(arches: Iterable[Arch], universal: Iterable[Target]) -> tuple[Target, ...]:
    """Targets for a list that no CUDA version comes with, among the compilers that pip can fetch.

    Each GPU gets the oldest of the universal wheel's releases that knows it, since that needs the
    oldest driver; failing those, the oldest of all.
    """
    preferred = {target.cuda for target in universal}
    found = []
    for arch in arches:
        able = [release.version for release in releases(arch) if _pip_has(release)]
        if not able:
            cause = f"no CUDA that can be fetched compiles for sm_{arch.name}."
            raise arch.node.error(cause, "Take it out of the list.")
        found.append(arch.target(next((each for each in able if each in preferred), able[0])))
    return tuple(sorted(set(found)))


def _pip_has(release: facts.Cuda) -> bool:
    pin = release.nvrtc
    return pin is not None and pin.build is None and platform.machine() in pin.sha256


def of_this_machine(node: Node) -> Node:
    """The list that `native` stands for."""
    command = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60)
        said = (answer.stdout or answer.stderr).strip()
    except (OSError, subprocess.TimeoutExpired) as error:
        said = str(error)
    if not re.fullmatch(r"(\d+\.\d\s*)+", said):
        raise node.error(
            f"nvidia-smi names no GPU here: {said[:200]}",
            "Give the card's compute capability instead, such as 8.6 for an RTX 3090.",
        )
    return Node(said, node.where)


def as_name(targets: Iterable[Target]) -> str:
    """A tag's part for a list that has no name: `sm86`, or `sm80.sm86.ptx86`."""
    order = sorted(targets, key=lambda target: (target.kind, target.sm, target.specific))
    names = (each.arch.replace("sm_90a", "sm_90") for each in order)
    return ".".join(name.replace("compute", "ptx").replace("_", "") for name in names)


def as_text(targets: Iterable[Target]) -> str:
    """The TORCH_CUDA_ARCH_LIST that `parse` reads back as these targets."""
    items: dict[tuple[int, bool], str] = {}
    for target in sorted(targets, key=lambda target: target.kind):
        key = target.sm, target.specific
        if target.kind == "cubin":
            items[key] = f"{target.sm // 10}.{target.sm % 10}{'a' if target.specific else ''}"
        else:
            items[key] = f"{items[key]}+PTX" if key in items else target.arch
    return ";".join(items[key] for key in sorted(items))


def releases(arch: Arch) -> list[facts.Cuda]:
    """The CUDA releases that compile for it, oldest first."""
    able = [release for release in facts.cudas().values() if arch.name in release.sms]
    if not able:
        raise arch.node.error(
            f"no known CUDA compiles for sm_{arch.name}.",
            f"Check the number, or add its CUDA release to {values.CUDA_DATA}.",
        )
    return able


def _unsupported(arch: Arch, version: str, cuda: Node) -> Exception:
    able = releases(arch)
    sm, this = f"sm_{arch.name}", f"CUDA {version} ({cuda.where})"
    if version_key(version) < version_key(able[0].version):
        return arch.node.error(
            f"{sm} needs CUDA {able[0].version} or newer, but the cell has {this}.",
            f"Use CUDA {able[0].version} or newer, or take {sm} out of the list.",
        )
    return arch.node.error(
        f"{this} has dropped {sm}; the last that compiles for it is CUDA {able[-1].version}.",
        f"Use CUDA {able[-1].version} or older, or take {sm} out of the list.",
    )
