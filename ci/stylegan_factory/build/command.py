"""The `build` command."""

import argparse
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stylegan_factory.cell import Cell
from stylegan_factory.errors import BuildError
from stylegan_factory.matrix import options

if TYPE_CHECKING:
    from stylegan_factory.build.wheel import Wheel
    from stylegan_factory.index.manifest import Manifest


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser("build", help="build and audit wheels, and write their index")
    options.add_arguments(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("dist"), metavar="DIR", help="the index; default: dist"
    )
    parser.add_argument(
        "--engine",
        choices=("host", "docker", "podman"),
        default="host",
        help="build on this machine (the default) or in the matrix's containers",
    )
    parser.add_argument(
        "-j", "--jobs", type=_positive, metavar="N", help="compiles at once; default: one a core"
    )
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    started = time.monotonic()
    matrix, cells = options.chosen(args)

    from stylegan_factory.build import engines
    from stylegan_factory.build.wheel import Snapshot, Wheel
    from stylegan_factory.compile import ninja
    from stylegan_factory.index import site

    out = args.out.resolve()
    site.require_buildable(out)
    chosen = engines.choose(args.engine, cells, matrix)
    out.mkdir(parents=True, exist_ok=True)
    snapshot = Snapshot(matrix)
    wheels = [Wheel(cell, snapshot, engine) for cell, engine in chosen.items()]
    print(f"Building {len(cells)} wheel{'s' * (len(cells) > 1)} into {out}")
    _tell_of_earlier_work(wheels)
    failed = ninja.run(wheels, args.jobs)
    built = [wheel for wheel in wheels if wheel.cached not in failed]
    if built:
        earlier = site.read_if_any(out)
        builders = {wheel.file: wheel.engine.builder for wheel in built}
        site.add_wheels(out, list(builders), builders)

    print(f"\n{len(built)} built and {len(failed)} failed in {time.monotonic() - started:.0f} s:")
    width = max(len(cell.identifier) for cell in cells)
    for wheel in wheels:
        if step := failed.get(wheel.cached):
            outcome = f"FAILED to {step.title}; log: {step.log}"
        else:
            size, budget = wheel.file.stat().st_size / 1e6, wheel.cell.size_budget / 1e6
            outcome = f"{size:4.1f} MB  {wheel.file.name}"
            outcome += f"  (over the budget of {budget:.0f} MB)" if size > budget else ""
        print(f"  {wheel.cell.identifier:{width}}  {outcome}")
    if built:
        print(_how_to_install(out, [wheel.cell for wheel in built]))
        manifest = site.read(out)
        _warn_of_other_gpus(earlier, manifest)
        _warn_of_other_sources(manifest, built[0].file.name)
    if failed:
        sys.stdout.flush()
        raise BuildError(
            f"{len(failed)} of {len(cells)} cells failed.",
            "Read the logs above. The same command then redoes only what is missing.",
        )
    return 0


def _tell_of_earlier_work(wheels: Sequence["Wheel"]) -> None:
    whole = sum(not wheel.damage for wheel in wheels)
    compiles = {step.cached: step for wheel in wheels for step in wheel.compiles}
    finished = sum(not step.damage for step in compiles.values())
    if whole or finished:
        rest = f", and {finished} of the {len(compiles)} compiles for the rest" if compiles else ""
        print(f"The cache holds {whole} of them{rest}.")


def _warn_of_other_gpus(earlier: "Manifest", manifest: "Manifest") -> None:
    """Two matrices, or two states of one, may give one tag to different lists."""
    for file, old in earlier.items():
        if file in manifest and manifest[file].images != old.images:
            print(
                f"\nwarning: {old.identifier} has replaced a wheel for other GPUs "
                f"({', '.join(old.images)}). To keep both, name one list under `arch-lists`.",
                file=sys.stderr,
            )


def _warn_of_other_sources(manifest: "Manifest", fresh: str) -> None:
    """Rebuilding one cell is usual during work. But `index` will refuse such a folder."""
    new = manifest[fresh]
    siblings = (wheel for wheel in manifest.values() if wheel.release == new.release)
    if stale := [wheel.identifier for wheel in siblings if wheel.source != new.source]:
        print(
            f"\nwarning: {len(stale)} more of this folder's wheels, such as {stale[0]}, are from "
            "another state of the source. Build them again before a release.",
            file=sys.stderr,
        )


def _how_to_install(out: Path, cells: Sequence[Cell]) -> str:
    pages = list(dict.fromkeys(out / cell.tag if cell.local_version else out for cell in cells))
    lines = ["\nTo install:"]
    for page in pages[:4]:
        lines.append(f"  pip install stylegan-ops -f {shlex.quote(str(page / 'index.html'))}")
    if len(pages) > 4:
        lines.append(f"  ... and {out / 'index.html'} gives the command for each torch version.")
    return "\n".join(lines)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)
