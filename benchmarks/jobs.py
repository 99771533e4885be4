"""Time one turn of the loops in loops.py, on a GPU, with and without the drop-in.

    python benchmarks/jobs.py CLONES [--only 'train/*'] [--modes own,run,graphs] [--json FILE]

CLONES is a folder with clones of the repositories, which `--list` names. Each job and mode runs in
a process of its own:

    own     the repository on its own kernels, which it compiles as it always does
    run     under `stylegan-ops run`
    graphs  under `stylegan-ops run --graphs`

A time is the median of 40 turns after 12, with a wait for the GPU after each. For training it is
the mean of 32 turns after 17: two periods of the lazy regularisers, with the captures that fall
into them.
"""

import argparse
import fcntl
import fnmatch
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Dict, List, Optional, Tuple

import loops
import torch

RUN = [sys.executable, "-m", "stylegan_ops", "run"]
MODES = {"own": [sys.executable], "run": RUN, "graphs": [*RUN, "--graphs"]}
PROFILED = 16  # Turns.
Row = Dict[str, object]


class Finished(BaseException):
    pass


class Clock:
    """Ticks once a turn. It lets some turns pass, times some, and profiles some more."""

    def __init__(self, job: str, kernels: int, turn_file: str) -> None:
        self.row: Row = {}
        self._is_training, self._kernels = job.startswith("train/"), kernels
        self._warm, self._timed = (17, 32) if self._is_training else (12, 40)
        self._turn, self._turn_file = 0, os.open(turn_file, os.O_RDONLY)
        self._times: List[float] = []
        fcntl.flock(self._turn_file, fcntl.LOCK_SH)  # Jobs may start together.

    def tick(self) -> None:
        if self._turn == self._warm - 2:  # Until it ends, it has the GPU to itself.
            torch.cuda.synchronize()
            fcntl.flock(self._turn_file, fcntl.LOCK_UN)
            fcntl.flock(self._turn_file, fcntl.LOCK_EX)
        turn, self._turn = self._turn - self._warm, self._turn + 1
        if turn in (0, self._timed) or (not self._is_training and 0 < turn < self._timed):
            torch.cuda.synchronize()
            self._times.append(time.perf_counter())
        if turn == self._timed:
            self._note_times()
            if not self._kernels:
                raise Finished
            self._profile = torch.profiler.profile(
                activities=[torch.profiler.ProfilerActivity.CUDA]
            )
            self._profile.start()
        if turn == self._timed + PROFILED:
            torch.cuda.synchronize()
            self._profile.stop()
            self._note_kernels()
            raise Finished

    def _note_times(self) -> None:
        spans = [end - start for start, end in zip(self._times, self._times[1:])]
        seconds = statistics.median(spans) / (self._timed if self._is_training else 1)
        self.row["ms"] = round(seconds * 1e3, 2)
        self.row["reserved MiB"] = torch.cuda.max_memory_reserved() >> 20

    def _note_kernels(self) -> None:
        events = [
            (each.self_device_time_total / 1e3 / PROFILED, each.count / PROFILED, each.key)
            for each in self._profile.key_averages()
            if each.self_device_time_total
        ]
        self.row["GPU ms"] = round(sum(event[0] for event in events), 2)
        self.row["launches"] = round(sum(event[1] for event in events))
        largest = sorted(events, reverse=True)[: self._kernels]
        self.row["kernels"] = [(round(ms, 3), count, name[:160]) for ms, count, name in largest]


def check_own_kernels() -> None:
    """stylegan2-ada-pytorch goes on in plain PyTorch if its kernels don't load."""
    for name in "bias_act", "upfirdn2d":
        module = sys.modules.get(f"torch_utils.ops.{name}")
        if getattr(module, "_inited", False) and module._plugin is None:
            sys.exit(f"the repository could not load its own {name} kernels; see --prelude")


