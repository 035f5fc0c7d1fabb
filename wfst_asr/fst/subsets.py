"""Determinization and epsilon removal of acceptors, within a budget.

This is Mohri's weighted subset construction, over the tropical semiring. A state of the result is a
subset: some states of the input, each with a residual, the cost that is still owed on the way to it.
Subsets are expanded in the order in which they are found, in three steps:

1. Follow epsilon arcs from the members, which gives the subset's closure.
2. Group the arcs that leave the closure. Each group becomes one arc of the result, with the group's least
   cost. To determinize, arcs are grouped by label; only to remove epsilons, by label and target.
3. The group's targets, with the rest of their costs as residuals, are the subset that the arc leads to.

OpenFst does the same, but can't be stopped once it diverges, which a user's grammar may make it do.
This one counts its steps, and gives up.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.hashing import KeyTable, mix, number_key
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.fst.arrays import ArrayFst

_QUANTUM = 2.0**-18  # Residual costs are whole multiples of this, so that subsets compare exactly.
_CEILING = 10_000_000
_OVER_BUDGET, _NEGATIVE_CYCLE = -1, -2


class _Closure(NamedTuple):
    """The states that epsilon arcs reach from one subset. All arrays are indexed by state."""

    visitor: np.ndarray
    """One more than the subset that last reached the state."""
    cost: np.ndarray
    depth: np.ndarray
    queued: np.ndarray
    queue: np.ndarray
    reached: np.ndarray


class _Groups(NamedTuple):
    """The arcs that leave a closure, as one linked list for each arc of the result."""

    of_arc: np.ndarray
    head: np.ndarray
    following: np.ndarray
    cost: np.ndarray
    used: np.ndarray


class _Subsets(NamedTuple):
    """The subsets found so far. Subset i has the members `first[i]:first[i + 1]`, in any order."""

    first: np.ndarray
    state: np.ndarray
    residual: np.ndarray
    position: np.ndarray
    """Where each state was last put among the members."""
    known: KeyTable


def determinize(fst: ArrayFst) -> ArrayFst | None:
    """An equivalent deterministic acceptor without epsilons, or None if that would be too large.

    The result may have 100,000 states and 2 million arcs, and on top 10 times the input's, up to 10
    million. Each arc takes the least cost of those it stands for; an epsilon's moves to the next label.
    """
    return _construct(fst, fst.ilabel)


def remove_epsilons(fst: ArrayFst) -> ArrayFst | None:
    """An equivalent acceptor without epsilons, or None if that would pass `determinize`'s limits."""
    pairs = fst.ilabel.astype(np.int64) * fst.state_count + fst.target
    return _construct(fst, np.unique(pairs, return_inverse=True)[1].astype(np.int32))


def _construct(fst: ArrayFst, group_of_arc: np.ndarray) -> ArrayFst | None:
    def integers(size: int) -> np.ndarray:
        return np.zeros(size, np.int32)  # Pages that are never touched cost nothing.

    states, arcs, labels = fst.state_count, fst.arc_count, int(group_of_arc.max(initial=0)) + 1
    max_states, max_arcs = 100_000 + min(10 * states, _CEILING), 2_000_000 + min(10 * arcs, _CEILING)
    closure = _Closure(integers(states), np.zeros(states), *(integers(states) for _ in range(4)))
    groups = _Groups(group_of_arc, integers(labels) - 1, integers(arcs), np.zeros(arcs), integers(labels))
    subsets = _Subsets(
        first=integers(max_states + 2),
        state=integers(2 * max_arcs),
        residual=np.zeros(2 * max_arcs),
        position=integers(states),
        known=KeyTable.with_room(max_states + 1),
    )
    label, weight = integers(max_arcs), np.zeros(max_arcs, np.float32)
    final = np.zeros(max_states, np.float32)
    out = ArrayFst(0, final, integers(max_states + 1), label, label, weight, integers(max_arcs))
    count = _expand(fst, closure, groups, subsets, out, 25 * max_arcs)
    if count == _NEGATIVE_CYCLE:
        raise WfstAsrError("a cycle without words has a probability above 1, so no path is the best")
    if count == _OVER_BUDGET:
        return None
    label, weight, target = (array[: out.offsets[count]].copy() for array in (label, weight, out.target))
    return ArrayFst(0, final[:count].copy(), out.offsets[: count + 1].copy(), label, label, weight, target)


