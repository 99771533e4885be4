"""The folder that `build` writes."""

import json
import re
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest
from release_kit import (
    CELLS,
    VERSION,
    a_check,
    entry,
    factory,
    make_build,
    make_wheel,
    snapshot,
    wheels_linked,
)

from stylegan_factory.builder import Builder
from stylegan_factory.errors import FactoryError, ReleaseRefused
from stylegan_factory.index import site
from stylegan_factory.index.checks import Gpu, merged

CELL = "pt112cu116-linux_x86_64"


def test_each_page_and_its_twin_link_one_tag(tmp_path, serve):
    cells = ["universal-any", "universal-win_amd64", CELL, "pt112cu116.slim-linux_x86_64"]
    out = make_build(tmp_path / "dist", *cells)
    url = serve(tmp_path) + "/dist"
    for page, linked in {
        "": cells[:2],
        "pt112cu116/": [CELL],
        "pt112cu116.slim/": cells[3:],
    }.items():
        expected = sorted(entry(out, cell).file for cell in linked)
        assert wheels_linked(f"{url}/{page}") == expected
        assert wheels_linked(f"{url}/{page}simple/stylegan-ops/") == expected
        assert 'href="stylegan-ops/"' in (out / page / "simple/index.html").read_text()
    assert "%2Bpt112cu116" in (out / "pt112cu116/index.html").read_text()
    assert not list(out.glob("*.whl"))


def test_the_manifest_describes_the_file(tmp_path):
    out = make_build(tmp_path / "dist", CELL, verified=False)
    data = json.loads((out / "manifest.json").read_text())
    (wheel,) = data["wheels"]
    assert data["format"] == 1
    assert wheel["size"] == (out / "wheels" / wheel["file"]).stat().st_size
    assert wheel["version"] == f"{VERSION}+pt112cu116"
    assert (wheel["torch"], wheel["cuda"]) == ("1.12", "11.6")
    assert wheel["images"] == ["sm_86", "compute_86"]
    assert (wheel["audited"], wheel["checks"]) == (True, [])


def test_checks_last_exactly_as_long_as_the_bytes(tmp_path, serve):
    out = make_build(tmp_path / "dist", CELL)
    before = snapshot(out)
    make_build(out, CELL, verified=False)
    assert snapshot(out) == before
    make_build(out, CELL, verified=False, files={"stylegan_ops/new.py": ""})
    assert entry(out, CELL).checks == []
    assert len(wheels_linked(serve(out) + "/pt112cu116/")) == 1


def test_a_deleted_wheel_leaves_the_index(tmp_path):
    out = make_build(tmp_path / "dist", CELL)
    (out / "wheels" / entry(out, CELL).file).unlink()
    make_build(out, "universal-any")
    assert [wheel.tag for wheel in site.read(out).values()] == ["universal"]
    assert not list((out / "pt112cu116").rglob("*.html"))


def test_a_full_disk_leaves_a_whole_site(tmp_path, serve, monkeypatch):
    out = make_build(tmp_path / "dist", "universal-any", CELL)

    def cut(source, target):
        target.write_bytes(source.read_bytes()[:100])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(shutil, "copyfile", cut)
        make_build(out, "universal-any", files={"stylegan_ops/new.py": ""})
    url = serve(out)
    assert wheels_linked(url + "/") == []
    assert len(wheels_linked(url + "/pt112cu116/")) == 1
    assert not list(out.rglob("*.partial"))
    make_build(out, "universal-any", files={"stylegan_ops/new.py": ""})
    assert len(wheels_linked(url + "/")) == 1


def test_runs_at_once_lose_nothing(tmp_path):
    cells = [f"{tag}-{platform}" for tag in CELLS for platform in ("linux_x86_64", "win_amd64")]
    batches = [[make_wheel(tmp_path / "staging", cell)] for cell in cells]
    with ProcessPoolExecutor(4) as pool:
        list(pool.map(site.add_wheels, [tmp_path / "dist"] * len(cells), batches))
    assert {wheel.identifier for wheel in site.read(tmp_path / "dist").values()} == set(cells)


