"""Viterbi alignment of many short HMM sequences, each within its own first and last frame."""

import numpy as np

from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.search.lattice.scores import Cells, HmmTable, Spans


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
    slots = 2, table.states.shape[1]
    work = np.empty(shape), np.empty(shape, np.int64), np.empty(slots), np.zeros(slots, np.int64)
    _align(table, Cells.of(table, spans, scores), spans, offsets, *work, durations, parts)
    return durations, parts


@hot
def _align(
    table: HmmTable,
    cells: Cells,
    spans: Spans,
    offsets: np.ndarray,
    best: np.ndarray,
    entered: np.ndarray,
    tokens: np.ndarray,
    births: np.ndarray,
    durations: np.ndarray,
    parts: np.ndarray,
) -> None:
    """`best[k, t]` scores a sequence's first k HMMs over t frames, the last from frame `entered[k, t]`."""
    for sequence in range(len(offsets) - 1):
        head, count = offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        start = spans.first[head]
        length = spans.last[head + count - 1] - start
        for place in range(count + 1):
            for time in range(length + 1):
                best[place, time] = -np.inf
        best[0, 0] = 0
        for place in range(count):
            rows = best[place], best[place + 1], entered[place + 1]
            _cross(table, cells, spans, head + place, start, rows, tokens, births)
        if best[count, length] > -np.inf:
            for place in range(count - 1, -1, -1):
                time = entered[place + 1, length]
                durations[head + place] = length - time
                parts[head + place] = best[place + 1, length] - best[place, time]
                length = time


@inline
def _cross(
    table: HmmTable,
    cells: Cells,
    spans: Spans,
    span: int,
    start: int,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    tokens: np.ndarray,
    births: np.ndarray,
) -> None:
    """Pass tokens through one HMM. Each carries the time of its birth, when it entered."""
    arriving, leaving, entered = rows
    matrix = table.matrix[spans.hmm[span]]
    size, first, last = table.size[matrix], spans.first[span] - start, spans.last[span] - start
    for slot in range(size):
        tokens[first & 1, slot] = -np.inf
    for time in range(first, last + 1):
        leaving[time], entered[time] = arriving[time] + table.skip[matrix], time
    for time in range(first, last):
        old, new = time & 1, ~time & 1
        for slot in range(size):
            tokens[new, slot], births[new, slot] = arriving[time] + table.enter[matrix, slot], time
        for move in range(table.offsets[matrix], table.offsets[matrix + 1]):
            origin, goal = table.origin[move], table.goal[move]
            score = tokens[old, origin] + table.score[move]
            if score > tokens[new, goal]:
                tokens[new, goal], births[new, goal] = score, births[old, origin]
        for slot in range(size):
            tokens[new, slot] += cells.values[cells.bases[span, slot] + start + time]
            score = tokens[new, slot] + table.leave[matrix, slot]
            if score > leaving[time + 1]:
                leaving[time + 1], entered[time + 1] = score, births[new, slot]