@hot
def _expand(
    fst: ArrayFst, closure: _Closure, groups: _Groups, subsets: _Subsets, out: ArrayFst, budget: int
) -> int:
    """Fill `out`, and return its number of states or a negative status."""
    subsets.state[0], subsets.first[1] = fst.start, 1
    _find_or_add(subsets, 0)
    subset, count, arc_count = 0, 1, 0
    while subset < count:
        reached, budget = _close(fst, closure, subsets, subset, budget)
        if reached < 0:
            return reached
        final, used = _group_arcs(fst, closure, reached, groups)
        for index in range(used):
            no_room = subsets.first[count] + len(fst.final) > len(subsets.state)
            if no_room or count == len(out.final) or arc_count == len(out.target):
                return _OVER_BUDGET
            head = groups.head[groups.used[index]]
            groups.head[groups.used[index]] = -1
            out.ilabel[arc_count] = fst.ilabel[head]
            out.weight[arc_count] = _gather(fst, groups, head, subsets, count)
            out.target[arc_count] = _find_or_add(subsets, count)
            count += out.target[arc_count] == count
            arc_count += 1
        out.final[subset], out.offsets[subset + 1] = final, arc_count
        subset += 1
    return count


@inline
def _close(fst: ArrayFst, closure: _Closure, subsets: _Subsets, subset: int, budget: int) -> tuple[int, int]:
    """Bellman-Ford over epsilon arcs. Returns the number of states reached, and the budget left."""
    size, reached = len(fst.final), 0
    for member in range(subsets.first[subset], subsets.first[subset + 1]):
        state = subsets.state[member]
        closure.visitor[state], closure.cost[state] = subset + 1, subsets.residual[member] * _QUANTUM
        closure.depth[state], closure.queued[state] = 0, 1
        closure.reached[reached] = closure.queue[reached] = state
        reached += 1
    front, back = 0, reached
    while front < back:
        state = closure.queue[front % size]
        front += 1
        closure.queued[state] = 0
        budget -= 1 + fst.offsets[state + 1] - fst.offsets[state]
        if closure.depth[state] > reached:
            return _NEGATIVE_CYCLE, budget
        if budget < 0:
            return _OVER_BUDGET, budget
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            if fst.ilabel[arc] != 0:
                continue
            target, cost = fst.target[arc], closure.cost[state] + fst.weight[arc]
            if closure.visitor[target] != subset + 1:
                closure.visitor[target], closure.reached[reached] = subset + 1, target
                reached += 1
            elif cost > closure.cost[target] - _QUANTUM:
                continue
            closure.cost[target], closure.depth[target] = cost, closure.depth[state] + 1
            if not closure.queued[target]:
                closure.queued[target], closure.queue[back % size] = 1, target
                back += 1
    return reached, budget


@inline
def _group_arcs(fst: ArrayFst, closure: _Closure, reached: int, groups: _Groups) -> tuple[float, int]:
    """List the labelled arcs that leave a closure. Returns its final cost, and the number of groups."""
    final, used = np.inf, 0
    for index in range(reached):
        state = closure.reached[index]
        final = min(final, closure.cost[state] + fst.final[state])
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            if fst.ilabel[arc] != 0:
                group = groups.of_arc[arc]
                if groups.head[group] < 0:
                    groups.used[used] = group
                    used += 1
                groups.following[arc], groups.head[group] = groups.head[group], arc
                groups.cost[arc] = closure.cost[state] + fst.weight[arc]
    return final, used


@inline
def _gather(fst: ArrayFst, groups: _Groups, arc: int, subsets: _Subsets, new: int) -> float:
    """Write the targets of a list of arcs as subset `new`, and return their least cost."""
    begin = end = subsets.first[new]
    least = np.inf
    while arc >= 0:
        target, cost = fst.target[arc], groups.cost[arc]
        member = subsets.position[target]
        if begin <= member < end and subsets.state[member] == target:
            subsets.residual[member] = min(subsets.residual[member], cost)
        else:
            subsets.position[target], subsets.state[end], subsets.residual[end] = end, target, cost
            end += 1
        least = min(least, cost)
        arc = groups.following[arc]
    for member in range(begin, end):
        subsets.residual[member] = np.rint((subsets.residual[member] - least) / _QUANTUM)
    subsets.first[new + 1] = end
    return least


@inline
def _find_or_add(subsets: _Subsets, new: int) -> int:
    """The known subset that equals the one just gathered, or else `new`."""
    key = 0  # A sum, since the members come in any order.
    for member in range(subsets.first[new], subsets.first[new + 1]):
        key += mix(subsets.state[member] + 1, int(min(subsets.residual[member], 1e18)))
    while True:
        subset, is_new = number_key(subsets.known, key)
        if is_new or _is_same(subsets, subset, new):
            return subset
        key += 1


@inline
def _is_same(subsets: _Subsets, known: int, new: int) -> bool:
    begin, end = subsets.first[new], subsets.first[new + 1]
    for member in range(subsets.first[known], subsets.first[known + 1]):
        twin = subsets.position[subsets.state[member]]
        is_member = begin <= twin < end and subsets.state[twin] == subsets.state[member]
        if not is_member or subsets.residual[twin] != subsets.residual[member]:
            return False
    return subsets.first[known + 1] - subsets.first[known] == end - begin
