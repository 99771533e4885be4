"""`ci/factory index`: what a release keeps, and what it refuses."""

import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from release_kit import VERSION, a_check, entry, factory, make_build, snapshot, wheels_linked

from stylegan_factory.index import site
from stylegan_factory.index.checks import write_report
from stylegan_factory.verify.server import serving

UNIVERSAL, CELL = "universal-linux_x86_64", "pt112cu116-linux_x86_64"
SIBLING, OTHER = "pt112cu113-linux_x86_64", "pt29cu130-linux_x86_64"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def live(tmp_path, serve):
    """The address of the published site, which is the folder `live`."""
    return serve(tmp_path / "live")


@pytest.fixture
def index(live, write_matrix):
    """Run the command. On success, replace the whole live site, as a deployment does."""

    def index(*arguments, waivers="{}"):
        status = factory("index", *arguments, "--matrix", write_matrix(live, waivers))
        if status == 0:
            shutil.rmtree("live", ignore_errors=True)
            Path("site").rename("live")
        else:
            assert not Path("site/manifest.json").exists()
        return status

    return index


def build(*cells, version="1.0", name=None, **options):
    return make_build(Path(name or version), *cells, version=version, **options)


def published():
    return {wheel.identifier for wheel in site.read(Path("live")).values()}


def test_two_releases_with_wheels_on_another_host(tmp_path, serve, live, index):
    host = serve(tmp_path / "host")
    for version, flags in (("1.0", ["--first-release"]), ("1.1", [])):
        where = ("--base-url", f"{host}/v{version}/", "--wheels", f"host/v{version}")
        assert index(build(UNIVERSAL, CELL, version=version), *where, *flags) == 0
        shutil.rmtree(version)
    assert not list(Path("live").rglob("*.whl*"))
    assert entry(Path("live"), CELL, "1.0").url.startswith(f"{host}/v1.0/stylegan_ops-1.0%2Bpt")
    assert [name.split("-")[1] for name in wheels_linked(live + "/")] == ["1.0", "1.1"]
    assert len(wheels_linked(live + "/pt112cu116/")) == 2

    assert factory("index", "--mirror", "--previous", live, "--out", "mirror") == 0
    shutil.rmtree("host")
    assert len(wheels_linked(serve(tmp_path / "mirror") + "/pt112cu116/")) == 2


def test_wheels_that_live_in_the_site_are_carried_into_the_next(live, index):
    assert index(build(CELL), "--first-release") == 0
    shutil.rmtree("1.0")
    assert index(build(CELL, version="1.1")) == 0
    assert len(wheels_linked(live + "/pt112cu116/")) == 2


def test_a_damaged_published_wheel_is_not_carried(index, capsys):
    assert index(build(CELL), "--first-release") == 0
    next(Path("live/wheels").glob("*.whl")).write_bytes(b"cut")
    assert index(build(CELL, version="1.1")) == 7
    assert "lacks the sha256" in capsys.readouterr().err


def test_no_previous_manifest_stops_a_release(index, capsys):
    assert index(build(CELL)) == 6
    assert "--first-release" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["<html>", "[]", '{"format": 2}', '{"format": 1, "project": "x"}'])
def test_first_release_does_not_excuse_a_bad_manifest(index, text):
    Path("live").mkdir()
    Path("live/manifest.json").write_text(text)
    assert index(build(CELL), "--first-release") == 6


def test_first_release_does_not_excuse_a_host_that_is_down(tmp_path, index, capsys):
    with serving(tmp_path) as stopped:
        pass
    assert index(build(CELL), "--first-release", "--previous", stopped) == 6
    assert "cannot be read" in capsys.readouterr().err


def test_a_forgotten_first_release_drops_nothing(index):
    assert index(build(CELL), "--first-release") == 0
    assert index(build(OTHER, version="1.1"), "--first-release") == 0
    assert published() == {CELL, OTHER}


