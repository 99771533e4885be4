"""`ci/factory release attach`, `deploy`, `confirm` and `issues`, against a stand-in for GitHub."""

import json
import shutil
from dataclasses import replace
from datetime import datetime

import pytest
from github import GithubRetry, Requester
from release_kit import VERSION, entry, factory, make_build, snapshot

from rehearsal import stand_in_github
from rehearsal.stand_in_github import NAME, TOKEN, refusal
from stylegan_factory.publish import assets, deployment
from stylegan_factory.publish import github as client

TAG = f"v{VERSION}"
CELL = "pt112cu116-linux_x86_64"


class Clock:
    """Stands for the `time` module. It moves only when someone sleeps."""

    now = 1_800_000_000.0

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()

    class Now(datetime):
        @classmethod
        def now(cls, zone):
            return cls.fromtimestamp(clock.now, zone)

    for module in (client, assets, deployment, Requester):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(Requester, "datetime", Now)
    monkeypatch.setattr(GithubRetry, "_GithubRetry__datetime", Now)
    return clock


@pytest.fixture(autouse=True)
def github(clock, monkeypatch, changelog):
    with stand_in_github.running(stand_in_github.StandInGitHub(clock.time)) as github:
        for name, value in {**github.variables, "GH_TOKEN": TOKEN, "GH_REPO": ""}.items():
            monkeypatch.setenv(name, value)
        github.tags.add(TAG)
        yield github


@pytest.fixture
def attach(tmp_path, github):
    """Runs the command on a site whose wheels are to be the release's assets."""
    build = make_build(tmp_path / "dist", "universal-linux_x86_64", CELL)
    site, files = tmp_path / "site", tmp_path / "assets"
    where = ("--base-url", f"{github.url}/{NAME}/releases/download/{TAG}", "--wheels", files)
    assert (
        factory("index", build, "--out", site, "--previous", site, "--first-release", *where) == 0
    )

    def attach(*options, tag=TAG):
        return factory("release", "attach", site, "--wheels", files, "--tag", tag, *options)

    attach.site, attach.assets, attach.wheel = site, files, entry(site, CELL).file
    attach.files = snapshot(files) | {"manifest.json": (site / "manifest.json").read_bytes()}
    return attach


def test_attach_creates_the_release_and_can_be_repeated(attach, github, capsys):
    assert attach("--dry-run") == 0
    assert github.releases == {}
    assert attach() == 0
    assert github.files(TAG) == attach.files
    assert list(github.files(TAG))[-1] == "manifest.json"
    assert github.releases[TAG]["body"] == "It is quicker."

    (asset,) = (asset for asset in github.assets.values() if asset["name"] == attach.wheel)
    asset["state"] = "starter"  # what a cut upload leaves
    capsys.readouterr()
    assert attach() == 0
    assert "1 sent, 3 already there" in capsys.readouterr().out
    assert github.files(TAG) == attach.files


def test_other_bytes_under_a_name_stop_it(attach, github):
    assert attach() == 0
    github.assets.clear()
    github.add_asset(TAG, attach.wheel, b"other")
    assert attach() == 7
    assert github.files(TAG) == {attach.wheel: b"other"}


def test_a_wrong_or_absent_tag_makes_no_release(attach, github, capsys):
    assert attach(tag="v99") == 7
    github.tags.clear()
    assert attach() == 9
    assert "Push the tag first" in capsys.readouterr().err
    assert github.releases == {}


def test_no_manifest_is_attached_that_links_a_missing_file(attach, github, capsys):
    (attach.assets / attach.wheel).unlink()
    assert attach() == 7
    assert "which would not have it" in capsys.readouterr().err
    assert github.releases == {}


def test_a_file_that_github_renames_is_reported(attach, github, monkeypatch, capsys):
    add = github.add_asset
    monkeypatch.setattr(github, "add_asset", lambda t, n, c: add(t, n.replace("+", "."), c))
    assert attach() == 9
    assert "GitHub stored" in capsys.readouterr().err


def test_a_token_without_permission_is_not_waited_for(attach, clock, monkeypatch, capsys):
    monkeypatch.setenv("GH_TOKEN", "wrong")
    assert attach() == 9
    assert "403" in capsys.readouterr().err
    assert clock.now == Clock.now


