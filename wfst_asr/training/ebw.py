"""The extended Baum-Welch update, and the priors that I-smoothing draws it toward.

Each Gaussian gets D frames' worth of its own present moments:

    count = numerator's - denominator's + D
    sum of x = numerator's - denominator's + D m
    sum of x^2 = numerator's - denominator's + D (m^2 + v)

The ML update of these statistics is the EBW update. It pools them over whatever shares a parameter, so
means and variances may be tied in any way.
"""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import Stream
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.accumulator import Statistics, StreamStatistics
from wfst_asr.statistics.pooling import pool
from wfst_asr.training.maximum_likelihood import EVERYTHING, Parameter, update

Centre = Literal["ml", "mmi", "current"]

_TINY = 1e-3


@dataclass(frozen=True)
class Smoothing:
    """What holds the update back. Each tau is a number of frames; more is slower and safer."""

    e: float = 2.0
    """D is at least this times the denominator's count."""
    tau: float = 50.0
    """I-smoothing: what each Gaussian's numerator gains from the centre."""
    tau_weights: float = 1.0
    tau_transitions: float = 1.0
    centre: Centre = "ml"
    """The ML estimate; the MMI estimate, itself smoothed toward the ML one; or the model as it is."""
    mmi_tau: float = 100.0
    """The I-smoothing of that MMI estimate."""
    variance_prior: float = 0.0
    """As in the ML update: the frames that pull the ML estimate's variances toward their mixture's."""
    prior_tau: float = 25.0
    """With a prior model, a MAP estimate with these taus takes the place of the ML one."""
    prior_tau_weights: float = 10.0
    prior_tau_transitions: float = 10.0
    prior_share: float = 1.0
    """The share of the prior model's own Gaussians in the centre; the MAP estimate has the rest."""
    min_count: float = 10.0
    """A mean or variance with fewer frames of the reference keeps its value."""
    min_state_count: float = 10.0
    """The same for a state's weights and transitions."""
    min_transition_count: float | None = None
    """For transitions alone, in place of `min_state_count`."""
    weight_floor: float = 1e-5
    parameters: tuple[Parameter, ...] = EVERYTHING

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name not in ("centre", "parameters") and not 0 <= (value or 0) <= (
                1 if "share" in name else 1e9
            ):
                raise WfstAsrError(f"{name} can't be {value}")
        if self.centre not in get_args(Centre):
            raise WfstAsrError(f"the centre must be one of {', '.join(get_args(Centre))}, not {self.centre}")
        if not self.parameters or not set(self.parameters) <= set(EVERYTHING):
            raise WfstAsrError(f"the parameters to update must be among {', '.join(EVERYTHING)}")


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
    """What the model expects of so many frames for each Gaussian, each state and each row of transitions."""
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
    if len(ours) != len(theirs) or not all(map(np.array_equal, ours, theirs)):
        raise WfstAsrError("the prior model must have the same states, mixtures and feature transforms")


def _moments(stream: Stream, counts: np.ndarray, weights: float) -> StreamStatistics:
    means = stream.means[stream.mean_of].astype(np.float64)
    squares = means**2 + stream.variances[stream.variance_of]
    components = weights * stream.weights.astype(np.float64)
    return StreamStatistics(components, counts, counts[:, None] * means, counts[:, None] * squares)


def _stream_statistics(
    stream: Stream, above: StreamStatistics, below: StreamStatistics, seen: StreamStatistics, how: Smoothing
) -> StreamStatistics:
    counts = above.component_counts, below.component_counts, seen.component_counts
    components = _probabilities(stream.weights, stream.component_states(), *counts, how.min_state_count)
    net = StreamStatistics(
        components, above.counts - below.counts, above.sums - below.sums, above.squares - below.squares
    )
    constants = np.maximum(2 * _least_constant(stream, net), how.e * below.counts)
    return net + _moments(stream, constants, 0.0)


def _least_constant(stream: Stream, net: StreamStatistics) -> np.ndarray:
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
    """The p that sum to 1 in each group and maximise sum(above log p - below p / old); 0 if seldom `seen`.

    They are above / (x + below / old), and bisection finds each group's x.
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
