"""Single-Gaussian statistics of every state in every context that the data has."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context, ContextKind
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.accumulator import pool
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.speech import Speech

POSITION, LEFT, PHONE, RIGHT, SLOT = range(5)


class ContextStatistics(NamedTuple):
    keys: np.ndarray
    """(n, 5) position, left context, phone, right context and the state's slot."""
    moments: np.ndarray
    """(n, 1 + 2 D) the count, the sums and the sums of squares."""


def context_statistics(
    speech: Speech, model: Model, alignments: Mapping[str, Alignment], kind: ContextKind
) -> ContextStatistics:
    """Statistics of the features as `model` sees them, after its projection and any speaker transform."""
    count = len(model.context.phones)
    shape = (4, count + 1, count, count + 1, model.hmm_states.shape[1])
    work = partial(_of_batch, replace(model.context, kind=kind), shape, alignments)
    codes, moments = reduce(_merged, speech.map(model, work, progress="tree statistics"))
    return ContextStatistics(np.column_stack(np.unravel_index(codes[codes >= 0], shape)), moments[codes >= 0])


def log_likelihood(moments: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """That of the data under one Gaussian for each row of moments, but for a constant per frame."""
    _, variances = mean_and_variance(moments, floor)
    return -0.5 * moments[..., 0] * np.log(variances).sum(axis=-1)


def mean_and_variance(moments: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    averages = moments[..., 1:] / np.maximum(moments[..., :1], 1e-10)
    mean, square = averages[..., : len(floor)], averages[..., len(floor) :]
    return mean, np.maximum(square - mean**2, floor)


def _of_batch(
    context: Context, shape: tuple[int, ...], alignments: Mapping[str, Alignment], batch: SpeechBatch
) -> tuple[np.ndarray, np.ndarray]:
    codes = np.full(batch.starts[-1], -1)
    if visits := batch.visits(alignments):
        keys = (*(index[visits.phone_of] for index in visits.contexts(context)), visits.slots)
        codes[visits.frames] = np.repeat(np.ravel_multi_index(keys, shape), visits.durations)
    features = batch.adapted_features()
    return _pooled(codes, np.column_stack([np.ones(len(features), np.float32), features, features**2]))


def _merged(
    a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    return _pooled(np.concatenate([a[0], b[0]]), np.concatenate([a[1], b[1]]))


def _pooled(codes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, groups = np.unique(codes, return_inverse=True)
    return distinct, pool(rows, groups, len(distinct))
