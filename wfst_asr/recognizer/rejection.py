"""Telling when speech lies outside the grammar: its words fit far worse than a free loop of phones."""

from dataclasses import replace

import numpy as np

from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.transcript import Transcript

_LEAST_SECONDS = 0.8
"""Shorter words are judged as if they were this long. A few frames say little, and the misfit of the pauses
around them is counted too, since a pause may hide other speech."""


def misfit(transcript: Transcript, gains: np.ndarray, frame_ticks: int) -> float:
    """By how much the path's acoustic score falls short of the free loop's, for each frame of its words."""
    spoken = sum((s.end or 0) - (s.start or 0) for s in transcript.segments if not s.silent)
    shortfall = float(gains.sum(dtype=np.float64)) - sum(s.acoustic or 0.0 for s in transcript.segments)
    return shortfall * frame_ticks / max(spoken, _LEAST_SECONDS * TICKS_PER_SECOND)


def rejected(transcript: Transcript) -> Transcript:
    """With no words, tags or slots. The closest sentence stays as silent segments."""
    segments = tuple(replace(segment, silent=True) for segment in transcript.segments)
    return Transcript(transcript.name, segments, rejected=True)
