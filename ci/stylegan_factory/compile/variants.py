"""Which targets see the same source, so that one run of the compiler's front end serves them all.

Three quarters of a device compile go into the PTX. Assembling one target's PTX for a later GPU is
what nvcc's `-gencode arch=compute_80,code=sm_90` does. The sources differ between GPUs only by way
of `__CUDA_ARCH__`, so two targets are alike if every condition on it has one value for both.
"""

import operator
import re
from collections.abc import Sequence
from functools import cache

from stylegan_factory.cell import Target, version_key
from stylegan_factory.compile import sources
from stylegan_factory.toolchains import nvrtc

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_COMPARISON = rf"__CUDA_ARCH__(?: / ([1-9]\d*))? ({'|'.join(_OPERATORS)}) ([1-9]\d*)"
_FEATURE = "__CUDA_ARCH_FEAT_"  # Such macros are defined for specific targets alone.
_START = r"(?<=if )|(?<= = )|(?<=\()"
_END = r" ?[);?]"
# Alternatives that make up a whole expression, or one comparison that is a whole operand.
_CONDITION = re.compile(
    rf"(?:{_START})(?:{_COMPARISON} \|\| )+{_COMPARISON}(?={_END})"
    rf"|(?:{_START}|(?<=&& |\|\| )){_COMPARISON}(?={_END}| &&| \|\|)"
)


def origins(targets: Sequence[Target], files: sources.Files) -> dict[Target, Target]:
    """For each of a cell's targets, the one whose PTX it is made from, which may be itself.

    That depends on the cell alone, so a wheel's bytes do not depend on what else is built.
    """
    conditions = _conditions(*files.values())
    asks_for_features = any(_FEATURE.encode() in text for text in files.values())
    shipped_as_ptx = {(target.sm, target.specific) for target in targets if target.kind == "ptx"}

    def origin(target: Target) -> Target:
        if (
            conditions is None
            or version_key(target.cuda) < nvrtc.ASSEMBLES_FROM
            or (target.sm, target.specific) in shipped_as_ptx
            or (target.specific and asks_for_features)
        ):
            return target
        alike = (
            each
            for each in targets
            if each.sm <= target.sm
            and version_key(each.cuda) <= version_key(target.cuda)
            and not each.specific
            and all(_holds(text, each.sm) == _holds(text, target.sm) for text in conditions)
        )
        return min(alike, key=lambda each: each.sm, default=target)

    return {target: origin(target) for target in targets}


@cache
def _conditions(*files: bytes) -> list[str] | None:
    """Each condition on the GPU, or None if the sources ask for it in any other way."""
    text = b"\n".join(files).decode(errors="replace").replace("\\\n", " ")
    text = re.sub(r"//.*", "", text)
    text = " ".join(re.sub(r"(?m)^\s*#.*", r"\g<0>;", text).split())  # `;` ends a directive too.
    if "__CUDA_ARCH" in _CONDITION.sub("", text).replace(_FEATURE, ""):
        return None
    return [match[0] for match in _CONDITION.finditer(text)]


@cache
def _holds(condition: str, sm: int) -> bool:
    return any(
        _OPERATORS[sign](10 * sm // int(divisor or 1), int(number))
        for divisor, sign, number in re.findall(_COMPARISON, condition)
    )
