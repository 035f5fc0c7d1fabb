"""From a speaker's statistics to a transform, with priors and back-off where data is short."""

from functools import cached_property
from typing import Any

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.gaussian.transform import Transform, TransformKind
from wfst_asr.acoustic.scores import Scores
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.row_update import best_matrix, free_entries
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.rows import RowStatistics, row_statistics
from wfst_asr.statistics.scatter import extended, weighted_scatter

SpeakerStatistics = tuple[Any, ...]
"""One `RowStatistics` for each stream. A subclass of `Estimator` may gather other parts that add."""


class Estimator:
    """Estimates one kind of transform for one model. Threads can share one.

    `present` is the transform that the speaker has so far, if any. The new transform replaces it if
    it is of the same kind, and is its child otherwise.
    """

    def __init__(self, model: Model, options: TransformOptions) -> None:
        self.model, self.options, self._tree = model, options, tree_of(options.classes)
        self._members = self._tree.classes.of(model)
        self._coverage = self._tree.coverage()
        self._blocks = _block_sizes(options, [stream.dimension for stream in model.streams])

    @cached_property
    def _priors(self) -> list[RowStatistics]:
        return [expected_statistics(self.options.kind, stream) for stream in self.model.streams]

    def parent(self, present: Transform | None) -> Transform | None:
        """The transform that the new one will follow."""
        replaces = present and present.kind == self.options.kind and not self.options.cascade
        return present.parent if present and replaces else present

    def statistics(
        self, scores: Scores, occupancies: Occupancies, parent: Transform | None
    ) -> SpeakerStatistics:
        """Those of some speech, whose `scores` may be of the model adapted in any way. They add."""
        base = parent.apply(self.model) if parent else self.model
        return row_statistics(self.options.kind, base, self._tree.classes, scores, occupancies)

    def transform(
        self, statistics: SpeakerStatistics, parent: Transform | None, start: Transform | None = None
    ) -> Transform | None:
        """The best child of `parent`, or None if there is too little data for any.

        The search begins at `start`, if that is an earlier estimate of the same transform.
        """
        again = start is not None and start is not parent and start.kind == self.options.kind
        matrices, assignments = [], []
        for number, sums in enumerate(statistics):
            starts = list(start.matrices[number]) if start and again and start.kind != "mllrvar" else []
            found, assignment = self._of_stream(number, sums, starts)
            matrices.append(np.reshape(found, (len(found), *sums.linear.shape[1:])))
            assignments.append(assignment)
        if not any(len(found) for found in matrices):
            return None
        classes = self._tree.classes
        return Transform(
            self.options.kind, tuple(matrices), np.array(assignments), classes, self._blocks, parent
        )

    def _of_stream(
        self, stream: int, sums: RowStatistics, starts: list[np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Each class takes the matrix of the lowest node above it that has enough data."""
        options, parents = self.options, self._tree.parents
        counts = self._coverage @ sums.count
        smoothed = {0: sums.pooled(self._coverage[0]) + self._priors[stream] * options.prior_count}
        for node, above in enumerate(parents.tolist()):
            if above >= 0 and counts[node] >= max(options.class_count, 1):
                prior = smoothed[above] * (options.class_prior_count / float(smoothed[above].count))
                smoothed[node] = sums.pooled(self._coverage[node]) + prior
        matrices: list[np.ndarray] = []
        inhabited = np.isin(np.arange(len(sums.count)), self._members[stream])
        assignment = np.full(len(sums.count), -1)
        for node in reversed(smoothed):
            waiting = self._coverage[node] & inhabited & (assignment < 0)
            if not waiting.any() or counts[node] < max(options.least_count, 1):
                continue
            shapes = [self._blocks[stream]] if counts[node] >= options.full_count else []
            if node == 0:
                shapes.append((1,) * sum(self._blocks[stream]))
            for blocks in shapes:
                if (matrix := self._matrix(smoothed[node], blocks, starts)) is not None:
                    assignment[waiting] = len(matrices)
                    matrices.append(matrix)
                    break
        return matrices, assignment

    def _matrix(
        self, sums: RowStatistics, blocks: tuple[int, ...], starts: list[np.ndarray]
    ) -> np.ndarray | None:
        kind = self.options.kind
        free = free_entries(blocks, bias=self.options.bias and kind in ("cmllr", "mllrmean"))
        matrix = best_matrix(sums, free, jacobian=kind != "mllrmean", starts=starts)
        if matrix is not None and kind == "mllrvar":
            # Scaling deviations by a is scaling variances by 1 / a^2.
            return np.eye(*free.shape) / np.diagonal(matrix)[:, None] ** 2
        return matrix


def tree_of(classes: BaseClasses | RegressionTree | None) -> RegressionTree:
    """The classes as a tree. Base classes back off straight to its root, and None gives only the root."""
    if classes is None:
        return RegressionTree(BaseClasses(), np.array([-1]), np.array([0]))
    if isinstance(classes, RegressionTree):
        return classes
    return RegressionTree(classes, np.array([-1] + [0] * classes.count), np.arange(classes.count) + 1)


def _block_sizes(options: TransformOptions, dimensions: list[int]) -> tuple[tuple[int, ...], ...]:
    """The sizes of A's blocks, for streams of these sizes."""
    if options.kind == "mllrvar" or options.blocks == "diagonal":
        return tuple((1,) * size for size in dimensions)
    if options.blocks == "full":
        return tuple((size,) for size in dimensions)
    ends, stream_ends = np.cumsum(options.blocks), np.cumsum(dimensions)
    if ends[-1] != stream_ends[-1] or not np.isin(stream_ends, ends).all():
        raise WfstAsrError(f"blocks of sizes {list(options.blocks)} don't fit streams of sizes {dimensions}")
    parts = np.split(options.blocks, np.searchsorted(ends, stream_ends[:-1]) + 1)
    return tuple(tuple(part.tolist()) for part in parts)


def expected_statistics(kind: TransformKind, stream: GaussianStream) -> RowStatistics:
    """The statistics of one frame that the stream's own Gaussians emit. The identity fits them best.

    Those for the means take in the variances too, so that they determine a matrix however few
    Gaussians there are.
    """
    size, variances = stream.dimension, stream.variances[stream.variance_of]
    shares = np.bincount(stream.gaussians, stream.weights, stream.gaussian_count)
    weights = shares[:, None] / shares.sum() / variances
    quadratic, diagonal = np.zeros((size, size + 1, size + 1)), np.arange(size)
    quadratic[:, diagonal, diagonal] = weights.T @ variances
    if kind not in ("cmllr", "mllrmean"):
        return RowStatistics(np.ones(()), quadratic, np.zeros((size, size + 1)))
    quadratic += weighted_scatter(weights, extended(stream.means[stream.mean_of]))
    linear = quadratic[diagonal, diagonal] - (kind == "cmllr") * np.eye(size, size + 1)
    return RowStatistics(np.ones(()), quadratic, linear)


def added(first: SpeakerStatistics, second: SpeakerStatistics) -> SpeakerStatistics:
    return tuple(a + b for a, b in zip(first, second, strict=True))
