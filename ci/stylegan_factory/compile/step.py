"""A step makes one cache entry, which is named after everything that goes into it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from stylegan_factory import project, store
from stylegan_factory.toolchains.download import Toolchain

# Downloads wait on the network, so they run beside compiles. A container uses every core itself.
Pool = Literal["download", "compile", "container"]


class Step(ABC):
    """It holds its inputs' bytes, so an edit during a build cannot reach a wrongly named entry."""

    pool: Pool = "compile"

    def __init__(self, title: str, entry: Path, needs: Sequence["Step"] = ()) -> None:
        self.title = title
        self.entry = entry
        self.needs = needs

    @abstractmethod
    def make(self, result: Path, scratch: Path) -> None:
        """Write the entry's files into `result`."""

    def is_due(self) -> bool:
        return not self.entry.exists()

    def run(self) -> None:
        store.produce(self.entry, self.make)

    @property
    def log(self) -> Path:
        return project.build_cache() / "logs" / f"{self.entry.name}.log"

    def due(self) -> Iterator["Step"]:
        """This step, after all that must run before it; nothing if its entry will do."""
        if self.is_due():
            for need in self.needs:
                yield from need.due()
            yield self


class Download(Step):
    pool = "download"

    def __init__(self, toolchain: Toolchain) -> None:
        super().__init__(f"download {toolchain}", toolchain.folder)
        self.toolchain = toolchain

    def make(self, result: Path, scratch: Path) -> None:
        self.toolchain.unpack(result, scratch)
