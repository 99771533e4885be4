"""What a matrix file means, however it is typed, and how a bad one is refused."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stylegan_factory import facts
from stylegan_factory.errors import MatrixError
from stylegan_factory.matrix import arches, document
from stylegan_factory.matrix.document import Node
from stylegan_factory.matrix.load import load

CLEAN = """\
torch:
  "1.10": ["11.3"]
  "1.12": ["11.6"]
  "2.10": ["12.8"]
arch: [default, slim]
platform: [linux_x86_64, win_amd64]
arch-lists:
  slim: "8.0;8.6+PTX"
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "m.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return read


def identifiers(matrix):
    return [cell.identifier for cell in matrix.cells]


def test_the_axes_are_crossed(read):
    assert identifiers(read(CLEAN)) == [
        f"{tag}{suffix}-{platform}"
        for tag in ("pt110cu113", "pt112cu116", "pt210cu128")
        for suffix in ("", ".slim")
        for platform in ("linux_x86_64", "win_amd64")
    ]


def test_lists_of_torch_and_cuda_are_crossed_then_excluded_then_included(read):
    matrix = read("""
        torch: [1.12, 1.13]
        cuda: [11.6, 11.7]
        platform: win_amd64
        exclude: [{torch: 1.12.1}, {torch: "1.*", cuda: cu116}]
        include: [{torch: 1.12, cuda: 11.6}, {torch: 2.0.1+cu118, platform: linux_x86_64}]
    """)
    assert identifiers(matrix) == [
        "pt113cu117-win_amd64",
        "pt112cu116-win_amd64",
        "pt20cu118-linux_x86_64",
    ]


def test_an_excluded_cell_need_not_be_buildable(read):
    text = "torch: {2.0: 11.7 11.8}\narch: Hopper\nexclude: [{cuda: 11.7}]"
    assert identifiers(read(text)) == ["pt20cu118-linux_x86_64"]


TYPED = {
    "unquoted": CLEAN.replace('"', ""),
    "patch version": CLEAN.replace('"1.12"', "1.12.1"),
    "torch's own version": CLEAN.replace('"1.12": ["11.6"]', "1.12.1+cu116:"),
    "cu116": CLEAN.replace('["11.6"]', "cu116"),
    "CUDA patch version": CLEAN.replace('"11.6"', "11.6.2"),
    "sm_86": CLEAN.replace('"8.0;8.6+PTX"', "sm_80 sm_86 compute_86"),
    "Ampere": CLEAN.replace('"8.0;8.6+PTX"', "Ampere"),
    "commas": CLEAN.replace('"8.0;8.6+PTX"', "8.0, 8.6+PTX,"),
    "spaces": CLEAN.replace('"8.0;8.6+PTX"', "8.6 + ptx  8.0"),
    "list": CLEAN.replace('"8.0;8.6+PTX"', "[80, 8.6+PTX, 8.6]"),
    "capitals": CLEAN.replace("slim:", "Slim:").replace("win_amd64", "Win-AMD64"),
    "alias": CLEAN.replace('"11.3"', "&c 11.3").replace("arch:", "exclude: ~\ninclude: []\narch:"),
    "document marks": f"---\n{CLEAN}...\n",
    "no-break spaces": CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
    "BOM and CRLF": codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.encode("utf-16"),
    "200 KB of spaces": CLEAN.replace("8.0;", "8.0" + " " * 200_000),
    "Latin-1 comment": f"# for André\n{CLEAN}".encode("latin-1"),
}


@pytest.mark.parametrize("typed", TYPED.values(), ids=TYPED)
def test_a_file_as_people_type_it_gives_the_clean_plan(read, typed):
    assert typed != CLEAN
    assert read(typed).cells == read(CLEAN).cells


