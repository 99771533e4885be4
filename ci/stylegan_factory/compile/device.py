"""One operator's kernels for one target. The result depends on neither torch nor the platform."""

import contextlib
from pathlib import Path

from stylegan_factory import project, store
from stylegan_factory.cell import Target
from stylegan_factory.compile import sources
from stylegan_factory.compile.step import Download, Step
from stylegan_factory.toolchains import nvrtc

OPTIONS = ("--std=c++17", "-default-device")


class Image(Step):
    def __init__(self, csrc: sources.Files, operator: str, target: Target) -> None:
        self.operator = operator
        self.target = target
        self.main = f"{operator}/kernels.cu"
        self.files = sources.included(csrc, self.main)
        toolchain = nvrtc.toolchain(target.cuda)
        key = store.digest(str(toolchain), *OPTIONS, *sources.flatten(self.files))
        super().__init__(
            f"compile {operator} for {target.arch} with CUDA {target.cuda}",
            project.build_cache() / "images" / f"{operator}-{target.cuda}-{target.arch}-{key}",
            [] if nvrtc.installed(target.cuda) else [Download(toolchain)],
        )

    @property
    def file(self) -> Path:
        return self.entry / self.target.file_name(self.operator)

    def make(self, result: Path, scratch: Path) -> None:
        compiler = nvrtc.Nvrtc(self.target.cuda)
        print(f"Compiling with {compiler.path}")
        with contextlib.chdir(scratch):  # An empty folder, where NVRTC can find no other header.
            image = compiler.compile(self.main, self.files, self.target, OPTIONS)
        (result / self.file.name).write_bytes(image)
