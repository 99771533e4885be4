"""Compare the operators with the float64 oracle on random cases.

    python tests/fuzz.py --cases 100000
    python tests/fuzz.py --seconds 60 --only modulated_conv2d --device cuda --jobs 16
    python tests/fuzz.py --first 4711 --cases 1 --verbose       # repeat one case

A case depends only on its number and --large. A fallback to plain PyTorch counts as a failure.
The run goes on after a failure, and after a crash, which it reports with the case's number.
"""

import argparse
import collections
import faulthandler
import multiprocessing
import multiprocessing.connection
import os
import random
import sys
import time
import traceback

import torch
from harness import draw, draw_modulated, judge

from stylegan_ops.ops import registry

# How often an operator is drawn, where that is not once.
WEIGHTS = {"upfirdn2d": 2, "filtered_lrelu": 2, "modulated_conv2d": 2}
OPERATORS = [op for op in registry.OPERATORS for _ in range(WEIGHTS.get(op, 1))]
DTYPES = (*draw.DTYPES, "float32", "float16")
PROGRESS_SECONDS = 60
PATIENCE_SECONDS = 30  # for the cases that are running when the time is up


def numbered(number, large_share=0.2):
    rng = random.Random(number)
    op, dtype = rng.choice(OPERATORS), rng.choice(DTYPES)
    impl = "ref" if rng.random() < 0.05 else "cuda"
    large = rng.random() < large_share
    if op == "modulated_conv2d":
        return draw_modulated.draw(rng, dtype, large, impl)
    return draw.draw(rng, op, dtype, large, impl)


def summary(case):
    """One line, which leaves out what is usual. --verbose prints the whole case."""

    def tensor(name, spec):
        words = ["x".join(map(str, spec.shape)) or "scalar", spec.dtype, spec.layout]
        return f"{name}=" + ":".join(w for w in words if w not in ("float32", "contiguous"))

    words = [case.op, *(tensor(*item) for item in case.inputs.items())]
    for name, value in case.options.items():
        if value is not None:
            words.append(f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}")
    if case.wanted is not None:
        words.append(f"wanted={','.join(case.wanted)} penalised={','.join(case.penalised)}")
    words += [f"dy={case.gradient_layout}"] * (case.gradient_layout != "contiguous")
    return " ".join(words + ["tf32"] * case.allows_tf32 + ["repeated"] * (case.seed % 2))


def failure_of(case, args):
    # cuDNN plans anew for every shape, which only the operator that relies on it is worth.
    torch.backends.cudnn.enabled = case.op == "modulated_conv2d" and not args.no_cudnn
    try:
        judge.check(case, args.device)
    except Exception as error:
        if args.verbose:
            traceback.print_exc()
        message = str(error).strip().split("\n")[0][:200]
        if isinstance(error, AssertionError):
            return message or "AssertionError"
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{os.path.basename(place.filename)}:{place.lineno}"
        return f"{type(error).__name__} at {where}: {message}"
    return None


def work(connection, args):
    """Answer each case that arrives with its failure, or None."""
    os.environ["STYLEGAN_OPS_STRICT"] = "1"
    faulthandler.enable()
    torch.set_num_threads(args.threads)
    for case in iter(connection.recv, None):
        failure = failure_of(case, args)
        if failure and args.device != "cpu":
            torch.cuda.synchronize()  # raises if the context is broken, so that a new one is made
        connection.send(failure)


class Workers:
    """Processes that each judge one case at a time. One that dies is replaced."""

    def __init__(self, args):
        self.args = args
        self.context = multiprocessing.get_context("fork" if os.name == "posix" else "spawn")
        self.processes, self.idle, self.busy = {}, [], {}

    def give(self, number, case):
        if not self.idle:
            ours, theirs = self.context.Pipe()
            process = self.context.Process(target=work, args=(theirs, self.args), daemon=True)
            process.start()
            theirs.close()
            self.processes[ours] = process
            self.idle.append(ours)
        connection = self.idle.pop()
        connection.send(case)
        self.busy[connection] = number, case

    def answers(self, deadline):
        """(number, case, failure) for at least one case. Past the deadline, for all."""
        wait = None if deadline is None else max(0, deadline - time.monotonic())
        ready = multiprocessing.connection.wait(list(self.busy), wait)
        for connection in ready or list(self.busy):
            process = self.processes[connection]
            if not ready:
                process.terminate()
            try:
                failure = connection.recv()
                self.idle.append(connection)
            except (EOFError, ConnectionError):
                process.join()
                failure = f"crashed with status {process.exitcode}" if ready else "hangs"
            yield (*self.busy.pop(connection), failure)

    def finish(self):
        """Let them end by themselves, so that a sanitizer has its say."""
        for connection in self.idle:
            connection.send(None)
        for connection in self.idle:
            self.processes[connection].join()


def outcomes(args):
    stop = time.monotonic() + args.seconds if args.seconds else None
    deadline = stop and stop + PATIENCE_SECONDS
    count = args.cases or (sys.maxsize if args.seconds else 1000)
    workers = Workers(args)
    for number in range(args.first, args.first + count):
        case = numbered(number, args.large)
        is_chosen = case.op in (args.only or OPERATORS)
        if not is_chosen or case.inputs["x"].dtype not in (args.dtype or DTYPES):
            continue
        if len(workers.busy) == args.jobs:
            yield from workers.answers(deadline)
        if stop and time.monotonic() > stop:
            break
        if args.verbose:
            print(number, case, flush=True)
        workers.give(number, case)
    while workers.busy:
        yield from workers.answers(deadline)
    workers.finish()


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--cases", type=int, help="how many numbers to try; 1000 unless --seconds is given")
    add("--seconds", type=float, help="start no case after this long")
    add("--first", type=int, default=0, help="number of the first case")
    add("--device", default="cpu")
    add("--only", action="append", choices=registry.OPERATORS, help="skip other operators' cases")
    add("--dtype", action="append", choices=draw.DTYPES, help="skip the cases of other dtypes")
    add("--large", type=float, default=0.2, help="share that spans several tiles")
    add("--jobs", type=int, default=1, help="processes")
    add("--threads", type=int, default=1, help="CPU threads of each process")
    add("--no-cudnn", action="store_true", help="use torch's own convolutions, which start sooner")
    add("--show", type=int, default=20, help="how many failures to print")
    add("--verbose", action="store_true", help="print each case before it runs, and tracebacks")
    return parser.parse_args()


def main():
    args = parse_arguments()
    counts, failed, last = collections.Counter(), collections.Counter(), args.first
    started = reported = time.monotonic()

    def report():
        seconds, total = time.monotonic() - started, sum(counts.values())
        print(f"{total} cases up to number {last}, {seconds:.0f} s {dict(counts)}", end="; ")
        print(f"{sum(failed.values())} failed", dict(failed) or "", flush=True)

    for number, case, failure in outcomes(args):
        counts[case.op] += 1
        last = max(last, number)
        if failure:
            failed[f"{case.op} {case.inputs['x'].dtype}"] += 1
            if sum(failed.values()) <= args.show:
                print(f"case {number}: {failure}\n  {summary(case)}", flush=True)
        if time.monotonic() - reported > PROGRESS_SECONDS:
            reported = time.monotonic()
            report()
    report()
    return 1 if failed or not counts else 0


if __name__ == "__main__":
    sys.exit(main())
