"""What a fingerprint ignores, and what it must not."""

import pytest

from stylegan_ops.recognition import digests, stored_modules

SOURCE = '#define A 1\nint f(int x) { return x + A; }\nconst char* s = "a // b";\n'
MODULE = 'def f(x):\n    if x:\n        x = g(x, "a # b")\n    return x\n'


@pytest.mark.parametrize(
    "old, new",
    [
        ("int f", "// a licence\n/* over\n two lines */ int f"),
        ("{ return x + A; }", "{\n\treturn x+A;\n}"),
        ("A 1", "A \\\n 1 // one"),
    ],
)
def test_a_source_is_the_same_but_for_comments_and_white_space(old, new):
    assert digests.of_source(SOURCE.replace(old, new)) == digests.of_source(SOURCE)


@pytest.mark.parametrize(
    "old, new", [("+", "-"), ("// b", "// c"), ("a //", "a  //"), ("1\n", "1 "), ("int x", "intx")]
)
def test_any_other_change_to_a_source_counts(old, new):
    assert digests.of_source(SOURCE.replace(old, new)) != digests.of_source(SOURCE)


@pytest.mark.parametrize(
    "old, new",
    [
        ("def f(x):", '# a licence\n\ndef f(x):  # it\'s\n    r"""One.\n\n    "Two"."""'),
        ("    ", "\t"),
        ("g(x, ", "g(\n  x,\n"),
        ("x = ", "x = \\\n"),
        ('"', "'"),
    ],
)
def test_a_module_is_the_same_but_for_comments_docstrings_and_layout(old, new):
    assert stored_modules.of_module(MODULE.replace(old, new)) == stored_modules.of_module(MODULE)


@pytest.mark.parametrize(
    "old, new", [("    return", "        return"), ("# b", "# c"), ('"a', 'b"a'), ("g(", "h(")]
)
def test_any_other_change_to_a_module_counts(old, new):
    assert stored_modules.of_module(MODULE.replace(old, new)) != stored_modules.of_module(MODULE)


def test_line_endings_a_byte_order_mark_and_a_foreign_comment_do_not_count(tmp_path):
    path = tmp_path / "a.cu"
    path.write_bytes(b"\xef\xbb\xbf// \xd6\xd0\r\n" + SOURCE.replace("\n", "\r\n").encode())
    assert digests.of_source(digests.read(str(path))) == digests.of_source(SOURCE)
