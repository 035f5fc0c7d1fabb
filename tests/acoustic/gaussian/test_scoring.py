from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from tests.graph.cases import DIMENSION, STATES, random_model
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.base.errors import WfstAsrError

KINDS = [{}, {"streams": 2}, {"tied": True}, {"spaces": 2}, {"shared": True}]
KINDS.append({"streams": 3, "tied": True, "spaces": 2, "shared": True})


def component_scores(stream, features):
    """(frames, C) weighted log densities. A Gaussian in the space A x + b has a full covariance in x."""
    columns = []
    for gaussian, weight in zip(stream.gaussians, stream.weights, strict=True):
        space = np.eye(stream.dimension, stream.dimension + 1)
        if stream.space_of[gaussian] >= 0:
            space = stream.spaces[stream.space_of[gaussian]].astype(float)
        inverse = np.linalg.inv(space[:, :-1])
        mean = inverse @ (stream.means[stream.mean_of[gaussian]] - space[:, -1])
        covariance = inverse * stream.variances[stream.variance_of[gaussian]] @ inverse.T
        columns.append(
            np.log(weight) + multivariate_normal(mean, covariance).logpdf(features[:, stream.columns])
        )
    return np.column_stack(columns)


def state_scores(model, features):
    total = 0
    for stream, weights in zip(model.streams, model.stream_weights.T, strict=True):
        parts = np.split(component_scores(stream, features), stream.offsets[1:-1], axis=1)
        total = total + weights * np.column_stack([logsumexp(part, axis=1) for part in parts])
    return total


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("spread", [1, 100])
def test_scores_equal_scipys(kind, spread):
    model, features = random_model(1, **kind), np.random.default_rng(0).normal(0, spread, (150, DIMENSION))
    scores, expected = Scorer(model).scores(features), state_scores(model, features)
    assert scores.matrix() == pytest.approx(expected, rel=2e-5, abs=1e-4)
    assert scores.matrix(70, 140, np.array([5, 2])) == pytest.approx(
        expected[70:140, [5, 2]], rel=2e-5, abs=1e-4
    )
    assert scores.over(features[:3]).matrix() == pytest.approx(expected[:3], rel=2e-5, abs=1e-4)


def test_a_projection_comes_first():
    rng = np.random.default_rng(0)
    projection, features = rng.normal(size=(DIMENSION, DIMENSION + 1)), rng.normal(size=(9, DIMENSION))
    model = replace(random_model(0), projection=projection)
    expected = state_scores(model, features @ projection[:, :-1].T + projection[:, -1])
    assert Scorer(model).scores(features).matrix() == pytest.approx(expected, rel=1e-4)


def test_components_of_no_weight_add_nothing():
    model = random_model(0, tied=True)
    features, stream = np.random.default_rng(0).normal(size=(9, DIMENSION)), model.streams[0]
    one = replace(model, streams=(replace(stream, weights=np.tile([0, 1, 0, 0], STATES)),))
    expected = component_scores(stream, features)[:, 1] - np.log(stream.weights[1])
    assert Scorer(one).scores(features).matrix()[:, 3] == pytest.approx(expected, rel=1e-5)


def test_no_frames_give_no_scores_and_other_sizes_are_refused():
    scorer = Scorer(random_model(0))
    assert scorer.scores(np.zeros((0, DIMENSION))).matrix().shape == (0, STATES)
    with pytest.raises(WfstAsrError, match="frames of 5 values"):
        scorer.scores(np.zeros((4, 6)))


@pytest.mark.parametrize("space", [-1, 0, 1])
def test_scores_in_one_space_for_all_gaussians_are_scipys_and_survive_a_copy(space):
    model, features = random_model(0, spaces=2), np.random.default_rng(0).normal(size=(40, DIMENSION))
    (stream,) = model.streams
    model = replace(model, streams=(replace(stream, space_of=0 * stream.space_of + space),))
    for scores in (model.scores(features), deepcopy(model.scores(features[::-1])).over(features)):
        assert scores.matrix() == pytest.approx(state_scores(model, features), abs=1e-3)