def test_a_published_name_keeps_its_bytes_and_its_address(live, index, capsys):
    assert index(build(CELL), "--first-release", "--base-url", f"{live}/first") == 0
    before = snapshot(Path("live"))
    assert index("1.0", "--base-url", f"{live}/second") == 0
    assert snapshot(Path("live")) == before
    assert index(build(CELL, name="changed", files={"stylegan_ops/new.py": ""})) == 7
    assert "already published with other bytes" in capsys.readouterr().err


def test_an_output_folder_with_another_index_is_left_alone(live):
    before = snapshot(build(OTHER, name="precious"))
    arguments = ("--previous", live, "--first-release", "--out", "precious")
    assert factory("index", build(CELL), *arguments) == 7
    assert snapshot(Path("precious")) == before


def test_a_yank_outlasts_later_releases_until_undone(live, index, capsys):
    assert index(build(UNIVERSAL, "universal-any"), "--first-release") == 0
    assert index("--yank", "nothing*", "--reason", "x") == 2
    assert index("--yank", UNIVERSAL) == 7
    assert index("--yank", UNIVERSAL, "--reason", "<bad>") == 0
    assert "pip takes the pure wheel" in capsys.readouterr().err
    assert index("1.0", build(UNIVERSAL, version="1.1")) == 0
    assert (
        Path("live/simple/stylegan-ops/index.html").read_text().count('yanked="&lt;bad&gt;"') == 1
    )
    assert len(wheels_linked(live + "/")) == 3
    assert index("--unyank", "*-1.0-*") == 0
    assert "data-yanked" not in Path("live/index.html").read_text()


def record(folder, cell, check):
    site.add_checks(folder, {entry(folder, cell, "1.0").sha256: [check]})


def test_one_pass_releases_its_torch_minor_on_its_platform(index, capsys):
    windows = "pt112cu116-win_amd64"
    folder = build(CELL, SIBLING, OTHER, windows, verified=False)
    record(folder, CELL, a_check("1.12.1"))
    record(folder, OTHER, a_check("2.11.0"))  # a pass, but not beside its own torch
    assert index(folder, "--first-release") == 7
    error = capsys.readouterr().err
    assert OTHER in error and windows in error and SIBLING not in error
    assert index(folder, "--first-release", "--hold-back") == 0
    assert published() == {CELL, SIBLING}
    assert len(list(Path("live/wheels").glob("*.whl"))) == 2

    assert index(folder, "--hold-back", waivers='{"*-win_amd64": no runner}') == 0
    assert published() == {CELL, SIBLING, windows}
    assert entry(Path("live"), windows, "1.0").waiver == "no runner"
    assert "Waived: no runner" in Path("live/index.html").read_text()


def test_a_wheel_that_failed_is_held_whatever_else_passed(index):
    folder = build(CELL, SIBLING)
    record(folder, SIBLING, a_check("2.11.0", passed=False))
    assert index(folder, "--first-release", "--hold-back") == 0
    assert published() == {CELL}


def test_an_unverified_universal_wheel_stops_everything(index):
    unverified = build(UNIVERSAL, name="universal", verified=False)
    assert index(build(CELL), unverified, "--first-release", "--hold-back") == 7


def test_reports_count_only_for_the_very_file(index):
    folder = build(CELL, verified=False)
    write_report(Path("stale.json"), {"0" * 64: [a_check()]})
    write_report(Path("fresh.json"), {entry(folder, CELL, "1.0").sha256: [a_check()]})
    assert index(folder, "--first-release", "--report", "stale.json") == 6
    assert index(folder, "--first-release", "--report", "fresh.json") == 0
    assert entry(Path("live"), CELL, "1.0").checks == [a_check()]


def test_one_version_comes_from_one_source(index, capsys):
    build(CELL, OTHER, source="before")
    build(CELL, source="after", verified=False)
    assert index("1.0", "--first-release", "--hold-back") == 7
    error = capsys.readouterr().err
    assert f"source after: {CELL}" in error and f"source before: {OTHER}" in error

    assert index(build(OTHER, source="after"), build(CELL, source="after"), "--first-release") == 0
    assert index(build(SIBLING, name="later", source="edited")) == 7
    assert index(build(SIBLING, name="later", source="after")) == 0
    assert index(build(CELL, version="1.1", source="edited")) == 0


