"""Downloads are checked against their pins, and leave a whole toolchain or nothing."""

import hashlib
import io
import platform
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stylegan_factory import project, seal
from stylegan_factory.compile.step import Download, due
from stylegan_factory.errors import ToolchainError
from stylegan_factory.facts import Pin
from stylegan_factory.toolchains import download, nvrtc

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FILES = {"lib/libnvrtc.so.1": b"compiler" * 5000, "lib/libcublas.so.1": b"not needed"}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def conda_package():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, data in FILES.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return zipped({"pkg-kit-1.0-0.tar.zst": zstd.compress(buffer.getvalue())})


def wheel():
    info = {
        "kit-1.0.dist-info/METADATA": b"Metadata-Version: 2.1\nName: kit\nVersion: 1.0\n",
        "kit-1.0.dist-info/WHEEL": b"Wheel-Version: 1.0\nTag: py3-none-any\n",
    }
    return zipped(FILES | info)


class Registry(BaseHTTPRequestHandler):
    """Serves one package, as a conda channel and as a page of links."""

    def do_GET(self):
        page = b'<a href="kit-1.0-py3-none-any.whl">kit</a>'
        body = page if self.path == "/" else self.server.package
        cut = self.server.cut and body is not page
        self.send_response(200)
        self.send_header("Content-Type", "text/html" if body is page else "application/zip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.server.requests += 1

    def log_message(self, *arguments):
        pass


@pytest.fixture(params=["pypi", "conda"])
def registry(request, monkeypatch, tmp_path):
    server = HTTPServer(("127.0.0.1", 0), Registry)
    conda = request.param == "conda"
    server.package, server.cut, server.requests = conda_package() if conda else wheel(), False, 0
    hashes = {platform.machine(): hashlib.sha256(server.package).hexdigest()}
    pin = Pin("kit", "1.0", hashes, "0" if conda else None)
    server.toolchain = download.Toolchain(pin, nvrtc.toolchain("11.8").keep)
    address = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setenv(project.CACHE_VARIABLE, str(tmp_path))
    monkeypatch.setenv(download.CHANNEL_VARIABLE, address + "channel")
    monkeypatch.setenv("PIP_FIND_LINKS", address)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    files = (path for path in files if path.suffix != ".lock" and path.name != seal.NAME)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_only_the_needed_files_are_kept_and_fetched_once(registry):
    folder = registry.toolchain.fetch()
    assert contents(folder) == {"lib/libnvrtc.so.1": FILES["lib/libnvrtc.so.1"]}
    assert len(contents(project.cache_root())) == 1
    requests = registry.requests
    assert (registry.toolchain.fetch(), registry.requests) == (folder, requests)


def test_a_cut_toolchain_is_fetched_again_before_the_compile_that_needs_it(registry):
    library = registry.toolchain.fetch() / "lib/libnvrtc.so.1"
    assert due([Download(registry.toolchain)]) == {}
    library.write_bytes(b"comp")
    (step,) = due([Download(registry.toolchain)]).values()
    step.run()
    assert library.read_bytes() == FILES["lib/libnvrtc.so.1"]


def test_other_bytes_than_the_pinned_are_refused(registry):
    registry.package += b"\0"
    with pytest.raises(ToolchainError, match=r"is pinned|could not download"):
        registry.toolchain.fetch()
    assert contents(project.cache_root()) == {}


def test_a_cut_download_leaves_nothing_and_the_next_run_succeeds(registry):
    registry.cut = True
    with pytest.raises(ToolchainError, match="run the command again"):
        registry.toolchain.fetch()
    assert contents(project.cache_root()) == {}
    registry.cut = False
    assert list(contents(registry.toolchain.fetch())) == ["lib/libnvrtc.so.1"]


def test_a_machine_without_a_pin_is_told_where_to_build(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(ToolchainError, match="Build on Linux x86-64"):
        nvrtc.toolchain("11.6").fetch()
