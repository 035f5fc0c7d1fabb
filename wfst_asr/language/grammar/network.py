"""What every notation is read into: an acceptor over words and annotations, which is not yet optimized."""

import gc
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from wfst_asr.base.errors import InputError
from wfst_asr.corpus.normalize import nfc
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, RESERVED

MAX_ARCS = 5_000_000
"""The most arcs that a grammar may have once its rules are expanded."""

MAX_COST = 1e30
"""Costs beyond this, of either sign, could overflow when added."""

TAG, SLOT_START, SLOT_END = "tag", "start", "end"

Phrases = Iterable[str | Sequence[str]] | Mapping[str, float]


class Annotation(NamedTuple):
    """A label that takes no speech: a tag, or the start or end of the slot named by `text`."""

    kind: str
    text: str


class LabelTable(dict[Hashable, int]):
    """Gives each word, annotation or rule the next label when it is first looked up.

    Words that differ only in Unicode form share a label, under their NFC form.
    """

    def __init__(self) -> None:
        super().__init__({name: label for label, name in enumerate(RESERVED)})

    def __missing__(self, symbol: Hashable) -> int:
        if isinstance(symbol, str) and (composed := nfc(symbol)) != symbol:
            return self[composed]
        self[symbol] = label = len(self)
        return label

    def of(self, symbols: Iterable[Hashable]) -> np.ndarray:
        """The label of each symbol."""
        return np.fromiter(map(self.__getitem__, symbols), np.int32)


class GrammarNetwork(NamedTuple):
    """An acceptor whose label i is `symbols[i]`, a word or an `Annotation`. It may have epsilon cycles."""

    fst: ArrayFst
    symbols: Sequence[Any]
    undefined: Mapping[str, str] = {}
    """For each class token that stands for an undefined rule, the error to give if it stays unfilled."""
    phrase_count: int = 1
    """The number of entries of an unweighted list, which share the probability of a slot."""


@contextmanager
def paused_collection() -> Iterator[None]:
    """Keep Python's cycle collector from running. As a decorator, it does so for the length of a call.

    A long list of phrases makes millions of small objects that live until it is compiled. The collector
    would go over them again and again, which doubles the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def without_reserved_word(fst: ArrayFst) -> ArrayFst:
    """The acceptor itself, unless the user wrote a word that would pass for a back-off arc."""
    if (fst.ilabel == BACK_OFF).any():
        raise InputError(f"the word {RESERVED[BACK_OFF]} is reserved; spell it another way")
    return fst


@paused_collection()
def phrase_network(phrases: Phrases) -> GrammarNetwork:
    """The network of a list of phrases, or of a mapping from phrases to relative weights."""
    if isinstance(phrases, str):
        raise TypeError("give a list of phrases, not one string")
    entries = [tuple(phrase.split() if isinstance(phrase, str) else phrase) for phrase in phrases]
    if isinstance(phrases, Mapping):
        costs, count = relative_costs(list(phrases.values())), 1
    else:
        entries = list(dict.fromkeys(entries))
        costs, count = np.zeros(len(entries)), len(entries)
    labels = LabelTable()
    label = labels.of(word for entry in entries for word in entry or RESERVED[:1])
    if len(label) > MAX_ARCS:
        raise InputError(f"the list has more than {MAX_ARCS:,} words")
    lengths = np.array([len(entry) or 1 for entry in entries], int)
    ends = np.cumsum(lengths)
    source, weight = np.arange(len(label)) + 1, np.zeros(len(label))
    target = source + 1
    source[ends - lengths], weight[ends - lengths], target[ends - 1] = 0, costs, 1
    final = np.full(len(label) + 2, np.inf)
    final[1] = 0
    fst = ArrayFst.from_arcs(0, final, source, target, label, weight=weight)
    return GrammarNetwork(without_reserved_word(fst), list(labels), phrase_count=count)


def relative_costs(weights: Sequence[float]) -> np.ndarray:
    """-log(weight / sum of weights) for each weight."""
    values = np.array(weights, float)
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError("weights must be finite and not negative, and at least one must be above 0")
    values /= values.max()
    with np.errstate(divide="ignore"):
        return np.log(values.sum()) - np.log(values)
