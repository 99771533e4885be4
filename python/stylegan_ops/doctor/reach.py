"""Which scripts reach each finding, and so how sure it is to stop them."""

import ast
from typing import Any, Dict, Iterable, List, NamedTuple, Set, Tuple

from ..dropin import survey
from . import uses
from .libraries import Answer
from .uses import Use

Json = Dict[str, Any]

_LEVELS = ("stops", "may stop", "note")


class Finding(NamedTuple):
    kind: str
    answer: Answer  # With no remedy, it is only worth knowing.
    line: int
    when: int


class File:
    """A Python file, and what has been found out about it."""

    def __init__(self, module: survey.Module) -> None:
        self.module = module
        self.plan = module.plan()
        self.findings: List[Finding] = []
        self.imports: List[Tuple[str, int]] = []  # The real path of each file, and when it is run.
        self.mends: List[str] = []
        self.needs = uses.Needs([], False, set())
        if module.error:
            self._fail(f"a file can't be read ({module.error})", "make it readable", 1)
            return
        try:
            self.needs = uses.read(ast.parse(module.text))
        except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
            reason = getattr(error, "msg", None) or str(error) or "it is nested too deeply"
            cause = f"this Python can't parse the file ({reason})"
            remedy = "correct the file, or use the Python that it was written for"
            self._fail(cause, remedy, getattr(error, "lineno", None) or 1)

    def _fail(self, cause: str, remedy: str, line: int) -> None:
        self.findings.append(Finding("file", Answer(cause, remedy), line, uses.ON_IMPORT))

    def note(self, kind: str, use: Use, answers: Iterable[Answer]) -> None:
        for answer in answers:
            if answer.cause:
                self.findings.append(Finding(kind, answer, use.line, use.when))
            elif answer.mend and answer.mend not in self.mends:
                self.mends.append(answer.mend)


Files = Dict[str, File]  # By real path.


def _scripts(files: Files, own: Files) -> List[str]:
    """In a repository that has none, any file may be where a program starts."""
    imported = {path for file in files.values() for path, _ in file.imports}
    return [
        path
        for path, file in own.items()
        if file.needs.is_script or ("/" not in file.module.name and path not in imported)
    ] or list(own)


def _run_by(files: Files, script: str, latest: int) -> Set[str]:
    """The files that a script imports, by statements that are at least as sure as `latest`."""
    found, pending = {script}, [script]
    for path in pending:
        for target, when in files[path].imports:
            is_run = when <= latest and (when != uses.AS_SCRIPT or path == script)
            if is_run and target in files and target not in found:
                found.add(target)
                pending.append(target)
    return found


class _Occurrence(NamedTuple):
    rank: int  # In `_LEVELS`.
    file: str
    line: int
    kind: str
    scripts: List[str]  # Those that it stops at their start.


def _rank(finding: Finding, is_in_use: bool) -> int:
    # An import within a function is mostly there for an optional feature.
    is_lazy = finding.kind == "import" and finding.when == uses.WHEN_CALLED
    is_sure = is_in_use and finding.when != uses.IN_A_BRANCH and not is_lazy
    level = "note" if not finding.answer.remedy else "stops" if is_sure else "may stop"
    return _LEVELS.index(level)


def _record(answer: Answer, occurrences: List[_Occurrence]) -> Json:
    places = dict.fromkeys((each.file, each.line) for each in sorted(occurrences))
    scripts = {script for each in occurrences for script in each.scripts if answer.remedy}
    return {
        "kind": occurrences[0].kind,
        "level": _LEVELS[min(occurrences).rank],
        "cause": answer.cause,
        "remedy": answer.remedy or None,
        "places": [{"file": file, "line": line} for file, line in places],
        "scripts": sorted(scripts, key=lambda name: (name.count("/"), name)),
    }


def records(files: Files, own: Files) -> List[Json]:
    """One record for each cause, the surest first. `own` leaves out the installed packages."""
    at_start = {path: _run_by(files, path, uses.AS_SCRIPT) for path in _scripts(files, own)}
    in_use = {path for script in at_start for path in _run_by(files, script, uses.WHEN_CALLED)}
    found: Dict[Answer, List[_Occurrence]] = {}
    for path, file in files.items():
        stopped_by = {
            uses.ON_IMPORT: [own[each].module.name for each in at_start if path in at_start[each]],
            uses.AS_SCRIPT: [file.module.name] if path in at_start else [],
        }
        for finding in file.findings:
            scripts = stopped_by.get(finding.when, [])
            if path in own or scripts:  # Most of an installed package is never called.
                rank = _rank(finding, path in in_use)
                here = _Occurrence(rank, file.module.name, finding.line, finding.kind, scripts)
                found.setdefault(finding.answer, []).append(here)
    return sorted(
        (_record(*item) for item in found.items()),
        key=lambda record: (_LEVELS.index(record["level"]), -len(record["scripts"])),
    )
