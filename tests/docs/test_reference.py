"""docs/reference.md says what the docstrings say."""

import runpy
from pathlib import Path

WRITER = runpy.run_path(str(Path(__file__).resolve().parents[2] / "ci" / "reference"))


def test_the_page_is_current():
    written = WRITER["PAGE"].read_text(encoding="utf-8")
    assert written == WRITER["page"](), "run ci/reference with a Python that has torch"


def test_a_list_of_arguments_becomes_a_table_and_prose_stays():
    table = WRITER["paragraph"]("x         images\nup, down  factors; |up| is\n          small")
    assert table.splitlines()[2:] == [
        "| `x` | images |",
        r"| `up`, `down` | factors; \|up\| is small |",
    ]
    assert WRITER["paragraph"]("Two lines\nof prose.") == "Two lines\nof prose."
