"""G, L, C, H and their compositions as pynini FSTs, to inspect or to build on.

C and H are what the compiler's own `apply_context` and `apply_topology` make of a loop over all labels.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pynini

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base import files
from wfst_asr.base.files import StrPath
from wfst_asr.base.units import Scales
from wfst_asr.fst import ArrayFst, symbol_table
from wfst_asr.graph.compiler import Compiler
from wfst_asr.graph.context import apply_context
from wfst_asr.graph.ctc import apply_ctc
from wfst_asr.graph.graph import Graph
from wfst_asr.graph.lexicon import FIRST_WORD_END, LexiconFst
from wfst_asr.graph.topology import Topology, apply_topology
from wfst_asr.language.acceptor import BACK_OFF, EPSILON, RESERVED, WordAcceptor
from wfst_asr.language.lexicon.lexicon import Lexicon

NAMES = ("G", "L", "C", "H", "LG", "CLG", "HCLG")


class Transducers:
    """The machines of one model, lexicon and word acceptor, each made when it is first read.

    All have symbol tables and are sorted by input label, so `pynini.compose` takes them as they are.
    Weights are negated natural logs, without scales. Besides phones and HMMs, the inner tapes hold `#0`
    for a back-off, `#1`, `#2`... after each word or pause, to tell homophones apart, and `#end` last.
    """

    def __init__(self, model: HmmSet, lexicon: Lexicon, acceptor: WordAcceptor) -> None:
        self._model, self._compiler = model, Compiler(model, lexicon, acceptor.used_words())
        self._g = self._compiler.relabel(acceptor)
        self._lexicon = self._compiler.lexicon_for(self._g)
        self._homophones = _homophone_numbers(self._lexicon)
        self._symbols = (*RESERVED, "#end", *(f"#{n + 1}" for n in range(self._homophones.max() + 1)))

    @cached_property
    def G(self) -> pynini.Fst:
        """Words to words, with LM costs. Back-off arcs read `#0` and write nothing."""
        words, g = self._compiler.words, self._g
        ilabel = g.ilabel * (g.ilabel < len(words))
        return _finished(g._replace(ilabel=ilabel, olabel=ilabel * (ilabel != BACK_OFF)), words, words)

    @cached_property
    def L(self) -> pynini.Fst:
        """Phones to words, with pauses and the costs of pronunciations."""
        fst, phones, words = self._lexicon.fst, self._model.context.phones, self._compiler.words
        first_phone = len(self._symbols)
        labels = np.concatenate(
            [
                np.arange(FIRST_WORD_END),
                FIRST_WORD_END + self._homophones,
                first_phone + np.arange(len(phones)),
            ]
        )
        costs = np.concatenate(
            [np.zeros(FIRST_WORD_END), -self._lexicon.word_ends.score, np.zeros(len(phones))]
        )
        # The compiler's loop for the epsilons of G isn't needed here.
        weight = np.where(fst.olabel < len(words), costs[fst.ilabel], np.inf)
        return _finished(
            fst._replace(ilabel=labels[fst.ilabel], weight=weight), (*self._symbols, *phones), words
        )

    @cached_property
    def C(self) -> pynini.Fst:
        """HMMs to phones, for every context that has an HMM. A phone's HMM comes with the next phone."""
        phones, hmms, first = self._model.context.phones, self._model.hmm_names, len(self._symbols)
        labels = np.append(BACK_OFF, np.arange(FIRST_WORD_END, first + len(phones)))
        if (table := self._compiler.table) is None:
            fst = apply_ctc(_loop(labels, labels), self._model.context, first)
        else:
            table = table._replace(hmm_of=np.where(table.hmm_of < 0, np.int32(len(hmms)), table.hmm_of))
            fst = apply_context(_loop(labels, labels), table, first, phones)
        ilabel = np.where(fst.ilabel < first, fst.ilabel, first + (fst.ilabel - first) // 2)
        weight = np.where(ilabel < first + len(hmms), 0, np.inf)
        return _finished(
            fst._replace(ilabel=ilabel, weight=weight), (*self._symbols, *hmms), (*self._symbols, *phones)
        )

    @cached_property
    def H(self) -> pynini.Fst:
        """Tied states, one for each frame, to HMMs, with the costs of transitions."""
        model, first = self._model, len(self._symbols)
        symbols, hmms = np.arange(BACK_OFF, first), np.arange(len(model.hmm_names))
        loop = _loop(np.append(symbols, first + 2 * hmms), np.append(symbols, first + hmms))
        topology = Topology.of(model, 1)
        fst = _frame_by_frame(apply_topology(loop, topology, first), topology.steps, first, model)
        return _finished(fst, _state_names(model), (*self._symbols, *model.hmm_names))

    @cached_property
    def LG(self) -> pynini.Fst:
        """L o G, determinized if G is deterministic and free of epsilons."""
        wanted = pynini.I_DETERMINISTIC | pynini.NO_I_EPSILONS
        composed = pynini.compose(self.L, self.G)
        if self.G.properties(wanted, True) == wanted:
            composed = pynini.determinize(composed, delta=1e-5)
        return composed.arcsort()

    @cached_property
    def CLG(self) -> pynini.Fst:
        """C o LG."""
        return pynini.compose(self.C, self.LG).arcsort()

    @cached_property
    def HCLG(self) -> pynini.Fst:
        """H o CLG: tied states to words, with every self-loop as an arc."""
        return pynini.compose(self.H, self.CLG).arcsort()

    def write(self, folder: StrPath) -> None:
        """Write G.fst, L.fst and so on, in OpenFst's binary format, with their symbol tables."""
        for name in NAMES:
            write_fst(getattr(self, name), Path(folder) / f"{name}.fst")


def graph_to_pynini(graph: Graph, model: HmmSet, scales: Scales | None = None) -> pynini.Fst:
    """What the decoder searches, as a transducer from tied states to words.

    Label s + 1 is one frame of state s. A path's weight is its negated total score, emissions aside.
    """
    fst, labels, scales = graph.to_arrays(), graph.labels, scales or Scales()
    word_of = np.zeros(len(labels), np.int32)
    word_of[FIRST_WORD_END : labels.first_piece] = labels.word_ends.word
    weight = scales.lm * fst.weight - labels.word_end_scores(fst.ilabel, scales)
    fst = fst._replace(olabel=word_of[fst.ilabel], weight=weight)
    fst = _frame_by_frame(fst, labels.steps, labels.first_piece, model)
    return _finished(fst, _state_names(model), labels.word_ends.words)


def write_fst(fst: pynini.Fst, path: StrPath) -> None:
    """Write an OpenFst binary file atomically."""
    files.write_bytes(path, fst.write_to_string())


def _frame_by_frame(fst: ArrayFst, steps: np.ndarray, first_piece: int, model: HmmSet) -> ArrayFst:
    """Spell each chain out as states with self-loops. All other input labels become epsilon."""
    costs = -np.append(model.transition_scores, 0)
    piece = (fst.ilabel - first_piece) >> 1
    source, output, owed = fst.sources(), fst.olabel.copy(), fst.weight.astype(np.float64)
    parts, count = [], fst.state_count
    for step in steps.transpose(1, 0, 2):
        state, loop, leave = np.where(piece[:, None] >= 0, step[np.maximum(piece, 0)], -1).T
        arcs = np.flatnonzero(state >= 0)
        nodes, label = count + np.arange(len(arcs)), state[arcs] + 1
        parts.append((source[arcs], nodes, label, output[arcs], owed[arcs]))
        parts.append((nodes, nodes, label, np.full(len(arcs), EPSILON), costs[loop[arcs]]))
        source[arcs], output[arcs], owed[arcs], count = nodes, EPSILON, 0, count + len(arcs)
        owed += costs[leave]
    parts.append((source, fst.target, np.full(len(source), EPSILON), output, owed))
    final = np.append(fst.final, np.full(count - fst.state_count, np.inf))
    return ArrayFst.from_arcs(fst.start, final, *map(np.concatenate, zip(*parts, strict=True)))


def _homophone_numbers(lexicon: LexiconFst) -> np.ndarray:
    """For each word end, how many before it end the same phones. A symbol for each word would make C huge."""
    seen, numbers = Counter[bytes](), []
    for phones in np.split(lexicon.phones, lexicon.phone_offsets[1:-1]):
        numbers.append(seen[phones.tobytes()])
        seen[phones.tobytes()] += 1
    return np.array(numbers)


def _loop(inputs: np.ndarray, outputs: np.ndarray) -> ArrayFst:
    nodes = np.zeros(len(inputs))
    return ArrayFst.from_arcs(0, [0], nodes, nodes, inputs, outputs)


def _state_names(model: HmmSet) -> tuple[str, ...]:
    return (RESERVED[EPSILON], *(f"s{state}" for state in range(model.state_count)))


def _finished(fst: ArrayFst, inputs: Sequence[str], outputs: Sequence[str]) -> pynini.Fst:
    """Without the arcs of infinite cost, and what only they reach."""
    kept = np.isfinite(fst.weight)
    arcs = (column[kept] for column in (fst.sources(), fst.target, fst.ilabel, fst.olabel, fst.weight))
    machine = ArrayFst.from_arcs(fst.start, fst.final, *arcs).to_pynini().connect().arcsort()
    return machine.set_input_symbols(symbol_table(inputs)).set_output_symbols(symbol_table(outputs))
