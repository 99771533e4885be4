"""The errors whose cause we know, and what to do about each.

This one table gives the line after a traceback, the remedies of `doctor` and the table in
docs/troubleshooting.md. It needs no torch, which may be the very thing that is broken.
"""

import os
import re
import site
import sys
import traceback
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence

from ... import settings
from . import askers, removed

CHOOSE_TORCH = "https://pytorch.org/get-started/locally/"


class Occurrence(NamedTuple):
    message: str  # With that of the error's cause.
    traceback: str  # With the message, which holds the traceback of a rank or a worker.
    variables: Dict[str, object]  # Those of the frame that raised it.


def _has_any(texts: Sequence[str], whole: str) -> bool:
    patterns = (".*".join(map(re.escape, text.split("..."))) for text in texts)
    return any(re.search(pattern, whole) for pattern in patterns)


class KnownError(NamedTuple):
    #: Parts of the message, of which any one is enough. ``...`` stands for anything within a line.
    texts: List[str]
    cause: str
    remedy: str
    #: Says what can be found out about one occurrence.
    details: Callable[[Occurrence], str] = lambda occurrence: ""
    #: For a message that has other causes too: the traceback must have one of these as well.
    within: Sequence[str] = ("",)

    def matches(self, error: Occurrence) -> bool:
        return _has_any(self.texts, error.message) and _has_any(self.within, error.traceback)


class Torch(NamedTuple):
    version: str
    folder: str

    def __str__(self) -> str:
        return f"torch {self.version} in {self.folder}"


def installed_torches() -> List[Torch]:
    """Each torch on the path, without importing it. Python takes the first."""
    found = []
    for folder in dict.fromkeys(map(os.path.realpath, sys.path)):
        try:
            with open(os.path.join(folder, "torch", "version.py"), errors="replace") as file:
                version = re.search(r"^__version__\b.*?['\"](.+?)['\"]", file.read(), re.M)
        except OSError:
            continue
        found.append(Torch(version.group(1) if version else "of unknown version", folder))
    return found


def hidden_torches() -> str:
    """A sentence on the torches that the first one hides, if it hides any."""
    torches = installed_torches()
    if len(torches) < 2:
        return ""
    first, *hidden = torches
    is_users = first.folder == os.path.realpath(site.getusersitepackages())
    way = "PYTHONNOUSERSITE=1 skips it" if is_users else "uninstall it or take it off the path"
    return f"{first} hides {' and '.join(map(str, hidden))}; if the first is a stray, {way}"


def _mismatched_package(error: Occurrence) -> str:
    match = re.search(r"Error: (.+?\.so[.\d]*): undefined symbol", error.message)
    package = path = os.path.realpath(match.group(1)) if match else "the extension"
    # The innermost entry, as site-packages lies within the standard library's folder.
    for folder in sorted(map(os.path.realpath, sys.path), key=len):
        if path.startswith(folder + os.sep):
            package = re.split(r"[\\/.]", path[len(folder) + 1 :])[0]
    torch = sys.modules.get("torch")
    imported = f"torch {torch.__version__} ({torch.__path__[0]})" if torch else "this torch"
    return "; ".join(filter(None, [f"{package} does not fit {imported}", hidden_torches()]))


def _refused_class(error: Occurrence) -> str:
    match = re.search(r"GLOBAL ([\w.]+)", error.message)
    return f"here {match.group(1)}" if match else ""


def _unfit_tensor(error: Occurrence) -> str:
    match = re.search(r"size mismatch for ([\w.]+)", error.message)
    is_copy = "src_tensors" in error.variables
    name = match.group(1) if match else error.variables.get("name") if is_copy else None
    return f"first at {name}" if name else ""


def _batch_and_group(error: Occurrence) -> str:
    for names in (("N", "G"), ("batch", "group")):  # NVlabs' names, and rosinality's.
        if all(name in error.variables for name in names):
            return "here {} and {}".format(*map(error.variables.get, names))
    return ""


_ON_THE_CPU = "`stylegan-ops run --device cpu` runs it on the CPU"
_UNPICKLING = ("load(", "loads(", "find_class(")
_PERSISTENT_ID = "A load persistent id instruction was encountered"
_NO_PROGRAM = "file...constants.pkl"  # It is missing from the archive.
_CONVERT_IT = "give the script a file made for it, or convert this one"
_IF_TRUSTED = "only if you trust the file, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
_LOAD_NETWORK = "stylegan_ops.load_network opens a .pkl by itself"
_SEE_DOCTOR = "`stylegan-ops doctor PATH` names the extension and checks the tools"

