"""The accumulator and the update, for every kind of tying."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from tests.acoustic.gaussian.test_scoring import KINDS, component_scores, state_scores
from tests.graph.cases import DIMENSION, STATES, random_model
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.accumulator import accumulate
from wfst_asr.training.maximum_likelihood import EVERYTHING, update
from wfst_asr.training.mixtures import split_mixtures


def evidence(model, frames=400, states=STATES):
    """Features, and occupancies that give each frame to two random states."""
    rng = np.random.default_rng(0)
    chosen, share = rng.integers(states, size=(frames, 2)), rng.random((frames, 1))
    features = (rng.normal(size=(frames, DIMENSION)) + 0.3 * chosen[:, :1] - 1).astype(np.float32)
    counts = rng.uniform(5, 50, len(model.transition_scores)) * np.isfinite(model.transition_scores)
    weights = np.hstack([share, 1 - share]).ravel().astype(np.float32)
    return features, Occupancies(np.arange(frames).repeat(2), chosen.ravel(), weights, counts)


def statistics_of(model, features, occupancies):
    return accumulate(model, Scorer(model).scores(features), occupancies)


def posteriors(stream, features, occupancies):
    """(frames, C), from scipy's densities."""
    by_state = np.zeros((len(features), STATES))
    np.add.at(by_state, occupancies[:2], occupancies.weights)
    parts = np.split(component_scores(stream, features), stream.offsets[1:-1], axis=1)
    return np.hstack([softmax(part, axis=1) for part in parts]) * by_state[:, stream.component_states()]


def seen_by(stream, gaussian, features):
    own = features[:, stream.columns]
    if stream.space_of[gaussian] < 0:
        return own
    space = stream.spaces[stream.space_of[gaussian]]
    return own @ space[:, :-1].T + space[:, -1]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_statistics_are_the_posterior_weighted_sums(kind):
    model = random_model(2, **kind)
    features, occupancies = evidence(model)
    statistics = statistics_of(model, features, occupancies)
    expected = state_scores(model, features)[occupancies[:2]] @ occupancies.weights
    assert (statistics.log_likelihood, statistics.frames) == pytest.approx(
        (expected, len(features)), rel=1e-5
    )
    for stream, sums in zip(model.streams, statistics.streams, strict=True):
        shares = posteriors(stream, features, occupancies)
        assert sums.component_counts == pytest.approx(shares.sum(axis=0), abs=0.01)
        for gaussian in range(stream.gaussian_count):
            weights, seen = (
                shares[:, stream.gaussians == gaussian].sum(axis=1),
                seen_by(stream, gaussian, features),
            )
            assert sums.sums[gaussian] == pytest.approx(weights @ seen, abs=0.03)
            assert sums.squares[gaussian] == pytest.approx(weights @ seen**2, abs=0.1)


def test_statistics_add():
    model = random_model(2, streams=2)
    features, occupancies = evidence(model)
    halves = [Occupancies(*(a[n::2] for a in occupancies[:3]), occupancies.transitions / 2) for n in (0, 1)]
    whole = statistics_of(model, features, occupancies)
    added = statistics_of(model, features, halves[0]) + statistics_of(model, features, halves[1])
    assert added.streams[1].squares == pytest.approx(whole.streams[1].squares)
    assert (added.transitions, added.frames) == (
        pytest.approx(whole.transitions),
        pytest.approx(whole.frames),
    )


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("parameter", ["means", "variances", "weights"])
def test_an_update_maximizes_the_auxiliary_function_within_the_tying(kind, parameter):
    model, rng = random_model(2, **kind), np.random.default_rng(1)
    features, occupancies = evidence(model)
    updated = update(model, statistics_of(model, features, occupancies), parameters=[parameter], min_count=0)
    for old, new in zip(model.streams, updated.streams, strict=True):
        same = [name for name, array in old.to_tree().items() if np.array_equal(array, getattr(new, name))]
        assert set(old.to_tree()) - set(same) == {parameter}
        shares, best = posteriors(old, features, occupancies), getattr(new, parameter)
        peak, step = (shares * component_scores(new, features)).sum(), 0.02 * rng.normal(size=best.shape)
        for nearby in (best * np.exp(step), best * np.exp(-step)):
            if parameter == "weights":
                nearby /= np.bincount(new.component_states(), nearby)[new.component_states()]
            assert (shares * component_scores(replace(new, **{parameter: nearby}), features)).sum() < peak


def test_transitions_become_their_shares_of_the_counts_and_keep_the_tying():
    model = random_model(0)
    features, occupancies = evidence(model)
    updated = update(model, statistics_of(model, features, occupancies))
    counts = occupancies.transitions[: model.transition_offsets[1]].reshape(model.transitions[0].shape)[:-1]
    assert updated.transitions[0][:-1] == pytest.approx(counts / counts.sum(axis=1, keepdims=True))
    occupancies.transitions[occupancies.transitions < 30] = 0
    assert update(model, statistics_of(model, features, occupancies)).tying == model.tying


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("frames", [0, 1, 200])
@pytest.mark.filterwarnings("error")
def test_starved_states_and_constant_features_keep_everything_finite(kind, frames):
    model = random_model(2, **kind)
    features, occupancies = evidence(model, frames, states=3)
    for _ in range(3):
        statistics = statistics_of(model, 0 * features, occupancies)
        model = split_mixtures(update(model, statistics, parameters=EVERYTHING), statistics, 30)
    assert all((stream.variances >= stream.variance_floor).all() for stream in model.streams)
    assert np.isfinite(Scorer(model).scores(evidence(model)[0]).matrix()).all()


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_splitting_adds_gaussians_and_hardly_changes_the_densities(kind):
    model = random_model(2, **kind)
    features, occupancies = evidence(model, 2000)
    wanted = max(stream.gaussian_count for stream in model.streams) + 2
    larger = split_mixtures(model, statistics_of(model, features, occupancies), wanted)
    assert max(stream.gaussian_count for stream in larger.streams) == (4 if kind.get("tied") else wanted)
    assert np.abs(state_scores(larger, features) - state_scores(model, features)).mean() < 0.2
    if kind.get("shared"):
        assert len(larger.streams[0].variances) == len(model.streams[0].variances)
