"""Runs unmodified StyleGAN repositories on the prebuilt operators; see docs/dropin.md.

The start-up hook imports this package the moment torch has been imported, which can be halfway
through ``import stylegan_ops``. So nothing here imports the operators until a repository asks.
"""

from typing import Optional

from . import environment, hooks, settings

__all__ = ["install"]


def install(*, trust: Optional[bool] = None, verbose: Optional[bool] = None) -> None:
    """Turn the drop-in on, for this process and for the Python processes that it starts.

    It may be called any number of times, also after a repository has been imported or has failed
    to import. An option that is left out keeps its earlier value, which at first is off.

    Args:
        trust: also serve plugins that have a familiar name but unfamiliar sources.
        verbose: report each replacement and mend on standard error.
    """
    settings.update(trust=trust, verbose=verbose)
    environment.reach_children()
    hooks.activate()
