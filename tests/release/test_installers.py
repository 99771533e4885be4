"""Real installers against the pages, over HTTP."""

import json
import sys
from pathlib import Path

import pytest
from release_kit import VERSION, conda_tools, factory, make_build, make_torch, run

from stylegan_factory.index import assemble

CELLS = [
    "universal-any",
    "universal-linux_x86_64",
    "universal-win_amd64",
    "pt112cu116-linux_x86_64",
    "pt112cu116-win_amd64",
    "pt112cu116.slim-linux_x86_64",
    "pt29cu130-linux_x86_64",
]
UV = (sys.executable, "-m", "uv", "--no-cache", "--no-python-downloads")


@pytest.fixture(scope="module", params=["20.0.2", "current"])
def pip(request):
    specs = ("python 3.6.*", "pip 20.0.2.*") if request.param == "20.0.2" else ("python", "pip")
    return conda_tools(*specs) / "python", "-m", "pip"


@pytest.fixture
def install(pip, tmp_path):
    """Install beside torch 1.12.1, and give the installed wheel's version and platform."""
    variables = {"PYTHONUSERBASE": str(tmp_path / "user")}
    command = (*pip, "install", "--user", "--no-index", "--no-cache-dir")
    run(*command, make_torch(tmp_path / "torch", "1.12.1+cu116"), env=variables)
    newer = make_torch(tmp_path / "newer", "2.16.0").parent

    def install(*arguments):
        install.output = run(*command, "-f", newer, *arguments, env=variables)
        assert [path.name for path in tmp_path.glob("user/**/torch-*")] == [
            "torch-1.12.1+cu116.dist-info"
        ]
        (record,) = tmp_path.glob("user/**/record.json")
        return [json.loads(record.read_text())[key] for key in ("version", "platform")]

    return install


@pytest.mark.parametrize("tag", ["", "pt112cu116", "pt112cu116.slim"])
def test_pip_takes_the_pages_wheel_and_leaves_torch(tmp_path, serve, install, tag):
    url = serve(make_build(tmp_path / "dist", *CELLS))
    version = f"{VERSION}+{tag}" if tag else VERSION
    assert install("stylegan-ops", "-f", f"{url}/{tag}") == [version, "linux_x86_64"]


def test_pip_installs_from_a_folder_with_no_server(tmp_path, install):
    out = make_build(tmp_path / "dist", *CELLS)
    assert install("stylegan-ops", "-f", out) == [VERSION, "linux_x86_64"]
    assert install("-U", "stylegan-ops", "-f", out / "pt112cu116")[0] == f"{VERSION}+pt112cu116"


def test_pip_reads_the_pep_503_twin(tmp_path, serve, pip):
    url = serve(make_build(tmp_path / "dist", *CELLS))
    options = ("--no-deps", "--no-cache-dir", "-d", tmp_path / "got")
    run(*pip, "download", *options, "-i", f"{url}/pt29cu130/simple/", "stylegan-ops")
    assert [path.name.split("-")[1] for path in tmp_path.glob("got/*")] == [f"{VERSION}+pt29cu130"]


@pytest.fixture
def yanked_url(tmp_path, serve):
    """A site with versions 1.0 and 1.1, of which the second is yanked."""
    builds = [make_build(tmp_path / v, "universal-linux_x86_64", version=v) for v in ("1.0", "1.1")]
    site = tmp_path / "site"
    yank = ("--yank", "*-1.1-*", "--reason", 'wrong "signs"')
    assert (
        factory("index", *builds, "--out", site, "--previous", site, "--first-release", *yank) == 0
    )
    return serve(site)


def test_pip_passes_over_a_yanked_wheel_unless_it_is_pinned(yanked_url, install):
    assert install("stylegan-ops", "-f", yanked_url)[0] == "1.0"
    assert install("stylegan-ops==1.1", "-f", yanked_url)[0] == "1.1"
    assert 'wrong "signs"' in install.output


def uv_install(url, kind, target, *arguments):
    where = ("--no-index", "-f", url) if kind == "flat" else ("--default-index", f"{url}/simple")
    options = ("--python", sys.executable, "--target", target, "--no-deps", "--no-config", *where)
    return run(*UV, "pip", "install", *options, *arguments)


@pytest.mark.parametrize("kind", ["simple", "flat"])
def test_uv_passes_over_a_yanked_wheel(tmp_path, yanked_url, kind):
    assert "+ stylegan-ops==1.0\n" in uv_install(yanked_url, kind, tmp_path / "t", "stylegan-ops")


def test_uv_takes_a_pinned_yanked_wheel_from_the_pep_503_twin(tmp_path, yanked_url):
    printed = uv_install(yanked_url, "simple", tmp_path / "t", "stylegan-ops==1.1")
    assert "+ stylegan-ops==1.1\n" in printed and "yanked" in printed


def test_uv_can_exclude_newer_wheels(tmp_path, serve, monkeypatch):
    site = tmp_path / "site"
    for version, time in (("1.0", "2025-01-10T12:00:00Z"), ("1.1", "2025-03-10T12:00:00Z")):
        monkeypatch.setattr(assemble, "now", lambda time=time: time)
        build = make_build(tmp_path / version, "universal-linux_x86_64", version=version)
        assert factory("index", build, "--out", site, "--previous", site, "--first-release") == 0
    for day, version in (("2025-02-01", "1.0"), ("2025-04-01", "1.1")):
        options = ("stylegan-ops", "--exclude-newer", day)
        printed = uv_install(serve(site), "simple", tmp_path / day, *options)
        assert f"+ stylegan-ops=={version}\n" in printed


@pytest.mark.parametrize("page", ["", "pt112cu116/"])
@pytest.mark.parametrize("kind", ["simple", "flat"])
def test_uv_locks_and_then_syncs_twice_without_a_reinstall(tmp_path, serve, page, kind):
    url = serve(make_build(tmp_path / "dist", *CELLS))
    torch = make_torch(tmp_path / "torch", "1.12.1").parent
    project = tmp_path / "project"
    project.mkdir()
    Path(project, "pyproject.toml").write_text(f"""
        [project]
        name = "user"
        version = "1"
        requires-python = ">=3.11"
        dependencies = ["stylegan-ops"]
        [tool.uv.sources]
        stylegan-ops = {{ index = "stylegan-ops" }}
        [[tool.uv.index]]
        name = "stylegan-ops"
        url = "{url}/{page}{"simple/" if kind == "simple" else ""}"
        format = "{kind}"
        explicit = true
        [[tool.uv.index]]
        url = "{torch.as_uri()}"
        format = "flat"
        default = true
    """)
    options = {"cwd": project, "env": {"UV_PYTHON": sys.executable}}
    run(*UV, "lock", **options)
    lock = (project / "uv.lock").read_text()
    assert "win_amd64" in lock and "sha256:" in lock
    version = f"{VERSION}+pt112cu116" if page else VERSION
    assert f"+ stylegan-ops=={version}\n" in run(*UV, "sync", "--locked", **options)
    assert "stylegan-ops" not in run(*UV, "sync", "--locked", **options)
    (record,) = project.glob(".venv/lib/**/record.json")
    assert json.loads(record.read_text())["platform"] == "linux_x86_64"
