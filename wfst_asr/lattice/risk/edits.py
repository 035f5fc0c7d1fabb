"""The composition of a lattice with an edit transducer and a reference, cut down to what can matter.

A state of the composition is a *cell* (node, j): the lattice is at that node, and the first j symbols of the
reference are used up. d(p, j) is the edit distance between the symbols of a partial path p and those j.
Tables have a row for each node and a column for each j, and Levenshtein's recursion fills them link by link.

Determinizing the whole composition would be slow, and most of its cells lie on no best alignment of any path.
So kernels first find the cells that may, and pynini gets only that narrow band.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import grown, hot, inline, kernel
from wfst_asr.fst.arrays import ArrayFst

MAX_CELLS = 50_000_000
"""The most nodes x reference symbols."""
MAX_ARCS = 20_000_000

_FAR = 1 << 28


class EditProblem(NamedTuple):
    """Link i, in topological order, has the symbols `symbols[offsets[i]:offsets[i + 1]]`. All int32."""

    source: np.ndarray
    target: np.ndarray
    offsets: np.ndarray
    symbols: np.ndarray
    reference: np.ndarray
    node_count: int

    @classmethod
    def of(cls, node_count: int, *arrays: np.ndarray) -> EditProblem:
        source, target, offsets, symbols, reference = (np.array(array, np.int32) for array in arrays)
        if node_count * (len(reference) + 1) > MAX_CELLS:
            raise WfstAsrError(
                f"{node_count} nodes are too many to align with {len(reference)} symbols; prune the lattice"
            )
        return cls(source, target, offsets, symbols, reference, node_count)

    def mirrored(self) -> EditProblem:
        """The same from the end backwards, so that one kernel serves for both directions."""
        last, offsets = self.node_count - 1, self.offsets[-1] - self.offsets
        arrays = (last - self.target, last - self.source, offsets, self.symbols, self.reference)
        return EditProblem.of(self.node_count, *(array[::-1] for array in arrays))

    def table(self) -> np.ndarray:
        """(nodes, reference + 1), with the start's row filled in."""
        rows = np.full((self.node_count, len(self.reference) + 1), _FAR, np.int32)
        rows[0] = np.arange(rows.shape[1])
        return rows


def least_errors(problem: EditProblem) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the fewest errors of any path up to it, and of any path on from it."""
    behind, ahead = problem.table(), problem.table()
    _least_errors(problem, behind, np.empty((2, behind.shape[1]), np.int32))
    _least_errors(problem.mirrored(), ahead, np.empty((2, behind.shape[1]), np.int32))
    return behind, ahead[::-1, ::-1]


def useful_cells(problem: EditProblem) -> np.ndarray:
    """A mask of cells within which every path has an alignment with the fewest errors.

    Each node gets an *anchor* k, the cell in which its oracle path aligns. One table holds a lower bound on
    d(p, j) - d(p, k) over all paths p to the node, and another the same for all paths from it. Where the two
    add up to more than 0, every path through the node aligns better at k than at j, so j can go. Ties go to
    the lower cell, which is safe because each path has one best alignment that is lowest everywhere.
    """
    length = len(problem.reference)
    anchors = np.add(*least_errors(problem)).argmin(axis=1)
    anchors[0], anchors[-1] = 0, length
    behind, ahead = problem.table(), problem.table()
    _regrets(problem, anchors, behind, np.empty((3, length + 1), np.int32))
    _regrets(problem.mirrored(), length - anchors[::-1], ahead, np.empty((3, length + 1), np.int32))
    return behind + ahead[::-1, ::-1] < (np.arange(length + 1) <= anchors[:, None])


def edit_acceptor(problem: EditProblem, cells: np.ndarray) -> tuple[ArrayFst, np.ndarray] | None:
    """The composition within a mask of cells, and each state's flat index in the mask. None if too large.

    It accepts link numbers + 1. The arc from (m, i) to (n, j) weighs the edit distance from its
    link's symbols to `reference[i:j]`; deletions are folded in, so there are no epsilons.
    """
    cells = cells.copy()
    cells[[0, -1]] = False
    cells[0, 0] = cells[-1, -1] = True
    counts = cells.sum(axis=1)
    if counts[problem.source] @ counts[problem.target] > MAX_ARCS:
        return None
    places = np.flatnonzero(cells)
    first = np.concatenate([[0], np.cumsum(counts)])
    arcs = _arcs(problem, first, places % cells.shape[1])
    final = np.full(len(places), np.inf)
    final[-1] = 0
    return ArrayFst.from_arcs(0, final, arcs[:, 0], arcs[:, 1], arcs[:, 2], weight=arcs[:, 3]), places


@inline
def _extend(problem: EditProblem, link: int, rows: np.ndarray, low: int, high: int) -> None:
    """Take `rows[0, low : high + 1]` across a link by Levenshtein's recursion. `rows[1]` is scratch."""
    row, step, reference = rows[0, low : high + 1], rows[1, low : high + 1], problem.reference[low:high]
    for at in range(problem.offsets[link], problem.offsets[link + 1]):
        symbol = problem.symbols[at]
        for j in range(len(reference)):  # Apart from the deletions below, so that it is vectorized.
            step[j] = min(row[j] + (reference[j] != symbol), row[j + 1] + 1)
        errors = row[0] = row[0] + 1
        for j in range(len(reference)):
            errors = row[j + 1] = min(step[j], errors + 1)


