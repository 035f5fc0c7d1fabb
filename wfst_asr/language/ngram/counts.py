"""Counting the n-grams of a text."""

from typing import NamedTuple

import numpy as np

from wfst_asr.language.ngram.rows import sort_order


class NgramCounts(NamedTuple):
    """The n-grams of one length with their counts, sorted. All arrays are int32."""

    word: np.ndarray
    """The last word."""
    history: np.ndarray
    """The n-gram without its last word, as an index among those one word shorter."""
    suffix: np.ndarray
    """The n-gram without its first word, likewise."""
    occurrences: np.ndarray


def count_ngrams(text: np.ndarray, word_count: int, end: int, order: int) -> list[NgramCounts]:
    """The unigrams (one for each word), bigrams and so on of sentences that each end in the word `end`.

    Sorting the text's positions by the `order` words that start there puts the n-grams of every
    length in order at once.
    """
    zeros = np.zeros(word_count, np.int32)
    unigrams = np.bincount(text, minlength=word_count).astype(np.int32)
    orders = [NgramCounts(np.arange(word_count, dtype=np.int32), zeros, zeros, unigrams)]
    padded = np.append(text, np.full(order, end, np.int32))
    columns = [padded[offset : offset + len(text)] for offset in range(order)]
    positions = sort_order(columns, word_count).astype(np.int32)
    word = ngram = text[positions]
    ngram_at = text.copy()  # The n-gram of the last length that starts at each position.
    for column in columns[1:]:
        goes_on = word != end
        positions, history = positions[goes_on], ngram[goes_on]
        if not len(positions):
            break
        word = column[positions]
        is_new = np.append(True, (word[1:] != word[:-1]) | (history[1:] != history[:-1]))
        firsts = np.flatnonzero(is_new).astype(np.int32)
        count = np.diff(firsts, append=np.int32(len(positions)))
        orders.append(NgramCounts(word[firsts], history[firsts], ngram_at[1:][positions[firsts]], count))
        if column is not columns[-1]:
            ngram_at[positions] = ngram = np.cumsum(is_new, dtype=np.int32) - np.int32(1)
    return orders
