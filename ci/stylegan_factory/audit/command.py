"""The `audit` command."""

import argparse
import sys
from pathlib import Path

from stylegan_factory.errors import AuditError


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser("audit", help="check that finished wheels are what they say")
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    from stylegan_factory.audit.checks import audit

    failed = 0
    for wheel in args.wheels:
        problems = audit(wheel.absolute())
        failed += bool(problems)
        print(f"{'FAILED' if problems else 'ok':6} {wheel}", *problems, sep="\n  ")
        sys.stdout.flush()
    if failed:
        raise AuditError(
            f"{failed} of {len(args.wheels)} wheels failed the audit.",
            "Mend the cause and build again; a wheel is never edited or renamed.",
        )
    return 0
