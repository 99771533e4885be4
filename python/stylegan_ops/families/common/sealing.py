"""Calls of a whole network during which no code runs but ours and what we have recognised.

Nothing can be patched in such a call. So each function's assumptions are checked once in it, and
not at each layer, where that would take a quarter of the time at batch 1.
"""

import threading
from typing import Dict, Iterable, Iterator, List, Optional, Tuple

from torch import Tensor
from torch.nn import Module, ModuleList

from ...reads.modules import all_only_run_forward
from . import assumptions

_CONTAINERS = (Module, ModuleList)  # These are never called.
_MOST_LAYERS = 10000  # More would mean that a layer holds its own parent.


class Seal:
    """Use it in a `with`. It has no effect unless these layers and all that they hold are known."""

    def __init__(self, layers: Iterable[Optional[Module]]) -> None:
        #: The name of each layer's meaning, by the layer's identity.
        self.meanings: Dict[int, Optional[str]] = {}
        #: Parents before their children. It is empty if the seal has no effect.
        self.layers: List[Module] = [each for each in layers if each is not None]
        #: The styles that have been made ahead, by the identity of their affine layer. Each has the
        #: address of the latent that it was made from.
        self.styles: Dict[int, Tuple[int, Tensor]] = {}
        #: Makes more of them, for when those are used up.
        self.more_styles: Iterator[Dict[int, Tuple[int, Tensor]]] = iter(())

    def __enter__(self) -> "Seal":
        self._earlier = thread.seal, assumptions.thread.held
        assumptions.thread.held = set()
        if self._knows_all():
            thread.seal = self
        else:
            thread.seal, assumptions.thread.held, self.layers = None, None, []
        return self

    def __exit__(self, *failure: object) -> None:
        thread.seal, assumptions.thread.held = self._earlier

    def _knows_all(self) -> bool:
        layers = self.layers
        for layer in layers:  # It grows meanwhile.
            if layer._modules:
                layers += [each for each in layer._modules.values() if each is not None]
                if len(layers) > _MOST_LAYERS:
                    return False
        kinds = list(map(type, layers))
        known = {
            kind: "" if kind in _CONTAINERS else assumptions.meaning_of(kind) for kind in set(kinds)
        }
        self.meanings = dict(zip(map(id, layers), map(known.__getitem__, kinds)))
        return None not in known.values() and all_only_run_forward(layers)


class _Thread(threading.local):
    seal: Optional[Seal] = None


thread = _Thread()
