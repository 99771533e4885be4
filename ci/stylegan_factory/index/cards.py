"""The graphics cards that the pages name, and which of them a wheel has code for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from stylegan_factory.index.manifest import Wheel

# With a cubin a card runs at once. With PTX alone, the driver compiles on first use.
Code = Literal["cubin", "ptx"]

_X86_64 = {
    37: ["K80"],
    52: ["GTX 980"],
    60: ["P100"],
    61: ["GTX 1080"],
    70: ["V100"],
    75: ["T4", "RTX 2080"],
    80: ["A100"],
    86: ["RTX 3090", "A10"],
    89: ["RTX 4090", "L4"],
    90: ["H100"],
    100: ["B200"],
    120: ["RTX 5090"],
}
_AARCH64 = {
    53: ["Jetson Nano (2019)", "Jetson TX1"],
    62: ["Jetson TX2"],
    72: ["Jetson Xavier"],
    75: ["T4G"],
    80: ["A100"],
    87: ["Jetson Orin"],
    90: ["GH200"],
    100: ["GB200"],
    110: ["Jetson Thor"],
    121: ["DGX Spark"],
}
_BY_PLATFORM = {"linux_x86_64": _X86_64, "win_amd64": _X86_64, "linux_aarch64": _AARCH64}


@dataclass(frozen=True)
class Card:
    name: str
    sm: int


def of(platform: str) -> list[Card]:
    return [
        Card(name, sm) for sm, of_sm in _BY_PLATFORM.get(platform, {}).items() for name in of_sm
    ]


def coverage(wheel: Wheel) -> dict[str, Code]:
    """The best code that the wheel has for each card of its platform, if it has any."""
    return {
        card.name: code for card in of(wheel.platform) if (code := _code(wheel.images, card.sm))
    }


def _code(images: Iterable[str], sm: int) -> Code | None:
    """A cubin serves the later cards of its major sm, and PTX all later cards."""
    found: Code | None = None
    for image in images:
        kind, _, name = image.partition("_")
        oldest = int(name.removesuffix("a"))
        if sm == oldest or (sm > oldest and not name.endswith("a")):
            if kind == "compute":
                found = "ptx"
            elif sm // 10 == oldest // 10:
                return "cubin"
    return found
