"""Aligning word strings at the least cost, with the costs and tie-breaks of sclite or HResults."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot

CORRECT, SUBSTITUTION, DELETION, INSERTION = range(4)

_BLOCK_CELLS = 1 << 22


class Costs(NamedTuple):
    """What errors cost. Traced from the end, a tie goes to the diagonal, then as `prefers_insertion` says."""

    substitution: int
    gap: int
    """The cost of an insertion or a deletion."""
    prefers_insertion: bool


COSTS = {"sclite": Costs(4, 3, True), "htk": Costs(10, 7, False)}


def align(reference: np.ndarray, hypothesis: np.ndarray, costs: Costs) -> np.ndarray:
    """The operations that turn one int32 array of word numbers into the other, as uint8.

    Moves are kept for one block of rows at a time, and worked out again from the costs at each
    block's first row, so that memory grows as len(hypothesis) x sqrt(len(reference)).
    """
    rows, columns = len(reference), len(hypothesis)
    block = max(min(rows, _BLOCK_CELLS // (columns + 1)), 2 * math.isqrt(rows), 1)
    checkpoints = np.empty((rows // block + 1, columns + 1), np.int32)
    moves = np.empty((block, columns + 1), np.uint8)
    operations = np.empty(rows + columns, np.uint8)
    first = _align(
        reference, hypothesis, *costs, checkpoints, np.empty(columns + 1, np.int32), moves, operations
    )
    return operations[first:]


def best_choices(groups: Sequence[Sequence[np.ndarray]], hypothesis: np.ndarray, costs: Costs) -> list[int]:
    """Which alternative of each group gives the reference that aligns at the least cost.

    A row holds the least cost of the words so far against each start of the hypothesis. A backward pass finds
    such a row for all that follows each group, and a forward pass then picks the alternatives in turn.
    """
    gaps = costs.gap * np.arange(len(hypothesis) + 1, dtype=np.int32)

    def advanced(row: np.ndarray, words: np.ndarray, heard: np.ndarray) -> np.ndarray:
        for word in words:
            diagonal = row[:-1] + costs.substitution * (heard != word)
            row = row + costs.gap
            row[1:] = np.minimum(row[1:], diagonal)
            row = np.minimum.accumulate(row - gaps) + gaps
        return row

    rests = [gaps]
    for group in reversed(groups[1:]):
        rests.append(np.min([advanced(rests[-1], words[::-1], hypothesis[::-1]) for words in group], axis=0))
    row, choices = gaps, []
    for group, rest in zip(groups, reversed(rests), strict=True):
        rows = [advanced(row, words, hypothesis) for words in group]
        # Like sclite, prefer an alternative with words to an empty one that costs the same.
        totals = [((own + rest[::-1]).min(), len(words) == 0) for own, words in zip(rows, group, strict=True)]
        choices.append(totals.index(min(totals)))
        row = rows[choices[-1]]
    return choices


@hot
def _align(
    reference: np.ndarray,
    hypothesis: np.ndarray,
    substitution: int,
    gap: int,
    prefers_insertion: bool,
    checkpoints: np.ndarray,
    totals: np.ndarray,
    moves: np.ndarray,
    operations: np.ndarray,
) -> int:
    """Fill `operations` from its end, and return where they start."""
    block = len(moves)
    row, column, first = len(reference), len(hypothesis), len(operations)
    blocks = (row + block - 1) // block
    for index in range(column + 1):
        checkpoints[0, index] = index * gap
    # The blocks are visited forwards, for their checkpoints, then backwards, to trace the path.
    for visit in range(2 * blocks - 1):
        current = min(visit, 2 * blocks - 2 - visit)
        top = current * block
        for index in range(column + 1):
            totals[index] = checkpoints[current, index]
        for offset in range(min(block, row - top)):
            diagonal = totals[0]
            totals[0] += gap
            moves[offset, 0] = DELETION
            for index in range(1, column + 1):
                best, move = diagonal + 0, CORRECT
                if reference[top + offset] != hypothesis[index - 1]:
                    best, move = diagonal + substitution, SUBSTITUTION
                diagonal = totals[index]
                deleted, inserted = diagonal + gap, totals[index - 1] + gap
                if min(deleted, inserted) < best:
                    best = min(deleted, inserted)
                    move = INSERTION if inserted < deleted + prefers_insertion else DELETION
                totals[index] = best
                moves[offset, index] = move
        if visit < blocks - 1:
            for index in range(column + 1):
                checkpoints[current + 1, index] = totals[index]
            continue
        while row > top:
            first -= 1
            operations[first] = moves[row - top - 1, column]
            row -= operations[first] != INSERTION
            column -= operations[first] != DELETION
    for _ in range(column):
        first -= 1
        operations[first] = INSERTION
    return first
