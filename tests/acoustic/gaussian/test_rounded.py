import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from tests.acoustic.gaussian.test_scoring import state_scores
from tests.graph.brute_force import best_in, lattice_totals, totals_in
from tests.graph.cases import DIMENSION, STATES, random_case, random_model, random_ngram
from tests.search.beam.test_decoder import best_of, cramped
from tests.search.beam.test_lm_difference import four_gram, on_the_fly
from wfst_asr.acoustic.rounded import Rounding
from wfst_asr.acoustic.rounded_scores import SPAN, STRIDE, RoundedScores, score_wanted
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.simd import GROUP, WIDTH
from wfst_asr.search.beam.decoder import NO_PRUNING, Beams

ROUNDED = replace(NO_PRUNING, exact_scores=False, look_ahead=1.0)


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr("wfst_asr.acoustic.rounded.FEWEST_GAUSSIANS", 0)


def speech(frames):
    return np.random.default_rng(frames).normal(size=(frames, DIMENSION))


def all_scores(model, features, rounding=None):
    """The mixtures' scores for each frame, and the outlines' for each stride."""
    scores = model.scores(features)
    rounded = (rounding or Rounding()).of(scores.mixtures)
    lazy, window = RoundedScores.of(rounded, scores), np.zeros((STATES, WIDTH + GROUP), np.float32)
    mixtures, outlines = [], []
    for frame in range(0, len(features), GROUP):
        if frame % SPAN == 0:
            lazy.load(rounded, scores, frame, window)
            outlines.append(window[:, :WIDTH].T.copy())
        lazy.wanted[:STATES] = range(STATES)
        score_wanted(lazy, frame, STATES)
        mixtures.append(lazy.table.T.copy())
    return np.vstack(mixtures)[: len(features)], np.vstack(outlines)[: len(features) // STRIDE]


def in_spaces(model, space_of):
    return replace(model, streams=(replace(model.streams[0], space_of=space_of),))


@pytest.mark.parametrize("kind", [{}, {"spaces": 2}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_rounded_scores_are_near_scipys(kind, seed):
    model, features = random_model(seed, **kind), speech(250)
    assert all_scores(model, features)[0] == pytest.approx(state_scores(model, features), abs=0.1)


def test_a_mixture_of_more_than_four_gaussians_has_them_all():
    stream = random_model(0).streams[0]
    sizes = np.arange(3, 3 + STATES)
    means = np.random.default_rng(0).normal(size=(sizes.sum(), DIMENSION))
    offsets, weights = np.append(0, sizes.cumsum()), np.repeat(1 / sizes, sizes)
    stream = stream.untied(stream.columns, means, 1 + means**2 / 4, offsets, weights, stream.variance_floor)
    model, features = replace(random_model(0), streams=(stream,)), speech(40)
    assert all_scores(model, features)[0] == pytest.approx(state_scores(model, features), abs=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_an_outline_has_its_mixtures_mean_and_variance(seed):
    model, features = random_model(seed), speech(300)
    stream, centres, expected = model.streams[0], features.reshape(-1, STRIDE, DIMENSION).mean(axis=1), []
    for first, last in itertools.pairwise(stream.offsets):
        weights, means = stream.weights[first:last], stream.means[first:last]
        variance = weights @ (stream.variances[first:last] + means**2) - (weights @ means) ** 2
        expected.append(norm.logpdf(centres, weights @ means, np.sqrt(variance)).sum(axis=1))
    assert all_scores(model, features)[1] == pytest.approx(np.transpose(expected), abs=0.05)


def test_kept_weights_serve_other_speakers_but_not_other_mixtures():
    model, features, rounding = random_model(1, spaces=2), speech(30), Rounding()
    stream = model.streams[0]
    weights = np.roll(stream.weights, 1)
    others = [in_spaces(model, 0 * stream.space_of + space) for space in (-1, 0, 1)]
    others += [model, replace(model, streams=(replace(stream, weights=weights),))]
    for other in others:
        for kept, fresh in zip(
            all_scores(other, features, rounding), all_scores(other, features), strict=True
        ):
            assert kept.tolist() == fresh.tolist()
        assert all_scores(other, features, rounding)[0] == pytest.approx(
            state_scores(other, features), abs=0.1
        )


def test_rounded_scores_of_far_features_do_not_overflow():
    corners, model = 1e6 * np.array(list(itertools.product([-1, 1], repeat=DIMENSION))), random_model(0)
    rounded = Rounding().of(model.scores(corners).mixtures)
    clipped = rounded.centres + np.sign(corners) * rounded.radii
    assert all_scores(model, corners)[0] == pytest.approx(state_scores(model, clipped), abs=0.1)


def test_only_large_plain_models_with_like_variances_are_rounded(monkeypatch):
    def is_rounded(model):
        return Rounding().of(model.scores(speech(1)).mixtures) is not None

    model = random_model(0)
    variances = model.streams[0].variances.copy()
    variances[0] = 1e-5
    narrow = replace(model, streams=(replace(model.streams[0], variances=variances),))
    assert is_rounded(model)
    assert not any(map(is_rounded, [narrow, random_model(0, streams=2), random_model(0, tied=True)]))
    monkeypatch.setattr("wfst_asr.acoustic.rounded.FEWEST_GAUSSIANS", model.gaussian_count + 1)
    assert not is_rounded(model)


@pytest.mark.parametrize("seed", range(24))
def test_scoring_only_what_tokens_reach_finds_the_shortest_path_through_all_scores(seed):
    recognizer = random_case(seed)[0]
    features = speech((13, GROUP, SPAN - 1, SPAN, SPAN + 1, 400)[seed % 6])
    if seed % 5 == 0:
        recognizer.decoder._spare.memory = cramped(recognizer)
    search = recognizer.decoder.search(recognizer.model.scores(features), ROUNDED)
    expected = best_in(recognizer.to_pynini(), all_scores(recognizer.model, features)[0])
    assert search.complete == bool(expected)
    assert not expected or best_of(search)[1] == pytest.approx(*expected.values(), abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_lattice_has_the_mixtures_scores_and_not_the_outlines(seed):
    recognizer, features = replace(random_case(7 * seed + 1)[0], beams=ROUNDED), speech(20)
    expected = totals_in(recognizer.to_pynini(), all_scores(recognizer.model, features)[0])
    lattice = recognizer.decode_features(features, lattice=True).lattice
    assert dict(lattice_totals(lattice)) == pytest.approx(expected, abs=0.01)


def test_a_pruned_search_with_a_large_lm_gives_what_exact_scores_give():
    recognizer = on_the_fly(random_case(0, language=random_ngram(3))[0], four_gram(0))
    rounded, exact = (
        replace(recognizer, beams=Beams(40, exact_scores=exact)).decode_features(speech(200)).transcript
        for exact in (False, True)
    )
    assert rounded.score != exact.score
    assert rounded.score == pytest.approx(exact.score, abs=200 * 0.02)


def test_scores_for_another_number_of_states_are_refused():
    recognizer = random_case(0)[0]
    scores = recognizer.model.scores(speech(30))
    fewer = scores.mixtures._replace(
        offsets=scores.mixtures.offsets[:, :-1].copy(), stream_weights=scores.mixtures.stream_weights[:-1]
    )
    last = fewer.offsets[0, -1]
    fewer = fewer._replace(gaussians=fewer.gaussians[:last], log_weights=fewer.log_weights[:last])
    with pytest.raises(WfstAsrError, match=f"needs scores for {STATES} states"):
        recognizer.decoder.search(scores.of(fewer, scores.features), ROUNDED)
