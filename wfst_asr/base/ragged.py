"""Ragged arrays, whose row i has the items `offsets[i]:offsets[i + 1]`."""

import numpy as np


def gather_runs(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For some rows of a ragged array: their new offsets, and the old place of each of their items."""
    lengths = offsets[rows + 1] - offsets[rows]
    gathered = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(lengths, out=gathered[1:])
    return gathered, np.arange(gathered[-1]) + np.repeat(offsets[rows] - gathered[:-1], lengths)
