"""HCLG = share(H o C o min(det(L o G))): the one compiler for recognition, alignment and rescoring."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pynini
import pywrapfst

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst import ArrayFst
from wfst_asr.fst.files import drain
from wfst_asr.graph.context import ContextTable, apply_context
from wfst_asr.graph.ctc import apply_ctc
from wfst_asr.graph.graph import Graph, StateGraph
from wfst_asr.graph.labels import Labels
from wfst_asr.graph.lexicon import LexiconFst, is_silence, lexicon_fst
from wfst_asr.graph.sharing import CHAIN_LENGTH, share_prefixes
from wfst_asr.graph.topology import Topology, apply_topology
from wfst_asr.language.acceptor import BACK_OFF, EPSILON, RESERVED, UNKNOWN, WordAcceptor
from wfst_asr.language.lexicon.coverage import check_coverage
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

MAX_G_ARCS = 50_000_000
MAX_MINIMIZED_ARCS = 300_000
"""Minimizing a large L o G takes three times as long as all the rest, and saves only a few percent."""


class Compiler:
    """Compiles word acceptors for one tying and lexicon. Threads can share one.

    `words` lists the words that the acceptors may use: all of the lexicon's by default. A word without
    a pronunciation, or a phone without a model, is an error.
    """

    def __init__(self, model: HmmSet, lexicon: Lexicon, words: Iterable[str] | None = None) -> None:
        vocabulary = tuple(dict.fromkeys(lexicon if words is None else words))
        check_coverage(vocabulary, lexicon, model.context.phones).require_complete()
        self.model, self.lexicon, self.words = model, lexicon.subset(vocabulary), (*RESERVED, *vocabulary)
        self.table = None if model.context.is_ctc else ContextTable.of(model.context)
        self._labels = {word: label for label, word in enumerate(self.words)}
        self._lexicons: dict[bool, tuple[LexiconFst, pynini.Fst]] = {}

    @classmethod
    def for_transcripts(cls, model: HmmSet, lexicon: Lexicon, words: Sequence[str]) -> Compiler:
        """A compiler that speaks unknown words as `<unk>` is spoken, or else with the garbage model.

        With neither, only the acceptors that hold such a word fail.
        """
        garbage = model.context.silence.garbage
        spoken = lexicon[UNKNOWN][0].phones if UNKNOWN in lexicon else (garbage,) if garbage else ()
        unknown = [Pronunciation(word, spoken) for word in words if spoken and word not in lexicon]
        return cls(model, Lexicon([*lexicon.subset(words).pronunciations(), *unknown]))

    def graph(self, acceptor: WordAcceptor, *, optimize: bool = True) -> Graph:
        """The graph to decode with. Without `optimize` it is quicker to make and slower to search."""
        lexicon, phones = self.compose(acceptor, optimize=optimize)
        fst = self._in_context(phones, lexicon.first_phone)
        del phones
        fst = apply_topology(fst, self._chains, lexicon.first_phone)
        fst, labels = share_prefixes(fst, Labels(lexicon.word_ends, self._chains.steps))
        return Graph.of(fst, labels)

    def state_graph(self, acceptor: WordAcceptor) -> StateGraph:
        """The graph to align and train with. It isn't optimized, so sums over its paths are right."""
        lexicon, phones = self.compose(acceptor, optimize=False)
        fst = self._in_context(phones, lexicon.first_phone)
        fst = apply_topology(fst, self._states, lexicon.first_phone)
        return StateGraph.of(fst, self._state_labels, self._states, lexicon)

    def label_graph(self, names: Sequence[str]) -> StateGraph:
        """The graph of a string of model names, such as `a-b+c`, for forward-backward as HERest does it."""
        lexicon = self._lexicon(edges=True)[0]
        hmms = ArrayFst.linear([lexicon.first_phone + 2 * self.model.hmm_named(name) for name in names])
        fst = apply_topology(hmms, self._states, lexicon.first_phone)
        return StateGraph.of(fst, self._state_labels, self._states, lexicon)

    def compose(self, acceptor: WordAcceptor, *, optimize: bool) -> tuple[LexiconFst, ArrayFst]:
        """L, and L o G as an acceptor of phones and word ends."""
        g = self.relabel(acceptor)
        if g.arc_count > MAX_G_ARCS:
            raise WfstAsrError(f"G has {g.arc_count:,} arcs, over the limit of {MAX_G_ARCS:,}; prune the LM")
        lexicon, left = self._lexicon(edges=not self._starts_with_silence(g))
        right = g.to_pynini().arcsort("ilabel")
        # With word ends that name the words, L o G can be determinized whenever G is deterministic.
        optimize = optimize and right.properties(pynini.I_DETERMINISTIC, True) == pynini.I_DETERMINISTIC
        composed = pynini.compose(left, right).project("input")
        del right
        if composed.start() == pynini.NO_STATE_ID:
            raise WfstAsrError("the grammar or LM accepts no sentence that the dictionary can pronounce")
        phones = _optimized(composed, _holds_probabilities(g)) if optimize else ArrayFst.from_pynini(composed)
        return lexicon, phones._replace(olabel=phones.ilabel)

    def relabel(self, acceptor: WordAcceptor) -> ArrayFst:
        """G over this compiler's word table, with its epsilon arcs labelled as L expects."""
        labels = np.array([self._labels.get(word, -1) for word in acceptor.words], np.int32)
        labels[EPSILON] = len(self.words)
        ilabel = labels[acceptor.fst.ilabel]
        if (ilabel < 0).any():
            raise WfstAsrError(f"{acceptor.words[acceptor.fst.ilabel[ilabel.argmin()]]} has no pronunciation")
        return acceptor.fst._replace(ilabel=ilabel, olabel=ilabel)

    def lexicon_for(self, g: ArrayFst) -> LexiconFst:
        """The L that `compose` uses with a relabelled G."""
        return self._lexicon(edges=not self._starts_with_silence(g))[0]

    def _in_context(self, phones: ArrayFst, first_phone: int) -> ArrayFst:
        if self.table is None:
            return apply_ctc(phones, self.model.context, first_phone)
        return apply_context(phones, self.table, first_phone, self.model.context.phones)

    def _lexicon(self, edges: bool) -> tuple[LexiconFst, pynini.Fst]:
        if edges not in self._lexicons:
            lexicon = lexicon_fst(self.lexicon, self.words, self.model.context, edges=edges)
            self._lexicons[edges] = lexicon, lexicon.fst.to_pynini().arcsort("olabel")
        return self._lexicons[edges]

    def _starts_with_silence(self, g: ArrayFst) -> bool:
        """Whether G brings its own sentence boundaries, as an HTK grammar with SENT-START does."""
        first = np.unique(g.ilabel[g.offsets[g.start] : g.offsets[g.start + 1]])
        entries = (
            self.lexicon.get(self.words[label]) if label < len(self.words) else None for label in first
        )
        return len(first) > 0 and all(
            entry and is_silence(entry[0], self.model.context.silence) for entry in entries
        )

    @cached_property
    def _chains(self) -> Topology:
        return Topology.of(self.model, CHAIN_LENGTH)

    @cached_property
    def _states(self) -> Topology:
        return Topology.of(self.model, 1)

    @cached_property
    def _state_labels(self) -> Labels:
        return Labels(self._lexicon(edges=True)[0].word_ends, self._states.steps)


