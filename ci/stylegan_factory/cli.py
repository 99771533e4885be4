"""The command line of ci/factory."""

import argparse
import importlib
import sys
from collections.abc import Callable, Sequence

from stylegan_factory.errors import FactoryError

# Each module has `add_parser(subparsers)`. It leaves slow imports to its handler, so that a bad
# matrix is refused at once.
COMMANDS = (
    "plan",
    "build.command",
    "audit.command",
    "outdated.command",
    "verify.command",
    "index.command",
    "publish.command",
    "publish.release",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="ci/factory", description="Build, check and release the wheels of stylegan-ops."
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        importlib.import_module(f"stylegan_factory.{module}").add_parser(subparsers)
    args = parser.parse_args(argv)
    return reporting_errors(args.handler, args)


def reporting_errors(handler: Callable[[argparse.Namespace], int], args: argparse.Namespace) -> int:
    """The handler's exit status, or that of the error that ends it."""
    try:
        return handler(args)
    except FactoryError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:
        return 141
    except OSError as error:
        print(f"error: {error}\n  Put that right and run the command again.", file=sys.stderr)
        return FactoryError.exit_code
    except KeyboardInterrupt:
        print("Interrupted. Run the command again to resume.", file=sys.stderr)
        return 130
