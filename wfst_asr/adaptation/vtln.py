"""Vocal tract length normalisation: each speaker's warp of the frequency axis.

`estimate_warps` analyses the audio at every warp. `Warps` approximates each by a linear map of the
features, so that a warp is a CMLLR transform, and one set of statistics gives the likelihood of all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.scores import Scores
from wfst_asr.adaptation.estimator import Estimator, SpeakerStatistics
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.row_update import objective
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.storage import require
from wfst_asr.base.stored import Stored
from wfst_asr.corpus.feature_set import read_statics
from wfst_asr.corpus.utterance import Utterance, by_speaker
from wfst_asr.features.moments import Moments
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.accumulator import pool
from wfst_asr.statistics.evidence import Evidence, occupancies_of, with_silence_weight
from wfst_asr.statistics.posteriors import component_posteriors
from wfst_asr.statistics.rows import RowStatistics, row_statistics
from wfst_asr.statistics.scatter import extended
from wfst_asr.statistics.speech import Speech

FACTORS = tuple(round(0.84 + 0.02 * step, 2) for step in range(17))
_SPEAKER_FRAMES = 6000


@dataclass(frozen=True, eq=False)
class Warps(Stored):
    factors: tuple[float, ...]
    matrices: tuple[np.ndarray, ...]
    """For each stream, (warps, D, D): what each warp does to the features that the stream sees."""

    def __post_init__(self) -> None:
        for array in self.matrices:
            fits = array.ndim == 3 and array.shape[:2] == (len(self.factors), array.shape[2])
            require(self.factors and fits and np.isfinite(array).all(), "the warps' matrices are invalid")

    @classmethod
    def fit(cls, utterances: Sequence[Utterance], model: Model, factors: Sequence[float] = FACTORS) -> Warps:
        """From a few minutes of audio, analysed at each warp.

        Each matrix is the closest to its warp of those that keep the features' covariance. So none
        has a Jacobian, and none wins by shrinking the features.
        """
        if not utterances:
            raise WfstAsrError("VTLN needs some audio")
        _check(factors)

        def products(own: list[Utterance]) -> np.ndarray:
            frames = [extended(features) for features in _warped(own, model, (1.0, *factors))]
            return np.array([each.T.astype(np.float64) @ frames[0] for each in frames])

        speakers = list(by_speaker(utterances).values())
        sums = np.sum(list(parallel_map(products, speakers, progress="warping")), axis=0)
        covariances = sums[:, :-1, :-1] - sums[:, :-1, -1:] * sums[:, -1:, :-1] / sums[0, -1, -1]
        matrices = []
        for stream in model.streams:
            own = covariances[:, stream.columns[:, None], stream.columns]
            root = np.linalg.cholesky(own[0] + 1e-6 * np.diag(np.diagonal(own[0]) + 1e-6))
            whiten = np.linalg.inv(root)
            left, _, right = np.linalg.svd(whiten @ own[1:] @ whiten.T)
            matrices.append(root @ left @ right @ whiten)
        return cls(tuple(factors), tuple(matrices))


class WarpEstimator(Estimator):
    """Picks a speaker's most likely warp. The transform is CMLLR: the warp's matrix, and a bias."""

    def __init__(self, model: Model, warps: Warps) -> None:
        super().__init__(model, TransformOptions(prior_count=20))
        self.warps, self._judge = warps, _without_mixtures(model)
        if [array.shape[1] for array in warps.matrices] != [stream.dimension for stream in model.streams]:
            raise WfstAsrError("the warps were made for a model of another dimension")

    def statistics(
        self, scores: Scores, occupancies: Occupancies, parent: Transform | None
    ) -> SpeakerStatistics:
        judge = self._judge
        own = judge.scores(scores.features, projected=True)
        return row_statistics(
            "cmllr", parent.apply(judge) if parent else judge, BaseClasses(), own, occupancies
        )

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


def estimate_warps(
    speech: Speech, model: Model, evidence: Evidence, factors: Sequence[float] = FACTORS
) -> dict[str, float]:
    """Each speaker's factor for `FeatureSet.extract`, from the audio itself, analysed at each warp.

    A warp's value is the log likelihood per frame of speech, plus half the log determinant of the
    features' covariance, which stands for the Jacobian. About a minute of each speaker is used, and one
    without aligned speech is left out. Transforms are not applied.
    """
    _check(factors)
    judge = _without_mixtures(model)

    def best(utterances: list[Utterance]) -> float | None:
        own = [utterance for utterance in utterances if utterance.name in evidence]
        counts = [speech.features.frame_count(utterance) for utterance in own]
        own = own[: np.searchsorted(np.cumsum(counts), _SPEAKER_FRAMES) + 1]
        if not own:
            return None
        parts = [occupancies_of(evidence[utterance.name], model) for utterance in own]
        joined = Occupancies.join(parts, np.cumsum([0, *counts])[: len(own)].tolist())
        spoken, values = with_silence_weight(joined, model, 0), []
        if spoken.weights.sum() < 2 * model.dimension:
            return None
        for features in _warped(own, model, factors):
            if len(features) != sum(counts):
                return None  # A copy at another speed, which takes its original's factor.
            likelihood = component_posteriors(judge.scores(features, projected=True), spoken)[1]
            spread = np.cov(features[spoken.frames].T, aweights=spoken.weights)
            spread = spread + 1e-8 * np.eye(model.dimension)
            values.append(likelihood / spoken.weights.sum() + np.linalg.slogdet(spread)[1] / 2)
        return factors[int(np.argmax(values))]

    speakers = by_speaker(speech.utterances)
    found = parallel_map(best, list(speakers.values()), progress="warping")
    return {speaker: factor for speaker, factor in zip(speakers, found, strict=True) if factor}


def _without_mixtures(model: Model) -> Model:
    """The model with one Gaussian a state. Mixtures fit any speaker too well to tell the warps apart."""
    if model.has_spaces:
        raise WfstAsrError("VTLN comes before semi-tying by class")
    streams, count = [], model.state_count
    for stream in model.streams:
        states, means = stream.component_states(), stream.means[stream.mean_of[stream.gaussians]]
        shares = (stream.weights / np.maximum(np.bincount(states, stream.weights), 1e-30)[states])[:, None]
        centres = pool(shares * means, states, count)
        spreads = stream.variances[stream.variance_of[stream.gaussians]] + (means - centres[states]) ** 2
        variances = np.maximum(pool(shares * spreads, states, count), 1e-8)
        parts = centres, variances, np.arange(count + 1), np.ones(count), stream.variance_floor
        streams.append(GaussianStream.untied(stream.columns, *parts))
    return replace(model, streams=tuple(streams), macros={})


def _warped(utterances: list[Utterance], model: Model, factors: Sequence[float]) -> Iterator[np.ndarray]:
    """For each factor, one speaker's projected features end to end."""
    front_end, variants = model.front_end, [(1.0, factor) for factor in factors]
    for parts in zip(*(read_statics(each, front_end, variants) for each in utterances), strict=True):
        speaker = Moments.pool([moments for _, moments in parts])
        finished = []
        for statics, own in parts:
            centre = speaker if front_end.mean_norm == "speaker" else own
            spread = speaker if front_end.variance_norm == "speaker" else own
            finished.append(front_end.finish(statics, centre._replace(variance=spread.variance)))
        yield model.project(np.concatenate(finished))


def _check(factors: Sequence[float]) -> None:
    if not factors or not all(0.5 <= factor <= 2 for factor in factors):
        raise WfstAsrError("give at least one warp, each from 0.5 to 2")


def _with_bias(square: np.ndarray, sums: RowStatistics) -> np.ndarray:
    last = sums.quadratic[:, -1]
    return np.column_stack([square, (sums.linear[:, -1] - (square * last[:, :-1]).sum(axis=1)) / last[:, -1]])
