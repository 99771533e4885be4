"""Which wheels may be released.

A torch minor and platform passes when one of its wheels passed beside that torch. Its other
wheels differ only in device images, which the audit has read. A universal wheel needs a pass of
its own, and a wheel that failed anywhere is held whatever its siblings did.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from stylegan_factory.index.manifest import Wheel


def objection(wheel: Wheel, everything: Iterable[Wheel]) -> str | None:
    """Why `wheel` may not be released without a waiver, if there is a reason."""
    for check in wheel.checks:
        if not check.passed:
            return check.summary()
    if wheel.torch is None:
        return None if wheel.checks else "it was not verified"
    group = wheel.release, wheel.torch, wheel.platform
    for other in everything:
        if (other.release, other.torch, other.platform) == group and any(
            check.passed and check.torch_minor == wheel.torch for check in other.checks
        ):
            return None
    return f"no {wheel.platform} wheel of its torch passed beside torch {wheel.torch}"


def judge(
    new: Iterable[Wheel], everything: Iterable[Wheel], waivers: Mapping[str, str]
) -> tuple[list[Wheel], dict[str, str]]:
    """The wheels to release, each with any waiver that it needed, and objections by file."""
    known, released, held = list(everything), [], {}
    for wheel in new:
        reason = objection(wheel, known)
        waiver = next((why for glob, why in waivers.items() if wheel.matches([glob])), None)
        if reason is None:
            released.append(wheel)
        elif waiver is not None:
            released.append(replace(wheel, waiver=waiver))
        else:
            held[wheel.file] = reason
    return released, held
