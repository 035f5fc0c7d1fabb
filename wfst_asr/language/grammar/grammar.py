"""A grammar: the sentences that may be spoken, with their weights, tags and slots."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pynini

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.storage import Tree, require, require_indices
from wfst_asr.base.stored import StoredFile
from wfst_asr.corpus.normalize import nfc
from wfst_asr.fst.acceptors import is_cyclic, optimize, relabel, select_arcs, sort_arcs, trim
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.fst.drawing import to_dot
from wfst_asr.language.acceptor import BACK_OFF, EPSILON, RESERVED, WordAcceptor
from wfst_asr.language.grammar.jsgf import jsgf_network
from wfst_asr.language.grammar.network import (
    MAX_COST,
    SLOT_END,
    SLOT_START,
    TAG,
    Annotation,
    GrammarNetwork,
    Phrases,
    phrase_network,
)
from wfst_asr.language.grammar.openfst import fst_network
from wfst_asr.language.grammar.parsing import Parse, best_parse, viable_prefix
from wfst_asr.language.grammar.sampling import sample_sentences

_DRAWN_AS = {TAG: "{{{}}}", SLOT_START: "<{}>", SLOT_END: "</{}>"}

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Grammar(StoredFile):
    """A weighted set of word strings. A string's weight is that of its best derivation.

    Get one from `read_grammar`, `fill_slots` or a `from_` method.
    """

    file_format = ("grammar", 1)

    acceptor: WordAcceptor
    """G: trimmed, without tags or epsilons, and deterministic and minimal where the limits allow.
    One that holds an n-gram has wordless arcs instead, but no cycle of them, and no state has
    more than one epsilon and one `BACK_OFF` arc."""
    annotated: ArrayFst
    """The same strings with their annotations, whose labels follow those of the words. Arcs are sorted."""
    annotations: tuple[Annotation, ...] = ()
    undefined: Mapping[str, str] = field(default_factory=dict)
    """For each class token that stands for an undefined rule, what `require_filled` says of it."""
    phrase_count: int = 1
    """The number of entries, if this is an unweighted list."""

    @classmethod
    def from_phrases(cls, phrases: Phrases) -> Grammar:
        """Accept these phrases (strings or lists of words); a mapping gives each a relative weight."""
        return cls.from_network(phrase_network(phrases))

    @classmethod
    def from_jsgf(cls, text: str, *, rule: str | None = None, path: StrPath | None = None) -> Grammar:
        """Compile one rule, by default all public ones. Imports are looked for beside `path`."""
        return cls.from_network(jsgf_network(text, path, rule=rule))

    @classmethod
    def from_pynini(cls, fst: pynini.Fst, *, symbols: pynini.SymbolTable | None = None) -> Grammar:
        """Take an acceptor of words, or without any symbol table, one of UTF-8 text."""
        table = fst.input_symbols() or fst.output_symbols() if symbols is None else symbols
        if fst.arc_type() == "log64":
            fst = pynini.arcmap(fst, map_type="to_std")
        if not fst.verify():
            raise InputError("the FST has no start state, or is damaged")
        return cls.from_network(fst_network(ArrayFst.from_pynini(fst), dict(table) if table else None))

    @classmethod
    def from_network(cls, network: GrammarNetwork) -> Grammar:
        """Optimize what a reader has built. One with back-off arcs keeps its shape."""
        fst, words, annotations = _tidy(network)
        undefined = {token: cause for token, cause in network.undefined.items() if token in words}
        annotated = plain = None
        has_back_offs = (fst.ilabel == BACK_OFF).any()
        if not has_back_offs:
            plain = optimize(_words_only(fst, len(words)))
            annotated = (optimize(fst) or fst) if annotations and plain else plain
            if plain is None:
                _log.warning("the grammar keeps its wordless arcs: it would be too large without them")
        if annotated is None or plain is None:
            annotated = sort_arcs(_one_epsilon_each(fst, len(words)) if has_back_offs else fst)
            plain = _words_only(annotated, len(words))
            if is_cyclic(select_arcs(plain, plain.ilabel < len(RESERVED))):
                raise InputError(
                    "the grammar has a cycle without words, which can't be removed at this size or "
                    "beside an n-gram; make each repeated part and each slot take at least one word"
                )
        else:
            plain = sort_arcs(plain)
            annotated = sort_arcs(annotated) if annotations else plain
        return cls(WordAcceptor(plain, words), annotated, annotations, undefined, network.phrase_count)

    def __repr__(self) -> str:
        return f"<Grammar of {len(self._labels)} words and {self.acceptor.fst.arc_count} arcs>"

    @property
    def words(self) -> tuple[str, ...]:
        """The vocabulary."""
        return self.acceptor.words[len(RESERVED) :]

    def require_filled(self) -> None:
        """Raise `InputError` if a rule was used, but neither defined nor filled as a slot."""
        if self.undefined:
            raise InputError("\n".join(list(self.undefined.values())[:20]))

    def parse(self, words: str | Sequence[str]) -> Parse | None:
        """The scores, tags and slots along the best path, or None if the words are not accepted."""
        words, labels = self._words_and_labels(words)
        if -1 in labels:
            return None
        return best_parse(self.annotated, len(self.acceptor.words), self.annotations, words, labels)

    def accepts(self, words: str | Sequence[str]) -> bool:
        """Whether the words, given as a list or as one string, are a sentence of the grammar."""
        return self.parse(words) is not None

    def why_not(self, words: str | Sequence[str]) -> str:
        """Where a string that is not accepted leaves the grammar, and what could have come there."""
        words, given = self._words_and_labels(words)
        length, labels = viable_prefix(self.annotated, len(self.acceptor.words), given)
        names = [self.acceptor.words[label] for label in labels[:10]] + ["..."] * (len(labels) > 10)
        place = f"after {' '.join(words[:length])!r}" if length else "at the start"
        found = f"found {words[length]!r}" if length < len(words) else "the words end"
        return f"{place}, expected {' | '.join(names) or 'the end'}, but {found}"

    def sample(
        self, count: int = 1, *, seed: int | None = None, wind_up_after: int = 100
    ) -> list[tuple[str, ...]]:
        """Random sentences.

        Each step follows the weights, or without any, picks evenly among the next states. After
        `wind_up_after` words, a sentence takes a shortest way to its end.
        """
        return sample_sentences(self.acceptor, count, seed=seed, wind_up_after=wind_up_after)

    def to_pynini(self) -> pynini.Fst:
        """G with its symbol tables."""
        return self.acceptor.to_pynini()

    def to_dot(self) -> str:
        """Graphviz source of the acceptor with its tags and slots."""
        annotations = [_DRAWN_AS[kind].format(text) for kind, text in self.annotations]
        return to_dot(self.annotated, [*self.acceptor.words, *annotations])

    def to_tree(self) -> Tree:
        same_shape = self.annotated.target is self.acceptor.fst.target
        return {
            "marked": self.annotated.to_tree(),
            "plain": None if same_shape else self.acceptor.fst.to_tree(),
            "words": self.acceptor.words,
            "marks": self.annotations,
            "undefined": dict(self.undefined),
            "phrase_count": self.phrase_count,
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Grammar:
        words, annotations = tuple(tree["words"]), tuple(map(Annotation._make, tree["marks"]))
        undefined, phrase_count = dict(tree["undefined"]), tree["phrase_count"]
        texts = (*words, *(text for annotation in annotations for text in annotation), *undefined.values())
        require(words[:2] == RESERVED and set(map(type, texts)) == {str}, "its words are not text")
        require(all(kind in _DRAWN_AS for kind, _ in annotations), "its annotations are unknown")
        require(isinstance(phrase_count, int) and phrase_count > 0, "its number of phrases is wrong")
        annotated = _checked(tree["marked"], len(words) + len(annotations))
        plain = (
            _words_only(annotated, len(words))
            if tree["plain"] is None
            else _checked(tree["plain"], len(words))
        )
        wordless = plain.ilabel < len(RESERVED)
        require(not (wordless.any() and is_cyclic(select_arcs(plain, wordless))), "it has a wordless cycle")
        return cls(WordAcceptor(plain, words), annotated, annotations, undefined, phrase_count)

    def _words_and_labels(self, sentence: str | Sequence[str]) -> tuple[list[str], list[int]]:
        """A sentence's words, and their labels, with -1 for a word that the grammar lacks."""
        words = sentence.split() if isinstance(sentence, str) else list(sentence)
        return words, [self._labels.get(word) or self._labels.get(nfc(word), -1) for word in words]

    @cached_property
    def _labels(self) -> dict[str, int]:
        return {word: label for label, word in enumerate(self.words, len(RESERVED))}


