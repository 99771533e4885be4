"""The `outdated` command."""

import argparse
import json
import os
from dataclasses import asdict
from pathlib import Path

from stylegan_factory import project
from stylegan_factory.matrix.load import load


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "outdated", help="compare the matrix and the compiler pins with the releases that exist"
    )
    add = parser.add_argument
    add("--matrix", type=Path, default=project.MATRIX, metavar="FILE", help="default: matrix.yaml")
    add(
        "--index-url",
        default=os.environ.get("PIP_INDEX_URL"),
        metavar="URL",
        help="the index of NVRTC and torch; default: PIP_INDEX_URL, or else PyPI",
    )
    add(
        "--torch-index",
        metavar="URL",
        help="PyTorch's own index, which has every CUDA build of a release, where PyPI has one",
    )
    add("--json", action="store_true", help="print JSON, for CI")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    from stylegan_factory.outdated import findings, releases

    cells = load(args.matrix).cells
    if args.torch_index:
        builds = releases.torch_builds(args.torch_index)
    else:
        builds = releases.default_torch_builds(args.index_url, findings.oldest_torch(cells))
    found = [
        *findings.of_torch(cells, builds),
        *findings.of_nvrtc(releases.nvrtc(args.index_url), builds),
    ]
    if args.json:
        print(json.dumps({"format": 1, "findings": list(map(asdict, found))}, indent=2))
        return 0
    for finding in found:
        print(f"## {finding.title}\n\n{finding.body}\n")
    print(f"Findings: {len(found)}")
    if not args.torch_index:
        print("At most one CUDA build of each torch was compared. --torch-index compares all.")
    return 0
