"""The loop of maximum-likelihood training: align, accumulate, update, split."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.speech import DEFAULT_BEAM, Speech
from wfst_asr.training.maximum_likelihood import update
from wfst_asr.training.mixtures import split_mixtures

log = logging.getLogger(__name__)

Alignments = Mapping[str, Alignment]
Interlude = Callable[[int, Speech, Model, Alignments], tuple[Speech, Model]]
"""Runs before an iteration (counted from 0), and may change the model or the speakers' transforms."""


@dataclass(frozen=True)
class Schedule:
    iterations: int = 20
    gaussians: int = 0
    """How many Gaussians to reach, in equal steps over the first three quarters of the iterations."""
    method: Literal["viterbi", "baum-welch"] = "viterbi"
    realign: int = 5
    """With Viterbi training, how many iterations share an alignment. More is faster."""
    beam: float = DEFAULT_BEAM
    min_count: float = 20.0
    """The fewest frames that splitting leaves a Gaussian."""
    variance_prior: float = 0.0
    """How many frames of its mixture's average variance each Gaussian gets."""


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
    """Re-estimate a model. `alignments`, usually the previous model's, serve until the first realignment."""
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