TABLE = {
    "no-gpu": KnownError(
        [
            "Found no NVIDIA driver",
            "No CUDA GPUs are available",
            "Attempting to deserialize object on a CUDA device",
            "Cannot access accelerator device when none is available",
            "ProcessGroupNCCL is only supported with GPUs",
        ],
        "the program asks for CUDA, and torch finds no NVIDIA driver or GPU",
        f"{_ON_THE_CPU}; if there is a GPU, make `nvidia-smi` work",
    ),
    "torch-without-cuda": KnownError(
        [
            "Torch not compiled with CUDA enabled",
            "module 'torch._C' has no attribute '_cuda_",
            "type torch.cuda...Tensor not available",
            "Distributed package doesn't have NCCL built in",
            "Cannot get CUDA generator without ATen_cuda",
            "Tried to instantiate dummy base class",
        ],
        "the program asks for CUDA, and this torch was built without it",
        f"{_ON_THE_CPU}; for a GPU, install a torch built for CUDA ({CHOOSE_TORCH})",
    ),
    "old-driver": KnownError(
        ["The NVIDIA driver on your system is too old", "CUDA driver version is insufficient"],
        "the NVIDIA driver is missing, or older than this torch's CUDA needs",
        f"update it, or install a torch built for an older CUDA; {_ON_THE_CPU}",
    ),
    "no-kernel-image": KnownError(
        ["no kernel image is available for execution on the device"],
        "torch, or another extension, has no code for this GPU",
        "install a build made for it; `stylegan-ops doctor` says whether it is torch",
    ),
    "half-on-cpu": KnownError(
        ["not implemented for 'Half'"],
        "this torch can't do that in float16 on this device",
        "update torch, or use the program's option for float32",
    ),
    "not-a-checkpoint": KnownError(
        [
            "invalid load key",
            "Unsupported operand 118",
            "Unsupported operand 60",
            "failed finding central directory",
            "pickle data was truncated",
            "unexpected EOF, expected",
            "is no checkpoint",
            "cut or inconsistent checkpoint",
        ],
        "the file is a Git LFS pointer, a web page, a cut download, or of another format",
        "download it again, and check its size",
    ),
    "empty-file": KnownError(
        ["EOFError: Ran out of input"],
        "the checkpoint is empty or cut",
        "download it again, and check its size",
        within=("serialization.py", "load_network", "load(open(", "load(f)"),
    ),
    "saved-by-torch": KnownError(
        [_PERSISTENT_ID, "'int' object is not subscriptable", "argument of type 'int' is not"],
        "the file is a .pt, written by torch.save, and the script wants NVlabs' .pkl",
        _CONVERT_IT,
        # To `pickle`, a file in torch's old format is a number.
        within=(_PERSISTENT_ID, "pickle.load(...)[", "load_network_pkl"),
    ),
    "torchscript-archive": KnownError(
        ["TorchScript archives"],
        "the file is a TorchScript program, and no weights alone",
        "only if you trust the file, open it with torch.jit.load",
    ),
    "plain-pickle": KnownError(
        [
            "is a plain pickle",
            "Invalid magic number; corrupt file",
            "Unsupported operand 149",
            "GLOBAL torch_utils.persistence",
        ],
        "the file holds NVlabs' pickled networks or another plain pickle, and no weights alone",
        f"{_CONVERT_IT}; {_LOAD_NETWORK}",
    ),
    "other-entries": KnownError(
        ["KeyError: 'g_ema'", "KeyError: '", _NO_PROGRAM],
        "the checkpoint is of another kind, such as an encoder's in place of a generator's",
        _CONVERT_IT,
        within=(
            *(f"KeyError: '{key}'" for key in ("g_ema", "G_ema", "params_ema", "opts")),
            *("ckpt[", "checkpoint[", "torch.load(...)[", "pickle.load(...)[", "load_network_pkl"),
            _NO_PROGRAM,
        ),
    ),
    "tensorflow-pickle": KnownError(
        ["No module named 'dnnlib.tflib", "No module named 'tfutil'"],
        "the file is of the TensorFlow StyleGAN",
        "convert a .pkl with legacy.py of stylegan2-ada-pytorch",
    ),
    "pickle-without-repository": KnownError(
        ["No module named 'torch_utils", "No module named 'dnnlib'"],
        "a .pkl is being opened without the repository that wrote it",
        _LOAD_NETWORK,
        within=_UNPICKLING,
    ),
    "old-format": KnownError(
        ["not in the zipfile format", "legacy .tar format"],
        "torch refuses checkpoints in a format from before torch 1.6",
        f"leave `weights_only` out of the call; or, {_IF_TRUSTED}",
    ),
    "refused-checkpoint": KnownError(
        ["Weights only load failed", "neither a tensor nor plain data"],
        "torch refuses a checkpoint that holds more than weights, as such a file can run code",
        _IF_TRUSTED,
        _refused_class,
    ),
    "other-size": KnownError(
        [
            "must match the size of tensor",
            "match the broadcast shape",
            "loading state_dict",
            "AssertionError",
        ],
        "the checkpoint and the network differ in size, configuration or kind",
        "load or resume with the resolution, labels and options with which it was made",
        _unfit_tensor,
        within=("copy_params_and_buffers", "loading state_dict"),
    ),
    "batch-and-groups": KnownError(
        ["is invalid for input of size"],
        "the batch size on one device is no multiple of the discriminator's minibatch group",
        "use a batch size that is a multiple of the group, which is mostly 4",
        _batch_and_group,
        within=("mbstd", "stddev", ".reshape(G, -1"),
    ),
    "no-ffmpeg": KnownError(
        [
            "unexpected keyword argument 'fps'",
            "TiffWriter.write() got an unexpected keyword argument",
            "Could not find a backend...mp4",
            "No ffmpeg exe",
            "install imageio-ffmpeg",
        ],
        "imageio has no ffmpeg for video",
        "pip install imageio-ffmpeg",
        within=("imageio",),
    ),
    "no-ffmpeg-program": KnownError(
        ["No such file or directory: 'ffmpeg'", "directory: 'ffprobe'", "ffmpeg...exit status 127"],
        "the script starts ffmpeg, which is not on the PATH",
        "install ffmpeg with your system's package manager or conda",
    ),
    "no-video-module": KnownError(
        ["No module named 'pytorch'"],
        "torchvision no longer reads or writes video",
        removed.GONE["torchvision.io.read_video"].advice,
        within=("torchvision...video.py",),
    ),
    "ragged-array": KnownError(
        ["inhomogeneous shape", "only 0-dimensional arrays can be converted"],
        "NumPy no longer makes ragged arrays, nor takes an array of one element for a number",
        "call .item() on such elements, or pass dtype=object",
    ),
    "numpy-2-pickle": KnownError(
        ["No module named 'numpy._core"],
        "the file was pickled under NumPy 2, which this NumPy 1 can't read",
        "install NumPy 2 if this torch is 2.3 or newer; or else, where the file was made, save its "
        "arrays as tensors or with numpy.save",
    ),
    "unsupported-gpu": KnownError(
        ["Unsupported gpu architecture"],
        "an extension that is not ours is being compiled, by an nvcc that does not know this GPU",
        "point CUDA_HOME at a CUDA toolkit that does, of the same major version as torch's",
    ),
    "unsupported-compiler": KnownError(
        [
            "torch/include/...static...assert",
            "torch/include/...#error",
            "torch\\include\\...static...assert",
            "unsupported GNU version",
            "unsupported Microsoft Visual Studio version",
        ],
        "an extension that is not ours is being compiled, and the C++ compiler, its -std option, "
        "nvcc and torch's headers do not fit each other",
        "use the CUDA toolkit that torch was built with and a compiler that it supports (set "
        "CUDA_HOME, CC and CXX), and take any older -std out of the extension's flags",
    ),
    "no-build-tools": KnownError(
        [
            "CUDA_HOME environment variable is not set",
            "Ninja is required to load C++ extensions",
            "Could not find MSVC/GCC/CLANG installation",
            "Error building extension",
        ],
        "an extension that we do not serve must be compiled, which takes nvcc, a C++ compiler "
        "and ninja",
        f"install them; {_SEE_DOCTOR}",
    ),
    "other-torch": KnownError(
        ["undefined symbol: _ZN3c10", "undefined symbol: _ZN2at", "undefined symbol: _ZN5torch"],
        "a compiled package was built for another torch than the one that was imported",
        "reinstall or rebuild that package for this torch",
        _mismatched_package,
    ),
}

