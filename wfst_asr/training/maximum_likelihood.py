"""The maximum-likelihood update. Statistics are pooled over whatever shares a parameter."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.statistics.accumulator import Statistics, StreamStatistics, pool
from wfst_asr.training.options import EVERYTHING, WEIGHT_FLOOR, Parameter

LEAST_VARIANCE = 1e-8
"""The floor of a model that has none."""


def update(
    model: Model,
    statistics: Statistics,
    *,
    parameters: Collection[Parameter] = EVERYTHING,
    min_count: float = 3.0,
    variance_prior: float = 0.0,
    weight_floor: float = WEIGHT_FLOOR,
    transition_floor: float = 1e-3,
) -> Model:
    """The model that makes the statistics most likely.

    A parameter with fewer than `min_count` frames keeps its value. Weights, and transitions that
    exist, stay above their floors, so that nothing is ruled out for good. `variance_prior` adds that
    many frames of its mixture's average variance to each Gaussian, so that rare ones don't grow too sharp.
    """
    streams = []
    for stream, sums in zip(model.streams, statistics.streams, strict=True):
        if "means" in parameters:
            stream = replace(stream, means=_means(stream, sums, min_count))
        if "variances" in parameters:
            stream = replace(stream, variances=_variances(stream, sums, min_count, variance_prior))
        if "weights" in parameters:
            stream = replace(stream, weights=_weights(stream, sums, min_count, weight_floor))
        streams.append(stream)
    transitions = model.transitions
    if "transitions" in parameters:
        counts = np.split(statistics.transitions, model.transition_offsets[1:-1])
        pairs = zip(transitions, counts, strict=True)
        transitions = tuple(_transitions(*pair, min_count, transition_floor) for pair in pairs)
    return replace(model, streams=tuple(streams), transitions=transitions)


def _means(stream: GaussianStream, sums: StreamStatistics, min_count: float) -> np.ndarray:
    """sum(x / v) / sum(1 / v): the variances cancel unless Gaussians with different ones share a mean."""
    precisions, count = 1 / stream.variances[stream.variance_of], len(stream.means)
    seen = pool(sums.counts, stream.mean_of, count)[:, None] > min_count
    weights = pool(sums.counts[:, None] * precisions, stream.mean_of, count)
    totals = pool(sums.sums * precisions, stream.mean_of, count)
    return np.divide(totals, weights, out=stream.means.astype(np.float64), where=seen)


def _variances(stream: GaussianStream, sums: StreamStatistics, min_count: float, prior: float) -> np.ndarray:
    """sum((x - m)^2) / count, about the stream's present means."""
    means, counts = stream.means[stream.mean_of].astype(np.float64), sums.counts[:, None]
    scatter = sums.squares - means * (2 * sums.sums - counts * means)
    if prior:
        state = np.zeros(stream.gaussian_count, int)
        state[stream.gaussians] = stream.component_states()
        totals = [pool(part, state, stream.state_count)[state] for part in (scatter, counts)]
        average = totals[0] / np.maximum(totals[1], 1e-30)
        scatter = (scatter + prior * average) * counts / (counts + prior)
    scatter, counts = (pool(part, stream.variance_of, len(stream.variances)) for part in (scatter, counts))
    floor = np.maximum(stream.variance_floor, LEAST_VARIANCE)
    return np.where(
        counts > min_count, np.maximum(scatter / np.maximum(counts, 1e-30), floor), stream.variances
    )


def _weights(stream: GaussianStream, sums: StreamStatistics, min_count: float, floor: float) -> np.ndarray:
    states = stream.component_states()
    totals = np.bincount(states, sums.component_counts)[states]
    weights = np.maximum(sums.component_counts / np.maximum(totals, 1e-30), floor)
    weights = np.where(totals > min_count, weights, stream.weights)
    return weights / np.bincount(states, weights)[states]


def _transitions(matrix: np.ndarray, counts: np.ndarray, min_count: float, floor: float) -> np.ndarray:
    counts = counts.reshape(matrix.shape)
    totals = counts.sum(axis=1, keepdims=True)
    rows = np.maximum(counts / np.maximum(totals, 1e-30), floor) * (matrix > 0)
    return np.where(totals > min_count, rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-30), matrix)
