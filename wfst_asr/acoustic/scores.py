"""The log likelihoods that a search reads: a given matrix, or Gaussian mixtures that are scored on demand.

Mixtures are scored for a block of 16 frames at a time, and a state only when it is first asked for in
that block. Each vector lane holds one frame, so the sum over dimensions and the log-sum over a mixture
need no work across lanes, and any subset of the states costs only its share. What has been computed
carries the stamp of its block, so loading another block clears nothing.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels import simd
from wfst_asr.base.kernels.jit import hot, inline, unsigned
from wfst_asr.base.kernels.simd import GROUP

LOG_ZERO = -1e10


class Mixtures(NamedTuple):
    """All streams' parameters, packed for the kernels. A view is one stream in one of its spaces."""

    views: np.ndarray
    """(views, widest stream, D + 1) the affine map from the features to each view."""
    view_sizes: np.ndarray
    view_of: np.ndarray
    """(G,)"""
    terms: np.ndarray
    """(G, widest stream, 2): a log density is its constant less the sum of (x terms[0] + terms[1])^2."""
    constants: np.ndarray
    offsets: np.ndarray
    """(streams, S + 1) each state's components."""
    gaussians: np.ndarray
    log_weights: np.ndarray
    stream_weights: np.ndarray
    shared: bool
    """Whether states share Gaussians, so that densities are worth keeping."""
    sole_view: int
    """The view that all the Gaussians have, as with one stream and at most a global transform; or -1."""


