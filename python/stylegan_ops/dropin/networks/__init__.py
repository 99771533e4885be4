"""Opens NVlabs' network pickles without their repository."""

import inspect
import io
import os
import pickle
from typing import IO, Any, Dict, Union

import torch

from . import persistence

__all__ = ["load_network"]


def _storage_on_cpu(content: bytes) -> object:
    has_switch = "weights_only" in inspect.signature(torch.load).parameters
    options: Dict[str, Any] = {"weights_only": False} if has_switch else {}
    return torch.load(io.BytesIO(content), map_location="cpu", **options)


class _TensorFlowError(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        if module.startswith(("dnnlib.tflib", "tfutil")):
            raise _TensorFlowError
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return _storage_on_cpu
        if name == "_reconstruct_persistent_obj":
            return persistence.reconstruct
        ours = persistence.MODULES.find(module)
        return super().find_class(module, name) if ours is None else getattr(ours, name)


def _read(file: IO[bytes], name: str) -> Dict[str, Any]:
    try:
        content = _Unpickler(file).load()
    except _TensorFlowError:
        raise ValueError(
            f"{name} is a pickle of the TensorFlow StyleGAN. Convert it first, with legacy.py of "
            "NVlabs' stylegan2-ada-pytorch or stylegan3."
        ) from None
    except (EOFError, pickle.UnpicklingError) as error:
        raise ValueError(
            f"{name} is cut short, or is no pickle ({error}). Download it again; or, if it is a "
            "checkpoint that `torch.save` wrote, open it with `torch.load`."
        ) from None
    except ImportError as error:
        raise ImportError(
            f"the networks in {name} need more than NVlabs' own support code: {error}. Install "
            "that package, or put the repository that made the file on `sys.path`.",
            name=error.name,
        ) from error
    values = content.values() if isinstance(content, dict) else ()
    if isinstance(content, torch.nn.Module):
        return {"G_ema": content}
    if not any(isinstance(value, torch.nn.Module) for value in values):
        raise ValueError(
            f"{name} holds no networks, so it is not one of NVlabs' .pkl files. If it is a "
            "checkpoint that `torch.save` wrote, open it with `torch.load`."
        )
    return dict(content)


def load_network(path: Union[str, "os.PathLike[str]", IO[bytes]]) -> Dict[str, Any]:
    """Open a .pkl file of StyleGAN2-ADA or StyleGAN3, on our operators and layers.

    Such a file holds Python source, which this runs: open only files that you trust. Its
    repository is not needed, and the drop-in is not turned on.

    Returns the file's dictionary, with every tensor on the CPU. "G_ema" is the generator to draw
    with; most files also have "G" and "D". A file that holds one bare network gives it as "G_ema".

    Raises ValueError for a file that is cut short, of the TensorFlow era, or of another kind.
    """
    if not isinstance(path, (str, os.PathLike)):
        return _read(path, str(getattr(path, "name", "the file")))
    with open(path, "rb") as file:
        return _read(file, os.fspath(path))
