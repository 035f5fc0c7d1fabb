"""Audio files as mono samples on the scale of 16-bit integers, which is the scale that HTK uses."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.features import htk_file

FULL_SCALE = 32768.0
MIN_RATE, MAX_RATE = 1000, 768_000

_BLOCK = 1 << 19
_UNKNOWN_LENGTH = 1 << 62
_HEADER_ROOM = 1 << 13  # Bytes. A larger file without samples has a header that was never finished.
_RAW_SUFFIXES = (".raw", ".pcm")


class RawFormat(NamedTuple):
    """16-bit mono samples without a header; `byte_order` is "little" or "big"."""

    rate: float
    byte_order: str


class _Source(NamedTuple):
    sound: Any
    rate: float
    samples: range
    """The places in `sound` that hold audio."""


def read_audio(
    path: StrPath, start: float | None = None, end: float | None = None, channel: int | None = None
) -> tuple[np.ndarray, float]:
    """The (N,) float32 samples from `start` to `end` seconds, and their rate in Hz.

    Reads whatever libsndfile reads, and HTK waveform files. Channels count from 0; without
    `channel` they are averaged.
    """
    with open_audio(path, start, end, channel) as (blocks, rate):
        return np.concatenate([np.empty(0, np.float32), *blocks]), rate


@contextmanager
def open_audio(
    path: StrPath,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
    *,
    raw: RawFormat | None = None,
) -> Iterator[tuple[Iterator[np.ndarray], float]]:
    """Like `read_audio`, but the samples come in blocks, so that a file of any length fits in memory.

    `raw` is the format of files named *.raw or *.pcm.
    """
    with _open(path, raw) as source:
        sound, span = source.sound, _span(source, start, end, path)
        if channel is not None and not 0 <= channel < sound.channels:
            raise InputError(f"there is no channel {channel}: the file has {sound.channels}, from 0", path)
        if span.start:
            sound.seek(span.start)
        yield _blocks(sound, len(span), channel, path), source.rate


def duration(path: StrPath, start: float | None = None, end: float | None = None) -> float:
    """The seconds that an audio or HTK feature file holds from `start` to `end`, by its header."""
    if header := feature_header(path):
        return len(header.span(start, end)) * header.seconds
    with _open(path, None) as source:
        return len(_span(source, start, end, path)) / source.rate


def range_times(
    path: StrPath, first: int | None, last: int | None, *, raw: RawFormat | None = None
) -> tuple[float, float]:
    """The start and end in seconds of HTK's `file[first,last]`: frames of features, but samples of audio."""
    if header := feature_header(path):
        count, period, unit = header.frames, header.seconds, "frames"
    else:
        with _open(path, raw) as source:
            count, period, unit = len(source.samples), 1 / source.rate, "samples"
    first, last = first or 0, count - 1 if last is None else last
    if not 0 <= first <= last < count:
        raise InputError(f"the segment lies outside the file's {count} {unit}", path)
    return first * period, (last + 1) * period


def feature_header(path: StrPath) -> htk_file.Header | None:
    """The header of an HTK feature file, or None for what may be audio."""
    header = None if _is_raw(path) else htk_file.read_header(path)
    return header if header and header.kind.base != "WAVEFORM" else None


def _is_raw(path: StrPath) -> bool:
    return Path(path).suffix.lower() in _RAW_SUFFIXES and Path(path).is_file()


@contextmanager
def _open(path: StrPath, raw: RawFormat | None) -> Iterator[_Source]:
    samples = None
    if _is_raw(path):
        if raw is None:
            remedy = "convert it to WAV, or give a config with SOURCEFORMAT = NOHEAD and SOURCERATE"
            raise InputError(f"audio without a header is unreadable as it is; {remedy}", path)
    elif header := htk_file.read_header(path):
        if header.kind.base != "WAVEFORM" or header.width != 1 or header.kind.has("C"):
            raise InputError(f"this file holds {header.kind} features, not audio", path)
        # libsndfile knows only big-endian HTK files without a checksum, so read past the header instead.
        raw = RawFormat(round(1 / header.seconds, 6), "big" if header.byte_order == ">" else "little")
        samples = range(htk_file.HEADER_BYTES // 2, htk_file.HEADER_BYTES // 2 + header.frames)
    else:
        raw = None
    layout = () if raw is None else (MIN_RATE, 1, "PCM_16", raw.byte_order.upper(), "RAW")
    try:
        with soundfile.SoundFile(os.fsencode(path), "r", *layout) as sound:  # A name need not be UTF-8.
            rate = float(raw.rate if raw else sound.samplerate)
            if not MIN_RATE <= rate <= MAX_RATE:
                raise InputError(f"a rate of {rate:g} Hz is outside {MIN_RATE} to {MAX_RATE}", path)
            if sound.frames >= _UNKNOWN_LENGTH or (
                not sound.frames and Path(path).stat().st_size > _HEADER_ROOM
            ):
                raise InputError(
                    "the header gives no length, as after writing to a pipe; convert the file", path
                )
            yield _Source(sound, rate, range(sound.frames) if samples is None else samples)
    except soundfile.LibsndfileError as error:
        raise InputError(f"unreadable as audio or HTK features: {error.error_string}", path) from None


def _span(source: _Source, start: float | None, end: float | None, path: StrPath) -> range:
    length = len(source.samples) / source.rate
    if start and not 0 <= start < length:
        raise InputError(f"the segment starts at {start:g} s, but the audio lasts {length:g} s", path)
    stop = round(max(end, 0) * source.rate) if end is not None and end < length else None
    return source.samples[round((start or 0) * source.rate) : stop]


def _blocks(sound: Any, count: int, channel: int | None, path: StrPath) -> Iterator[np.ndarray]:
    whole = sound.subtype == "PCM_16"  # libsndfile converts these more slowly than numpy does.
    while count > 0:
        block = sound.read(min(count, _BLOCK // sound.channels), "int16" if whole else "float32", True)
        if len(block) == 0:
            return
        count -= len(block)
        if channel is None and sound.channels > 1:
            samples = block.mean(axis=1, dtype=np.float32)
        else:
            samples = np.ascontiguousarray(block[:, channel or 0], np.float32)
        if not whole:
            if not np.abs(samples).max() < 1e6:
                raise InputError("the audio holds samples that are not numbers, or far too large", path)
            samples *= FULL_SCALE
        yield samples
