"""How far a run has come, and how long it will still take."""

import time
from collections.abc import Callable, Collection

from stylegan_factory.compile.step import Step

# The estimate starts from the steps' nominal work, and trusts the clock more as this much is done.
_FIRST_WORK = 100


class Progress:
    def __init__(
        self, steps: Collection[Step], jobs: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._jobs = jobs
        self._clock = clock
        self._started = clock()
        self._count, self._total = 0, len(steps)
        self._done, self._left = 0, sum(step.work for step in steps)

    def after(self, step: Step) -> str:
        """The line for a step that has just ended."""
        self._count += 1
        self._done += step.work
        self._left -= step.work
        elapsed = self._clock() - self._started
        pace = (elapsed + _FIRST_WORK / self._jobs) / (self._done + _FIRST_WORK)
        left = f", about {_roughly(self._left * pace)} left" if self._left else ""
        minutes, seconds = divmod(int(elapsed), 60)
        return f"[{self._count}/{self._total} in {minutes}:{seconds:02}{left}] {step.title}"


def _roughly(seconds: float) -> str:
    return f"{round(seconds / 60)} min" if seconds >= 90 else f"{max(1, round(seconds / 10))}0 s"
