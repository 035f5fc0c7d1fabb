import gzip
import math
import random
from collections import Counter

import numpy as np
import pytest

from tests.language.lm_reference import ngrams_of, probability, random_sentences, worst_sum
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.language.lexicon.word_lists import read_vocabulary
from wfst_asr.language.ngram.estimation import perplexity, train_lm
from wfst_asr.language.ngram.text import read_sentences

METHODS = ["kneser-ney", "witten-bell", "katz"]
WORDS = [f"w{number}" for number in range(40)]


def count(sentences, order):
    marked = [("<s>", *sentence, "</s>") for sentence in sentences]
    return Counter(
        s[at : at + n] for s in marked for n in range(1, order + 1) for at in range(len(s) - n + 1)
    )


def interpolated(counts, words, history, word, share):
    """P(word | history), where `share(count, counts after the history, length)` is a count's own part."""
    lower = interpolated(counts, words, history[1:], word, share) if history else 1 / len(words)
    seen = {other: counts[(*history, other)] for other in words if counts[(*history, other)]}
    own = {other: share(c, seen.values(), len(history) + 1) for other, c in seen.items()}
    return own.get(word, 0) + (1 - sum(own.values())) * lower


def assert_interpolates(model, counts, share):
    ngrams, words = ngrams_of(model), [word for word in model.words if word != "<s>"]
    assert set(ngrams) == {*counts, ("<unk>",)}
    for *history, _ in random.Random(0).sample(sorted(ngrams), 60):
        for word in ["</s>", "<unk>", *words[2::7]]:
            expected = interpolated(counts, words, tuple(history), word, share)
            assert probability(ngrams, tuple(history), word) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("order", [1, 2, 3, 6])
def test_witten_bell_follows_its_formula(order):
    sentences = random_sentences(order, 200, WORDS + [f"x{number}" for number in range(40)])
    model = train_lm(sentences, order=order, smoothing="witten-bell")
    assert_interpolates(model, count(sentences, order), lambda c, seen, _: c / (sum(seen) + len(seen)))


def test_kneser_ney_follows_its_formula():
    sentences = random_sentences(0, 500, [f"w{number}" for number in range(400)])
    counts = count(sentences, 3)
    for suffix, before in Counter(words[1:] for words in counts if len(words) > 1).items():
        counts[suffix] = before
    spectra = {n: Counter(c for words, c in counts.items() if len(words) == n) for n in (1, 2, 3)}

    def share(c, seen, length):
        n, k = spectra[length], min(c, 3)
        return (c - k + (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k]) / sum(seen)

    assert_interpolates(train_lm(sentences, order=3), counts, share)


def test_katz_follows_its_formula():
    sentences = random_sentences(0, 5000, [f"w{number}" for number in range(400)])
    counts = count(sentences, 2)
    n = Counter(c for words, c in counts.items() if len(words) == 2)
    common = 6 * n[6] / n[1]
    for words, (score, _) in ngrams_of(train_lm(sentences, order=2, smoothing="katz")).items():
        if len(words) == 2:
            c = counts[words]
            ratio = 1 if c > 5 else ((c + 1) * n[c + 1] / n[c] / c - common) / (1 - common)
            assert 10**score == pytest.approx(ratio * c / counts[words[:1]], rel=1e-5)


@pytest.mark.parametrize("smoothing", METHODS)
@pytest.mark.parametrize(
    ("sentences", "options"),
    [
        (["a"], {"order": 6}),
        (["a a a a"] * 20, {"order": 3}),
        (["a <unk>", "a a", "a"], {"order": 2}),
        (random_sentences(0, 60), {"order": 5}),
        (random_sentences(1, 80, WORDS), {"cutoffs": [1, 2, 0]}),
        (random_sentences(2, 80, WORDS), {"cutoffs": [0, 999]}),
        (random_sentences(3, 80, WORDS), {"vocabulary": [*WORDS[:9], "unseen"]}),
        (random_sentences(4, 80, WORDS), {"vocabulary_size": 5, "model_unknown": True}),
    ],
)
def test_every_history_sums_to_one(smoothing, sentences, options):
    model = train_lm(sentences, smoothing=smoothing, **options)
    assert worst_sum(model.from_tree(model.to_tree())) < 1e-5


