"""Get a site onto GitHub Pages, and see that it is served.

Pages keys a deployment by its commit. A second one for that commit is reported as done, but is
served only if it comes from the default branch (actions/deploy-pages#383). A release runs from a
tag, so it starts the Pages workflow on the default branch, and trusts only the live manifest.
"""

import time
from collections.abc import Callable
from pathlib import Path

from stylegan_factory.errors import BadManifest, UploadFailed
from stylegan_factory.index import previous, site
from stylegan_factory.index.manifest import Manifest
from stylegan_factory.publish import github

WORKFLOW = "pages.yml"
POLL_SECONDS = 10


def deploy(tag: str, released: str, index_url: str, minutes: int) -> None:
    """Have the Pages workflow add a release, whose manifest is at `released`, to the live site."""
    wanted = {(wheel.url, wheel.sha256) for wheel in previous.read(released).manifest.values()}
    repository = github.repository()
    with github.asking(f"start {WORKFLOW}"):
        workflow = repository.get_workflow(WORKFLOW)
        workflow.create_dispatch(repository.default_branch, {"release": tag}, throw=True)
    print(f"Started {WORKFLOW} on {repository.default_branch}.", flush=True)
    _wait_for(
        lambda live: wanted <= {(wheel.url, wheel.sha256) for wheel in live.values()},
        f"the wheels of {tag}",
        index_url,
        minutes,
    )


def confirm(folder: Path, index_url: str, minutes: int) -> None:
    wanted = site.read(folder)
    _wait_for(lambda live: live == wanted, f"the manifest of {folder}", index_url, minutes)


def _wait_for(is_new: Callable[[Manifest], bool], what: str, index_url: str, minutes: int) -> None:
    deadline = time.monotonic() + 60 * minutes
    while True:
        try:
            if is_new(previous.read(index_url).manifest):
                print(f"{index_url} serves {what}.")
                return
            found = "It serves another manifest."
        except BadManifest as error:
            found = error.cause
        if time.monotonic() >= deadline:
            raise UploadFailed(
                f"After {minutes} minutes, {index_url} does not serve {what}. {found}",
                "Check that index-url is the Pages address, and read the log of the deployment. "
                "If that succeeded, push any commit to the default branch and deploy again.",
            )
        time.sleep(POLL_SECONDS)
