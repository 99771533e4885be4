"""Run the steps that are due with ninja, each in a process of its own, with a log of its own."""

import ctypes
import os
import pickle
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from stylegan_factory import project
from stylegan_factory.compile.progress import Progress
from stylegan_factory.compile.step import Step, due

# Set in containers, whose Python does not know where the factory's environment keeps its programs.
PROGRAM_VARIABLE = "STYLEGAN_FACTORY_NINJA"
DOWNLOADS_AT_ONCE = 2
_PR_SET_PDEATHSIG = 1
_ENDED = "step ended: "
# NVRTC allocates without pause. With huge pages and a longer free list it takes a sixth less time.
_TUNABLES = ":".join(
    f"glibc.malloc.{setting}"
    for setting in (
        "hugetlb=1",
        "top_pad=0x10000000",
        "mmap_threshold=0x2000000",
        "tcache_count=4000",
    )
)


def run(
    goals: Sequence[Step], jobs: int | None = None, keep_going: bool = True
) -> dict[Path, Step]:
    """For each goal that was not reached, by its folder: the step at fault.

    Without `keep_going` the first failure ends the run, and comes first in the answer.
    """
    steps = due(goals)
    if not steps:
        return {}
    for cached, step in steps.items():
        if step.damage and cached.exists():
            print(
                f"warning: {cached} is damaged, and is made again: {step.damage}", file=sys.stderr
            )

    jobs = jobs or len(os.sched_getaffinity(0))
    numbers = {cached: number for number, cached in enumerate(steps)}
    with tempfile.TemporaryDirectory(prefix="stylegan-factory-") as name:
        folder = Path(name)
        (folder / "steps.pickle").write_bytes(pickle.dumps(list(steps.values())))
        (folder / "build.ninja").write_text(_graph(steps.values(), numbers, jobs))
        for number in numbers.values():
            (folder / f"{number}.waiting").touch()  # Its worker removes it, even on a full disk.
        _ninja(folder, list(steps.values()), jobs, keep_going)
        unfinished = {cached for cached in steps if not (folder / f"{numbers[cached]}").exists()}
        waiting = {cached for cached in steps if (folder / f"{numbers[cached]}.waiting").exists()}

    def culprit(goal: Step) -> Step:
        chain = [step for step in _with_needs(goal) if step.cached in unfinished]
        return next((step for step in chain if step.cached not in waiting), goal)

    blamed = {goal.cached: culprit(goal) for goal in goals if goal.cached in unfinished}
    return dict(sorted(blamed.items(), key=lambda item: item[1].cached in waiting))


def _ninja(folder: Path, steps: Sequence[Step], jobs: int, keep_going: bool) -> None:
    """ninja names each step that ends by its number, and then gives its output if it failed."""
    progress = Progress(steps, jobs)
    sys.stdout.flush()
    with subprocess.Popen(
        [program(), "-k", "0" if keep_going else "1", "-j", str(jobs + DOWNLOADS_AT_ONCE)],
        cwd=folder,
        env={"GLIBC_TUNABLES": _TUNABLES} | environment() | {"NINJA_STATUS": _ENDED},
        stdout=subprocess.PIPE,
        text=True,
        errors="replace",
        # If this process is killed, ninja stops too, and stops its steps.
        preexec_fn=lambda: when_parent_dies(signal.SIGTERM),
    ) as process:
        for line in process.stdout or ():
            if line.startswith(_ENDED):
                line = progress.after(steps[int(line.removeprefix(_ENDED))])
            print(line.rstrip("\n"), flush=True)
    if process.returncode == 128 + signal.SIGINT:
        raise KeyboardInterrupt


def program() -> str:
    import ninja

    return os.environ.get(PROGRAM_VARIABLE) or os.path.join(ninja.BIN_DIR, "ninja")


def when_parent_dies(sent: signal.Signals) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, sent)


def _with_needs(step: Step) -> list[Step]:
    return [*(each for need in step.needs for each in _with_needs(need)), step]


def environment() -> dict[str, str]:
    """For a child Python that must import what this one does, and find the same caches."""
    variables = dict(os.environ)
    if sys.flags.isolated:
        variables = {key: text for key, text in variables.items() if not key.startswith("PYTHON")}
    paths = [str(project.ROOT / "ci"), *variables.get("PYTHONPATH", "").split(os.pathsep)]
    return variables | {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in paths if path),
        project.CACHE_VARIABLE: str(project.cache_root()),
        project.BUILD_CACHE_VARIABLE: str(project.build_cache()),
    }


def _graph(steps: Iterable[Step], numbers: dict[Path, int], jobs: int) -> str:
    """An edge's output is an empty file named by the step's number; the cache holds the results."""
    python = shlex.quote(sys.executable).replace("$", "$$")
    depths = {"download": DOWNLOADS_AT_ONCE, "compile": jobs, "container": 1}
    lines = [f"pool {pool}\n  depth = {depth}" for pool, depth in depths.items()]
    lines.append(f"rule step\n  command = exec {python} -m stylegan_factory.compile.worker $out")
    for step in steps:
        needs = " ".join(str(numbers[need.cached]) for need in step.needs if need.cached in numbers)
        lines.append(f"build {numbers[step.cached]}: step {needs}")
        lines.append(f"  description = {numbers[step.cached]}\n  pool = {step.pool}")
    return "\n".join(lines) + "\n"