def test_cutoffs_and_vocabulary_choose_the_ngrams():
    sentences = random_sentences(0, 200, WORDS)
    model = train_lm(sentences, cutoffs=[0, 1], vocabulary_size=3)
    assert set(model.words) == {"<s>", "</s>", "<unk>", *WORDS[:3]}
    expected = {words for words, c in count(sentences, 3).items() if c > 1 and set(words) <= set(model.words)}
    assert set(ngrams_of(model)) == {*expected, ("<unk>",)}
    assert ("w0", "<unk>") in ngrams_of(train_lm(sentences, vocabulary_size=3, model_unknown=True))


def test_text_as_people_save_it(tmp_path):
    messy = '\ufeff<s> "Don’t\tgo," </s>\r\n\r\n -- \r\nwell—go!'
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(messy.encode()))
    clean = ngrams_of(train_lm(["DON'T GO", ["WELL", "GO"]]))
    assert ngrams_of(train_lm(tmp_path / "a.txt.gz", case="upper")) == clean
    assert ngrams_of(train_lm([str(tmp_path / "a.txt.gz")], vocabulary=["GO", "DON'T", "WELL"])) == clean


def test_random_bytes_read_or_raise_our_error(tmp_path):
    rng = random.Random(0)
    for _ in range(200):
        pieces = rng.choices([b"a", b" ", b"\n", b"\r", b"\0", b"\xc3", b"\xa9", b"<s>", b"--", b"."], k=8)
        (tmp_path / "text").write_bytes(b"".join(pieces))
        try:
            assert read_sentences(tmp_path / "text").ids[-1] == -1
        except InputError as error:
            assert any(cause in error.cause for cause in ("UTF-8", "no words", "binary"))


@pytest.mark.parametrize(
    "text", ["A\n'EM\n", "A 'EM", "## list\nA AH\nA(2) EY\n\\'EM AH M", "<eps> 0\nA 1\n'EM 2"]
)
def test_vocabulary_files(tmp_path, text):
    (tmp_path / "words").write_text(text)
    assert read_vocabulary(tmp_path / "words") == ["A", "'EM"]


@pytest.mark.parametrize(
    "text", ['["ada lovelace", "alan"]', "ada lovelace\nalan\n", "ada lovelace\nalan lovelace"]
)
def test_a_list_of_phrases_gives_all_its_words(tmp_path, text):
    (tmp_path / "words").write_text(text)
    assert read_vocabulary(tmp_path / "words") == ["ada", "lovelace", "alan"]


@pytest.mark.parametrize("reader", [read_vocabulary, read_sentences])
@pytest.mark.parametrize(
    "text", ["utt1 go left\nutt2 stop\n", "1\n00:00:01,000 --> 00:00:02,000\ngo\n", "a 1 0.5 0.25 go\n"]
)
def test_other_formats_are_not_taken_for_words(tmp_path, reader, text):
    (tmp_path / "text").write_text(text)
    with pytest.raises(InputError, match="seems to be"):
        reader(tmp_path / "text")


def test_perplexity_leaves_unknown_words_out():
    model = train_lm(["a b", "b a c"])
    result = perplexity(model, ["A new b", "c"])
    scores = np.delete([*model.word_scores(["a", "new", "b"]), *model.word_scores(["c"])], 1)
    assert result == pytest.approx((math.exp(-scores.mean()), scores.sum(), 2, 4, 1))


@pytest.mark.parametrize(
    "options",
    [{"order": 0}, {"order": 99}, {"smoothing": "none"}, {"cutoffs": [0] * 4}, {"vocabulary": ["other"]}],
)
def test_bad_options(options):
    with pytest.raises(WfstAsrError):
        train_lm(["a b"], **options)
