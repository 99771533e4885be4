"""The folder that `build` writes."""

import json
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest
from release_kit import (
    CELLS,
    VERSION,
    a_check,
    entry,
    make_build,
    make_wheel,
    snapshot,
    wheels_linked,
)

from stylegan_factory.errors import BadManifest
from stylegan_factory.index import manifest, site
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


@pytest.mark.parametrize(
    "change",
    [
        {"file": "../stylegan_ops-1-py3-none-any.whl"},
        {"tag": "../elsewhere"},
        {"url": "javascript:alert(1)"},
        {"url": "../../secret"},
        {"sha256": "short"},
        {"checks": [{"passed": "yes"}]},
    ],
)
def test_a_manifest_that_could_misplace_a_file_is_refused(tmp_path, change):
    data = json.loads((make_build(tmp_path / "dist", CELL) / "manifest.json").read_text())
    data["wheels"][0].update(change)
    with pytest.raises(BadManifest, match="origin is not a manifest"):
        manifest.loads(json.dumps(data).encode(), "origin")


def test_a_later_check_replaces_only_what_it_repeats():
    h100 = a_check(gpus=[Gpu("H100", 90, "13.0", ["bias_act.sm_90.cubin"])])
    failed, other = a_check(passed=False), a_check("2.9.1")
    assert merged([failed, other], [h100]) == [other, h100]
    assert merged([h100], [failed]) == [h100, failed]
    assert (
        h100.summary()
        == "CPU and H100 (sm_90.cubin) beside torch 1.12.1 (CPU build) on Python 3.7.16"
    )