def _tidy(network: GrammarNetwork) -> tuple[ArrayFst, tuple[str, ...], tuple[Annotation, ...]]:
    """The trimmed acceptor, and the words and then the annotations that it uses, numbered in that order."""
    fst, symbols = network.fst, network.symbols
    if not (_are_costs(fst.weight) and _are_costs(fst.final)):
        raise InputError("a weight is not a number, or is out of range")
    fst = trim(fst)
    if fst.state_count == 0:
        raise InputError("the grammar accepts nothing: no path leads from its start to its end")
    used = [label for label in np.flatnonzero(np.bincount(fst.ilabel)).tolist() if label >= len(RESERVED)]
    words = [label for label in used if isinstance(symbols[label], str)]
    annotations = [label for label in used if isinstance(symbols[label], Annotation)]
    labels = np.zeros(len(symbols), np.int32)
    labels[[EPSILON, BACK_OFF, *words, *annotations]] = np.arange(len(RESERVED) + len(used))
    names = (*RESERVED, *(symbols[label] for label in words))
    return relabel(fst, labels), names, tuple(symbols[label] for label in annotations)


def _words_only(fst: ArrayFst, word_count: int) -> ArrayFst:
    label = np.where(fst.ilabel < word_count, fst.ilabel, np.int32(EPSILON))
    return fst._replace(ilabel=label, olabel=label)


