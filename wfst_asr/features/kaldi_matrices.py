"""Kaldi's matrices, from archives and from the `.scp` files that point into them.

An archive is a run of entries, each a name, a space and a matrix. A text matrix stands in square brackets,
with a row on each line. A binary one starts with `\\0B` and a token: `FM` or `DM` for floats or doubles, and
`CM`, `CM2` or `CM3` for the three compressed forms. An `.scp` line gives a name and a place, which is a file
of one matrix or `archive:offset`, perhaps with a range such as `[10:19]`. Commands are never run.

NumPy's `.npy` files, which hold one matrix each, are read as places too.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np

from wfst_asr.base import files, guard
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath

_PLACE = re.compile(r"(.+?)(?::(\d{1,18}))?(?:\[(?:(\d+):(\d+)|:)?(?:,(?:(\d+):(\d+)|:))?\])?", re.DOTALL)
_NAME = re.compile(rb"\s*(\S{1,4096})[ \t]")
_TEXT = re.compile(rb"\s*\[([^\]]*)\]")
_BINARY = re.compile(rb"\0B(FM|DM|CM|CM2|CM3) ")
_NUMBERS = {b"FM": "<f4", b"DM": "<f8", b"CM": "u1", b"CM2": "<u2", b"CM3": "u1"}
_QUARTILE_CODES = (0, 64, 192, 255)
"""The bytes that stand for a column's least value, its lower and upper quartiles and its greatest value."""

_Bytes = bytes | mmap.mmap


class Place(NamedTuple):
    """Where a matrix is stored, and which of its rows and columns are meant."""

    file: Path
    offset: int = 0
    rows: slice = slice(None)
    columns: slice = slice(None)


def parse_place(text: StrPath) -> Place:
    """The place that an `.scp` file writes as `file`, `file:offset` or `file:offset[rows,columns]`."""
    match = _PLACE.fullmatch(os.fspath(text))
    if match is None:
        raise InputError("expected the name of a file of matrices")
    rows, columns = (slice(int(match[n]), int(match[n + 1]) + 1) if match[n] else slice(None) for n in (3, 5))
    return Place(Path(match[1]), int(match[2] or 0), rows, columns)


def is_in_archive(path: StrPath) -> bool:
    """Whether a path is `archive:offset`, and not the name of a file."""
    text = os.fspath(path)
    return bool(re.search(r".:\d+(\[[\d:,]*\])?$", text)) and not Path(text).exists()


def is_matrix(path: StrPath) -> bool:
    """Whether a path is that of one matrix: `archive:offset`, or a `.npy` file."""
    return is_in_archive(path) or os.fspath(path).lower().endswith(".npy")


def read_matrices(path: StrPath) -> Mapping[str, np.ndarray]:
    """The (rows, columns) float32 matrices of an archive or `.scp` file by name, in the file's order.

    Each is read when it is asked for, so the archive may be larger than memory unless it is compressed.
    """
    return _Matrices(Path(path))


def read_matrix(place: Place, data: _Bytes | None = None) -> np.ndarray:
    """One matrix. `data` is the content of its file, if that is already open."""
    if place.file.suffix.lower() == ".npy":
        matrix = _read_npy(place.file)
    else:
        matrix = _parse(_open(place.file) if data is None else data, place)[0]
    if (place.rows.start or 0) > len(matrix) or (place.columns.stop or 0) > matrix.shape[1]:
        raise InputError(f"the range lies outside the matrix at byte {place.offset}", place.file)
    return np.array(matrix[place.rows, place.columns], np.float32, order="C")


def _read_npy(path: Path) -> np.ndarray:
    """A network's output is often saved as a batch of one."""
    guard.will_read(path)
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # This never unpickles.
    except (OSError, ValueError, OverflowError, SyntaxError, TokenError) as error:
        cause = getattr(error, "strerror", None) or f"this is not a NumPy array of numbers: {error}"
        raise InputError(cause, path) from None
    array = array[0] if array.ndim == 3 and len(array) == 1 else array
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(f"expected a matrix of numbers, not {array.dtype} of shape {array.shape}", path)
    return array


