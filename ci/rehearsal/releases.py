"""An earlier release, a yank and the release of this version, then an install of each wheel."""

import json
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rehearsal import small_image, stand_in_github
from rehearsal.runner import Pages, Run, git
from rehearsal.stand_in_github import DEFAULT_BRANCH, NAME, TOKEN
from stylegan_factory import project
from stylegan_factory.cell import PURE
from stylegan_factory.errors import FactoryError
from stylegan_factory.index import previous
from stylegan_factory.index.manifest import PROJECT, UNIVERSAL
from stylegan_factory.publish.description import CHANGELOG, release_notes
from stylegan_factory.verify.check import check, show
from stylegan_factory.verify.interpreter import Interpreter, existing
from stylegan_factory.verify.server import serving

VERSIONS = ("0.0.1", project.version())
YANKED, REASON = "stylegan_ops-0.0.1+pt*", "a rehearsal"

# All wheels share one device image for each operator, which the default build also needs.
MATRIX = """\
index-url: {index_url}
repository: {repository}
torch: {{{torch}: [11.6]}}
arch: [one]
arch-lists: {{one: "5.0"}}
platform: [linux_x86_64]
universal: {{linux_x86_64: {{11.6: 5.0}}, any: {{}}}}
containers: {{"*": {image}}}
"""


def rehearse(python: str, engine: str) -> int:
    release_notes(None)  # Without them, the second release would be refused minutes from now.
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rehearsal-")))
        image, settings = "unused", dict[str, str]()
        if engine != "host":
            image, settings = stack.enter_context(small_image.imported(scratch))
        github = stack.enter_context(stand_in_github.running(stand_in_github.StandInGitHub()))
        index_url = stack.enter_context(serving(scratch / "pages"))
        rehearsal = _Rehearsal(scratch, github, index_url, existing(python), engine, settings)

        rehearsal.set_up(image)
        rehearsal.release(VERSIONS[0])
        yank = {"VERB": "yank", "FILES": YANKED, "REASON": REASON}
        rehearsal.run("yank.yml", DEFAULT_BRANCH).job("pages", **yank)
        rehearsal.release(VERSIONS[1])
        findings = rehearsal.examine(None if engine == "host" else image)

    for claim, holds in findings.items():
        print(f"{'ok' if holds else 'FAILED':7}{claim}")
    if not all(findings.values()):
        raise FactoryError("The rehearsal failed: see above.")
    print("The rehearsal passed.")
    return 0


