"""The layers that the drop-in replaces. This module needs no torch."""

from typing import Tuple

from ..dropin.replacements import Replacement

REPLACEMENTS: Tuple[Replacement, ...] = ()
