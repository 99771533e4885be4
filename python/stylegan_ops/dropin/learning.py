"""Adds a fork's files to a fingerprint table."""

import ast
import re
from typing import Iterator, NamedTuple, Optional

from . import dialects, digests, fingerprints, recognition, survey

# These load no plugin. Any other module must, or it is a plain PyTorch copy with its own meaning.
_WITHOUT_PLUGIN = ("nvlabs.conv2d_resample", "nvlabs.fma")


class Addition(NamedTuple):
    section: str  # Of the table: "plugins" or "modules".
    name: str  # The plugin or the dialect.
    digest: str
    file: str


def _dialect(text: str) -> Optional[str]:
    """The dialect whose functions a module defines, each with the same parameters."""
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError):
        return None
    defined = {
        node.name: [parameter.arg for parameter in node.args.args]
        for node in body
        if isinstance(node, ast.FunctionDef)
        and not (node.args.vararg or node.args.kwonlyargs or node.args.kwarg)
    }
    for dialect, functions in dialects.DIALECTS.items():
        if dialect == "rosinality.upfirdn2d" and not re.search(r"len\(\s*pad\s*\)", text):
            continue  # The early form has the same parameters, and never counts its paddings.
        if all(defined.get(name) == dialects.parameters(ours) for name, ours in functions.items()):
            return dialect
    return None


def additions(root: str, plugins_only: bool) -> Iterator[Addition]:
    """The files of the repository at `root` that no table knows yet."""
    table = fingerprints.current()
    for module in survey.modules(root):
        verdict = module.plan().verdict
        plugin = verdict and verdict.plugin
        if verdict and plugin:
            for path in verdict.unfamiliar:
                if verdict.sources[path] != recognition.MISSING:
                    yield Addition(
                        "plugins", plugin, verdict.sources[path], survey.relative(path, root)
                    )
        dialect = _dialect(module.text) if module.is_watched and not plugins_only else None
        if dialect and (plugin or dialect in _WITHOUT_PLUGIN):
            digest = digests.of_module(module.text)
            if table.dialect_of(digest) is None:
                yield Addition("modules", dialect, digest, module.name)
