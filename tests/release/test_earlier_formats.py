"""An index, a manifest and a report that version 0.1.0 wrote are carried forward whole.

The factory of that version (commit 153af89) wrote `written_by_0.1.0/`, from release_kit's wheels.
Its site holds two releases, one of them on another host, with a yank, a waiver and a GPU's check.
"""

import json
import shutil
from pathlib import Path

import pytest
from pypi_simple import RepositoryPage
from release_kit import entry, factory, make_build, snapshot

from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.index import site
from stylegan_factory.index.checks import read_reports

EARLIER = Path(__file__).with_name("written_by_0.1.0")
CELL = "pt112cu116-linux_x86_64"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(EARLIER / "site", tmp_path / "old")


def listed(folder):
    return json.loads((folder / "manifest.json").read_text())["wheels"]


def files_linked(page):
    links = RepositoryPage.from_html(page.read_text()).links
    return {(link.url, link.attrs.get("data-yanked")) for link in links if ".whl" in link.url}


@pytest.mark.parametrize("route", ["in place", "from its address"])
def test_a_release_on_top_of_it_keeps_every_entry_file_and_link(tmp_path, old, serve, route):
    out, previous = (old, old) if route == "in place" else (tmp_path / "new", serve(old))
    build = make_build(tmp_path / "dist", "universal-linux_x86_64", CELL, version="1.0")
    assert factory("index", build, "--previous", previous, "--out", out) == 0

    now = {wheel["file"]: wheel for wheel in listed(out)}
    assert len(now) == 8
    for wheel in listed(EARLIER / "site"):
        assert {key: now[wheel["file"]][key] for key in wheel} == wheel
        assert now[wheel["file"]]["uploaded"] and now[wheel["file"]]["source"] is None
    assert snapshot(EARLIER / "site/wheels").items() < snapshot(out / "wheels").items()
    pages = [page.relative_to(EARLIER / "site") for page in EARLIER.rglob("*.html")]
    assert len(pages) == 6
    for page in pages:
        assert files_linked(EARLIER / "site" / page) <= files_linked(out / page)


def test_its_yank_can_be_undone(old):
    assert factory("index", "--previous", old, "--out", old, "--unyank", "*-0.0.9+*") == 0
    assert not any(wheel["yanked"] for wheel in listed(old))


def test_its_report_is_read(old):
    wheel = entry(old, CELL, "0.1.0")
    assert read_reports([EARLIER / "report.json"], {wheel.sha256}) == {
        wheel.sha256: wheel.checks[1:]
    }


def test_new_code_adds_no_cell_to_its_release(tmp_path, old, monkeypatch, capsys):
    monkeypatch.setattr("stylegan_factory.project.version", lambda: "0.1.0")
    build = make_build(tmp_path / "dist", "pt29cu130-linux_x86_64", version="0.1.0")
    assert factory("index", build, "--previous", old, "--out", old) == 7
    assert "source not recorded" in capsys.readouterr().err


def test_build_replaces_its_wheels_only_where_they_cannot_have_been_released(old):
    def rebuild():
        make_build(old, CELL, version="0.1.0", files={"stylegan_ops/new.py": ""})

    def keep(wheels):
        document = {"format": 1, "project": "stylegan-ops", "wheels": wheels}
        (old / "manifest.json").write_text(json.dumps(document))

    with pytest.raises(ReleaseRefused, match="is a released site"):
        rebuild()
    plain = [w for w in listed(old) if w["url"].startswith("wheels/") and not w["waiver"]]
    keep(plain)
    with pytest.raises(ReleaseRefused, match="may be a released site"):
        rebuild()
    keep([{**wheel, "checks": []} for wheel in plain])
    rebuild()
    assert len(site.read(old)) == 3 and entry(old, CELL, "0.1.0").source
