"""What a page offers: for each system, the wheel that pip would take from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from stylegan_factory.builder import Builder
from stylegan_factory.cell import PURE
from stylegan_factory.index import cards
from stylegan_factory.index.manifest import UNIVERSAL, Wheel

SYSTEMS = {
    "linux_x86_64": "Linux x86-64",
    "win_amd64": "Windows",
    "linux_aarch64": "Linux aarch64",
    PURE: "macOS or other",
}


@dataclass(frozen=True)
class Offer:
    """It holds no link to the file: pip would follow that from the front page."""

    tag: str
    platform: str
    torch: str | None
    cuda: str | None
    version: str
    size: int
    has_kernels: bool
    images: list[str]
    covers: dict[int, cards.Coverage]  # By sm.
    drivers: list[str]
    ran: list[str]
    builder: Builder | None
    yanked: str | None  # Set only if the page has nothing else for this system.
    with_kernels: "Offer | None"  # Behind a pure wheel: an earlier version, which takes a pin.


def of(wheels: Iterable[Wheel]) -> list[Offer]:
    """The universal page's offers, then those of the other tags from the newest torch down."""
    candidates: dict[tuple[str, str], list[Wheel]] = {}
    for wheel in wheels:
        for platform in SYSTEMS if wheel.platform == PURE else [wheel.platform]:
            candidates.setdefault((wheel.tag, platform), []).append(wheel)
    offers = [_offer(platform, found) for (_, platform), found in candidates.items()]
    return sorted(offers, key=_order, reverse=True)


def _offer(platform: str, candidates: Sequence[Wheel]) -> Offer:
    wheel = max(candidates, key=_preference)
    ran = [check.summary() for check in wheel.checks] or ["Audit only: this file was never run"]
    native = [each for each in candidates if each.platform != PURE and each.yanked is None]
    return Offer(
        tag=wheel.tag,
        platform=platform,
        torch=wheel.torch,
        cuda=wheel.cuda,
        version=wheel.version,
        size=wheel.size,
        has_kernels=wheel.platform != PURE,
        images=wheel.images,
        covers=cards.coverage(wheel),
        drivers=cards.drivers(wheel),
        ran=ran + ([f"Waived: {wheel.waiver}"] if wheel.waiver else []),
        builder=wheel.builder,
        yanked=wheel.yanked,
        with_kernels=_offer(platform, native) if wheel.platform == PURE and native else None,
    )


def _preference(wheel: Wheel) -> tuple[bool, bool, Version, bool]:
    """As pip ranks files: a newer pure wheel beats an older one with kernels."""
    version = Version(wheel.release)
    return wheel.yanked is None, not version.is_prerelease, version, wheel.platform != PURE


def _order(offer: Offer) -> tuple[bool, Version, Version, int, int]:
    torch, cuda = (Version(text or "0") for text in (offer.torch, offer.cuda))
    system = list(SYSTEMS).index(offer.platform) if offer.platform in SYSTEMS else len(SYSTEMS)
    return offer.tag == UNIVERSAL, torch, cuda, -len(offer.tag), -system
