"""One repository on GitHub, through PyGithub, within the rate limits.

GitHub allows 80 requests that create content in a minute and 500 in an hour, and asks for a second
between them. Other runs draw on the same allowance, so a refusal is waited out as well.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import requests
from github import Auth, Github, GithubException, GithubRetry
from github.Repository import Repository
from urllib3 import BaseHTTPResponse

from stylegan_factory.errors import UploadFailed

HOUR = 3600
ATTEMPTS = 7  # After a rate limit the waits double from a minute, and so outlast the hour.
TIMEOUT_SECONDS = 120

_LIMITED = (403, 429)  # PyGithub tells a limit's 403 from that of a token without permission.
_REMEDY = "Put that right and repeat the command: it does only what is missing."


class Interrupted(UploadFailed):
    """A request ended in a server error or a cut connection. It may have taken effect, or half."""


class _Retry(GithubRetry):
    """Repeats a write only if GitHub turned it away, and says why it waits."""

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        return status_code in _LIMITED or (method == "GET" and status_code >= 500)

    def sleep(self, response: BaseHTTPResponse | None = None) -> None:
        last = self.history[-1]
        doubling = (60 if last.status in _LIMITED else 1) * 2 ** (len(self.history) - 1)
        asked = response and self.get_retry_after(response)
        seconds = asked + 1 if asked else max(self.get_backoff_time(), doubling)
        wait(min(seconds, HOUR), f"{last.method} {last.url} got {last.status or last.error}.")


def client(api: str | None = None) -> Github:
    """The token comes from a workflow's variables, or else from the `gh` program."""
    token = _variable("GH_TOKEN", "GITHUB_TOKEN") or _ask_gh("GH_TOKEN", "auth", "token")
    return Github(
        auth=Auth.Token(token),
        base_url=api or os.environ.get("GITHUB_API_URL", "https://api.github.com"),
        timeout=TIMEOUT_SECONDS,
        retry=_Retry(total=ATTEMPTS - 1, other=0, allowed_methods={"GET"}),
        per_page=100,
        seconds_between_requests=None,
        seconds_between_writes=1,
    )


def repository() -> Repository:
    name = _variable("GH_REPO", "GITHUB_REPOSITORY") or _ask_gh(
        "GH_REPO", "repo", "view", "--json", "nameWithOwner", "--jq", ".nameWithOwner"
    )
    with asking(f"show the repository {name}"):
        return client().get_repo(name)


@contextmanager
def asking(what: str) -> Iterator[None]:
    """Turns the failures of the requests in the block into the factory's errors."""
    try:
        yield
    except GithubException as error:
        cause = f"GitHub answered {error.status} when asked to {what}: {str(error.data)[:300]}"
        raise (Interrupted if error.status >= 500 else UploadFailed)(cause, _REMEDY) from error
    except requests.exceptions.RetryError as error:
        cause = f"After {ATTEMPTS} attempts, GitHub would not {what}: {error}"
        raise UploadFailed(cause, _REMEDY) from error
    except requests.RequestException as error:
        raise Interrupted(f"GitHub could not be asked to {what}: {error}", _REMEDY) from error


def wait(seconds: float, cause: str) -> None:
    print(f"Waiting {seconds:.0f} s. {cause}", file=sys.stderr, flush=True)
    time.sleep(seconds)


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _ask_gh(variable: str, *arguments: str) -> str:
    remedy = f"Set {variable}, or install GitHub's `gh` program and log in with it."
    if not shutil.which("gh"):
        raise UploadFailed(f"{variable} is not set, and `gh` is not on PATH.", remedy)
    done = subprocess.run(["gh", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise UploadFailed(f"`gh {' '.join(arguments[:2])}` failed: {done.stderr.strip()}", remedy)
    return done.stdout.strip()
