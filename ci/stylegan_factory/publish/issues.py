"""Open an issue for each finding of `ci/factory outdated` that has never had one."""

import json
from pathlib import Path

from stylegan_factory.errors import BadManifest
from stylegan_factory.publish import github


def open_new(findings: Path) -> None:
    """A closed issue counts too: closing one is how a maintainer declines a finding."""
    try:
        issues = {
            f"<!-- outdated: {finding['id']} -->": (finding["title"], finding["body"])
            for finding in json.loads(findings.read_bytes())["findings"]
        }
    except (ValueError, KeyError, TypeError) as error:
        raise BadManifest(
            f"{findings} is not a list of findings: {error!r}",
            "Write one with `ci/factory outdated --json`.",
        ) from error
    repository = github.repository()
    with github.asking("list the issues"):  # The mark is in the body, since people edit titles.
        bodies = "\n".join(issue.body or "" for issue in repository.get_issues(state="all"))
    new = {mark: issue for mark, issue in issues.items() if mark not in bodies}
    for mark, (title, body) in new.items():
        with github.asking("open an issue"):
            opened = repository.create_issue(title, f"{body}\n\n{mark}")
        print(f"Opened {opened.html_url}: {title}", flush=True)
    print(f"{len(issues)} findings, of which {len(new)} are new.")
