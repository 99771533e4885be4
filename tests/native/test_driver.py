"""The launch path, against the stand-in driver."""

import concurrent.futures
import json
import random
import threading

import pytest
import torch
from harness import draw, processes
from harness.calls import KERNELS, layer_and_input
from harness.installs import STANDIN, a_cubin
from harness.processes import isolated

import stylegan_ops
from standin import StandIn, tensors_on
from stylegan_ops.native import build_info, devices

SM, _ = a_cubin()


def call(op="bias_act"):
    layer, x = layer_and_input(op)
    return layer(x)


def test_every_image_loads_and_launches(driver_path):
    report = json.loads(processes.python(STANDIN / "exercise.py", driver_path).stdout)
    loaded = {(load["kind"], load["sm"]) for load in report["loads"]}
    held = {(image["kind"], image["sm"]) for image in build_info.read()["images"]}
    assert loaded == held


@pytest.mark.skipif(build_info.read()["tag"] != "universal", reason="needs the universal wheel")
@isolated
def test_the_universal_wheel_serves_every_gpu_from_sm_50(driver_path):
    sms = [50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121, 130]
    StandIn(driver_path, sms)
    for device, sm in enumerate(sms):
        assert devices.prepare("bias_act", device)["kind"] == ("ptx" if sm == 130 else "cubin"), sm


@isolated
def test_every_kernel_that_a_launcher_names_is_in_the_image(driver_path):
    """The driver refuses an unknown name, and a grid, block or shared memory beyond its limits."""
    sms = sorted({image["sm"] for image in build_info.read()["images"]})
    driver, rng = StandIn(driver_path, sms), random.Random(0)
    for number in range(900):
        case = draw.draw(rng, rng.choice(KERNELS), rng.choice(draw.DTYPES), large=number % 3 == 0)
        tensors = {name: torch.empty(spec.shape) for name, spec in case.inputs.items()}
        x = tensors.pop("x").to(getattr(torch, case.inputs["x"].dtype))
        if x.dim() == 4 and case.inputs["x"].layout == "channels_last":
            x = x.contiguous(memory_format=torch.channels_last)
        absent = {"f": None} if case.op == "upfirdn2d" else {}
        with tensors_on(number % len(sms)):
            y = getattr(stylegan_ops, case.op)(
                x.requires_grad_(), **{**absent, **tensors}, **case.options
            )
            torch.autograd.grad(y, x, y.detach())
    assert len(driver.events("launch")) > 1500


@isolated
def test_cpu_calls_leave_the_driver_alone(driver_path):
    driver = StandIn(driver_path, [SM])
    for op in KERNELS:
        call(op)
    assert driver.events("init") == []


@isolated
def test_an_image_is_loaded_once_and_only_when_needed(driver_path):
    driver = StandIn(driver_path, [SM, SM])
    with tensors_on(1):
        call(), call()
    assert [load["device"] for load in driver.events("load")] == [1]
    assert [retain["device"] for retain in driver.events("retain")] == [1]


@pytest.mark.parametrize("op", KERNELS)
@isolated
def test_the_second_gpu_while_the_first_is_current(op, driver_path):
    driver = StandIn(driver_path, [SM, SM])
    driver.current = 0
    for device in (1, 0, 1):
        with tensors_on(device, stream=70):
            call(op)
        assert driver.current == 0
    launches = [(launch["device"], launch["stream"]) for launch in driver.events("launch")]
    assert launches == [(1, 71), (0, 70), (1, 71)]


@isolated
def test_another_context_of_the_same_device_stays_current(driver_path):
    """Such as a green context. Its streams are not the primary context's."""
    driver = StandIn(driver_path, [SM, SM])
    for _ in range(2):  # the second context has the first one's address, but not its code
        driver.library.standin_enter_new_context(1)
        for device in (1, 0, 1):
            with tensors_on(device):
                call()
            assert (driver.current, driver.library.standin_is_primary()) == (1, 0)
    seen = [(launch["device"], launch["primary"]) for launch in driver.events("launch")]
    assert seen == 2 * [(1, 0), (0, 1), (1, 0)]
    assert [load["device"] for load in driver.events("load")] == [1, 1, 0, 1]


@isolated
def test_a_kernel_is_looked_up_once(driver_path):
    driver = StandIn(driver_path, [SM])
    for _ in range(3):
        with tensors_on(0):
            call()
    assert [len(driver.events(kind)) for kind in ("lookup", "launch")] == [1, 3]


@isolated
def test_eight_fresh_threads_make_their_first_call_at_once(driver_path):
    driver, barrier = StandIn(driver_path, [SM, SM]), threading.Barrier(8)

    def first_call(_):
        barrier.wait()
        call()
        return driver.current

    with tensors_on(1), concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(first_call, range(8))) == [-1] * 8
    assert [len(driver.events(kind)) for kind in ("load", "launch")] == [1, 8]


@isolated
def test_a_first_call_during_graph_capture(driver_path):
    driver = StandIn(driver_path, [SM])
    driver.library.standin_capture(1)
    with tensors_on(0):
        call()
    assert len(driver.events("launch")) == 1
    assert driver.library.standin_capture_mode() == 0


@pytest.mark.parametrize("op", KERNELS)
@isolated
def test_a_repeated_call_raises_a_driver_error_too(op, driver_path):
    driver = StandIn(driver_path, [SM])
    layer, x = layer_and_input(op)
    with tensors_on(0):
        layer(x)
        driver.fail("cuLaunchKernel", 700)
        with pytest.raises(RuntimeError, match=f"{op} failed.*CUDA_ERROR_ILLEGAL_ADDRESS"):
            layer(x)


@pytest.mark.parametrize(
    "function, code, message",
    [
        ("cuLaunchKernel", 700, "CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("cuLaunchKernel", 9999, "9999"),
        ("cuModuleLoadData", 2, "out of memory"),
        ("cuDevicePrimaryCtxRetain", 2, "out of memory"),
    ],
)
@isolated
def test_a_temporary_driver_error_is_raised_and_not_remembered(
    function, code, message, driver_path
):
    driver = StandIn(driver_path, [SM, SM])
    driver.current = 0
    driver.fail(function, code)
    with tensors_on(1):
        with pytest.raises(RuntimeError, match=message):
            call()
        assert driver.current == 0
        driver.fail("", 0)
        call()
    assert len(driver.events("launch")) == 1


@isolated
def test_a_bad_argument_or_an_empty_batch_launches_nothing(driver_path):
    driver = StandIn(driver_path, [SM])
    with tensors_on(0):
        for op in KERNELS:
            layer, x = layer_and_input(op)
            layer(x[:0])
            with pytest.raises(TypeError):
                layer(x.int())
    assert driver.events("launch") == []
