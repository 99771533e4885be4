"""Checkpoints from before torch 1.6 load, if they hold only tensors and plain data."""

import argparse
import collections
import io
import os
import pickle
import struct
import tarfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from dropin_kit import isolated, messages
from hypothesis import given, settings
from hypothesis import strategies as st

import stylegan_ops

REFUSES_THE_STREAM = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 16)
pytestmark = pytest.mark.skipif(
    not hasattr(torch.serialization, "add_safe_globals"), reason="this torch refuses no checkpoint"
)


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=False, **options)
    return file.getvalue()


def converted(data, **options):
    """What the drop-in does once torch has refused, whether or not this torch does."""
    from stylegan_ops.dropin.mends.checkpoints import formats

    file = io.BytesIO(data)
    archive = formats.converter(file)(file, "utf-8")
    with torch.serialization.safe_globals([argparse.Namespace]):
        return torch.load(archive, weights_only=True, **options)


def holding(instructions):
    """A checkpoint without storages, whose object these instructions make."""
    whole = saved(None)
    return whole.replace(b"\x80\x02N.", b"\x80\x02" + instructions + b".")


def checkpoint():
    base = torch.arange(12.0)
    named = torch.ones(2)
    named.label = "a"
    return {
        "layer": torch.nn.BatchNorm1d(2).state_dict(),
        "views": [base[2:8].view(2, 3).t(), base[1].expand(5), base[:0]],
        "types": [base.to(each) for each in (torch.half, torch.bfloat16, torch.bool, torch.cfloat)],
        "others": [torch.nn.Parameter(base), named, torch.eye(2).to_sparse()],
        "args": argparse.Namespace(size=8, device=torch.device("cuda", 1), dtype=torch.half),
        (1, "key"): [2**70, 0.5, None, b"\xff", {1}, 1j, torch.Size([2]), collections.Counter("a")],
    }


@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_and_plain_data_are_as_torch_would_read_them(protocol):
    data = saved(checkpoint(), pickle_protocol=protocol)
    ours, theirs = converted(data), torch.load(io.BytesIO(data), weights_only=False)
    assert repr(ours) == repr(theirs) and ours["layer"]._metadata == theirs["layer"]._metadata
    assert [each.stride() for each in ours["views"]] == [(1, 3), (0,), (1,)]
    ours["views"][0].zero_()
    assert ours["others"][0][2] == 0 and ours["others"][1].label == "a"


def test_a_quantized_tensor():
    tensor = torch.quantize_per_tensor(torch.arange(3.0), 0.5, 1, torch.quint8)
    assert converted(saved(tensor)).dequantize().tolist() == [0, 1, 2]


def test_the_oldest_streams():
    """Python 2's strings, a view of a storage, and a parameter with the state of a Variable."""
    storage = b"(U\7storagectorch\nFloatStorage\nU\1kU\6cuda:0K\3(U\1vK\1K\2ttQ"
    tensor = b"ctorch.cuda\nFloatTensor\n)R(" + storage + b"K\1K\1\x85K\1\x85tb"
    parameter = b"ctorch.nn.parameter\nParameter\n)R(" + tensor + b"N}\x89\x89tb"
    data = holding(b"U\2\xc3\xa9" + parameter + b"\x86").rpartition(b"\x80\x02")[0]
    data += pickle.dumps(["k"], 2) + struct.pack("<q3f", 3, 1, 2, 3)
    name, value = converted(data, map_location={"cuda:0": "cpu"})
    assert (name, type(value), value.tolist()) == ("é", torch.nn.Parameter, [3])
    assert not value.requires_grad


def tar():
    def dumps(*values):
        return b"".join(pickle.dumps(each, 2) for each in values)

    members = {
        "sys_info": dumps({}),
        "pickle": b"\x80\x02}U\1wU\0017Qs.",
        "tensors": dumps(1, (7, 6, torch.FloatTensor)) + struct.pack("<i4x3q", 1, 2, 1, 1),
        "storages": dumps(1, (5, "cpu", torch.FloatStorage))
        + struct.pack("<q4f", 4, 1, 2, 3, 4)
        + dumps([(6, 5, 1, 3)]),
    }
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size, header.mtime = len(data), 0.5
            archive.addfile(header, io.BytesIO(data))
    return file.getvalue()


def test_the_tar_archive(tmp_path):
    (tmp_path / "old.pth").write_bytes(tar())
    theirs = torch.load(tmp_path / "old.pth", weights_only=False)
    assert converted(tar())["w"].tolist() == theirs["w"].tolist() == [3, 4]


