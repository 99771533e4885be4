"""One operator's kernels for one target. The result depends on neither torch nor the platform."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stylegan_factory import project, store
from stylegan_factory.cell import Kind, Target
from stylegan_factory.compile import sources
from stylegan_factory.compile.step import Download, Step
from stylegan_factory.toolchains import nvrtc

OPTIONS = ("--std=c++17", "-default-device")
KINDS: tuple[Kind, Kind] = ("cubin", "ptx")


class Image(Step):
    def __init__(
        self,
        verb: str,
        operator: str,
        target: Target,
        inputs: Sequence[str | bytes],
        needs: Sequence[Step] = (),
    ) -> None:
        self.operator = operator
        self.target = target
        self.arch = replace(target, kind="cubin").arch
        toolchain = nvrtc.toolchain(target.cuda)
        name = f"{operator}-{target.cuda}-{self.arch}-{store.digest(str(toolchain), *inputs)}"
        super().__init__(
            f"{verb} {operator} for {self.arch} with CUDA {target.cuda}",
            project.build_cache() / "images" / name,
            [*([] if nvrtc.installed(target.cuda) else [Download(toolchain)]), *needs],
        )

    @property
    def file(self) -> Path:
        return self.cached / self.file_name(self.target.kind)

    def file_name(self, kind: Kind) -> str:
        return replace(self.target, kind=kind).file_name(self.operator)


class Compiled(Image):
    """From source. The cubin and the PTX are cached together, as one run of NVRTC gives both."""

    work = 15

    def __init__(self, operator: str, target: Target, files: sources.Files) -> None:
        self.files = files
        super().__init__("compile", operator, target, [*OPTIONS, *KINDS, *sources.flatten(files)])

    def make(self, result: Path, scratch: Path) -> None:
        compiler = nvrtc.Nvrtc(self.target.cuda)
        print(f"Compiling with {compiler.path}")
        with contextlib.chdir(scratch):  # An empty folder, where NVRTC can find no other header.
            images = compiler.compile(main_file(self.operator), self.files, self.arch, OPTIONS)
        for kind, image in zip(KINDS, images, strict=True):
            (result / self.file_name(kind)).write_bytes(image)


class Assembled(Image):
    """A cubin from the PTX of an earlier GPU that sees the same source."""

    work = 4

    def __init__(self, target: Target, origin: Compiled) -> None:
        self.ptx = origin.cached / origin.file_name("ptx")
        inputs = [origin.cached.name, *sources.flatten(nvrtc.NO_KERNELS)]
        super().__init__("assemble", origin.operator, target, inputs, [origin])

    def make(self, result: Path, scratch: Path) -> None:
        cubin = nvrtc.Nvrtc(self.target.cuda).assemble(self.ptx, self.arch)
        (result / self.file_name("cubin")).write_bytes(cubin)


def main_file(operator: str) -> str:
    return f"{operator}/kernels.cu"
