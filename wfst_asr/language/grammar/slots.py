"""Filling class tokens, such as `$CONTACT`, in an n-gram or a grammar."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pynini

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.corpus.normalize import fold
from wfst_asr.fst.acceptors import Body, relabel, replace, select_arcs, trim
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, RESERVED, WordAcceptor
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.grammar.network import (
    MAX_ARCS,
    SLOT_END,
    SLOT_START,
    Annotation,
    GrammarNetwork,
    LabelTable,
)

_log = logging.getLogger(__name__)

_LONGEST_SHOWN = 8


def fill_slots(
    base: Grammar | WordAcceptor, slots: Mapping[str, Grammar], *, max_copied_arcs: int = 2_000_000
) -> Grammar:
    """Put each slot's grammar in the place of its class token.

    The slot `name` (or `$name`) fills the token `$name` in any letter case, or failing that, the
    word `name`. The entries of an unweighted list share the token's probability evenly. A slot's
    grammar may use other slots.

    An n-gram needs a copy of the slot for each history that ends in the token. If the copies would
    pass `max_copied_arcs`, the histories with the fewest n-grams give way to their back-off history.
    """
    labels = LabelTable()
    if isinstance(base, WordAcceptor):
        outer, undefined = relabel(base.fst, labels.of(base.words)), {}
    else:
        outer, undefined = _relabelled(base, labels), dict(base.undefined)
    bodies = {name: _relabelled(grammar, labels) for name, grammar in slots.items()}
    symbols = list(labels)
    used = np.unique(np.concatenate([fst.ilabel for fst in (outer, *bodies.values())])).tolist()
    words = [symbols[label] for label in used if isinstance(symbols[label], str)]
    tokens = {name: labels.of(_class_tokens(name, words)).tolist() for name in slots}
    if sum(map(len, tokens.values())) > len(set().union(*tokens.values())):
        raise InputError(f"two of the slots {', '.join(slots)} fill the same class token")
    needs = {name: [n for n in slots if np.isin(tokens[n], bodies[name].ilabel).any()] for name in slots}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise InputError(f"a slot can't contain itself: {' in '.join(error.args[1])}") from None
    filled: dict[int, Body] = {}
    try:
        for name in order:
            undefined |= slots[name].undefined
            inner = replace(bodies[name], filled, max_arcs=bodies[name].arc_count + MAX_ARCS)
            start, end = (labels[Annotation(kind, name.removeprefix("$"))] for kind in (SLOT_START, SLOT_END))
            body = Body(inner, start, end, math.log(slots[name].phrase_count))
            filled |= dict.fromkeys(tokens[name], body)
        for token, body in filled.items():
            copies = max_copied_arcs // len(filled) // (body.fst.arc_count + 1)
            outer = _limit_histories(outer, token, copies, symbols[token])
        fst = replace(outer, filled, max_arcs=outer.arc_count + max_copied_arcs + MAX_ARCS)
    except WfstAsrError as error:
        raise InputError(f"the grammar's slots can't be filled: {error}") from None
    return Grammar.from_network(GrammarNetwork(fst, list(labels), undefined))


def _relabelled(grammar: Grammar, labels: LabelTable) -> ArrayFst:
    return relabel(grammar.annotated, labels.of((*grammar.acceptor.words, *grammar.annotations)))


def _class_tokens(name: str, words: Sequence[str]) -> list[str]:
    token = "$" + name.removeprefix("$")
    classes = [word for word in words if word.startswith("$") and not word[1:2].isdigit()]
    found = [word for word in words if word[:1] == "$" and fold(word) == fold(token)]
    if not found and name not in words:
        known = f"the class tokens are {', '.join(classes[:20])}" if classes else "no word starts with $"
        raise InputError(f"there is no class token {token} to fill; {known}")
    return found or [name]


def _limit_histories(fst: ArrayFst, token: int, copies: int, name: object) -> ArrayFst:
    """Let the token's arcs lead to about `copies` states, by shortening the least used histories."""
    arcs, back_offs = np.flatnonzero(fst.ilabel == token), fst.ilabel == BACK_OFF
    histories = np.unique(fst.target[arcs])
    if len(histories) <= max(copies, 1) or not back_offs.any():
        return fst
    shorter = np.full(fst.state_count, -1)
    shorter[fst.sources()[back_offs]] = fst.target[back_offs]
    # The shortest history that ends in the token stays: its back-off state is no target of the token.
    keep = ~np.isin(shorter, histories)
    keep[histories[np.argsort(-np.diff(fst.offsets)[histories], kind="stable")[:copies]]] = True
    target = fst.target.copy()
    for _ in histories:
        moving = arcs[~keep[target[arcs]]]
        if len(moving) == 0:
            break
        target[moving] = shorter[target[moving]]
    _log.warning(
        "%s ends %d histories, too many for a copy of the slot each; %d are kept, and the rest back off",
        *(name, len(histories), len(np.unique(target[arcs]))),
    )
    return fst._replace(target=target)


def entries_with(grammar: Grammar, words: Collection[str]) -> dict[str, str]:
    """For each of these words that stands only inside slots, an entry that has it, as `slot: its words`.

    The result is empty if some slot has no entry without such a word.
    """
    fst, symbols = grammar.annotated, (*grammar.acceptor.words, *grammar.annotations)
    steps = {SLOT_START: 1, SLOT_END: -1}
    step = np.array(
        [steps.get(each.kind, 0) if isinstance(each, Annotation) else 0 for each in symbols], np.float32
    )
    # Slots nest like brackets, so every path to a state has entered the same number more than it has left.
    counter = fst._replace(weight=step[fst.ilabel]).to_pynini()
    depth = np.array([float(each) for each in pynini.shortestdistance(counter)])
    is_wanted = np.array([each in words for each in symbols])
    is_wanted[fst.ilabel[depth[fst.sources()] == 0]] = False
    left = trim(select_arcs(fst, ~is_wanted[fst.ilabel]))
    if not np.isin(np.flatnonzero(step), left.ilabel).all():
        return {}
    source, arc_into = fst.sources(), np.zeros(fst.state_count, np.int64)
    arc_into[fst.target[::-1]] = np.arange(fst.arc_count)[::-1]

    def entry(arc: int) -> str:
        arcs = [arc]
        while len(arcs) < _LONGEST_SHOWN and step[fst.ilabel[arcs[0]]] <= 0:
            arcs.insert(0, int(arc_into[source[arcs[0]]]))
        while len(arcs) < 2 * _LONGEST_SHOWN and not step[fst.ilabel[arcs[-1]]]:
            arcs.append(
                int(fst.offsets[fst.target[arcs[-1]] + 1]) - 1
            )  # The slot's end sorts after any word.
        first, *rest = (symbols[label] for label in fst.ilabel[arcs] if label >= len(RESERVED))
        name = f"{first.text}:" if isinstance(first, Annotation) else f"... {first}"
        return " ".join([name, *(each for each in rest if isinstance(each, str))])

    labels, arcs = np.unique(fst.ilabel, return_index=True)
    return {
        str(symbols[label]): entry(arc) for label, arc in zip(labels, arcs, strict=True) if is_wanted[label]
    }
