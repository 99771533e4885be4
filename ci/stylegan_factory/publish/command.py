"""`ci/factory publish`."""

import argparse

from stylegan_factory.index import options

PYPI = "https://upload.pypi.org/legacy/"


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "publish",
        help="upload the universal wheels with twine",
        description="Upload a release's wheels that have no local version. Files that the "
        "repository already has are compared and skipped, so the command can be repeated. "
        "twine takes its credentials from trusted publishing or TWINE_USERNAME and TWINE_PASSWORD.",
    )
    options.add_site(parser)
    parser.add_argument("--repository-url", default=PYPI, metavar="URL", help="default: PyPI")
    parser.add_argument(
        "--index-url", metavar="URL", help="its PEP 503 index (default: REPOSITORY_URL/simple)"
    )
    options.add_only(parser, "send these cells instead, to a repository of your own")
    options.add_matrix(parser, "whose universal wheels must all be there before the pure one")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    from stylegan_factory.index import site
    from stylegan_factory.matrix.load import load
    from stylegan_factory.publish import repository, uploads

    files = uploads.released(args.site, args.wheels)
    native = repository.native_wheels(load(args.matrix), site.read(args.site))
    repository.publish(files, native, args.repository_url, args.index_url, args.only, args.dry_run)
    return 0
