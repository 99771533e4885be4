"""What a report says of a repository. These are a format, as `--json` prints them."""

from typing import TYPE_CHECKING, List, Optional

if TYPE_CHECKING:
    from typing import TypedDict  # novermin
else:  # Before Python 3.8 there is none.
    TypedDict = dict


class PlaceRecord(TypedDict):
    file: str
    line: int


class FindingRecord(TypedDict):
    kind: str
    level: str  # One of `reach.LEVELS`.
    main_level: Optional[str]  # The same for the main scripts, if they reach it.
    cause: str
    remedy: Optional[str]
    places: List[PlaceRecord]
    scripts: List[str]  # Those that it stops at their start.


class ScriptRecord(TypedDict):
    name: str
    main: bool
    level: Optional[str]  # That of its surest finding.
