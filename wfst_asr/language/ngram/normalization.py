"""Making each history's probabilities sum to 1."""

from collections.abc import Iterator

import numpy as np

from wfst_asr.language.ngram.model import NEVER, NgramModel

_LEAST = 1e-6  # A smaller remainder is lost in the rounding of stored scores.
_TOLERANCE = 1e-4


def back_off_weights(explicit: np.ndarray, covered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each history, a factor for its n-grams' probabilities, and its back-off weight.

        back_off(h) = (1 - explicit) / (1 - covered)

    `explicit` sums P(w | h) and `covered` sums P(w | h') over the n-grams h w. The factor is 1,
    unless there are no other words to back off to, or nothing is left for them.
    """
    is_full = covered > 1 - _LEAST
    left = np.where(is_full, 1 - np.minimum(covered, 1), np.maximum(1 - explicit, _LEAST))
    scale = np.divide(1 - left, explicit, out=np.ones(len(left)), where=explicit > 0)
    return scale, np.divide(left, 1 - covered, out=np.ones(len(left)), where=~is_full)


def continuations(model: NgramModel) -> Iterator[tuple[slice, slice, np.ndarray, np.ndarray]]:
    """For bigrams, trigrams and so on: histories, n-grams, each n-gram's history among those, and P(w | h').

    Each order is looked up only when it is asked for, so it sees edits to the lower ones.
    """
    tables, parent = model.tables, model.parents()
    for histories, ngrams in zip(model.levels[1:], model.levels[2:], strict=False):
        lower, _ = model.advance(tables.suffix[parent[ngrams]], tables.word[ngrams])
        yield histories, ngrams, parent[ngrams] - np.int32(histories.start), np.exp(lower, out=lower)


def history_sums(model: NgramModel) -> np.ndarray:
    """The sum of P(w | h) over all words, for each history h."""
    tables = model.tables
    sums = np.empty(len(tables.suffix))
    sums[0] = np.exp(tables.score[model.levels[1]], dtype=float).sum()
    for histories, ngrams, history, lower in continuations(model):
        size = histories.stop - histories.start
        others = np.maximum(sums[tables.suffix[histories]] - np.bincount(history, lower, size), 0)
        explicit = np.bincount(history, np.exp(tables.score[ngrams], dtype=float), size)
        sums[histories] = (
            explicit + np.exp(np.minimum(tables.back_off[histories], -NEVER), dtype=float) * others
        )
    return sums


def normalized(model: NgramModel) -> NgramModel:
    """The model with each history's probabilities divided by their sum; itself if all sums are 1.

    Other tools' files may be off, say by the probability of n-grams across sentences.
    """
    excess = np.log(np.maximum(history_sums(model), np.exp(NEVER))).astype(np.float32)
    if np.abs(excess).max() < _TOLERANCE:
        return model
    tables = model.tables
    score, back_off = tables.score - excess[model.parents()], tables.back_off + excess[tables.suffix] - excess
    return NgramModel(model.words, tables._replace(score=score, back_off=back_off))


def fit_back_offs(model: NgramModel) -> None:
    """Set the back-off weights of a model that is being built so that every history sums to 1."""
    tables = model.tables
    for histories, ngrams, history, lower in continuations(model):
        size = histories.stop - histories.start
        explicit = np.bincount(history, np.exp(tables.score[ngrams], dtype=float), size)
        scale, weight = back_off_weights(explicit, np.bincount(history, lower, size))
        tables.score[ngrams] += np.log(scale)[history]
        tables.back_off[histories] = np.log(weight)
