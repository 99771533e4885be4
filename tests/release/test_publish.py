"""`ci/factory publish` against a real pypiserver."""

import subprocess
import threading
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pypiserver
import pytest
from release_kit import ARM, LINUX, WINDOWS, entry, factory, make_build, make_wheel

from stylegan_factory.publish import repository

CELL = "pt112cu116-linux_x86_64"
CELLS = [*(f"universal-{platform}" for platform in ("any", LINUX, WINDOWS, ARM)), CELL]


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
    assert capsys.readouterr().out.count("would send") == 4
    assert names(server.folder) == set()

    real_call = subprocess.call

    def three_then_interrupt(command):
        if len(names(server.folder)) == 3:
            raise KeyboardInterrupt
        return real_call(command)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "call", three_then_interrupt)
        assert factory(*publish) == 130
    assert names(server.folder) == files(site, CELLS[1:4])  # the pure wheel waits for the others

    for summary in ("1 sent, 3 already there", "0 sent, 4 already there"):
        assert factory(*publish) == 0
        assert summary in capsys.readouterr().out
    assert names(server.folder) == files(site, CELLS[:4])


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


def test_a_build_folder_of_two_sources_is_not_sent(site, server, capsys):
    make_build(site, CELLS[1], source="edited")
    assert factory("publish", site, "--repository-url", server.url) == 7
    assert "come from different code" in capsys.readouterr().err


def yanked(site, cell):
    out = site.with_name("yanked")
    assert factory("index", "--previous", site, "--out", out, "--yank", cell, "--reason", "x") == 0
    return out


@pytest.mark.parametrize("fault", ["never built", "deleted", "yanked", "not chosen"])
def test_the_pure_wheel_never_goes_without_those_that_have_kernels(site, server, capsys, fault):
    name, options = entry(site, CELLS[1]).file, []
    if fault == "never built":
        site = make_build(site.with_name("partial"), CELLS[0], *CELLS[2:])
    elif fault == "deleted":
        (site / "wheels" / name).unlink()
    elif fault == "yanked":
        site = yanked(site, CELLS[1])
    else:
        options = ["--only", "universal-any"]
    assert factory("publish", site, "--repository-url", server.url, *options) == 7
    assert f"{name} is {'yanked' if fault == 'yanked' else 'missing'}" in capsys.readouterr().err
    assert names(server.folder) == set()


def test_nor_beside_one_that_the_repository_has_yanked(site, server, serve, capsys):
    there = make_build(site.with_name("there"), *CELLS[1:])
    index = serve(yanked(there, CELLS[1])) + "/simple"
    assert factory("publish", site, "--repository-url", server.url, "--index-url", index) == 7
    assert "is yanked" in capsys.readouterr().err


def test_a_yanked_wheel_is_not_sent(site, server, capsys):
    site = yanked(site, "universal-any")
    assert factory("publish", site, "--repository-url", server.url, "--dry-run") == 0
    printed = capsys.readouterr().out
    assert "3 to send" in printed and "none-any" not in printed
