import random
from pathlib import Path

import numpy as np
import pytest

from tests.language.lm_reference import WORDS, arpa_text, random_ngrams, random_sentences, sentence_scores
from wfst_asr.base import storage
from wfst_asr.base.errors import InputError
from wfst_asr.language.acceptor import BACK_OFF
from wfst_asr.language.ngram.arpa import read_lm
from wfst_asr.language.ngram.estimation import train_lm
from wfst_asr.language.ngram.model import NgramModel, advance
from wfst_asr.language.ngram.rows import sort_order

CASES = [(seed, order) for seed in range(8) for order in (1, 2, 3, 5)]


def random_model(folder, seed, order):
    ngrams = random_ngrams(seed, order)
    (folder / "lm.arpa").write_text(arpa_text(ngrams, order, seed))
    return ngrams, read_lm(folder / "lm.arpa")


def failure_score(acceptor, sentence):
    """A sentence's score in G, backing off only where there is no other way."""
    fst, state, cost = acceptor.fst, acceptor.fst.start, 0.0
    for label in [*map(acceptor.words.index, sentence), None]:
        while label or np.isinf(fst.final[state]):
            arcs = {fst.ilabel[arc]: arc for arc in range(*fst.offsets[state : state + 2])}
            arc = arcs[label if label in arcs else BACK_OFF]
            state, cost = fst.target[arc], cost + fst.weight[arc]
            if label in arcs:
                break
    return -(cost + fst.final[state])


@pytest.mark.parametrize(("seed", "order"), CASES)
def test_scores_follow_the_definition_despite_missing_prefixes_and_suffixes(tmp_path, seed, order):
    ngrams, model = random_model(tmp_path, seed, order)
    for sentence in [[], *random_sentences(seed, 40)]:
        assert model.word_scores(sentence) == pytest.approx(sentence_scores(ngrams, sentence), abs=1e-5)


@pytest.mark.parametrize(("seed", "order"), CASES)
@pytest.mark.parametrize("vocabulary", [WORDS, WORDS[:2]])
def test_g_is_exact_and_has_no_idle_states(tmp_path, seed, order, vocabulary):
    ngrams, model = random_model(tmp_path, seed, order)
    acceptor = model.to_acceptor([*vocabulary, "other"])
    for sentence in random_sentences(seed, 20, vocabulary):
        assert failure_score(acceptor, sentence) == pytest.approx(
            sum(sentence_scores(ngrams, sentence)), abs=1e-4
        )
    fst = acceptor.fst
    assert sorted(acceptor.used_words()) == vocabulary
    assert (np.diff(fst.sources() * 100 + fst.ilabel) > 0).all()
    busy = {*fst.sources()[fst.ilabel != BACK_OFF], *np.flatnonzero(np.isfinite(fst.final)), fst.start}
    assert len(busy) == fst.state_count == fst.to_pynini().connect().num_states()


def test_histories_that_predict_alike_share_a_state():
    model = train_lm(["a b c", "d b", "a b c", "b c"], order=3, cutoffs=[0, 0, 1])

    def state_after(words):
        state = model.start_state
        for word in model.word_ids(words.split()):
            _, state = advance(model.tables, state, int(word))
        return state

    assert state_after("d b") == state_after("c b") != state_after("a b")


def test_unknown_words(tmp_path):
    _, closed = random_model(tmp_path, 0, 3)
    assert np.isinf(closed.word_scores(["a", "new", "b"])).tolist() == [False, True, False, False]
    model = train_lm(["a <unk> b"])
    assert model.word_scores(["a", "new"]).tolist() == model.word_scores("a <unk>").tolist()
    assert "<unk>" not in model.to_acceptor().words
    assert "<unk>" in model.to_acceptor(["a", "<unk>"]).used_words()


def test_a_damaged_binary_is_refused_or_still_safe(tmp_path):
    _, model = random_model(tmp_path, 1, 3)
    rng, refused = random.Random(0), 0
    for _ in range(200):
        tree = model.to_tree()
        name = rng.choice(["word", "first", "suffix"])
        tree[name] = tree[name].copy()
        tree[name][rng.randrange(len(tree[name]))] = rng.choice([-1, 0, 3, 20, 2**31 - 1])
        storage.save(tmp_path / "lm.bin", *NgramModel.file_format, tree)
        try:
            assert np.isfinite(NgramModel.load(tmp_path / "lm.bin").word_scores(WORDS * 2)).all()
        except InputError:
            refused += 1
    assert refused > 100


def test_format_1_still_opens():
    model = read_lm(Path(__file__).parents[1] / "fixtures" / "lm-1.bin")
    fresh = train_lm(["red blue", "blue red green"])
    assert model.word_scores(["red", "green"]) == pytest.approx(fresh.word_scores(["red", "green"]))


@pytest.mark.parametrize("limit", [1, 3, 2**20, 2**31 - 1])
def test_sort_order_is_lexsort(limit):
    columns = np.random.default_rng(0).choice([0, limit // 2, limit - 1], (7, 500)).astype(np.int32)
    assert sort_order(list(columns), limit).tolist() == np.lexsort(columns[::-1]).tolist()
