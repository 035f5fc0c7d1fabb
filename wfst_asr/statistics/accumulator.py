"""The sufficient statistics of a Gaussian model, which Kaldi calls accumulators.

For each Gaussian they are the count, the sum and the sum of squares of the frames, weighted by their
posteriors. The statistics of two sets of speech add, and every update is a function of them.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.kernels.simd import prefetch_row
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.posteriors import AHEAD, Posteriors, component_posteriors


@dataclass(frozen=True, eq=False)
class StreamStatistics:
    """Sums over frames, weighted by posteriors. Each Gaussian's are of the features in its own space."""

    component_counts: np.ndarray
    """(components,) the occupancy of each mixture component. States may share a component's Gaussian."""
    counts: np.ndarray
    """(Gaussians,)"""
    sums: np.ndarray
    """(Gaussians, dimension)"""
    squares: np.ndarray
    """(Gaussians, dimension)"""

    def __add__(self, other: StreamStatistics) -> StreamStatistics:
        return StreamStatistics(*map(np.add, vars(self).values(), vars(other).values(), strict=True))


@dataclass(frozen=True, eq=False)
class Statistics:
    streams: tuple[StreamStatistics, ...]
    transitions: np.ndarray
    """Counts, numbered as by `Model.transition_offsets`."""
    log_likelihood: float
    frames: float

    @classmethod
    def total(cls, parts: Iterable[Statistics]) -> Statistics:
        """The sum of the parts, which are taken one at a time. It is an error if they have no frames."""
        total = None
        for part in parts:
            total = deepcopy(part) if total is None else total.absorb(part)
        if total is None or total.frames == 0:
            raise WfstAsrError("no utterance could be aligned to its transcript")
        return total

    def __add__(self, other: Statistics) -> Statistics:
        return deepcopy(self).absorb(other)

    def absorb(self, other: Statistics) -> Statistics:
        """The sum, which overwrites this one's arrays. For a large model that is much faster than `+`."""
        for mine, theirs in zip(self.streams, other.streams, strict=True):
            for array, more in zip(vars(mine).values(), vars(theirs).values(), strict=True):
                np.add(array, more, out=array)
        totals = self.log_likelihood + other.log_likelihood, self.frames + other.frames
        return Statistics(self.streams, self.transitions + other.transitions, *totals)

    def state_counts(self, model: Model) -> np.ndarray:
        """(S,) the occupancy of each tied state."""
        return np.add.reduceat(self.streams[0].component_counts, model.streams[0].offsets[:-1])


def accumulate(
    model: Model,
    scores: Scores,
    occupancies: Occupancies,
    *,
    target: tuple[Sequence[GaussianStream], np.ndarray] | None = None,
) -> Statistics:
    """Statistics of the features that `scores` holds, which must be `model`'s.

    For single-pass retraining, `target` gives other streams with the same mixtures, and their
    (frames, dimension) features: the posteriors are still `model`'s, and the sums are of those.
    """
    streams, features = target or (model.streams, scores.features)
    posteriors, log_likelihood = component_posteriors(scores, occupancies)
    sums = tuple(
        stream_statistics(stream, part, features) for stream, part in zip(streams, posteriors, strict=True)
    )
    return Statistics(
        sums, occupancies.transitions, log_likelihood, float(occupancies.weights.sum(dtype=np.float64))
    )


def stream_statistics(
    stream: GaussianStream, posteriors: Posteriors, features: np.ndarray
) -> StreamStatistics:
    """One stream's statistics of projected (frames, dimension) features."""
    own = (
        features if np.array_equal(stream.columns, range(features.shape[1])) else features[:, stream.columns]
    )
    gaussians = stream.gaussians[posteriors.components]
    sums, squares = np.zeros((2, stream.gaussian_count, stream.dimension))
    spaces = np.unique(stream.space_of)
    for space in spaces:
        frames, chosen, weights, vectors = posteriors.frames, gaussians, posteriors.weights, own
        if len(spaces) > 1:
            entries = np.flatnonzero(stream.space_of[gaussians] == space)
            used, frames = np.unique(frames[entries], return_inverse=True)
            chosen, weights, vectors = chosen[entries], weights[entries], own[used]
        if space >= 0:
            vectors = vectors @ stream.spaces[space, :, :-1].T + stream.spaces[space, :, -1]
        _add(
            np.ascontiguousarray(vectors, np.float32), frames.astype(np.int32), chosen, weights, sums, squares
        )
    component_counts = np.bincount(posteriors.components, posteriors.weights, len(stream.gaussians))
    component_counts = component_counts.astype(np.float64)  # Without entries, bincount gives integers.
    counts = np.bincount(stream.gaussians, component_counts, stream.gaussian_count)
    return StreamStatistics(component_counts, counts, sums, squares)


@hot
def _add(
    vectors: np.ndarray,
    frames: np.ndarray,
    gaussians: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add each entry's frame, times its weight, to the sums of its Gaussian."""
    for entry in range(len(frames)):
        prefetch_row(vectors, frames[min(entry + AHEAD, len(frames) - 1)])
        vector, weight = vectors[frames[entry]], np.float64(weights[entry])
        first, second = sums[gaussians[entry]], squares[gaussians[entry]]
        for column in range(len(vector)):
            weighted = weight * vector[column]
            first[column] += weighted
            second[column] += weighted * vector[column]


def pool(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The sum of the rows of `values` in each of `count` groups."""
    from scipy.sparse import csr_array  # Late, since adaptive decoding imports this module.

    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))
    return members @ values
