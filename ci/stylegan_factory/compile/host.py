"""The host library of one platform: every csrc/**/*.cpp, with no C++ standard library."""

from collections.abc import Sequence
from pathlib import Path

from stylegan_factory import facts, project, store
from stylegan_factory.compile import sources
from stylegan_factory.compile.step import Download, Step
from stylegan_factory.toolchains import zig

FLAGS = (
    *("-x", "c++", "-std=c++17", "-O3", "-g0", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"),
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
    *("-fno-math-errno", "-ffp-contract=fast", "-I."),
)
# On x86-64 each cpu.cpp is compiled a second time with these. The library chooses when it runs.
AVX2 = ("-mavx2", "-mfma", "-mf16c", "-DSGO_AVX2")


class _Zig(Step):
    """One call of `zig cc`, in a folder that holds its inputs alone, so no path gets in."""

    def __init__(
        self,
        title: str,
        platform: str,
        output: str,
        arguments: Sequence[str],
        files: sources.Files,
        objects: Sequence["_Zig"] = (),
    ) -> None:
        self.platform = platform
        self.output = output
        self.arguments = arguments
        self.files = files
        self.objects = objects
        key = store.digest(
            str(zig.toolchain()),
            facts.platforms()[platform].target,
            *arguments,
            *sources.flatten(files),
            *(each.cached.name for each in objects),
        )
        cached = project.build_cache() / "host" / f"{output}-{platform}-{key}"
        super().__init__(title, cached, [Download(zig.toolchain()), *objects])

    @property
    def file(self) -> Path:
        return self.cached / self.output

    def make(self, result: Path, scratch: Path) -> None:
        objects = {each.output: each.file.read_bytes() for each in self.objects}
        sources.write({**self.files, **objects}, scratch)
        zig.cc(self.platform, [*self.arguments, "-o", self.output], scratch)
        (scratch / self.output).rename(result / self.output)


class Library(_Zig):
    def __init__(self, csrc: sources.Files, platform: str) -> None:
        known = facts.platforms()[platform]
        units = [(name, False) for name in csrc if name.endswith(".cpp")]
        if known.target.startswith("x86_64"):
            units += [(name, True) for name in csrc if Path(name).name == "cpu.cpp"]
        objects = [_object(csrc, name, platform, avx2) for name, avx2 in units]
        arguments = ["-shared", "-s", "-O3", *(each.output for each in objects), *known.link]
        title = f"link {known.library} for {platform}"
        super().__init__(title, platform, known.library, arguments, {}, objects)


def _object(csrc: sources.Files, name: str, platform: str, avx2: bool) -> _Zig:
    return _Zig(
        f"compile {name} for {platform}{' with AVX2' if avx2 else ''}",
        platform,
        name.removesuffix(".cpp").replace("/", ".") + (".avx2.o" if avx2 else ".o"),
        [*FLAGS, *(AVX2 if avx2 else ()), "-c", name],
        sources.included(csrc, name),
    )
