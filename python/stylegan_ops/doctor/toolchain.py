"""Whether this machine's nvcc, compiler and ninja can build an extension that is not ours."""

import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from typing import List, NamedTuple, Optional, Tuple

from ..dropin.mends import known_errors

_PATIENCE = 120  # seconds


class Fault(NamedTuple):
    cause: str
    remedy: str


def _nvcc() -> Optional[str]:
    """Where torch looks for it, in torch's order."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if home:
        return shutil.which("nvcc", path=os.path.join(home, "bin"))
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def _run(*command: str, folder: Optional[str] = None) -> Tuple[bool, str]:
    """Whether a tool succeeded, and what it printed."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, done.stdout


def _try_nvcc(nvcc: str, sm: int) -> Optional[Fault]:
    """An empty file is enough to show whether nvcc accepts the GPU and the host's compiler."""
    host = ["-ccbin", os.environ["CC"]] if os.environ.get("CC") else []  # As torch passes it.
    with tempfile.TemporaryDirectory() as folder:
        open(os.path.join(folder, "empty.cu"), "w").close()
        is_built, output = _run(nvcc, *host, f"-arch=sm_{sm}", "-c", "empty.cu", folder=folder)
    if is_built:
        return None
    lines = output.strip().splitlines() or ["no message"]
    reason = next((line for line in lines if re.search("error|fatal", line)), lines[0]).strip()
    is_gpu = re.search("gpu.architecture", output)
    known = known_errors.TABLE["unsupported-gpu" if is_gpu else "unsupported-compiler"]
    return Fault(f"{nvcc} can't compile for sm_{sm} ({reason})", known.remedy)


def _cuda_faults(torch_cuda: Optional[str], sms: Tuple[int, ...]) -> List[Fault]:
    nvcc = _nvcc()
    toolkit = f"install the CUDA toolkit {torch_cuda or 'of your torch'}, and set CUDA_HOME"
    faults: List[Optional[Fault]] = []
    if torch_cuda is None:
        remedy = f"install a torch built for CUDA ({known_errors.CHOOSE_TORCH})"
        faults.append(Fault("torch was built without CUDA", remedy))
    if not sms:
        faults.append(
            Fault("there is no GPU", "leave out what needs it, or use a machine with one")
        )
    if nvcc is None:
        faults.append(Fault("there is no nvcc", toolkit))
    else:
        release = re.search(r"release ((\d+)\.\d+)", _run(nvcc, "--version")[1])
        if release and torch_cuda and release.group(2) != torch_cuda.partition(".")[0]:
            cause = f"{nvcc} is of CUDA {release.group(1)}, and torch of CUDA {torch_cuda}"
            faults.append(Fault(cause, toolkit))
        faults += [_try_nvcc(nvcc, sm) for sm in sms]
    return [fault for fault in faults if fault]


@functools.lru_cache(maxsize=None)
def faults(needs_cuda: bool, torch_cuda: Optional[str], sms: Tuple[int, ...]) -> List[Fault]:
    """All that keeps torch from building an extension for these GPUs."""
    found = _cuda_faults(torch_cuda, sms) if needs_cuda else []
    compiler = os.environ.get("CXX") or ("cl" if sys.platform == "win32" else "c++")
    if not shutil.which(compiler) and not shutil.which(compiler.split()[0]):
        remedy = "install g++, or on Windows start from Visual Studio's x64 command prompt"
        found.append(Fault(f"there is no C++ compiler ({compiler})", remedy))
    if not shutil.which("ninja"):
        found.append(Fault("there is no ninja", "pip install ninja, and activate the environment"))
    return found
