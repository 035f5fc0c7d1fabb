"""Confusion networks: a row of slots, in each of which words compete."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wfst_asr.base.kernels.jit import kernel
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.lattice.risk.confidence import calibrated

_BLANK = vars(Segment(""))


class Alternative(NamedTuple):
    """A word in a slot; the empty word stands for nothing. Times are mean ticks."""

    word: str
    posterior: float
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Slots:
    """A `ConfusionNetwork`, but for its conversion to a lattice."""

    name: str
    vocabulary: tuple[str, ...]
    """Word 0 is the empty word."""
    slot: np.ndarray
    word: np.ndarray
    posterior: np.ndarray
    start: np.ndarray
    end: np.ndarray
    confident: bool = True
    """Whether the posteriors are on a known scale, so that `best` can give confidences."""

    @classmethod
    def of(cls, name: str, vocabulary: Sequence[str], *columns: np.ndarray, confident: bool = True) -> Self:
        """From the five arrays in any order of entries, with gaps in the slot numbers."""
        order = np.lexsort((-columns[2], columns[0]))
        slot, word, posterior, start, end = (column[order] for column in columns)
        slot = np.unique(slot, return_inverse=True)[1]
        start, end = np.rint([start, end]).astype(np.int64)
        return cls(name, tuple(vocabulary), slot, word, posterior, start, end, confident)

    def __len__(self) -> int:
        return int(self.slot[-1]) + 1 if len(self.slot) else 0

    @property
    def slots(self) -> list[list[Alternative]]:
        """The alternatives of each slot, likeliest first."""
        slots: list[list[Alternative]] = [[] for _ in range(len(self))]
        columns = (self.slot, self.word, self.posterior, self.start, self.end)
        for slot, word, *figures in zip(*(column.tolist() for column in columns), strict=True):
            slots[slot].append(Alternative(self.vocabulary[word], *figures))
        return slots

    @property
    def labels(self) -> np.ndarray:
        """The consensus hypothesis, as indices into `vocabulary`."""
        return _winners(self.slot, self.word, self.posterior, self.start, self.end)[0]

    @property
    def words(self) -> tuple[str, ...]:
        """The consensus hypothesis."""
        return tuple(self.vocabulary[word] for word in self.labels.tolist())

    def best(self) -> Transcript:
        """The consensus hypothesis with confidences, and with times that don't overlap."""
        words, posteriors, times = _winners(self.slot, self.word, self.posterior, self.start, self.end)
        spans = times.tolist() if times.any() else [(None, None)] * len(words)
        confidences = calibrated(posteriors).tolist() if self.confident else [None] * len(words)
        segments = []
        for word, (start, end), confidence in zip(words.tolist(), spans, confidences, strict=True):
            # A frozen dataclass's constructor sets each field by a call, which would take a tenth of the job.
            segments.append(segment := object.__new__(Segment))
            vars(segment).update(
                _BLANK, label=self.vocabulary[word], start=start, end=end, confidence=confidence
            )
        return Transcript(self.name, tuple(segments))

    def __repr__(self) -> str:
        return f"<ConfusionNetwork {self.name!r}: {len(self)} slots, {' '.join(self.words)!r}>"


@kernel
def _winners(
    slot: np.ndarray, word: np.ndarray, posterior: np.ndarray, start: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The word, posterior and (start, end) of each slot that a word wins. Words that overlap meet halfway."""
    words = np.empty(len(slot), np.int64)
    posteriors = np.empty(len(slot))
    times = np.empty((len(slot), 2), np.int64)
    count = 0
    for entry in range(len(slot)):
        if word[entry] != 0 and (entry == 0 or slot[entry] != slot[entry - 1]):
            words[count], posteriors[count] = word[entry], posterior[entry]
            times[count, 0], times[count, 1] = start[entry], end[entry]
            if count and times[count - 1, 1] > start[entry]:
                times[count - 1, 1] = times[count, 0] = (times[count - 1, 1] + start[entry]) // 2
            count += 1
    for place in range(count):
        if place:
            times[place, 0] = max(times[place, 0], times[place - 1, 1])
        times[place, 1] = max(times[place, 1], times[place, 0])
    return words[:count], posteriors[:count], times[:count]
