"""Why a call runs eagerly. None of these ever reaches a user."""


class NotCapturable(Exception):
    """This call has to run eagerly. The message completes "runs eagerly, because ..."."""


class NotWorthwhile(NotCapturable):
    """A graph of this call, or of any part of it, would save no time."""


class OutOfMemory(NotCapturable):
    """A graph of this call would leave the program too little."""


class NoGraphs(Exception):
    """This torch or this device has no CUDA graphs."""
