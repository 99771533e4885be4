"""`ci/factory release`: the steps of the workflows that concern GitHub."""

import argparse
import json
from pathlib import Path

from stylegan_factory.errors import BadManifest
from stylegan_factory.index import options


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    steps = subparsers.add_parser("release", help="steps of the GitHub workflows").add_subparsers(
        title="steps", metavar="STEP", required=True
    )

    jobs = steps.add_parser("jobs", help="print the job lists, as lines for $GITHUB_OUTPUT")
    jobs.add_argument("plan", type=Path, metavar="PLAN", help="the output of `plan --json`")
    jobs.add_argument("--tag", default="", help="the release to make or add to; empty for none")
    jobs.add_argument("--repository", metavar="URL", help="refuse a tag whose docs link another")
    options.add_matrix(jobs, "with the index's address")
    jobs.set_defaults(handler=print_jobs)

    attach = steps.add_parser("attach", help="attach the wheels to a GitHub release")
    options.add_site(attach)
    attach.add_argument("--tag", required=True, help="its tag; it is created if need be")
    attach.set_defaults(handler=attach_wheels)

    deploy = steps.add_parser("deploy", help="start the Pages workflow, and wait for the site")
    deploy.add_argument("manifest", metavar="URL", help="the manifest attached to the release")
    deploy.add_argument("--tag", required=True, help="the release's tag")
    deploy.set_defaults(handler=deploy_release)

    confirm = steps.add_parser("confirm", help="fail unless the live manifest becomes a site's")
    confirm.add_argument("site", type=Path, metavar="SITE", help="the folder that was deployed")
    confirm.set_defaults(handler=confirm_site)

    # Pages lets a file be cached for ten minutes, and `deploy` may queue behind other runs.
    for step, minutes in ((deploy, 45), (confirm, 15)):
        options.add_matrix(step, "with the index's address")
        step.add_argument(
            "--minutes", type=int, default=minutes, help=f"how long to wait (default: {minutes})"
        )

    issues = steps.add_parser("issues", help="open an issue for each new finding of `outdated`")
    issues.add_argument("findings", type=Path, metavar="FILE", help="what `outdated --json` wrote")
    issues.set_defaults(handler=open_issues)


def print_jobs(args: argparse.Namespace) -> int:
    from stylegan_factory.matrix.load import load
    from stylegan_factory.publish import jobs

    if args.tag:
        jobs.require_releasable(args.tag, load(args.matrix), args.repository)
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
    from stylegan_factory.publish import assets, jobs, uploads

    jobs.require_version(args.tag)
    assets.attach(args.site, uploads.released(args.site, args.wheels), args.tag, args.dry_run)
    return 0


def deploy_release(args: argparse.Namespace) -> int:
    from stylegan_factory.matrix.load import load
    from stylegan_factory.publish import deployment

    deployment.deploy(args.tag, args.manifest, load(args.matrix).index_url, args.minutes)
    return 0


def confirm_site(args: argparse.Namespace) -> int:
    from stylegan_factory.matrix.load import load
    from stylegan_factory.publish import deployment

    deployment.confirm(args.site, load(args.matrix).index_url, args.minutes)
    return 0


def open_issues(args: argparse.Namespace) -> int:
    from stylegan_factory.publish import issues

    issues.open_new(args.findings)
    return 0
