"""What the digest of a function ignores, and what it must not."""

import pytest

from stylegan_ops.recognition.syntax import Source

MODULE = """
import numpy as np
import torch.nn.functional as F
from ops.shared import blur

GAIN = np.sqrt(2)
TABLE = {"a": -1.5, None: b"x", **{}}

def helper(x, *more, mode=..., **options):
    return F.relu(x[:, 1:, None], *more)[0] * GAIN + TABLE["a"] + len(f"{x!r:>{mode}} \\u00e9")

def unused():
    return 1

def scale():
    return 2

class Layer(Base):
    def __init__(self):
        self.size = 3

    def norm(self, x):
        return x / 255

    def forward(self, x, scale=1):
        try:
            return blur(helper(self.norm(x)), [scale for _ in x if not True])
        except (KeyError, TypeError) as error:
            raise ValueError("bad") from error
"""


def digest(text, **options):
    closure = Source(text).closure("Layer.forward", **options)
    return closure and closure.digest


def test_every_python_gives_this_digest():
    assert digest(MODULE) == "5ae3da1a63bce76d0fbed41c8bbb87c8"


@pytest.mark.parametrize(
    "changes",
    [
        {"    def forward": "    # A comment.\n    def forward", '"bad"': "'b' 'ad'"},
        {"scale=1):": 'scale: int = (1),\n    ) -> None:\n        """A docstring."""'},
        {"x / 255": "(x\n/ 0xff)", "    ": "\t"},
        {"import numpy as np": "import os\nimport numpy", "np.": "numpy."},
        {"import torch.nn.functional as F": "from torch import nn", "F.relu": "nn.functional.relu"},
        {"from ops.shared": "from ..elsewhere"},
        {"return 1": "return 5", "size = 3": "size = 4", "(Base)": "(Other)"},
        {"return 2": "return 3"},  # The parameter hides this function.
    ],
)
def test_these_do_not_count(changes):
    text = MODULE
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    assert digest(text) == digest(MODULE)


@pytest.mark.parametrize(
    "old, new",
    [
        ("scale=1", "scale=1.0"),
        ("scale=1", "scale=True"),
        ("x / 255", "x // 255"),
        ("1:, None", ":1, None"),
        ("sqrt(2)", "sqrt(3)"),
        ("def unused", 'TABLE["a"] = 2\ndef unused'),
        ("def unused", "if True:\n    helper = print\ndef unused"),
        ("from error\n", "from error\nLayer.forward = print\n"),
        ("    def forward", "    @cached\n    def forward"),
        ("import torch.nn.functional as F", "import mine as F"),
        ("import blur", "import sharpen as blur"),
    ],
)
def test_these_count(old, new):
    assert old in MODULE and digest(MODULE.replace(old, new)) not in (None, digest(MODULE))


def test_a_helper_can_be_left_out():
    changed = MODULE.replace("sqrt(2)", "sqrt(3)")
    assert digest(changed, without=["helper"]) == digest(MODULE, without=["helper"]) is not None


@pytest.mark.parametrize("text", ["", "print 'old'", "class Layer: pass", "\0", "(" * 300])
def test_there_is_none_without_the_function(text):
    assert digest(text) is None
