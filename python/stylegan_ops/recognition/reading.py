"""Says which of a file's functions we know. The drop-in and `doctor` both go by this."""

import re
from typing import Dict, Optional

from . import extensions, stored_modules, syntax
from .replacement import Catalogue, Meets, Replacement

_NAMES_AN_EXTENSION = re.compile(
    r"""\.(?:cu|cpp|cc)['"]|import (?:{})\b""".format("|".join(extensions.PREBUILT))
)


class Reading:
    """One module's text. It is parsed only if it names something that we know."""

    def __init__(self, catalogue: Catalogue, path: Optional[str], text: str) -> None:
        self.text = text
        named = catalogue.named_in(text)
        self.source = syntax.Source(text if named or _NAMES_AN_EXTENSION.search(text) else "")
        table = catalogue.digests()
        #: On the extension that it loads, if any.
        self.verdict = extensions.judge_wrapper(table, path, self.source) if path else None
        #: The replacements for which the module has a function of that name.
        self.candidates = [each for each in named if self.source.definition(each.target)]
        #: Those of them whose digest is known, each with what that digest covers.
        self.matches: Dict[Replacement, syntax.Closure] = {}
        for each in self.candidates:
            closure = each.closure(self.source)
            if closure and (
                closure.digest in table.functions.get(each.name, ())
                or stored_modules.vouches_for(table, text, each)
            ):
                self.matches[each] = closure

    def obstacle(self, replacement: Replacement, meets: Meets) -> Optional[str]:
        """Why a function with a known digest must still keep its code, if it must."""
        if replacement.plugin:
            if self.verdict is None and not extensions.familiar_name(self.source):
                return "it loads no plugin that we know"
            if self.verdict is not None and not self.verdict.served:
                return "its plugin's sources are not recognised"
        unmet = [name for name, accepted in replacement.needs.items() if not meets(name, accepted)]
        return f"it relies on {unmet[0]}, which keeps its own" if unmet else None

    def unknown(self) -> Dict[str, str]:
        """The functions with a familiar name that no table knows, each with that reason."""
        known = {each.target for each in self.matches}
        targets = [each.target for each in self.candidates if each.target not in known]
        return dict.fromkeys(targets, "it is not recognised")
