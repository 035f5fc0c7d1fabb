"""The loops of maximum-likelihood training: align, accumulate, update, split."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.accumulator import Statistics
from wfst_asr.statistics.criteria import Figures
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.maximum_likelihood import update
from wfst_asr.training.mixtures import split_mixtures
from wfst_asr.training.options import Schedule

log = logging.getLogger(__name__)

Alignments = Mapping[str, Alignment]
Interlude = Callable[[int, Speech, Model, Alignments], tuple[Speech, Model]]
"""Runs before an iteration (counted from 0), and may change the model or the speakers' transforms."""


class Iteration(NamedTuple):
    """The outcome of one pass over the speech and one update."""

    model: Model
    """The model after the update."""
    figures: Figures
    """The criterion's value before the update."""
    failed: dict[str, str]
    """The utterances that have been skipped so far, with the causes."""


class Trained(NamedTuple):
    model: Model
    speech: Speech
    alignments: Alignments
    """The last that were used; none after plain Baum-Welch training."""
    curve: list[float]
    """The log likelihood per frame on entering each iteration."""


def train(
    speech: Speech,
    model: Model,
    schedule: Schedule,
    *,
    alignments: Alignments | None = None,
    interlude: Interlude | None = None,
) -> Trained:
    """Re-estimate a model, and add Gaussians in equal steps over the first three quarters of the iterations.

    `alignments`, usually the previous model's, serve until the first realignment.
    """
    first_size, growing = model.streams[0].gaussian_count, max(3 * schedule.iterations // 4, 1)
    alignments, curve = alignments or {}, []
    for iteration in range(schedule.iterations):
        due = not alignments or (iteration > 0 and iteration % schedule.realign == 0)
        if due and (schedule.method == "viterbi" or interlude):
            alignments = speech.align(model, beam=schedule.beam)
            speech = speech.usable()
        if interlude:
            speech, model = interlude(iteration, speech, model, alignments)
        if schedule.method == "viterbi":
            statistics = speech.statistics(model, alignments)
        else:
            statistics = speech.baum_welch(model, beam=schedule.beam)
            speech = speech.usable()
        curve.append(statistics.log_likelihood / statistics.frames)
        log.debug("iteration %d: %.3f a frame, %d Gaussians", iteration + 1, curve[-1], model.gaussian_count)
        model = update(model, statistics, variance_prior=schedule.variance_prior)
        if iteration < schedule.iterations - 1:
            size = first_size + (schedule.gaussians - first_size) * min(iteration + 1, growing) // growing
            model = split_mixtures(model, statistics, size, min_count=schedule.min_count)
    return Trained(model, speech, alignments, curve)


def reestimate(
    speech: Speech,
    model: Model,
    rule: Callable[[Model, Statistics], Model] = update,
    *,
    iterations: int = 1,
    beam: float = Schedule.beam,
) -> Iterator[Iteration]:
    """Baum-Welch iterations, as HERest runs them. `rule` makes each new model, by default by ML."""
    for number in range(1, iterations + 1):
        statistics = speech.baum_welch(model, beam=beam)
        speech, model, frames = speech.usable(), rule(model, statistics), round(statistics.frames)
        figures = Figures(statistics.log_likelihood, frames, frames=frames)
        log.info("iteration %d: log likelihood %.5f a frame", number, figures.criterion)
        yield Iteration(model, figures, dict(speech.failed))
