"""A stand-in for one repository on GitHub: as much of its API as the factory uses, on loopback.

It enforces the documented rate limits, pages its lists, and refuses an asset's name twice.
"""

import hashlib
import itertools
import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

NAME = "owner/stylegan-ops"
TOKEN = "stand-in"
DEFAULT_BRANCH = "main"
CREATION_LIMITS = {60: 80, 3600: 500}  # requests that create content, within so many seconds
REQUESTS_PER_HOUR = 1000  # of a workflow's token

Object = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Answer:
    status: int
    body: object = b""  # bytes, or anything else as JSON
    headers: dict[str, str] = field(default_factory=dict)


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Answer:
    return Answer(status, {"message": message}, headers or {})


class StandInGitHub:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.url = ""
        self.tags: set[str] = set()
        self.releases: dict[str, Object] = {}  # by tag
        self.assets: dict[int, Object] = {}
        self.contents: dict[int, bytes] = {}
        self.issues: list[Object] = []
        self.on_dispatch: Callable[[str, Object], None] = lambda workflow, fields: None
        self.requests: list[float] = []  # when each came
        self.creations: list[float] = []
        self.refused = 0  # for a rate limit
        self._ids = itertools.count(1)

    @property
    def variables(self) -> dict[str, str]:
        """What a workflow's step would find in its environment."""
        api = f"{self.url}/api"
        return {"GITHUB_SERVER_URL": self.url, "GITHUB_API_URL": api, "GITHUB_REPOSITORY": NAME}

    def files(self, tag: str) -> dict[str, bytes]:
        return {asset["name"]: self.contents[asset["id"]] for asset in self._assets_of(tag)}

    def answer(self, request: Request, authorization: str | None) -> Answer:
        if found := re.fullmatch(f"/{NAME}/releases/download/([^/]+)/([^/]+)", request.path):
            ids = [asset["id"] for asset in self._assets_of(found[1]) if asset["name"] == found[2]]
            return Answer(302, headers={"Location": f"/objects/{ids[0]}"}) if ids else Answer(404)
        if found := re.fullmatch(r"/objects/(\d+)", request.path):
            return Answer(200, self.contents[int(found[1])])
        if not request.path.startswith(f"/api/repos/{NAME}"):
            return Answer(404)
        if authorization != f"token {TOKEN}":
            return refusal(403, "Resource not accessible by integration")
        if limited := self._rate_limit(request.method):
            self.refused += 1
            return limited
        return self.api(request)

    def api(self, request: Request) -> Answer:
        base = f"{self.url}/api/repos/{NAME}"
        match request.method, *request.path.split("/")[5:]:
            case ("GET",):
                addresses = {"url": base, "html_url": f"{self.url}/{NAME}"}
                return Answer(200, {"default_branch": DEFAULT_BRANCH, **addresses})
            case "GET", "actions", "workflows", workflow:
                return Answer(200, {"url": f"{base}/actions/workflows/{workflow}"})
            case "GET", "git", "ref", "tags", tag if tag in self.tags:
                return Answer(200, {"ref": f"refs/tags/{tag}"})
            case "GET", "releases", "tags", tag if tag in self.releases:
                return Answer(200, self.releases[tag])
            case "POST", "releases":
                release = json.loads(request.body)
                url = f"{base}/releases/{release['tag_name']}"
                uploads = url.replace("127.0.0.1", "localhost")  # GitHub's have another host too.
                release |= {"url": url, "upload_url": uploads + "/assets{?name,label}"}
                is_new = self.releases.setdefault(release["tag_name"], release) is release
                return Answer(201, release) if is_new else refusal(422, "already_exists")
            case "GET", "releases", tag, "assets":
                return self._page(request, self._assets_of(tag))
            case "POST", "releases", tag, "assets":
                if request.query["name"] in self.files(tag):
                    return refusal(422, "already_exists")
                return Answer(201, self.add_asset(tag, request.query["name"], request.body))
            case "DELETE", "releases", "assets", number if int(number) in self.assets:
                del self.assets[int(number)]
                return Answer(204)
            case "POST", "actions", "workflows", workflow, "dispatches":
                self.on_dispatch(workflow, json.loads(request.body))
                return Answer(204)
            case "GET", "issues":
                state = request.query.get("state", "open")
                return self._page(request, [i for i in self.issues if state in ("all", i["state"])])
            case "POST", "issues":
                url = f"{self.url}/{NAME}/issues/{len(self.issues) + 1}"
                self.issues.append(json.loads(request.body) | {"state": "open", "html_url": url})
                return Answer(201, self.issues[-1])
        return refusal(404, "Not Found")

    def add_asset(self, tag: str, name: str, content: bytes) -> Object:
        number = next(self._ids)
        self.contents[number] = content
        self.assets[number] = {
            "id": number,
            "url": f"{self.url}/api/repos/{NAME}/releases/assets/{number}",
            "tag": tag,
            "name": re.sub(r"[^\w.+-]", ".", name),
            "state": "uploaded",
            "digest": f"sha256:{hashlib.sha256(content).hexdigest()}",
        }
        return self.assets[number]

    def _assets_of(self, tag: str) -> list[Object]:
        return [asset for asset in self.assets.values() if asset["tag"] == tag]

    def _page(self, request: Request, items: list[Object]) -> Answer:
        size, page = min(100, int(request.query.get("per_page", 30))), request.query.get("page", 1)
        end = int(page) * size
        following = f"{self.url}{request.path}?{urlencode(request.query | {'page': int(page) + 1})}"
        link = {"Link": f'<{following}>; rel="next"'} if end < len(items) else {}
        return Answer(200, items[end - size : end], link)

    def _rate_limit(self, method: str) -> Answer | None:
        now = self.clock()
        recent = [when for when in self.requests if when > now - 3600]
        if len(recent) >= REQUESTS_PER_HOUR:
            reset = str(math.ceil(min(recent) + 3600))
            headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset}
            return refusal(403, "API rate limit exceeded", headers)
        self.requests.append(now)
        if method != "POST":
            return None
        for seconds, most in CREATION_LIMITS.items():
            recent = [when for when in self.creations if when > now - seconds]
            if len(recent) >= most:
                # GitHub may or may not say how long to wait. Here it does for the shorter limit.
                after = {"Retry-After": str(math.ceil(min(recent) + seconds - now))}
                message = "You have exceeded a secondary rate limit"
                return refusal(429, message, after) if seconds == 60 else refusal(403, message)
        self.creations.append(now)
        return None


@contextmanager
def running(github: StandInGitHub) -> Iterator[StandInGitHub]:
    class Handler(BaseHTTPRequestHandler):
        def handle_any(self) -> None:
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query)), body)
            answer = github.answer(request, self.headers.get("Authorization"))
            body = (
                answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
            )
            self.send_response(answer.status)
            for name, value in {**answer.headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_DELETE = handle_any

        def log_message(self, format: str, *args: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        github.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield github
        finally:
            server.shutdown()
