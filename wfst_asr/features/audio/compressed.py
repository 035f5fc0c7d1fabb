"""Audio whose length or seeks can't be trusted, such as MP3, M4A and WebM.

Such a file is decoded once, from start to end, into a temporary file of 16-bit samples. Its length is then
exact, a segment has the very samples that the whole has there, and memory stays bounded.

FFmpeg decodes, through avioflow. PyAV's wheels would serve too, but they bundle encoders under the GPL.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.features.audio.samples import to_int16

_FRAMES_AT_ONCE = 256
_MP3_BAD_PACKETS = 8
"""Tags between joined MP3 files read as bad packets. More than this in a row are damage."""


class Decoded:
    """All the samples of a file, on disk. Threads and forked processes may read them at once."""

    def __init__(self, blocks: Iterable[np.ndarray], rate: float, channels: int, promised: float = 0) -> None:
        """`blocks` are (N, channels) floats. The file's header `promised` so many seconds, if it can tell."""
        self.rate, self.channels, self.promised = rate, channels, promised
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  It has no name, so it can't be left.
        weakref.finalize(self, self._file.close)
        with open(self._file.fileno(), "wb", closefd=False) as stream:
            self.length = sum(stream.write(to_int16(block).tobytes()) for block in blocks) // (2 * channels)

    def read(self, first: int, count: int) -> np.ndarray:
        """(count, channels) 16-bit samples."""
        data = os.pread(self._file.fileno(), 2 * self.channels * count, 2 * self.channels * first)
        return np.frombuffer(data, np.int16).reshape(-1, self.channels)


def decoded(path: StrPath, decode: Callable[[StrPath], Decoded]) -> Decoded:
    """`decode(path)`. The last few results are kept, so that a recording's segments share one."""
    status = Path(path).stat()
    lock, kept = _place(status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    with lock:
        if not kept:
            kept.append(decode(path))
    return kept[0]


@lru_cache(maxsize=32)
def _place(*identity: int) -> tuple[threading.Lock, list[Decoded]]:
    return threading.Lock(), []


def decode_with_ffmpeg(path: StrPath) -> Decoded:
    """The main audio track of any file that FFmpeg knows."""
    import avioflow

    avioflow.set_log_level("quiet")
    decoder = avioflow.AudioDecoder()
    with Path(path).open("rb") as stream:
        try:
            # FFmpeg never sees the name, which it could take for a URL or for a sign of the format.
            about = decoder.load_file(f"/dev/fd/{stream.fileno()}")
        except RuntimeError, ValueError:
            about = None
        if about is None or about.sample_rate <= 0 or about.num_channels <= 0:
            raise InputError(f"unreadable as audio or HTK features: {_likely_cause(stream)}", path)
        rate, channels, promised = about.sample_rate, about.num_channels, _promised(decoder, stream)
        return Decoded(_blocks(decoder, rate, channels, path), rate, channels, promised)


def _likely_cause(stream: BinaryIO) -> str:
    start = os.pread(stream.fileno(), 1024, 0)
    if start.startswith(b"NIST_1A") and b"shorten" in start:
        return "this SPHERE file is compressed; convert it with sph2pipe or ffmpeg"
    if start[4:8] == b"ftyp":
        return "this MP4 file has no audio track that we can decode, or was cut off before its index"
    return "the format is unknown, or the file is damaged or has no audio track"


def _promised(decoder: Any, stream: BinaryIO) -> float:
    """The seconds that the header gives, or 0 where FFmpeg only estimates them from the bit rate."""
    about, tracks = decoder.get_metadata(), decoder.get_streams()
    if about.container == "mp3":
        start = os.pread(stream.fileno(), 10, 0)
        # An ID3 tag gives its size in four bytes of seven bits. The first frame follows it.
        tag = sum(byte << 7 * place for place, byte in enumerate(start[:5:-1])) if start[:3] == b"ID3" else 0
        frame = os.pread(stream.fileno(), 64, tag)
        return about.duration if b"Xing" in frame or b"Info" in frame else 0
    # Matroska's length is that of its longest track, which may be the video.
    exact = about.container.startswith("mov") or (about.container.startswith("matroska") and len(tracks) == 1)
    return about.duration if exact else 0


def _blocks(decoder: Any, rate: int, channels: int, path: StrPath) -> Iterator[np.ndarray]:
    frames, count, failures = list[np.ndarray](), 0, 0
    allowed = _MP3_BAD_PACKETS if decoder.get_metadata().container == "mp3" else 0
    while True:
        try:
            frame = decoder.get_frame()
        except RuntimeError:
            if (failures := failures + 1) > allowed:
                raise InputError(f"the audio is damaged or cut off at {count / rate:.2f} s", path) from None
            continue
        if frames and (frame is None or len(frames) == _FRAMES_AT_ONCE):
            yield np.concatenate(frames, axis=1).T
            frames.clear()
        if frame is None:
            return
        if len(frame) != channels or decoder.get_metadata().sample_rate != rate:
            cause = f"the sample rate or the number of channels changes at {count / rate:.2f} s"
            raise InputError(f"{cause}; convert the file to WAV", path)
        frames.append(frame.copy())
        count, failures = count + frame.shape[1], 0
