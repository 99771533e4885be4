"""`ci/factory release`: the steps of the release workflow that concern GitHub."""

import argparse
import json
from pathlib import Path

from stylegan_factory.errors import BadManifest
from stylegan_factory.index import options


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    steps = subparsers.add_parser(
        "release", help="steps of the GitHub release workflow"
    ).add_subparsers(title="steps", metavar="STEP", required=True)

    jobs = steps.add_parser("jobs", help="print the job lists, as lines for $GITHUB_OUTPUT")
    jobs.add_argument("plan", type=Path, metavar="PLAN", help="the output of `plan --json`")
    jobs.add_argument("--tag", default="", help="the release to make or add to; empty for none")
    options.add_matrix(jobs, "with the index's address")
    jobs.set_defaults(handler=print_jobs)

    attach = steps.add_parser("attach", help="attach the wheels to a GitHub release")
    options.add_site(attach)
    attach.add_argument("--tag", required=True, help="its tag; it is created if need be")
    attach.set_defaults(handler=attach_wheels)


def print_jobs(args: argparse.Namespace) -> int:
    from stylegan_factory.matrix.load import load
    from stylegan_factory.publish import jobs

    if args.tag:
        jobs.require_releasable(args.tag, load(args.matrix).index_url)
    try:
        outputs = jobs.fan_out(json.loads(args.plan.read_bytes())["cells"])
    except (ValueError, KeyError, TypeError) as error:
        raise BadManifest(
            f"{args.plan} is not a plan: {error!r}", "Write one with `ci/factory plan --json`."
        ) from error
    for name, value in outputs.items():
        print(f"{name}={value}")
    return 0


def attach_wheels(args: argparse.Namespace) -> int:
    from stylegan_factory.publish import github, jobs, uploads

    jobs.require_version(args.tag)
    github.attach(args.site, uploads.released(args.site, args.wheels), args.tag, args.dry_run)
    return 0
