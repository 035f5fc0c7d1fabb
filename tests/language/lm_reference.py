"""N-gram models as plain dictionaries, to check the compiled ones against."""

import itertools
import math
import random

from wfst_asr.language.ngram.rows import rows_of

WORDS = ["a", "b", "c", "d"]


def random_ngrams(seed, order):
    """{words: (log10 probability, log10 back-off)}, with prefixes and suffixes missing at random."""
    rng = random.Random(seed)
    ngrams = {}
    for length in range(1, order + 1):
        for words in itertools.product(["<s>", *WORDS, "</s>"], repeat=length):
            if (
                "<s>" not in words[1:]
                and "</s>" not in words[:-1]
                and (length == 1 or rng.random() < 0.6**length)
            ):
                back_off = rng.choice([0, -rng.random(), 0.25]) if length < order else 0
                ngrams[words] = (-3 * rng.random(), back_off)
    return ngrams


def arpa_text(ngrams, order, seed=0):
    """An ARPA file with its n-grams shuffled."""
    sections = [[words for words in ngrams if len(words) == length] for length in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(section)}" for n, section in enumerate(sections, 1))]
    for length, section in enumerate(sections, 1):
        random.Random(seed).shuffle(section)
        lines.append(f"\n\\{length}-grams:")
        lines += [f"{ngrams[words][0]}\t{' '.join(words)}\t{ngrams[words][1] or ''}" for words in section]
    return "\n".join([*lines, "\\end\\\n"])


def ngrams_of(model):
    """A model in the form of `random_ngrams`."""
    return {
        tuple(model.words[index] for index in words): (score / math.log(10), back_off / math.log(10))
        for rows in rows_of(model)
        for words, score, back_off in zip(*(column.tolist() for column in rows), strict=True)
    }


def probability(ngrams, history, word):
    """P(word | history) by the definition of backing off."""
    if (*history, word) in ngrams:
        return 10 ** ngrams[(*history, word)][0]
    return 10 ** ngrams.get(history, (0, 0))[1] * probability(ngrams, history[1:], word)


def sentence_scores(ngrams, sentence):
    words = ("<s>", *sentence, "</s>")
    return [math.log(probability(ngrams, words[:index], words[index])) for index in range(1, len(words))]


def worst_sum(model):
    """How far from 1 the probabilities of any history sum."""
    ngrams = ngrams_of(model)
    histories = [(), *(words for words in ngrams if len(words) < model.order)]
    return max(abs(sum(probability(ngrams, h, word) for word in model.words) - 1) for h in histories)


def random_sentences(seed, count, words=WORDS):
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [rng.choices(words, weights, k=rng.randint(1, 7)) for _ in range(count)]
