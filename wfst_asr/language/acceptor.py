"""G: the weighted word acceptor that n-grams, grammars, word strings and lattices all become."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pynini

from wfst_asr.base.storage import Tree, require, require_indices
from wfst_asr.base.stored import Stored
from wfst_asr.fst import ArrayFst, symbol_table
from wfst_asr.fst.acceptors import select_arcs, trim

EPSILON, BACK_OFF = 0, 1
RESERVED = ("<eps>", "#0")
"""The names of labels 0 and 1 in every word table."""

SENTENCE_START, SENTENCE_END, UNKNOWN = "<s>", "</s>", "<unk>"


@dataclass(frozen=True, eq=False)
class WordAcceptor(Stored):
    """An acceptor over words, whose weights are negated natural logs of LM probabilities.

    Label i is `words[i]`, and `words` starts with `RESERVED`. An n-gram's back-off arcs have the
    label `BACK_OFF`; its sentence boundaries are the start state and the final weights, not labels.
    """

    fst: ArrayFst
    words: tuple[str, ...]

    @classmethod
    def of_sentence(cls, sentence: Sequence[str]) -> WordAcceptor:
        """The acceptor of one word string."""
        labels = {word: label for label, word in enumerate(dict.fromkeys(sentence), len(RESERVED))}
        return cls(ArrayFst.linear([labels[word] for word in sentence]), (*RESERVED, *labels))

    def used_words(self) -> list[str]:
        """The words that label at least one arc."""
        labels = np.flatnonzero(np.bincount(self.fst.ilabel))
        return [self.words[label] for label in labels[labels >= len(RESERVED)]]

    def restricted_to(self, vocabulary: Container[str]) -> WordAcceptor:
        """The acceptor of those strings whose words are all in the vocabulary."""
        kept = np.array([word in vocabulary or word in RESERVED for word in self.words])[self.fst.ilabel]
        if kept.all():
            return self
        fst = trim(select_arcs(self.fst, kept))
        return WordAcceptor(fst._replace(olabel=fst.ilabel), self.words)

    def to_pynini(self) -> pynini.Fst:
        """A copy with its symbol tables."""
        symbols = symbol_table(self.words)
        return self.fst.to_pynini().set_input_symbols(symbols).set_output_symbols(symbols)

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        acceptor = super().from_tree(tree)
        require(acceptor.fst.ilabel is acceptor.fst.olabel, "G is not an acceptor")
        require_indices(acceptor.fst.ilabel, len(acceptor.words), "word labels")
        return acceptor