def test_the_manifest_says_what_built_each_wheel_and_from_which_source(tmp_path):
    out = make_build(tmp_path / "dist", CELL, source="abc")
    wheel = make_wheel(tmp_path / "again", CELL, source="abc")
    site.add_wheels(
        out, [wheel], {wheel: Builder("podman", "cuda:11", "sha256:1", "cuda@sha256:2")}
    )
    (listed,) = json.loads((out / "manifest.json").read_text())["wheels"]
    assert listed["builder"] == {
        "engine": "podman",
        "image": "cuda:11",
        "image_id": "sha256:1",
        "image_digest": "cuda@sha256:2",
    }
    assert (listed["source"], len(listed["checks"])) == ("abc", 1)


def test_a_site_in_a_subfolder_is_left_alone(tmp_path):
    nightly = make_build(tmp_path / "pub/nightly", CELL, "universal-any")
    before = snapshot(nightly)
    make_build(tmp_path / "pub", CELL)
    assert snapshot(nightly) == before


@pytest.mark.parametrize("name", ["pt112cu116", "simple"])
def test_a_site_in_a_subfolder_that_we_need_stops_the_build(tmp_path, name):
    make_build(tmp_path / "pub" / name, "universal-any")
    before = snapshot(tmp_path / "pub")
    with pytest.raises(ReleaseRefused, match="not a page of this index"):
        make_build(tmp_path / "pub", CELL)
    assert snapshot(tmp_path / "pub") == before


@pytest.mark.parametrize("command", ["build", "index"])
@pytest.mark.parametrize(
    "name", ["index.html", "pt112cu116/index.html", "simple/index.html", "manifest.json", "wheel"]
)
def test_a_users_file_is_never_overwritten(tmp_path, command, name):
    built, out = make_build(tmp_path / "dist", CELL), tmp_path / "pub"
    mine = out / (f"wheels/{entry(built, CELL).file}" if name == "wheel" else name)
    mine.parent.mkdir(parents=True)
    mine.write_text("<title>Mine</title>")
    before = snapshot(out)
    if command == "build":
        with pytest.raises(FactoryError, match=re.escape(mine.name)):
            make_build(out, CELL)
    else:
        options = ("--first-release", "--previous", tmp_path / "none")
        assert factory("index", built, "--out", out, *options) in (6, 7)
    assert snapshot(out) == before


def test_a_page_that_a_user_replaced_is_not_deleted(tmp_path):
    out = make_build(tmp_path / "dist", CELL)
    (out / "pt112cu116/index.html").write_text("mine")
    (out / "wheels" / entry(out, CELL).file).unlink()
    make_build(out, "universal-any")
    assert list(snapshot(out / "pt112cu116").values()) == [b"mine"]


def test_build_stays_out_of_a_released_site(tmp_path):
    built, out = make_build(tmp_path / "dist", CELL), tmp_path / "site"
    assert factory("index", built, "--out", out, "--previous", out, "--first-release") == 0
    before = snapshot(out)
    site.require_buildable(built)
    with pytest.raises(ReleaseRefused, match="is a released site"):
        site.require_buildable(out)
    with pytest.raises(ReleaseRefused, match="is a released site"):
        make_build(out, CELL, files={"stylegan_ops/new.py": ""})
    assert snapshot(out) == before


def test_a_later_check_replaces_only_what_it_repeats():
    h100 = a_check(gpus=[Gpu("H100", 90, "13.0", ["bias_act.sm_90.cubin"])])
    failed, other = a_check(passed=False), a_check("2.9.1")
    assert merged([failed, other], [h100]) == [other, h100]
    assert merged([h100], [failed]) == [h100, failed]
    assert (
        h100.summary()
        == "CPU and H100 (sm_90.cubin) beside torch 1.12.1 (CPU build) on Python 3.7.16"
    )
