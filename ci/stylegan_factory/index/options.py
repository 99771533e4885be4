"""Options that `verify`, `index`, `publish` and `release` share."""

import argparse
from pathlib import Path

from stylegan_factory import project


def globs(text: str) -> list[str]:
    return text.replace(",", " ").split()


def add_builds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "builds",
        nargs="*",
        type=Path,
        default=[Path("dist")],
        metavar="DIR",
        help="folders that `build` wrote (default: dist)",
    )


def add_only(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument(
        "--only", action="extend", type=globs, default=[], metavar="GLOB", help=help
    )


def add_matrix(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--matrix",
        type=Path,
        default=project.MATRIX,
        metavar="FILE",
        help=f"the matrix {purpose} (default: matrix.yaml)",
    )


def add_site(parser: argparse.ArgumentParser) -> None:
    """The output of `index`, as the input of an upload."""
    parser.add_argument(
        "site",
        nargs="?",
        type=Path,
        default=Path("site"),
        metavar="SITE",
        help="the folder that `index` wrote (default: site)",
    )
    parser.add_argument(
        "--wheels", type=Path, metavar="DIR", help="its --wheels folder (default: SITE/wheels)"
    )
    parser.add_argument("--dry-run", action="store_true", help="check and list, but send nothing")
