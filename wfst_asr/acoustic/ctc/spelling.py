"""Spelling any word from a CTC network's outputs, which gives a graph an open vocabulary.

The graph needs no loop over all units for that. Two more columns of scores hold each frame's best unit that
opens a word and its best unit that continues one, and the garbage phone runs through those. When a search
has given that phone some frames, the same choices are made again to read the word.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.alphabet import Alphabet
from wfst_asr.acoustic.scores import LOG_ZERO
from wfst_asr.base.kernels.jit import hot, inline, kernel

WORD_LETTERS = 2
"""An unknown word costs so many letters more than it has."""
_SURE = -1e-4
"""Where the blank's log probability is above this, no unit is worth looking for."""


class SpellingTable(NamedTuple):
    """An alphabet as arrays."""

    opening: np.ndarray
    """The units that may open a word."""
    continuing: np.ndarray
    like_blank: np.ndarray
    """Those that spell nothing, such as punctuation. Their probability is added to the blank's."""
    costs: np.ndarray
    """(units,) what each costs when it spells an unknown word."""
    word_cost: float
    blank: int
    delimiter: int
    """The blank, if there is no delimiter."""

    @classmethod
    def of(cls, alphabet: Alphabet, letter_cost: float) -> SpellingTable:
        texts, opens, continues = alphabet.roles
        silent = ~(opens | continues)
        delimiter = alphabet.blank if alphabet.delimiter is None else alphabet.delimiter
        silent[[alphabet.blank, delimiter]] = False
        costs = letter_cost * np.array([len(text) for text in texts], np.float32)
        roles = map(np.flatnonzero, (opens, continues & alphabet.parts_words, silent))
        return cls(
            next(roles),
            next(roles),
            next(roles),
            costs,
            WORD_LETTERS * letter_cost,
            alphabet.blank,
            delimiter,
        )


@hot
def add_spelling_columns(table: SpellingTable, matrix: np.ndarray) -> None:
    """Fill the last two columns of a (frames, units + 2) matrix of log probabilities."""
    held = table.blank
    for frame in range(len(matrix)):
        row = matrix[frame]
        for unit in table.like_blank:
            row[table.blank] = np.logaddexp(row[table.blank], row[unit])
        if row[table.blank] > _SURE:
            row[-2], row[-1], held = LOG_ZERO, LOG_ZERO, table.blank
            continue
        opening, row[-2] = _best(table, row, table.opening, table.blank, -1)
        continuing, row[-1] = _best(table, row, table.continuing, held, -1)
        row[-2] -= table.word_cost
        if opening == held and row[opening] >= row[continuing]:  # A unit that is held opens no second word.
            row[-2] = LOG_ZERO
        held = opening if row[opening] > row[continuing] else continuing
        held = held if row[held] > max(row[table.blank], row[table.delimiter]) else table.blank


@kernel
def best_units(table: SpellingTable, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the frames of one word: the best unit of each, the second best, and how much worse that is."""
    best, second, gaps = (
        np.empty(len(matrix), np.int64),
        np.empty(len(matrix), np.int64),
        np.empty(len(matrix)),
    )
    for frame in range(len(matrix)):
        row, held = matrix[frame], best[frame - 1] if frame else table.blank
        choices = table.continuing if frame else table.opening
        unit, score = _best(table, row, choices, held, -1)
        other, other_score = _best(table, row, choices, held, unit)
        blank_score = row[table.blank] if 0 < frame < len(matrix) - 1 else LOG_ZERO
        if blank_score > score:
            unit, score, other, other_score = table.blank, blank_score, unit, score
        elif row[table.blank] > other_score and len(matrix) > 1:
            other, other_score = table.blank, min(row[table.blank], score)
        best[frame], second[frame], gaps[frame] = unit, other, score - other_score
    return best, second, gaps


@inline
def _best(
    table: SpellingTable, row: np.ndarray, choices: np.ndarray, held: int, barred: int
) -> tuple[int, float]:
    """The best unit and its score after its cost. The unit of the frame before may be held at no cost."""
    best, most = (held, row[held]) if held != table.blank and held != barred else (table.blank, LOG_ZERO)
    for unit in choices:
        if row[unit] > most and row[unit] - table.costs[unit] > most and unit != barred:
            best, most = unit, row[unit] - table.costs[unit]
    return best, most
