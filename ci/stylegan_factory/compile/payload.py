"""What a wheel holds beside Python: the host library, the device images and the build info."""

import json
import shutil
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from stylegan_factory import seal
from stylegan_factory.cell import PURE, Cell, Target
from stylegan_factory.compile import ninja, sources, variants
from stylegan_factory.compile.device import Assembled, Compiled, Image, main_file
from stylegan_factory.compile.host import Library
from stylegan_factory.errors import BuildError
from stylegan_factory.matrix import arches

RECORD_FORMAT = 1


class Compiles:
    """The compiles of one state of csrc/. Cells that need the same one get the same step."""

    def __init__(self, csrc: sources.Files) -> None:
        self.operators = sources.operators(csrc)
        if not self.operators:
            raise BuildError("no folder of csrc/ holds a kernels.cu.", "Restore csrc/ from git.")
        self.library = cache(partial(Library, csrc))
        self._files = {name: sources.included(csrc, main_file(name)) for name in self.operators}
        self._compiled = cache(lambda name, target: Compiled(name, target, self._files[name]))
        self._assembled = cache(Assembled)

    def images(self, operator: str, targets: Sequence[Target]) -> Iterator[Image]:
        for target, origin in variants.origins(targets, self._files[operator]).items():
            compiled = self._compiled(operator, origin)
            yield compiled if origin == target else self._assembled(target, compiled)


class Payload:
    def __init__(self, compiles: Compiles, cell: Cell) -> None:
        self.cell = cell
        self.operators = compiles.operators
        self.library = None if cell.platform == PURE else compiles.library(cell.platform)
        self.images = [
            image for name in self.operators for image in compiles.images(name, cell.targets)
        ]
        self.steps: list[Library | Image] = [*filter(None, [self.library]), *self.images]

    def install(self, folder: Path, index_url: str) -> None:
        """Compile what the cache lacks, and make `folder` hold this payload and nothing else."""
        if failed := ninja.run(self.steps, keep_going=False):
            step = next(iter(failed.values()))
            raise BuildError(f"could not {step.title}.", f"Its log is {step.log}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for each in self.steps:
            shutil.copyfile(each.file, folder / each.file.name)
        (folder / "record.json").write_text(json.dumps(self._record(index_url), indent=1) + "\n")

    def _record(self, index_url: str) -> dict[str, object]:
        cell = self.cell
        return {
            "format": RECORD_FORMAT,
            "version": cell.version,
            "source": sources.state(),
            "tag": cell.tag,
            "platform": cell.platform,
            "torch": cell.torch,
            "cuda": cell.cuda,
            "arch_list": arches.as_text(cell.targets),
            "operators": self.operators,
            "index_url": index_url,
            "library": self.library and _described(self.library.file),
            "images": [
                _described(image.file) | {"operator": image.operator} | vars(image.target)
                for image in self.images
            ],
        }


def _described(file: Path) -> dict[str, object]:
    return {"file": file.name, "size": file.stat().st_size, "sha256": seal.sha256(file)}
