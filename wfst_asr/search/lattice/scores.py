"""What the kernels over lattices read: a model's HMMs as arrays, and just the log likelihoods that they need.

A lattice's links overlap, so many spans ask for the same state at the same frame. Each state's overlapping
spans are therefore merged into runs of frames. `Cells` lays the runs end to end, and scores each cell once.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.scores import Scores, score_at
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.kernels.simd import GROUP

NEVER = 1 << 20
"""The shortest duration of an HMM that can't be left."""


class HmmTable(NamedTuple):
    """A model's HMMs. A slot is a state's place in its HMM, from 0. Scores are log probabilities."""

    states: np.ndarray
    """(HMMs, N) tied states, padded with -1."""
    matrix: np.ndarray
    """(HMMs,) the transition matrix, by which all the arrays below are indexed."""
    size: np.ndarray
    """The number of slots."""
    shortest: np.ndarray
    """The fewest frames that a path takes."""
    first_transition: np.ndarray
    enter: np.ndarray
    """(matrices, N)"""
    leave: np.ndarray
    """(matrices, N)"""
    skip: np.ndarray
    offsets: np.ndarray
    """Matrix m has the transitions `offsets[m]:offsets[m + 1]` between slots."""
    origin: np.ndarray
    goal: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, model: HmmSet) -> HmmTable:
        with np.errstate(divide="ignore"):
            logs = [np.log(matrix) for matrix in model.transitions]
        size = np.array([len(matrix) - 2 for matrix in logs])
        enter, leave = np.full((2, len(logs), size.max()), -np.inf)
        for number, matrix in enumerate(logs):
            enter[number, : size[number]], leave[number, : size[number]] = matrix[0, 1:-1], matrix[1:-1, -1]
        inner = [matrix[1:-1, 1:-1] for matrix in logs]
        moves = [np.nonzero(matrix > -np.inf) for matrix in inner]
        return cls(
            states=model.hmm_states,
            matrix=model.hmm_transitions,
            size=size,
            shortest=np.array([_shortest(matrix > 0) for matrix in model.transitions]),
            first_transition=model.transition_offsets,
            enter=enter,
            leave=leave,
            skip=np.array([matrix[0, -1] for matrix in logs]),
            offsets=np.cumsum([0, *(len(move[0]) for move in moves)]),
            origin=np.concatenate([move[0] for move in moves]).astype(np.uint32),
            goal=np.concatenate([move[1] for move in moves]).astype(np.uint32),
            score=np.concatenate([matrix[move] for matrix, move in zip(inner, moves, strict=True)]),
        )


class Spans(NamedTuple):
    """Span i is the HMM `hmm[i]` over the frames `first[i]:last[i]`. All int64."""

    hmm: np.ndarray
    first: np.ndarray
    last: np.ndarray


class Cells(NamedTuple):
    """The log likelihood of each (frame, state) that some span covers, computed and held once.

    Slot j of span i finds frame t in `values[bases[i, j] + t]`.
    """

    values: np.ndarray
    bases: np.ndarray
    runs: np.ndarray
    """Rows of (state, first frame, last frame, base): the cells lie in the order of these runs."""

    @classmethod
    def of(cls, table: HmmTable, spans: Spans, scores: Scores) -> Cells:
        """The spans must lie within the frames of `scores`."""
        if table.states.max() >= scores.state_count:
            raise WfstAsrError("the scores are of a model with fewer states")
        run_of = np.zeros((len(spans.hmm), table.states.shape[1]), np.int64)
        runs = np.empty((run_of.size + 1, 4), np.int64)
        order, latest = np.argsort(spans.first, kind="stable"), np.zeros(scores.state_count, np.int64)
        runs = runs[: _merge_runs(table.states, spans, order, latest, run_of, runs)].copy()
        ends = np.cumsum(runs[:, 2] - runs[:, 1])
        runs[:, 3] = ends - runs[:, 2]
        values = np.empty(ends[-1], np.float32)
        _fill(scores, runs, values)
        return cls(values, runs[:, 3][run_of], runs)

    def places(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frames and states of some cells."""
        states, _, last, bases = self.runs.T
        run = np.searchsorted(bases + last, cells, side="right")
        return (cells - bases[run]).astype(np.int32), states[run].astype(np.int32)


def _shortest(moves: np.ndarray) -> int:
    reached = moves[0]
    for frames in range(len(moves)):
        if reached[-1]:
            return frames
        reached = moves[reached].any(axis=0)
    return NEVER


@hot
def _merge_runs(
    states: np.ndarray,
    spans: Spans,
    order: np.ndarray,
    latest: np.ndarray,
    run_of: np.ndarray,
    runs: np.ndarray,
) -> int:
    """Join each state's overlapping spans. Run 0 is empty, and the others are in order of first frame."""
    runs[0, 0] = runs[0, 1] = runs[0, 2] = 0
    count = 1
    for span in order:
        for slot in range(states.shape[1]):
            state = states[spans.hmm[span], slot]
            if state < 0 or spans.last[span] <= spans.first[span]:
                break
            if runs[latest[state], 2] <= spans.first[span]:
                runs[count, 0], runs[count, 1], runs[count, 2] = state, spans.first[span], 0
                latest[state] = count
                count += 1
            run = run_of[span, slot] = latest[state]
            runs[run, 2] = max(runs[run, 2], spans.last[span])
    return count


@hot
def _fill(scores: Scores, runs: np.ndarray, values: np.ndarray) -> None:
    """Score the cells a block of frames at a time, since `scores` keeps only its latest block."""
    oldest = 0
    for block in range(0, len(scores.features), GROUP):
        while oldest < len(runs) and runs[oldest, 2] <= block:
            oldest += 1
        run = oldest
        while run < len(runs) and runs[run, 1] < block + GROUP:
            for frame in range(max(runs[run, 1], block), min(runs[run, 2], block + GROUP)):
                values[runs[run, 3] + frame] = score_at(scores, frame, runs[run, 0])
            run += 1