def _optimized(composed: pynini.Fst, summed: bool) -> ArrayFst:
    """Determinize, which builds the prefix tree and pushes each word's weight toward its root, and minimize.

    If `summed`, a branch weighs the sum of its words (the log semiring), which prunes far better than
    their best does. No path's weight changes, since no two paths have the same labels.
    """
    # Only one of these machines at a time is in pynini's roomy mutable form.
    packed = drain(composed).to_const("log" if summed else "standard")
    deterministic = pywrapfst.determinize(packed, delta=1e-5)
    del packed
    phones = drain(deterministic)
    if phones.arc_count > MAX_MINIMIZED_ARCS:
        return phones
    # With its weights encoded, minimization leaves them where they are.
    machine, encoder = phones.to_pynini(), pynini.EncodeMapper("standard", encode_weights=True)
    return ArrayFst.from_pynini(machine.encode(encoder).arcsort().minimize(allow_nondet=True).decode(encoder))


def _holds_probabilities(g: ArrayFst) -> bool:
    """Whether the words out of each state share a probability of about 1 or less, as an n-gram's do."""
    shares = np.exp(-np.maximum(g.weight, -10)) * (g.ilabel != BACK_OFF)
    return bool(np.bincount(g.sources(), shares).max(initial=0) < 2)