class Runs:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@isolated
def test_torch_load(tmp_path):
    os.chdir(tmp_path)
    allowed = set(torch.serialization.get_safe_globals())
    stylegan_ops.install()
    (tmp_path / "old.pth").write_bytes(saved({"w": torch.ones(2), "args": argparse.Namespace()}))
    assert torch.load("old.pth", "meta")["w"].is_meta
    assert torch.load(f=tmp_path / "old.pth")["w"].sum() == 2
    (tmp_path / "old.pth").write_bytes(tar())
    with open("old.pth", "rb") as file:
        assert torch.load(file)["w"].tolist() == [3, 4]
    stream = io.BytesIO(saved(torch.ones(1)) + saved("second") + b"rest")
    assert (torch.load(stream), torch.load(stream), stream.read()) == (1, "second", b"rest")
    for other in (Runs(), torch.nn.ReLU(), argparse.Namespace(error=argparse.ArgumentTypeError())):
        # In a thread, as a handler here would be a guard.
        loading = ThreadPoolExecutor().submit(torch.load, io.BytesIO(saved(other)))
        assert "GLOBAL" in str(loading.exception())
    assert os.listdir() == ["old.pth"]
    assert set(torch.serialization.get_safe_globals()) - allowed == {argparse.Namespace}


@pytest.mark.skipif(not REFUSES_THE_STREAM, reason="this torch reads the old stream itself")
@isolated
def test_the_refusal_stays_for_a_call_that_insists_and_for_a_guard():
    stylegan_ops.install()
    with pytest.raises(Exception, match="zipfile"):
        torch.load(io.BytesIO(saved(1)), weights_only=True)
    with messages() as lines:
        try:
            result = torch.load(io.BytesIO(saved(1)))
        except pickle.UnpicklingError:
            result = "refused"
    assert (result, lines) == ("refused", [])


FOUR = saved(torch.ones(4))
ORDERED = b"ccollections\nOrderedDict\n"
PAIRS = b"]q\1(" + b"".join(b"M%bN\x86" % struct.pack("<H", n) for n in range(200)) + b"e"
INCONSISTENT = {
    "a tensor reaches beyond": FOUR.replace(b"K\4\x85", b"J\0\0\0\x7f\x85"),
    "two sizes": FOUR.replace(b"K\4N", b"J\0\0\0\x7fN"),
    "ends too early": holding(b"X\xff\xff\xff\x7f"),
    "not those of its tensors": FOUR[: FOUR.rindex(b"\x80\x02")] + pickle.dumps([], 2),
    "unfolds": holding(b"(" + PAIRS + (ORDERED + b"h\1\x85R") * 50 + b"t"),
    "key is nested": holding(b"})" + b"\x85" * 999 + b"Ns"),
    "nested too deeply": holding(b")" + b"\x85" * 99_999),
    "place of a bytes": holding(b"c__builtin__\nbytearray\nJ\0\0\0\x7f\x85R"),
    "unknown encoding": holding(b"c_codecs\nencode\nU\1aU\3hex\x86R"),
    "place of a Call": holding(ORDERED + b"N}\x86b"),
    "malformed": holding(b"ctorch\nFloatTensor\nJ\0\0\0\x7f\x85R"),
}


@pytest.mark.parametrize("fault", INCONSISTENT)
def test_an_inconsistent_file(fault):
    with pytest.raises(pickle.UnpicklingError, match=f"inconsistent checkpoint: .*{fault}"):
        converted(INCONSISTENT[fault])


def test_a_file_that_is_cut_anywhere():
    for size in range(32, len(FOUR)):
        with pytest.raises(pickle.UnpicklingError, match="cut or inconsistent"):
            converted(FOUR[:size])


@pytest.fixture(scope="module")
def samples():
    return [saved(checkpoint()), tar().rstrip(b"\0")]


@settings(max_examples=300)
@given(data=st.data())
def test_a_changed_file_converts_or_is_refused_in_little_memory(samples, data):
    from stylegan_ops.dropin.mends.checkpoints import formats

    whole = bytearray(data.draw(st.sampled_from(samples)))
    places = [place for place, byte in enumerate(whole) if byte]
    for place in data.draw(st.lists(st.sampled_from(places), min_size=1, max_size=3)):
        whole[place : place + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=2))
    file = io.BufferedReader(io.BytesIO(whole))  # Like a real file, it allocates before it reads.
    tracemalloc.start()
    try:
        formats.converter(file)(file, "utf-8")
    except (pickle.UnpicklingError, formats.OtherKindError):
        pass
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 1 << 20
