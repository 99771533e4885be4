"""Without usable kernels: one warning with the cause and the remedy, then right values."""

import contextlib
import hashlib
import os
import warnings
from unittest import mock

import pytest
import torch
from harness.calls import KERNELS, close, gradients, layer_and_input
from harness.installs import CHECK_EVERY_KERNEL, a_cubin
from harness.processes import isolated

from standin import StandIn, tensors_on
from stylegan_ops.native.errors import FallbackWarning, KernelsUnavailableError

SM, CUDA = a_cubin()
UNIVERSAL = "pip install --force-reinstall --no-deps stylegan-ops -f https://example.org/"
SAME = UNIVERSAL + "pt112cu116/"


@pytest.fixture
def cell(package):
    """A cell's wheel, with one cubin for each operator."""
    images = [i for i in package.record["images"] if (i["kind"], i["sm"]) == ("cubin", SM)]
    package.edit_record(tag="pt112cu116", index_url="https://example.org", images=images)
    return package


def expect_fallback(cause, remedy, on_gpu=False, operators=KERNELS):
    """In strict mode each call raises. Otherwise the first one warns, and all are right."""
    with tensors_on(0) if on_gpu else contextlib.nullcontext():
        for op in operators * 2:
            layer, x = layer_and_input(op)
            with pytest.raises(KernelsUnavailableError, match=cause):
                layer(x)
        del os.environ["STYLEGAN_OPS_STRICT"]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for op in operators * 2:
                layer, x = layer_and_input(op)
                close(gradients(layer, x), gradients(layer.exact, x))
    (warning,) = caught
    assert warning.category is FallbackWarning
    assert cause in str(warning.message)
    assert remedy + "\n" in str(warning.message)


@isolated
def test_a_truncated_library(cell):
    cell.cut(cell.record["library"])
    cell.use()
    expect_fallback("libstylegan_ops.so is damaged", SAME)


@isolated
def test_a_library_with_one_wrong_byte(cell):
    path = cell.built / cell.record["library"]["file"]
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    cell.use()
    expect_fallback("its checksum is wrong", SAME)


@isolated
def test_a_missing_library(cell):
    (cell.built / cell.record["library"]["file"]).unlink()
    cell.use()
    expect_fallback("No such file", SAME)


@isolated
def test_a_library_that_the_system_refuses(cell):
    (cell.built / "other.so").write_bytes(b"MZ")
    entry = {"file": "other.so", "size": 2, "sha256": hashlib.sha256(b"MZ").hexdigest()}
    cell.edit_record(library=entry)
    cell.use()
    expect_fallback("the system refuses to load the library", SAME)


@isolated
def test_a_truncated_record(cell):
    (cell.built / "record.json").write_text('{"format": 1, "ver')
    cell.use()
    expect_fallback("no readable build info", "-f https://<index-url>/")


@isolated
def test_the_pure_wheel(cell):
    cell.edit_record(tag="universal", library=None, images=[])
    cell.use()
    expect_fallback("the pure Python wheel", UNIVERSAL)


@isolated
def test_the_pure_wheel_where_there_is_no_other(cell):
    cell.edit_record(tag="universal", library=None, images=[])
    cell.use()
    with mock.patch("platform.machine", return_value="riscv64"):
        expect_fallback("the pure Python wheel", "pass impl='ref' to ask for plain PyTorch")


@isolated
def test_a_truncated_image(cell, driver_path):
    driver = StandIn(driver_path, [SM])
    cell.cut(next(image for image in cell.record["images"] if image["operator"] == "upfirdn2d"))
    cell.use()
    expect_fallback("cubin is damaged", SAME, on_gpu=True, operators=["upfirdn2d"])
    assert driver.events("load") == []


@isolated
def test_a_gpu_with_no_fitting_image(cell, driver_path):
    StandIn(driver_path, [SM - 20])
    cell.use()
    expect_fallback("no code for Stand-in GPU 0", UNIVERSAL, on_gpu=True)


@isolated
def test_a_driver_too_old_for_the_image(cell, driver_path):
    StandIn(driver_path, [SM], cuda="10.2")
    cell.use()
    remedy = f"driver to one for CUDA {CUDA.split('.')[0]}.0 or newer"
    expect_fallback("the driver supports CUDA 10.2", remedy, on_gpu=True)


@isolated
def test_a_driver_too_old_for_the_ptx(cell, driver_path):
    StandIn(driver_path, [SM], cuda="11.4")
    cell.edit_record(images=[dict(i, kind="ptx", cuda="11.6") for i in cell.record["images"]])
    cell.use()
    expect_fallback("code for Stand-in GPU 0 needs CUDA 11.6", UNIVERSAL, on_gpu=True)


@isolated
def test_a_driver_that_refuses_the_image(cell, driver_path):
    StandIn(driver_path, [SM]).fail("cuModuleLoadData", 200)
    cell.use()
    expect_fallback("CUDA_ERROR_INVALID_IMAGE", UNIVERSAL, on_gpu=True)


@isolated
def test_a_driver_that_does_not_start(driver_path):
    StandIn(driver_path, [SM]).fail("cuInit", 803)
    expect_fallback("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "`nvidia-smi` works", on_gpu=True)


@isolated
def test_compiled_code_falls_back_too(cell):
    cell.cut(cell.record["library"])
    cell.use()
    del os.environ["STYLEGAN_OPS_STRICT"]
    network = torch.nn.Sequential(*[layer_and_input(op)[0] for op in KERNELS])
    _, x = layer_and_input("bias_act")
    with pytest.warns(FallbackWarning, match="is damaged"):
        got = gradients(torch.compile(network, backend="aot_eager", fullgraph=True), x)
    close(got, gradients(lambda x: network[2].exact(network[1].exact(network[0].exact(x))), x))


@pytest.mark.gpu
@isolated
def test_a_real_gpu_with_no_fitting_image(cell):
    cell.edit_record(images=[])
    cell.use()
    del os.environ["STYLEGAN_OPS_STRICT"]
    torch.backends.cudnn.allow_tf32 = False
    with pytest.warns(FallbackWarning, match="this wheel has no code for"):
        for op in KERNELS:
            layer, x = layer_and_input(op, "cuda")
            close(gradients(layer, x), gradients(layer.exact, x))


def test_a_damaged_drop_in_stops_neither_torch_nor_the_operators(package):
    (package.site / "stylegan_ops" / "dropin" / "settings.py").write_text("def (")
    package.python("-c", "import stylegan_ops, torch\n" + CHECK_EVERY_KERNEL)
