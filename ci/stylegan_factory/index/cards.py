"""The cards that the pages name: which torch can use them, and what a wheel has for them."""

from collections import defaultdict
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


@dataclass(frozen=True)
class Coverage:
    code: Code
    driver: str | None  # Such as "450.80.02 or newer". An earlier manifest may not tell.


def coverage(wheel: Wheel) -> dict[int, Coverage]:
    """By sm, the best code that the wheel has for each family of its platform, if it has any."""
    found = {}
    for family in of(wheel.platform):
        if fitting := [target for target in _targets(wheel) if target.runs_on(family.sm)]:
            best = max(fitting, key=lambda target: (target.kind == "cubin", target.sm))
            found[family.sm] = Coverage(best.kind, _driver(best, wheel.platform))
    return found


def drivers(wheel: Wheel) -> list[str]:
    """The driver that the wheel's oldest cards need, and then which cards need another."""
    covered, names = coverage(wheel), defaultdict(list)
    for family in of(wheel.platform):
        if family.sm in covered and (driver := covered[family.sm].driver):
            names[driver].append(family.name)
    return [
        f"For {', '.join(cards)}: {driver}" if number else driver[0].upper() + driver[1:]
        for number, (driver, cards) in enumerate(names.items())
    ]


def _driver(target: Target, platform: str) -> str | None:
    """A cubin loads on any driver of its CUDA major; PTX needs one as new as its compiler."""
    known = facts.platforms().get(platform)
    major = target.cuda.partition(".")[0]
    if target.kind == "cubin" and known and major in known.drivers:
        return f"{known.drivers[major]} or newer"
    return f"one for CUDA {target.cuda} or newer" if target.cuda else None


def _targets(wheel: Wheel) -> Iterator[Target]:
    for image in wheel.images:
        prefix, _, name = image.partition("_")
        cuda = wheel.image_cudas.get(image) or wheel.cuda or ""
        kind: Code = "cubin" if prefix == "sm" else "ptx"
        yield Target(cuda, int(name.removesuffix("a")), name.endswith("a"), kind)