def work(options: argparse.Namespace) -> None:
    """One job in one mode, in the folder of its clone."""
    job, mode, turn_file, row_file = options.worker
    sys.path.insert(0, os.getcwd())
    if mode == "own" and options.prelude:
        runpy.run_path(str(options.prelude))
    torch.manual_seed(0)
    clock = Clock(job, options.kernels if mode != "own" else 0, turn_file)
    try:
        loops.JOBS[job].loop(clock.tick)
    except Finished:
        check_own_kernels()
        Path(row_file).write_text(json.dumps(clock.row))
    finally:
        sys.stderr = sys.__stderr__  # NVlabs' train.py sends it to stdout, which is dropped.


def folder_of(job: loops.Job, clones: Path) -> Path:
    return clones / job.repository.partition("/")[2] / job.folder


def measure(options: argparse.Namespace, job: str, mode: str, turn_file: str) -> Optional[Row]:
    with tempfile.NamedTemporaryFile("r") as row_file:
        command = [*MODES[mode], str(Path(__file__).resolve()), str(options.clones)]
        command += ["--kernels", str(options.kernels), "--worker", job, mode, turn_file]
        command += [row_file.name, *(["--prelude", str(options.prelude)] * bool(options.prelude))]
        variables = {**os.environ, "STYLEGAN_OPS_OFF": str(int(mode == "own"))}
        folder = folder_of(loops.JOBS[job], options.clones)
        subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
        text = row_file.read()
    row = json.loads(text) if text else None
    print(job, mode, row and {key: row[key] for key in row if key != "kernels"}, flush=True)
    return row


def parse() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("clones", type=path)
    add("--list", action="store_true", help="name the jobs and their repositories")
    add("--only", default="*", help="globs of the jobs' names, with commas between")
    add("--modes", default="own,run,graphs", help="ratios are to the first")
    add("--kernels", type=int, default=0, help="also profile, and keep this many kernels")
    add("--together", type=int, default=1, help="how many processes may be starting at once")
    add("--prelude", type=path, help="your own Python file, to run first in the mode `own`")
    add("--json", type=path, help="write the results here")
    add("--worker", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not set(options.modes.split(",")) <= set(MODES):
        parser.error(f"--modes takes {', '.join(MODES)}; got {options.modes}")
    if not (options.list or torch.cuda.is_available()):
        parser.error("these jobs need an NVIDIA GPU")
    return options


def chosen(options: argparse.Namespace) -> List[str]:
    globs = options.only.split(",")
    jobs = [job for job in loops.JOBS if any(fnmatch.fnmatch(job, glob) for glob in globs)]
    if not jobs:
        sys.exit(f"no job is named {options.only}; see --list")
    for job in map(loops.JOBS.get, jobs):
        if not folder_of(job, options.clones).is_dir():
            sys.exit(f"{options.clones} has no clone of {job.repository}; leave it out with --only")
    return jobs


def main(options: argparse.Namespace) -> int:
    modes = options.modes.split(",")
    runs: List[Tuple[str, str]] = [(job, mode) for job in chosen(options) for mode in modes]
    results: Dict[str, Dict[str, Row]] = {job: {} for job, _ in runs}
    report = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__, "jobs": results}
    with tempfile.NamedTemporaryFile() as turn, ThreadPoolExecutor(options.together) as pool:
        rows = pool.map(lambda run: measure(options, *run, turn.name), runs)
        for (job, mode), row in zip(runs, rows):
            if row:
                results[job][mode] = row
            if options.json:
                options.json.write_text(json.dumps(report, indent=1) + "\n")

    print(f"\n{'ms (times as fast)':24}" + "".join(f"{mode:>18}" for mode in modes))
    for job, rows in results.items():
        cells = dict.fromkeys(modes, "failed")
        for mode, row in rows.items():
            ratio = f" ({rows[modes[0]]['ms'] / row['ms']:.2f})" if modes[0] in rows else ""
            cells[mode] = f"{row['ms']:.2f}{ratio}"
        print(f"{job:24}" + "".join(f"{cell:>18}" for cell in cells.values()))
    return int(any(len(rows) < len(modes) for rows in results.values()))


if __name__ == "__main__":
    OPTIONS = parse()
    if OPTIONS.list:
        print("\n".join(f"{name:24}{job.repository}" for name, job in loops.JOBS.items()))
    else:
        sys.exit(work(OPTIONS) if OPTIONS.worker else main(OPTIONS))
