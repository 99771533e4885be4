"""Does training with graphs give the losses and weights of an eager run?

    python benchmarks/agreement.py CLONES [--steps 200] [--size 64] [--rate 1] [--deterministic]

Runs the train.py of stylegan2-ada-pytorch and of rosinality three times from one seed, side by
side: twice under `stylegan-ops run`, and once with `--graphs`. Prints how far the second and the
third run are from the first, as relative L2 distances. ADA accumulates two rounds of gradients.

A GAN magnifies rounding until two eager runs have little in common. With `--rate 0.01` they stay
close, so that a fault would show.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List

import jobs
import loops
import numpy as np
import torch

RUNS = {"eager": "run", "eager again": "run", "graphs": "graphs"}
EARLY_STEPS = 24  # By then the main phases are replayed, and rounding has not yet grown.


def train_ada(tick: loops.Tick, size: int) -> None:
    from training import training_loop

    loop = training_loop.training_loop
    training_loop.training_loop = lambda **options: loop(**{**options, "batch_gpu": 4})
    loops.train_nvlabs(tick, size, "--batch=8", "--nobench=true", "--workers=1")


TRAININGS = {
    loops.ADA: train_ada,
    loops.ROSINALITY: lambda tick, size: loops.train_rosinality(tick, size, "--batch=8"),
}


def work(options: argparse.Namespace) -> None:
    """Keeps each value that `backward` is called on, and how each optimiser's weights moved."""
    repository, target = options.worker
    losses: List[torch.Tensor] = []
    ends: List[int] = []  # Of each step, in that list.
    starts: Dict[torch.Tensor, torch.Tensor] = {}
    backward, make_adam, save = torch.Tensor.backward, torch.optim.Adam.__init__, torch.save

    def noting_loss(loss: torch.Tensor) -> None:
        losses.append(loss.detach().sum())
        backward(loss)

    def noting_weights(adam: Any, *args: Any, **kwargs: Any) -> None:
        make_adam(adam, *args, **kwargs)
        adam.param_groups[0]["lr"] *= options.rate
        starts.update(
            {weight: weight.detach().clone() for weight in adam.param_groups[0]["params"]}
        )

    def tick() -> None:
        ends.append(len(losses))
        if len(ends) > options.steps:
            raise jobs.Finished

    torch.Tensor.backward, torch.optim.Adam.__init__ = noting_loss, noting_weights
    torch.use_deterministic_algorithms(options.deterministic, warn_only=True)
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(0)
    sys.path.insert(0, os.getcwd())
    try:
        TRAININGS[repository](tick, options.size)
    except jobs.Finished:
        values = torch.stack(losses).cpu()
        moves = torch.cat([(now.detach() - then).flatten() for now, then in starts.items()]).cpu()
        early = values[: ends[min(EARLY_STEPS, options.steps)]]
        save({"early losses": early, "losses": values, "weights' moves": moves}, target)


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = {(r, run): f"{folder}/{n} {run}" for n, r in enumerate(TRAININGS) for run in RUNS}
        command = [str(Path(__file__).resolve()), *sys.argv[1:], "--worker"]
        processes = [
            subprocess.Popen(
                [*jobs.MODES[RUNS[run]], *command, repository, file],
                cwd=options.clones / repository.partition("/")[2],
                stdout=subprocess.DEVNULL,
            )
            for (repository, run), file in files.items()
        ]
        if any([process.wait() for process in processes]):  # noqa: C419 (waits for all)
            sys.exit("a run has failed")
        for repository in TRAININGS:
            first, *others = (torch.load(files[repository, run]) for run in RUNS)
            for run, other in zip(list(RUNS)[1:], others):
                distances = {k: (other[k] - v).norm() / v.norm() for k, v in first.items()}
                text = ", ".join(f"{name} {distance:.2g}" for name, distance in distances.items())
                print(f"{repository}, {run}: {text}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clones", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--size", type=int, default=64, help="of the images, in pixels")
    parser.add_argument("--rate", type=float, default=1, help="multiplies the learning rates")
    parser.add_argument("--deterministic", action="store_true", help="as far as torch can be")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    OPTIONS = parser.parse_args()
    work(OPTIONS) if OPTIONS.worker else main(OPTIONS)
