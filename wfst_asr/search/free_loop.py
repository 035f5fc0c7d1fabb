"""How well speech fits a model when any phone may follow any other: the yardstick for how well words fit.

This is the phone-loop filler model of keyword spotting. The loop's nodes are the model's states, and then a
few junctions that take no frame and join the ends of phones to their starts. Only the best score is needed,
so there are no back pointers, and scores are kept relative to the best so that float32 is enough.
"""

import numpy as np

from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.search.beam.lookahead import StateLoop

_BEAM = 40 / 15
"""In the units of `Defaults.unit`."""


class FreeLoop:
    """A Viterbi search over a loop of all the model's states, without words, LM or transition scores."""

    def __init__(self, loop: StateLoop, unit: float) -> None:
        self._loop, self._beam = loop, _BEAM * unit
        self._entering = np.zeros(len(loop.offsets) - 1, np.float32)

    def feed(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """(frames,) what each of these (frames, states) frames adds to the score of the best path so far."""
        gains = np.empty(len(log_likelihoods), np.float32)
        frames = np.ascontiguousarray(log_likelihoods, np.float32)
        inside = np.empty(self._loop.state_count, np.float32)
        _advance(self._loop, self._beam, frames, self._entering, inside, gains)
        return gains

    def gains(self, scores: Scores) -> np.ndarray:
        """`feed` of a whole utterance."""
        blocks = (scores.matrix(first, first + WIDTH) for first in range(0, scores.frame_count, WIDTH))
        return np.concatenate([np.zeros(0, np.float32), *map(self.feed, blocks)])


@hot
def _advance(
    loop: StateLoop,
    beam: float,
    frames: np.ndarray,
    entering: np.ndarray,
    inside: np.ndarray,
    gains: np.ndarray,
) -> None:
    """`entering` has each node's score before a frame, and `inside` each state's score with that frame."""
    states, nodes = loop.state_count, len(entering)
    for frame in range(len(frames)):
        best = np.float32(-np.inf)
        for state in range(states):
            inside[state] = entering[state] + frames[frame, state]
            best = max(best, inside[state])
        gains[frame] = best
        for node in range(nodes):
            entering[node] = inside[node] - best if node < states else -np.inf
        for turn in range(nodes):
            # The junctions are taken backwards, since the last one leads to the others.
            node = turn if turn < states else nodes - 1 - (turn - states)
            score = inside[node] - best if node < states else entering[node]
            if score > -beam:
                for edge in range(loop.offsets[node], loop.offsets[node + 1]):
                    entering[loop.following[edge]] = max(entering[loop.following[edge]], score)
