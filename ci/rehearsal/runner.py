"""Run a workflow's job on this machine: its factory commands, as the workflow file spells them.

No other step is run. Artifacts need no passing on, as all of a run's jobs share one checkout.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rehearsal.stand_in_github import DEFAULT_BRANCH
from stylegan_factory.errors import FactoryError


@dataclass
class Pages:
    """GitHub Pages, with its flaw: it may drop a commit's second deployment, and say nothing."""

    folder: Path
    commits: set[str] = field(default_factory=set)

    def deploy(self, site: Path, commit: str, ref: str) -> None:
        if commit not in self.commits or ref == DEFAULT_BRANCH:
            shutil.rmtree(self.folder, ignore_errors=True)
            shutil.copytree(site, self.folder)
        self.commits.add(commit)


class Run:
    """One run of a workflow, in a fresh clone of `ref`."""

    def __init__(
        self,
        workflow: str,
        ref: str,
        repository: Path,
        checkout: Path,
        pages: Pages,
        machine: Mapping[str, str],
    ) -> None:
        self.ref, self.checkout, self.pages, self.machine = ref, checkout, pages, machine
        git(repository, "clone", "--quiet", "--branch", ref, ".", str(checkout))
        self.workflow = yaml.safe_load((checkout / ".github/workflows" / workflow).read_bytes())

    def job(self, name: str, extra: str = "", **values: str) -> dict[str, str]:
        """Gives the job's outputs. `extra` is added to its last command.

        `values` stand for the workflow's expressions. A step gets those that it declares.
        """
        job = self.workflow["jobs"][name]
        for folder in ("site", "assets"):
            shutil.rmtree(self.checkout / folder, ignore_errors=True)
        outputs = self.checkout / "outputs"
        outputs.write_text("")
        steps = list(self._expanded(job["steps"]))
        commands = [step for step in steps if step.get("run", "").startswith("python ci/factory ")]
        for step in steps:
            if step in commands:
                declared = [key for at in (self.workflow, job, step) for key in at.get("env", ())]
                variables = {key: values[key] for key in declared} | {"GITHUB_OUTPUT": str(outputs)}
                self._shell(f"{step['run']} {extra if step is commands[-1] else ''}", variables)
            elif step.get("uses", "").startswith("actions/deploy-pages@"):
                commit = git(self.checkout, "rev-parse", "HEAD")
                self.pages.deploy(self.checkout / "site", commit, self.ref)
        return dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    def _expanded(self, steps: list[Any]) -> Iterator[Any]:
        for step in steps:
            if step.get("uses", "").startswith("./"):
                action = yaml.safe_load((self.checkout / step["uses"] / "action.yml").read_bytes())
                yield from action["runs"]["steps"]
            else:
                yield step

    def _shell(self, command: str, variables: Mapping[str, str]) -> None:
        print(f"$ {command}", flush=True)
        script = shlex.quote(sys.executable) + command.removeprefix("python")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GH_", "GITHUB_"))}
        if status := subprocess.call(
            ["bash", "-eu", "-O", "nullglob", "-c", script],
            cwd=self.checkout,
            env={**inherited, **self.machine, **variables},
        ):
            raise FactoryError(f"The rehearsal failed: the command above ended with {status}.")


def git(folder: Path, *arguments: str) -> str:
    settings = (
        "user.name=rehearsal",
        "user.email=rehearsal@localhost",
        "advice.detachedHead=false",
    )
    options = [word for setting in settings for word in ("-c", setting)]
    return subprocess.check_output(["git", *options, *arguments], cwd=folder, text=True).strip()
