"""Why a call runs eagerly. None of these ever reaches a user."""

from typing import Optional


class NotCapturable(Exception):
    """This call has to run eagerly. The message completes "runs eagerly, because ..."."""


class NotWorthwhile(NotCapturable):
    """A graph of this call, or of any part of it, would save no time."""


class OutOfMemory(NotCapturable):
    """A graph of this call would leave the program too little."""


class NoGraphs(Exception):
    """This torch or this device has no CUDA graphs."""


def leaves_to_parts(refusal: Optional[NotCapturable]) -> bool:
    """Whether the modules inside a call that was refused for this reason should seek graphs."""
    return refusal is not None and not isinstance(refusal, (NotWorthwhile, OutOfMemory))
