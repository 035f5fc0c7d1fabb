"""Linear discriminant analysis: the projection that best tells the tied states apart."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.accumulator import pool
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.speech import Speech


def lda(
    speech: Speech, model: Model, alignments: Mapping[str, Alignment], front_end: FrontEnd, dimension: int
) -> Model:
    """A model with `model`'s tying over the projection of another front end, which usually splices frames.

    The projection solves B a = l W a, for the covariances between and within the states of speech
    (silence is left out), and scales W to the identity. Each state has one Gaussian, of unit variance.
    """
    if dimension > front_end.dimension:
        raise WfstAsrError(f"LDA can't give {dimension} dimensions from {front_end.dimension}")
    size, states = front_end.dimension, model.state_count
    moments, scatter = np.zeros((states, size + 1)), np.zeros((size + 1, size + 1))
    speech_states = ~model.silence_states()
    unprojected = _single_gaussians(model, front_end, None, np.zeros((states, size)))
    work = partial(_of_batch, alignments, speech_states)
    for batch_moments, batch_scatter in replace(speech, transforms={}).map(unprojected, work, progress="LDA"):
        moments += batch_moments
        scatter += batch_scatter
    counts, total = moments[:, -1], max(scatter[-1, -1], 1)
    centre = scatter[-1, :-1] / total
    means = np.where(counts[:, None] > 0, moments[:, :-1] / np.maximum(counts, 1)[:, None] - centre, 0)
    between = (means.T * counts * speech_states) @ means / total
    within = scatter[:-1, :-1] / total - np.outer(centre, centre) - between
    ridge = max(1e-6 * np.trace(within) / size, 1e-8)  # Features may be constant or redundant.
    within += ridge * np.eye(size)
    matrix = scipy.linalg.eigh(between, within)[1].T[::-1][:dimension]
    return _single_gaussians(model, front_end, np.column_stack([matrix, -matrix @ centre]), means @ matrix.T)


def _of_batch(
    alignments: Mapping[str, Alignment], speech_states: np.ndarray, batch: SpeechBatch
) -> tuple[np.ndarray, np.ndarray]:
    frames, states, *_ = batch.aligned(alignments)
    extended = np.column_stack([batch.scores.features[frames], np.ones(len(frames), np.float32)])
    spoken = extended[speech_states[states]].astype(np.float64)
    return pool(extended, states, len(speech_states)), spoken.T @ spoken


def _single_gaussians(
    model: Model, front_end: FrontEnd, projection: np.ndarray | None, means: np.ndarray
) -> Model:
    states, size = means.shape
    stream = GaussianStream.unmixed(means, np.ones_like(means), np.full(size, 0.01))
    return replace(
        model,
        front_end=front_end,
        projection=projection,
        streams=(stream,),
        stream_weights=np.ones((states, 1)),
        macros={},
    )
