"""Semi-tied covariances (Gales, 1999): rotations in which diagonal variances fit best."""

from dataclasses import replace
from functools import reduce

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.adaptation.estimator import Estimator, SpeakerStatistics, added
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.scatter import extended
from wfst_asr.statistics.speech import Speech


def global_semi_tied(
    speech: Speech, model: Model, evidence: Evidence, *, silence_weight: float = 1.0
) -> Model:
    """One step of MLLT: a rotation of each stream, folded into the model's projection.

    The means turn with the features. The rotation is the best for the variances as they are, scale
    included, so those stay; the variance floor keeps its ratio to the variance of all the speech.
    Alternate this with re-estimation.
    """
    if model.has_spaces:
        raise WfstAsrError("the model's Gaussians have rotations of their own: use semi-tying by class")
    transform, covariance = _rotations(speech, model, evidence, None, silence_weight)
    size = model.dimension
    projection = np.eye(size, size + 1) if model.projection is None else model.projection
    streams, rows, first = [], [], 0
    for stream, matrices in zip(model.streams, transform.matrices, strict=True):
        rotation = matrices[0, :, :-1] if len(matrices) else np.eye(stream.dimension)
        before = covariance[np.ix_(stream.columns, stream.columns)]
        growth = np.diagonal(rotation @ before @ rotation.T) / np.maximum(np.diagonal(before), 1e-20)
        rows.append(rotation.astype(np.float64) @ projection[stream.columns])
        streams.append(
            replace(
                stream,
                columns=first + np.arange(stream.dimension),
                means=stream.means @ rotation.T,
                variance_floor=stream.variance_floor * growth,
            )
        )
        first += stream.dimension
    return replace(model, streams=tuple(streams), projection=np.concatenate(rows))


def class_semi_tied(
    speech: Speech, model: Model, evidence: Evidence, classes: BaseClasses | RegressionTree
) -> Model:
    """One step of semi-tying with a rotation for each class, which becomes its Gaussians' space.

    A class with little speech backs off as a speaker's does. Alternate this with re-estimation.
    """
    return _rotations(speech, model, evidence, classes, 1.0)[0].apply(model)


def _rotations(
    speech: Speech,
    model: Model,
    evidence: Evidence,
    classes: BaseClasses | RegressionTree | None,
    silence_weight: float,
) -> tuple[Transform, np.ndarray]:
    """A full covariance transform for all speakers together, and the covariance of the features."""
    if speech.transforms:
        raise WfstAsrError("semi-tied covariances are estimated before speaker transforms, not after")
    estimator = Estimator(model, TransformOptions("mllrcov", classes=classes))

    def work(batch: SpeechBatch) -> tuple[SpeakerStatistics, np.ndarray]:
        occupancies = batch.aligned(evidence, silence_weight=silence_weight)
        vectors = extended(batch.scores.features)
        return estimator.statistics(batch.scores, occupancies, None), (vectors.T @ vectors).astype(np.float64)

    parts = speech.map(model, work, progress="semi-tying")
    if speech.utterances:
        statistics, moments = reduce(lambda a, b: (added(a[0], b[0]), a[1] + b[1]), parts)
        if transform := estimator.transform(statistics, None):
            moments /= moments[-1, -1]
            return transform, moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])
    raise WfstAsrError("too little speech is aligned to estimate semi-tied covariances")
