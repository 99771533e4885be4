"""One operator's kernels for one target. The result depends on neither torch nor the platform."""

import contextlib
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
    """A cubin and the PTX for its sm are one entry, as most of a compile goes into the PTX."""

    def __init__(self, csrc: sources.Files, operator: str, target: Target) -> None:
        self.operator = operator
        self.target = target
        self.cubin = replace(target, kind="cubin")
        self.main = f"{operator}/kernels.cu"
        self.files = sources.included(csrc, self.main)
        toolchain = nvrtc.toolchain(target.cuda)
        key = store.digest(str(toolchain), *OPTIONS, *KINDS, *sources.flatten(self.files))
        arch = self.cubin.arch
        super().__init__(
            f"compile {operator} for {arch} with CUDA {target.cuda}",
            project.build_cache() / "images" / f"{operator}-{target.cuda}-{arch}-{key}",
            [] if nvrtc.installed(target.cuda) else [Download(toolchain)],
        )

    @property
    def file(self) -> Path:
        return self.entry / self.target.file_name(self.operator)

    def make(self, result: Path, scratch: Path) -> None:
        compiler = nvrtc.Nvrtc(self.target.cuda)
        print(f"Compiling with {compiler.path}")
        with contextlib.chdir(scratch):  # An empty folder, where NVRTC can find no other header.
            images = compiler.compile(self.main, self.files, self.cubin.arch, OPTIONS)
        for kind, image in zip(KINDS, images, strict=True):
            (result / replace(self.target, kind=kind).file_name(self.operator)).write_bytes(image)