@hot
def _least_errors(problem: EditProblem, table: np.ndarray, rows: np.ndarray) -> None:
    length = len(problem.reference)
    for link in range(len(problem.source)):
        before, after = table[problem.source[link]], table[problem.target[link]]
        for j in range(length + 1):
            rows[0, j] = before[j]
        _extend(problem, link, rows, length - length, length)
        for j in range(length + 1):
            after[j] = min(after[j], rows[0, j])


@inline
def _costs_to(problem: EditProblem, link: int, anchor: int, costs: np.ndarray) -> None:
    """costs[i] bounds d(p + link, anchor) - d(p, i) from above, for any path p."""
    for i in range(len(costs)):
        costs[i] = abs(anchor - i)
    for at in range(problem.offsets[link + 1] - 1, problem.offsets[link] - 1, -1):
        diagonal = costs[anchor]
        costs[anchor] += 1
        for i in range(anchor - 1, -1, -1):
            matched = diagonal + (problem.reference[i] != problem.symbols[at])
            diagonal = costs[i]
            costs[i] = min(min(matched, diagonal + 1), costs[i + 1] + 1)
    for i in range(anchor + 1, len(costs)):
        costs[i] += costs[anchor]


@hot
def _regrets(problem: EditProblem, anchors: np.ndarray, table: np.ndarray, rows: np.ndarray) -> None:
    """table[n, j] bounds d(p, j) - d(p, anchors[n]) from below, over the paths p to node n."""
    length, costs = len(problem.reference), rows[2]
    for link in range(len(problem.source)):
        before, after = table[problem.source[link]], table[problem.target[link]]
        _costs_to(problem, link, anchors[problem.target[link]], costs)
        between = costs[anchors[problem.source[link]]]
        for i in range(length + 1):  # The new anchor is reached from cell i itself, or from the old one.
            rows[0, i] = max(-costs[i], before[i] - between)
        for j in range(1, length + 1):
            rows[0, j] = min(rows[0, j], rows[0, j - 1] + 1)
        _extend(problem, link, rows, length - length, length)
        for j in range(length + 1):
            after[j] = min(after[j], rows[0, j])


@kernel
def _arcs(problem: EditProblem, first: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Rows of (state, state, label, errors). Node n has the states `first[n]:first[n + 1]`."""
    arcs, count = np.empty((len(problem.source), 4), np.int32), 0
    rows = np.empty((2, len(problem.reference) + 1), np.int32)
    for link in range(len(problem.source)):
        source, target = problem.source[link], problem.target[link]
        if first[target] == first[target + 1]:
            continue
        high = position[first[target + 1] - 1]
        for state in range(first[source], first[source + 1]):
            low = position[state]
            if low > high:
                break
            for j in range(low, high + 1):
                rows[0, j] = j - low
            _extend(problem, link, rows, low, high)
            if count + high - low + 1 > len(arcs):
                arcs = grown(arcs, count + high - low + 1)
            for goal in range(first[target], first[target + 1]):
                if position[goal] >= low:
                    arcs[count, 0], arcs[count, 1] = state, goal
                    arcs[count, 2], arcs[count, 3] = link + 1, rows[0, position[goal]]
                    count += 1
    return arcs[:count]
