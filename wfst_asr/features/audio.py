"""Audio files as mono samples on the scale of 16-bit integers, which is the scale that HTK uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import soundfile

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.features import htk_file

FULL_SCALE = 32768.0
MIN_RATE, MAX_RATE = 1000, 768_000

_BLOCK = 1 << 19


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
    path: StrPath, start: float | None = None, end: float | None = None, channel: int | None = None
) -> Iterator[tuple[Iterator[np.ndarray], float]]:
    """Like `read_audio`, but the samples come in blocks, so that a file of any length fits in memory."""
    with _open(path) as (sound, rate):
        first, last = _span(sound, rate, start, end, path)
        if channel is not None and not 0 <= channel < sound.channels:
            raise InputError(f"there is no channel {channel}: the file has {sound.channels}, from 0", path)
        if first:
            sound.seek(first)
        yield _blocks(sound, last - first, channel, path), rate


def duration(path: StrPath, start: float | None = None, end: float | None = None) -> float:
    """The seconds that an audio or HTK feature file holds from `start` to `end`, by its header."""
    header = htk_file.read_header(path)
    if header is not None and header.kind.base != "WAVEFORM":
        return len(header.span(start=start, end=end)) * header.seconds
    with _open(path) as (sound, rate):
        first, last = _span(sound, rate, start, end, path)
        return (last - first) / rate


@contextmanager
def _open(path: StrPath) -> Iterator[tuple[Any, float]]:
    header = htk_file.read_header(path)
    if header is not None and header.kind.base != "WAVEFORM":
        raise InputError(f"this file holds {header.kind} features, not audio", path)
    try:
        with soundfile.SoundFile(path) as sound:
            # An HTK header gives the period, which need not be that of a whole number of Hz.
            rate = float(sound.samplerate) if header is None else 1 / header.seconds
            if not MIN_RATE <= rate <= MAX_RATE:
                raise InputError(f"a rate of {rate:g} Hz is outside {MIN_RATE} to {MAX_RATE}", path)
            yield sound, round(rate, 6)
    except soundfile.LibsndfileError as error:
        raise InputError(f"unreadable as audio or HTK features: {error.error_string}", path) from None
    except TypeError:  # soundfile asks for the rate of a file named *.raw.
        raise InputError("unreadable: audio without a header has no rate; convert it to WAV", path) from None


def _span(sound: Any, rate: float, start: float | None, end: float | None, path: StrPath) -> tuple[int, int]:
    length = sound.frames / rate
    if start and not 0 <= start < length:
        raise InputError(f"the segment starts at {start:g} s, but the audio lasts {length:g} s", path)
    first = round((start or 0) * rate)
    return first, max(first, round(end * rate) if end is not None and end < length else sound.frames)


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
