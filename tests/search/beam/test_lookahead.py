import numpy as np
import pytest

from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.search.beam.lookahead import StateLoop, Window, look_ahead


def random_loop(rng, states, phones):
    """The loop, and the cost in phones of each move from state to state."""
    within, leaving = rng.random((states, states)) < 0.05, rng.random((states, phones + 1)) < 0.2
    entering = rng.random((phones, states)) < 0.1
    edges = np.zeros((states + phones + 1,) * 2, bool)
    edges[:states] = np.hstack([within, leaving])
    edges[states:-1, :states], edges[-1, states:-1] = entering, True
    loop = StateLoop(np.append(0, edges.sum(axis=1).cumsum()), edges.nonzero()[1].astype(np.int32), states, 8)
    by_junction = (leaving[:, :-1] | leaving[:, -1:]) @ entering
    return loop, np.where(within | np.eye(states, dtype=bool), 0, np.where(by_junction, 1, np.inf))


@pytest.mark.parametrize("states", [1, 31, 32, 70])
@pytest.mark.parametrize("weight", [0.0, 0.5])
@pytest.mark.parametrize("stride", [1, 3])
def test_look_ahead_is_the_best_score_of_the_next_frames(states, weight, stride):
    rng = np.random.default_rng(states)
    loop, phones = random_loop(rng, states, 4)
    window = Window.of(loop)
    window.scores[:] = scores = -rng.integers(0, 40, window.scores.shape)
    look_ahead(loop, window, weight, 3.0, WIDTH, stride)
    by_frame = np.repeat(scores, stride, axis=1)[:, stride // 2 :]
    for frame in range(WIDTH):
        best = np.zeros(states)
        for later in range(stride * frame + loop.horizon, stride * frame, -1):
            best = (by_frame[:, later] + best - 3 * phones).max(axis=1)
        assert window.costs[frame, :states].T.tolist() == [list(-scores[:, frame]), list(-weight * best)]
