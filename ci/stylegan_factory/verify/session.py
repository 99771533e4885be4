"""Decide which wheel runs beside which torch, run them all, and record the results."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from stylegan_factory.cell import PURE, version_key
from stylegan_factory.errors import FactoryError, VerifyFailed
from stylegan_factory.index import site
from stylegan_factory.index.checks import Check, read_reports, write_report
from stylegan_factory.index.manifest import PROJECT, UNIVERSAL, WHEELS, Wheel, select
from stylegan_factory.matrix.load import load
from stylegan_factory.verify import environments, stand_in
from stylegan_factory.verify.check import check, require_some_gpu, show
from stylegan_factory.verify.interpreter import Interpreter, existing, host_platform
from stylegan_factory.verify.server import serving


@dataclass(frozen=True)
class Run:
    build: Path
    wheel: Wheel
    torch: str | None  # None: whichever the given interpreter has

    @property
    def platform(self) -> str:
        return _runs_on(self.wheel)


def plan(
    builds: Sequence[Path],
    only: Sequence[str],
    matrix: Path,
    torches: Sequence[str] | None,
    python: str | None,
    one_per_torch: bool,
) -> list[Run]:
    homes = {w.file: (build, w) for build in builds for w in site.read(build).values()}
    wheels = select([wheel for _, wheel in homes.values() if wheel.lives_in_site], only)
    if python:
        wheels = [wheel for wheel in wheels if _runs_on(wheel) == host_platform()]
    if one_per_torch:
        wheels.sort(key=lambda w: (Version(w.release), version_key(w.cuda or "0"), -len(w.tag)))
        wheels = list({(w.torch or w.tag, w.platform): w for w in wheels}.values())
    if not wheels:
        raise VerifyFailed(
            f"{', '.join(map(str, builds))} holds no wheel that can be verified this way.",
            "Build one first. With --python, only wheels for this machine's platform are taken.",
        )

    def beside(wheel: Wheel) -> Sequence[str | None]:
        if python:
            return [None]
        return torches or ([wheel.torch] if wheel.torch else _extremes(matrix, _runs_on(wheel)))

    runs = [Run(homes[w.file][0], w, torch) for w in wheels for torch in beside(w)]
    return sorted(runs, key=lambda run: (run.platform, version_key(run.torch or "0")))


def run(runs: Sequence[Run], python: str | None, require_gpu: bool, report: Path | None) -> None:
    """One failure does not stop the rest, and each result is saved as soon as it is known."""
    given = existing(python) if python else None
    results: dict[str, list[Check]] = defaultdict(list)
    failed, not_run = [], []
    for number, each in enumerate(runs, 1):
        name = f"[{number}/{len(runs)}] {each.wheel.identifier}"
        label = each.wheel.identifier + (f" beside torch {each.torch}" if each.torch else "")
        try:
            result = _check(each, given, require_gpu)
        except FactoryError as error:
            print(f"{name}: NOT RUN: {error}", file=sys.stderr, flush=True)
            not_run.append(label)
            continue
        show(name, result)
        if not result.passed:
            failed.append(label)
        site.add_checks(each.build, {each.wheel.sha256: [result]})
        results[each.wheel.sha256].append(result)
        if report:
            write_report(report, results)

    passed = len(runs) - len(failed) - len(not_run)
    print(f"verify: {passed} passed, {len(failed)} failed, {len(not_run)} skipped")
    if failed or not_run:
        lines = [f"failed: {label}" for label in failed] + [f"not run: {n}" for n in not_run]
        raise VerifyFailed(
            "\n  ".join(["Not every wheel was verified.", *lines]),
            "The causes are above. Repeat single cells with --only.",
        )
    if require_gpu:
        require_some_gpu((each.wheel.platform, results[each.wheel.sha256][-1]) for each in runs)


def merge(builds: Sequence[Path], reports: Sequence[Path]) -> None:
    known = {wheel.sha256 for build in builds for wheel in site.read(build).values()}
    checks = read_reports(reports, known)
    for build in builds:
        site.add_checks(build, checks)
    print(f"Recorded {sum(map(len, checks.values()))} checks of {len(checks)} wheels.")


def _check(each: Run, given: Interpreter | None, require_gpu: bool) -> Check:
    wheel, path = each.wheel, each.build / WHEELS / each.wheel.file
    site.require_intact(wheel, path)
    python = given or environments.beside(str(each.torch), each.platform)
    # A given interpreter may have the real driver, which the stand-in would collide with.
    driver = None if given or wheel.platform == PURE else stand_in.library(wheel.platform)
    with serving(each.build) as url:
        page = f"{url}/" if wheel.tag == UNIVERSAL else f"{url}/{wheel.tag}/"
        request = [f"{PROJECT}=={wheel.version}", "-f", page]
        if wheel.platform == PURE:  # from the page, pip would rightly prefer this platform's wheel
            request = [f"{url}/{wheel.url}#sha256={wheel.sha256}"]
        return check(path, request, python, stand_in=driver, require_gpu=require_gpu)


def _runs_on(wheel: Wheel) -> str:
    return host_platform() if wheel.platform == PURE else wheel.platform


def _extremes(matrix: Path, platform: str) -> list[str]:
    """The oldest and the newest torch that the matrix has for a platform."""
    cells = load(matrix).cells
    minors = sorted({c.torch for c in cells if c.torch and c.platform == platform}, key=version_key)
    if not minors:
        raise VerifyFailed(
            f"{matrix} names no torch for {platform} to run the universal wheel beside.",
            "Name one with --torch.",
        )
    return sorted({minors[0], minors[-1]})
