"""Acceptors that the user built with OpenFst or pynini, as grammars."""

from collections.abc import Mapping

import numpy as np

from wfst_asr.base.errors import InputError
from wfst_asr.fst.acceptors import is_cyclic, optimize, relabel, select_arcs, trim
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, EPSILON, RESERVED
from wfst_asr.language.grammar.network import GrammarNetwork, LabelTable

MAX_SPELLING_STEPS = 2_000_000
"""The most letters that are visited to list the words of an acceptor of text."""

_SPACES = b" \t\n\r"


def fst_network(fst: ArrayFst, symbols: Mapping[int, str] | None) -> GrammarNetwork:
    """The network of an acceptor of words, or without symbols, of UTF-8 text with spaces between words.

    Label 0 is epsilon. The symbol `#0` labels back-off arcs, whose output may be epsilon, as in Kaldi.
    """
    if fst.start < 0:
        raise InputError("the FST is empty")
    used, index = np.unique(fst.ilabel, return_inverse=True)
    if symbols is None:
        _require_acceptor(fst.ilabel == fst.olabel)
        if not all(32 <= label < 256 or label in (0, *_SPACES) for label in used.tolist()):
            raise InputError("the FST has no symbol table, and its labels are not text; give its symbols")
        return _spell_out(fst)
    names = {**symbols, EPSILON: RESERVED[EPSILON]}
    if missing := [label for label in used.tolist() if label not in names]:
        raise InputError(f"label {missing[0]} is not in the symbol table")
    labels = LabelTable()
    words = relabel(fst._replace(ilabel=index), labels.of(names[label] for label in used.tolist()))
    _require_acceptor((fst.ilabel == fst.olabel) | ((words.ilabel == BACK_OFF) & (fst.olabel == EPSILON)))
    return GrammarNetwork(words, list(labels))


def _require_acceptor(labels_agree: np.ndarray) -> None:
    if not labels_agree.all():
        raise InputError("this is a transducer, not an acceptor; project it onto the side with the words")


def _spell_out(text: ArrayFst) -> GrammarNetwork:
    """One arc for each way from the start, or from a space, to the next space or the end."""
    if not (text.weight > -np.inf).all():
        raise InputError("a weight is not a number")
    text = trim(text)
    fst = optimize(text) if text.state_count else None
    if fst is None:
        raise InputError("the FST accepts nothing, or is too large once its epsilons are removed")
    if is_cyclic(select_arcs(fst, ~np.isin(fst.ilabel, list(_SPACES)))):
        raise InputError("the FST has a loop without a space in it, so its words are endless")
    offsets, finals = fst.offsets.tolist(), fst.final.tolist()
    letters = list(zip(fst.ilabel.tolist(), fst.weight.tolist(), fst.target.tolist(), strict=True))
    end, arcs = fst.state_count, []
    word_starts, pending = {fst.start}, [(fst.start, fst.start, b"", 0.0)]
    for _ in range(MAX_SPELLING_STEPS):
        if not pending:
            break
        source, state, word, cost = pending.pop()
        if finals[state] < np.inf:
            arcs.append((source, end, word, cost + finals[state]))
        for letter, weight, target in letters[offsets[state] : offsets[state + 1]]:
            if letter not in _SPACES:
                pending.append((source, target, word + bytes([letter]), cost + weight))
                continue
            arcs.append((source, target, word, cost + weight))
            if target not in word_starts:
                word_starts.add(target)
                pending.append((target, target, b"", 0.0))
    else:
        raise InputError(f"the FST's words have more than {MAX_SPELLING_STEPS:,} letters in all")
    sources, targets, words, costs = zip(*arcs, strict=True)
    labels = LabelTable()
    try:
        label = labels.of(word.decode() or RESERVED[EPSILON] for word in words)
    except UnicodeDecodeError:
        raise InputError("the FST has no symbol table, and its labels are not UTF-8 bytes") from None
    final = np.append(np.full(end, np.inf), 0)
    return GrammarNetwork(
        ArrayFst.from_arcs(fst.start, final, sources, targets, label, weight=costs), list(labels)
    )