def read_places(path: Path, data: _Bytes | None = None) -> dict[str, Place]:
    """Where each matrix of an archive or `.scp` file is stored."""
    is_list = files.plain_name(path).suffix.lower() == ".scp"
    places: dict[str, Place] = {}
    for name, place in _listed(path) if is_list else _entries(_open(path) if data is None else data, path):
        if places.setdefault(name, place) is not place:
            raise InputError(f"two matrices have the name {name}", path)
    guard.will_read(*{place.file for place in places.values()})
    return places


class _Matrices(Mapping[str, np.ndarray]):
    def __init__(self, path: Path) -> None:
        # A pipe or a compressed archive can't be read from an offset, so it is held in memory.
        is_held = files.plain_name(path).suffix.lower() != ".scp" and not _is_seekable(path)
        self._data = files.read_bytes(path) if is_held else None
        self._places = read_places(path, self._data)

    def __getitem__(self, name: str) -> np.ndarray:
        return read_matrix(self._places[name], self._data)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def _listed(path: Path) -> Iterator[tuple[str, Place]]:
    for number, line in files.read_lines(path):
        name, *rest = line.split(maxsplit=1)
        if not rest:
            raise InputError("expected `name archive:offset`", path, number)
        if line.endswith("|"):
            raise InputError("this entry is a command, and commands are never run", path, number)
        place = parse_place(rest[0])
        yield name, place._replace(file=files.locate(str(place.file), path))


def _entries(data: _Bytes, path: Path) -> Iterator[tuple[str, Place]]:
    end = 0
    while match := _NAME.match(data, end):
        place = Place(path, match.end())
        end = _parse(data, place, decompress=False)[1]
        yield files.decode(match[1], path), place
    if data[end : end + 8192].strip():
        raise InputError(f"this is not a Kaldi archive of matrices, or is cut short at byte {end}", path)


def _is_seekable(path: Path) -> bool:
    return files.plain_name(path) == path and path.is_file()


def _open(path: Path) -> _Bytes:
    try:
        if not _is_seekable(path) or not path.stat().st_size:
            return files.read_bytes(path)
        with path.open("rb") as stream:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error), path) from None


def _parse(data: _Bytes, place: Place, *, decompress: bool = True) -> tuple[np.ndarray, int]:
    """The matrix at a place, and the offset of its end."""
    try:
        if binary := _BINARY.match(data, place.offset):
            return _parse_binary(data, binary[1], binary.end(), decompress)
        if text := _TEXT.match(data, place.offset):
            rows = [row for line in text[1].splitlines() if (row := line.split())]
            return np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32), text.end()
    except ValueError, OverflowError, struct.error:
        raise InputError(f"the matrix at byte {place.offset} is damaged or cut short", place.file) from None
    raise InputError(f"there is no Kaldi matrix at byte {place.offset}", place.file)


def _parse_binary(data: _Bytes, token: bytes, start: int, decompress: bool) -> tuple[np.ndarray, int]:
    is_compressed = token.startswith(b"CM")
    header = struct.Struct("<ffii" if is_compressed else "<xixi")
    *scale, rows, columns = header.unpack_from(data, start)
    if rows < 0 or columns < 0:
        raise ValueError("a size is negative")
    quartiles = np.frombuffer(data, "<u2", 4 * columns if token == b"CM" else 0, start + header.size)
    start += header.size + quartiles.nbytes
    stored = np.frombuffer(data, _NUMBERS[token], rows * columns, start)
    end = start + stored.nbytes
    if not (is_compressed and decompress and stored.size):
        return stored.reshape(rows, columns), end
    least, span = scale
    if token != b"CM":
        return least + span / np.iinfo(stored.dtype).max * stored.reshape(rows, columns), end
    # This form is stored column by column, and each byte interpolates between its column's quartiles.
    values = least + span / 65535 * quartiles.reshape(columns, 4)
    by_column = zip(stored.reshape(columns, rows), values, strict=True)
    return np.stack([np.interp(codes, _QUARTILE_CODES, own) for codes, own in by_column], axis=1), end
