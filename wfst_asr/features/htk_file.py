"""HTK parameter files: a 12-byte header and frames of floats, or of 16-bit numbers if compressed."""

import os
import stat
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath, atomic_write
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.features.kaldi_matrices import is_matrix, parse_place, read_matrix
from wfst_asr.features.parameter_kind import BASES, ParameterKind

_HEADER = "iihH"  # Frames, period in ticks, bytes per frame, kind.
HEADER_BYTES = 12
_SCALE_ROWS = 4  # A compressed file's scales and offsets are two rows of floats, counted as frames.
_SHORT_MAX = 32767
_CHECKSUM_MODULUS = 36897


class Header(NamedTuple):
    """What a parameter file says of itself. `byte_order` is numpy's `>` or `<`."""

    frames: int
    period: int
    width: int
    kind: ParameterKind
    byte_order: str

    @property
    def seconds(self) -> float:
        """The time from one frame to the next."""
        return self.period / TICKS_PER_SECOND

    def span(self, start: float | None, end: float | None) -> range:
        """The frames between two times, as far as the file goes."""
        length = self.frames * self.seconds
        first = round(min(start or 0, length) / self.seconds)
        return range(max(first, 0), self.frames if end is None else round(min(end, length) / self.seconds))


class HtkFeatures(NamedTuple):
    """(T, width) float32 frames, their kind, and their period in ticks."""

    frames: np.ndarray
    kind: ParameterKind
    period: int


def read_header(path: StrPath) -> Header | None:
    """The header of a parameter file in either byte order, or None for a file of another sort.

    The format has no magic number, so a header counts if it is plausible and fits the file's size.
    """
    if is_matrix(path):
        frames, kind, period = _from_matrix(path)
        return Header(len(frames), period, frames.shape[1], kind, "<")
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("this is not a regular file", path)
        with Path(path).open("rb", buffering=0) as stream:
            start = stream.read(HEADER_BYTES)
    except FileNotFoundError:
        raise InputError("the file is missing", path) from None
    except (OSError, ValueError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error), path) from None
    if not start:
        raise InputError("the file is empty", path)
    if len(start) < HEADER_BYTES:
        return None
    complaint = None
    for order in "><":
        rows, period, row_bytes, code = struct.unpack(order + _HEADER, start)
        if not (rows >= 0 and 0 < period <= TICKS_PER_SECOND and row_bytes > 0 and code & 63 < len(BASES)):
            continue
        kind = ParameterKind.from_code(code)
        width, spare = divmod(row_bytes, _number_type(kind).itemsize)
        frames = rows - _SCALE_ROWS * kind.has("C")
        size = HEADER_BYTES + rows * row_bytes + 2 * kind.has("K")
        if spare or frames < 0:
            continue
        if size == status.st_size:
            return Header(frames, period, width, kind, order)
        if order == ">" and rows < 1 << 24:  # The magic numbers of audio formats read as larger counts.
            complaint = f"{frames} frames of {kind} take {size} bytes, but the file has {status.st_size}"
    if complaint and start[4:8] != b"ftyp":
        raise InputError(f"the HTK file is damaged or cut short: {complaint}", path)
    return None


