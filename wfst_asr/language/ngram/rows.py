"""N-grams as rows of word indices, the form in which they are read, merged and edited.

Each order is a matrix with one n-gram to a row. To build the trie, the orders are sorted, and each is merged
with the next shorter one, which counts the continuations of every history in one pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline, signed
from wfst_asr.language.ngram.model import NgramModel


class Rows(NamedTuple):
    """The n-grams of one length."""

    words: np.ndarray
    """(n-grams, length) int32"""
    score: np.ndarray
    """(n-grams,) float32"""
    back_off: np.ndarray
    """(n-grams,) float32"""

    @classmethod
    def unscored(cls, words: np.ndarray) -> Rows:
        """N-grams that stand in a model only as the histories of longer ones."""
        return cls(words, np.full(len(words), np.nan, np.float32), np.zeros(len(words), np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def take(self, indices: np.ndarray) -> Rows:
        return Rows(*(column.take(indices, axis=0) for column in self))


def rows_of(model: NgramModel) -> list[Rows]:
    """A model's unigrams, bigrams and so on, in the order of its nodes."""
    tables, parent = model.tables, model.parents()
    words = np.empty((1, 0), np.int32)
    orders = []
    for shorter, level in zip(model.levels, model.levels[1:], strict=False):
        words = np.column_stack([words.take(parent[level] - shorter.start, axis=0), tables.word[level]])
        is_top = level is model.levels[-1]
        back_off = np.zeros(len(words), np.float32) if is_top else tables.back_off[level]
        orders.append(Rows(words, tables.score[level], back_off))
    return orders


def model_of(words: Sequence[str], orders: list[Rows]) -> NgramModel:
    """The model with these unigrams (one for each word), bigrams and so on. Empties the list.

    Rows may come in any order, and of equal rows the first counts. Missing histories are added,
    with the scores that backing off gives them.
    """
    while len(orders) > 1 and not len(orders[-1].words) and not orders[-2].back_off.any():
        orders.pop()
    word, score, children, back_off = [], [], [], []
    longer = _sorted(orders.pop(), len(words))
    while True:
        word.append(longer.words[:, -1].copy())
        score.append(longer.score)
        if not orders:
            break
        rows = _sorted(orders.pop(), len(words))
        counts, orphan = _children(rows, longer)
        if orphan.any():
            rows = _sorted(Rows.joined([rows, Rows.unscored(longer.words[orphan, :-1])]), len(words))
            counts, _ = _children(rows, longer)
        children.append(counts)
        back_off.append(rows.back_off)
        longer = rows
    root = [np.int32(0), np.float32(0), np.int32(len(words)), np.float32(0)]
    columns = zip(root, (word, score, children, back_off), strict=True)
    return NgramModel.from_nodes(words, *(np.hstack([first, *parts[::-1]]) for first, parts in columns))


def sort_order(columns: Sequence[np.ndarray], limit: int) -> np.ndarray:
    """The stable order that sorts by the first column, then the second... Values are below `limit`.

    Plain numbers sort many times faster than `lexsort` runs, so each pass sorts the rows'
    positions with as many columns as fit above them in 64 bits.
    """
    count = len(columns[0])
    position_bits, value_bits = count.bit_length(), max(limit - 1, 1).bit_length()
    step = (63 - position_bits) // value_bits
    order = None
    for stop in range(len(columns), 0, -step):
        keys = np.zeros(count, np.int64)
        for column in columns[max(stop - step, 0) : stop]:
            keys <<= value_bits
            keys |= column
        if order is not None:
            keys = keys.take(order)
        keys <<= position_bits
        keys |= np.arange(count, dtype=np.int32)
        keys.sort()
        keys &= (1 << position_bits) - 1
        order = keys if order is None else order.take(keys)
    assert order is not None
    return order


def _sorted(rows: Rows, word_count: int) -> Rows:
    steps = np.ones(len(rows.words), np.int8)
    _compare_neighbours(rows.words, steps)
    if (steps < 0).any():
        rows = rows.take(sort_order(list(rows.words.T), word_count))
        _compare_neighbours(rows.words, steps)
    return rows if steps.all() else rows.take(np.flatnonzero(steps))


def _children(rows: Rows, longer: Rows) -> tuple[np.ndarray, np.ndarray]:
    counts, orphan = np.zeros(len(rows.words), np.int32), np.zeros(len(longer.words), bool)
    _match_prefixes(rows.words, longer.words, counts, orphan)
    return counts, orphan


@inline
def _compare(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> int:
    """-1, 0 or 1, as the left row sorts before, with or after the start of the right one."""
    for column in range(left.shape[1]):
        if left[left_row, column] != right[right_row, column]:
            return -1 if left[left_row, column] < right[right_row, column] else 1
    return 0


@hot
def _compare_neighbours(words: np.ndarray, steps: np.ndarray) -> None:
    for row in range(1, len(words)):
        steps[row] = _compare(words, row, words, row - 1)


@hot
def _match_prefixes(words: np.ndarray, longer: np.ndarray, counts: np.ndarray, orphan: np.ndarray) -> None:
    row = signed(0)
    for index in range(len(longer)):
        side = 1
        while row < len(words):
            side = _compare(words, row, longer, index)
            if side >= 0:
                break
            row += 1
        if side == 0:
            counts[row] += 1
        else:
            orphan[index] = True
