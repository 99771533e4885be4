"""The cards that the pages name: which torch can use them, and what a wheel has for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from stylegan_factory import facts
from stylegan_factory.cell import PURE, Target, version_key
from stylegan_factory.index.manifest import Wheel

# With a cubin a card runs at once. With PTX alone, the driver compiles on first use.
Code = Literal["cubin", "ptx"]


@dataclass(frozen=True)
class Family:
    """The cards of one sm."""

    sm: int
    name: str
    cards: list[str]
    first_cuda: str  # The oldest whose torch can use them.
    dropped_by: list[facts.TorchBuild]  # A torch that is as new as one of these cannot.


@cache
def of(platform: str) -> list[Family]:
    if platform == PURE:
        return []
    return [_family(*row) for row in facts.cards("aarch64" if "aarch64" in platform else "x86_64")]


def _family(sm: int, name: str, cards: list[str]) -> Family:
    able = [
        release.version
        for release in facts.cudas().values()
        if any(each.isdecimal() and Target("", int(each)).runs_on(sm) for each in release.sms)
    ]
    later = [cuda for cuda in facts.cudas() if version_key(cuda) > version_key(able[-1])]
    dropped_by = [facts.TorchBuild("0.0", cuda) for cuda in later[:1]]
    dropped_by += (build for build, oldest in facts.oldest_sms().items() if sm < oldest)
    return Family(sm, name, cards, able[0], dropped_by)


def coverage(wheel: Wheel) -> dict[int, Code]:
    """By sm, the best code that the wheel has for each family of its platform, if it has any."""
    targets = list(_targets(wheel))
    kinds = {
        f.sm: [each.kind for each in targets if each.runs_on(f.sm)] for f in of(wheel.platform)
    }
    return {sm: "cubin" if "cubin" in found else "ptx" for sm, found in kinds.items() if found}


def drivers(wheel: Wheel) -> list[str]:
    """What each part of the wheel's code asks of the NVIDIA driver, the least first."""
    platform = facts.platforms().get(wheel.platform)
    needs: dict[str, list[str]] = {}
    known = (target for target in _targets(wheel) if target.cuda)
    for target in sorted(known, key=lambda each: (each.kind, version_key(each.cuda), each.sm)):
        major = target.cuda.partition(".")[0]
        need = f"One for CUDA {target.cuda if target.kind == 'ptx' else f'{major}.0'} or newer"
        if target.kind == "cubin" and platform and major in platform.drivers:
            need = f"{platform.drivers[major]} or newer"
        needs.setdefault(need, []).append(target.arch)
    return [f"{need}, for {', '.join(arches)}" for need, arches in needs.items()]


def _targets(wheel: Wheel) -> Iterator[Target]:
    for image in wheel.images:
        prefix, _, name = image.partition("_")
        cuda = wheel.image_cudas.get(image) or wheel.cuda or ""
        kind: Code = "cubin" if prefix == "sm" else "ptx"
        yield Target(cuda, int(name.removesuffix("a")), name.endswith("a"), kind)
