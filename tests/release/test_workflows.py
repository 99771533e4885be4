"""The GitHub workflows, and the job lists that the factory gives them."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from release_kit import REPOSITORY, VERSION, conda_tools, factory, run

from stylegan_factory import project
from stylegan_factory.publish import deployment

GITHUB = project.ROOT / ".github"


def test_actionlint_passes():
    tools = conda_tools("actionlint 1.7.*", "shellcheck")
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    run(tools / "actionlint", *GITHUB.glob("workflows/*.yml"), env={"PATH": path}, cwd=project.ROOT)


def test_zizmor_passes():
    zizmor = Path(sys.executable).with_name("zizmor")
    run(zizmor, "--offline", "--persona", "pedantic", "--strict-collection", GITHUB)


def test_the_workflows_use_only_options_that_the_factory_has(capsys):
    text = "\n".join(path.read_text() for path in GITHUB.rglob("*.yml"))
    lines = re.findall(r"python ci/factory ((?:release )?\w+)(.*(?:\n +--.*)*)", text)
    assert {"plan", "build", "verify", "index", "publish", "outdated"} <= {
        command for command, _ in lines
    }
    for command, rest in lines:
        with pytest.raises(SystemExit):
            factory(*command.split(), "--help")
        known = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
        assert set(re.findall(r"--[a-z-]+", rest)) <= known


WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in GITHUB.glob("workflows/*")}


def uses(job):
    return [step.get("uses") for step in job["steps"]]


def test_runs_that_publish_queue_and_only_those_on_a_branch_deploy():
    deploying = {
        name: workflow["concurrency"]
        for name, workflow in WORKFLOWS.items()
        if any("./.github/actions/deploy" in uses(job) for job in workflow["jobs"].values())
    }
    turns = {"group": "site", "queue": "max"}
    assert deploying == {deployment.WORKFLOW: turns, "yank.yml": turns}
    release = WORKFLOWS["release.yml"]["concurrency"]
    # A release waits for the Pages workflow, so the two must not share a group.
    assert release["queue"] == "max" and "site" not in release["group"]


def test_every_build_runs_in_a_container_with_room_on_the_disk():
    assert WORKFLOWS["release.yml"]["env"]["ENGINE"] == "podman"
    builds = [
        (step["run"], uses(job)[:number])
        for workflow in WORKFLOWS.values()
        for job in workflow["jobs"].values()
        for number, step in enumerate(job["steps"])
        if "ci/factory build" in step.get("run", "")
    ]
    assert len(builds) == 3
    assert all("--engine" in run and "./.github/actions/make-room" in done for run, done in builds)
    assert "./.github/actions/make-room" in uses(WORKFLOWS["ci.yml"]["jobs"]["test"])


@pytest.fixture
def jobs(tmp_path, capsys):
    def jobs(only, *options):
        assert factory("plan", "--json", "--only", only) == 0
        plan = tmp_path / "plan.json"
        plan.write_text(capsys.readouterr().out)
        jobs.cells = json.loads(plan.read_text())["cells"]
        status = factory("release", "jobs", plan, *options)
        printed = capsys.readouterr()
        return printed.err if status else dict(x.split("=", 1) for x in printed.out.splitlines())

    return jobs


def test_every_cell_is_built_once_and_verified_once(jobs):
    outputs = jobs("*", "--tag", "")
    build, verify = (json.loads(outputs[name]) for name in ("build", "verify"))
    everything = sorted(cell["identifier"] for cell in jobs.cells)
    built = [outputs["universal"], *(job["only"] for job in build)]
    assert sorted(" ".join(built).split()) == everything
    assert sorted(" ".join(job["only"] for job in verify).split()) == everything
    assert len(build) == len({cell["cuda"] for cell in jobs.cells} - {None})
    assert all(job["runner"].startswith("windows") == ("win" in job["only"]) for job in verify)


def test_an_empty_stage_is_spelled_as_the_workflow_expects(jobs):
    assert jobs("universal-any")["build"] == "[]"
    assert jobs("pt112cu116-win_amd64")["universal"] == ""


def test_a_tag_must_be_this_version_and_this_code(
    jobs, tmp_path, monkeypatch, write_matrix, changelog
):
    root, tag = tmp_path / "checkout", f"v{VERSION}"
    (root / "csrc").mkdir(parents=True)
    (root / "VERSION").write_text(VERSION)
    (root / "csrc/kernel.cu").write_text("released")
    git = ("git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        run(*git, *command)
    monkeypatch.setattr(project, "ROOT", root)

    def release(tag, index_url="http://127.0.0.1", *options):
        return jobs("universal-any", "--tag", tag, "--matrix", write_matrix(index_url), *options)

    assert "does not match the package's version" in release("v99.0")
    assert "Push the tag first" in release(tag)
    run(*git, "tag", tag)
    assert "placeholder" in release(tag, "https://<index-url>")
    assert release(tag)["universal"] == "universal-any"
    pages, ours = "https://me.github.io/ops", "https://github.com/Me/ops"
    assert release(tag, pages, "--repository", ours)["build"] == "[]"
    assert f"`repository: {REPOSITORY}`" in release(tag, pages, "--repository", REPOSITORY)
    (root / "csrc/kernel.cu").write_text("changed")
    assert f"csrc/kernel.cu has changed since {tag}" in release(tag)
    changelog.unlink()
    assert f"says nothing of {VERSION}" in release(tag)
