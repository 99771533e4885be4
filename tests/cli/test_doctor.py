import contextlib
import io
import json
import types
import warnings
from unittest import mock

import pytest
import torch
from harness import processes
from harness.installs import a_cubin
from harness.processes import isolated

import stylegan_ops
from standin import StandIn
from stylegan_ops import cli
from stylegan_ops.doctor import probes, trials
from stylegan_ops.ops import plans, torch_internals
from stylegan_ops.ops.bias_act import FORWARD
from stylegan_ops.ops.registry import OPERATORS
from stylegan_ops.ops.upfirdn2d import RESAMPLE

SM, _ = a_cubin()


def doctor(*arguments, status):
    plans.forget()  # or earlier plans are reused, past whatever a test has put in their place
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.main(["doctor", *arguments]) == status, output.getvalue()
    return json.loads(output.getvalue()) if "--json" in arguments else output.getvalue()


def only_problem():
    """The JSON and the text agree on it."""
    (problem,) = doctor("--json", status=1)["problems"]
    assert f"Problem: {problem['cause']}\nRemedy:  {problem['remedy']}" in doctor(status=1)
    return problem["cause"], problem["remedy"]


def test_a_healthy_installation_with_nothing_on_the_path(device):
    report = json.loads(processes.python("-m", "stylegan_ops", "doctor", "--json", PATH="").stdout)
    assert report["ok"] and report["problems"] == []
    assert report["wheel"]["version"] == stylegan_ops.__version__
    assert report["torch"]["version"] == torch.__version__
    entry = next(each for each in report["devices"] if each["device"].startswith(device))
    assert list(entry["operators"]) == list(OPERATORS)
    for result in entry["operators"].values():
        assert result["code"] in (["native"] if device == "cpu" else report["wheel"]["images"])
        assert result["ok"] and 0 < result["error"] < 1e-5
    assert set(report["probes"].values()) <= {"ok", "needs a GPU"}


def test_warnings_of_torchs_are_no_fault_and_are_not_shown():
    def warn(*args, original=torch.ones, **kwargs):
        warnings.warn("this will change", FutureWarning, stacklevel=2)
        return original(*args, **kwargs)

    with mock.patch.object(torch, "ones", warn), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert doctor(status=0).endswith("No problems found.\n")


@pytest.mark.parametrize(
    "files, cause, remedy",
    [
        ({}, "torch is not installed", "install torch"),
        ({"torch.py": ""}, "torch.py, which is not PyTorch", "rename"),
        (
            {"torch/__init__.py": "raise OSError('libcudnn.so.9')"},
            "libcudnn.so.9",
            "reinstall torch",
        ),
        ({"torch/__init__.py": "import sympy"}, "No module named 'sympy'", "install sympy"),
        ({"torch/__init__.py": "import os; os._exit(135)"}, "crashes Python", "reinstall torch"),
    ],
)
def test_a_missing_or_broken_torch(package, files, cause, remedy):
    for name, text in files.items():
        (package.site / name).parent.mkdir(exist_ok=True)
        (package.site / name).write_text(text)
    command = ["-S", "-m", "stylegan_ops", "doctor"]  # -S hides the installed torch.
    result = package.python(*command, status=1)
    assert cause in result.stdout and f"Remedy:  {remedy}" in result.stdout and not result.stderr
    report = json.loads(package.python(*command, "--json", status=1).stdout)
    assert not report["ok"] and set(report) == set(doctor("--json", status=0))


def test_a_python_that_cannot_start_itself(package):
    code = (
        "import sys; from stylegan_ops import cli; sys.executable = '/'; exit(cli.main(['doctor']))"
    )
    package.python("-c", code)


def test_a_python_file_that_is_cut(package):
    path = package.site / "stylegan_ops/ops/arguments.py"
    path.write_text(path.read_text()[:20])
    result = package.python("-m", "stylegan_ops", "doctor", status=1)
    assert "stylegan-ops is damaged" in result.stdout and str(path) in result.stdout
    assert "Remedy:  pip install --force-reinstall --no-deps" in result.stdout and not result.stderr


def test_doctor_is_the_default_command(capsys):
    assert cli.main([]) == 0
    text = capsys.readouterr().out
    assert text.startswith(f"stylegan-ops {stylegan_ops.__version__}\n")
    assert text.endswith("No problems found.\n")


