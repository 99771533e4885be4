"""auditwheel's judgement of a Linux wheel against manylinux2014."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from auditwheel.policy import Policy
    from auditwheel.wheel_abi import WheelAbIInfo

from stylegan_factory.audit.contents import Contents


def check(wheel: Contents) -> Iterator[str]:
    if "manylinux" in wheel.path.name:
        yield from violations(*analyse(wheel.path, wheel.record["platform"]))


def analyse(wheel: Path, platform: str) -> "tuple[WheelAbIInfo, Policy]":
    """auditwheel's findings, and the policy to hold them against."""
    from auditwheel.architecture import Architecture
    from auditwheel.libc import Libc
    from auditwheel.wheel_abi import analyze_wheel_abi

    logging.getLogger("auditwheel").setLevel(logging.ERROR)  # It warns of every cubin.
    machine = platform.removeprefix("linux_")
    abi = analyze_wheel_abi(
        Libc.GLIBC,
        Architecture(machine),
        wheel,
        frozenset(),
        disable_isa_ext_check=False,
        allow_graft=False,
    )
    return abi, abi.policies.get_policy_by_name(f"manylinux_2_17_{machine}")


def violations(abi: "WheelAbIInfo", policy: "Policy") -> list[str]:
    if not abi.overall_policy < policy:  # Policies define no >=.
        return []
    used = sorted({version for versions in abi.versioned_symbols.values() for version in versions})
    foreign = sorted(abi.external_refs[policy.name].libs)
    return [
        f"auditwheel allows {abi.overall_policy.name} at best, not {policy.name}; "
        f"the wheel uses {', '.join(used + foreign)}"
    ]
