"""GitHub's REST API for one repository, within its rate limits.

GitHub allows 80 requests that create content in a minute and 500 in an hour, and asks for a second
between them. Other runs draw on the same allowance, so a refusal is waited out as well.
"""

import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import requests

from stylegan_factory.errors import UploadFailed

PAUSE_SECONDS = 1
WRITES_PER_HOUR = 500
HOUR = 3600
FIRST_BACKOFF_SECONDS = 60  # It doubles, so that seven attempts outlast the hourly limit.
ATTEMPTS = 7
TIMEOUT_SECONDS = 120

_REMEDY = "Put that right and repeat the command: it does only what is missing."


class Interrupted(UploadFailed):
    """A write ended in a server error or a cut connection. It may have taken effect, or half."""


class GitHub:
    """The repository and token come from a workflow's variables, or else from the `gh` program."""

    def __init__(self) -> None:
        api = os.environ.get("GITHUB_API_URL", "https://api.github.com")
        name = _variable("GH_REPO", "GITHUB_REPOSITORY") or _ask_gh(
            "GH_REPO", "repo", "view", "--json", "nameWithOwner", "--jq", ".nameWithOwner"
        )
        token = _variable("GH_TOKEN", "GITHUB_TOKEN") or _ask_gh("GH_TOKEN", "auth", "token")
        self.url = f"{api}/repos/{name}"
        self._session = requests.Session()
        self._session.headers["Accept"] = "application/vnd.github+json"
        self._session.headers["Authorization"] = f"Bearer {token}"
        self._writes: deque[float] = deque(maxlen=WRITES_PER_HOUR)  # when each one ended

    def get(self, url: str) -> Any:
        """The object, or None if there is none."""
        response = self._request("GET", url)
        return None if response.status_code == 404 else _accepted(response).json()

    def each(self, url: str, **query: str) -> Iterator[Any]:
        """The items of a list, from all of its pages."""
        response = _accepted(self._request("GET", url, params={**query, "per_page": "100"}))
        yield from response.json()
        while following := response.links.get("next"):
            response = _accepted(self._request("GET", following["url"]))
            yield from response.json()

    def write(self, method: str, url: str, **options: Any) -> Any:
        response = _accepted(self._request(method, url, **options))
        return response.json() if response.content else None

    def _request(self, method: str, url: str, **options: Any) -> requests.Response:
        for attempt in range(ATTEMPTS):
            try:
                response = self._send(method, url, **options)
            except requests.RequestException as error:
                cause = f"{method} {url} failed: {error}"
                if method != "GET":
                    raise Interrupted(cause, _REMEDY) from error
                seconds = 2.0**attempt
            else:
                if not _is_rate_limit(response):
                    return response
                cause = _refusal(response)
                seconds = _asked_wait(response) or FIRST_BACKOFF_SECONDS * 2**attempt
            if attempt + 1 < ATTEMPTS:
                wait(min(seconds, HOUR), cause)
        raise UploadFailed(f"After {ATTEMPTS} attempts: {cause}", _REMEDY)

    def _send(self, method: str, url: str, **options: Any) -> requests.Response:
        """Raises `requests.RequestException` also for a server error."""
        if method != "GET" and self._writes:
            time.sleep(max(0, self._writes[-1] + PAUSE_SECONDS - time.monotonic()))
            left = self._writes[0] + HOUR - time.monotonic()
            if len(self._writes) == WRITES_PER_HOUR and left > 0:
                wait(left, f"GitHub allows {WRITES_PER_HOUR} uploads in an hour.")
        try:
            response = self._session.request(method, url, timeout=TIMEOUT_SECONDS, **options)
        finally:
            if method != "GET":
                self._writes.append(time.monotonic())
        if response.status_code >= 500:
            response.raise_for_status()
        return response


def wait(seconds: float, cause: str) -> None:
    print(f"Waiting {seconds:.0f} s. {cause}", file=sys.stderr, flush=True)
    time.sleep(seconds)


def _is_rate_limit(response: requests.Response) -> bool:
    """403 is also the answer to a token that lacks a permission, which no wait would cure."""
    return response.status_code == 429 or (
        response.status_code == 403
        and (_asked_wait(response) is not None or "rate limit" in response.text.lower())
    )


def _asked_wait(response: requests.Response) -> float | None:
    after, reset = (response.headers.get(name, "") for name in ("Retry-After", "X-RateLimit-Reset"))
    if after.isdecimal():
        return int(after) + 1
    if reset.isdecimal() and response.headers.get("X-RateLimit-Remaining") == "0":
        return max(0, int(reset) - time.time()) + 1
    return None


def _accepted(response: requests.Response) -> requests.Response:
    if not response.ok:
        raise UploadFailed(_refusal(response), _REMEDY)
    return response


def _refusal(response: requests.Response) -> str:
    request = f"{response.request.method} {response.url}"
    return f"GitHub answered {response.status_code} to {request}: {response.text[:300]}"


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
