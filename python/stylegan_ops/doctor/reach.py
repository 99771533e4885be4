"""Which scripts reach each finding, and so how sure it is to stop them."""

import ast
import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Set, Tuple

from ..dropin import survey
from . import uses
from .libraries import Answer
from .records import FindingRecord, ScriptRecord
from .uses import Use

LEVELS = ("stops", "may stop", "note")
_STOPS, _MAY_STOP, _NOTE = range(len(LEVELS))


class Finding(NamedTuple):
    kind: str
    answer: Answer  # With no remedy, it is only worth knowing.
    use: Use


class File:
    """A Python file or a checkpoint, and what has been found out about it."""

    def __init__(self, module: survey.Module, is_own: bool) -> None:
        self.module = module
        self.is_own = is_own  # Whether it is the repository's, and not an installed package's.
        self.plan = module.plan()
        self.code = re.sub("#.*", "", module.text)
        self.findings: List[Finding] = []
        self.imports: List[Tuple[str, Use]] = []  # The real path of each file that it runs.
        self.libraries: Set[str] = set()  # Those that it imports, of the ones that we can ask.
        self.mends: List[str] = []
        self.needs = uses.Needs([], False, set(), {})
        edit = re.search(r"\bsys\.path\b|addsitedir", self.code)
        #: The first line that may add to Python's path.
        self.edits_path_at = edit and self.code.count("\n", 0, edit.start()) + 1
        if module.error:
            is_text = "decode" in module.error or "encoding" in module.error
            remedy = "save it as UTF-8" if is_text else "make it readable"
            self._fail(f"a file can't be read ({module.error})", remedy, 1)
            return
        try:
            self.needs = uses.read(ast.parse(module.text))
        except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
            reason = getattr(error, "msg", None) or str(error) or "it is nested too deeply"
            cause = f"this Python can't parse the file ({reason})"
            remedy = "correct the file, or use the Python that it was written for"
            self._fail(cause, remedy, getattr(error, "lineno", None) or 1)

    def _fail(self, cause: str, remedy: str, line: int) -> None:
        self.note("file", Use("file", "", line, uses.ON_IMPORT), [Answer(cause, remedy)])

    def note(self, kind: str, use: Use, answers: Iterable[Answer]) -> None:
        for answer in answers:
            if answer.cause:
                self.findings.append(Finding(kind, answer, use))
            elif answer.mend and answer.mend not in self.mends:
                self.mends.append(answer.mend)


Files = Dict[str, File]  # By real path.


def scripts_among(files: Files) -> List[str]:
    """In a repository that has none, any file may be where a program starts."""
    imported = {path for file in files.values() for path, _ in file.imports}
    own = {path: file for path, file in files.items() if file.is_own and path.endswith(".py")}
    return [
        path
        for path, file in own.items()
        if file.needs.is_script or ("/" not in file.module.name and path not in imported)
    ] or list(own)


class _Run:
    """The code that one script may run, by statements that are at least as sure as `latest`.

    A function or a class at a file's top level counts once other such code has named it.
    """

    def __init__(self, files: Files, script: str, latest: int) -> None:
        self._script, self._latest = script, latest
        self._paths, self._words = {script}, {""}
        size = 0
        while size != len(self._paths) + len(self._words):
            size = len(self._paths) + len(self._words)
            for path in list(self._paths):
                mentions = files[path].needs.mentions
                self._words.update(*(mentions[owner] for owner in mentions if owner in self._words))
                imports = files[path].imports
                self._paths.update(to for to, use in imports if to in files and self.has(path, use))

    def has(self, path: str, use: Use) -> bool:
        is_run = use.when <= self._latest and (path == self._script or not use.is_for_script)
        return is_run and path in self._paths and use.owner in self._words


class _Script:
    def __init__(self, files: Files, path: str) -> None:
        self.name = files[path].module.name
        self._files = files
        self._start, self._sure, self._possible = (
            _Run(files, path, latest)
            for latest in (uses.AS_SCRIPT, uses.WHEN_CALLED, uses.IN_A_BRANCH)
        )

    def starts_with(self, path: str, finding: Finding) -> bool:
        return self._start.has(path, finding.use)

    def rank(self, path: str, finding: Finding) -> Optional[int]:
        """Its place in `LEVELS`, if the script may reach a finding."""
        use = finding.use
        # Most of an installed package is never called.
        if not (self._possible if self._files[path].is_own else self._start).has(path, use):
            return None
        if not finding.answer.remedy:
            return _NOTE
        # An import within a function is mostly there for an optional feature.
        is_lazy = finding.kind in ("import", "path") and use.when == uses.WHEN_CALLED
        return _STOPS if self._sure.has(path, use) and not is_lazy else _MAY_STOP


def _level(ranks: Iterable[Optional[int]]) -> Optional[str]:
    known = [rank for rank in ranks if rank is not None]
    return LEVELS[min(known)] if known else None


class _Place(NamedTuple):
    order: Tuple[bool, int]  # What concerns the main scripts comes first, and then what is sure.
    file: str
    line: int


class _Cause:
    """All findings with one answer."""

    def __init__(self, finding: Finding) -> None:
        self.kind, self.answer = finding.kind, finding.answer
        self.places: List[_Place] = []
        self.stopped_at_start: Set[str] = set()

    def order(self) -> Tuple[int, int]:
        return min(place.order[1] for place in self.places), -len(self.stopped_at_start)

    def record(self, main_level: Optional[str]) -> FindingRecord:
        places = dict.fromkeys((each.file, each.line) for each in sorted(self.places))
        return {
            "kind": self.kind,
            "level": LEVELS[self.order()[0]],
            "main_level": main_level,
            "cause": self.answer.cause,
            "remedy": self.answer.remedy or None,
            "places": [{"file": file, "line": line} for file, line in places],
            "scripts": sorted(self.stopped_at_start, key=lambda name: (name.count("/"), name)),
        }


class Outlook(NamedTuple):
    findings: List[FindingRecord]  # One for each cause, the surest first.
    scripts: List[ScriptRecord]


def outlook(files: Files, script_paths: Sequence[str], main_paths: Sequence[str]) -> Outlook:
    scripts = {path: _Script(files, path) for path in script_paths}
    causes: Dict[Answer, _Cause] = {}
    by_script: Dict[str, List[Optional[int]]] = {path: [] for path in scripts}
    for_main: Dict[Answer, List[Optional[int]]] = {}
    for path, file in files.items():
        for finding in file.findings:
            ranks = {each: script.rank(path, finding) for each, script in scripts.items()}
            level, main_ranks = _level(ranks.values()), [ranks[each] for each in main_paths]
            if not (level or file.is_own):
                continue
            rank = LEVELS.index(level) if level else _MAY_STOP if finding.answer.remedy else _NOTE
            cause = causes.setdefault(finding.answer, _Cause(finding))
            order = not _level(main_ranks), rank
            cause.places.append(_Place(order, file.module.name, finding.use.line))
            for_main.setdefault(finding.answer, []).extend(main_ranks)
            for each, script in scripts.items():
                by_script[each].append(ranks[each])
                if finding.answer.remedy and script.starts_with(path, finding):
                    cause.stopped_at_start.add(script.name)
    return Outlook(
        [
            cause.record(_level(for_main[cause.answer]))
            for cause in sorted(causes.values(), key=_Cause.order)
        ],
        [
            {"name": script.name, "main": path in main_paths, "level": _level(by_script[path])}
            for path, script in scripts.items()
        ],
    )
