"""`stylegan-ops bench`: what it reports and refuses. No test looks at how long anything took."""

import json
import sys
import types

import pytest

import stylegan_ops
from stylegan_ops import cli
from stylegan_ops.bench import measure, networks
from stylegan_ops.ops import registry

TINY = ["bench", "--device", "cpu", "--only", "host/*", "--skip", "compiled"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(measure, "ROUNDS", 1)
    monkeypatch.setitem(measure.COPY_BYTES, "cpu", 2**14)


def has_peer(row):
    """Whether NVlabs' repositories have this row's operator."""
    labels = [registry.samples(op)[0].label for op in ("bias_act", "upfirdn2d", "filtered_lrelu")]
    return row["case"].split("/")[1] in labels


def test_json_has_a_checked_time_for_each_contender(capsys):
    assert cli.main([*TINY, "--json", "--peer", "stylegan_ops.compat.nvlabs"]) == 0
    rows = json.loads(capsys.readouterr().out)["cases"]
    assert len(rows) == 2 * len(registry.OPERATORS)
    for row in rows:
        rivals = ["stylegan_ops.compat.nvlabs"] * has_peer(row) + ["grouped"] * (
            "modulated" in row["case"]
        )
        for name in "ours", "plain", *rivals:
            assert row[name]["us"] > 0
            assert row[name]["error"] < 1e-5


@pytest.mark.parametrize("layer", ["stylegan2-up-to128", "torgb-to3", "stylegan3-t-to323"])
def test_modulated_conv2d_is_timed_beside_torchs_convolution(layer, capsys):
    options = ["--only", f"modulated/{layer}/*/both", "--skip", "compiled", "--skip", "plain"]
    assert cli.main([*TINY[:3], *options, "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["cases"]
    assert all(row[name]["us"] > 0 for name in ("ours", "grouped", "bare-conv"))
    assert max(row["ours"]["error"], row["grouped"]["error"]) < 1e-5


def test_a_wrong_peer_gets_no_time(capsys, monkeypatch):
    peer = types.ModuleType("wrong")
    peer.bias_act = lambda *tensors, **options: stylegan_ops.bias_act(*tensors, **options) * 1.01
    peer.upfirdn2d, peer.filtered_lrelu = stylegan_ops.upfirdn2d, stylegan_ops.filtered_lrelu
    monkeypatch.setitem(sys.modules, "wrong", peer)
    assert cli.main([*TINY, "--json", "--peer", "wrong"]) == 0
    for row in json.loads(capsys.readouterr().out)["cases"]:
        if not has_peer(row):
            assert "wrong" not in row
            continue
        is_wrong = "bias_act" in row["case"]
        assert ("us" not in row["wrong"]) == is_wrong
        assert ("off by 1.0e-02" in row["wrong"].get("failure", "")) == is_wrong


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--only", "nothing*"], "no case matches 'nothing*'"),
        (["--peer", "no_such_module"], "can't use --peer no_such_module"),
        (["--device", "meta"], "cpu and cuda only"),
    ],
)
def test_bad_options_are_named(capsys, options, message):
    assert cli.main([*TINY[:3], *options]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("is_rotational", [False, True])
def test_each_stylegan3_layer_feeds_the_next(is_rotational):
    calls = [call for call, _ in networks.stylegan3(1, is_rotational)]
    for call, following in zip(calls, calls[1:]):
        up, (before, after, _, _) = call.options["up"], call.options["padding"]
        side = (call.shape[3] * up + before + after - 6 * up - 11) // 2 + 1
        grown = 0 if is_rotational or following is calls[-1] else 2  # by a 3x3 convolution
        assert side + grown == following.shape[3]
    assert calls[-1].shape == (1, 3, 1024, 1024)
