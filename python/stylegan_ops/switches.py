"""The one reading of the on/off environment variables. It needs no torch."""

import os
import sys
from typing import Set, Tuple

_ON = ("true", "yes", "on", "y")
_OFF = ("", "false", "no", "off", "n")

_reported: Set[Tuple[str, str]] = set()


def is_on(variable: str) -> bool:
    """On for true, yes, on or a number above 0, in any case. An unknown word is off, and said."""
    text = os.environ.get(variable, "")
    word = text.strip().lower()
    if word.isdecimal():
        return int(word) > 0
    if word not in _ON + _OFF and (variable, text) not in _reported:
        _reported.add((variable, text))
        print(
            f"stylegan-ops: {variable}={text} is not understood, and counts as off. Use 1 or 0.",
            file=sys.stderr,
        )
    return word in _ON
