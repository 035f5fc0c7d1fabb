"""Turning rules that call each other into loops.

A grammar is finite-state if each set of mutually recursive rules is left-linear or right-linear (Mohri and
Nederhof, 2001). `components` finds those sets, and `join` replaces the calls within one by epsilon arcs.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.language.acceptor import EPSILON

MAX_COPIED_ARCS = 500_000
"""The most wordless arcs that may be moved across the recursive calls of one set of rules."""


class Arc(NamedTuple):
    source: int
    target: int
    label: int
    cost: float


class Machine(NamedTuple):
    """A rule as an acceptor, in which a call is an arc with the callee's label."""

    start: int
    end: int
    arcs: list[Arc]

    def reversed(self) -> Machine:
        arcs = [Arc(target, source, label, cost) for source, target, label, cost in self.arcs]
        return Machine(self.end, self.start, arcs)


def components(root: int, callees: Mapping[int, Iterable[int]]) -> Iterator[list[int]]:
    """The sets of rules that call each other, callees first (Tarjan's algorithm, without recursion)."""
    unfinished, lowest = [root], {root: 0}
    walk = [(root, 0, iter(callees[root]))]
    while walk:
        rule, position, remaining = walk[-1]
        callee = next(remaining, None)
        if callee is None:
            walk.pop()
            if lowest[rule] == position:
                yield unfinished[position:]
                lowest.update(dict.fromkeys(unfinished[position:], len(callees)))
                del unfinished[position:]
            else:
                lowest[walk[-1][0]] = min(lowest[walk[-1][0]], lowest[rule])
        elif callee in lowest:
            lowest[rule] = min(lowest[rule], lowest[callee])
        else:
            lowest[callee] = len(unfinished)
            walk.append((callee, len(unfinished), iter(callees[callee])))
            unfinished.append(callee)


def join(
    members: Mapping[int, Machine], wordless: Container[int], states: Iterator[int], names: Mapping[int, str]
) -> Mapping[int, Machine]:
    """For each of a set of rules that call each other, a machine without those calls.

    A call that no word can follow becomes a jump to the callee's start, and one that no word can
    precede a jump from its end. That is exact if all calls are of one kind, or if there is one rule:
    A = A a | b A | A c A | d is b* d (a | c b* d)*. `states` gives unused state numbers.
    """
    arcs = [arc for machine in members.values() for arc in machine.arcs]
    calls = [arc for arc in arcs if arc.label in members]
    if not calls:
        return members
    forward = _Paths(list(members.values()), wordless)
    backward = _Paths([machine.reversed() for machine in members.values()], wordless)
    before, after = forward.states_after_words(), backward.states_after_words()
    left = [call for call in calls if call.target in after]
    if len(members) > 1 and left:
        left = calls
    for call in left:
        if call.source in before:
            raise WfstAsrError(
                f"{names[call.label]} can recur with words both before and after it, which is not "
                "finite-state; use recursion on one side only, or repetition"
            )
    joined = [arc for arc in arcs if arc.label not in members]
    limit, is_left = len(arcs) + 2 * len(calls) + MAX_COPIED_ARCS, set(left)
    for call in calls:
        callee = members[call.label]
        if call in is_left:
            head = backward.detour(call.target, call.source, callee.end, call.cost, states)
            joined += head.reversed().arcs
        else:
            joined += forward.detour(call.source, call.target, callee.start, call.cost, states).arcs
        if len(joined) > limit:
            raise WfstAsrError("too many tags and empty rules stand beside its recursive calls")
    shared = next(states)
    if left:
        joined += [Arc(shared, machine.start, EPSILON, 0.0) for machine in members.values()]
        return {label: Machine(shared, machine.end, joined) for label, machine in members.items()}
    joined += [Arc(machine.end, shared, EPSILON, 0.0) for machine in members.values()]
    return {label: Machine(machine.start, shared, joined) for label, machine in members.items()}


class _Paths:
    """Walks along the arcs of some rules, in one direction."""

    def __init__(self, machines: list[Machine], wordless: Container[int]) -> None:
        arcs = [arc for machine in machines for arc in machine.arcs]
        self._word_ends = [arc.target for arc in arcs if arc.label not in wordless]
        self._rule_ends = {machine.end for machine in machines}
        self._leaving = defaultdict(list)
        for arc in arcs:
            self._leaving[arc.source].append(arc)

    def states_after_words(self) -> set[int]:
        return self._reach(self._word_ends)

    def detour(self, source: int, rest: int, goal: int, cost: float, states: Iterator[int]) -> Machine:
        """From `source` to `goal` through a copy of what lies between `rest` and its rule's end.

        A jump never returns, so the tags and costs that follow the call have to come before it.
        """
        copy = {s: goal if s in self._rule_ends else next(states) for s in sorted(self._reach([rest]))}
        arcs = [Arc(copy[s], copy[arc.target], arc.label, arc.cost) for s in copy for arc in self._leaving[s]]
        return Machine(source, goal, [Arc(source, copy[rest], EPSILON, cost), *arcs])

    def _reach(self, starts: list[int]) -> set[int]:
        reached, pending = set(starts), list(set(starts))
        while pending:
            for arc in self._leaving[pending.pop()]:
                if arc.target not in reached:
                    reached.add(arc.target)
                    pending.append(arc.target)
        return reached
