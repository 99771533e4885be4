"""The drop-in's options and messages. Options live in the environment, where children find them."""

import os
import sys
from typing import Hashable, List, Optional, Set

TRUST = "STYLEGAN_OPS_TRUST"
VERBOSE = "STYLEGAN_OPS_VERBOSE"
FINGERPRINTS = "STYLEGAN_OPS_FINGERPRINTS"

_said: Set[Hashable] = set()


def update(trust: Optional[bool] = None, verbose: Optional[bool] = None) -> None:
    """Set the options that are not None."""
    for variable, value in ((TRUST, trust), (VERBOSE, verbose)):
        if value:
            os.environ[variable] = "1"
        elif value is not None:
            os.environ.pop(variable, None)


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


def trust() -> bool:
    return _is_on(TRUST)


def extra_tables() -> List[str]:
    """The fingerprint tables to read beside the packaged one."""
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
    if _is_on(VERBOSE):
        tell(message)
