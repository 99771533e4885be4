"""Turn the output of `plan --json` into the jobs of the release workflow."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from typing import TypedDict

from stylegan_factory import project
from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.matrix.load import Matrix
from stylegan_factory.publish import description

RUNNERS = {
    "linux_x86_64": "ubuntu-24.04",
    "linux_aarch64": "ubuntu-24.04-arm",
    "win_amd64": "windows-2025",
    "any": "ubuntu-24.04",
}
MOST_JOBS = 256  # GitHub's limit for one matrix


class PlannedCell(TypedDict):
    identifier: str
    platform: str
    torch: str | None
    cuda: str | None


def fan_out(cells: Sequence[PlannedCell]) -> dict[str, str]:
    """The workflow's outputs: a build job per CUDA version, the universal job's cells, and a
    verify job per torch minor and platform. Each job's `only` is the value for that option."""
    build: dict[str, list[str]] = defaultdict(list)
    verify: dict[tuple[str, str], list[str]] = defaultdict(list)
    for cell in cells:
        build[f"cuda{cell['cuda']}" if cell["cuda"] else "universal"].append(cell["identifier"])
        torch = f"torch{cell['torch']}" if cell["torch"] else "universal"
        verify[torch, cell["platform"]].append(cell["identifier"])
    if len(verify) > MOST_JOBS:
        raise ReleaseRefused(
            f"These cells need {len(verify)} verify jobs, and GitHub allows {MOST_JOBS}.",
            "Release a selection, then add the other cells to that release.",
        )
    universal = " ".join(build.pop("universal", []))
    builds = [{"name": name, "only": " ".join(only)} for name, only in build.items()]
    verifies = [
        {"name": f"{torch}-{platform}", "runner": RUNNERS[platform], "only": " ".join(only)}
        for (torch, platform), only in verify.items()
    ]
    return {"build": json.dumps(builds), "universal": universal, "verify": json.dumps(verifies)}


def require_releasable(tag: str, matrix: Matrix, repository: str | None) -> None:
    """Refuse at the start what would otherwise go wrong after an hour of building."""
    require_version(tag)
    if "<" in matrix.index_url:
        raise ReleaseRefused(
            f"index-url in matrix.yaml is still the placeholder {matrix.index_url}.",
            "Every wheel prints it in its remedies. Set it to the address of the Pages site.",
        )
    if repository and (matrix.repository or "").lower() != repository.lower():
        raise ReleaseRefused(
            f"The links lead to {matrix.repository or 'no repository'}, and this is {repository}.",
            "PyPI's page, its chart and the front page use them. "
            f"Set `repository: {repository}` in matrix.yaml.",
        )
    description.release_notes(matrix.repository)
    git = ["git", "-C", str(project.ROOT), "diff", "--name-only", f"refs/tags/{tag}", "--"]
    done = subprocess.run([*git, *project.SOURCES], capture_output=True, text=True)
    if done.returncode:
        raise ReleaseRefused(
            f"This checkout cannot be compared with the tag {tag}: {done.stderr.strip()}",
            "Push the tag first, and fetch the tags.",
        )
    if changed := done.stdout.splitlines():
        raise ReleaseRefused(
            f"{changed[0]} has changed since {tag}, so these wheels would not be that release.",
            "Run from a branch made at the tag that changes only the matrix and the factory.",
        )


def require_version(tag: str) -> None:
    if tag != f"v{project.version()}":
        raise ReleaseRefused(
            f"The tag {tag} does not match the package's version, {project.version()}.",
            f"Tag this commit v{project.version()}, or change the file VERSION and tag that.",
        )
