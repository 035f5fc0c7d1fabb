"""Changing what a model shares: streams, codebooks of Gaussians, variances and means.

Each function gives a model that fits the data about as well as its new tying allows, to be re-estimated.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.accumulator import Statistics, pool
from wfst_asr.training.maximum_likelihood import update

Level = Literal["state", "phone", "global"]

_CLUSTERING_ROUNDS = 10
_SMOOTHING = 0.05
"""The share of a tied mixture's first weights that is spread evenly over its codebook."""


def split_streams(model: Model, widths: Sequence[int], weights: Sequence[float] | None = None) -> Model:
    """Cut the one stream into runs of `widths` values. Each gets its part of every Gaussian, and a weight."""
    _require_no_spaces(model)
    stream, weights = model.streams[0], weights or [1.0] * len(widths)
    if len(model.streams) > 1:
        raise WfstAsrError(f"the model has {len(model.streams)} streams already")
    if sum(widths) != stream.dimension or min(widths) < 1:
        raise WfstAsrError(f"the streams' widths must be 1 or more, and add up to {stream.dimension}")
    if len(weights) != len(widths) or min(weights) <= 0:
        raise WfstAsrError(f"give a weight above 0 for each of the {len(widths)} streams")
    streams = tuple(
        replace(
            stream,
            columns=stream.columns[part],
            means=stream.means[:, part],
            variances=stream.variances[:, part],
            variance_floor=stream.variance_floor[part],
            spaces=np.zeros((0, len(part), len(part) + 1)),
        )
        for part in np.split(np.arange(stream.dimension), np.cumsum(widths)[:-1])
    )
    return replace(model, streams=streams, stream_weights=model.stream_weights * weights, macros={})


def tie_mixtures(
    model: Model,
    statistics: Statistics,
    sizes: int | Sequence[int],
    *,
    level: Literal["phone", "global"] = "global",
) -> Model:
    """Let all states, or all of a phone's, mix one codebook, and differ only in their weights.

    A codebook is the states' present Gaussians, clustered down to at most `sizes` (one, or one a stream).
    """
    _require_no_spaces(model)
    sizes = [sizes] * len(model.streams) if isinstance(sizes, int) else sizes
    if len(sizes) != len(model.streams) or min(sizes) < 1:
        raise WfstAsrError(f"give a codebook size of 1 or more for each of the {len(model.streams)} streams")
    groups = _state_groups(model, level)
    streams = tuple(
        _with_codebooks(stream, sums.component_counts, groups, size)
        for stream, sums, size in zip(model.streams, statistics.streams, sizes, strict=True)
    )
    return replace(model, streams=streams, macros={})


def share(
    model: Model,
    statistics: Statistics,
    parameter: Literal["means", "variances"],
    level: Level,
    *,
    phones: Collection[str] = (),
) -> Model:
    """Give the Gaussians of each state, of each phone or of the whole model one mean, or one variance.

    What was shared stays so, which joins the groups that it spans. `phones` limits the change to theirs.
    Splitting a Gaussian gives the new one a mean of its own, so grow the mixtures first.
    """
    _require_no_spaces(model)
    if unknown := [phone for phone in phones if phone not in model.context.phones]:
        raise WfstAsrError(f"the model has no phone {unknown[0]}")
    phone, state = _phone_states(model)
    chosen = state[np.isin(model.context.phones, list(phones or model.context.phones))[phone]]
    groups, index = _state_groups(model, level), {"means": "mean_of", "variances": "variance_of"}[parameter]
    streams = []
    for stream in model.streams:
        values, value_of = getattr(stream, parameter), getattr(stream, index)
        components = np.isin(stream.component_states(), chosen)
        members = value_of[stream.gaussians[components]]
        merged = _joined(members, groups[stream.component_states()[components]], len(values))
        changes = {parameter: pool(values, merged, merged.max() + 1) / np.bincount(merged)[:, None]}
        streams.append(replace(stream, **changes, **{index: merged[value_of]}))
    return update(replace(model, streams=tuple(streams), macros={}), statistics, parameters=[parameter])


