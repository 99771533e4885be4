"""The answer to "will this run?", for people: the verdict, the remedies, and then the reasons."""

import re
from typing import Dict, Iterator, List, Optional

from .reach import LEVELS
from .records import FindingRecord, ScriptRecord

_NAMED = 4  # Places or scripts on one line. `--json` has them all.
_MOST_FINDINGS = 20
_VERDICTS = {"stops": "Will stop here", "may stop": "May stop here", None: "Should run here"}
_HEADINGS = {
    "stops": "What will stop it:",
    "may stop": "What may stop it, depending on its options:",
    "note": "Worth knowing:",
}
_INSTALLS = re.compile(r"pip install ([^,;]+)$")


def _some(items: List[str], most: int = _NAMED) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def verdict(scripts: List[ScriptRecord]) -> Iterator[str]:
    main = [each for each in scripts if each["main"]]
    for level, words in _VERDICTS.items():
        names = [s["name"] for s in main if (None if s["level"] == "note" else s["level"]) == level]
        if names:
            yield f"{words}: {_some(names, 3 * _NAMED)}"
    others = [each["name"] for each in scripts if not each["main"] and each["level"] == "stops"]
    if others:
        yield f"Of {len(scripts) - len(main)} other scripts, these will stop: {_some(others)}"
    if not scripts:
        yield "There is no Python file here."


class Listing:
    """The findings that are shown, which are numbered in that order."""

    def __init__(self, findings: List[FindingRecord], is_verbose: bool) -> None:
        self._is_verbose = is_verbose
        relevant = [each for each in findings if self._level(each)]
        self._relevant = sorted(relevant, key=lambda each: LEVELS.index(str(self._level(each))))
        self._shown = self._relevant if is_verbose else self._relevant[:_MOST_FINDINGS]
        self.left_out = len(findings) - len(self._shown)

    def _level(self, finding: FindingRecord) -> Optional[str]:
        return finding["level"] if self._is_verbose else finding["main_level"]

    def _pip_line(self) -> Iterator[str]:
        by_level: Dict[Optional[str], Dict[str, None]] = {}
        for finding in self._relevant:
            match = _INSTALLS.match(finding["remedy"] or "")
            if match:
                words = by_level.setdefault(self._level(finding), {})
                words.update(dict.fromkeys(match.group(1).split()))
        if by_level:
            first, *optional = by_level.values()
            extra = [word for words in optional for word in words if word not in first]
            comment = f"    # for some options also: {' '.join(extra)}" if extra else ""
            yield f"  pip install {' '.join(first)}{comment}"
            yield "    (names that we do not know are the modules' own: compare with its README)"

    def remedies(self) -> Iterator[str]:
        numbers: Dict[str, List[str]] = {}
        for number, finding in enumerate(self._shown, 1):
            remedy = finding["remedy"]
            if remedy and not _INSTALLS.match(remedy):
                numbers.setdefault(remedy, []).append(str(number))
        lines = list(self._pip_line())
        lines += [f"  for {', '.join(each)}: {remedy}" for remedy, each in numbers.items()]
        if lines:
            yield from ["", "Remedies:", *lines]

    def reasons(self) -> Iterator[str]:
        heading = None
        for number, finding in enumerate(self._shown, 1):
            if heading != _HEADINGS[str(self._level(finding))]:
                heading = _HEADINGS[str(self._level(finding))]
                yield from ["", heading]
            places = [f"{each['file']}:{each['line']}" for each in finding["places"]]
            if not self._is_verbose:
                yield f"{number:3}. {finding['cause']}, at {_some(places, 1)}"
                continue
            yield from [f"{number:3}. {finding['cause']}", f"     at {_some(places)}"]
            if finding["scripts"]:
                yield f"     stops {_some(finding['scripts'])} at the start"
