"""Each check of `ci/factory audit`, on a wheel that was broken for it."""

import base64
import hashlib
import json
import zipfile

import pytest

from stylegan_factory import project
from stylegan_factory.audit.checks import audit
from stylegan_factory.cell import Cell, Target
from stylegan_factory.toolchains import zig

pytestmark = pytest.mark.slow

LINUX, WINDOWS, UNIVERSAL = "*+pt20cu118-*x86_64", "*win_amd64", "*[0-9].[0-9]-py3-*x86_64"


class Copy:
    """A wheel to break. Its two lists of hashes are mended on saving, so one fault stands alone."""

    def __init__(self, source, folder):
        self.path = folder / source.name
        with zipfile.ZipFile(source) as wheel:
            self.files = {name: wheel.read(name) for name in wheel.namelist() if name[-1] != "/"}
        self.record = json.loads(self.files[self.name("record.json")])

    def name(self, ending):
        (name,) = (name for name in self.files if name.endswith(f"/{ending}"))
        return name

    def __getitem__(self, ending):
        return self.files[self.name(ending)]

    def __setitem__(self, ending, data):
        self.files[self.name(ending)] = data

    def replace(self, ending, old, new):
        assert old in self[ending]
        self[ending] = self[ending].replace(old, new)

    def set_library(self, source, *flags):
        """Compile another host library, with the factory's own compiler."""
        folder, name = self.path.parent, self.record["library"]["file"]
        (folder / "a.c").write_text(source)
        zig.cc(self.record["platform"], ["-shared", "-s", "-O3", *flags, "a.c", "-o", name], folder)
        self[name] = (folder / name).read_bytes()

    def problems(self, mend_build_record=True, mend_record=True):
        for entry in filter(None, [self.record["library"], *self.record["images"]]):
            if mend_build_record:
                data = self[entry["file"]]
                entry.update(size=len(data), sha256=hashlib.sha256(data).hexdigest())
        if mend_record:
            self["record.json"] = json.dumps(self.record).encode()
            self["RECORD"] = "".join(map(self._row, self.files)).encode()
        with zipfile.ZipFile(self.path, "w") as wheel:
            for name, data in self.files.items():
                wheel.writestr(name, data)
        return audit(self.path)

    def _row(self, name):
        if name.endswith("/RECORD"):
            return f"{name},,\n"
        digest = base64.urlsafe_b64encode(hashlib.sha256(self.files[name]).digest())
        return f"{name},sha256={digest.decode().rstrip('=')},{len(self.files[name])}\n"


@pytest.fixture
def copy(built, tmp_path):
    return lambda pattern=LINUX: Copy(built.wheel(pattern), tmp_path)


def test_sound_wheels_pass_also_when_copied(built, copy, factory):
    status, output = factory("audit", *built.out.glob("wheels/*.whl"))
    assert (status, output.count("ok ")) == (0, 5)
    assert copy().problems() == []


def test_the_command_reports_every_wheel_and_fails(built, factory, tmp_path):
    good = built.wheel(LINUX)
    (tmp_path / good.name).write_bytes(good.read_bytes()[:-100])
    status, output = factory("audit", tmp_path / good.name, tmp_path / "absent.whl", good)
    assert (status, output.count("not a wheel of the factory")) == (5, 2)
    assert f"ok     {good}" in output


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("pt20", "pt21", "the local version"),
        ("manylinux2014_x86_64.", "", "the file name's ending"),
    ],
)
def test_a_renamed_wheel(copy, old, new, what):
    wheel = copy()
    wheel.path = wheel.path.with_name(wheel.path.name.replace(old, new))
    assert any(each.startswith(f"names: {what} is ") for each in wheel.problems())


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        ("METADATA", b"+pt20cu118", b"", "names: Version in METADATA"),
        ("METADATA", b"torch>=1.6", b"torch==2.0", "names: Requires-Dist"),
        ("WHEEL", b"py3-none", b"cp311-cp311", "names: Tag in WHEEL"),
        ("METADATA", b"Description-Content-Type", b"Home-page", "twine: `long_description_content"),
    ],
)
def test_wrong_metadata(copy, file, old, new, problem):
    wheel = copy()
    wheel.replace(file, old, new)
    (found,) = wheel.problems()
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("key", "value"), [("version", "9.9"), ("torch", "2.1"), ("platform", "linux_aarch64")]
)
def test_a_build_record_of_another_wheel(copy, key, value):
    wheel = copy()
    wheel.record[key] = value
    assert wheel.problems()[0].startswith("names: ")


def test_files_that_record_does_not_vouch_for(copy):
    wheel = copy()
    wheel["native/__init__.py"] += b"#"
    wheel.files["stylegan_ops/new.py"] = wheel.files.pop("stylegan_ops/__init__.py")
    assert wheel.problems(mend_record=False) == [
        "RECORD: hash / size of stylegan_ops/native/__init__.py didn't match RECORD",
        "RECORD: stylegan_ops/new.py is not mentioned in RECORD",
        "RECORD: stylegan_ops/__init__.py is listed but absent",
    ]


