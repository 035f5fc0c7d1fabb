"""Telling when speech lies outside the grammar: its words fit far worse than a free loop of phones."""

from dataclasses import replace

import numpy as np

from wfst_asr.corpus.transcripts.transcript import Transcript

LENIENT_THRESHOLD = 6.0
"""For a model that was trained on other kinds of speech and microphones, where right words fit worse too."""
_LEAST_FRAMES = 30
"""A short word is judged as if it were this long, since a few frames say little."""


def misfit(transcript: Transcript, gains: np.ndarray, frame_ticks: int) -> float:
    """By how much the path's acoustic score falls short of the free loop's, for each frame of its words."""
    spoken = sum((s.end or 0) - (s.start or 0) for s in transcript.segments if not s.silent) // frame_ticks
    return float(gains.sum(dtype=np.float64) - sum(s.acoustic or 0.0 for s in transcript.segments)) / max(
        spoken, _LEAST_FRAMES
    )


def rejected(transcript: Transcript) -> Transcript:
    """With no words, tags or slots. The closest sentence stays as silent segments."""
    segments = tuple(replace(segment, silent=True) for segment in transcript.segments)
    return Transcript(transcript.name, segments, rejected=True)
