"""What ninja starts for each step: `python -m stylegan_factory.compile.worker NUMBER`."""

import os
import pickle
import signal
import sys
import traceback
from pathlib import Path

from stylegan_factory.compile import ninja
from stylegan_factory.compile.step import Step
from stylegan_factory.errors import FactoryError

SHOWN_LINES = 25


def main(number: str) -> int:
    # ninja gives each step a process group, and stops it. A killed ninja leaves that to us.
    signal.signal(signal.SIGUSR1, lambda *_: os.killpg(0, signal.SIGTERM))
    ninja.when_parent_dies(signal.SIGUSR1)
    Path(f"{number}.waiting").unlink()
    step: Step = pickle.loads(Path("steps.pickle").read_bytes())[int(number)]
    console = os.fdopen(os.dup(1), "w")
    os.umask(0o022)  # The files' modes go into the wheel.
    try:
        step.log.parent.mkdir(parents=True, exist_ok=True)
        step.log.unlink(missing_ok=True)  # Another run may be writing to it.
        with step.log.open("a+", errors="replace") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
            if problem := _attempt(step):
                log.seek(0)
                print(*log.read().splitlines()[-SHOWN_LINES:], problem, sep="\n", file=console)
                console.flush()
                print(problem, file=log)
                return 1
        Path(number).touch()
    except OSError as error:
        print(f"error: {error}", file=console, flush=True)
        return 1
    return 0


def _attempt(step: Step) -> str | None:
    try:
        step.run()
        print(f"It took {sum(os.times()[:4]):.1f} s of CPU time.")
    except (FactoryError, OSError) as error:
        return f"error: {error}"
    except Exception:
        return traceback.format_exc()
    finally:
        sys.stdout.flush()
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
