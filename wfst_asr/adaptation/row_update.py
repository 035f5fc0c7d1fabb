"""The row-by-row update that finds the best transform [A b] from its statistics (Gales, 1998).

For MLLR of the means, each row solves a linear system of its own. CMLLR and the variance transforms also
have the term log|det A|, which couples the rows. Each row then has a closed form while the others are held
fixed, so the kernel sweeps over the rows until the gain is small. The statistics are a (D, D + 1, D + 1)
array of the matrices G and a (D, D + 1) array of the vectors k.
"""

from collections.abc import Sequence

import numpy as np

from wfst_asr.base.kernels.jit import hot
from wfst_asr.statistics.rows import RowStatistics

_MOST_INFLATION = 1e5
"""How nearly a regressor may follow from the others, as 1 / (1 - R^2), before a row is undetermined."""
_MOST_SWEEPS = 200
_LEAST_GAIN = 2e-5
"""Sweeps over the rows end when one gains less log likelihood per frame than this."""


def free_entries(blocks: Sequence[int], *, bias: bool) -> np.ndarray:
    """(D, D + 1) the entries of [A b] that may be other than zero, for A's diagonal blocks."""
    block = np.repeat(np.arange(len(blocks)), blocks)
    return np.column_stack([block == block[:, None], np.full(len(block), bias)])


def objective(statistics: RowStatistics, matrix: np.ndarray, *, jacobian: bool) -> float:
    """The log likelihood with [A b], less a constant. `jacobian` is false for a transform of the means."""
    curved = (statistics.quadratic @ matrix[:, :, None].astype(np.float64))[:, :, 0]
    volume = statistics.count * np.linalg.slogdet(matrix[:, :-1].astype(np.float64))[1] if jacobian else 0
    return float(volume + np.sum(matrix * (statistics.linear - curved / 2)))


def best_matrix(
    statistics: RowStatistics, free: np.ndarray, *, jacobian: bool, starts: Sequence[np.ndarray] = ()
) -> np.ndarray | None:
    """The (D, D + 1) matrix that maximises `objective`, or None if the statistics don't determine one.

    With the Jacobian term there is no closed form. Rows are then updated in turn, from the best of the
    identity and `starts`, and no update lowers the objective.
    """
    inverses = _inverses(statistics.quadratic, free)
    if inverses is None:
        return None
    regression = (inverses @ statistics.linear[:, :, None])[:, :, 0]
    if not jacobian:
        return regression
    candidates = [np.eye(*free.shape), *(start for start in starts if not start[~free].any())]
    matrix = max(candidates, key=lambda start: objective(statistics, start, jacobian=True)).astype(np.float64)
    value, count = objective(statistics, matrix, jacobian=True), float(statistics.count)
    for _ in range(_MOST_SWEEPS // 5):
        cofactors = np.ascontiguousarray(np.linalg.inv(matrix[:, :-1]).T)
        _sweep(matrix, cofactors, inverses, regression, count, np.empty((2, len(free) + 1)), 5)
        before, value = value, objective(statistics, matrix, jacobian=True)
        if not value - before > 5 * _LEAST_GAIN * count:
            break
    return matrix if np.isfinite(value) else None


def _inverses(quadratic: np.ndarray, free: np.ndarray) -> np.ndarray | None:
    """Each row's inverse over its free entries, with zeros elsewhere."""
    kept = free[:, :, None] & free[:, None, :]
    matrices = np.where(kept, quadratic, np.eye(free.shape[1]))
    try:
        inverses = np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return None
    inflation = np.diagonal(inverses, 0, 1, 2) * np.diagonal(matrices, 0, 1, 2)
    positive = (np.diagonal(matrices, 0, 1, 2) > 0).all()
    return inverses * kept if positive and ((inflation > 0.5) & (inflation < _MOST_INFLATION)).all() else None


@hot
def _sweep(
    matrix: np.ndarray,
    cofactors: np.ndarray,
    inverses: np.ndarray,
    regression: np.ndarray,
    count: float,
    scratch: np.ndarray,
    sweeps: int,
) -> None:
    """w_i = G_i^-1 (alpha c_i + k_i), where alpha solves alpha c_i . w_i = count.

    `cofactors` is the transposed inverse of A, which a change of rank one keeps up to date.
    """
    size, direction, change = len(matrix), scratch[0], scratch[1]
    for step in range(sweeps * size):
        row = step % size
        cofactor = cofactors[row]
        for j in range(size + 1):
            direction[j] = 0
        for k in range(size):
            line, factor = inverses[row, k], cofactor[k]
            for j in range(size + 1):
                direction[j] += factor * line[j]
        square, cross = 0.0, 0.0
        for j in range(size):
            square += cofactor[j] * direction[j]
            cross += cofactor[j] * regression[row, j]
        # Of the two roots, the one with the sign of `cross` has the higher likelihood.
        root = np.sqrt(cross * cross + 4 * square * count)
        ratio = (cross + root) / 2 if cross >= 0 else (cross - root) / 2
        for j in range(size + 1):
            entry = count / ratio * direction[j] + regression[row, j]
            change[j], matrix[row, j] = entry - matrix[row, j], entry
        for j in range(size):
            cofactor[j] /= ratio
        for other in range(size):
            if other != row:
                line, factor = cofactors[other], 0.0
                for j in range(size):
                    factor += line[j] * change[j]
                for j in range(size):
                    line[j] -= factor * cofactor[j]
