"""The recursion through one HMM over a span of frames, which marking and forward-backward share.

    alpha_t(j) = b_j(o_t) [ arriving(t) a_entry,j  (+)  sum over i of alpha_t-1(i) a_ij ]

All of it is in logs. With sums this is the forward algorithm, and with maxima it is Viterbi's.
"""

import numpy as np

from wfst_asr.base.kernels.jit import inline
from wfst_asr.search.lattice.scores import Cells, HmmTable, Spans

# A table of log(1 + exp(-x)). Interpolating in it is right to 5e-7, and much faster than the library.
_STEPS, _REACH = 256, 18
_LOG_ADD = np.log1p(np.exp(-np.arange(_STEPS * _REACH + 2) / _STEPS))


@inline
def log_add(a: float, b: float) -> float:
    """log(exp(a) + exp(b))"""
    place = abs(a - b) * _STEPS
    if not place < _STEPS * _REACH:  # If both are -inf, `place` is NaN, and this holds too.
        return max(a, b)
    step = np.uint32(place)
    return max(a, b) + _LOG_ADD[step] + (place - step) * (_LOG_ADD[step + 1] - _LOG_ADD[step])


@inline
def fill_alpha(
    table: HmmTable,
    cells: Cells,
    spans: Spans,
    span: int,
    arriving: np.ndarray,
    alpha: np.ndarray,
    entered: np.ndarray | None,
) -> None:
    """Fill in `alpha[time, slot]`, with times counted from the span's first frame.

    `arriving[time]` is the score of reaching the HMM's entry, which is impossible beyond that array's end.
    If `entered` is None, paths are summed. Otherwise the best path is taken, and `entered[time, slot]`
    says at what time it entered the HMM. Numba compiles each of the two cases apart.
    """
    matrix, first = table.matrix[spans.hmm[span]], spans.first[span]
    size = table.size[matrix]
    for time in range(spans.last[span] - first):
        for slot in range(size):
            alpha[time, slot] = (
                arriving[time] + table.enter[matrix, slot] if time < len(arriving) else -np.inf
            )
            if entered is not None:
                entered[time, slot] = time
        for move in range(table.offsets[matrix], table.offsets[matrix + 1] if time else 0):
            origin, goal = table.origin[move], table.goal[move]
            score = alpha[time - 1, origin] + table.score[move]
            if entered is None:
                alpha[time, goal] = log_add(alpha[time, goal], score)
            elif score > alpha[time, goal]:
                alpha[time, goal], entered[time, goal] = score, entered[time - 1, origin]
        for slot in range(size):
            alpha[time, slot] += cells.values[cells.bases[span, slot] + first + time]
