"""Verify wheel files beside the torch of an existing Python, with no network and no set-up.

This is for a machine that has a GPU. Bring the report back and add it to a build's manifest with
`ci/factory verify --merge REPORT`.
"""

import argparse
import sys
from pathlib import Path

from stylegan_factory import seal
from stylegan_factory.errors import FactoryError, VerifyFailed
from stylegan_factory.index.checks import Check, write_report
from stylegan_factory.verify.check import check, record_of, require_some_gpu, show
from stylegan_factory.verify.interpreter import existing


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/verify-offline", description=__doc__)
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL")
    parser.add_argument("--report", type=Path, required=True, metavar="FILE", help="file to write")
    parser.add_argument(
        "--python", default=sys.executable, metavar="PATH", help="default: the one that runs this"
    )
    parser.add_argument(
        "--require-gpu",
        action="store_true",
        help="fail unless a GPU ran each wheel that has code for one",
    )
    args = parser.parse_args()

    results: dict[str, list[Check]] = {}
    try:
        python = existing(args.python)
        platforms = {wheel: record_of(wheel)["platform"] for wheel in args.wheels}
        for wheel, platform in platforms.items():
            if platform not in (python.platform, "any"):
                raise VerifyFailed(
                    f"{wheel.name} is for {platform}, and this machine is {python.platform}.",
                    "Leave it out.",
                )
        for wheel in args.wheels:
            result = check(wheel, [str(wheel.resolve())], python, require_gpu=args.require_gpu)
            show(wheel.name, result)
            results[seal.sha256(wheel)] = [result]
            write_report(args.report, results)
        if args.require_gpu:
            require_some_gpu((platforms[w], results[seal.sha256(w)][0]) for w in args.wheels)
    except FactoryError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    return 0 if all(result.passed for (result,) in results.values()) else VerifyFailed.exit_code
