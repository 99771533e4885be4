"""Why a call runs eagerly. Neither exception ever reaches a user."""


class NotCapturable(Exception):
    """This call has to run eagerly. The message completes "runs eagerly, because ..."."""


class NoGraphs(Exception):
    """This torch or this device has no CUDA graphs."""
