"""A step makes one folder of the cache, which is named after everything that goes into it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from stylegan_factory import project, seal, store
from stylegan_factory.toolchains.download import Toolchain

# Downloads wait on the network, so they run beside compiles. A container uses every core itself.
Pool = Literal["download", "compile", "container"]


class Step(ABC):
    """It holds its inputs' bytes, so an edit during a build cannot reach a wrongly named result."""

    pool: Pool = "compile"
    work = 1  # Its usual CPU seconds, roughly. Only the estimate of the time left uses it.

    def __init__(self, title: str, cached: Path, needs: Sequence["Step"] = ()) -> None:
        self.title = title
        self.cached = cached
        self.needs = needs

    @abstractmethod
    def make(self, result: Path, scratch: Path) -> None:
        """Write the step's files into `result`."""

    @cached_property
    def damage(self) -> str | None:
        """Why the cached result would not do when the run was planned, its absence included."""
        return seal.damage(self.cached)

    def is_due(self) -> bool:
        return self.damage is not None

    def run(self) -> None:
        store.produce(self.cached, self.make)

    @property
    def log(self) -> Path:
        return project.build_cache() / "logs" / f"{self.cached.name}.log"


class Download(Step):
    pool = "download"
    work = 8

    def __init__(self, toolchain: Toolchain) -> None:
        super().__init__(f"download {toolchain}", toolchain.folder)
        self.toolchain = toolchain

    def make(self, result: Path, scratch: Path) -> None:
        self.toolchain.unpack(result, scratch)


def due(goals: Iterable[Step]) -> dict[Path, Step]:
    """The steps that must run for the goals, by their folders, each after those that it needs."""
    seen: set[Path] = set()
    steps: dict[Path, Step] = {}

    def visit(step: Step) -> None:
        if step.cached not in seen:
            seen.add(step.cached)
            if step.is_due():
                for need in step.needs:
                    visit(need)
                steps[step.cached] = step

    for goal in goals:
        visit(goal)
    return steps
