"""`ci/factory publish` against a real pypiserver, and `release attach` against a stand-in `gh`."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pypiserver
import pytest
from release_kit import VERSION, entry, factory, make_build, make_wheel

from stylegan_factory.publish import repository

CELL = "pt112cu116-linux_x86_64"
CELLS = ["universal-any", "universal-linux_x86_64", "universal-win_amd64", CELL]


@pytest.fixture
def site(tmp_path):
    return make_build(tmp_path / "site", *CELLS)


@pytest.fixture
def server(tmp_path, monkeypatch, serve):
    class Quiet(WSGIRequestHandler):
        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("TWINE_USERNAME", "user")
    monkeypatch.setenv("TWINE_PASSWORD", "secret")
    folder = tmp_path / "packages"
    folder.mkdir()
    app = pypiserver.app(
        roots=[folder],
        # By default it redirects to PyPI for a project that it lacks. This stands for PyPI.
        fallback_url=serve(make_build(tmp_path / "elsewhere", *CELLS)) + "/simple/",
        backend_arg="simple-dir",
        authenticate=["update", "list"],
        password_file=".",
        auther=lambda user, password: (user, password) == ("user", "secret"),
    )
    with make_server("127.0.0.1", 0, app, handler_class=Quiet) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        running.folder, running.url = folder, f"http://127.0.0.1:{running.server_port}/"
        yield running
        running.shutdown()


def names(folder):
    return {path.name for path in folder.iterdir()}


def files(site, cells):
    return {entry(site, cell).file for cell in cells}


def test_an_interrupted_upload_resumes(site, server, monkeypatch, capsys):
    publish = ("publish", site, "--repository-url", server.url)
    assert factory(*publish, "--dry-run") == 0
    assert capsys.readouterr().out.count("would send") == 3
    assert names(server.folder) == set()

    real_call = subprocess.call

    def two_then_interrupt(command):
        if len(names(server.folder)) == 2:
            raise KeyboardInterrupt
        return real_call(command)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "call", two_then_interrupt)
        assert factory(*publish) == 130
    assert names(server.folder) == files(site, CELLS[1:3])  # the pure wheel waits for the others

    for summary in ("1 sent, 2 already there", "0 sent, 3 already there"):
        assert factory(*publish) == 0
        assert summary in capsys.readouterr().out
    assert names(server.folder) == files(site, CELLS[:3])


def test_other_bytes_on_the_server_stop_it_before_any_upload(site, server, capsys):
    other = make_wheel(server.folder, "universal-any", files={"stylegan_ops/other.py": ""})
    assert factory("publish", site, "--repository-url", server.url) == 7
    assert "with other bytes" in capsys.readouterr().err
    assert names(server.folder) == {other.name}


def test_local_versions_go_only_to_a_repository_of_ones_own(site, server, monkeypatch):
    publish = ("publish", site, "--repository-url", server.url, "--only", "pt112*")
    with monkeypatch.context() as patch:
        patch.setitem(repository._PYPI_INDEXES, "127.0.0.1", server.url + "simple")
        assert factory(*publish) == 7
    assert names(server.folder) == set()
    assert factory(*publish) == factory(*publish) == 0
    assert names(server.folder) == files(site, [CELL])


def test_a_wrong_password_is_reported(site, server, monkeypatch, capsys):
    monkeypatch.setenv("TWINE_PASSWORD", "wrong")
    assert factory("publish", site, "--repository-url", server.url) == 9
    assert "403" in capsys.readouterr().err


def test_unverified_or_changed_wheels_are_not_sent(tmp_path, site, server):
    unverified = make_build(tmp_path / "dist", *CELLS, verified=False)
    (site / "wheels" / entry(site, "universal-any").file).write_bytes(b"cut")
    for folder in (unverified, site):
        assert factory("publish", folder, "--repository-url", server.url) == 7
    assert names(server.folder) == set()


@pytest.fixture
def release(tmp_path, monkeypatch):
    """The folder that the stand-in `gh` keeps the release's files in."""
    gh = tmp_path / "bin" / "gh"
    gh.parent.mkdir()
    gh.write_text(f"#!{sys.executable}\n" + Path(__file__).with_name("stand_in_gh.py").read_text())
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STAND_IN_RELEASES", str(tmp_path))
    return tmp_path / f"v{VERSION}"


def test_attach_creates_the_release_and_can_be_repeated(site, release, capsys):
    attach = ("release", "attach", site, "--tag", release.name)
    assert factory(*attach, "--dry-run") == 0
    assert not release.exists()
    assert factory(*attach) == 0
    assert names(release) == names(site / "wheels") | {"manifest.json"}
    assert json.loads((release / "manifest.json").read_text())["format"] == 1

    wheel = release / entry(site, CELL).file
    wheel.write_bytes(b"")  # a cut upload
    capsys.readouterr()
    assert factory(*attach) == 0
    assert "1 sent, 7 already there" in capsys.readouterr().out

    wheel.write_bytes(b"other")
    assert factory(*attach) == 7
    assert wheel.read_bytes() == b"other"


def test_attach_refuses_another_versions_tag(site, release):
    assert factory("release", "attach", site, "--tag", "v99") == 7
    assert not release.with_name("v99").exists()
