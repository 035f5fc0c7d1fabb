"""Audio files as mono samples from -1 to 1. A file is read whole, or an error says why it can't be.

libsndfile reads what it reads well, and can seek there. The rest goes through `compressed.py`.
"""

import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.features import htk_file
from wfst_asr.features.audio.compressed import Decoded, decode_with_ffmpeg, decoded
from wfst_asr.features.audio.samples import FULL_SCALE, to_int16

MIN_RATE, MAX_RATE = 1000, 768_000

_BLOCK = 1 << 19
_UNKNOWN_LENGTH = 1 << 62
_RAW_SUFFIXES = (".raw", ".pcm")
_OGG_PAGE = 1 << 16  # Bytes. No page is larger.
_SLACK = 0.01  # Seconds. Some writers count their header among the samples.
_CODEC_SLACK = 0.3  # Seconds. A compressed file's length may include the codec's delay and padding.

_SHORTFALL = re.compile(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.M)
"""How libsndfile's log tells that a chunk of samples has fewer bytes than it claims."""


class RawFormat(NamedTuple):
    """16-bit mono samples without a header; `byte_order` is "little" or "big"."""

    rate: float
    byte_order: str


class _Source(NamedTuple):
    read: Callable[[int, int], np.ndarray]
    """From a first sample and a count to (count, channels) 16-bit integers or floats."""
    rate: float
    channels: int
    length: int
    cut_off: str | None = None
    """How we know that the end of the recording is missing, if it is."""


def read_audio(
    path: StrPath, start: float | None = None, end: float | None = None, channel: int | None = None
) -> tuple[np.ndarray, float]:
    """The (N,) float32 samples, from -1 to 1, between `start` and `end` seconds, and their rate in Hz.

    Channels count from 0; without `channel` they are averaged. docs/front-end.md lists the formats.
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
        span = _span(source, start, end, path)
        if channel is not None and not 0 <= channel < source.channels:
            raise InputError(f"there is no channel {channel}: the file has {source.channels}, from 0", path)
        yield _blocks(source, span, channel, path), source.rate


@contextmanager
def open_pipe(descriptor: int, rate: int | None = None) -> Iterator[tuple[Iterator[np.ndarray], float]]:
    """`open_audio` for live audio, in blocks of 20 ms: WAV, or 16-bit mono samples at `rate`."""
    layout = () if rate is None else (rate, 1, "PCM_16", "LITTLE", "RAW")
    unknown = InputError("expected WAV, or 16-bit mono samples and their --rate", "standard input")
    try:
        sound = soundfile.SoundFile(os.dup(descriptor), "r", *layout)
    except soundfile.LibsndfileError, OverflowError:
        raise unknown from None

    def blocks() -> Iterator[np.ndarray]:
        first = True
        while len(block := sound.read(max(sound.samplerate // 50, 2), "float32", always_2d=True)):
            if first and rate and to_int16(block[:2]).astype("<i2").tobytes() == b"RIFF":
                raise InputError("this is WAV, which gives its own rate; leave out --rate", unknown.path)
            first = False
            yield block.mean(axis=1)

    with sound:
        if sound.format not in ("WAV", "WAVEX", "RAW"):
            raise unknown
        yield blocks(), float(sound.samplerate)


def duration(path: StrPath, start: float | None = None, end: float | None = None) -> float:
    """The seconds that an audio or HTK feature file holds from `start` to `end`."""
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
            count, period, unit = source.length, 1 / source.rate, "samples"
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
    with ExitStack() as stack:
        if plain := _plain_samples(path, raw):
            source = _plain_source(path, *plain)
        elif sound := _open_with_libsndfile(path, stack):
            source = _libsndfile_source(path, sound)
        else:
            whole = decoded(path, decode_with_ffmpeg)
            cut_off = _shortfall(whole.promised, whole.length / whole.rate, _CODEC_SLACK)
            source = _Source(whole.read, float(whole.rate), whole.channels, whole.length, cut_off)
        if not MIN_RATE <= source.rate <= MAX_RATE:
            raise InputError(f"a rate of {source.rate:g} Hz is outside {MIN_RATE} to {MAX_RATE}", path)
        yield source


def _plain_samples(path: StrPath, raw: RawFormat | None) -> tuple[RawFormat, int, int] | None:
    """For raw, HTK and TIMIT files: the format, the header's size in bytes and the number of samples."""
    if _is_raw(path):
        if raw is None:
            remedy = "convert it to WAV, or give a config with SOURCEFORMAT = NOHEAD and SOURCERATE"
            raise InputError(f"audio without a header is unreadable as it is; {remedy}", path)
        return raw, 0, Path(path).stat().st_size // 2
    if header := htk_file.read_header(path):
        if header.kind.base != "WAVEFORM" or header.width != 1 or header.kind.has("C"):
            raise InputError(f"this file holds {header.kind} features, not audio", path)
        order = "big" if header.byte_order == ">" else "little"
        return RawFormat(round(1 / header.seconds, 6), order), htk_file.HEADER_BYTES, header.frames
    # The first TIMIT disc, and HTK's SOURCEFORMAT = TIMIT, give the sample period in units of 250 ns.
    _, _, channels, period, count = struct.unpack("<4hi", _bytes(path, 0, 12).ljust(12, b"\xff"))
    if channels in (0, 1) and period > 0 and 12 + 2 * count == Path(path).stat().st_size:
        return RawFormat(4e6 / period, "little"), 12, count
    return None


