"""Options and messages. Options live in the environment, where child processes find them."""

import os
import sys
from typing import Dict, Hashable, List, Optional, Set, Union

TRUST = "STYLEGAN_OPS_TRUST"
VERBOSE = "STYLEGAN_OPS_VERBOSE"
OPS_ONLY = "STYLEGAN_OPS_OPS_ONLY"
GRAPHS = "STYLEGAN_OPS_GRAPHS"
DEVICE = "STYLEGAN_OPS_DEVICE"
OFF = "STYLEGAN_OPS_OFF"
FINGERPRINTS = "STYLEGAN_OPS_FINGERPRINTS"
PRECISE = "STYLEGAN_OPS_PRECISE"

#: The variable behind each option of `install`, `run` and `enable`.
VARIABLES = {
    "trust": TRUST,
    "verbose": VERBOSE,
    "ops_only": OPS_ONLY,
    "graphs": GRAPHS,
    "device": DEVICE,
}
DEVICES = ("cpu", "cuda")

_ON = ("true", "yes", "on", "y")
_OFF = ("", "false", "no", "off", "n")

_said: Set[Hashable] = set()


def is_on(variable: str) -> bool:
    """On for true, yes, on or a number above 0, in any case. An unknown word is off, and said."""
    text = os.environ.get(variable, "")
    word = text.strip().lower()
    if word.isdecimal():
        return int(word) > 0
    if word not in _ON + _OFF:
        tell(f"{variable}={text} is not understood, and counts as off. Use 1 or 0.")
    return word in _ON


def as_variables(**options: Union[bool, str, None]) -> Dict[str, str]:
    """The variables that turn on those options which are on."""
    return {
        VARIABLES[name]: str(value) if name == "device" else "1"
        for name, value in options.items()
        if value
    }


def update(**options: Union[bool, str, None]) -> None:
    """Set the options that are not None. Raises ValueError, and sets none, for a bad device."""
    if options.get("device") not in (None, *DEVICES):
        raise ValueError(f"device must be 'cpu' or 'cuda', got {options['device']!r}")
    for name, value in options.items():
        if value is not None:
            os.environ.pop(VARIABLES[name], None)
    os.environ.update(as_variables(**options))


def trust() -> bool:
    return is_on(TRUST)


def verbose() -> bool:
    return is_on(VERBOSE)


def ops_only() -> bool:
    return is_on(OPS_ONLY)


def graphs() -> bool:
    return is_on(GRAPHS)


def is_off() -> bool:
    return is_on(OFF)


def device() -> Optional[str]:
    """Returns "cpu" if what names CUDA is to run on the CPU, and otherwise None."""
    word = os.environ.get(DEVICE, "").strip().lower()
    if word not in ("", *DEVICES):
        tell(f"{DEVICE}={os.environ[DEVICE]} is not understood, and is ignored. Use cpu or cuda.")
    return "cpu" if word == "cpu" else None


def extra_tables() -> List[str]:
    """The fingerprint tables to read beside the packaged ones."""
    return [path for path in os.environ.get(FINGERPRINTS, "").split(os.pathsep) if path]


def tell(message: str, key: Optional[Hashable] = None) -> None:
    """Print a message, once for each `key` (by default, once for each text).

    This is no warning, because many of these repositories silence all warnings.
    """
    key = message if key is None else key
    if key not in _said and sys.stderr is not None:
        _said.add(key)
        sys.stderr.write(f"stylegan-ops: {message}\n")  # One write, so that ranks do not mix.
        sys.stderr.flush()


def report(message: str) -> None:
    """Print a message once, in verbose mode only."""
    if verbose():
        tell(message)
