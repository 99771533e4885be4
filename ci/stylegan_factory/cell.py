"""A cell is one wheel of the matrix; a target is one of its device compiles."""

import json
from dataclasses import asdict, dataclass
from typing import Literal, Self

from stylegan_factory import project

DEFAULT_ARCH_LIST = "default"
PURE = "any"
Kind = Literal["cubin", "ptx"]


def version_key(version: str) -> tuple[int, ...]:
    """Order versions as numbers: 2.10 follows 2.9."""
    return tuple(int(part) for part in version.split("."))


@dataclass(frozen=True, order=True)
class Target:
    """What one CUDA release makes of every operator for one GPU architecture."""

    cuda: str
    sm: int
    specific: bool = False  # An `a` target, which runs on that sm alone.
    kind: Kind = "cubin"

    @property
    def arch(self) -> str:
        """The name that NVRTC knows, such as `sm_86` or `compute_90a`."""
        prefix = "sm" if self.kind == "cubin" else "compute"
        return f"{prefix}_{self.sm}{'a' if self.specific else ''}"

    def runs_on(self, sm: int) -> bool:
        """Whether a GPU can run it, given a driver that is new enough."""
        if self.specific:
            return self.sm == sm
        return self.sm <= sm and (self.kind == "ptx" or self.sm // 10 == sm // 10)

    def file_name(self, operator: str) -> str:
        return f"{operator}.{self.arch}.{self.kind}"


@dataclass(frozen=True)
class Cell:
    """One wheel. It has `torch` and `cuda` unless it is universal, from source, or for a card."""

    platform: str
    targets: tuple[Target, ...] = ()
    torch: str | None = None
    cuda: str | None = None
    arch_list: str = DEFAULT_ARCH_LIST
    source: bool = False

    @property
    def tag(self) -> str:
        """`pt112cu116`, `pt112cu116.slim`, `sm86`, `universal` or `source`."""
        return self.local_version or ("source" if self.source else "universal")

    @property
    def local_version(self) -> str | None:
        parts = [f"pt{self.torch}cu{self.cuda}".replace(".", "")] if self.torch else []
        if self.arch_list != DEFAULT_ARCH_LIST:
            parts.append(self.arch_list)
        return ".".join(parts) or None

    @property
    def identifier(self) -> str:
        """The name that people, `--only` and CI use, such as `pt112cu116-linux_x86_64`."""
        return f"{self.tag}-{self.platform}"

    @property
    def version(self) -> str:
        return project.version() + (f"+{self.tag}" if self.local_version else "")

    @property
    def size_budget(self) -> int:
        """The bytes that its wheel should keep to."""
        return 10_000_000 if self.local_version else 25_000_000

    @property
    def is_repaired(self) -> bool:
        """Whether auditwheel makes a manylinux wheel of what setup.py builds."""
        return self.platform.startswith("linux_") and not self.source

    @property
    def wheel_name(self) -> str:
        """The finished file. pip 20.0.2 knows only the older of the two manylinux tags."""
        tag = self.platform
        if self.is_repaired:
            machine = self.platform.removeprefix("linux_")
            tag = f"manylinux2014_{machine}.manylinux_2_17_{machine}"
        return f"{project.DISTRIBUTION}-{self.version}-py3-none-{tag}.whl"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"targets": tuple(Target(**each) for each in fields["targets"])})
