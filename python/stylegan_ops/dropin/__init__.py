"""Runs unmodified StyleGAN repositories on the prebuilt operators; see docs/dropin.md.

The start-up hook imports this package while Python starts. So nothing here imports torch, or much
else, until a repository asks.
"""

from typing import Optional

from .. import settings

__all__ = ["install"]


def install(
    *,
    trust: Optional[bool] = None,
    verbose: Optional[bool] = None,
    ops_only: Optional[bool] = None,
    graphs: Optional[bool] = None,
    device: Optional[str] = None,
) -> None:
    """Turn the drop-in on, for this process and for the Python processes that it starts.

    It may be called any number of times, also after a repository has been imported or has failed
    to import. An option that is left out keeps its earlier value, which at first is off.

    trust     also serve plugins that have a familiar name but unfamiliar sources
    verbose   report each replacement and mend on standard error, and what keeps its own code
    ops_only  replace only the operators of what is imported from now on, and no layers
    graphs    replay networks as CUDA graphs
    device    "cpu" runs on the CPU what names CUDA
    """
    from . import hooks
    from .processes import children

    settings.update(trust=trust, verbose=verbose, ops_only=ops_only, graphs=graphs, device=device)
    children.reach()
    hooks.activate()
