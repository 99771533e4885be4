"""Whatever is cut, zeroed or deleted in the cache is made again, and never reaches a wheel."""

import os

import pytest
from factory_kit import steps

from stylegan_factory import seal, store
from stylegan_factory.toolchains import zig

CELL = ("--only", "pt20cu118-linux_x86_64")


def zero(path):
    """As a failing disk does it: the size and the time stay."""
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size // 2)
        file.write(bytes(min(4096, status.st_size // 2)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def delete(path):
    path.unlink()


def one(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


@pytest.mark.parametrize("victim", ["inner/file", seal.NAME])
@pytest.mark.parametrize("harm", [zero, cut, delete])
def test_a_damaged_result_is_made_again_and_a_whole_one_is_not(tmp_path, harm, victim):
    made = []

    def make(result, scratch):
        (result / "inner").mkdir()
        made.append((result / "inner/file").write_text("content"))

    cached = tmp_path / "cached"
    store.produce(cached, make)
    store.produce(cached, make)
    harm(cached / victim)
    assert len(made) == 1 and victim in seal.damage(cached)
    store.produce(cached, make)
    assert len(made) == 2 and (cached / "inner/file").read_text() == "content"


def test_the_quick_check_reads_what_has_another_time(tmp_path):
    (tmp_path / "file").write_text("content")
    seal.write(tmp_path)
    os.utime(tmp_path / "file", (1, 1))
    assert seal.damage(tmp_path, quick=True) is None
    zero(tmp_path / "file")
    assert seal.damage(tmp_path, quick=True) == "file has changed"


@pytest.mark.slow
def test_damaged_compiles_and_wheels_are_made_again(warm, built):
    good = built.wheel("*cu118*x86_64")
    zero(one(warm.cache, "images/scale-11.8-sm_86-*/*.cubin"))
    delete(one(warm.cache, "images/shift-11.8-sm_86-*/*.ptx"))
    zero(one(warm.cache, "host/libstylegan_ops.so-linux_x86_64-*/*.so"))
    cut(one(warm.cache, "host/scale.cpu.o-linux_x86_64-*/*.o"))
    output = warm.build(*CELL)
    assert sorted(steps(output)) == [
        "build and audit pt20cu118-linux_x86_64",
        "compile scale for sm_86 with CUDA 11.8",
        "compile scale/cpu.cpp for linux_x86_64",
        "compile shift for sm_86 with CUDA 11.8",
        "link libstylegan_ops.so for linux_x86_64",
    ]
    assert "is damaged, and is made again: scale.sm_86.cubin has changed" in output
    assert warm.wheels() == {good.name: good.read_bytes()}

    cut(one(warm.cache, "wheels/*/*/*.whl"))
    assert steps(warm.build(*CELL)) == ["build and audit pt20cu118-linux_x86_64"]
    assert warm.wheels() == {good.name: good.read_bytes()}


@pytest.mark.slow
def test_zig_s_runtime_is_sealed_after_a_link(built):
    runtime = zig.runtimes() / f"{zig.toolchain().folder.name}-linux_x86_64"
    with store.lent(runtime):
        assert list(runtime.rglob("libcompiler_rt.a"))
        assert "libcompiler_rt.a" in (runtime / seal.NAME).read_text()


def test_a_lent_folder_is_emptied_after_damage_only(tmp_path):
    folder = tmp_path / "runtime"
    with store.lent(folder):
        (folder / "library").write_text("content")
    with store.lent(folder):
        assert (folder / "library").exists()
    zero(folder / "library")
    with store.lent(folder):
        assert list(folder.iterdir()) == []
