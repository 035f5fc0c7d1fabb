"""Building a regression tree: Gaussians that are close together share a transform."""

import heapq

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.errors import WfstAsrError

MAX_LEAVES = 1024
_REFINEMENTS = 10


def regression_tree(model: Model, leaves: int, *, state_counts: np.ndarray | None = None) -> RegressionTree:
    """A tree with up to `leaves` base classes for each stream.

    Silence is split off first. Then the leaf whose means are most scattered is halved by 2-means,
    again and again, with each dimension in units of the Gaussians' usual deviation. Gaussians count by
    their weights, times their states' (S,) `state_counts` if those are given.
    """
    if not 1 <= leaves <= MAX_LEAVES:
        raise WfstAsrError(f"a regression tree has from 1 to {MAX_LEAVES} leaves, not {leaves}")
    counts = np.ones(model.state_count) if state_counts is None else state_counts
    parents, nodes, members = [-1], list[int](), []
    for stream in model.streams:
        if len(model.streams) > 1:
            parents.append(0)
        classes = np.zeros(stream.gaussian_count, np.int32)
        for node, gaussians in _grow(stream, counts, model.silence_states(), leaves, parents):
            classes[gaussians] = len(nodes)
            nodes.append(node)
        members.append(classes)
    return RegressionTree(BaseClasses.for_model(model, members), np.array(parents), np.array(nodes))


def _grow(
    stream: GaussianStream, state_counts: np.ndarray, silent: np.ndarray, leaves: int, parents: list[int]
) -> list[tuple[int, np.ndarray]]:
    """Add nodes below the last of `parents`. Gives each leaf's node and Gaussians."""
    states, size = stream.component_states(), stream.gaussian_count
    weights = np.bincount(stream.gaussians, stream.weights * state_counts[states], size) + 1e-10
    spoken = np.bincount(stream.gaussians, ~silent[states], size) > 0
    points = _plain_means(stream) / np.sqrt(np.average(stream.variances[stream.variance_of], 0, weights))
    heap = [(-np.inf, len(parents) - 1, np.arange(size))]
    while len(heap) < leaves and heap[0][0] < -1e-12:
        _, node, own = heapq.heappop(heap)
        mixed = spoken[own].any() and not spoken[own].all()
        side = spoken[own] if mixed else _halve(points[own], weights[own])
        if side.all() or not side.any():
            heapq.heappush(heap, (0.0, node, own))
            continue
        for part in (own[~side], own[side]):
            deviations = points[part] - np.average(points[part], 0, weights[part])
            heapq.heappush(heap, (-float(weights[part] @ (deviations**2).sum(axis=1)), len(parents), part))
            parents.append(node)
    return sorted((node, own) for _, node, own in heap)


def _plain_means(stream: GaussianStream) -> np.ndarray:
    """(G, D) each Gaussian's mean, brought back from any space of its own."""
    means = stream.means[stream.mean_of].astype(np.float64)
    for number, space in enumerate(stream.spaces):
        own = stream.space_of == number
        means[own] = np.linalg.solve(space[:, :-1], (means[own] - space[:, -1]).T).T
    return means


def _halve(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each point's side, starting from a cut across the widest direction."""
    points = points - np.average(points, 0, weights)
    axis = np.linalg.eigh((points.T * weights) @ points)[1][:, -1]
    side = points @ (axis * np.sign(axis[np.abs(axis).argmax()])) > 0
    for _ in range(_REFINEMENTS):
        if side.all() or not side.any():
            break
        near, far = (weights * own @ points / (weights @ own) for own in (side, ~side))
        side = points @ (near - far) > (near @ near - far @ far) / 2
    return side
