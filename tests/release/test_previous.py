"""Finding and reading the published manifest, whatever is in its place."""

import json
import os
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from release_kit import make_build

from stylegan_factory.errors import BadManifest
from stylegan_factory.index import manifest, previous, reading
from stylegan_factory.index.checks import read_reports

CELL = "pt112cu116-linux_x86_64"


@pytest.fixture
def site(tmp_path):
    return make_build(tmp_path / "my site", CELL)


@pytest.fixture
def answering():
    """Serve a function that gives the bytes of a whole HTTP answer, piece by piece."""

    def start(pieces):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with suppress(OSError):
                    for piece in pieces(self.path, over):
                        self.wfile.write(piece)

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    over = threading.Event()
    with ExitStack() as stack:
        yield start
        over.set()


@pytest.mark.parametrize("end", ["", "/", "/index.html", "/manifest.json"])
def test_a_live_site_is_read_however_it_is_named(site, serve, end):
    uri = site.as_uri()
    for root in (str(site), uri, uri.replace("//", "//localhost", 1), serve(site).upper()):
        assert len(previous.read(root + end, first_release=True).manifest) == 1


@pytest.mark.parametrize(
    "location",
    [
        "owner.github.example/stylegan-ops",
        "127.0.0.1:8000",
        "localhost/site",
        "//owner.github.example",
        "https:/owner.github.example",
        " https://owner.github.example",
        "s3://bucket",
        "file://server/share",
        "http://127.0.0.1/site#top",
    ],
)
def test_what_is_nearly_an_address_is_not_taken_for_an_absent_folder(location):
    with pytest.raises(BadManifest, match="neither a folder that exists nor the address"):
        previous.read(location, first_release=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_copy_saved_on_windows_is_read(site, tmp_path, encoding):
    text = (site / "manifest.json").read_text()
    (tmp_path / "copy.json").write_text(text, encoding, newline="\r\n")
    assert manifest.dumps(previous.read(str(tmp_path / "copy.json")).manifest) == text


def test_a_first_release_may_start_from_nothing(tmp_path, serve):
    for location in (tmp_path, tmp_path / "new", serve(tmp_path), "https://<index-url>"):
        assert previous.read(str(location), first_release=True).manifest == {}


def test_pages_without_a_manifest_are_not_a_first_release(site, serve):
    with pytest.raises(BadManifest, match="has pages of stylegan-ops"):
        previous.read(f"{serve(site)}/pt112cu116/", first_release=True)
    (site / "manifest.json").unlink()
    with pytest.raises(BadManifest, match="has pages of stylegan-ops"):
        previous.read(str(site), first_release=True)


def test_a_redirect_is_followed_but_not_to_nothing(site, serve, answering):
    def redirecting_to(url):
        def pieces(path, over):
            yield f"HTTP/1.0 301 Moved\r\nLocation: {url}{path}\r\n\r\n".encode()
            while not over.wait(0.05):  # The body of the redirect never ends.
                yield b" "

        return answering(pieces)

    assert len(previous.read(redirecting_to(serve(site)), first_release=True).manifest) == 1
    with pytest.raises(BadManifest, match=r"redirects to .*/gone/manifest\.json"):
        previous.read(redirecting_to(f"{serve(site)}/gone"), first_release=True)


def test_an_endless_manifest_is_cut_off(answering, monkeypatch, tmp_path):
    def pieces(path, over):
        yield b"HTTP/1.0 200 OK\r\n\r\n"
        while not over.is_set():
            yield b" " * 65536

    monkeypatch.setattr(reading, "MOST_BYTES", 1_000_000)
    (tmp_path / "manifest.json").symlink_to("/dev/zero")
    for location in (answering(pieces), str(tmp_path)):
        with pytest.raises(BadManifest, match="longer than the limit of 1,000,000 bytes"):
            previous.read(location, first_release=True)


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_dripped_manifest_is_given_up(answering, monkeypatch, start):
    def pieces(path, over):
        yield start
        while not over.wait(0.05):
            yield b"x"

    monkeypatch.setattr(reading, "MOST_SECONDS", 1)
    with pytest.raises(BadManifest, match=r"limit of 1 s|timed out"):
        previous.read(answering(pieces), first_release=True)


def test_a_pipe_is_given_up(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "manifest.json")
    monkeypatch.setattr(reading, "MOST_SECONDS", 1)
    with pytest.raises(BadManifest, match="limit of 1 s"):
        previous.read(str(tmp_path))


def test_a_vast_number_of_values_or_faults_is_refused():
    with pytest.raises(BadManifest, match="limit of 1,000,000 values"):
        manifest.loads(b"[" + b"1," * 1_000_000 + b"1]", "origin")
    with pytest.raises(BadManifest, match="20,003 faults"):
        manifest.loads(json.dumps(dict.fromkeys(range(20_000))).encode(), "origin")


@pytest.mark.parametrize(
    "text",
    [b"[" * 100_000, b'{"wheels":' * 100_000, b"\xff", b"", b"null"],
    ids=["deep lists", "deep objects", "binary", "empty", "null"],
)
def test_what_is_not_a_manifest_or_a_report_is_named(tmp_path, text):
    (tmp_path / "file.json").write_bytes(text)
    with pytest.raises(BadManifest, match=r"file\.json is not a manifest"):
        previous.read(str(tmp_path / "file.json"))
    with pytest.raises(BadManifest, match=r"file\.json is not a verification report"):
        read_reports([tmp_path / "file.json"], set())


def load_changed(site, change):
    data = json.loads((site / "manifest.json").read_text())
    change(data["wheels"])
    return manifest.loads(json.dumps(data).encode(), "origin")


def test_every_value_of_the_wrong_type_is_named(site):
    (wheel,) = json.loads((site / "manifest.json").read_text())["wheels"]
    for prefix, fields in (("", wheel), ("checks.0.", wheel["checks"][0])):
        for key, right in fields.items():
            for wrong in (False, 0, 1.5, "1", [1], {"a": 1}):
                is_text = isinstance(wrong, str) and right is None
                if type(wrong) is not type(right) and not is_text:
                    changed = {key: wrong} if not prefix else {"checks": [{**fields, key: wrong}]}
                    with pytest.raises(BadManifest, match=rf"wheels\.0\.{prefix}{key}\b"):
                        load_changed(site, lambda wheels, new=changed: wheels[0].update(new))


@pytest.mark.parametrize(
    "change",
    [
        {"file": "../stylegan_ops-1-py3-none-any.whl"},
        {"file": "torch-1-py3-none-any.whl"},
        {"tag": "../elsewhere"},
        {"tag": "pt29cu130"},
        {"url": "javascript:alert(1)"},
        {"url": "../../secret"},
        {"url": "https://files.example/another-1-py3-none-any.whl"},
        {"repository": "javascript:alert(1)"},
        {"sha256": "short"},
        {"torch": "new"},
        {"torch": None},
        {"images": ["sm_"]},
        {"yankd": "misspelt"},
    ],
)
def test_an_entry_that_could_mislead_is_refused(site, change):
    with pytest.raises(BadManifest, match="origin is not a manifest"):
        load_changed(site, lambda wheels: wheels[0].update(change))


def test_a_file_listed_twice_is_refused(site):
    with pytest.raises(BadManifest, match="twice"):
        load_changed(site, lambda wheels: wheels.append({**wheels[0], "yanked": "lost"}))
