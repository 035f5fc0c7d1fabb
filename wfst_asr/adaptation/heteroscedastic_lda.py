"""Heteroscedastic LDA (Kumar and Andreou, 1998): semi-tying in which some dimensions tell nothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.adaptation.map import map_update
from wfst_asr.adaptation.semi_tied import global_semi_tied
from wfst_asr.adaptation.single_pass import global_moments
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.accumulator import StreamStatistics
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.speech import Speech


def hlda(
    speech: Speech,
    model: Model,
    evidence: Evidence,
    dimensions: Sequence[int],
    *,
    iterations: int = 4,
) -> Model:
    """The model projected so that each stream has its size in `dimensions`.

    After one semi-tied rotation, the dimensions with the least ratio of total to within-Gaussian
    variance become nuisance: all Gaussians have the global mean and variance there. Each iteration
    re-estimates the Gaussians and then the whole square matrix. At the end the nuisance rows go.
    """
    sizes = [stream.dimension for stream in model.streams]
    if len(dimensions) != len(sizes) or not all(1 <= a <= b for a, b in zip(dimensions, sizes, strict=True)):
        raise WfstAsrError(f"HLDA can't make streams of sizes {list(dimensions)} from {sizes}")
    if iterations < 1:
        raise WfstAsrError("HLDA takes at least one iteration")
    model, useful = global_semi_tied(speech, model, evidence), list[np.ndarray]()
    for _ in range(iterations):
        statistics = speech.statistics(model, evidence)
        model = map_update(model, statistics, tau=1.0, parameters=("means", "variances"))
        useful = useful or list(
            map(_most_telling, model.streams, statistics.streams, dimensions, strict=True)
        )
        model = replace(
            model, streams=tuple(map(_tie_the_rest, model.streams, statistics.streams, useful, strict=True))
        )
        model = global_semi_tied(speech, model, evidence)
    assert model.projection is not None
    rows = np.concatenate([stream.columns[kept] for stream, kept in zip(model.streams, useful, strict=True)])
    streams = tuple(map(_narrowed, model.streams, useful, np.cumsum([0, *dimensions])[:-1], strict=True))
    return replace(model, streams=streams, projection=model.projection[rows])


def _most_telling(stream: GaussianStream, sums: StreamStatistics, count: int) -> np.ndarray:
    within = sums.counts @ np.log(stream.variances[stream.variance_of]) / sums.counts.sum()
    return np.sort(np.argsort(within - np.log(global_moments(sums)[1]), kind="stable")[:count])


def _tie_the_rest(stream: GaussianStream, sums: StreamStatistics, useful: np.ndarray) -> GaussianStream:
    (mean, variance), own = global_moments(sums), np.isin(np.arange(stream.dimension), useful)
    return replace(
        stream, means=np.where(own, stream.means, mean), variances=np.where(own, stream.variances, variance)
    )


def _narrowed(stream: GaussianStream, useful: np.ndarray, first: int) -> GaussianStream:
    return replace(
        stream,
        columns=first + np.arange(len(useful)),
        means=stream.means[:, useful],
        variances=stream.variances[:, useful],
        spaces=np.zeros((0, len(useful), len(useful) + 1)),
        variance_floor=stream.variance_floor[useful],
    )