@pytest.mark.parametrize("other", ["0.0.1", "99.0"])
def test_wheels_of_another_version_are_left_out(index, capsys, other):
    build(OTHER, name="dist", version=other)
    build(CELL, name="dist", version=VERSION)
    assert index("--first-release") == 0
    assert f"left out the unreleased wheels of {other}" in capsys.readouterr().err
    assert published() == {CELL}


def test_old_wheels_alone_are_no_release(index, capsys):
    assert index(build(CELL, version="0.0.1"), "--first-release") == 7
    assert f"only wheels of 0.0.1, and VERSION is {VERSION}" in capsys.readouterr().err


def test_a_pure_wheel_without_the_others_is_warned_of(capsys):
    options = ("--first-release", "--previous", "none")
    assert factory("index", build(UNIVERSAL, "universal-any"), *options) == 0
    error = capsys.readouterr().err
    assert "no universal wheel for win_amd64" in error and "linux_x86_64" not in error


def yanks(folder):
    return {w.identifier: w.yanked for w in site.read(Path(folder)).values() if w.yanked}


def yank_in_place(cell, previous):
    return factory(
        "index", "--previous", previous, "--out", "live", "--yank", cell, "--reason", "x"
    )


@pytest.mark.parametrize("previous", ["live", "copy"])
def test_yanks_at_once_are_all_kept(index, previous):
    cells = [UNIVERSAL, CELL, SIBLING, OTHER]
    assert index(build(*cells), "--first-release") == 0
    shutil.copytree("live", "copy")
    with ProcessPoolExecutor(4) as pool:
        assert list(pool.map(yank_in_place, cells, [previous] * 4)) == [0] * 4
    assert set(yanks("live")) == set(cells)


def test_a_stale_previous_undoes_nothing(index, capsys):
    assert index(build(CELL, SIBLING), "--first-release", "--yank", SIBLING, "--reason", "x") == 0
    shutil.copytree("live", "stale")
    assert index("--yank", CELL, "--reason", "y", "--unyank", SIBLING) == 0
    record(Path("live"), CELL, a_check("2.11.0"))
    stale = ("--previous", "stale", "--out", "live")

    assert factory("index", build(OTHER, version="1.1"), *stale) == 0
    assert "stays yanked" in capsys.readouterr().err
    assert yanks("live") == {CELL: "y"}
    assert len(entry(Path("live"), CELL, "1.0").checks) == 2

    before = snapshot(Path("live"))
    other_bytes = build(OTHER, version="1.1", files={"stylegan_ops/new.py": ""})
    assert factory("index", other_bytes, *stale) == 7
    assert factory("index", build(OTHER, version="1.2"), *stale) == 7
    assert snapshot(Path("live")) == before


def test_the_folder_to_upload_from_keeps_its_bytes(live, index):
    where = ("--first-release", "--base-url", f"{live}/files", "--wheels", "host")
    assert index(build(CELL), *where) == 0
    shutil.rmtree("live")
    before = snapshot(Path("host"))
    assert index(build(CELL, files={"stylegan_ops/new.py": ""}), *where) == 7
    assert snapshot(Path("host")) == before


def test_merging_a_release_keeps_what_happened_since_it_was_made(live, index):
    assert index(build(CELL, SIBLING), "--first-release", "--yank", SIBLING, "--reason", "x") == 0
    options = ("--previous", live, "--base-url", f"{live}/v1.1", "--out", "release")
    assert factory("index", build(OTHER, version="1.1"), *options) == 0
    assert index("--yank", CELL, "--reason", "y", "--unyank", SIBLING) == 0
    assert index("--merge", "release/manifest.json") == 0
    assert (published(), yanks("live")) == ({CELL, SIBLING, OTHER}, {CELL: "y"})
    assert index("--merge", build(UNIVERSAL, version="1.2")) == 7
