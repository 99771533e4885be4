"""One cell's step: setup.py, auditwheel, compression and the audit."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from stylegan_factory import project, store
from stylegan_factory.build.compression import compress
from stylegan_factory.build.container import Container
from stylegan_factory.build.engines import Host
from stylegan_factory.cell import Cell
from stylegan_factory.compile import sources
from stylegan_factory.compile.payload import Compiles, Payload
from stylegan_factory.compile.step import Download, Step, due
from stylegan_factory.errors import AuditError, BuildError
from stylegan_factory.matrix.load import Matrix
from stylegan_factory.publish.description import for_pypi

# The date of every file in every wheel, 2020-01-01: equal sources give equal bytes on any day.
EPOCH = "1577836800"
STALE_AFTER_SECONDS = 24 * 3600


class Snapshot:
    """The project as it was when the run began. All of the run's wheels are built from it."""

    def __init__(self, matrix: Matrix) -> None:
        self.addresses = {
            project.INDEX_URL_VARIABLE: matrix.index_url,
            project.REPOSITORY_VARIABLE: matrix.repository or "",
        }
        self.files = dict(sources.snapshot())
        readme = self.files["README.md"].decode()
        readme = for_pypi(readme, matrix.repository, matrix.index_url, project.version())
        self.files["README.md"] = readme.encode()
        self.digest = store.digest(*sources.flatten(self.files))
        self.compiles = Compiles(sources.below(self.files, "csrc"))


class Wheel(Step):
    def __init__(self, cell: Cell, snapshot: Snapshot, engine: Host | Container) -> None:
        self.cell = cell
        self.files = snapshot.files
        self.engine = engine
        self.variables = {
            project.CELL_VARIABLE: cell.to_json(),
            **snapshot.addresses,
            "SOURCE_DATE_EPOCH": EPOCH,
        }
        key = store.digest(repr(engine.builder), snapshot.digest, *self.variables.values())
        cached = project.build_cache() / "wheels" / cell.identifier / f"{cell.identifier}-{key}"
        super().__init__(f"audit {cell.identifier}", cached)
        self.work = 6 if self.damage else 2
        self.compiles = Payload(snapshot.compiles, cell).steps if self.damage else []
        if self.damage:
            self.title = f"build and {self.title}"
            # On the host, all cells' compiles join one graph, and setup.py finds them finished.
            self.needs = self.compiles
            if isinstance(engine, Container):
                self.work += sum(step.work for step in due(self.needs).values())
                self.pool, self.needs = "container", _downloads(self.needs)

    @property
    def file(self) -> Path:
        return self.cached / self.cell.wheel_name

    def is_due(self) -> bool:
        return True  # A wheel from the cache is audited too.

    def run(self) -> None:
        from stylegan_factory.audit.checks import audit

        super().run()
        if problems := audit(self.file, self.cell):
            kept = self.log.with_name(self.file.name)
            try:
                shutil.copyfile(self.file, kept)
            finally:
                store.discard(self.cached)
            raise AuditError("\n  ".join(["the audit failed:", *problems]), f"The wheel is {kept}")
        self._drop_stale_wheels()

    def make(self, result: Path, scratch: Path) -> None:
        tree, out = scratch / "project", scratch / "wheel"
        sources.write(self.files, tree)
        out.mkdir()
        self.engine.build(self.cell, tree, out, self.variables)
        (wheel,) = out.glob("*.whl")
        if self.cell.is_repaired:
            wheel = _repair(wheel, self.cell, scratch / "repaired")
        compress(wheel, result / wheel.name, self.cell.size_budget)

    def _drop_stale_wheels(self) -> None:
        """Each edit of the sources leaves a wheel behind. Another run may need a recent one."""
        os.utime(self.cached)
        for other in self.cached.parent.glob(f"{self.cell.identifier}-*"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - other.stat().st_mtime > STALE_AFTER_SECONDS:
                    store.discard(other)


def _downloads(compiles: Iterable[Step]) -> list[Step]:
    """A container does its own compiles, but has no network to fetch their compilers."""
    needs = (need for step in compiles if step.is_due() for need in step.needs)
    return [need for need in needs if isinstance(need, Download)]


def _repair(wheel: Path, cell: Cell, out: Path) -> Path:
    """`auditwheel repair`, called as a library: its command line knows only this machine's tags."""
    from auditwheel.patcher import ElfPatcher
    from auditwheel.repair import repair_wheel

    from stylegan_factory.audit import manylinux

    abi, policy = manylinux.analyse(wheel, cell.platform)
    if problems := manylinux.violations(abi, policy):
        raise BuildError(" ".join(problems), "The host library may use only the C library.")
    os.environ["SOURCE_DATE_EPOCH"] = EPOCH
    out.mkdir()
    repair_wheel(
        abi,
        wheel,
        abis=[policy.name, *policy.aliases],
        lib_sdir=".libs",
        out_dir=out,
        update_tags=True,
        patcher=ElfPatcher.get_patcher("none"),  # With nothing to bundle, nothing is patched.
        strip=False,
        zip_compression_level=0,
    )
    (repaired,) = out.glob("*.whl")
    return repaired
