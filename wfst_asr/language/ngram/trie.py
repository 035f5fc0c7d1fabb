"""The arrays of a back-off n-gram model, and the compiled queries over them.

N-grams are the nodes of a trie, numbered by length and then by their words. Node 0 is the empty
history, and node 1 + w is the unigram of word w. A state is a node that can affect the next word's
score: it has continuations or a back-off weight.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline, signed

ROOT = 0


class NgramTables(NamedTuple):
    """What kernels need of a model. Histories are the nodes below the top order, which come first."""

    word: np.ndarray
    """(nodes,) int32: the n-gram's last word."""
    score: np.ndarray
    """(nodes,) float32: the natural log of that word's probability after the others."""
    first: np.ndarray
    """(histories + 1,) int32: history h is continued by the nodes `first[h]:first[h + 1]`."""
    back_off: np.ndarray
    """(histories,) float32: the natural log of the back-off weight."""
    suffix: np.ndarray
    """(histories,) int32: the longest proper suffix that is a node."""


@inline
def child(tables: NgramTables, history: int, word: int) -> int:
    """The node that continues a history with a word, or -1."""
    if history == ROOT:
        return 1 + word
    node = signed(tables.first[history])
    size = tables.first[history + 1] - node
    if size == 0:
        return -1
    while size > 1:  # A bisection without branches, which no processor could predict.
        half = size >> 1
        node += half * (tables.word[np.uint64(node + half)] <= word)
        size -= half
    return node if tables.word[node] == word else -1


@inline
def longest_match(tables: NgramTables, history: int, word: int) -> tuple[float, int, int]:
    """The word's score, the n-gram that gave it, and that n-gram's history."""
    score = 0.0
    at = signed(history)
    while True:
        node = child(tables, at, word)
        if node >= 0:
            return score + tables.score[node], node, at
        score += tables.back_off[at]
        at = signed(tables.suffix[at])


@inline
def state_of(tables: NgramTables, history: int) -> int:
    """The longest suffix of a history that is a state."""
    at = signed(history)
    while at != ROOT and tables.first[at] == tables.first[at + 1] and tables.back_off[at] == 0:
        at = signed(tables.suffix[at])
    return at


@hot
def advance(tables: NgramTables, state: int, word: int) -> tuple[float, int]:
    """The exact log probability of a word in a state, and the state after it.

    Word -1, which `NgramModel.word_ids` gives where it has no better, scores minus infinity and
    leads to the empty history. Neither index is checked.
    """
    if word < 0:
        return -np.inf, ROOT
    score, node, history = longest_match(tables, state, word)
    if node >= len(tables.suffix):  # The top order stores no suffixes, which saves a third of its size.
        node = ROOT if history == ROOT else longest_match(tables, tables.suffix[history], word)[1]
    return score, state_of(tables, node)


@hot
def advance_each(tables: NgramTables, states: np.ndarray, words: np.ndarray, scores: np.ndarray) -> None:
    """Advance each int32 state by its word, in place, and write the float64 scores."""
    for index in range(len(states)):
        scores[index], states[index] = advance(tables, signed(states[index]), signed(words[index]))


@hot
def score_text(tables: NgramTables, start: int, end: int, words: np.ndarray, scores: np.ndarray) -> None:
    """Write the score of each word in a run of sentences; the word `end` leads back to state `start`."""
    state = start
    for index in range(len(words)):
        scores[index], state = advance(tables, state, signed(words[index]))
        if words[index] == end:
            state = start


@hot
def link_suffixes(tables: NgramTables) -> None:
    """Fill in `suffix`, and give each history whose score is NaN the score that backing off gives."""
    histories = len(tables.suffix)
    for history in range(1, histories):
        for node in range(tables.first[history], min(tables.first[history + 1], histories)):
            score, tables.suffix[node], _ = longest_match(tables, tables.suffix[history], tables.word[node])
            if np.isnan(tables.score[node]):
                tables.score[node] = tables.back_off[history] + score
