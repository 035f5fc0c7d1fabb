"""Samples, before any features are made of them: their files, their scale, and whether they are speech."""

from wfst_asr.features.audio.files import (
    RawFormat,
    duration,
    feature_header,
    open_audio,
    range_times,
    read_audio,
)

__all__ = ["RawFormat", "duration", "feature_header", "open_audio", "range_times", "read_audio"]
