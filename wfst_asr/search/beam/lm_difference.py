"""Applying a large n-gram during the search, over a graph that was compiled from a small one.

This is on-the-fly composition with the difference of two LMs (Dolfing and Hetherington, 2001), as in Kaldi's
"biglm" decoders. When a token passes a word-end label, it gets the small LM's cost for the word back, and
pays the large LM's. Within words, the small LM's weights in the graph serve as LM look-ahead.

Each token carries a history, which is its state in the small LM times 2^32, plus its state in the large one.
Tokens merge only if their histories agree, so the search stays exact.

The search's kernels take an `LmDifference` or None. Numba compiles the two cases apart, and drops the code
under `difference is not None` from the plain search, whose records don't even have a `history` field.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.hashing import mix
from wfst_asr.base.kernels.jit import Record, inline, signed, single, unsigned
from wfst_asr.graph.lexicon import END, FIRST_WORD_END, PAUSE, WordEnds
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.language.ngram.trie import NgramTables, advance

MEMO = np.dtype([("history", np.int64), ("following", np.int64), ("word", np.int32), ("cost", np.float32)])
"""A recent look-up. A word ends after the same history in many frames in a row, so most are repeats."""
MEMO_SIZE = 1 << 14

PLACES = 1 << 20
"""The size of `Tokens.places` in a search with histories."""


class LmDifference(NamedTuple):
    """The LM that a graph was compiled from, and the LM that is to take its place."""

    small: NgramTables
    large: NgramTables
    words: np.ndarray
    """(labels that aren't pieces, 2) each label's word in the two LMs, or -1."""
    start: int
    """The history at the start of a sentence."""

    @classmethod
    def of(cls, word_ends: WordEnds, small: NgramModel, large: NgramModel) -> LmDifference:
        """A word of the graph that the large LM lacks becomes impossible."""
        words = np.full((FIRST_WORD_END + len(word_ends), 2), -1, np.int32)
        for column, lm in zip(words.T, (small, large), strict=True):
            column[FIRST_WORD_END:] = np.array([lm.ids.get(word, -1) for word in word_ends.words])[
                word_ends.word
            ]
            column[END], column[FIRST_WORD_END + PAUSE] = lm.end_id, -1
        return cls(small.tables, large.tables, words, small.start_state << 32 | large.start_state)


@inline
def pass_label(difference: LmDifference, memo: np.ndarray, history: int, label: int) -> tuple[float, int]:
    """What a label adds to the graph's LM cost, and the history after it."""
    word = signed(difference.words[label, 0])
    if word < 0:
        return single(0), history
    known = memo[unsigned(mix(history, word) & (MEMO_SIZE - 1))]
    if known.history != history or known.word != word + 1:  # An unused place has the word 0.
        refund, small = advance(difference.small, history >> 32, word)
        score, large = advance(difference.large, history & 0xFFFFFFFF, signed(difference.words[label, 1]))
        known.history, known.word = history, word + 1
        known.cost, known.following = refund - score, small << 32 | large
    return known.cost, known.following


@inline
def history_of(difference: LmDifference | None, item: Record) -> int:
    """The history of an arrival or an active chain."""
    if difference is not None:
        return item.history
    return 0


@inline
def set_history(difference: LmDifference | None, item: Record, history: int) -> None:
    if difference is not None:
        item.history = history


@inline
def row_of(difference: LmDifference | None, index: int, history: int) -> int:
    """The row of `Tokens.places` for an arc or node with a history.

    Each history shifts the graph by its hash, so that neighbours in the graph stay neighbours in memory.
    Two items may get the same row, and the later then overwrites the earlier. That loses no path: two tokens
    that could have merged here just meet further on.
    """
    if difference is not None:
        return unsigned((signed(index) + mix(history, 1)) & (PLACES - 1))
    return unsigned(index)
