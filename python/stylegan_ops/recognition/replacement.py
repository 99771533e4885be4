"""A meaning that we can replace, and the catalogue of all of them."""

import re
from typing import Callable, Dict, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple

from . import extensions, fingerprints, syntax

_BINDING = re.compile(r"^[ \t]*(?:def|class)[ \t]+(\w+)", re.MULTILINE)
# How a wrapper comes by its plugin doesn't count: the plugin's sources are judged separately.
_PLUGIN_LOADING = (
    *("_init", "_plugin", "fused", "fused_act_ext", "upfirdn2d_op", "upfirdn2d_ext"),
    *("filtered_lrelu_op", "bias_act_cuda", "upfirdn2d_cuda", "ext_module"),
)


class Replacement:
    """One meaning of one function. Tables of digests say which texts have it.

    name       what those tables call it
    signature  a function, or "Class.method". An operator's has its parameters too, by which
               `stylegan-ops fingerprint` tells the operators apart
    needs      for a dotted name that it calls, the meanings of which that must have one. A name
               that its module lacks is no obstacle
    parts      the meanings that its layer's submodules must have where its module names their
               classes. Ours would fall back for others at every call, so a trace serves them better
    plugin     the plugin that it calls
    sign       text without which a file is not even compared with it, if its name is common
    ignores    dotted names whose values don't matter: switches between ways to the same result,
               and functions that our version calls just as the original does
    is_helper  whether it is only recognised, for the sake of those that call it
    """

    def __init__(
        self,
        name: str,
        signature: str,
        needs: Optional[Mapping[str, Sequence["Replacement"]]] = None,
        plugin: Optional[str] = None,
        sign: str = "",
        ignores: Sequence[str] = (),
        is_helper: bool = False,
        parts: Sequence["Replacement"] = (),
    ) -> None:
        self.name, self.needs, self.plugin, self.sign = name, needs or {}, plugin, sign
        self.ignores, self.is_helper, self.parts = ignores, is_helper, parts
        self.target, *parameters = re.findall(r"[\w.]+", signature)
        self.parameters: Tuple[str, ...] = tuple(parameters)
        self.is_operator = bool(parameters)

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def unknown_part(self, meets: "Meets") -> Optional[str]:
        """Why it should keep its code for the sake of a submodule, if it should."""
        unknown = [each.target for each in self.parts if not meets(each.target, [each])]
        return f"it relies on {unknown[0]}, which keeps its own" if unknown else None

    def plugin_names(self, source: syntax.Source) -> Set[str]:
        """The variables and functions through which its module comes by a plugin."""
        return {*_PLUGIN_LOADING, *(extensions.plugin_variables(source) if self.plugin else ())}

    def closure(self, source: syntax.Source) -> Optional[syntax.Closure]:
        """Its function in a text, with the helpers there that the digest covers."""
        return source.closure(self.target, {*self.needs, *self.plugin_names(source)})


#: Whether a dotted name in a file stands for a function with one of these meanings.
Meets = Callable[[str, Sequence[Replacement]], bool]


class Catalogue(NamedTuple):
    """Some replacements, each after those that it needs, and the files of their digests."""

    replacements: Tuple[Replacement, ...]
    tables: Tuple[str, ...]

    def digests(self) -> fingerprints.Table:
        """With those of the user's own tables."""
        return fingerprints.merged(self.tables)

    def named_in(self, text: str) -> List[Replacement]:
        """Those whose function or class a text seems to define. This parses nothing."""
        defined = set(_BINDING.findall(text))
        return [
            each
            for each in self.replacements
            if each.target.partition(".")[0] in defined and each.sign in text
        ]

    def by_name(self) -> Dict[str, Replacement]:
        return {each.name: each for each in self.replacements}
