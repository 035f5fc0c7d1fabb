"""Vocal tract length normalisation, with each warp of the frequency axis as a linear map of the features.

One set of CMLLR statistics then gives the likelihood of every warp, without computing features again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wfst_asr.acoustic.model import Model
from wfst_asr.acoustic.transform import Transform
from wfst_asr.adaptation.estimator import Estimator, SpeakerStatistics
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.row_update import objective
from wfst_asr.adaptation.speakers import estimate_transforms, speaker_statistics
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.storage import Tree, require
from wfst_asr.corpus.feature_set import read_statics
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.rows import RowStatistics
from wfst_asr.statistics.scatter import extended
from wfst_asr.statistics.speech import Speech

FACTORS = tuple(round(0.84 + 0.02 * step, 2) for step in range(17))


@dataclass(frozen=True, eq=False)
class Warps:
    factors: tuple[float, ...]
    matrices: tuple[np.ndarray, ...]
    """For each stream, (warps, D, D): what each warp does to the features that the stream sees."""

    def __post_init__(self) -> None:
        for array in self.matrices:
            fits = array.ndim == 3 and array.shape[:2] == (len(self.factors), array.shape[2])
            require(self.factors and fits and np.isfinite(array).all(), "the warps' matrices are invalid")

    @classmethod
    def fit(
        cls, utterances: Sequence[Utterance], model: Model, factors: Sequence[float] = FACTORS
    ) -> "Warps":
        """From a few minutes of audio, analysed at each warp.

        Each matrix is the closest to its warp of those that keep the features' covariance. So none
        has a Jacobian, and none wins by shrinking the features.
        """
        if any(len(stream.spaces) for stream in model.streams):
            raise WfstAsrError("VTLN comes before semi-tying by class")
        if not utterances or not factors or not all(0.5 <= factor <= 2 for factor in factors):
            raise WfstAsrError("VTLN needs some audio, and warps from 0.5 to 2")

        def products(utterance: Utterance) -> np.ndarray:
            variants = read_statics(utterance, model.front_end, [(1.0, warp) for warp in (1.0, *factors)])
            frames = [extended(model.project(model.front_end.finish(*each))) for each in variants]
            return np.array([each.T.astype(np.float64) @ frames[0] for each in frames])

        sums = np.sum(list(parallel_map(products, utterances, progress="warping")), axis=0)
        covariances = sums[:, :-1, :-1] - sums[:, :-1, -1:] * sums[:, -1:, :-1] / sums[0, -1, -1]
        matrices = []
        for stream in model.streams:
            own = covariances[:, stream.columns[:, None], stream.columns]
            root = np.linalg.cholesky(own[0] + 1e-6 * np.diag(np.diagonal(own[0]) + 1e-6))
            whiten = np.linalg.inv(root)
            left, _, right = np.linalg.svd(whiten @ own[1:] @ whiten.T)
            matrices.append(root @ left @ right @ whiten)
        return cls(tuple(factors), tuple(matrices))

    def to_tree(self) -> Tree:
        return {"factors": self.factors, "matrices": self.matrices}

    @classmethod
    def from_tree(cls, tree: Tree) -> "Warps":
        return cls(tuple(tree["factors"]), tuple(tree["matrices"]))


class WarpEstimator(Estimator):
    """Picks a speaker's most likely warp. The transform is CMLLR: the warp's matrix, and a bias.

    The Gaussians' posteriors favour the warp that they were computed with, so it takes a few iterations.
    """

    def __init__(self, model: Model, warps: Warps, *, iterations: int = 4) -> None:
        super().__init__(model, TransformOptions(prior_count=20, iterations=iterations))
        self.warps = warps
        if [array.shape[1] for array in warps.matrices] != [stream.dimension for stream in model.streams]:
            raise WfstAsrError("the warps were made for a model of another dimension")

    def best(self, statistics: SpeakerStatistics) -> tuple[float, list[np.ndarray]] | None:
        """The factor and each stream's [A b], unless there is too little speech."""
        if statistics[0].count[0] < self.options.least_count:
            return None
        values, candidates = np.zeros(len(self.warps.factors)), []
        for sums, prior, squares in zip(statistics, self._priors, self.warps.matrices, strict=True):
            smoothed = sums[0] + prior * self.options.prior_count
            candidates.append([_with_bias(square, smoothed) for square in squares])
            values += [objective(smoothed, matrix, jacobian=True) for matrix in candidates[-1]]
        return self.warps.factors[values.argmax()], [matrices[values.argmax()] for matrices in candidates]

    def transform(
        self, statistics: SpeakerStatistics, parent: Transform | None, start: Transform | None = None
    ) -> Transform | None:
        best = self.best(statistics)
        return Transform.shared("cmllr", *best[1], parent=parent) if best else None


def estimate_warps(speech: Speech, model: Model, evidence: Evidence, warps: Warps) -> dict[str, float]:
    """Each speaker's warp factor, for `FeatureSet.extract`. One with too little speech is left out."""
    estimator = WarpEstimator(model, warps)
    speech = replace(speech, transforms={})
    speech = replace(speech, transforms=estimate_transforms(speech, model, evidence, estimator))
    found = ((s, estimator.best(sums)) for s, sums in speaker_statistics(speech, estimator, evidence, {}))
    return {speaker: best[0] for speaker, best in found if best}


def _with_bias(square: np.ndarray, sums: RowStatistics) -> np.ndarray:
    last = sums.quadratic[:, -1]
    return np.column_stack([square, (sums.linear[:, -1] - (square * last[:, :-1]).sum(axis=1)) / last[:, -1]])
