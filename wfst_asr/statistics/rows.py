"""The statistics for estimating MLLR and CMLLR transforms (Gales, 1998).

With diagonal variances, the log likelihood is a quadratic function of each row of the matrix, apart from
the Jacobian. So all the kinds of transform have statistics of one form: a matrix G and a vector k for each
row. They are summed first over the Gaussians of each frame, or over the frames of each Gaussian, so that
the costly outer products are taken once for each frame or Gaussian and not for each pair.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.gaussian.transform import TransformKind
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.kernels.jit import hot
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.posteriors import Posteriors, component_posteriors
from wfst_asr.statistics.scatter import extended, weighted_scatter


@dataclass(frozen=True, eq=False)
class RowStatistics:
    """What the log likelihood depends on, as a function of the rows w_i of [A b]:

        count log|det A| + sum_i (w_i . linear_i - w_i' quadratic_i w_i / 2)

    The first term is absent for a transform of the means. The arrays of a whole stream have one
    more axis in front, for the base classes; indexing takes one class.
    """

    count: np.ndarray
    quadratic: np.ndarray
    """(D, D + 1, D + 1)"""
    linear: np.ndarray
    """(D, D + 1)"""

    def __add__(self, other: RowStatistics) -> RowStatistics:
        return RowStatistics(
            self.count + other.count, self.quadratic + other.quadratic, self.linear + other.linear
        )

    def __mul__(self, factor: float) -> RowStatistics:
        return RowStatistics(self.count * factor, self.quadratic * factor, self.linear * factor)

    def __getitem__(self, index: int) -> RowStatistics:
        return RowStatistics(self.count[index], self.quadratic[index], self.linear[index])

    def pooled(self, members: np.ndarray) -> RowStatistics:
        """The sum over the classes that a mask selects."""
        return RowStatistics(*(array[members].sum(axis=0) for array in vars(self).values()))


def row_statistics(
    kind: TransformKind, base: Model, classes: BaseClasses, scores: Scores, occupancies: Occupancies
) -> tuple[RowStatistics, ...]:
    """Each stream's statistics for a transform that is to be applied to `base`.

    The Gaussians' posteriors come from `scores`, which may be those of `base` adapted in any way.
    """
    posteriors, _ = component_posteriors(scores, occupancies)
    results = []
    for stream, part, members, weights in zip(
        base.streams, posteriors, classes.of(base), base.stream_weights.T, strict=True
    ):
        if (weights != 1).any():
            part = part._replace(weights=part.weights * weights[stream.component_states()][part.components])
        results.append(_of_stream(kind, stream, members, classes.count, part, scores.features))
    return tuple(results)


def _of_stream(
    kind: TransformKind,
    stream: GaussianStream,
    members: np.ndarray,
    class_count: int,
    posteriors: Posteriors,
    features: np.ndarray,
) -> RowStatistics:
    size = stream.dimension
    counts, linear = np.zeros(class_count), np.zeros((class_count, size, size + 1))
    quadratic = np.zeros((class_count, size, size + 1, size + 1))
    means, precisions = stream.means[stream.mean_of], (1 / stream.variances)[stream.variance_of]
    for number, vectors, frames, gaussians, weights in _groups(stream, members, posteriors, features):
        counts[number] += weights.sum(dtype=np.float64)
        if kind != "mllrmean":
            frame_precisions = _sparse_product(frames, gaussians, weights, precisions, len(vectors))
            quadratic[number] += weighted_scatter(frame_precisions, vectors)
        if kind == "cmllr":
            targets = _sparse_product(frames, gaussians, weights, means * precisions, len(vectors))
            linear[number] += targets.T @ vectors
            continue
        sums = _sparse_product(gaussians, frames, weights, vectors, len(means))
        seen = np.flatnonzero(sums[:, -1])
        sums, occupancy, centres = sums[seen], sums[seen, -1:], extended(means[seen])
        if kind == "mllrmean":
            quadratic[number] += weighted_scatter(occupancy * precisions[seen], centres)
            linear[number] += (sums[:, :-1] * precisions[seen]).T.astype(np.float64) @ centres
        else:
            # About the means: sum (x - m)(x - m)' = sum x x' - sym(m (2 sum x - n m)').
            quadratic[number] -= weighted_scatter(precisions[seen], centres, 2 * sums - occupancy * centres)
    return RowStatistics(counts, quadratic, linear)


def _groups(
    stream: GaussianStream, members: np.ndarray, posteriors: Posteriors, features: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For each class and space: the class, its frames' extended vectors there, and its entries."""
    whole = np.array_equal(stream.columns, range(features.shape[1]))
    own = extended(features if whole else features[:, stream.columns])
    gaussians, span = stream.gaussians[posteriors.components], len(stream.spaces) + 1
    keys, group_of = np.unique(members.astype(np.int64) * span + stream.space_of + 1, return_inverse=True)
    runs: Sequence[slice | np.ndarray] = [slice(None)]
    if len(keys) > 1:
        groups = group_of.astype(np.min_scalar_type(len(keys)))[gaussians]
        ends = np.cumsum(np.bincount(groups, minlength=len(keys)))
        runs = np.split(np.argsort(groups, kind="stable"), ends[:-1])
    for key, run in zip(keys.tolist(), runs, strict=True):
        number, space = divmod(key, span)
        frames = posteriors.frames[run]
        if number < 0 or len(frames) == 0:
            continue
        used = np.zeros(len(own), bool)
        used[frames] = True
        vectors, places = own if used.all() else own[used], np.cumsum(used, dtype=np.int32) - 1
        if space > 0:
            vectors = extended(vectors @ stream.spaces[space - 1].T)
        yield number, vectors, places[frames], gaussians[run], posteriors.weights[run]


def _sparse_product(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, row_count: int
) -> np.ndarray:
    """A sparse matrix, given by its entries in any order, times a dense one."""
    out = np.zeros((row_count, dense.shape[1]), np.float32)
    _add_rows(rows, columns, values, np.ascontiguousarray(dense), out)
    return out


@hot
def _add_rows(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    for entry in range(len(rows)):
        source, target, value = dense[columns[entry]], out[rows[entry]], values[entry]
        for column in range(len(source)):
            target[column] += value * source[column]
