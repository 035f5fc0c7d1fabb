"""Viterbi alignment of many short HMM sequences, each within its own first and last frame.

A sequence is aligned one HMM at a time, as in level building (Myers and Rabiner, 1981). The best scores of
leaving one HMM at each time are the scores of arriving at the next. Only HMM boundaries are traced back.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.search.lattice.recursion import fill_alpha
from wfst_asr.search.lattice.scores import Cells, HmmTable, Spans


class _Levels(NamedTuple):
    """Working memory, which each sequence uses in turn. Times count from the sequence's first frame."""

    best: np.ndarray
    """`best[k, t]` is the score of the first k HMMs over t frames."""
    began: np.ndarray
    """`began[k, t]` is the time at which the last of those HMMs was entered."""
    alpha: np.ndarray
    entered: np.ndarray
    """These two are `fill_alpha`'s, for one HMM."""


def align_sequences(
    table: HmmTable,
    scores: Scores,
    offsets: np.ndarray,
    hmms: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each HMM's duration and score, where `hmms[offsets[i]:offsets[i + 1]]` fill `first[i]:last[i]`.

    The scores of a sequence that doesn't fit its frames are `-inf`.
    """
    owner = np.repeat(np.arange(len(first)), np.diff(offsets))
    # An HMM can take only the frames that those before and after it can spare.
    least = np.append(0, np.cumsum(table.shortest[table.matrix[hmms]]))
    before, after = least[:-1] - least[offsets[:-1]][owner], least[offsets[1:]][owner] - least[1:]
    spans = Spans(hmms.astype(np.int64), first[owner] + before, last[owner] - after)
    durations, parts = np.zeros(len(hmms), np.int64), np.full(len(hmms), -np.inf)
    shape = np.diff(offsets).max(initial=0) + 1, (last - first).max(initial=0) + 1
    slots = shape[1], table.states.shape[1]
    levels = _Levels(np.empty(shape), np.empty(shape, np.int64), np.empty(slots), np.empty(slots, np.int64))
    _align(table, Cells.of(table, spans, scores), spans, offsets, levels, durations, parts)
    return durations, parts


@hot
def _align(
    table: HmmTable,
    cells: Cells,
    spans: Spans,
    offsets: np.ndarray,
    levels: _Levels,
    durations: np.ndarray,
    parts: np.ndarray,
) -> None:
    best = levels.best
    for sequence in range(len(offsets) - 1):
        head, count = offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        start = spans.first[head]
        length = spans.last[head + count - 1] - start
        for level in range(count + 1):
            for time in range(length + 1):
                best[level, time] = -np.inf
        best[0, 0] = 0
        for level in range(count):
            _add_level(table, cells, spans, head + level, start, levels, level)
        if best[count, length] > -np.inf:
            for level in range(count - 1, -1, -1):
                time = levels.began[level + 1, length]
                durations[head + level] = length - time
                parts[head + level] = best[level + 1, length] - best[level, time]
                length = time


@inline
def _add_level(
    table: HmmTable, cells: Cells, spans: Spans, span: int, start: int, levels: _Levels, level: int
) -> None:
    """Fill in the scores after one more HMM, which a path may skip or leave from any of its states."""
    arriving, leaving, began = levels.best[level], levels.best[level + 1], levels.began[level + 1]
    matrix, first = table.matrix[spans.hmm[span]], spans.first[span] - start
    fill_alpha(table, cells, spans, span, arriving[first:], levels.alpha, levels.entered)
    for time in range(first, spans.last[span] - start + 1):
        leaving[time], began[time] = arriving[time] + table.skip[matrix], time
        for slot in range(table.size[matrix] if time > first else 0):
            score = levels.alpha[time - 1 - first, slot] + table.leave[matrix, slot]
            if score > leaving[time]:
                leaving[time], began[time] = score, first + levels.entered[time - 1 - first, slot]
