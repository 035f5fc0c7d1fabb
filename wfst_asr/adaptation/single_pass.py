"""Single-pass retraining: one model's posteriors, and the sums of other features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.adaptation.map import map_update
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.statistics.accumulator import StreamStatistics
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.speech import Speech

_SLACK = 3
"""By how many frames two front ends may differ in an utterance's length."""


def unadapted_model(speech: Speech, model: Model, evidence: Evidence) -> Model:
    """A model with a speaker-adaptive one's mixtures, for speech that has no transform yet.

    A first pass decodes with it. Kaldi calls it the alignment model.
    """
    statistics = speech.statistics(model, evidence, target=(model, lambda batch: batch.scores.features))
    return map_update(model, statistics, tau=1.0, parameters=("means", "variances"))


def retrain(
    speech: Speech,
    model: Model,
    evidence: Evidence,
    features: FeatureSet,
    *,
    front_end: FrontEnd | None = None,
    columns: Sequence[Sequence[int]] | None = None,
    variance_floor: float = 0.01,
) -> Model:
    """A model of the same tying and mixtures for other `features` of the same utterances.

    `front_end` may finish them in another way than their set's. If it has the old one's dimension, the
    projection and the streams' columns stay. Otherwise one stream takes all the columns, and several
    need their `columns` given. `variance_floor` is a share of the global variance.
    """
    front_end = front_end or features.front_end
    if front_end.frame_ticks != model.front_end.frame_ticks:
        raise WfstAsrError("single-pass retraining needs front ends with the same frame shift")
    blank = _blank(model, front_end, columns)

    def load(batch: SpeechBatch) -> np.ndarray:
        parts = []
        for utterance, count in zip(batch.utterances, np.diff(batch.starts), strict=True):
            frames = blank.project(features.load(utterance, front_end))
            if abs(len(frames) - count) > _SLACK:
                raise WfstAsrError(f"{utterance.name} has {count} frames, but {len(frames)} of the new kind")
            parts.append(frames[np.minimum(np.arange(count), len(frames) - 1)])
        return np.concatenate(parts)

    both = speech.subset(each for each in speech.utterances if each.name not in features.failed)
    statistics = both.statistics(model, evidence, target=(blank, load))
    streams = []
    for stream, sums in zip(blank.streams, statistics.streams, strict=True):
        mean, variance = global_moments(sums)
        means, variances = stream.means + mean, stream.variances * variance
        streams.append(
            replace(stream, means=means, variances=variances, variance_floor=variance_floor * variance)
        )
    # The slight prior leaves a Gaussian that has next to no frames broad.
    return map_update(
        replace(blank, streams=tuple(streams)), statistics, tau=0.1, parameters=("means", "variances")
    )


def global_moments(sums: StreamStatistics) -> tuple[np.ndarray, np.ndarray]:
    """The (D,) mean and variance of all of a stream's frames."""
    mean = sums.sums.sum(axis=0) / sums.counts.sum()
    return mean, np.maximum(sums.squares.sum(axis=0) / sums.counts.sum() - mean**2, 1e-8)


def _blank(model: Model, front_end: FrontEnd, columns: Sequence[Sequence[int]] | None) -> Model:
    """The model's structure over a new front end, with standard normal Gaussians."""
    same = columns is None and front_end.dimension == model.front_end.dimension
    if columns is None:
        columns = [s.columns.tolist() for s in model.streams] if same else [range(front_end.dimension)]
    inside = all(own and 0 <= min(own) <= max(own) < front_end.dimension for own in map(list, columns))
    if len(columns) != len(model.streams) or not (same or inside):
        raise WfstAsrError(
            f"give each of the {len(model.streams)} streams some of the new {front_end.dimension} columns"
        )

    def blank(stream: GaussianStream, own: Sequence[int]) -> GaussianStream:
        size = len(own)
        return replace(
            stream,
            columns=np.array(own),
            means=np.zeros((len(stream.means), size)),
            variances=np.ones((len(stream.variances), size)),
            spaces=np.zeros((0, size, size + 1)),
            space_of=np.full(stream.gaussian_count, -1),
            variance_floor=np.zeros(size),
        )

    streams = tuple(map(blank, model.streams, columns, strict=True))
    projection = model.projection if same else None
    return replace(model, front_end=front_end, streams=streams, projection=projection, macros={})