class Scores(NamedTuple):
    """The log likelihoods of one utterance, which kernels read with `score_at`. Not for two threads.

    Make one with a model's `scores`, or from any matrix with `Scores.given`.
    """

    mixtures: Mixtures
    features: np.ndarray
    """(frames, D), or the (frames, S) log likelihoods themselves if there are no Gaussians."""
    inputs: np.ndarray
    """The features in the sole view, if there is one, and otherwise as they are."""
    block: np.ndarray
    """The number of the loaded block of frames, and a stamp that changes with every load."""
    frames: np.ndarray
    """(D, GROUP) the loaded inputs. With a sole view, this is its part of `viewed`."""
    viewed: np.ndarray
    view_stamps: np.ndarray
    densities: np.ndarray
    density_stamps: np.ndarray
    components: np.ndarray
    """(largest mixture, GROUP) the weighted log densities of the mixture that was scored last."""
    table: np.ndarray
    """(S, GROUP)"""
    state_stamps: np.ndarray

    @classmethod
    def of(cls, mixtures: Mixtures, features: np.ndarray) -> Scores:
        """The scores that these Gaussians give to (frames, D) features."""
        views, states = len(mixtures.views), len(mixtures.stream_weights)
        kept = len(mixtures.constants) if mixtures.shared else 0
        largest = (mixtures.offsets[:, 1:] - mixtures.offsets[:, :-1]).max(initial=0)
        viewed, sole = simd.aligned_zeros(views, mixtures.views.shape[1], GROUP), mixtures.sole_view
        return cls(
            mixtures,
            *_features_and_inputs(mixtures, features),
            block=np.array([-1, 0]),
            frames=viewed[sole] if sole >= 0 else simd.aligned_zeros(features.shape[1], GROUP),
            viewed=viewed,
            view_stamps=np.zeros(views, np.int64),
            densities=simd.aligned_zeros(kept, GROUP),
            density_stamps=np.zeros(kept, np.int64),
            components=simd.aligned_zeros(largest, GROUP),
            table=simd.aligned_zeros(states, GROUP),
            state_stamps=np.zeros(states, np.int64),
        )

    @classmethod
    def given(cls, log_likelihoods: np.ndarray) -> Scores:
        """Wrap a (frames, states) matrix, such as a neural network's output. It may share its memory."""
        matrix = np.asarray(log_likelihoods, np.float32)
        if matrix.ndim != 2 or not matrix.max(initial=0) < np.inf:
            raise WfstAsrError("log likelihoods must be a (frames, states) matrix without NaN")
        # The matrix is copied only to floor it, or if it is read-only, which the kernels' types don't allow.
        if not (matrix.min(initial=0) >= LOG_ZERO and matrix.flags.writeable):
            matrix = np.maximum(matrix, LOG_ZERO)
        return cls.of(_no_mixtures(matrix.shape[1]), matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy gets new working memory, since parts of that are views of others."""
        return Scores.of, (self.mixtures, self.features)

    @property
    def frame_count(self) -> int:
        return len(self.features)

    @property
    def state_count(self) -> int:
        return len(self.table)

    def over(self, features: np.ndarray) -> Scores:
        """The same model's scores for other features. It takes over the working memory of these."""
        self.block[0] = -1
        features, inputs = _features_and_inputs(self.mixtures, features)
        return self._replace(features=features, inputs=inputs)

    def matrix(self, first: int = 0, last: int | None = None, states: np.ndarray | None = None) -> np.ndarray:
        """The (frames, states) log likelihoods of frames `first:last`, for all states or those listed."""
        first, last, _ = slice(first, last).indices(self.frame_count)
        if not len(self.mixtures.offsets):
            return self.features[first:last].copy() if states is None else self.features[first:last, states]
        wanted = np.arange(self.state_count, dtype=np.int32)[slice(None) if states is None else states]
        count = max(last - first, 0)
        by_state = simd.aligned_empty(len(wanted), -(-count // GROUP) * GROUP)
        _fill_matrix(self, first, wanted, by_state)
        return by_state[:, :count].T


def _features_and_inputs(mixtures: Mixtures, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    features = np.ascontiguousarray(features, np.float32)
    if mixtures.sole_view < 0:
        return features, features
    view = mixtures.views[mixtures.sole_view]
    if np.array_equal(view, np.eye(features.shape[1], features.shape[1] + 1)):
        return features, features
    inputs = features @ view[:, :-1].T
    inputs += view[:, -1]
    return features, inputs


@lru_cache(maxsize=4)
def _no_mixtures(states: int) -> Mixtures:
    cube, row, none = np.zeros((0, 0, 0), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int32)
    offsets, weights = np.zeros((0, states + 1), np.int32), np.zeros((states, 0), np.float32)
    return Mixtures(cube, none, none, cube, row, offsets, none, row, weights, False, -1)


@inline
def score_at(scores: Scores, frame: int, state: int) -> float:
    """One log likelihood. Cheap as long as successive calls stay within a block of GROUP frames."""
    return loaded_score(scores, load_block(scores, frame), state)


@inline
def load_block(scores: Scores, frame: int) -> int:
    """See that a frame's block is loaded, and give its lane."""
    if scores.block[0] != frame // GROUP:
        load_run(scores, frame - frame % GROUP)
        scores.block[0] = frame // GROUP
    return frame % GROUP


@inline
def loaded_score(scores: Scores, lane: int, state: int) -> float:
    if scores.state_stamps[state] != scores.block[1]:
        _score_state(scores, np.int64(state))  # type: ignore[arg-type]
    return scores.table[state, np.uint64(lane)]


@inline
def load_frame(scores: Scores, lane: int, frame: int) -> None:
    """Put a frame in a lane, and forget what was computed for the frames loaded before."""
    for column in range(scores.inputs.shape[1]):
        scores.frames[column, unsigned(lane)] = scores.inputs[unsigned(frame), column]
    scores.block[0] = -1
    scores.block[1] += 1


@inline
def score_mixture(scores: Scores, stream: int, state: int, out: np.ndarray, index: int) -> None:
    """Add a mixture's log likelihoods of the loaded frames, times its stream weight, to `out` at `index`.

    Leaves each component's posterior probabilities in `scores.components`.
    """
    mixtures = scores.mixtures
    first, last = mixtures.offsets[stream, state], mixtures.offsets[stream, state + 1]
    for component in range(first, last):  # A model is larger than the nearer caches.
        simd.prefetch_row(mixtures.terms, mixtures.gaussians[component])
    peak = simd.repeat_in_group(-np.inf)
    for component in range(first, last):
        weighted = _density(scores, mixtures.gaussians[component]) + mixtures.log_weights[component]
        simd.store(scores.components, (component - first) * GROUP, weighted)
        peak = simd.maximum(peak, weighted)
    total = simd.repeat_in_group(0.0)
    for row in range(last - first):
        share = simd.exp(simd.load_group(scores.components, row * GROUP) - peak)
        simd.store(scores.components, row * GROUP, share)
        total = total + share
    inverse = 1.0 / total
    for row in range(last - first):
        simd.store(scores.components, row * GROUP, simd.load_group(scores.components, row * GROUP) * inverse)
    weighted = (peak + simd.log(total)) * mixtures.stream_weights[state, stream]
    simd.store(out, index, simd.load_group(out, index) + weighted)


@inline
def _density(scores: Scores, gaussian: int) -> simd.Lanes:
    mixtures = scores.mixtures
    if mixtures.shared and scores.density_stamps[gaussian] == scores.block[1]:
        return simd.load_group(scores.densities, gaussian * GROUP)
    view = mixtures.view_of[gaussian]
    if scores.view_stamps[view] != scores.block[1]:
        project(scores, view)
    frames, terms, size = scores.viewed[view], mixtures.terms[gaussian], mixtures.view_sizes[view]
    # With two sums, a product need not wait for the one before it.
    even, odd = simd.repeat_in_group(mixtures.constants[gaussian]), simd.repeat_in_group(0.0)
    for pair in range(size >> 1):
        even, odd = even - _square(frames, terms, 2 * pair), odd - _square(frames, terms, 2 * pair + 1)
    density = even + odd - _square(frames, terms, size - 1) if size & 1 else even + odd
    if mixtures.shared:
        simd.store(scores.densities, gaussian * GROUP, density)
        scores.density_stamps[gaussian] = scores.block[1]
    return density


@inline
def _square(frames: np.ndarray, terms: np.ndarray, row: int) -> simd.Lanes:
    deviation = simd.load_group(frames, row * GROUP) * terms.flat[2 * row] + terms.flat[2 * row + 1]
    return deviation * deviation


@inline
def project(scores: Scores, view: int) -> None:
    """Put a view of the loaded frames in `scores.viewed`."""
    matrix = scores.mixtures.views[view]
    columns = len(scores.frames)
    for row in range(0 if view == scores.mixtures.sole_view else scores.mixtures.view_sizes[view]):
        value = simd.repeat_in_group(matrix[row, columns])
        for column in range(columns):
            value = value + simd.load_group(scores.frames, column * GROUP) * matrix[row, column]
        simd.store(scores.viewed, (view * len(matrix) + row) * GROUP, value)
    scores.view_stamps[view] = scores.block[1]


@hot
def load_run(scores: Scores, first: int) -> None:
    """Load the frames from `first` on, as many as there are lanes. The last frame fills any spare ones."""
    for lane in range(GROUP if len(scores.features) else 0):
        load_frame(scores, lane, min(first + lane, len(scores.features) - 1))


@hot
def _score_state(scores: Scores, state: int) -> None:
    streams = len(scores.mixtures.offsets)
    simd.store(
        scores.table,
        state * GROUP,
        simd.repeat_in_group(0.0) if streams else simd.load_group(scores.frames, state * GROUP),
    )
    for stream in range(streams):
        score_mixture(scores, stream, np.int64(state), scores.table, state * GROUP)  # type: ignore[arg-type]
    scores.state_stamps[state] = scores.block[1]


@hot
def _fill_matrix(scores: Scores, first: int, states: np.ndarray, by_state: np.ndarray) -> None:
    length = by_state.shape[1]
    for offset in range(0, length, GROUP):
        load_run(scores, first + offset)
        for row in range(len(states)):
            _score_state(scores, np.int64(states[row]))  # type: ignore[arg-type]
            simd.store(by_state, row * length + offset, simd.load_group(scores.table, states[row] * GROUP))
