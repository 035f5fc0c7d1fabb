"""An LM that is applied during the search, against every sentence scored by that LM."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from tests.graph.brute_force import lattice_totals, totals_in
from tests.graph.cases import WORDS, random_case, random_language, random_ngram
from tests.language.lm_reference import arpa_text, random_ngrams
from tests.search.beam.test_decoder import best_of, cramped, searched
from wfst_asr.acoustic import CtcModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.language import read_lm, train_lm
from wfst_asr.recognizer import Recognizer
from wfst_asr.search import NO_PRUNING, Beams


def four_gram(seed, words=WORDS):
    rng = np.random.default_rng([seed, 4])
    sentences = [rng.choice(words, rng.integers(1, 6)).tolist() for _ in range(30)]
    return train_lm([*sentences, list(words)], order=4, smoothing="witten-bell")


def on_the_fly(plain, lm):
    settings = {"scales": plain.scales, "beams": plain.beams}
    return Recognizer.compile(plain.model, plain.lexicon, lm, on_the_fly=True, **settings)


def exact_totals(plain, lm, frames):
    """Each sentence's best total without an LM, by pynini, plus the LM's own score for it."""
    without_lm = totals_in(plain.with_settings(lm_scale=0).to_pynini(), frames)
    return {w: total + plain.scales.lm * lm.word_scores(w).sum() for w, total in without_lm.items()}


@pytest.mark.parametrize("seed", range(16))
def test_the_search_alone_finds_the_best_sentence_and_the_lattice_has_all(seed, monkeypatch):
    monkeypatch.setattr("wfst_asr.recognizer.language.GRAPH_BIGRAMS", (0, 5, 100)[seed % 3])
    plain, frames = random_case(seed, frames=12, language=random_ngram(seed))
    recognizer = on_the_fly(plain, four_gram(seed))
    exact = exact_totals(plain, recognizer.language, frames)
    assert recognizer.graph_lm.order <= 2
    assert best_of(searched(recognizer, frames))[1] == pytest.approx(max(exact.values()), abs=5e-3)
    transcript, lattice = recognizer.decode_scores(Scores.given(frames), lattice=True)
    assert transcript.score == pytest.approx(max(exact.values()), abs=5e-3)
    assert dict(lattice_totals(lattice)) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_any_lm_can_take_the_place_of_any_other(seed, tmp_path):
    def arbitrary(seed):  # Its back-off arcs often beat its own n-grams.
        names = dict(zip("abcd", WORDS, strict=True))
        ngrams = {tuple(names.get(w, w) for w in words): row for words, row in random_ngrams(seed, 3).items()}
        (tmp_path / "lm.arpa").write_text(arpa_text(ngrams, 3))
        return read_lm(tmp_path / "lm.arpa")

    (plain, frames), lm = random_case(seed, frames=12, language=arbitrary(seed)), arbitrary(seed + 100)
    best = max(exact_totals(plain, lm, frames).values())
    for recognizer in (plain.with_lm(lm), on_the_fly(plain, lm)):
        assert recognizer.decode_scores(Scores.given(frames)).transcript.score == pytest.approx(
            best, abs=5e-3
        )


@pytest.mark.parametrize("seed", range(4))
def test_long_speech_in_pieces_and_cramped_memory_gives_what_the_compiled_lm_gives(seed):
    plain, frames = random_case(seed, frames=200, language=four_gram(seed))
    recognizer = on_the_fly(plain, plain.language)
    expected = plain.with_settings(lattice=8).decode_scores(Scores.given(frames)).transcript.score
    beams = Beams(80, max_active=10**6, lattice=2)
    for options in ({"pieces": [7, 90]}, {"memory": cramped(recognizer), "lattice": True}):
        assert best_of(searched(recognizer, frames, beams, **options))[1] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("units", [("<pad>", "|", "a", "b"), ("▁a", "▁b", "a", "▁aa", "<blk>")])
def test_a_ctc_network_gives_what_the_compiled_lm_gives(units):
    model, lm = CtcModel.of_units(units, 0.02), four_gram(0, ("a", "b", "aa", "ba"))
    beams = replace(NO_PRUNING, lattice=6)
    whole, applied = (
        Recognizer.compile(model, None, lm, beams=beams, on_the_fly=each) for each in (False, True)
    )
    for seed in range(5):
        scores = model.scores(
            log_softmax(3 * np.random.default_rng(seed).normal(size=(25, len(units))), axis=1)
        )
        expected, found = (each.decode_scores(scores).transcript for each in (whole, applied))
        assert (found.words, found.score) == (expected.words, pytest.approx(expected.score, abs=5e-3))


def test_a_large_lm_is_applied_on_the_fly_by_default_and_stored_so(monkeypatch, tmp_path):
    assert random_case(0, language=four_gram(0)).recognizer.graph_lm is None
    monkeypatch.setattr("wfst_asr.recognizer.language.MAX_COMPILED_NGRAMS", 20)
    recognizer, frames = random_case(0, frames=30, language=four_gram(0))
    recognizer.save(tmp_path / "recognizer")
    loaded = Recognizer.load(tmp_path / "recognizer")
    assert (loaded.graph_lm.order, loaded.language.order) == (2, 4)
    assert loaded.decode_scores(Scores.given(frames)) == recognizer.decode_scores(Scores.given(frames))


def test_only_the_words_of_both_lms_are_recognized(caplog):
    plain, frames = random_case(0, frames=100, language=random_ngram(0))
    recognizer = plain.with_lm(four_gram(0, ("W", "X", "NEW")))
    assert "such as NEW" in caplog.text
    assert set() < set(recognizer.decode_scores(Scores.given(frames)).transcript.words) <= {"W", "X"}
    with pytest.raises(WfstAsrError, match="none of"):
        plain.with_lm(four_gram(0, ("w", "x")))


def test_a_grammar_is_not_applied_on_the_fly():
    plain = random_case(0, language=random_language(0)).recognizer
    with pytest.raises(WfstAsrError, match="n-gram"):
        plain.with_lm(four_gram(0))
    with pytest.raises(WfstAsrError, match="n-gram"):
        on_the_fly(plain, plain.language)
