"""Speech detection: where in a recording someone speaks.

Silero's network gives each 32 ms a probability of speech. Two things are added around it. Quiet audio is
amplified first, since the network misses speech at low levels. And a sound whose level doesn't change is
never speech, since the network's state can carry on into a hum that follows speech.
"""

import math
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.audio.files import MAX_RATE, MIN_RATE
from wfst_asr.features.audio.samples import as_floats
from wfst_asr.features.audio.silero import CONTEXT, RATE, WINDOW, SileroNetwork

STEP = WINDOW / RATE
"""The seconds that each probability stands for."""

PAUSE = 0.5
"""By default, spans are at least so many seconds apart."""

_LEVEL, _BACKGROUND, _MOST_GAIN, _LEVEL_WINDOWS = 0.25, 0.03, 100.0, 312
"""Audio is amplified until the highest or the lowest peak of the last 10 s reaches its level. Without the
second limit, a pause would be as loud as the word that follows it."""
_STEADY_WINDOWS, _STEADY_RATIO, _CLIPPED = 10, 1.12, 0.7
"""A sound is steady if its peaks stay within 1 dB for 0.3 s, unless clipping may be the cause."""
_POSSIBLE, _LIKELY, _SURE, _SURE_WINDOWS = 0.25, 0.45, 0.7, 3
"""A run of possible windows counts if one is likely. A span needs a run with several sure ones."""
_ONSET_WINDOWS, _ONSET_RATIO = 16, 1.7
"""Another sound may start 0.5 s before a span's end. It shows as a lasting rise in level by this ratio."""
_SHORT_WINDOWS = 32
"""In a recording of under a second the network has no time to become sure."""


class Span(NamedTuple):
    """Seconds from the start of the audio."""

    start: float
    end: float


def speech_spans(samples: ArrayLike, rate: float, *, pause: float = PAUSE) -> list[Span]:
    """Where there is speech, in order. Stretches that are under `pause` seconds apart make one span.

    Spans have no margins. A weak consonant may lie up to 0.2 s outside its span.
    """
    detector = SpeechDetector(rate)
    detector.feed(as_floats(samples), last=True)
    return detector.spans(pause)


