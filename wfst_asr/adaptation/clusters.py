"""Cluster adaptive training (Gales, 2000): a speaker's means are a weighted sum of clusters' means.

The model's own means are the bias cluster, and each other cluster is an offset that the Gaussians of a
regression class share. A speaker's transform is then CMLLR with only biases, so it serves wherever
CMLLR does, and ordinary re-estimation gives the right means and variances.
"""

from dataclasses import dataclass

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.scores import Scores
from wfst_asr.adaptation.estimator import Estimator, SpeakerStatistics
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.speakers import speaker_statistics
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require
from wfst_asr.base.stored import Stored
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.accumulator import accumulate, pool
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.speech import Speech

_ALTERNATIONS = 20
_RIDGE = 1.0
"""The precision of an offset's prior, in frames of unit variance, for classes that nobody visits."""


@dataclass(frozen=True, eq=False)
class Clusters(Stored):
    """Offsets of the means. A speaker's weights have a standard normal prior."""

    classes: BaseClasses
    offsets: np.ndarray
    """(K, classes, the streams' dimensions end to end)"""

    def __post_init__(self) -> None:
        fits = self.offsets.ndim == 3 and self.offsets.shape[1] == self.classes.count
        require(fits and np.isfinite(self.offsets).all(), "the clusters don't fit their classes")


class ClusterEstimator(Estimator):
    """Estimates a speaker's cluster weights.

    With d a class's offset, the log likelihood is the sum of d r - d^2 p / 2, where the statistics
    are p = sum 1 / v and r = sum (x - m) / v, over frames and Gaussians.
    """

    def __init__(self, model: Model, clusters: Clusters) -> None:
        super().__init__(
            model, TransformOptions(blocks="diagonal", classes=clusters.classes, silence_weight=1)
        )
        self.clusters, self._ends = clusters, np.cumsum([stream.dimension for stream in model.streams])
        if clusters.offsets.shape[2] != self._ends[-1]:
            raise WfstAsrError("the clusters were made for a model of another dimension")

    def parent(self, present: Transform | None) -> Transform | None:
        shape = (self.options.kind, self.clusters.classes.count, self._blocks)
        replaces = present and (present.kind, present.classes.count, present.blocks) == shape
        return present.parent if present and replaces else present

    def statistics(
        self, scores: Scores, occupancies: Occupancies, parent: Transform | None
    ) -> SpeakerStatistics:
        """p and r, each (classes, dimensions)."""
        base, parts = parent.apply(self.model) if parent else self.model, []
        gathered = accumulate(base, scores, occupancies, target=(base.streams, scores.features))
        for stream, sums, members in zip(base.streams, gathered.streams, self._members, strict=True):
            seen = np.flatnonzero((sums.counts > 0) & (members >= 0))
            precisions, counts = 1 / stream.variances[stream.variance_of[seen]], sums.counts[seen, None]
            pulls = sums.sums[seen] - counts * stream.means[stream.mean_of[seen]]
            count = self.clusters.classes.count
            parts.append([pool(each * precisions, members[seen], count) for each in (counts, pulls)])
        return tuple(np.concatenate(parts, axis=2))

    def transform(
        self, statistics: SpeakerStatistics, parent: Transform | None, start: Transform | None = None
    ) -> Transform | None:
        if not statistics[0].any():
            return None
        weights = _weights(self.clusters.offsets, *statistics)
        shifts = np.split(np.tensordot(weights, self.clusters.offsets, 1), self._ends[:-1], axis=1)
        matrices, assignment = [], np.full((len(shifts), self.clusters.classes.count), -1)
        for shift, members, chosen in zip(shifts, self._members, assignment, strict=True):
            own = np.unique(members[members >= 0])
            chosen[own] = np.arange(len(own))
            identities = np.tile(np.eye(shift.shape[1]), (len(own), 1, 1))
            matrices.append(np.concatenate([identities, -shift[own, :, None]], axis=2))
        return Transform("cmllr", tuple(matrices), assignment, self.clusters.classes, self._blocks, parent)


def estimate_clusters(
    speech: Speech, model: Model, evidence: Evidence, classes: BaseClasses, count: int
) -> tuple[Clusters, dict[str, Transform], dict[str, np.ndarray]]:
    """`count` clusters, and each training speaker's transform and (count,) weights.

    Offsets and weights are estimated in turn, from the principal components of the speakers' own
    offsets. The clusters come in order of the speaker differences that they explain.
    """
    size = sum(stream.dimension for stream in model.streams)
    estimator = ClusterEstimator(model, Clusters(classes, np.zeros((count, classes.count, size))))
    parents = {speaker: estimator.parent(present) for speaker, present in speech.transforms.items()}
    statistics = {
        s: sums for s, sums in speaker_statistics(speech, estimator, evidence, parents) if sums[0].any()
    }
    if not 1 <= count < len(statistics):
        raise WfstAsrError(f"{count} clusters need more speakers than that, and there are {len(statistics)}")
    precisions, pulls = np.stack(list(statistics.values()), axis=1)
    usual = precisions.mean(axis=0)
    own = (pulls / (precisions + 0.1 * usual + _RIDGE) * np.sqrt(usual)).reshape(len(pulls), -1)
    weights = np.linalg.svd(own - own.mean(axis=0), full_matrices=False)[0][:, :count] * np.sqrt(len(own))
    for _ in range(_ALTERNATIONS):
        weights /= np.sqrt(np.maximum((weights**2).mean(axis=0), 1e-12))
        products = weights[:, :, None] * weights[:, None]
        normal = np.tensordot(precisions, products, (0, 0)) + _RIDGE * np.eye(count)
        offsets = np.linalg.solve(normal, np.tensordot(pulls, weights, (0, 0))[..., None])[..., 0]
        offsets = np.ascontiguousarray(offsets.transpose(2, 0, 1))
        weights = np.array([_weights(offsets, *sums) for sums in statistics.values()])
    estimator = ClusterEstimator(model, Clusters(classes, offsets))
    found = {s: estimator.transform(sums, parents.get(s)) for s, sums in statistics.items()}
    transforms = {speaker: transform for speaker, transform in found.items() if transform}
    return (
        estimator.clusters,
        {**speech.transforms, **transforms},
        dict(zip(statistics, weights, strict=True)),
    )


def _weights(offsets: np.ndarray, precisions: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    flat = offsets.reshape(len(offsets), -1)
    return np.linalg.solve((flat * precisions.ravel()) @ flat.T + np.eye(len(flat)), flat @ pulls.ravel())
