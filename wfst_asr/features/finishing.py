"""From static features to finished ones: normalisation, differentials and splicing.

Training does this on every pass, so one call takes many utterances. Differentials and splicing
repeat an utterance's first and last frames as far as they need.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline


class Finishing(NamedTuple):
    """A front end's settings, and what normalises each utterance."""

    windows: np.ndarray
    """For each order of differentials, the frames W that it takes on each side."""
    simple: bool
    drop_energy: bool
    splice: int
    means: np.ndarray
    """(utterances, statics)"""
    deviations: np.ndarray
    backgrounds: np.ndarray


@hot
def finish(how: Finishing, given: np.ndarray, shapes: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """`given` holds the values of (frames, width) matrices end to end, and `out` gets their frames.

    `work` is (1 + orders, the most frames x statics).
    """
    size, read, written = how.means.shape[1], 0, 0
    for utterance in range(len(shapes)):
        count, width = shapes[utterance, 0], shapes[utterance, 1]
        orders = min(width // size, len(work))
        for order in range(len(work)):
            block = work[order, : count * size]
            if order < orders:
                _normalise(how, utterance, order, given[read : read + count * width], width, block)
            else:
                _differentiate(
                    work[order - 1, : count * size], size, how.windows[order - 1], how.simple, block
                )
        _splice(how, work, out[written : written + count])
        read, written = read + count * width, written + count


@inline
def _normalise(
    how: Finishing, utterance: int, order: int, given: np.ndarray, width: int, block: np.ndarray
) -> None:
    """Digital silence, a frame of zeros, becomes the background. Only statics lose their mean."""
    mean, deviation = how.means[utterance], how.deviations[utterance]
    size = len(mean)
    for frame in range(len(block) // size):
        row, own = given[frame * width + order * size :][:size], block[frame * size :]
        if order == 0 and _is_zero(row):
            row = how.backgrounds[utterance]
        for column in range(size):
            own[column] = (row[column] - mean[column] if order == 0 else row[column]) / deviation[column]


@inline
def _is_zero(row: np.ndarray) -> bool:
    for value in row:  # noqa: SIM110  Kernels have no `all`.
        if value != 0:
            return False
    return True


@inline
def _differentiate(values: np.ndarray, size: int, window: int, simple: bool, slopes: np.ndarray) -> None:
    """delta[t] = sum_w w (x[t + w] - x[t - w]) / (2 sum_w w^2) for w = 1 .. W, or if `simple` only for W."""
    squares = window**2 if simple else window * (window + 1) * (2 * window + 1) // 6
    last = len(values) // size - 1
    for index in range(len(slopes)):
        slopes[index] = 0
    for lag in range(window if simple else 1, window + 1):
        weight, frame = np.float32(lag / (2 * squares)), 0
        while frame <= last:
            run = last - 2 * lag + 1 if lag == frame <= last - lag else 1  # The frames that repeat none.
            later, earlier = values[min(frame + lag, last) * size :], values[max(frame - lag, 0) * size :]
            own = slopes[frame * size : (frame + run) * size]
            for index in range(len(own)):
                own[index] += (later[index] - earlier[index]) * weight
            frame += run


@inline
def _splice(how: Finishing, work: np.ndarray, out: np.ndarray) -> None:
    size = how.means.shape[1]
    for frame in range(len(out)):
        column = 0
        for neighbour in range(frame - how.splice, frame + how.splice + 1):
            first = min(max(neighbour, 0), len(out) - 1) * size
            for order in range(len(work)):
                width = size - (how.drop_energy and order == 0)
                source, target = work[order, first:], out[frame, column:]
                for index in range(width):
                    target[index] = source[index]
                column += width