class SpeechDetector:
    """Finds the speech in one recording, which is fed in pieces. Their sizes don't change the result."""

    def __init__(self, rate: float) -> None:
        if not MIN_RATE <= rate <= MAX_RATE:
            raise WfstAsrError(f"a rate of {rate:g} Hz is outside {MIN_RATE} to {MAX_RATE}")
        self.seconds = 0.0
        """The length of what was fed."""
        self.probabilities = np.zeros(0, np.float32)
        """One for each `STEP`, from the first that isn't forgotten."""
        self.levels = np.zeros(0, np.float32)
        """The largest sample in each of those steps."""
        self._rate, self._samples, self._forgotten, self._ended = rate, 0, 0, False
        self._network = SileroNetwork()
        self._resampler = None if rate == RATE else soxr.ResampleStream(rate, RATE, 1, quality="LQ")
        self._pending, self._peaks = np.zeros(CONTEXT, np.float32), np.zeros(_LEVEL_WINDOWS - 1, np.float32)

    def feed(self, samples: np.ndarray, *, last: bool = False) -> None:
        """Take (N,) float32 samples from -1 to 1. The `last` piece may be empty."""
        self._samples, self._ended = self._samples + len(samples), last
        self.seconds = self._samples / self._rate
        if self._resampler:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        padding = -(len(self._pending) + len(samples) - CONTEXT) % WINDOW if last else 0
        samples = np.concatenate([self._pending, samples, np.zeros(padding, np.float32)])
        count = (len(samples) - CONTEXT) // WINDOW
        self._pending = samples[count * WINDOW :].copy()
        if count:
            self._judge(sliding_window_view(samples, CONTEXT + WINDOW)[::WINDOW])

    @property
    def judged(self) -> float:
        """The time at which the probabilities end."""
        return (self._forgotten + len(self.probabilities)) * STEP

    def spans(self, pause: float = PAUSE, *, doubtful: bool = False) -> list[Span]:
        """The speech so far, as for `speech_spans`. `doubtful` adds what may yet turn out to be speech."""
        short = self._ended and self.seconds < _SHORT_WINDOWS * STEP
        runs = np.flatnonzero(np.diff(self.probabilities > _POSSIBLE, prepend=0, append=0)).reshape(-1, 2)
        runs = runs[self._count_above(_LIKELY, runs) > 0]
        if not len(runs):
            return []
        firsts = np.flatnonzero(np.append(np.inf, runs[1:, 0] - runs[:-1, 1]) * STEP >= pause)
        sure = np.maximum.reduceat(self._count_above(_SURE, runs), firsts) >= _SURE_WINDOWS
        edges = np.c_[runs[firsts, 0], np.maximum.reduceat(runs[:, 1], firsts)][sure | short | doubtful]
        return [Span(*span) for span in np.minimum((edges + self._forgotten) * STEP, self.seconds).tolist()]

    def widened(self, span: Span, margin: float) -> Span:
        """The span with up to `margin` seconds on each side. A margin stops short of another sound."""
        first, last = (round(edge / STEP) - self._forgotten for edge in span)
        inward = min(_ONSET_WINDOWS, (last - first) // 2)
        before = _margin(self.levels[: first + inward][::-1], inward, margin)
        after = _margin(self.levels[last - inward :], inward, margin)
        return Span(max(span.start - before, 0), min(span.end + after, self.seconds))

    def forget(self, before: float) -> None:
        """Drop what is known up to so many seconds, so that a live stream needs no more and more memory."""
        count = min(max(math.ceil(before / STEP - 1e-6) - self._forgotten, 0), len(self.probabilities))
        self.probabilities, self._forgotten = self.probabilities[count:], self._forgotten + count
        self.levels = self.levels[count:]

    def _judge(self, windows: np.ndarray) -> None:
        peaks = np.concatenate([self._peaks, np.maximum(windows.max(axis=1), -windows.min(axis=1))])
        self._peaks, recent = peaks[len(windows) :], sliding_window_view(peaks, _LEVEL_WINDOWS)
        background = sliding_window_view(np.where(peaks > 0, peaks, 1), _LEVEL_WINDOWS).min(axis=1)
        background[: max(_SHORT_WINDOWS // 2 - round(self.judged / STEP), 0)] = 0  # It isn't known yet.
        level = np.maximum(recent.max(axis=1) / _LEVEL, background / _BACKGROUND)
        gains = 1 / level.clip(1 / _MOST_GAIN, 1)
        known, self.levels = len(self.levels), np.concatenate([self.levels, recent[:, -1]])
        self.probabilities = np.concatenate([self.probabilities, self._network(windows, gains)])
        latest = recent[:, -_STEADY_WINDOWS:]
        steady = latest.max(axis=1) < np.minimum(_STEADY_RATIO * latest.min(axis=1), _CLIPPED)
        places = (known + np.flatnonzero(steady))[:, None] - np.arange(_STEADY_WINDOWS)
        self.probabilities[places[places >= 0]] = 0

    def _count_above(self, level: float, runs: np.ndarray) -> np.ndarray:
        return np.diff(np.append(0, np.cumsum(self.probabilities > level))[runs]).ravel()


def _margin(levels: np.ndarray, inward: int, seconds: float) -> float:
    """How far to go past the edge of a span. `levels` lead out of it, from `inward` steps inside.

    If a lasting sound starts near the edge, the margin ends at the last step that is quieter than that sound.
    This may be inside the span, since just after speech the network takes any onset for more speech.
    """
    count = round(seconds / STEP)
    near, beyond = levels[: inward + count], levels[inward + count : inward + 3 * count]
    if len(beyond) < 3 or not len(quiet := np.flatnonzero(near < np.quantile(beyond, 0.25) / _ONSET_RATIO)):
        return seconds
    lost = near[quiet[-1] + 2 : inward]  # The first step may hold the other sound's attack.
    if lost.max(initial=0) > _ONSET_RATIO * beyond.max():  # Something louder would be lost, so it is speech.
        return seconds
    return min(STEP * (quiet[-1] + 1 - inward), seconds)
