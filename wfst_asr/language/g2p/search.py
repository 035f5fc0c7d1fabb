"""Beam search for the best pronunciations of words under a joint-sequence model (Bisani and Ney, 2008).

A graphone is one letter with its phones, so the search takes one letter a step, as a decoder takes one frame.
A hypothesis is an n-gram state with its score and a pointer to the hypothesis before it. `Beam` holds one row
of hypotheses for each letter, and keeps as many for each state as there are variants to find.

The n-gram model's words are the graphones, sorted by letter. The graphones of one letter are therefore
neighbours among a history's continuations, and one bisection at each level of backing off finds them all.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline, signed
from wfst_asr.language.ngram.trie import ROOT, NgramTables, advance


class Beam(NamedTuple):
    """Row i holds the hypotheses after i letters; arrays are (letters + 1, most hypotheses)."""

    score: np.ndarray
    state: np.ndarray
    graphone: np.ndarray
    previous: np.ndarray
    size: np.ndarray
    """(letters + 1,): the hypotheses in each row."""
    scored: np.ndarray
    """(graphones,): the last expansion in which each graphone had an n-gram."""

    @classmethod
    def empty(cls, letters: int, hypotheses: int, graphones: int) -> Beam:
        state, graphone, previous = np.zeros((3, letters + 1, hypotheses), np.int64)
        size, scored = np.zeros(letters + 1, np.int64), np.zeros(graphones, np.int64)
        return cls(np.zeros(state.shape), state, graphone, previous, size, scored)


class LetterRanges(NamedTuple):
    """Word w is the letters `offsets[w]:offsets[w + 1]`, and letter i has the graphones `low[i]:high[i]`.

    The sentence end counts as a letter. It closes each word, and each part of a compound.
    """

    offsets: np.ndarray
    low: np.ndarray
    high: np.ndarray


@hot
def search(
    tables: NgramTables,
    start: int,
    end: int,
    words: LetterRanges,
    width: float,
    beam: Beam,
    paths: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write each word's best graphone strings to `paths` (variants, letters) and `scores` (variants, words).

    Hypotheses more than `width` below the best are dropped. Scores without a path stay as they are.
    """
    variants, expansion = len(paths), 0
    for word in range(len(words.offsets) - 1):
        first, length = words.offsets[word], words.offsets[word + 1] - words.offsets[word]
        beam.size[0], beam.score[0, 0], beam.state[0, 0] = 1, 0.0, start
        for at in range(length):
            low, high = words.low[first + at], words.high[first + at]
            beam.size[at + 1], floor = 0, -np.inf
            for _ in range(beam.size[at]):  # The best go first, which raises the floor early.
                source, score = _take_best(beam, at)
                if score <= floor:
                    break
                expansion += 1
                history = beam.state[at, source]
                # Back off level by level. A graphone counts only at the longest history that has it.
                while score > floor:
                    for node in range(_lower_bound(tables, history, low), tables.first[history + 1]):
                        graphone = tables.word[node]
                        if not low <= graphone < high:
                            break
                        total = score + tables.score[node]
                        if beam.scored[graphone] != expansion and total > floor:
                            state = (
                                start if graphone == end else advance(tables, history, signed(graphone))[1]
                            )
                            _offer(beam, at + 1, variants, total, state, graphone, source)
                            floor = max(floor, total - width)
                        beam.scored[graphone] = expansion
                    if history == ROOT:
                        break
                    score += tables.back_off[history]
                    history = signed(tables.suffix[history])
        for variant in range(beam.size[length]):
            source, scores[variant, word] = _take_best(beam, length)
            for at in range(length, 0, -1):
                paths[variant, first + at - 1] = beam.graphone[at, source]
                source = beam.previous[at, source]


@inline
def _lower_bound(tables: NgramTables, history: int, graphone: int) -> int:
    low, high = signed(tables.first[history]), signed(tables.first[history + 1])
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if tables.word[middle] < graphone else (low, middle)
    return low


@inline
def _take_best(beam: Beam, row: int) -> tuple[int, float]:
    best = 0
    for index in range(beam.size[row]):
        if beam.score[row, index] > beam.score[row, best]:
            best = index
    score, beam.score[row, best] = beam.score[row, best], -np.inf
    return best, score


@inline
def _offer(beam: Beam, row: int, variants: int, score: float, state: int, graphone: int, source: int) -> None:
    """Add a hypothesis, in place of a worse one if its state has `variants` already or the row is full."""
    size = beam.size[row]
    rivals = worst_rival = worst = 0
    for index in range(size):
        if beam.score[row, index] < beam.score[row, worst]:
            worst = index
        if beam.state[row, index] == state:
            if rivals == 0 or beam.score[row, index] < beam.score[row, worst_rival]:
                worst_rival = index
            rivals += 1
    slot = worst_rival if rivals == variants else worst if size == beam.score.shape[1] else size
    if slot == size or score > beam.score[row, slot]:
        beam.size[row] += slot == size
        beam.score[row, slot], beam.state[row, slot] = score, state
        beam.graphone[row, slot], beam.previous[row, slot] = graphone, source
