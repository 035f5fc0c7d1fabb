"""A model's Gaussians in the form that the scoring kernels read."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.scores import LOG_ZERO, Mixtures


def pack(streams: tuple[GaussianStream, ...], stream_weights: np.ndarray, dimension: int) -> Mixtures:
    """The streams' parameters end to end, for feature vectors of this dimension."""
    terms, constants = _gaussian_terms(_Gaussians(streams))
    widest = max(stream.dimension for stream in streams)
    first_view = np.cumsum([0, *(len(stream.spaces) + 1 for stream in streams)])
    first_gaussian = np.cumsum([0, *(stream.gaussian_count for stream in streams)])
    first_component = np.cumsum([0, *(len(stream.weights) for stream in streams)])
    gaussians = np.concatenate([stream.gaussians + first_gaussian[n] for n, stream in enumerate(streams)])
    view_of = np.concatenate([stream.space_of + 1 + first_view[n] for n, stream in enumerate(streams)])
    log_jacobians = np.concatenate([_log_jacobians(stream) for stream in streams])
    with np.errstate(divide="ignore"):
        log_weights = np.log(np.concatenate([stream.weights for stream in streams]))
    return Mixtures(
        views=np.concatenate([_views(stream, widest, dimension) for stream in streams]),
        view_sizes=np.repeat([stream.dimension for stream in streams], np.diff(first_view)).astype(np.int32),
        view_of=view_of.astype(np.int32),
        terms=terms,
        constants=(constants + log_jacobians[view_of]).astype(np.float32),
        offsets=np.array([stream.offsets + first_component[n] for n, stream in enumerate(streams)], np.int32),
        gaussians=gaussians.astype(np.int32),
        log_weights=np.maximum(log_weights, np.float32(LOG_ZERO)),
        stream_weights=stream_weights,
        shared=bool(len(gaussians) > 1.5 * first_gaussian[-1]),
        sole_view=int(view_of[0]) if (view_of == view_of[0]).all() else -1,
    )


def _views(stream: GaussianStream, widest: int, dimension: int) -> np.ndarray:
    size = stream.dimension
    views = np.zeros((len(stream.spaces) + 1, widest, dimension + 1), np.float32)
    views[:, :size, [*stream.columns, dimension]] = np.concatenate([[np.eye(size, size + 1)], stream.spaces])
    return views


def _log_jacobians(stream: GaussianStream) -> np.ndarray:
    return np.append(0, np.linalg.slogdet(stream.spaces[:, :, :-1].astype(np.float64))[1])


@dataclass(unsafe_hash=True)
class _Gaussians:
    """Streams that count as equal if they hold the very same means and variances.

    A constrained transform leaves those as they are, so its speaker's model shares their packed form.
    """

    streams: tuple[GaussianStream, ...] = field(compare=False)
    arrays: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        parts = ((each.means, each.variances, each.mean_of, each.variance_of) for each in self.streams)
        self.arrays = tuple(id(array) for part in parts for array in part)


@lru_cache(maxsize=2)
def _gaussian_terms(gaussians: _Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """`Mixtures.terms`, and the constants without the Jacobians."""
    streams = gaussians.streams
    count = sum(stream.gaussian_count for stream in streams)
    widest = max(stream.dimension for stream in streams)
    terms, constants, first = np.zeros((count, widest, 2), np.float32), [], 0
    for stream in streams:
        own = terms[first : first + stream.gaussian_count, : stream.dimension]
        own[:, :, 0] = scales = np.sqrt(0.5 / stream.variances)[stream.variance_of]
        own[:, :, 1] = -scales * stream.means[stream.mean_of]
        log_volumes = np.log(2 * np.pi * stream.variances).sum(axis=1, dtype=np.float64)
        constants.append(-0.5 * log_volumes[stream.variance_of])
        first += stream.gaussian_count
    return terms, np.concatenate(constants)
