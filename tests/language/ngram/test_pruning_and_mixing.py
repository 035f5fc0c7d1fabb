import math

import numpy as np
import pytest

from tests.language.lm_reference import (
    arpa_text,
    ngrams_of,
    probability,
    random_ngrams,
    random_sentences,
    worst_sum,
)
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.language.ngram.arpa import read_lm
from wfst_asr.language.ngram.estimation import perplexity, train_lm
from wfst_asr.language.ngram.mixing import add_words, mix_lms, tune_weights
from wfst_asr.language.ngram.normalization import history_sums
from wfst_asr.language.ngram.pruning import prune_lm, relative_entropies

WORDS = list("abcdefgh")


@pytest.fixture(scope="module")
def model():
    return train_lm(random_sentences(0, 80, WORDS), order=4)


@pytest.fixture(scope="module")
def other():
    return train_lm(random_sentences(1, 80, list("zyxabc")), order=2, smoothing="katz")


def test_relative_entropies_equal_those_of_removing_each_ngram(model):
    ngrams, losses = ngrams_of(model), relative_entropies(model)[1:]
    for words, loss in list(zip(ngrams, losses, strict=True))[len(model.words) :: 7]:
        history = words[:-1]
        before = np.array([probability(ngrams, history, word) for word in model.words])
        lower = np.array([probability(ngrams, history[1:], word) for word in model.words])
        kept = np.array([(*history, word) in ngrams and word != words[-1] for word in model.words])
        after = np.where(kept, before, lower * before[~kept].sum() / lower[~kept].sum())
        chance = math.prod(
            probability(ngrams, history[:at], history[at].replace("<s>", "</s>"))
            for at in range(len(history))
        )
        assert loss == pytest.approx(chance * (before * np.log(before / after)).sum(), rel=1e-3, abs=1e-7)


@pytest.mark.parametrize("size", [11, 12, 40, 150])
def test_pruning_to_a_size(model, size):
    pruned = prune_lm(model, size=size)
    assert sum(pruned.sizes) == size
    assert worst_sum(pruned.from_tree(pruned.to_tree())) < 1e-5
    assert ngrams_of(pruned).keys() <= ngrams_of(model).keys()


def test_higher_thresholds_prune_more(model):
    pruned = [prune_lm(model, threshold=threshold) for threshold in (0, 1e-4, 1e-3, 10)]
    sizes = [sum(each.sizes) for each in pruned]
    assert sum(model.sizes) == sizes[0] > sizes[1] > sizes[2] > sizes[3] == len(model.words)
    assert max(map(worst_sum, pruned)) < 1e-5


def test_mixed_ngrams_are_weighted_sums(model, other):
    mixed = mix_lms([model, other], [3, 1])
    parts = [(0.75, model, ngrams_of(model)), (0.25, other, ngrams_of(other))]
    assert ngrams_of(mixed).keys() == parts[0][2].keys() | parts[1][2].keys()
    for (*history, word), (score, _) in ngrams_of(mixed).items():
        expected = sum(
            share * probability(ngrams, tuple(history), word) for share, lm, ngrams in parts if word in lm
        )
        assert 10**score == pytest.approx(expected, rel=1e-4)
    assert worst_sum(mixed) < 1e-5


def test_tuned_weights_find_the_share_of_each_source():
    sources = [list("abcd"), list("wxyz")]
    models = [train_lm(random_sentences(0, 200, words), order=2) for words in sources]
    text = random_sentences(1, 400, sources[0]) + random_sentences(2, 100, sources[1])
    weights = tune_weights(models, text)
    assert weights == pytest.approx([0.8, 0.2], abs=0.03)
    assert (
        perplexity(mix_lms(models, weights), text).perplexity < perplexity(mix_lms(models), text).perplexity
    )


@pytest.mark.parametrize("order", [1, 3])
def test_added_words(order):
    model = train_lm(random_sentences(0, 80, WORDS), order=order)
    larger = add_words(model, {"new": 0.01, "a": 0.5, "newer": 0.02})
    assert larger.words == (*model.words, "new", "newer")
    assert probability(ngrams_of(larger), (), "new") == pytest.approx(0.01)
    assert probability(ngrams_of(larger), (), "a") == pytest.approx(
        0.97 * probability(ngrams_of(model), (), "a")
    )
    assert worst_sum(larger.from_tree(larger.to_tree())) < 1e-5
    assert "new" in add_words(model, ["new"]).to_acceptor().used_words()


@pytest.mark.parametrize("seed", range(4))
def test_models_that_did_not_sum_to_one_come_out_normalised(tmp_path, other, seed):
    (tmp_path / "lm.arpa").write_text(arpa_text(random_ngrams(seed, 4), 4))
    model = read_lm(tmp_path / "lm.arpa")
    assert np.abs(history_sums(model) - 1).max() == pytest.approx(worst_sum(model), rel=1e-4)
    for result in (prune_lm(model, size=30), mix_lms([model, other]), add_words(model, ["new"])):
        assert worst_sum(result) < 1e-4


def test_bad_options(model):
    for job in (
        lambda: prune_lm(model),
        lambda: prune_lm(model, size=3),
        lambda: mix_lms([model, model], [1]),
        lambda: mix_lms([model, model], [2, -1]),
        lambda: add_words(model, {"new": 1}),
    ):
        with pytest.raises(WfstAsrError):
            job()
