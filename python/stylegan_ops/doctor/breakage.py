"""Why `doctor` can't make its checks at all: torch is missing or broken, or this package is.

Nothing here imports torch, or more of this package than it must.
"""

import importlib.util
import os
import subprocess
import sys
import traceback
from typing import Dict, Optional

Problem = Dict[str, str]

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_GET_TORCH = "torch, as https://pytorch.org/get-started/locally/ says for this machine"
_TRY_TORCH = """
import sys
sys.path[:] = sys.argv[1:]
try:
    import torch
except Exception:
    pass
"""


def unusable_torch() -> Optional[Problem]:
    """What can be told of torch before importing it here, which a crash would not survive."""
    if "torch" in sys.modules or getattr(sys, "frozen", False):
        return None
    spec = importlib.util.find_spec("torch")
    if spec is None:
        cause = f"torch is not installed for {sys.executable}"
        return {"cause": cause, "remedy": f"install {_GET_TORCH}"}
    if not spec.has_location or not spec.submodule_search_locations:
        found = next(iter(spec.submodule_search_locations or ()), spec.origin)
        cause = f"what Python finds under the name torch is {found}, which is not PyTorch"
        return {
            "cause": cause,
            "remedy": f"rename or remove it, and if need be install {_GET_TORCH}",
        }
    command = [sys.executable, "-c", _TRY_TORCH, *sys.path]
    try:
        status = subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    except OSError:  # This Python can't start itself, as under an emulator. That is not torch.
        return None
    if status:
        cause = f"importing torch ({spec.origin}) crashes Python, with status {status}"
        return {"cause": cause, "remedy": f"reinstall {_GET_TORCH}"}
    return None


def _reinstall_command() -> str:
    try:
        from ..native import build_info

        return build_info.reinstall_command()
    except Exception:  # The damage is there too.
        return "pip install --force-reinstall --no-deps stylegan-ops"


def blame(error: BaseException) -> Problem:
    """The cause and the remedy of an error that ended the checks."""
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    files += [error.filename or ""] if isinstance(error, SyntaxError) else []
    innermost = next(file for file in reversed(files) if not file.startswith("<"))
    if innermost.startswith(_PACKAGE + os.sep) or hasattr(sys.modules.get("torch"), "Tensor"):
        return {
            "cause": f"stylegan-ops is damaged, or unfit for this torch ({reason}, in {innermost})",
            "remedy": _reinstall_command(),
        }
    from ..dropin.mends import known_errors

    remedies = [known_errors.hidden_torches(), f"reinstall {_GET_TORCH}"]
    if isinstance(error, ModuleNotFoundError) and not str(error.name).startswith("torch"):
        remedies[1] = f"install {error.name}, which torch needs"
    return {
        "cause": f"torch is installed, but importing it fails ({reason})",
        "remedy": "; otherwise ".join(filter(None, remedies)),
    }
