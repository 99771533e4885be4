"""Compare the operators with the float64 oracle on random cases.

    python tests/fuzz.py --cases 100000
    python tests/fuzz.py --cases 20000 --device cuda --jobs 16
    python tests/fuzz.py --first 4711 --cases 1       # repeat one case

A case depends only on its number. A fallback to plain PyTorch counts as a failure.
"""

import argparse
import collections
import concurrent.futures
import faulthandler
import multiprocessing
import os
import random
import sys
import time

import torch
from harness import draw, judge

OPERATORS = (*draw.KERNELS, "upfirdn2d", "filtered_lrelu")
CHUNK = 50
MOST_SHOWN = 20


def numbered(number, large_share=0.2):
    rng = random.Random(number)
    op, dtype = rng.choice(OPERATORS), rng.choice((*draw.DTYPES, "float32", "float16"))
    impl = "ref" if rng.random() < 0.05 else "cuda"
    return draw.draw(rng, op, dtype, rng.random() < large_share, impl)


def run(numbers, args):
    """Returns how many cases of each operator ran, and the failures."""
    os.environ["STYLEGAN_OPS_STRICT"] = "1"
    faulthandler.enable()
    torch.backends.cudnn.enabled = False  # it plans anew for every shape, and may use TF32
    torch.set_num_threads(args.threads)
    counts, failures = collections.Counter(), []
    for number in numbers:
        case = numbered(number, args.large)
        if args.only and case.op != args.only:
            continue
        if args.verbose:
            print(number, case, flush=True)
        counts[case.op] += 1
        try:
            judge.check(case, args.device)
        except Exception as error:
            failures.append(f"case {number}: {type(error).__name__}: {error}\n  {case}")
    return counts, failures


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="number of the first case")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", choices=draw.KERNELS, help="skip the other operators' cases")
    parser.add_argument("--large", type=float, default=0.2, help="share that spans several tiles")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--threads", type=int, default=1, help="CPU threads of each process")
    parser.add_argument("--verbose", action="store_true", help="print each case before it runs")
    args = parser.parse_args()

    numbers = range(args.first, args.first + args.cases)
    chunks = [numbers[start : start + CHUNK] for start in range(0, len(numbers), CHUNK)]
    counts, failed, started = collections.Counter(), 0, time.monotonic()
    multiprocessing.set_start_method("spawn")
    with concurrent.futures.ProcessPoolExecutor(args.jobs) as pool:
        results = (pool.map if args.jobs > 1 else map)(run, chunks, [args] * len(chunks))
        for done, (more, failures) in enumerate(results, 1):
            counts += more
            for failure in failures[: max(0, MOST_SHOWN - failed)]:
                print(failure, flush=True)
            failed += len(failures)
            if done % 40 == 0 or done == len(chunks):
                seconds = time.monotonic() - started
                total = sum(counts.values())
                print(f"{total} cases, {failed} failed, {seconds:.0f} s {dict(counts)}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
