"""What normalisation needs to know about an utterance's or a speaker's static features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Moments(NamedTuple):
    """The number of frames, and three (d,) vectors over them.

    `background` is a typical quiet frame; it takes the place of digital silence.
    """

    frames: float
    mean: np.ndarray
    variance: np.ndarray
    background: np.ndarray

    @classmethod
    def of(cls, statics: np.ndarray, levels: np.ndarray | None = None) -> Moments:
        """The moments of (T, d) frames. With their (T,) `levels`, the quietest tenth is the background."""
        count, size = statics.shape
        if count == 0:
            return cls(0, np.zeros(size), np.ones(size), np.zeros(size))
        columns = np.ascontiguousarray(statics.T, np.float64)
        mean = columns.mean(axis=1)
        variance = np.maximum(np.einsum("dt,dt->d", columns, columns) / count - mean**2, 0)
        if levels is None:
            return cls(count, mean, variance, np.zeros(size))
        quiet = np.argsort(levels, kind="stable")[: count // 10 + 1]
        return cls(count, mean, variance, columns[:, quiet].mean(axis=1))

    @classmethod
    def pool(cls, parts: Sequence[Moments]) -> Moments:
        """The moments of all the parts' frames together."""
        counts, means, variances, backgrounds = (np.array(field) for field in zip(*parts, strict=True))
        if len(parts) == 1 or counts.sum() == 0:
            return parts[0]
        weights = counts / counts.sum()
        mean = weights @ means
        return cls(counts.sum(), mean, weights @ (variances + (means - mean) ** 2), weights @ backgrounds)
