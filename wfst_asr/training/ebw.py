"""The extended Baum-Welch update, and the priors that I-smoothing draws it toward.

Each Gaussian gets D frames' worth of its own present moments:

    count = numerator's - denominator's + D
    sum of x = numerator's - denominator's + D m
    sum of x^2 = numerator's - denominator's + D (m^2 + v)

The ML update of these statistics is the EBW update. It pools them over whatever shares a parameter, so
means and variances may be tied in any way.
"""

from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.accumulator import Statistics, StreamStatistics, pool
from wfst_asr.training.maximum_likelihood import update
from wfst_asr.training.options import Smoothing

_TINY = 1e-3


def discriminative_update(
    model: Model,
    numerator: Statistics,
    denominator: Statistics,
    likelihood: Statistics,
    smoothing: Smoothing,
    *,
    competing: Statistics | None = None,
    prior: Model | None = None,
) -> Model:
    """EBW with I-smoothing toward a centre, which backs off from MMI to ML to the `prior` model.

    `likelihood` holds the ML statistics, and `competing` MMI's denominator, for the MMI centre.
    """
    weights = smoothing.tau_weights, smoothing.tau_transitions
    if smoothing.centre == "current":
        if prior:
            raise WfstAsrError("a prior model has no part in smoothing toward the current model")
        centre = [(1.0, model)]
    elif prior:
        check_prior(model, prior)
        taus = smoothing.prior_tau, smoothing.prior_tau_weights, smoothing.prior_tau_transitions
        adapted = update(model, likelihood + moments(prior, *taus), min_count=_TINY)
        centre = [(1 - smoothing.prior_share, adapted), (smoothing.prior_share, prior)]
    else:
        centre = [(1.0, update(model, likelihood, min_count=_TINY, variance_prior=smoothing.variance_prior))]

    def smoothed(statistics: Statistics, tau: float) -> Statistics:
        total = statistics + moments(centre[0][1], tau * centre[0][0], *weights)
        return sum((moments(other, tau * share, 0, 0) for share, other in centre[1:]), total)

    if smoothing.centre == "mmi":
        if competing is None:
            raise WfstAsrError("smoothing toward the MMI estimate needs MMI's denominator statistics")
        centre = [
            (1.0, ebw(model, smoothed(likelihood, smoothing.mmi_tau), competing, likelihood, smoothing))
        ]
    return ebw(model, smoothed(numerator, smoothing.tau), denominator, likelihood, smoothing)


def ebw(
    model: Model, numerator: Statistics, denominator: Statistics, likelihood: Statistics, smoothing: Smoothing
) -> Model:
    """One update from statistics that are already smoothed. `likelihood` tells which have enough data."""
    least, wanted = max(smoothing.min_count, _TINY), set(smoothing.parameters)
    parts = zip(model.streams, numerator.streams, denominator.streams, likelihood.streams, strict=True)
    sums = tuple(_stream_statistics(*part, smoothing) for part in parts)
    sizes = [len(matrix) for matrix in model.transitions]
    rows = np.repeat(np.arange(sum(sizes)), np.repeat(sizes, sizes))
    counts = numerator.transitions, denominator.transitions, likelihood.transitions
    fewest = smoothing.min_transition_count
    fewest = smoothing.min_state_count if fewest is None else fewest
    transitions = _probabilities(np.exp(model.transition_scores), rows, *counts, fewest)
    statistics = Statistics(sums, transitions, 0.0, 0.0)
    model = update(
        model,
        statistics,
        parameters=wanted & {"weights", "transitions"},
        min_count=_TINY,
        weight_floor=smoothing.weight_floor,
    )
    for name, tying in (("means", "mean_of"), ("variances", "variance_of")):
        if name in wanted:
            streams = []
            proposed = update(model, statistics, parameters=wanted & {name}, min_count=_TINY).streams
            for old, new, seen in zip(model.streams, proposed, likelihood.streams, strict=True):
                enough = pool(seen.counts, getattr(old, tying), len(getattr(old, name))) >= least
                values = np.where(enough[:, None], getattr(new, name), getattr(old, name))
                streams.append(replace(old, **{name: values}))
            model = replace(model, streams=tuple(streams))
    return model