@pytest.mark.parametrize("arguments, status", [(["--version"], 0), (["heal"], 2), (["--"], 2)])
def test_the_top_level(arguments, status):
    with pytest.raises(SystemExit) as raised:
        cli.main(arguments)
    assert raised.value.code == status


def test_a_repository(tmp_path, capsys):
    assert doctor("--json", str(tmp_path), status=0)["repository"] == []
    assert doctor(str(tmp_path / "absent"), status=2) == ""
    assert "absent" in capsys.readouterr().err


@pytest.mark.parametrize("value", [0, float("nan")])
def test_a_wrong_kernel(value):
    prepare = RESAMPLE._prepare

    def wrong(*arguments):
        return lambda *tensors: prepare(*arguments)(*tensors).fill_(value)

    with mock.patch.object(RESAMPLE, "_prepare", wrong):
        assert "upfirdn2d is wrong on cpu" in doctor(status=1)


def test_a_kernel_that_fails():
    with mock.patch.object(FORWARD, "_prepare", side_effect=RuntimeError("CUDA out of memory")):
        assert "Remedy:  free some of cpu's memory" in doctor(status=1)


def test_a_private_call_that_torch_has_changed():
    with mock.patch.object(torch_internals, "is_tracing", lambda: False):
        assert "our check for tracing is broken" in only_problem()[0]


def test_a_feature_that_torch_lacks_in_a_frozen_bundle_is_no_fault():
    with mock.patch("torch.autograd.forward_ad.make_dual", side_effect=OSError):
        assert doctor("--json", status=0)["probes"]["forward_mode"] == "absent"


@isolated
def test_a_damaged_library(package):
    package.cut(package.record["library"])
    package.use()
    cause, remedy = only_problem()
    assert "is damaged" in cause
    assert remedy.startswith("pip install --force-reinstall --no-deps")


@isolated
def test_the_pure_wheel_is_no_fault_without_a_gpu(package, driver_path):
    package.edit_record(library=None, images=[])
    package.use()
    assert doctor(status=0).count("plain PyTorch   ok") == len(OPERATORS)


@isolated
def test_a_driver_with_no_gpu_is_no_fault_but_a_broken_one_is(driver_path):
    driver = StandIn(driver_path, [])
    assert "CUDA_ERROR_NO_DEVICE" in doctor(status=0)
    driver.fail("cuInit", 803)
    assert "SYSTEM_DRIVER_MISMATCH" in only_problem()[0]


@pytest.mark.parametrize(
    "built_for, why",
    [
        (None, "built without CUDA"),
        ("13.0", "supports only CUDA 12.4"),
        ("12.8", "can't initialise"),
    ],
)
@isolated
def test_it_is_torch_that_does_not_see_the_gpu(built_for, why, driver_path):
    StandIn(driver_path, [SM], cuda="12.4")
    torch.version.cuda = built_for
    cause, remedy = only_problem()
    assert cause.startswith("it is torch that can't use Stand-in GPU 0") and why in cause
    assert "install a torch built for CUDA 12.4" in remedy


def let_torch_see(sms, targets):
    """A CUDA build of torch, whose trials run on the CPU."""
    gpus = [types.SimpleNamespace(name="A", major=sm // 10, minor=sm % 10) for sm in sms]
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = gpus.__len__
    torch.cuda.get_device_properties = gpus.__getitem__
    torch.cuda.get_arch_list = lambda: targets
    run = trials.run
    trials.run = lambda operator, device, impl: run(operator, "cpu", impl)
    probes.run_all = dict


@isolated
def test_it_is_torch_that_has_no_code_for_the_gpu(driver_path):
    StandIn(driver_path, [86])
    let_torch_see([86], ["sm_37", "sm_75"])
    assert "has no code for sm_86, only for sm_37, sm_75" in only_problem()[0]


@isolated
def test_two_gpus_of_which_one_has_no_image(driver_path):
    StandIn(driver_path, [SM, 35])
    let_torch_see([SM, 35], ["sm_35", "compute_35"])
    assert "this wheel has no code for Stand-in GPU 1 (sm_35)" in only_problem()[0]
    _, served, other = doctor("--json", status=1)["devices"]
    assert served["operators"]["bias_act"]["code"] == f"bias_act.sm_{SM}.cubin"
    assert other["operators"]["bias_act"]["code"] == "reference"
