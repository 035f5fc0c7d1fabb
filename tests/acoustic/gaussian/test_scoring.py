import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from tests.graph.cases import DIMENSION, STATES, random_model
from wfst_asr.acoustic import rounded_scores
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.acoustic.rounded_scores import RoundedMixtures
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


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(rounded_scores, "FEWEST_GAUSSIANS", 0)


@pytest.mark.parametrize("kind", [{}, {"spaces": 2}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_rounded_scores_are_near_scipys(any_size, kind, seed):
    model, features = random_model(seed, **kind), np.random.default_rng(0).normal(size=(150, DIMENSION))
    scores = model.scores(features)
    rounded, expected = RoundedMixtures.of(scores.mixtures), state_scores(model, features)
    assert rounded.matrix(scores, 0, 999) == pytest.approx(expected, abs=0.1)
    assert rounded.matrix(scores, 70, 140) == pytest.approx(expected[70:140], abs=0.1)


def test_rounded_scores_of_far_features_do_not_overflow(any_size):
    corners = 1e6 * np.array(list(itertools.product([-1, 1], repeat=DIMENSION)))
    model = random_model(0)
    rounded = RoundedMixtures.of((scores := model.scores(corners)).mixtures)
    clipped = rounded.centres + np.sign(corners) * rounded.radii
    assert rounded.matrix(scores, 0, 999) == pytest.approx(state_scores(model, clipped), abs=0.1)


def test_only_large_plain_models_with_like_variances_are_rounded(monkeypatch):
    def is_rounded(model):
        return RoundedMixtures.of(model.scores(np.zeros((1, DIMENSION))).mixtures) is not None

    model = random_model(0)
    assert not is_rounded(model)
    monkeypatch.setattr(rounded_scores, "FEWEST_GAUSSIANS", 0)
    variances = model.streams[0].variances.copy()
    variances[0] = 1e-5
    narrow = replace(model, streams=(replace(model.streams[0], variances=variances),))
    assert is_rounded(model)
    assert not any(map(is_rounded, [narrow, random_model(0, streams=2), random_model(0, tied=True)]))
