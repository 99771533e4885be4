"""The package's page on PyPI."""

import re

from release_kit import REPOSITORY

from stylegan_factory import project
from stylegan_factory.publish.description import for_pypi

PYPROJECT = f'[project.urls]\nRepository = "{REPOSITORY}/"'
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
    assert for_pypi(SAMPLE, PYPROJECT, INDEX, "1.0") == (
        f"pip install -f {INDEX}/\n\n[The\ndocs]({REPOSITORY}/blob/v1.0/docs/a.md#b), "
        f"![chart]({REPOSITORY}/raw/v1.0/docs/c.svg), "
        "[here](#d), [there](https://e.example), `f[0](g)`\n"
    )


def test_with_no_repository_no_link_is_dead():
    assert "\nThe\ndocs, chart, [here]" in for_pypi(SAMPLE, "", INDEX, "1.0")


def test_the_readme_makes_a_true_page_whose_links_and_chart_exist():
    readme = (project.ROOT / "README.md").read_text(encoding="utf-8")
    page = for_pypi(readme, PYPROJECT, INDEX, "1.0")
    assert not re.search(r"not on PyPI|is hosted yet|<index-url>", page)
    targets = re.findall(r"\]\((?!#)(.*?)[#)]", page) + re.findall(r'(?:src|href)="(.*?)"', page)
    assert all(target.startswith("https://") for target in targets)
    files = [found[1] for url in targets if (found := re.search(r"/v1\.0/(.*)", url))]
    assert any(file.endswith(".svg") for file in files)
    assert [file for file in files if not (project.ROOT / file).exists()] == []