ONE = "torch: {1.12: 11.6}\n"
LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10)
)
MINORS = " ".join(f"{major}.{minor}" for major in range(2, 60) for minor in range(99))
REFUSED = {
    "sm too new": ("torch: {1.7: 11.0}\narch: 8.6", 2, "sm_86 needs CUDA 11.1", "Use CUDA 11.1"),
    "sm dropped": ("torch: {2.9: 13.0}\narch: Volta", 2, "has dropped sm_70", "CUDA 12.9 or older"),
    "sm unknown": (ONE + "arch: 8.5", 2, "no known CUDA compiles for sm_85", "cuda.yaml"),
    "not an arch": (ONE + "arch: slm", 2, "`slm` is not a GPU", "Named lists: default"),
    "unnamed list": (ONE + "arch: [default, slim]", 2, "`slim` is not under", "Known: default"),
    "empty list": (ONE + "arch-lists:\n  slim:", 3, "empty", "at least one"),
    "list name": (ONE + "arch-lists: {my_list: 8.6}", 2, "`my_list` cannot be", "letters"),
    "unknown key": (ONE + "platforms: [win_amd64]", 2, "unknown key `platforms`", "`platform`?"),
    "inner key": (ONE + "include:\n- {torch: 2.0, cuda: 11.7, 11.8}", 3, "`11.8`", "put [ ]"),
    "duplicate key": ("torch:\n  1.12: 11.3\n  1.12: 11.6", 3, "duplicate key `1.12`", "Merge"),
    "one tag": ("torch:\n  1.12: 11.6\n  1.12.1: cu116", 3, "tag pt112cu116", "Remove one"),
    "included twice": (ONE + "include: [{torch: 1.12, cuda: 11.6}]", 2, "m.yaml:1", "Remove"),
    "idle value": (ONE + "exclude:\n- {cuda: [11.6, 12.*]}", 3, "`12.*` matches nothing", "11.6"),
    "idle rule": (
        "torch: {1.12: 11.6, 2.0: 11.8}\nexclude:\n- {torch: 2.0, cuda: 11.6}",
        *(3, "matches nothing", "remove it"),
    ),
    "idle default": (ONE + "default: [pt112cu116]", 2, "matches nothing", "-linux_x86_64`?"),
    "idle waiver": (ONE + "waivers:\n  pt9*: why", 3, "`pt9*` matches nothing", "plan --all"),
    "mute waiver": (ONE + "waivers:\n  pt1*:", 3, "no reason", "pattern: reason"),
    "idle container": (ONE + "containers: {7.*: a/b}", 2, "`7.*` matches nothing", "12.*"),
    "old CUDA": ("torch:\n  1.7: 10.2", 2, "CUDA 10.2 cannot be built", "11.1 or newer"),
    "unpinned CUDA": ("torch:\n  2.2: 12.2", 2, "no compiler is pinned", "cuda.yaml"),
    "lost zero": ("torch:\n  1.1: 11.1", 2, "older than 1.6", "write 1.10"),
    "two CUDAs": ("torch: 1.12.1+cu113\ncuda: 11.6", 2, "not a build for CUDA 11.6", "same CUDA"),
    "no CUDA": ("\ntorch: [1.12]", 2, "no CUDA version", "Give `cuda`"),
    "platform": (ONE + "platform: win64", 2, "unknown platform", "`win_amd64`?"),
    "URL": (ONE + "index-url: example.org", 2, "not a URL", "https://"),
    "sm twice": ("universal:\n  win_amd64: {11.8: 8.0, 12.8: 8.0}", 2, "already", "one list"),
    "empty": ("# nothing\n", 1, "no cells", "Add some"),
    "tab": ("torch:\n\t1.12: 11.6", 2, "not YAML", "Indent with spaces"),
    "two documents": (f"{ONE}---\n{ONE}", 3, "second document", "Remove"),
    "control character": (ONE + "\0", 2, "U+0000", "UTF-8"),
    "alias to itself": ("torch: &a [*a]", 1, "no anchor", "quote"),
    "alias expansion": (LAUGHS, 5, "more than 20000", "fewer aliases"),
    "aliased words": (
        f"{ONE}arch: [&a {'8.6 ' * 10_000}{', *a' * 15_000}]",
        *(2, "more than 20000", "fewer aliases"),
    ),
    "aliased commas": (
        f"{ONE}arch: [&a '8.6{',' * 100_000}'{', *a' * 15_000}]",
        *(2, "more than 20000", "fewer aliases"),
    ),
    "long word": (f"{ONE}default: '{'[' * 200_000}'", 2, "more than 1000 char", "right file"),
    "many patterns": (f"{ONE}default: {'pt1* ' * 1001}", 2, "more than 1000 words", "globs"),
    "nesting": ("torch: " + "[" * 99 + "]" * 99, 1, "nested more than", "No key"),
    "too many cells": (f"cuda: 11.8\ntorch: {MINORS}", 2, "more than 5000 cells", "fewer"),
}


@pytest.mark.parametrize(("text", "line", "cause", "remedy"), REFUSED.values(), ids=REFUSED)
def test_a_bad_matrix_is_refused_with_line_cause_and_remedy(read, text, line, cause, remedy):
    with pytest.raises(MatrixError) as refusal:
        read(text)
    assert refusal.value.cause.split(": ")[0].endswith(f"m.yaml:{line}")
    assert cause in refusal.value.cause
    assert remedy in refusal.value.remedy


def test_the_size_is_limited(read):
    fitting = ONE + "#" * (document.MAX_BYTES - len(ONE))
    assert len(read(fitting).cells) == 1
    with pytest.raises(MatrixError, match="larger than 256 KiB"):
        read(fitting + "#")


@given(
    st.sets(
        st.tuples(st.sampled_from(facts.cudas()["12.9"].sms), st.sampled_from(["cubin", "ptx"])),
        min_size=1,
    )
)
def test_an_arch_list_survives_its_text(chosen):
    targets = {arches.Arch(sm, kind, Node(sm, "test")).target("12.9") for sm, kind in chosen}
    parsed = arches.parse(Node(arches.as_text(targets), "test"))
    assert list(arches.targets(parsed, Node("12.9", "test"))) == sorted(targets)