_MISSING_NAME = (
    r"No module named '(?P<module>[\w.]+)'",
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'",
    r"'(?P<module>[\w.]+)' (object )?has no attribute '(?P<name>\w+)'",
)


def _removed_name(message: str) -> Optional[str]:
    for match in filter(None, (re.search(pattern, message) for pattern in _MISSING_NAME)):
        name = ".".join(filter(None, map(match.groupdict().get, ("module", "name"))))
        # The message on an instance gives its class without the module.
        if "." in name:
            name = next((old for old in removed.GONE if old.endswith(f".{name}")), name)
        advice = removed.advice(name)
        if advice:
            return f"{name} has been removed. Remedy: {advice}."
    return None


def _occurrence(error: BaseException) -> Occurrence:
    message, places = "", ""
    for each in filter(None, (error, error.__cause__)):
        message += "".join(traceback.format_exception_only(type(each), each))
        places += "".join(traceback.format_tb(each.__traceback__))
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if frames and askers.is_unpickling(frames[-1]):  # Under whatever name.
        places += "pickle.load()\n"
    return Occurrence(message, places + message, dict(frames[-1].f_locals) if frames else {})


def explain(error: BaseException) -> Optional[str]:
    """One line with the cause and the remedy, if we know the error or the one that caused it."""
    occurrence = _occurrence(error)
    for name, known in TABLE.items():
        if not known.matches(occurrence):
            continue
        if name in ("no-gpu", "torch-without-cuda") and settings.device() == "cpu":
            return (
                "--device cpu does not cover this use of CUDA. Remedy: name the CPU in that call."
            )
        details = known.details(occurrence)
        return f"{known.cause}{details and f' ({details})'}. Remedy: {known.remedy}."
    return _removed_name(occurrence.message)
