"""Read what another machine wrote, within limits of size and time, and with every type checked."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TypeVar

import requests
from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

# Either size is that of about a hundred releases of the whole matrix.
MOST_BYTES = 32 << 20
MOST_VALUES = 1_000_000
MOST_SECONDS = 60
_MOST_FAULTS = 10_000  # To get the first of them, all must be put into words.
_CHUNK_BYTES = 1 << 16


class NotFound(FileNotFoundError):
    """A server answered 404."""

    def __init__(self, url: str, redirected: bool) -> None:
        super().__init__(f"it redirects to {url}, which is not there" if redirected else "404")
        self.redirected = redirected


def from_file(path: Path) -> bytes:
    """Raises OSError."""

    def read() -> bytes:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        _require_short(len(content), MOST_BYTES)
        return content

    return _within(MOST_SECONDS, read)


def from_url(url: str, most_bytes: int | None = None, most_seconds: int | None = None) -> bytes:
    """Raises OSError, of which the errors of `requests` are a kind."""
    size, seconds = most_bytes or MOST_BYTES, most_seconds or MOST_SECONDS

    def read() -> bytes:
        with requests.get(
            url,
            headers={"Cache-Control": "no-cache"},
            hooks={"response": _skip_body_of_redirect},
            stream=True,
            timeout=seconds,
        ) as response:
            if response.status_code == requests.codes.not_found:
                raise NotFound(response.url, redirected=bool(response.history))
            response.raise_for_status()
            content = bytearray()
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                _require_short(len(content), size)
            return bytes(content)

    return _within(seconds, read)


def parse(shape: type[T], text: bytes) -> T:
    """JSON as the dataclass `shape`. Raises ValueError, which names the first fault."""
    if text.count(b",") >= MOST_VALUES:
        raise ValueError(f"it has more than the limit of {MOST_VALUES:,} values")
    decoded = text.decode(json.detect_encoding(text))
    try:
        return TypeAdapter(shape).validate_json(decoded, strict=True, extra="forbid")
    except ValidationError as error:
        if error.error_count() > _MOST_FAULTS:
            raise ValueError(f"it has {error.error_count():,} faults") from None
        first = error.errors(include_url=False)[0]
        place = ".".join(str(part)[:40] for part in first["loc"])
        found = f" (found {first['input']!r:.40})" if place and first["type"] != "missing" else ""
        raise ValueError(f"{place or 'the top level'}: {first['msg']}{found}") from error


def _require_short(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise OSError(f"it is longer than the limit of {most_bytes:,} bytes")


def _skip_body_of_redirect(response: requests.Response, **options: object) -> None:
    """`requests` would read it to its end, however long that is."""
    if response.is_redirect:
        response.close()


def _within(seconds: int, work: Callable[[], bytes]) -> bytes:
    """A socket's timeout starts again with each byte, so a deadline needs a thread."""
    result: Future[bytes] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if not result.done():
        raise TimeoutError(f"it did not arrive within the limit of {seconds} s")
    return result.result()
