"""The denominator and numerator graphs of lattice-free MMI, which the compiler makes from phones.

The denominator's G is an n-gram of the training data's phones, each of which is given to the compiler as a
word. The numerator's G is a string of placeholders, so that one graph serves every chunk of speech: a
chunk puts its own phones' scores in their places.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pynini
from scipy.sparse import csr_array, diags_array

from wfst_asr.acoustic.context import Silence
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.acceptor import RESERVED, WordAcceptor
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.training.network.forward_backward import FrameGraph
from wfst_asr.training.network.topology import untied_hmms

LEAK = 0.1
_LONG_HISTORY_COUNT = 50
"""How often three phones must occur for the LM to remember them all."""
_MOST_LONG_HISTORIES = 300
_SETTLING_FRAMES = 100


class PhoneLm(NamedTuple):
    """A trigram of phones, which is a 4-gram after the commonest histories.

    It isn't smoothed, so it has arcs only for what the data holds, and no back-off. That keeps the
    denominator small.
    """

    acceptor: WordAcceptor
    probabilities: list[np.ndarray]
    """The probability of each phone of each training sentence."""

    @classmethod
    def train(cls, sentences: Sequence[np.ndarray], names: tuple[str, ...]) -> PhoneLm:
        """The sentences are joined in a ring, since chunks of speech also run from one into the next."""
        phones, size = np.concatenate(sentences).astype(np.int64), len(names)
        pairs = np.roll(phones, 2) * size + np.roll(phones, 1)
        triples, triple_of, counts = np.unique(
            (np.roll(phones, 3) + 1) * size**2 + pairs, return_inverse=True, return_counts=True
        )
        rarest = np.sort(counts)[-_MOST_LONG_HISTORIES:][0]
        remembered = counts > max(rarest, _LONG_HISTORY_COUNT)
        state = np.unique(np.where(remembered[triple_of], triples[triple_of], pairs), return_inverse=True)[1]
        _, first, arc_of, uses = np.unique(
            state * size + phones, return_index=True, return_inverse=True, return_counts=True
        )
        probability = uses / np.bincount(state)[state[first]]
        arcs = state[first], np.roll(state, -1)[first], len(RESERVED) + phones[first]
        fst = ArrayFst.from_arcs(state[0], np.zeros(state.max() + 1), *arcs, weight=-np.log(probability))
        ends = np.cumsum([len(sentence) for sentence in sentences])
        each = np.split(probability[arc_of].astype(np.float32), ends[:-1])
        return cls(WordAcceptor(fst, (*RESERVED, *names)), each)


def denominator_graph(hmms: HmmSet, phone_lm: WordAcceptor) -> FrameGraph:
    """H o C o G. A chunk starts in each node as often as a long walk through the graph is there."""
    states, visits, moves = _frame_by_frame(hmms, phone_lm)
    initial = np.zeros(len(states))
    for _ in range(_SETTLING_FRAMES):
        initial += visits
        visits = visits @ moves
    return FrameGraph.of(states, initial / initial.sum(), moves, LEAK)


def numerator_graph(length: int) -> FrameGraph:
    """A string of so many phones, with the states of `untied_hmms`. A chunk may start anywhere in it."""
    hmms = untied_hmms(length)
    states, _, moves = _frame_by_frame(hmms, WordAcceptor.of_sentence(hmms.context.phones))
    return FrameGraph.of(states, np.ones(len(states)), moves)


def _frame_by_frame(hmms: HmmSet, phones: WordAcceptor) -> tuple[np.ndarray, np.ndarray, csr_array]:
    """Compile an acceptor of phones, and give its nodes' states, starting probabilities and moves.

    A node is an arc of the compiled graph that takes frames. Arcs that differ only in their sources are
    one node, and the arcs that take no frame are multiplied into the moves between nodes.
    """
    fst, steps = _compiled(hmms, phones)
    source, size = fst.sources(), fst.state_count
    probabilities = np.append(np.exp(hmms.transition_scores), 1)  # Transition -1 is no transition.
    state, loop, leave = steps[fst.ilabel].T
    weight, emits = np.exp(-fst.weight.astype(np.float64)), state >= 0
    _, first, node_of = np.unique(
        np.column_stack([fst.ilabel, fst.target])[emits], axis=0, return_index=True, return_inverse=True
    )
    arcs, count = np.flatnonzero(emits)[first], len(first)
    passing = csr_array(
        ((weight * probabilities[leave])[~emits], (source[~emits], fst.target[~emits])), (size, size)
    )
    entering = step = csr_array((weight[emits], (source[emits], node_of.ravel())), (size, count))
    while step.nnz:
        step = passing @ step
        entering = entering + step
    leaving = csr_array((probabilities[leave[arcs]], (np.arange(count), fst.target[arcs])), (count, size))
    moves = csr_array(leaving @ entering + diags_array(probabilities[loop[arcs]]))
    moves.eliminate_zeros()
    return state[arcs], entering[[fst.start]].toarray()[0], moves


def _compiled(hmms: HmmSet, phones: WordAcceptor) -> tuple[ArrayFst, np.ndarray]:
    """The minimized graph, and each label's tied state, self-loop and leaving transition (-1 for none)."""
    context = replace(hmms.context, silence=Silence(None))  # A pause is a phone like any other here.
    lexicon = Lexicon([Pronunciation(name, (name,)) for name in context.phones])
    graph = Compiler(hmms.changed(context=context), lexicon).state_graph(phones)
    steps = np.repeat(graph.labels.steps[:, 0], 2, axis=0)
    steps = np.concatenate([np.full((graph.labels.first_piece, 3), -1), steps])
    # The compiler gives each arc of G its own copy of an HMM. Minimizing shares those that lead the same way.
    machine = graph.fst._replace(olabel=graph.fst.ilabel).to_pynini()
    encoder = pynini.EncodeMapper("standard", encode_weights=True)
    return ArrayFst.from_pynini(
        machine.encode(encoder).arcsort().minimize(allow_nondet=True).decode(encoder)
    ), steps
