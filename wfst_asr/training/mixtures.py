"""Growing mixtures by splitting their heaviest components."""

from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.statistics.accumulator import Statistics
from wfst_asr.training.options import Schedule

_STEP = 0.2
"""How many standard deviations the halves of a split Gaussian move, each its own way."""


def split_mixtures(
    model: Model,
    statistics: Statistics,
    gaussians: int,
    *,
    power: float = 0.25,
    min_count: float = Schedule.min_count,
) -> Model:
    """Grow each stream toward `gaussians` in all, at most doubling any mixture.

    A state's share follows its occupancy to the `power`, and no Gaussian is left with fewer than
    `min_count` frames. A shared variance stays shared. Tied mixtures are left as they are.
    """
    streams = []
    for stream, sums in zip(model.streams, statistics.streams, strict=True):
        states, counts = stream.component_states(), sums.component_counts
        # The k-th heaviest component of a state would be its (size + k)-th Gaussian's parent.
        order = np.lexsort((-counts, states))
        size_after = np.diff(stream.offsets)[states] + np.arange(len(states)) - stream.offsets[states] + 1
        claim = np.bincount(states, counts)[states] ** power / size_after
        own = np.bincount(stream.gaussians)[stream.gaussians] == 1
        able = np.flatnonzero((counts[order] >= 2 * min_count) & own[order])
        wanted = max(gaussians - stream.gaussian_count, 0)
        streams.append(
            split_components(stream, order[able[np.argsort(-claim[able], kind="stable")[:wanted]]])
        )
    same = all(new is old for new, old in zip(streams, model.streams, strict=True))
    return model if same else replace(model, streams=tuple(streams), macros={})


def split_components(stream: GaussianStream, components: np.ndarray) -> GaussianStream:
    """Replace each of these components, whose Gaussians no other one uses, by two."""
    if not len(components):
        return stream
    parents, added = stream.gaussians[components], np.arange(len(components))
    signs = np.random.default_rng(stream.gaussian_count).choice([-1.0, 1.0], (len(parents), stream.dimension))
    step = _STEP * signs * np.sqrt(stream.variances[stream.variance_of[parents]])
    centres = stream.means[stream.mean_of[parents]]
    means = stream.means.copy()
    movable = np.bincount(stream.mean_of)[stream.mean_of[parents]] == 1
    means[stream.mean_of[parents[movable]]] -= step[movable]
    variance_of = stream.variance_of[parents]
    untied = np.bincount(stream.variance_of)[variance_of] == 1
    variances = np.concatenate([stream.variances, stream.variances[variance_of[untied]]])
    variance_of[untied] = len(stream.variances) + np.arange(untied.sum())
    weights = stream.weights.copy()
    weights[components] /= 2
    states = stream.component_states()
    states = np.append(states, states[components])
    order = np.argsort(states, kind="stable")
    return replace(
        stream,
        means=np.concatenate([means, centres + step]),
        variances=variances,
        mean_of=np.append(stream.mean_of, len(means) + added),
        variance_of=np.append(stream.variance_of, variance_of),
        space_of=np.append(stream.space_of, stream.space_of[parents]),
        offsets=np.append(0, np.cumsum(np.bincount(states))),
        gaussians=np.append(stream.gaussians, stream.gaussian_count + added)[order],
        weights=np.append(weights, weights[components])[order],
    )