def read_htk(path: StrPath, span: range | None = None) -> HtkFeatures:
    """A parameter file's frames, or a `span` of them, decompressed.

    The checksum, if any, is verified when the whole file is read.
    """
    if is_matrix(path):
        return _from_matrix(path, slice(None) if span is None else slice(span.start, span.stop))
    header = read_header(path)
    if header is None:
        raise InputError("this is not an HTK feature file", path)
    kind, width, order = header.kind, header.width, header.byte_order
    if kind.base in ("DISCRETE", "ANON") or kind.has("V"):
        raise InputError(f"features of kind {kind} are not supported", path)
    span = range(header.frames) if span is None else span
    if span.start < 0 or span.stop > header.frames:
        raise InputError(f"frame {span.stop - 1} is asked for, but the file has {header.frames}", path)
    number = _number_type(kind).newbyteorder(order)  # type: ignore[arg-type]
    with Path(path).open("rb") as stream:
        stream.seek(HEADER_BYTES)
        scales = stream.read(8 * width * kind.has("C"))
        stream.seek(span.start * width * number.itemsize, os.SEEK_CUR)
        body = stream.read(len(span) * width * number.itemsize)
        trailer = stream.read(2)
    if kind.has("K") and len(span) == header.frames and trailer != _checksum(scales + body, order):
        raise InputError("the HTK file is damaged: its checksum is wrong", path)
    with np.errstate(all="ignore"):
        frames = np.frombuffer(body, number).astype(np.float32).reshape(-1, width)
        if kind.has("C"):
            scale, offset = np.frombuffer(scales, order + "f4").reshape(2, width)
            frames[:] = (frames + offset) / scale
        elif kind.base == "IREFC":
            frames /= _SHORT_MAX
            kind = kind._replace(base="LPREFC")
    if not (np.abs(frames) < 1e15).all():
        raise InputError("the features hold values that are not numbers, or far too large", path)
    return HtkFeatures(frames, kind._replace(qualifiers=kind.qualifiers - set("CK")), header.period)


def _from_matrix(path: StrPath, rows: slice = slice(None)) -> HtkFeatures:
    """Kaldi's and NumPy's matrices have no kind or period, so they are read as USER features every 10 ms."""
    frames = read_matrix(parse_place(path))[rows]
    frames[frames < -1e10] = -1e10  # Log probabilities may be minus infinity.
    if not (np.abs(frames) < 1e15).all():
        raise InputError("the features hold values that are not numbers, or far too large", path)
    return HtkFeatures(frames, ParameterKind.from_code(BASES.index("USER")), TICKS_PER_SECOND // 100)


def write_htk(
    path: StrPath,
    features: HtkFeatures,
    *,
    compressed: bool = False,
    checksum: bool = False,
    little_endian: bool = False,
) -> None:
    """Write a parameter file. Compression keeps 16 bits of each column's range."""
    frames, kind, period = features
    if kind.has("N"):
        raise WfstAsrError(
            f"{path}: HTK can't read files of {kind}; it drops the energy (_N) as it loads them"
        )
    byte_order = "<" if little_endian else ">"
    compressed = compressed and kind.base != "WAVEFORM" and len(frames) > 0
    kind = kind._replace(qualifiers=kind.qualifiers - set("CK") | set("C" * compressed + "K" * checksum))
    number = _number_type(kind).newbyteorder(byte_order)  # type: ignore[arg-type]
    row_bytes = frames.shape[1] * number.itemsize
    if row_bytes > _SHORT_MAX:
        raise WfstAsrError(f"{path}: an HTK file can't hold frames of {frames.shape[1]} values")
    scales = b""
    if compressed:
        low, high = frames.min(axis=0).astype(float), frames.max(axis=0).astype(float)
        spread = np.where(high > low, high - low, 1.0)
        scale, offset = np.array([2 * _SHORT_MAX / spread, (high + low) * _SHORT_MAX / spread], np.float32)
        scales = np.array([scale, offset], byte_order + "f4").tobytes()
        frames = frames * scale - offset
    if number.kind == "i":
        frames = np.rint(frames).clip(-_SHORT_MAX - 1, _SHORT_MAX)
    body = scales + frames.astype(number).tobytes()
    with atomic_write(path) as stream:
        stream.write(struct.pack(byte_order + _HEADER, len(body) // row_bytes, period, row_bytes, kind.code))
        stream.write(body)
        stream.write(_checksum(body, byte_order) if checksum else b"")


def _number_type(kind: ParameterKind) -> np.dtype:
    return np.dtype("i2" if kind.has("C") or kind.base in ("WAVEFORM", "IREFC", "DISCRETE") else "f4")


def _checksum(body: bytes, order: str) -> bytes:
    """The remainder of the number whose digits, to the base 65536, are the body's 16-bit words."""
    digits = np.frombuffer(body, order + "u2").astype(">u2").tobytes()
    return struct.pack(order + "H", int.from_bytes(digits, "big") % _CHECKSUM_MODULUS)
