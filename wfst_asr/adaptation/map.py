"""Maximum a posteriori adaptation of means, variances and mixture weights (Gauvain and Lee, 1994)."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.accumulator import Statistics, StreamStatistics, pool

_LEAST_TAU, _LEAST_VARIANCE, _LEAST_WEIGHT = 1e-6, 1e-8, 1e-5


def map_update(
    model: Model,
    statistics: Statistics,
    *,
    tau: float = 10.0,
    parameters: Collection[str] = ("means", "variances", "weights"),
) -> Model:
    """The model moved toward the statistics, as if `tau` frames had come from each of its Gaussians too.

        mean = (tau m + sum x) / (tau + n)
        variance = (tau (v + (mean - m)^2) + sum (x - mean)^2) / (tau + n)
        weight = (tau K w + n) / (tau K + N)

    for a state with K components and N frames. A shared parameter pools its Gaussians' statistics and
    has one prior. A row of transitions, if `parameters` names those, has a prior of `tau` frames.
    """
    if not 0 <= tau < np.inf:
        raise WfstAsrError(f"tau must be 0 or more, not {tau}")
    tau, streams = max(tau, _LEAST_TAU), []
    for prior, sums in zip(model.streams, statistics.streams, strict=True):
        means = _means(prior, sums, tau) if "means" in parameters else prior.means
        variances = _variances(prior, means, sums, tau) if "variances" in parameters else prior.variances
        weights = _weights(prior, sums, tau) if "weights" in parameters else prior.weights
        streams.append(replace(prior, means=means, variances=variances, weights=weights))
    transitions = model.transitions
    if "transitions" in parameters:
        parts = np.split(statistics.transitions, model.transition_offsets[1:-1])
        counts = [tau * old + part.reshape(old.shape) for old, part in zip(transitions, parts, strict=True)]
        transitions = tuple(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-30) for rows in counts)
    return replace(model, streams=tuple(streams), transitions=transitions)


def _means(prior: GaussianStream, sums: StreamStatistics, tau: float) -> np.ndarray:
    """Gaussians that share a mean count by their precisions."""
    precisions, count = 1 / prior.variances[prior.variance_of].astype(np.float64), len(prior.means)
    shares = tau / np.bincount(prior.mean_of)[prior.mean_of]
    weights = pool((sums.counts + shares)[:, None] * precisions, prior.mean_of, count)
    pull = (sums.sums - sums.counts[:, None] * prior.means[prior.mean_of]) * precisions
    return prior.means + pool(pull, prior.mean_of, count) / np.maximum(weights, 1e-300)


def _variances(
    prior: GaussianStream, new_means: np.ndarray, sums: StreamStatistics, tau: float
) -> np.ndarray:
    means, count = new_means[prior.mean_of].astype(np.float64), len(prior.variances)
    shares = tau / np.bincount(prior.variance_of)[prior.variance_of]
    scatter = sums.squares - means * (2 * sums.sums - sums.counts[:, None] * means)
    scatter += shares[:, None] * (means - prior.means[prior.mean_of]) ** 2
    counts = np.bincount(prior.variance_of, sums.counts, count)[:, None]
    variances = (tau * prior.variances + pool(scatter, prior.variance_of, count)) / (tau + counts)
    return np.maximum(
        variances, np.minimum(np.maximum(prior.variance_floor, _LEAST_VARIANCE), prior.variances)
    )


def _weights(prior: GaussianStream, sums: StreamStatistics, tau: float) -> np.ndarray:
    states = prior.component_states()
    counts = tau * np.diff(prior.offsets)[states] * prior.weights + sums.component_counts
    weights = counts / np.maximum(np.bincount(states, counts)[states], 1e-300)
    weights = np.maximum(weights, np.minimum(prior.weights, _LEAST_WEIGHT))
    return weights / np.maximum(np.bincount(states, weights)[states], 1e-300)