def test_a_file_that_is_in_the_archive_twice(copy):
    wheel = copy()
    wheel.problems()
    with zipfile.ZipFile(wheel.path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("stylegan_ops/__init__.py", wheel.files["stylegan_ops/__init__.py"])
    assert audit(wheel.path) == ["RECORD: stylegan_ops/__init__.py is not mentioned in RECORD"]


def test_binaries_that_the_build_record_does_not_vouch_for(copy):
    wheel = copy()
    wheel["scale.compute_86.ptx"] += b"\n"
    wheel.files["stylegan_ops/more.so"] = wheel["libstylegan_ops.so"]
    assert wheel.problems(mend_build_record=False) == [
        f"build info: {wheel.name('scale.compute_86.ptx')} has another hash or size than is listed",
        "build info: stylegan_ops/more.so is not listed",
    ]


@pytest.mark.parametrize(
    ("pattern", "victim", "donor", "truth"),
    [
        (LINUX, "scale.sm_86.cubin", "scale.sm_80.cubin", "sm_80 from CUDA 11.8"),
        (LINUX, "scale.sm_86.cubin", "scale.compute_86.ptx", "compute_86 from CUDA 11.8"),
        (UNIVERSAL, "scale.sm_120.cubin", "scale.sm_120a.cubin", "sm_120a from CUDA 12.8"),
        (UNIVERSAL, "scale.sm_80.cubin", "scale.sm_90a.cubin", "sm_90a from CUDA 12.8"),
    ],
)
def test_an_image_for_another_gpu(copy, pattern, victim, donor, truth):
    wheel = copy(pattern)
    wheel[victim] = wheel[donor]
    assert wheel.problems()[0].startswith(f"images: {victim} is {truth}, but is listed as")


def test_an_image_from_another_cuda_than_the_tag_s(copy):
    wheel = copy()
    wheel.replace("shift.compute_86.ptx", b"release 11.8", b"release 11.7")
    wheel.record["images"][-1]["cuda"] = "11.7"
    assert wheel.problems() == [
        "images: shift.compute_86.ptx is from CUDA 11.7, but the tag says 11.8"
    ]


def test_fewer_and_more_images_than_promised(copy):
    wheel = copy()
    wheel.record["arch_list"] = "7.5;8.6+PTX"
    assert wheel.problems() == [
        *(f"images: {name} lacks the promised sm_75" for name in ("scale", "shift")),
        *(f"images: {name} has sm_80 beyond the promise" for name in ("scale", "shift")),
    ]


def test_a_sound_wheel_of_another_cell(built):
    cell = Cell("linux_x86_64", (Target("11.8", 80), Target("11.8", 86)), "2.0", "11.8")
    assert audit(built.wheel(LINUX), cell) == [
        "cell: the wheel and the matrix differ in compute_86 from CUDA 11.8"
    ]


@pytest.mark.parametrize(
    ("symbol", "owner"),
    [
        ("_ZN3c106detail14torchCheckFailEPKcS2_jS2_", "torch"),
        ("PyErr_Clear", "Python"),
        ("cudaLaunchKernel", "CUDA"),
        ("_Znwm", "the C++ library"),
        ("omp_get_thread_num", "an unknown library"),
    ],
)
def test_a_foreign_symbol(copy, symbol, owner):
    wheel = copy()
    wheel.set_library(f"void {symbol}(void); void sgo_call(void) {{ {symbol}(); }}")
    assert wheel.problems() == [f"library: it imports {symbol} from {owner}"]


def test_an_rpath_and_a_stray_export(copy):
    wheel = copy()
    wheel.set_library("void helper(void) {}", "-Wl,-rpath,$ORIGIN/../torch/lib")
    assert wheel.problems() == [
        "library: it exports helper",
        "library: it has the RPATH $ORIGIN/../torch/lib",
    ]


def test_a_needed_library_outside_the_policy(copy):
    wheel = copy()
    wheel.replace("libstylegan_ops.so", b"libm.so.6\0", b"libc10.so\0")
    first, second = wheel.problems()
    assert first == "library: it needs libc10.so"
    assert second.startswith("manylinux: ") and second.endswith("libc10.so")


def test_too_new_a_glibc(copy):
    wheel = copy()
    wheel.replace("libstylegan_ops.so", b"GLIBC_2.2.5\0", b"GLIBC_2.34\0\0")
    (problem,) = wheel.problems()
    assert problem.startswith("manylinux: auditwheel allows manylinux_2_34_x86_64 at best")


def test_a_dll_that_windows_lacks(copy):
    wheel = copy(WINDOWS)
    wheel.replace("stylegan_ops.dll", b"KERNEL32.dll", b"c10_cuda.dll")
    assert wheel.problems() == ["library: it needs c10_cuda.dll"]


def test_a_library_for_another_machine(copy):
    wheel = copy("*aarch64")
    wheel["libstylegan_ops.so"] = copy()["libstylegan_ops.so"]
    assert "library: it is built for x86_64, not for linux_aarch64" in wheel.problems()


def test_a_build_path(copy):
    wheel = copy()
    wheel.set_library('const char *sgo_where(void) { return "/home/builder/csrc/a.cpp"; }')
    wheel["native/__init__.py"] = f"'{project.cache_root()}/env'".encode()
    assert sorted(wheel.problems()) == [
        f"build paths: stylegan_ops/native/__init__.py holds {project.cache_root()}/",
        f"build paths: {project.BUILT}/libstylegan_ops.so holds /home/builder/csrc/a.cpp",
    ]