def moments(model: Model, gaussians: float, weights: float, transitions: float) -> Statistics:
    """The statistics of frames that the model itself emits, which is what smoothing adds.

    The three numbers are the frames for each Gaussian, for each mixture and for each row of transitions.
    """
    streams = tuple(
        _moments(stream, np.full(stream.gaussian_count, float(gaussians)), weights)
        for stream in model.streams
    )
    return Statistics(streams, transitions * np.exp(model.transition_scores), 0.0, 0.0)


def check_prior(model: Model, prior: Model) -> None:
    """Raise an error unless the two have the same mixtures, feature spaces and topologies."""

    def structure(one: Model) -> list[np.ndarray]:
        parts = [
            part for s in one.streams for part in (s.columns, s.offsets, s.gaussians, s.spaces, s.space_of)
        ]
        return [*parts, one.transition_offsets, np.zeros(0) if one.projection is None else one.projection]

    ours, theirs = structure(model), structure(prior)
    if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs, strict=True)):
        raise WfstAsrError("the prior model must have the same states, mixtures and feature transforms")


def _moments(stream: GaussianStream, counts: np.ndarray, weights: float) -> StreamStatistics:
    means = stream.means[stream.mean_of].astype(np.float64)
    squares = means**2 + stream.variances[stream.variance_of]
    components = weights * stream.weights.astype(np.float64)
    return StreamStatistics(components, counts, counts[:, None] * means, counts[:, None] * squares)


def _stream_statistics(
    stream: GaussianStream,
    above: StreamStatistics,
    below: StreamStatistics,
    seen: StreamStatistics,
    how: Smoothing,
) -> StreamStatistics:
    counts = above.component_counts, below.component_counts, seen.component_counts
    components = _probabilities(stream.weights, stream.component_states(), *counts, how.min_state_count)
    net = StreamStatistics(
        components, above.counts - below.counts, above.sums - below.sums, above.squares - below.squares
    )
    constants = np.maximum(2 * _least_constant(stream, net), how.e * below.counts)
    return net + _moments(stream, constants, 0.0)


def _least_constant(stream: GaussianStream, net: StreamStatistics) -> np.ndarray:
    """(G,) the D above which all of a Gaussian's new variances are positive.

    With n, c and s the count, sum and squares about the present mean, the larger root of
    (s + D v)(n + D) = c^2.
    """
    means, variances = stream.means[stream.mean_of].astype(np.float64), stream.variances[stream.variance_of]
    count = net.counts[:, None]
    first = net.sums - count * means
    second = (net.squares - means * (net.sums + first)) / variances
    return (0.5 * (np.sqrt((second - count) ** 2 + 4 * first**2 / variances) - second - count)).max(axis=1)


def _probabilities(
    old: np.ndarray, groups: np.ndarray, above: np.ndarray, below: np.ndarray, seen: np.ndarray, least: float
) -> np.ndarray:
    """New mixture weights or transition probabilities, which sum to 1 within each of `groups`.

    With the numerator counts `above` and the denominator counts `below`, they maximise
    sum(above log p - below p / old). The solution is p = above / (x + below / old), and bisection finds
    each group's x. A group with no more than `least` frames `seen` gets zeros, so it keeps its old values.
    """
    # The ratio of two sums of less than a frame is only noise.
    enough = (np.bincount(groups, seen) > least) & (np.bincount(groups, above) > 1 - _TINY)
    live = np.flatnonzero((old > 0) & enough[groups])
    old, groups, result = old[live], np.unique(groups[live], return_inverse=True)[1], np.zeros(len(seen))
    above, slopes = above[live] + 1e-9, below[live] / old
    lowest = np.full(groups.max(initial=-1) + 1, np.inf)
    np.minimum.at(lowest, groups, slopes)
    slopes -= lowest[groups]
    low, high = np.full(len(lowest), 1e-9), np.bincount(groups, above)
    for _ in range(32):
        middle = np.sqrt(low * high)
        over = np.bincount(groups, above / (middle[groups] + slopes)) > 1
        low, high = np.where(over, middle, low), np.where(over, high, middle)
    result[live] = above / (high[groups] + slopes)
    return result