def _one_epsilon_each(fst: ArrayFst, word_count: int) -> ArrayFst:
    """Hang the epsilons and annotations of a state that has several on a chain of `BACK_OFF` arcs.

    G is then deterministic if the two count as different labels, however many slots it has.
    """
    source = fst.sources()
    arcs = np.flatnonzero(_words_only(fst, word_count).ilabel == EPSILON)
    arcs = arcs[np.bincount(source[arcs])[source[arcs]] > 1]
    links, first = fst.state_count + np.arange(len(arcs)), np.diff(source[arcs], prepend=-1) > 0
    before, source[arcs] = np.where(first, source[arcs], links - 1), links
    return ArrayFst.from_arcs(
        fst.start,
        np.append(fst.final, np.full(len(arcs), np.inf)),
        np.append(source, before),
        np.append(fst.target, links),
        np.append(fst.ilabel, np.where(first, EPSILON, BACK_OFF)),
        weight=np.append(fst.weight, np.zeros(len(arcs))),
    )


def _are_costs(costs: np.ndarray) -> bool:
    return bool(((np.abs(costs) <= MAX_COST) | (costs == np.inf)).all())


def _checked(tree: Tree, label_count: int) -> ArrayFst:
    fst = ArrayFst.from_tree(tree)
    require(fst.ilabel is fst.olabel, "it is not an acceptor")
    require_indices(fst.ilabel, label_count, "its labels")
    require(np.isfinite(fst.weight).all() and (fst.final > -np.inf).all(), "its weights are not numbers")
    require(((np.diff(fst.ilabel) >= 0) | (np.diff(fst.sources()) > 0)).all(), "its arcs are out of order")
    return fst
