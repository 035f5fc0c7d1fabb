"""Differentials and splicing. Both repeat an utterance's first and last frames as far as they need."""

import numpy as np


def differentiate(frames: np.ndarray, window: int, *, simple: bool = False) -> np.ndarray:
    """The (T, d) slopes of (T, d) frames, over W = `window` frames on each side.

        delta[t] = sum_w w (x[t + w] - x[t - w]) / (2 sum_w w^2),  for w = 1 .. W,

    or (x[t + W] - x[t - W]) / 2W if `simple`.
    """
    padded, count = _padded(frames, window), len(frames)
    lags = range(window if simple else 1, window + 1)
    slopes = np.zeros_like(frames)
    for lag in lags:
        difference = padded[window + lag :][:count] - padded[window - lag :][:count]
        difference *= lag / (2 * sum(other**2 for other in lags))
        slopes += difference
    return slopes


def splice(frames: np.ndarray, reach: int) -> np.ndarray:
    """(T, (2 reach + 1) x D): each frame among its `reach` neighbours on each side."""
    if reach == 0:
        return frames
    padded = _padded(frames, reach)
    shape = len(frames), (2 * reach + 1) * frames.shape[1]
    return np.lib.stride_tricks.as_strided(
        padded, shape, (frames.shape[1] * frames.itemsize, frames.itemsize)
    ).copy()


def _padded(frames: np.ndarray, reach: int) -> np.ndarray:
    padded = np.empty((len(frames) + 2 * reach, frames.shape[1]), frames.dtype)
    if len(frames):
        padded[:reach], padded[reach:-reach], padded[-reach:] = frames[0], frames, frames[-1]
    return padded