def _plain_source(path: StrPath, raw: RawFormat, offset: int, length: int) -> _Source:
    number = np.dtype(">i2" if raw.byte_order == "big" else "<i2")

    def read(first: int, count: int) -> np.ndarray:
        return np.fromfile(path, number, count, offset=offset + 2 * first)[:, None]

    return _Source(read, float(raw.rate), 1, length)


def _open_with_libsndfile(path: StrPath, stack: ExitStack) -> soundfile.SoundFile | None:
    """None for what it can't read to the end: it stops at a guess of an MP3's length, or at a joint."""
    start = _bytes(path, 0, 18)
    if start.startswith((b"ID3", b"\xff")):
        return None
    if start.startswith(b"OggS") and _last_ogg_page(path)[14:18] not in (start[14:18], b""):
        return None  # The last page has another stream's serial number.
    with suppress(soundfile.LibsndfileError):
        sound = stack.enter_context(soundfile.SoundFile(os.fsencode(path)))  # A name need not be UTF-8.
        # A recorder that was stopped, or that wrote to a pipe, leaves a header without a length.
        unfinished = sound.frames >= _UNKNOWN_LENGTH or (not sound.frames and _bytes(path, 1 << 13, 1))
        if not unfinished and not sound.subtype.startswith("MPEG"):
            return sound
    return None


def _libsndfile_source(path: StrPath, sound: soundfile.SoundFile) -> _Source:
    number = "int16" if sound.subtype == "PCM_16" else "float32"  # numpy converts these more quickly.
    seeks_well = sound.seekable() and sound.subtype != "VORBIS"
    place = 0

    def read(first: int, count: int) -> np.ndarray:
        nonlocal place
        try:
            if first != place and not seeks_well:
                return decoded(path, _decode_with_libsndfile).read(first, count)
            if first != place:
                sound.seek(first)
            place = first + count
            return sound.read(count, number, always_2d=True)
        except soundfile.LibsndfileError:
            raise InputError("the audio is damaged or cut off", path) from None

    return _Source(read, float(sound.samplerate), sound.channels, sound.frames, _cut_off(path, sound))


def _decode_with_libsndfile(path: StrPath) -> Decoded:
    with soundfile.SoundFile(os.fsencode(path)) as sound:
        blocks = (sound.read(_BLOCK, "float32", always_2d=True) for _ in range(0, sound.frames, _BLOCK))
        return Decoded(blocks, sound.samplerate, sound.channels)


def _cut_off(path: StrPath, sound: soundfile.SoundFile) -> str | None:
    """libsndfile shortens a file's length to what is there, without an error."""
    seconds = sound.frames / sound.samplerate
    if sound.format == "OGG":
        page = _last_ogg_page(path)
        parts = page[26] if len(page) > 26 else 0
        return "its last page is incomplete" if len(page) < 27 + parts + sum(page[27 : 27 + parts]) else None
    if sound.format == "NIST" and (count := re.search(rb"sample_count -i (\d+)", _bytes(path, 0, 1024))):
        # Some corpora count the samples of both channels together.
        both = int(count[1]) == sound.frames * sound.channels
        return None if both else _shortfall(int(count[1]) / sound.samplerate, seconds, _SLACK)
    if found := _SHORTFALL.search(sound.extra_info):
        claimed, present = int(found[1]), int(found[2])
        # A program that writes to a pipe claims about 2 or 4 GiB, or more.
        piped = (claimed >= 0xFFFF0000 and sound.format != "RF64") or 0x7F000000 <= claimed < 0x80001000
        return None if piped else _shortfall(seconds * claimed / max(present, 1), seconds, _SLACK)
    return None


def _shortfall(promised: float, seconds: float, slack: float) -> str | None:
    return f"its header says {promised:.2f} s" if promised > seconds + slack else None


def _last_ogg_page(path: StrPath) -> bytes:
    end = _bytes(path, max(Path(path).stat().st_size - _OGG_PAGE, 0), _OGG_PAGE)
    return end[end.rfind(b"OggS\0") :]


def _bytes(path: StrPath, first: int, count: int) -> bytes:
    with Path(path).open("rb", buffering=0) as stream:
        return os.pread(stream.fileno(), count, first)


def _span(source: _Source, start: float | None, end: float | None, path: StrPath) -> range:
    length = source.length / source.rate
    if source.cut_off and (end is None or end > length):
        remedy = "copy it again, or convert it with ffmpeg to use what is there"
        raise InputError(f"the audio is cut off at {length:.2f} s ({source.cut_off}); {remedy}", path)
    if start and not 0 <= start < length:
        raise InputError(f"the segment starts at {start:g} s, but the audio lasts {length:g} s", path)
    stop = round(max(end, 0) * source.rate) if end is not None and end < length else None
    return range(source.length)[round((start or 0) * source.rate) : stop]


def _blocks(source: _Source, span: range, channel: int | None, path: StrPath) -> Iterator[np.ndarray]:
    for first in span[:: _BLOCK // source.channels]:
        count = min(span.stop - first, _BLOCK // source.channels)
        block = source.read(first, count)
        if len(block) < count:
            seconds = (first + len(block)) / source.rate
            raise InputError(f"the audio is damaged or cut off at {seconds:.2f} s", path)
        if channel is None and source.channels > 1:
            samples = block.mean(axis=1, dtype=np.float32)
        else:
            samples = np.ascontiguousarray(block[:, channel or 0], np.float32)
        if block.dtype.kind == "i":
            samples *= 1 / FULL_SCALE
        elif not np.abs(samples).max() < 1e6:
            raise InputError("the audio holds samples that are not numbers, or far too large", path)
        yield samples
