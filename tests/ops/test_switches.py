"""All on/off variables are read one way."""

import pytest
from harness import processes

from stylegan_ops import settings


@pytest.mark.parametrize(
    "text, is_on",
    [(text, True) for text in ("1", "2", "true", "True", "YES", " on ")]
    + [(text, False) for text in ("", "0", "00", "false", "False", "no", "OFF")],
)
def test_known_words(text, is_on, monkeypatch, capsys):
    monkeypatch.setenv("STYLEGAN_OPS_STRICT", text)
    assert settings.is_on("STYLEGAN_OPS_STRICT") is is_on
    assert capsys.readouterr().err == ""


def test_an_unknown_word_is_off_and_said_once(monkeypatch, capsys):
    monkeypatch.setenv("STYLEGAN_OPS_TRUST", "perhaps")
    assert not settings.is_on("STYLEGAN_OPS_TRUST") and not settings.is_on("STYLEGAN_OPS_TRUST")
    assert capsys.readouterr().err.count("STYLEGAN_OPS_TRUST=perhaps") == 1


def test_precise_false_is_off(monkeypatch):
    monkeypatch.setenv("STYLEGAN_OPS_PRECISE", "false")
    code = "from stylegan_ops.ops.filtered_lrelu import launches; print(launches.precise)"
    assert processes.python("-c", code).stdout.strip() == "False"


def test_the_operators_are_registered_when_torch_comes_second():
    code = (
        "import sys, stylegan_ops; assert 'torch' not in sys.modules;"
        "import torch; print('bias_act' in vars(stylegan_ops))"
    )
    assert processes.python("-c", code).stdout.strip() == "True"
