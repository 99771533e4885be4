"""The package's page on PyPI, and a release's notes."""

import re

import pytest
from release_kit import REPOSITORY

from stylegan_factory import project
from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.matrix.load import load
from stylegan_factory.publish.description import for_pypi, project_urls, release_notes

INDEX = "https://owner.github.example/stylegan-ops"
SAMPLE = """\
pip install -f <index-url>/

It is not on
PyPI. Until then:

```sh
build

it
```

[The
docs](./docs/a.md#b), ![chart](docs/c.svg), [here](#d), [there](https://e.example), `f[0](g)`
"""


def test_links_lead_to_the_versions_files():
    assert for_pypi(SAMPLE, REPOSITORY, INDEX, "1.0") == (
        f"pip install -f {INDEX}/\n\n[The\ndocs]({REPOSITORY}/blob/v1.0/docs/a.md#b), "
        f"![chart]({REPOSITORY}/raw/v1.0/docs/c.svg), "
        "[here](#d), [there](https://e.example), `f[0](g)`\n"
    )


def test_with_no_repository_no_link_is_dead():
    assert "\nThe\ndocs, chart, [here]" in for_pypi(SAMPLE, None, INDEX, "1.0")


def test_the_readme_makes_a_true_page_whose_links_and_chart_exist():
    readme = (project.ROOT / "README.md").read_text(encoding="utf-8")
    page = for_pypi(readme, REPOSITORY, INDEX, "1.0")
    assert not re.search(r"not on PyPI|is hosted yet|<index-url>", page)
    targets = re.findall(r"\]\((?!#)(.*?)[#)]", page) + re.findall(r'(?:src|href)="(.*?)"', page)
    assert all(target.startswith("https://") for target in targets)
    files = [found[1] for url in targets if (found := re.search(r"/v1\.0/(.*)", url))]
    assert any(file.endswith(".svg") for file in files)
    assert [file for file in files if not (project.ROOT / file).exists()] == []


@pytest.mark.parametrize(
    ("addresses", "homepage", "repository"),
    [
        ("", None, None),
        ("index-url: https://me.github.io/ops/", "https://me.github.io/ops/", "me/ops"),
        ("index-url: https://me.github.io", "https://me.github.io/", "me/me.github.io"),
        ("index-url: https://me.github.io.example/a", "https://me.github.io.example/a/", None),
        (
            "index-url: http://a.example\nrepository: https://github.com/b/c/",
            "http://a.example/",
            "b/c",
        ),
    ],
)
def test_the_package_s_links_follow_from_the_index(tmp_path, addresses, homepage, repository):
    (tmp_path / "m.yaml").write_text(f"universal: {{any: {{}}}}\n{addresses}")
    matrix = load(tmp_path / "m.yaml")
    urls = project_urls(matrix.index_url, matrix.repository)
    assert urls.get("Homepage") == homepage
    assert urls.get("Repository") == (repository and f"https://github.com/{repository}")


def test_the_notes_are_the_version_s_section(changelog, monkeypatch):
    changelog.write_bytes(
        b"# Changes\r\n## 1.0.1\r\nLater\r\n## 1.0 (May)\r\n\r\n### New\r\n- [a](b.md)\r\n"
        b"## 0.9\r\n\r\n## 0.8\r\nEarlier"
    )

    def notes(version):
        monkeypatch.setattr(project, "version", lambda: version)
        return release_notes(REPOSITORY)

    assert notes("1.0") == f"### New\n- [a]({REPOSITORY}/blob/v1.0/b.md)"
    assert (notes("1.0.1rc1"), notes("0.8")) == ("Later", "Earlier")
    for unwritten in ("0.9", "1.1"):
        with pytest.raises(ReleaseRefused, match=f"headed `## {unwritten}`"):
            notes(unwritten)
