"""Forward-backward over a model-marked lattice, re-aligning states within fixed phone boundaries.

This is the "exact match" method of Woodland and Povey (2002). A phone's log likelihood sums over its HMM's
paths between its marked times, and is not scaled. The acoustic scale applies to whole links, and a
forward-backward pass over the links then gives their posteriors.

Marks with the same HMM and times share one span, so each span is computed once. A state's occupancy is its
posterior within a span, times the summed weights of the links that have the span.
"""

import math
from functools import cached_property

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.lattice import paths
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.search.lattice.marking import distinct_rows
from wfst_asr.search.lattice.recursion import fill_alpha, log_add
from wfst_asr.search.lattice.scores import Cells, HmmTable, Spans
from wfst_asr.search.occupancies import Occupancies

LEAST_WEIGHT = 1e-5
"""Smaller occupancies are dropped."""

_AT_ONCE = np.zeros(1)
"""Paths arrive at a span's HMM at its first frame only."""


class Hmms:
    """A model's HMMs, as marks name them. Adapted models can share one, and so can threads."""

    def __init__(self, model: HmmSet) -> None:
        self.model, self.table = model, HmmTable.of(model)

    @cached_property
    def phones(self) -> np.ndarray:
        """(HMMs,) the phone that each is for, as an index into the context's phones."""
        table = self.model.context.table
        phones = np.zeros(len(self.model.hmm_names) + 1, np.int64)
        phones[table] = np.arange(table.shape[2])[:, None]
        return phones[:-1]

    def number(self, name: str) -> int:
        """The HMM with this name, or else the one for a phone in context such as `a-b+c`."""
        try:
            return self.model.hmm_named(name)
        except WfstAsrError:
            raise WfstAsrError(
                f"the model has no HMM named {name}; mark the lattice with this model"
            ) from None

    def spans(self, lattice: Lattice) -> tuple[Spans, np.ndarray]:
        """The distinct (HMM, first frame, last frame) of a lattice's marks, and each mark's."""
        paths.require_acyclic(lattice)
        marks = lattice.marks
        if marks is None or not len(marks.model):
            raise WfstAsrError("the lattice has no model marks; add them with `wfst-asr lattice mark`")
        numbers = np.bincount(marks.model)
        used = np.flatnonzero(numbers)
        numbers[used] = [self.number(marks.names[name]) for name in used.tolist()]
        passed, step = np.append(0, np.cumsum(marks.duration)), self.model.frame_ticks
        starts, lengths = lattice.times[lattice.source], np.diff(passed[marks.offsets])
        if (np.abs(starts + lengths - lattice.times[lattice.target]) > step // 2).any() or starts.min() < 0:
            raise WfstAsrError("the durations of a link's marks don't add up to its length; mark it again")
        ends = passed[1:] + (starts - passed[marks.offsets[:-1]])[marks.links()] + step // 2
        columns = (ends - marks.duration) // step, ends // step, numbers[marks.model]
        places, span_of = distinct_rows(*columns)
        first, last, hmm = (column[places] for column in columns)
        return Spans(hmm, first, last), span_of


class LatticeTrellis:
    """One marked lattice under one model's scores."""

    def __init__(self, lattice: Lattice, hmms: Hmms, scores: Scores) -> None:
        self.lattice, self.hmms, self.table = lattice, hmms, hmms.table
        self.spans, self.span_of = hmms.spans(lattice)
        frames = self.spans.last.max()
        if frames > scores.frame_count:
            raise WfstAsrError(f"the lattice has {frames} frames, but the speech has {scores.frame_count}")
        self.link_of = lattice.marks.links()  # type: ignore[union-attr]
        """Each mark's link."""
        self._cells = Cells.of(self.table, self.spans, scores)
        self._alpha = np.empty(((self.spans.last - self.spans.first).max() + 1, self.table.states.shape[1]))
        likelihoods = np.empty(len(self.spans.hmm))
        _score_spans(self.table, self._cells, self.spans, self._alpha, likelihoods)
        self.acoustic = self.per_link(likelihoods)
        """(links,) unscaled log likelihoods; `-inf` if an HMM can't take its marked duration."""

    def per_link(self, values: np.ndarray) -> np.ndarray:
        """The sum over each link's marks of a value for each of `spans`."""
        return np.bincount(self.link_of, values[self.span_of], self.lattice.link_count)

    def link_scores(self, scale: float | None = None) -> np.ndarray:
        """(links,) `scale` x the total with the new acoustic scores. It defaults to 1 / LM scale."""
        lattice, fits = self.lattice, self.acoustic > -np.inf
        change = np.where(fits, self.acoustic, 0) - lattice.acoustic
        totals = lattice.scores + lattice.scales.acoustic * change
        return np.where(fits, paths.posterior_scale(lattice, scale) * totals, -np.inf)

    def posteriors(self, link_scores: np.ndarray) -> tuple[np.ndarray, float]:
        """Each link's posterior, and the log of the sum over paths of exp(score)."""
        posteriors, total = paths.link_posteriors(self.lattice, link_scores)
        if not np.isfinite(total):
            raise WfstAsrError("no path of the lattice is possible with the model's transitions")
        return posteriors, total

    def occupancies(self, *link_weights: np.ndarray, signed: np.ndarray | None = None) -> list[Occupancies]:
        """For each (links,) array of weights, the occupancies, with one entry for a frame and state.

        The weights `signed` give two more: the positive part and the negative one, negated. What
        cancels within a frame and state is in neither.
        """
        given, count = link_weights if signed is None else (*link_weights, signed), len(self.spans.hmm)
        columns = [np.bincount(self.span_of, weights[self.link_of], count) for weights in given]
        if signed is not None:
            columns[-1:] = np.maximum(columns[-1], 0), np.maximum(-columns[-1], 0)
        live = np.flatnonzero(np.abs(columns).max(axis=0) > 0.1 * LEAST_WEIGHT)
        cells = np.zeros((len(columns), len(self._cells.values)))
        transitions = np.zeros((len(columns), self.table.first_transition[-1]))
        work = self._alpha, np.empty((2, self._alpha.shape[1]))
        _occupy(
            self.table, self._cells, self.spans, live, np.column_stack(columns), *work, cells, transitions
        )
        if signed is not None:
            cells[-2:] -= cells[-2:].min(axis=0)
        results = []
        for row, counts in zip(cells, transitions, strict=True):
            kept = np.flatnonzero(row > LEAST_WEIGHT)
            results.append(Occupancies(*self._cells.places(kept), row[kept].astype(np.float32), counts))
        return results


@inline
def _forward(table: HmmTable, cells: Cells, spans: Spans, span: int, alpha: np.ndarray) -> float:
    """Fill in `alpha`, and return the span's log likelihood."""
    matrix, length = table.matrix[spans.hmm[span]], spans.last[span] - spans.first[span]
    if length == 0:
        return table.skip[matrix]
    fill_alpha(table, cells, spans, span, _AT_ONCE, alpha, None)
    total = -np.inf
    for slot in range(table.size[matrix]):
        total = log_add(total, alpha[length - 1, slot] + table.leave[matrix, slot])
    return total


@hot
def _score_spans(table: HmmTable, cells: Cells, spans: Spans, alpha: np.ndarray, out: np.ndarray) -> None:
    for span in range(len(out)):
        out[span] = _forward(table, cells, spans, span, alpha)


@inline
def _count(totals: np.ndarray, place: int, weights: np.ndarray, share: float) -> None:
    for kind in range(len(weights)):
        totals[kind, place] += weights[kind] * share


@hot
def _occupy(
    table: HmmTable,
    cells: Cells,
    spans: Spans,
    live: np.ndarray,
    weights: np.ndarray,
    alpha: np.ndarray,
    gamma: np.ndarray,
    occupancies: np.ndarray,
    transitions: np.ndarray,
) -> None:
    """Add the `live` spans' state and transition posteriors, times each of their weights, to the totals.

    This needs no backward probabilities. A state's posterior at time t, gamma, is shared out among
    the transitions into it, in proportion to what each added to the state's alpha. The shares of those
    out of a state then sum to its gamma at time t - 1. `gamma` has one row for even times and one for odd.
    """
    for span in live:
        matrix, first, weight = table.matrix[spans.hmm[span]], spans.first[span], weights[span]
        size, length = table.size[matrix], spans.last[span] - first
        entry, width = table.first_transition[matrix], size + 2
        total = _forward(table, cells, spans, span, alpha)
        if total == -np.inf:
            continue
        if length == 0:
            _count(transitions, entry + size + 1, weight, 1.0)
            continue
        for slot in range(size):
            share = math.exp(alpha[length - 1, slot] + table.leave[matrix, slot] - total)
            gamma[(length - 1) & 1, slot] = share
            _count(transitions, entry + (slot + 1) * width + size + 1, weight, share)
        for time in range(length - 1, -1, -1):
            now, before = time & 1, ~time & 1
            for slot in range(size):
                gamma[before, slot] = 0
                _count(occupancies, cells.bases[span, slot] + first + time, weight, gamma[now, slot])
                if time == 0:
                    _count(transitions, entry + slot + 1, weight, gamma[now, slot])
            for move in range(table.offsets[matrix], table.offsets[matrix + 1] if time else 0):
                origin, goal = table.origin[move], table.goal[move]
                if gamma[now, goal] > 0.01 * LEAST_WEIGHT:
                    arrived = alpha[time, goal] - cells.values[cells.bases[span, goal] + first + time]
                    share = gamma[now, goal] * math.exp(alpha[time - 1, origin] + table.score[move] - arrived)
                    gamma[before, origin] += share
                    _count(transitions, entry + (origin + 1) * width + goal + 1, weight, share)
