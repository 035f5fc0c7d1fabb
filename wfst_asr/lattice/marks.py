"""Model marks: the HMMs that each link passed through, and for how long."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.base.ragged import gather_runs
from wfst_asr.base.storage import require, require_indices, require_offsets


class Marks(NamedTuple):
    """Link i has the marks `offsets[i]:offsets[i + 1]`, in order of time."""

    names: tuple[str, ...]
    """Model names, such as `a-b+c`."""
    offsets: np.ndarray
    """(links + 1,) int64"""
    model: np.ndarray
    """(marks,) int32 index into `names`"""
    duration: np.ndarray
    """(marks,) int64 ticks; 0 for a tee model that was skipped"""
    score: np.ndarray
    """(marks,) float64 acoustic log likelihood; NaN if unknown"""

    @classmethod
    def of(cls, rows: Sequence[Sequence[tuple[str, int, float]]]) -> Marks:
        """From a list of (name, duration, score) for each link."""
        marks = [mark for row in rows for mark in row]
        names: dict[str, int] = {}
        model = np.array([names.setdefault(name, len(names)) for name, _, _ in marks], np.int32)
        duration = np.array([mark[1] for mark in marks], np.int64)
        score = np.array([mark[2] for mark in marks], np.float64)
        return cls(tuple(names), np.cumsum([0, *map(len, rows)]), model, duration, score)

    def row(self, link: int) -> list[tuple[str, int, float]]:
        """One link's marks as (name, duration, score)."""
        return [
            (self.names[self.model[mark]], int(self.duration[mark]), float(self.score[mark]))
            for mark in range(self.offsets[link], self.offsets[link + 1])
        ]

    def links(self) -> np.ndarray:
        """The link of each mark."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def take(self, links: np.ndarray) -> Marks:
        """The marks of these links, in their order."""
        offsets, marks = gather_runs(self.offsets, links)
        return Marks(self.names, offsets, self.model[marks], self.duration[marks], self.score[marks])

    def checked(self, link_count: int) -> Marks:
        """The same marks with the documented array types. Raises ValueError if they don't fit."""
        offsets, model = np.asarray(self.offsets, np.int64), np.asarray(self.model, np.int32)
        duration, score = np.asarray(self.duration, np.int64), np.asarray(self.score, np.float64)
        require(model.shape == duration.shape == score.shape == (len(model),), "mark arrays differ in size")
        require_offsets(offsets, link_count, len(model), "mark offsets")
        require_indices(model, len(self.names), "the marks' models")
        require((duration >= 0).all(), "a mark has a negative duration")
        return Marks(tuple(self.names), offsets, model, duration, score)