def test_outside_a_workflow_gh_gives_the_repository_and_the_token(attach, tmp_path, monkeypatch):
    for name in ("GH_TOKEN", "GITHUB_TOKEN", "GITHUB_REPOSITORY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert attach() == 9
    (tmp_path / "gh").write_text(f'#!/bin/sh\n[ "$1" = auth ] && echo {TOKEN} || echo {NAME}\n')
    (tmp_path / "gh").chmod(0o755)
    assert attach() == 0


@pytest.mark.parametrize("left", ["nothing", "starter", "uploaded"])
def test_a_server_error_is_retried_whatever_it_left(attach, github, monkeypatch, left):
    api, failed = github.api, []

    def failing_once(request):
        if request.query.get("name") != attach.wheel or failed:
            return api(request)
        failed.append(request)
        if left != "nothing":
            body = b"" if left == "starter" else request.body
            api(replace(request, body=body)).body["state"] = left
        return refusal(502, "Bad Gateway")

    monkeypatch.setattr(github, "api", failing_once)
    assert attach() == 0
    assert failed and github.files(TAG) == attach.files


def test_a_read_is_repeated_after_a_server_error_and_an_issue_is_not(github, monkeypatch, tmp_path):
    api, methods = github.api, []

    def failing(request):
        methods.append(request.method)
        answer = api(request)
        return refusal(502, "Bad Gateway") if len(methods) in (1, 4) else answer

    monkeypatch.setattr(github, "api", failing)
    (tmp_path / "f.json").write_text('{"findings": [{"id": "a", "title": "b", "body": "c"}]}')
    assert factory("release", "issues", tmp_path / "f.json") == 9
    assert methods == ["GET", "GET", "GET", "POST"]


def test_uploads_are_paced_so_that_no_limit_is_met(github, clock, tmp_path):
    release = assets._Release(TAG)
    for number in range(510):
        (tmp_path / str(number)).write_text("content")
        release.upload(tmp_path / str(number))
        if number == 314:  # a release of the whole matrix
            assert clock.now - Clock.now == 314
    assert github.refused == 0
    assert len(assets._Release(TAG).assets) == 510


@pytest.mark.parametrize(
    ("allowance", "used", "seconds", "most_refusals"),
    [("creations", 78, 60, 1), ("creations", 498, 3500, 6), ("requests", 998, 3600, 1)],
    ids=["429 with Retry-After", "403 with no header", "403 with a time of reset"],
)
def test_a_limit_that_another_run_used_up_is_waited_out(
    attach, github, clock, allowance, used, seconds, most_refusals
):
    getattr(github, allowance).extend([clock.now - (100 if used == 498 else 0)] * used)
    assert attach() == 0
    assert github.files(TAG) == attach.files
    assert 1 <= github.refused <= most_refusals
    assert seconds <= clock.now - Clock.now < seconds * 1.2


def test_it_gives_up_on_a_limit_that_never_ends(attach, github, monkeypatch, capsys):
    monkeypatch.setattr(github, "api", lambda request: refusal(429, "Too many"))
    assert attach() == 9
    assert "After 7 attempts" in capsys.readouterr().err


@pytest.fixture
def matrix(tmp_path, serve, write_matrix):
    return "--matrix", write_matrix(serve(tmp_path / "live"))


def test_deploy_starts_pages_on_the_default_branch_and_waits(attach, github, matrix, tmp_path):
    assert attach() == 0
    manifest = f"{github.url}/{NAME}/releases/download/{TAG}/manifest.json"
    deploy = ("release", "deploy", manifest, "--tag", TAG, "--minutes", 1, *matrix)
    started = []
    github.on_dispatch = lambda *arguments: started.append(arguments)
    make_build(tmp_path / "live", CELL, version="0.0.1")
    assert factory(*deploy) == 9
    assert started == [("pages.yml", {"ref": "main", "inputs": {"release": TAG}})]

    github.on_dispatch = lambda *_: shutil.copy(attach.site / "manifest.json", tmp_path / "live")
    assert factory(*deploy) == 0


def test_confirm_fails_until_the_live_manifest_is_the_new_one(attach, matrix, tmp_path, capsys):
    confirm = ("release", "confirm", attach.site, "--minutes", 1, *matrix)
    assert factory(*confirm) == 9
    assert "There is no manifest" in capsys.readouterr().err
    shutil.copytree(attach.site, tmp_path / "live")
    assert factory(*confirm) == 0
    assert factory("index", "--yank", CELL, "--reason", "x", "--out", attach.site, *matrix) == 0
    assert factory(*confirm) == 9
    assert "It serves another manifest" in capsys.readouterr().err


def test_each_finding_gets_one_issue_ever(github, tmp_path):
    def report(*names):
        findings = [{"id": name, "title": f"Add {name}", "body": "the edit"} for name in names]
        (tmp_path / "findings.json").write_text(json.dumps({"format": 1, "findings": findings}))
        assert factory("release", "issues", tmp_path / "findings.json") == 0
        return [issue["title"] for issue in github.issues[150:]]

    github.issues += [{"title": "A bug", "body": None, "state": "open"}] * 150
    assert report() == []
    assert report("torch-2.17") == report("torch-2.17") == ["Add torch-2.17"]
    assert github.issues[-1]["body"].startswith("the edit")
    github.issues[-1] |= {"title": "Declined", "state": "closed"}
    assert report("torch-2.17", "torch-2.1") == ["Declined", "Add torch-2.1"]
