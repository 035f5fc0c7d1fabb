"""Confusion networks: a row of slots, in each of which words compete."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.lattice.risk.confidence import calibrated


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
        slot = _opens(slot).cumsum() - 1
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
        return self.word[self._winners()]

    @property
    def words(self) -> tuple[str, ...]:
        """The consensus hypothesis."""
        return tuple(self.vocabulary[word] for word in self.labels.tolist())

    def best(self) -> Transcript:
        """The consensus hypothesis with confidences, and with times that don't overlap."""
        winners = self._winners()
        start, end = self.start[winners], self.end[winners]
        middle = (end[:-1] + start[1:]) // 2
        end[:-1], start[1:] = np.minimum(end[:-1], middle), np.maximum(start[1:], middle)
        times = np.maximum.accumulate(np.array([start, end]).T.ravel()).reshape(-1, 2).tolist()
        times = times if self.end.any() else [(None, None)] * len(winners)
        confidences = (
            calibrated(self.posterior[winners]).tolist() if self.confident else [None] * len(winners)
        )
        segments = (
            Segment(self.vocabulary[word], start, end, confidence=confidence)
            for word, (start, end), confidence in zip(
                self.word[winners].tolist(), times, confidences, strict=True
            )
        )
        return Transcript(self.name, tuple(segments))

    def __repr__(self) -> str:
        return f"<ConfusionNetwork {self.name!r}: {len(self)} slots, {' '.join(self.words)!r}>"

    def _winners(self) -> np.ndarray:
        return (_opens(self.slot) & (self.word != 0)).nonzero()[0]


def _opens(slot: np.ndarray) -> np.ndarray:
    """Whether each entry is the first of its slot."""
    return slot != np.concatenate([[-1], slot[:-1]])