class _Rehearsal:
    def __init__(
        self,
        scratch: Path,
        github: stand_in_github.StandInGitHub,
        index_url: str,
        python: Interpreter,
        engine: str,
        engine_settings: Mapping[str, str],
    ) -> None:
        self.scratch, self.github, self.index_url = scratch, github, index_url
        self.python, self.engine = python, engine
        self.repository = scratch / "repository"
        self.pages = Pages(scratch / "pages")
        self.machine = {**engine_settings, **github.variables}
        self.dispatched: list[threading.Thread] = []
        self.deployed = 0
        github.on_dispatch = self._dispatch

    def set_up(self, image: str) -> None:
        """The one-time set-up of docs/releasing.md, in a clone of the committed code."""
        git(project.ROOT, "clone", "--quiet", ".", str(self.repository))
        git(self.repository, "checkout", "--quiet", "-B", DEFAULT_BRANCH)
        ask = "import torch; print(*torch.__version__.split('.')[:2], sep='.')"
        torch = subprocess.check_output([self.python.python, "-c", ask], text=True).strip()
        matrix = MATRIX.format(
            index_url=self.index_url,
            repository=f"{self.github.url}/{NAME}",
            torch=torch,
            image=image,
        )
        (self.repository / "matrix.yaml").write_text(matrix)
        with (self.repository / CHANGELOG).open("a") as changelog:
            changelog.write(f"\n## {VERSIONS[0]}\n\nAn earlier release.\n")

    def run(self, workflow: str, ref: str) -> Run:
        checkout = Path(tempfile.mkdtemp(dir=self.scratch))
        return Run(workflow, ref, self.repository, checkout, self.pages, self.machine)

    def release(self, version: str) -> None:
        tag = f"v{version}"
        (self.repository / "VERSION").write_text(f"{version}\n")
        git(self.repository, "commit", "--quiet", "--all", "--message", tag)
        git(self.repository, "tag", tag)
        self.github.tags.add(tag)
        # As after a yank from this commit: Pages would now drop a deployment from the tag.
        self.pages.commits.add(git(self.repository, "rev-parse", "HEAD"))

        run = self.run("release.yml", tag)
        values = {"TAG": tag, "ENGINE": self.engine, "GH_TOKEN": TOKEN, "FIRST": _first(tag)}
        jobs = run.job("plan", ONLY="*", **values)
        for job in json.loads(jobs["build"]):
            run.job("build", NAME=job["name"], ONLY=job["only"], **values)
        run.job("universal", ONLY=jobs["universal"], **values)
        beside = f"--python {shlex.quote(str(self.python.python))}"
        for job in json.loads(jobs["verify"]):
            run.job("verify", beside, NAME=job["name"], ONLY=job["only"], **values)

        if version == VERSIONS[-1]:  # Another run has just used up most of the minute's limit.
            self.github.creations += [self.github.clock()] * 78
        run.job("attach", **values)
        run.job("pages", "--minutes 3", **values)
        self.dispatched.pop().join()
        run.job("pypi", f"--dry-run --repository-url {self.github.url}/pypi", **values)

    def _dispatch(self, workflow: str, fields: Mapping[str, Any]) -> None:
        tag = fields["inputs"]["release"]

        def work() -> None:
            self.run(workflow, fields["ref"]).job("pages", TAG=tag, FIRST=_first(tag))
            self.deployed += 1

        self.dispatched.append(threading.Thread(target=work, daemon=True))
        self.dispatched[-1].start()

    def examine(self, image: str | None) -> dict[str, bool]:
        """What must be true of the live site, and whether it is."""
        live = previous.read(self.index_url)
        wheels = list(live.manifest.values())
        links = f"{self.github.url}/{NAME}"
        findings = {
            "both releases are live, with three wheels each": (
                [wheel.release for wheel in wheels] == sorted(VERSIONS * 3)
            ),
            "both runs of the Pages workflow saw their site live": self.deployed == len(VERSIONS),
            "the yank outlasted the second release": all(
                wheel.yanked == (REASON if wheel.matches([YANKED]) else None) for wheel in wheels
            ),
            f"the manifest says that {self.engine} built each wheel": all(
                w.builder and (w.builder.engine, w.builder.image) == (self.engine, image)
                for w in wheels
            ),
            "and in which image, by its digest": all(
                w.builder and bool(w.builder.image_digest) == bool(image) for w in wheels
            ),
            "each wheel links the repository": {wheel.repository for wheel in wheels} == {links},
            "the release's description is its section of the changelog": (
                self.github.releases[f"v{VERSIONS[-1]}"]["body"] == release_notes(links)
            ),
            "a rate limit was met, and waited out": self.github.refused > 0,
        }
        for wheel in wheels:
            if wheel.platform != PURE:
                live.fetch(wheel, self.scratch / "wheels")
                page = f"{self.index_url}/{'' if wheel.tag == UNIVERSAL else wheel.tag}"
                request = [f"{PROJECT}=={wheel.version}", "-f", page]
                result = check(self.scratch / "wheels" / wheel.file, request, self.python)
                show(wheel.version, result)
                findings[f"{wheel.version} installs from its page and runs"] = result.passed
        return findings


def _first(tag: str) -> str:
    return "yes" if tag == f"v{VERSIONS[0]}" else ""
