"""Rewrites a checkpoint in either format from before torch 1.6 as the zip archive of today.

The stream is five pickles (a magic number, a version, facts on the machine, the object, and the
keys of its storages), and then each storage as its length and its elements. The tar archive, of
torch 0.1, has the members `storages`, `tensors` and `pickle`.
"""

import io
import pickle
import tarfile
import zipfile
from typing import BinaryIO, Callable, Dict, Optional

import torch

from . import values
from .reading import Reader
from .values import DamagedError, Storage, check, count, expect

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001
_CHUNK = 1 << 20


class OtherKindError(Exception):
    """The file was not written by `torch.save`."""


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> Optional[values.Arguments]:
        if not isinstance(value, Storage):
            check(not isinstance(value, values.StorageKind), "a storage's class is out of place")
            return None
        check(value.whole is value, "a view of a storage is not in a tensor")
        return "storage", getattr(torch, value.kind.name), value.record, value.location, value.size


class _Archive:
    """The zip archive that is being written."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        self._zip = zipfile.ZipFile(self._file, "w")
        self._zip.writestr("archive/version", "3\n")
        self._zip.writestr("archive/byteorder", "little")

    def add(self, storage: Storage, reader: Reader) -> None:
        size = storage.size * storage.kind.width
        with self._zip.open(f"archive/data/{storage.record}", "w", force_zip64=True) as record:
            for start in range(0, size, _CHUNK):
                record.write(reader.read(min(_CHUNK, size - start)))

    def finish(self, contents: object) -> io.BytesIO:
        pickled = io.BytesIO()
        try:
            _Pickler(pickled, protocol=2).dump(contents)
        except RecursionError:
            raise DamagedError("it is nested too deeply") from None
        self._zip.writestr("archive/data.pkl", pickled.getvalue())
        self._zip.close()
        self._file.seek(0)
        return self._file


def _bytes_left(file: BinaryIO) -> int:
    start = file.tell()
    file.seek(0, io.SEEK_END)
    end = file.tell()
    file.seek(start)
    return end - start


def _key(value: object) -> object:
    check(isinstance(value, (str, bytes, int)), "a storage has no key")
    return value


def _from_stream(file: BinaryIO, encoding: str) -> io.BytesIO:
    reader = Reader(file, _bytes_left(file), encoding)
    check(reader.pickle() == _MAGIC and reader.pickle() == _VERSION, "its version is unknown")
    reader.pickle()
    storages: Dict[object, Storage] = {}

    def storage(reference: object) -> Storage:
        _, kind, key, location, size, view = expect(reference, tuple)
        new = Storage(str(len(storages)), kind, location, size)
        known = storages.setdefault(_key(key), new)
        is_same = (known.kind.name, known.size) == (new.kind.name, new.size)
        check(is_same, "a storage has two sizes or types")
        return known if view is None else known.view(*expect(view, tuple)[1:4])

    contents, archive = reader.pickle(storage), _Archive()
    keys = [_key(each) for each in expect(reader.pickle(), list)]
    is_each_once = len(keys) == len(storages) and set(keys) == set(storages)
    check(is_each_once, "its storages are not those of its tensors")
    for key in keys:
        check(reader.integer() == storages[key].size, "a storage has two sizes")
        archive.add(storages[key], reader)
    return archive.finish(contents)


def _from_members(member: Callable[[str], Reader]) -> io.BytesIO:
    archive = _Archive()
    objects: Dict[object, object] = {}
    reader = member("storages")
    for record in range(count(reader.pickle())):
        key, location, kind = expect(reader.pickle(), tuple)
        objects[_key(key)] = storage = Storage(str(record), kind, location, reader.integer())
        archive.add(storage, reader)
    for key, whole, offset, size in expect(reader.pickle(), list):
        objects[_key(key)] = expect(objects[_key(whole)], Storage).view(offset, size)
    reader = member("tensors")
    for _ in range(count(reader.pickle())):
        key, whole, _ = expect(reader.pickle(), tuple)
        rank, _ = reader.integer(4), reader.read(4)
        size, stride = (tuple(reader.integer() for _ in range(rank)) for _ in range(2))
        objects[_key(key)] = values.tensor(objects[_key(whole)], reader.integer(), size, stride)
    return archive.finish(member("pickle").pickle(lambda key: objects[int(str(_key(key)))]))


class _PlainTar:
    """The members of a tar archive. `tarfile` would allocate what a damaged header asks for."""

    def __init__(self, file: BinaryIO, encoding: str) -> None:
        self._file, self._encoding = file, encoding
        self._start = file.tell()

    def member(self, name: str) -> Reader:
        self._file.seek(self._start)
        while True:
            block = self._file.read(tarfile.BLOCKSIZE)
            header = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
            check(0 <= header.size <= _bytes_left(self._file), "it ends too early")
            if header.name == name:
                return Reader(self._file, header.size, self._encoding)
            self._file.seek(header.size + -header.size % tarfile.BLOCKSIZE, io.SEEK_CUR)


def _from_tar(file: BinaryIO, encoding: str) -> io.BytesIO:
    try:
        return _from_members(_PlainTar(file, encoding).member)
    except (tarfile.TarError, ValueError, LookupError, TypeError) as error:
        raise DamagedError(f"its tar archive is malformed: {error}") from None


def converter(file: BinaryIO) -> Callable[[BinaryIO, str], io.BytesIO]:
    """The function that converts a file, given also the encoding of Python 2's strings.

    That function raises UnpicklingError with the rest of a sentence that starts with the file.
    """
    start = file.tell()
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(start)
    if _MAGIC.to_bytes(10, "little") in head[:32]:
        return _from_stream
    if head[257:262] == b"ustar":
        return _from_tar
    if head[:1] == pickle.PROTO and len(head) > 32:
        raise OtherKindError("is a plain pickle, which torch.save did not write")
    raise OtherKindError(f"is no checkpoint: it starts with {head[:24]!r}")
