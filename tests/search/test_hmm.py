from itertools import product

import numpy as np
import pytest

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.search.hmm import Hmm, backward, forward, most_likely_states, state_posteriors, viterbi


@pytest.mark.parametrize("seed", range(80))
def test_against_every_path(seed):
    generator = np.random.default_rng(seed)
    size, frames = generator.integers(1, 5), generator.integers(1, 6)
    initial, moves, exits = (
        generator.random(s) * (generator.random(s) < 0.7) for s in (size, (size, size), size)
    )
    exits = exits if seed % 2 else np.ones(size)
    hmm = Hmm.from_probabilities(initial, moves, exits if seed % 2 else None)
    outputs = generator.random((frames, size))
    scores = np.log(outputs)
    paths = np.array(list(product(range(size), repeat=frames)))
    chances = initial[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1) * exits[paths[:, -1]]
    chances *= outputs[np.arange(frames), paths].prod(axis=1)
    alpha, beta = forward(hmm, scores), backward(hmm, scores)
    assert np.exp([alpha.log_likelihood, beta.log_likelihood]) == pytest.approx(chances.sum(), rel=1e-9)
    if not chances.any():
        for algorithm in (viterbi, state_posteriors):
            with pytest.raises(WfstAsrError, match="no path"):
                algorithm(hmm, scores)
        return
    joint = np.array([np.bincount(column, chances, size) for column in paths.T])
    assert np.exp(alpha.values + beta.values) == pytest.approx(joint, rel=1e-9)
    assert state_posteriors(hmm, scores) == pytest.approx(joint / chances.sum())
    assert np.array_equal(most_likely_states(hmm, scores), joint.argmax(axis=1))
    best = viterbi(hmm, scores)
    assert np.array_equal(best.states, paths[chances.argmax()])
    assert best.log_likelihood == pytest.approx(np.log(chances.max()))


def test_long_input_does_not_underflow():
    hmm = Hmm.from_probabilities([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]])
    scores = np.full((20_000, 2), -1000.0)
    assert forward(hmm, scores).log_likelihood == pytest.approx(-2e7)
    assert np.allclose(state_posteriors(hmm, scores), 0.5)


@pytest.mark.parametrize("scores", [np.zeros((0, 1)), np.zeros((3, 2)), [0.0], 0.0, [[np.nan]], [[np.inf]]])
def test_bad_scores_are_refused(scores):
    with pytest.raises(WfstAsrError, match="scores must"):
        forward(Hmm([0], [[0]]), scores)
