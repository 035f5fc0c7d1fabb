"""Rules of regular expressions, as JSGF and HParse write them, and their expansion into a network."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.fst.acceptors import Body, optimize, replace, trim
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import EPSILON
from wfst_asr.language.grammar.network import (
    MAX_ARCS,
    Annotation,
    GrammarNetwork,
    LabelTable,
    without_reserved_word,
)
from wfst_asr.language.grammar.recursion import Arc, Machine, components, join

# Rules that are copied into each other multiply in size, unless they are optimized on the way.
_WORTH_SHRINKING, _MAX_SHRUNK = range(5_000, 500_000), 20


@dataclass(eq=False)
class Rule:
    """A named expression. One that is used but not defined has no body, and becomes a class token."""

    name: str
    """As the notation writes it: `<name>` or `$name`."""
    path: StrPath | None = None
    line: int | None = None
    body: Expression | None = field(default=None, repr=False)


class Series(NamedTuple):
    """Each item in turn."""

    items: Sequence[Expression]


class Choice(NamedTuple):
    """One of the items, at its cost."""

    items: Sequence[Expression]
    costs: Sequence[float] | None = None


class Repeat(NamedTuple):
    """The item, once or more."""

    item: Expression


Expression = str | Annotation | Rule | Series | Choice | Repeat
NULL, VOID = Series(()), Choice(())


def optional(item: Expression) -> Expression:
    """The item or nothing."""
    return Choice((item, NULL))


def series(items: Sequence[Expression]) -> Expression:
    """The simplest expression for the items in turn."""
    if any(item is VOID for item in items):
        return VOID
    return items[0] if len(items) == 1 else Series(items)


def expand(expression: Expression, path: StrPath | None = None) -> GrammarNetwork:
    """The network of an expression, with every rule that it uses filled in.

    A rule that is used once is built in place. The others are built once each, callees first, and
    copied. Recursion becomes loops, or an `InputError` if it is not finite-state.
    """
    root, labels, states = Rule("the grammar", path, body=expression), LabelTable(), count()
    uses = _count_uses(root)
    undefined = {}
    for rule in uses:
        if rule.body is None:
            name = rule.name.strip("<>$")
            rule.body = f"${name}"
            cause = f"{rule.name} is not defined; define it, or fill it with --slot {name}=FILE"
            undefined[rule.body] = str(InputError(cause, rule.path, rule.line))
    rules = {labels[rule]: rule for rule in (root, *(rule for rule in uses if uses[rule] > 1))}
    machines = {label: _build(rule, uses, labels, states) for label, rule in rules.items()}
    callees = {
        label: dict.fromkeys(arc.label for arc in machine.arcs if arc.label in rules)
        for label, machine in machines.items()
    }
    groups = list(components(labels[root], callees))
    entered = {labels[root]}.union(*({c for r in group for c in callees[r]} - set(group) for group in groups))
    wordless = {EPSILON, *(label for symbol, label in labels.items() if isinstance(symbol, Annotation))}
    built: dict[int, Body] = {}
    total, shrunk = 0, 0
    for group in groups:
        members = {label: machines[label] for label in group}
        rule = rules[group[0]]
        try:
            joined = join(members, wordless, states, {label: rules[label].name for label in group})
            inner = {callee: built[callee] for r in group for callee in callees[r] if callee not in members}
            for label in entered.intersection(group):
                fst = replace(_to_fst(joined[label]), inner, max_arcs=MAX_ARCS)
                total += fst.arc_count
                if rule is not root and fst.arc_count in _WORTH_SHRINKING and shrunk < _MAX_SHRUNK:
                    fst, shrunk = _shrink(fst), shrunk + 1
                built[label] = Body(fst)
                if total > 4 * MAX_ARCS:
                    raise WfstAsrError(f"it and its parts have more than {4 * MAX_ARCS:,} arcs")
        except WfstAsrError as error:
            raise InputError(f"in {rule.name}: {error}", rule.path, rule.line) from None
        if all(arc.label in wordless for arc in joined[group[0]].arcs):
            wordless.update(group)
    return GrammarNetwork(without_reserved_word(built[labels[root]].fst), list(labels), undefined)


def _count_uses(root: Rule) -> Counter[Rule]:
    uses: Counter[Rule] = Counter()
    pending = [root.body]
    while pending:
        node = pending.pop()
        if isinstance(node, Series | Choice):
            pending.extend(reversed(node.items))
        elif isinstance(node, Repeat):
            pending.append(node.item)
        elif isinstance(node, Rule):
            uses[node] += 1
            if uses[node] == 1:
                pending.append(node.body)
    return uses


def _build(rule: Rule, uses: Mapping[Rule, int], labels: LabelTable, states: Iterator[int]) -> Machine:
    """One rule's machine. No arc enters its start or leaves its end; a cost goes on the first arc."""
    machine = Machine(next(states), next(states), [])
    pending = [(rule.body, machine.start, machine.end, 0.0)]
    while pending:
        node, source, target, cost = pending.pop()
        if isinstance(node, str | Annotation) or (isinstance(node, Rule) and uses[node] > 1):
            machine.arcs.append(Arc(source, target, labels[node], cost))
        elif isinstance(node, Rule):
            pending.append((node.body, source, target, cost))
        elif isinstance(node, Choice):
            choices = zip(node.items, node.costs or [0.0] * len(node.items), strict=True)
            pending += [(item, source, target, cost + own) for item, own in choices if own < math.inf][::-1]
        elif isinstance(node, Repeat):
            first, last = next(states), next(states)
            links = ((source, first, cost), (last, first, 0.0), (last, target, 0.0))
            machine.arcs.extend(Arc(begin, end, EPSILON, own) for begin, end, own in links)
            pending.append((node.item, first, last, 0.0))
        elif node is not None and node.items:
            for item in node.items[:0:-1]:
                pending.append((item, middle := next(states), target, 0.0))
                target = middle
            pending.append((node.items[0], source, target, cost))
        else:
            machine.arcs.append(Arc(source, target, EPSILON, cost))
    return machine


def _shrink(fst: ArrayFst) -> ArrayFst:
    trimmed = trim(fst)
    optimized = optimize(trimmed) if trimmed.state_count else None
    return optimized if optimized and optimized.arc_count < fst.arc_count else fst


def _to_fst(machine: Machine) -> ArrayFst:
    source, target, label, cost = zip(*machine.arcs, strict=True) if machine.arcs else [()] * 4
    names, states = np.unique([machine.start, machine.end, *source, *target], return_inverse=True)
    final = np.full(len(names), np.inf)
    final[states[1]] = 0
    sources, targets = states[2:].reshape(2, -1)
    return ArrayFst.from_arcs(states[0], final, sources, targets, label, weight=cost)
