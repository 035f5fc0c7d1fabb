"""The objective of lattice-free MMI and its gradient, for a batch of 64 chunks.

The objective is the log total of the paths through a chunk's own phones (the numerator), less that of all
paths through the phone LM (the denominator). Its derivative by a state's score at a frame is the state's
occupancy in the numerator less its occupancy in the denominator.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.training.network.forward_backward import FrameGraph, forward_backward
from wfst_asr.training.network.graphs import numerator_graph

TOLERANCE = 2
"""How many frames the numerator lets a phone's boundary move from where it was aligned."""

_SCORE_RANGE = 30.0


class ChunkSupervision(NamedTuple):
    """The phones in and around each chunk. The last axis of each array is the chunk."""

    states: np.ndarray
    """(phones, 2, 64) the tied states of each phone."""
    starts: np.ndarray
    """(phones + 1, 64) the aligned first frame of each, counted from the start of the chunk."""
    probabilities: np.ndarray
    """(phones, 64) those of the phone LM."""

    @staticmethod
    def phone_count(frames: int) -> int:
        """The most phones that can reach into a chunk of so many frames."""
        return frames + 2 * TOLERANCE

    def weights(self, frames: int) -> np.ndarray:
        """(frames, phones x 2, 64) what multiplies each state's likelihood: 0 where it may not be."""
        frame = np.arange(frames, dtype=self.starts.dtype)[:, None, None]
        late = frame - self.starts[:-1]
        entering = (np.abs(late) <= TOLERANCE) * self.probabilities
        staying = (late > -TOLERANCE) & (frame < self.starts[1:] + TOLERANCE)
        return np.stack([entering, staying], axis=2).reshape(frames, -1, WIDTH)


class Objective(NamedTuple):
    value: float
    """Summed over the frames."""
    gradient: np.ndarray
    """(frames, states, 64)"""
    occupancies: np.ndarray
    """The numerator's, which are the targets of the cross-entropy regulariser."""


class LatticeFreeMmi:
    def __init__(self, denominator: FrameGraph, frames: int) -> None:
        self._denominator = denominator
        self._numerator = numerator_graph(ChunkSupervision.phone_count(frames))

    def __call__(self, scores: np.ndarray, supervision: ChunkSupervision) -> Objective:
        """The objective of (frames, states, 64) scores. A chunk whose totals underflow counts for nothing."""
        frames = len(scores)
        likelihoods = scores - scores.max(axis=1, keepdims=True)
        np.exp(np.maximum(likelihoods, -_SCORE_RANGE, out=likelihoods), out=likelihoods)
        competing, gradient = forward_backward(self._denominator, likelihoods)

        # Where each of the numerator's states lies among a frame's (states, 64) likelihoods.
        places = supervision.states.reshape(-1, WIDTH) * WIDTH + np.arange(WIDTH)
        gathered = likelihoods.reshape(frames, -1).take(places, axis=1) * supervision.weights(frames)
        correct, by_place = forward_backward(self._numerator, gathered)
        sound = np.isfinite(correct - competing + by_place.sum(axis=(0, 1)))
        by_place[:, :, ~sound] = gradient[:, :, ~sound] = 0

        occupancies = np.zeros_like(gradient)
        _add_at(occupancies.reshape(frames, -1), places.ravel(), by_place.reshape(frames, -1))
        np.subtract(occupancies, gradient, out=gradient)
        return Objective(float((correct - competing)[sound].sum()), gradient, occupancies)


@hot
def _add_at(totals: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    for frame in range(len(totals)):
        for index in range(len(places)):
            totals[frame, places[index]] += values[frame, index]
