"""From static features to finished ones: normalisation, differentials and splicing."""

import numpy as np

from wfst_asr.base.jit import hot


def expand(
    given: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    background: np.ndarray,
    windows: tuple[int, ...],
    simple: bool,
) -> np.ndarray:
    """(T, d x (1 + len(windows))) normalised statics, followed by an order of differentials per window.

    `given` is (T, k x d): statics, and any differentials that are known already. Its rows of zeros
    become `background`. With the first and last frames repeated, a window of W frames gives

        delta[t] = sum_w w (x[t + w] - x[t - w]) / (2 sum_w w^2),  for w = 1 .. W,

    or (x[t + W] - x[t - W]) / 2W if `simple`.
    """
    size = len(mean)
    blocks = np.empty((len(windows) + 1, len(given), size), np.float32)
    known = min(given.shape[1] // size, len(blocks))
    mean, scale, background = (np.array(vector, np.float32) for vector in (mean, scale, background))
    _normalise(np.require(given[:, :size], np.float32, "CW"), mean, scale, background, blocks[0])
    for order, window in enumerate(windows, 1):
        if order < known:
            blocks[order] = given[:, order * size : (order + 1) * size] * scale
        else:
            lags = np.arange(window + 1, dtype=np.float32)
            weights = lags * (lags == window) if simple else lags
            weights = weights / (2 * weights @ lags)
            _differentiate(blocks[order - 1].reshape(-1), size, weights, blocks[order].reshape(-1))
    return _side_by_side(blocks.transpose(1, 0, 2))


def splice(frames: np.ndarray, reach: int) -> np.ndarray:
    """(T, (2 reach + 1) x D): each frame among its neighbours, with the first and last repeated."""
    if reach == 0:
        return frames
    neighbours = np.arange(len(frames))[:, None] + np.arange(-reach, reach + 1)
    return _side_by_side(frames.take(neighbours, axis=0, mode="clip"))


def _side_by_side(blocks: np.ndarray) -> np.ndarray:
    frames, count, size = blocks.shape
    return np.ascontiguousarray(blocks).reshape(frames, count * size)


@hot
def _normalise(
    statics: np.ndarray, mean: np.ndarray, scale: np.ndarray, background: np.ndarray, out: np.ndarray
) -> None:
    size = len(mean)
    for frame in range(len(statics)):
        zeros = 0
        while zeros < size and statics[frame, zeros] == 0:
            zeros += 1
        row = background if zeros == size else statics[frame]
        for column in range(size):
            out[frame, column] = (row[column] - mean[column]) * scale[column]


@hot
def _differentiate(values: np.ndarray, size: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Works on flattened frames of `size` values, so that the main loop is long enough to vectorise."""
    total = len(values)
    for index in range(total):
        out[index] = 0
    for lag in range(1, len(weights)):
        weight, step = weights[lag], lag * size
        later, inner = values[2 * step :], out[step:]
        for index in range(total - 2 * step):
            inner[index] += weight * (later[index] - values[index])
        for first, stop in ((0, min(step, total)), (max(step, total - step), total)):
            for index in range(first, stop):
                after = min(index + step, total - size + index % size)
                out[index] += weight * (values[after] - values[max(index - step, index % size)])