def _require_no_spaces(model: Model) -> None:
    if model.has_spaces:
        raise WfstAsrError("Gaussians with full covariances or transforms of their own can't be tied anew")


def _phone_states(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a phone and a tied state that one of its HMMs uses."""
    table, count = model.context.table, len(model.context.phones)
    pairs = np.unique((table.astype(np.int64) * count + np.arange(count)[:, None])[table >= 0])
    states = model.hmm_states[pairs // count]
    return np.broadcast_to(pairs[:, None] % count, states.shape)[states >= 0], states[states >= 0]


def _state_groups(model: Model, level: Level) -> np.ndarray:
    """(S,) each state's group. Phones that share a state, as the two pauses do, are one."""
    if level == "phone":
        phone, state = _phone_states(model)
        return _joined(state, phone, model.state_count)
    if level not in ("state", "global"):
        raise WfstAsrError(f"the level must be state, phone or global, not {level!r}")
    return np.arange(model.state_count) * (level == "state")


def _joined(items: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The connected component of each of `count` items, where items in a common group are connected."""
    size = count + groups.max(initial=0) + 1
    links = coo_array((np.ones(len(items)), (items, count + groups)), (size, size))
    return np.unique(connected_components(links, directed=False)[1][:count], return_inverse=True)[1]


def _with_codebooks(
    stream: GaussianStream, counts: np.ndarray, groups: np.ndarray, size: int
) -> GaussianStream:
    states = stream.component_states()
    means = stream.means[stream.mean_of[stream.gaussians]].astype(np.float64)
    variances = stream.variances[stream.variance_of[stream.gaussians]].astype(np.float64)
    books, rows, first = [], dict[int, tuple[np.ndarray, np.ndarray]](), 0
    for group in np.unique(groups):
        own = np.flatnonzero(groups[states] == group)
        distinct = np.unique(stream.gaussians[own], return_index=True)[1]
        seeds = distinct[np.argsort(-counts[own][distinct], kind="stable")[:size]]
        *book, shares = _cluster(means[own], variances[own], counts[own] + 1e-3, seeds)
        members, member_of = np.unique(states[own], return_inverse=True)
        weights = pool(shares * stream.weights[own, None], member_of, len(members))
        weights = (1 - _SMOOTHING) * weights + _SMOOTHING / len(seeds)
        rows |= {
            state: (first + np.arange(len(seeds)), row) for state, row in zip(members, weights, strict=True)
        }
        books.append(book)
        first += len(seeds)
    gaussians, mixtures = zip(*(rows[state] for state in range(stream.state_count)), strict=True)
    means, variances = map(np.concatenate, zip(*books, strict=True))
    return replace(
        stream,
        means=means,
        variances=variances,
        mean_of=np.arange(first),
        variance_of=np.arange(first),
        space_of=np.full(first, -1),
        offsets=np.cumsum([0, *map(len, gaussians)]),
        gaussians=np.concatenate(gaussians),
        weights=np.concatenate(mixtures),
    )


def _cluster(
    means: np.ndarray, variances: np.ndarray, counts: np.ndarray, seeds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """K-means over Gaussians: the clusters' means and variances, and each Gaussian's share in each.

    A Gaussian (m, v) joins the cluster (c, s) under which its data has the greatest expected log
    likelihood, -sum(log s + (v + (m - c)^2) / s) / 2.
    """
    centres, spreads, squares = means[seeds], variances[seeds], variances + means**2
    for _ in range(_CLUSTERING_ROUNDS):
        constants = (np.log(spreads) + centres**2 / spreads).sum(axis=1)
        fits = means @ (centres / spreads).T - 0.5 * (squares @ (1 / spreads).T + constants)
        nearest = fits.argmax(axis=1)
        totals = pool(counts, nearest, len(seeds))
        used = totals > 0
        first, second = (
            pool(counts[:, None] * moment, nearest, len(seeds))[used] / totals[used, None]
            for moment in (means, squares)
        )
        centres[used], spreads[used] = first, np.maximum(second - first**2, variances.min(axis=0))
    return centres, spreads, softmax(fits, axis=1)
