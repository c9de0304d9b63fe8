"""NPZ, pickle and joblib files, read within the size limits and without running their code."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from mjx_eval.support.errors import InputError
from mjx_eval.support.limits import Allowance
from mjx_eval.support.safe_pickle import Metered, SafeUnpickler, array_of

_CUT_SHORT = "it may be truncated or damaged, so copy or save it again"

type _Header = tuple[tuple[int, ...], bool, np.dtype]  # shape, Fortran order, type


@contextlib.contextmanager
def reading_as(path: Path, kind: str, remedy: str) -> Iterator[None]:
    """Turns all that a damaged file can raise into one message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the parsers underneath promise no narrower kind
        refuse_placeholder(path)
        cause = " ".join(str(error).split())[:200] or "it ends too soon"
        raise InputError(f"{path} cannot be read as {kind} ({cause}); {remedy}") from error


def refuse_placeholder(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise InputError(f"{path} is empty; copy or save it again")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")


class NpzFile(Mapping[str, Any]):
    """Reads an array when it is asked for. Unlike `np.load`, it believes no size in the file."""

    def __init__(self, path: Path) -> None:
        self._path, self._allowance = path, Allowance(path)
        with self._reading():
            self._archive = zipfile.ZipFile(path)
        self._members = {name.removesuffix(".npy"): name for name in self._archive.namelist()}
        self._opened: dict[str, tuple[Metered, _Header]] = {}
        self._arrays: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __getitem__(self, key: str) -> Any:
        if key not in self._arrays:
            file, header = self._open(key)
            with self._reading():
                self._arrays[key] = _read_content(file, header)
        return self._arrays[key]

    def shape(self, key: str) -> tuple[int, ...]:
        _, (shape, _, _) = self._open(key)
        return shape

    def close(self) -> None:
        self._archive.close()

    def _reading(self) -> contextlib.AbstractContextManager[None]:
        return reading_as(self._path, "an NPZ file", _CUT_SHORT)

    def _open(self, key: str) -> tuple[Metered, _Header]:
        """The member, read as far as its content."""
        if key not in self._opened:
            member = self._members[key]
            with self._reading():
                file = Metered(open_member(self._archive, member), self._allowance)
                self._opened[key] = file, _read_header(file)
        return self._opened[key]


def read_npy(stream: IO[bytes], name: object) -> Any:
    """One array, or the plain values that `np.save` pickled."""
    file = Metered(stream, Allowance(name))
    return _read_content(file, _read_header(file))


def load_npy(path: Path) -> Any:
    with path.open("rb") as file, reading_as(path, "an NPY file", _CUT_SHORT):
        return read_npy(file, path)


def npy_shape(path: Path) -> tuple[int, ...]:
    with path.open("rb") as file, reading_as(path, "an NPY file", _CUT_SHORT):
        return _read_header(Metered(file, Allowance(path)))[0]


def load_npz(path: Path) -> dict[str, Any]:
    with contextlib.closing(NpzFile(path)) as file:
        return dict(file)


def _read_header(file: Any) -> _Header:
    size = file.read(2 if np.lib.format.read_magic(file) == (1, 0) else 4)
    return _parse_header(size, file.read(min(int.from_bytes(size, "little"), 2**16)))


def _read_content(file: Metered, header: _Header) -> Any:
    shape, fortran, dtype = header
    if dtype.hasobject:
        return SafeUnpickler(file).load()
    content = file.read(math.prod(shape) * dtype.itemsize)
    return array_of(content, dtype, shape, "F" if fortran else "C")


@functools.lru_cache(maxsize=256)
def _parse_header(size: bytes, text: bytes) -> _Header:
    npy = np.lib.format
    parse = npy.read_array_header_1_0 if len(size) == 2 else npy.read_array_header_2_0
    return parse(io.BytesIO(size + text))


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    # zipfile unpacks the other methods with no bound on the memory that one read takes.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile("it is not compressed as NumPy or PyTorch would")
    return archive.open(name)


class _ZlibFile(io.RawIOBase):
    """joblib's default compression, for which the standard library has no file class."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._stream = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content and not self._stream.eof:
            packed = self._stream.unconsumed_tail or self._file.read(2**16)
            content = self._stream.decompress(packed, len(buffer))
            if not packed:
                break
        buffer[: len(content)] = content
        return len(content)


_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x78": lambda file: io.BufferedReader(_ZlibFile(file)),
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x5d\x00": lzma.open,
}


def load_pickle(path: Path) -> Any:
    """A pickle or joblib file, compressed or not."""
    remedy = "save it again as a dict of NumPy arrays"
    with path.open("rb") as file, reading_as(path, "a pickle", remedy):
        start = file.peek(8)
        if start.startswith(b"\x04\x22\x4d\x18"):
            raise InputError(f"{path} is compressed with LZ4; save it with joblib's compress=3")
        unpack = next((f for magic, f in _COMPRESSIONS.items() if start.startswith(magic)), None)
        return SafeUnpickler(Metered(unpack(file) if unpack else file, Allowance(path))).load()
