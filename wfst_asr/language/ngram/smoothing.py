"""From counts to probabilities: modified Kneser-Ney, Witten-Bell and Katz smoothing.

Each method discounts the count c(h w) by some D(c). With c(h) the history's total,

    own(w | h) = (c(h w) - D(c(h w))) / c(h)        left(h) = 1 - sum of own(w | h) over kept n-grams

Kneser-Ney and Witten-Bell interpolate: P(w | h) = own(w | h) + left(h) P(w | h'). Katz gives
left(h) only to the words that h was not seen with. Unigrams share theirs equally among all words.
"""

import numpy as np

from wfst_asr.language.ngram.counts import NgramCounts
from wfst_asr.language.ngram.model import NEVER, NgramModel
from wfst_asr.language.ngram.normalization import back_off_weights
from wfst_asr.language.options import SmoothingMethod

KATZ_LIMIT = 5
"""Counts above this are taken at face value."""

_FALLBACK = np.array([0, 0.5, 1, 1.5])  # For counts of counts too few to estimate from.


def kneser_ney_discounts(count: np.ndarray) -> np.ndarray:
    """D(0) to D(3 or more): D(c) = c - (c + 1) Y n[c + 1] / n[c], with Y = n[1] / (n[1] + 2 n[2])."""
    n = _counts_of_counts(count, 4)
    if not n[1:].all():
        return _FALLBACK
    c = np.arange(1, 4)
    discounts = c - (c + 1) * n[1] / (n[1] + 2 * n[2]) * n[c + 1] / n[c]
    return np.append(0, discounts) if (discounts > 0).all() else _FALLBACK


def katz_discounts(count: np.ndarray) -> np.ndarray:
    """D(0) to D(k + 1 or more) by Good-Turing, for the largest k up to `KATZ_LIMIT` that gives sound ones.

    D(c) = (c - c*) / (1 - (k + 1) n[k + 1] / n[1]), with c* = (c + 1) n[c + 1] / n[c].
    """
    n = _counts_of_counts(count, KATZ_LIMIT + 1)
    for limit in range(KATZ_LIMIT, 1, -1):
        c = np.arange(1, limit + 1)
        if n[c].all() and n[1] > (limit + 1) * n[limit + 1]:
            discounts = (c - (c + 1) * n[c + 1] / n[c]) / (1 - (limit + 1) * n[limit + 1] / n[1])
            if ((discounts > 0) & (discounts < c)).all():
                return np.array([0, *discounts, 0])
    return _FALLBACK[:2]


def smooth(
    orders: list[NgramCounts], words: list[str], start: int, cutoffs: list[int], smoothing: SmoothingMethod
) -> NgramModel:
    """The model of `orders`, which is emptied on the way. `start` is the index of `<s>`.

    N-grams seen at most `cutoffs[length - 1]` times are left out, and so are those with a word
    past the end of `words`. They still count, and their probability goes to backing off.
    """
    word, score, children, back_off = [np.zeros(1, np.int32)], [np.zeros(1, np.float32)], [], []
    lower = np.full(1, 1 / (len(words) - 1))
    kept_histories = np.ones(1, bool)
    for length in range(1, len(orders) + 1):
        ngrams = orders.pop(0)
        count = ngrams.occurrences.copy()
        if smoothing == "kneser-ney" and orders:
            # Lower orders count the different words that precede an n-gram. One that starts with
            # `<s>` has none, so it keeps its own count.
            preceded = np.bincount(orders[0].suffix, minlength=len(count))
            np.copyto(count, preceded, where=preceded > 0, casting="unsafe")
        if length == 1:
            count[start] = 0
            kept = ngrams.word < len(words)
        else:
            kept = kept_histories[ngrams.history] & kept_histories[ngrams.suffix]
            kept &= ngrams.occurrences > cutoffs[length - 1]
        probability = _own_shares(count, ngrams.history, len(lower), smoothing)
        probability *= kept
        left = 1 - np.bincount(ngrams.history, probability, len(lower))
        backed_off = lower[ngrams.suffix]
        if smoothing == "katz" and length > 1:
            backed_off *= kept
            covered = np.bincount(ngrams.history, backed_off, len(lower))
            scale, left = back_off_weights(1 - left, covered)
            probability *= scale[ngrams.history]
        else:
            backed_off *= left[ngrams.history]
            probability += backed_off
        del backed_off
        if length == 1:
            probability[start], left[0] = np.exp(NEVER), 1
        word.append(ngrams.word[kept])
        score.append(np.log(probability[kept]).astype(np.float32))
        children.append(
            np.bincount(ngrams.history[kept], minlength=len(lower))[kept_histories].astype(np.int32)
        )
        back_off.append(np.log(left[kept_histories]).astype(np.float32))
        lower, kept_histories = probability, kept
    return NgramModel.from_nodes(
        words, *(np.concatenate(parts) for parts in (word, score, children, back_off))
    )


def _own_shares(
    count: np.ndarray, history: np.ndarray, histories: int, smoothing: SmoothingMethod
) -> np.ndarray:
    share = count.astype(np.float64)
    total = np.bincount(history, share, histories)
    if smoothing == "witten-bell":
        total += np.bincount(history, count > 0, histories)
    else:
        discounts = kneser_ney_discounts(count) if smoothing == "kneser-ney" else katz_discounts(count)
        share -= discounts.take(count, mode="clip")
        if smoothing == "katz":  # A history with only large counts would leave nothing for other words.
            total += np.bincount(history, share, histories) == total
    share /= np.maximum(total, 1, out=total)[history]
    return share


def _counts_of_counts(count: np.ndarray, largest: int) -> np.ndarray:
    return np.array([np.count_nonzero(count == value) for value in range(largest + 1)], float)
