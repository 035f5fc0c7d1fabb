"""The first model: monophones that all have the data's mean and variance."""

import numpy as np

from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.training.maximum_likelihood import LEAST_VARIANCE
from wfst_asr.training.options import Shapes

_SAMPLED_UTTERANCES = 1000
_EDGE_FRAMES = 5


def flat_start(
    features: FeatureSet,
    phones: tuple[str, ...],
    *,
    silence: Silence | None = None,
    shapes: Shapes | None = None,
    variance_floor: float = 0.01,
) -> Model:
    """A model of these phones and the silence models, whose floor is that share of the global variance.

    The pause starts at the mean of the utterances' first and last frames, which is enough to make it,
    and no phone, settle on silence. A short pause is a tee model that shares the pause's middle state.
    """
    silence, shapes = silence or Silence(garbage="spn"), shapes or Shapes()
    if silence.short_pause and not silence.phone:
        raise WfstAsrError("a short pause shares a state with the pause, so the pause needs a name")
    special = [name for name in (silence.phone, silence.garbage, silence.short_pause) if name]
    names = (*(phone for phone in phones if phone not in special), *special)
    sizes = {name: shapes.states_of.get(name, shapes.states) for name in names}
    sizes |= {silence.phone: shapes.silence_states} if silence.phone else {}
    sizes |= {silence.short_pause: 0} if silence.short_pause else {}
    first = dict(zip(names, np.cumsum([0, *sizes.values()]), strict=False))
    total = sum(sizes.values())
    mean, variance, quiet = _moments(features)
    means = np.tile(mean, (total, 1))
    states = np.full((len(names), max(sizes.values())), -1)
    matrices = []
    for row, name in enumerate(names):
        states[row, : sizes[name]] = first[name] + np.arange(sizes[name])
        matrix = _left_to_right(max(sizes[name], 1), shapes.skips and name not in special)
        if name == silence.phone:
            means[states[row, : sizes[name]]] = quiet
            matrix[[1, -2], [-2, 1]] += 0.1 * shapes.silence_loops
        elif name == silence.short_pause and silence.phone:
            states[row, 0], matrix[0, -1] = first[silence.phone] + shapes.silence_states // 2, 1
        matrices.append(matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-30))
    variances, own = np.tile(variance, (total, 1)), np.arange(len(names))
    stream = GaussianStream.unmixed(means, variances, variance_floor * variance)
    context = Context("monophone", names, own.reshape(1, 1, -1, 1), silence)
    return Model(
        features.front_end, (stream,), np.ones((total, 1)), tuple(matrices), states, own, names, context
    )


def _left_to_right(states: int, skips: bool) -> np.ndarray:
    size = states + 2
    matrix = 0.7 * np.eye(size) + 0.3 * np.eye(size, k=1) + 0.05 * skips * np.eye(size, k=2)
    matrix[0], matrix[-1] = np.eye(size)[1], 0
    return matrix


def _moments(features: FeatureSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The global mean and variance, and the mean at the utterances' edges."""
    if not features.utterances:
        raise WfstAsrError("there is no speech to train on")
    sample = features.utterances[:: -(-len(features.utterances) // _SAMPLED_UTTERANCES)]
    frames, (sums, squares, edges) = 0, np.zeros((3, features.front_end.dimension))
    for utterance in sample:
        vectors = features.load(utterance).astype(np.float64)
        frames += len(vectors)
        sums += vectors.sum(axis=0)
        squares += np.einsum("td,td->d", vectors, vectors)
        edges += vectors[:_EDGE_FRAMES].mean(axis=0) + vectors[-_EDGE_FRAMES:].mean(axis=0)
    mean = sums / frames
    return mean, np.maximum(squares / frames - mean**2, 100 * LEAST_VARIANCE), edges / (2 * len(sample))
