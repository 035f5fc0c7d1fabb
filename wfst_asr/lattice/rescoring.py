"""New LM scores by composition with an n-gram or any other word acceptor.

An acceptor with epsilon back-off arcs only approximates an n-gram, since a path may back off where the
n-gram would not, and pynini has no failure arcs. So a kernel first walks over the pairs of a lattice node and
an LM state, as on-demand composition does in Kaldi. The LM states and arcs that it meets form a deterministic
acceptor in which back-off is already resolved, and pynini composes the lattice with that.
"""

import logging
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.hashing import KeyTable, number_key
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, RESERVED, WordAcceptor
from wfst_asr.language.ngram.model import NgramModel, NgramTables, advance
from wfst_asr.language.ngram.trie import ROOT
from wfst_asr.lattice import paths
from wfst_asr.lattice.defaults import SENTENCES
from wfst_asr.lattice.nbest import SentenceScorer, rescore_sentences
from wfst_asr.lattice.structure import OPEN_VOCABULARY, AnyLattice, BaseLattice
from wfst_asr.lattice.topology import EmptyLatticeError
from wfst_asr.lattice.transducers import link_fst, link_labels, unfold
from wfst_asr.lattice.vocabulary import SENTENCE_BOUNDARIES

log = logging.getLogger(__name__)

MAX_EXPANSION = 20_000_000
"""The most links that rescoring may give."""


def rescore(
    lattice: AnyLattice,
    lm: NgramModel | WordAcceptor | pynini.Fst | SentenceScorer,
    *,
    beam: float | None = None,
    weight: float = 1.0,
    sentences: int | None = None,
) -> AnyLattice:
    """Replace the LM scores. A link's new one is `weight` x the LM's + (1 - `weight`) x its old one.

    `lm` is an n-gram, a `WordAcceptor` (such as a grammar's), or a pynini acceptor with a symbol table.
    Nodes are split only where the LM tells their histories apart, and paths that it doesn't accept are
    dropped. The score of the sentence's end goes to each path's last link. With `beam`, histories that fall
    that far behind at a node are given up, and the result is pruned.

    `lm` may also be a function that gives the log probability of each in a list of sentences, such as a
    `CausalLm`. It is called once, with up to `sentences` (default 20) that cover the likeliest links. The
    result has those links, and all the paths that they form.
    """
    paths.require_acyclic(lattice)
    if not 0 <= weight <= 1 or not (beam is None or beam >= 0):
        raise WfstAsrError("the LM's weight must lie between 0 and 1, and the beam must be 0 or more")
    if callable(lm):
        result = rescore_sentences(lattice, lm, SENTENCES if sentences is None else sentences, weight)
    elif sentences is not None:
        raise WfstAsrError("a number of sentences applies only to an LM that scores whole sentences")
    elif isinstance(lm, NgramModel):
        result = _by_ngram(lattice, lm, math.inf if beam is None else beam, weight)
    else:
        acceptor, numbers = _prepared(lm) if isinstance(lm, WordAcceptor) else _with_symbols(lm)
        ids = np.array([numbers.get(word, np.iinfo(np.int32).max) for word in lattice.words])
        labels = _labels(lattice, ids, [word in numbers for word in lattice.words])
        result = _composed(lattice, labels, acceptor, np.zeros(lattice.link_count, bool), weight)
    return result if beam is None else paths.prune(result, beam)


def _by_ngram(lattice: AnyLattice, lm: NgramModel, beam: float, weight: float) -> AnyLattice:
    """With an open vocabulary, a word that the n-gram lacks keeps its old score, and has the history `<unk>`.

    The n-gram's own `<unk>` would not do. It stands for all unknown words together, with a probability that
    reflects how the LM was trained, and not how often the recognizer has to spell a word.
    """
    _warn_of_letter_case(lattice, lm)
    ids, known = lm.word_ids(lattice.words), [word in lm for word in lattice.words]
    labels = _labels(lattice, np.arange(len(ids)), known)
    is_open = OPEN_VOCABULARY.items() <= lattice.header.items()
    kept = (is_open & (labels > 0) & ~np.array(known))[lattice.word]
    scale = float(weight * lattice.scales.lm)
    other_scores = lattice.scores - scale * lattice.lm * ~kept
    links = _WalkedLinks(lattice.offsets, lattice.target, labels[lattice.word], other_scores, kept, ids)
    dropped = [] if is_open else [lattice.words[label] for label in labels[(labels > 0) & (ids < 0)]]
    lacking = f"the LM has no <unk>, and lacks {_some(dropped)}"
    try:
        result = _composed(lattice, labels, _reached_part(links, lm, scale, beam), kept, weight)
    except EmptyLatticeError as error:
        raise EmptyLatticeError(f"{error}: {lacking}") from None
    if dropped:
        log.warning("%s: paths were dropped because %s", lattice.name, lacking)
    return result


def _composed(
    lattice: AnyLattice, labels: np.ndarray, acceptor: pynini.Fst, kept: np.ndarray, weight: float
) -> AnyLattice:
    """The lattice with an acceptor's scores, given each word's label and the links that keep their own."""
    links = link_fst(lattice, link_labels(lattice), labels[lattice.word], None)
    product = pynini.compose(links.to_pynini(), acceptor)
    if product.num_states() == 0:
        raise EmptyLatticeError("the LM accepts no path of the lattice")
    copies, costs = unfold(lattice, ArrayFst.from_pynini(product))
    old = lattice.lm[copies.links]
    return lattice.expand(*copies, lm=np.where(kept[copies.links], old, (1 - weight) * old - weight * costs))


def _warn_of_letter_case(lattice: BaseLattice, lm: NgramModel) -> None:
    """Scoring every word as `<unk>` would otherwise pass for success."""
    unknown = [
        word for word, text in zip(lattice.words, lattice.text, strict=True) if text and word not in lm
    ]
    if near := [word for word in unknown if word.upper() in lm or word.lower() in lm]:
        log.warning("%s: the LM has %s only in another letter case", lattice.name, _some(near))


def _some(words: list[str]) -> str:
    return ", ".join(words[:5]) + ", ..." * (len(words) > 5)


def _labels(lattice: BaseLattice, numbers: np.ndarray, known: list[bool]) -> np.ndarray:
    """Each word's number, or epsilon if the LM doesn't see it. A silent word that it knows is seen."""
    seen = [
        bool(text) or (in_lm and word.upper() not in SENTENCE_BOUNDARIES)
        for word, text, in_lm in zip(lattice.words, lattice.text, known, strict=True)
    ]
    seen[0] = False
    return np.where(seen, numbers, 0).astype(np.int32)


@lru_cache(maxsize=2)
def _prepared(acceptor: WordAcceptor) -> tuple[pynini.Fst, dict[str, int]]:
    if (acceptor.fst.ilabel == BACK_OFF).any():
        raise WfstAsrError("this acceptor has back-off arcs; rescore with the n-gram model itself")
    numbers = {word: label for label, word in enumerate(acceptor.words) if label >= len(RESERVED)}
    # An HTK grammar has its sentence boundaries as words, and `_labels` hides those of the lattice.
    fst = acceptor.fst
    is_boundary = np.array([word.upper() in SENTENCE_BOUNDARIES for word in acceptor.words])[fst.ilabel]
    label = np.where(is_boundary, np.int32(0), fst.ilabel)
    weight = np.where(is_boundary, np.maximum(fst.weight, 0), fst.weight)  # Or a cycle could gain for ever.
    fst = fst._replace(ilabel=label, olabel=label, weight=weight)
    return fst.to_pynini().rmepsilon().arcsort("ilabel"), numbers


def _with_symbols(fst: pynini.Fst) -> tuple[pynini.Fst, dict[str, int]]:
    if not isinstance(fst, pynini.Fst) or fst.input_symbols() is None or fst.arc_type() != "standard":
        raise WfstAsrError("rescoring takes an n-gram, a WordAcceptor, or a tropical FST with input symbols")
    numbers = {word: label for label, word in fst.input_symbols() if label}
    acceptor = pynini.project(fst, "input").set_input_symbols(None).set_output_symbols(None)
    return acceptor.rmepsilon().arcsort("ilabel"), numbers


class _Walk(NamedTuple):
    """A walk over pairs of a lattice node and an LM state, and the LM states and arcs that it met."""

    states: KeyTable
    arcs: KeyTable
    """Keys are state number x 2^32 + label."""
    arc_score: np.ndarray
    arc_target: np.ndarray
    pairs: KeyTable
    """Keys are node x 2^32 + state number."""
    pair_score: np.ndarray
    next_pair: np.ndarray
    first_pair: np.ndarray
    top_score: np.ndarray
    """For each node, its best pair's score."""


class _WalkedLinks(NamedTuple):
    """The lattice as the walk sees it."""

    offsets: np.ndarray
    target: np.ndarray
    label: np.ndarray
    other_scores: np.ndarray
    """For each link, its total without the new LM's share."""
    kept: np.ndarray
    """For each link, whether it keeps its old LM score."""
    lm_word: np.ndarray
    """For each label, the LM's number for the word or else for `<unk>`; -1 if it has neither."""


_LOW = (1 << 32) - 1
_DONE, _NO_ROOM, _TOO_LARGE = range(3)


def _reached_part(links: _WalkedLinks, lm: NgramModel, scale: float, beam: float) -> pynini.Fst:
    """The deterministic acceptor, over the lattice's word numbers, of the n-grams that it needs."""
    nodes, room, outcome = len(links.offsets) - 1, 4 << len(links.target).bit_length(), _NO_ROOM
    while outcome == _NO_ROOM:
        states, arcs, pairs = (KeyTable.with_room(room) for _ in range(3))
        walk = _Walk(
            states,
            arcs,
            np.empty(room),
            np.empty(room, np.int32),
            pairs,
            np.empty(room),
            np.empty(room, np.int32),
            np.full(nodes, -1, np.int32),
            np.full(nodes, -np.inf),
        )
        outcome = _walk(links, lm.tables, lm.start_state, scale, float(beam), walk)
        room *= 2
    if outcome == _TOO_LARGE:
        raise WfstAsrError(f"rescoring would give over {MAX_EXPANSION} links; prune first, or give a beam")
    keys, count = arcs.used(), arcs.size[0]
    final = -lm.advance(states.used(), np.full(states.size[0], lm.end_id))[0]
    part = ArrayFst.from_arcs(
        0, final, keys >> 32, walk.arc_target[:count], keys & _LOW, weight=-walk.arc_score[:count]
    )
    return part.to_pynini().arcsort("ilabel")


@inline
def _reach(walk: _Walk, node: int, state: int, score: float) -> None:
    pair, new = number_key(walk.pairs, (node << 32) | state)
    if new:
        walk.next_pair[pair], walk.first_pair[node] = walk.first_pair[node], pair
    walk.pair_score[pair] = score if new else max(score, walk.pair_score[pair])
    walk.top_score[node] = max(score, walk.top_score[node])


@hot
def _walk(
    links: _WalkedLinks, tables: NgramTables, start: int, scale: float, beam: float, walk: _Walk
) -> int:
    """Visit the nodes in order, and take each of a node's LM states within the beam across its links."""
    origin, steps = number_key(walk.states, start)[0], 0
    _reach(walk, origin, origin, 0.0)
    for node in range(len(links.offsets) - 1):
        pair = walk.first_pair[node]
        while pair >= 0:
            state, score = walk.pairs.keys[pair] & _LOW, walk.pair_score[pair]
            pair = walk.next_pair[pair]
            if score < walk.top_score[node] - beam:
                continue
            degree = links.offsets[node + 1] - links.offsets[node]
            steps += degree
            if steps > MAX_EXPANSION:
                return _TOO_LARGE
            if max(walk.pairs.size[0], walk.arcs.size[0]) + degree >= len(walk.pair_score):
                return _NO_ROOM
            for link in range(links.offsets[node], links.offsets[node + 1]):
                label, total = links.label[link], score + links.other_scores[link]
                if label == 0:
                    _reach(walk, links.target[link], state, total)
                elif links.lm_word[label] >= 0 or links.kept[link]:
                    arc = _lm_arc(links, tables, walk, state, label)
                    total += 0.0 if links.kept[link] else scale * walk.arc_score[arc]
                    _reach(walk, links.target[link], walk.arc_target[arc], total)
    return _DONE


@inline
def _lm_arc(links: _WalkedLinks, tables: NgramTables, walk: _Walk, state: int, label: int) -> int:
    """The number of the arc that leaves an LM state with a label. The n-gram is asked only the first time."""
    arc, new = number_key(walk.arcs, (state << 32) | label)
    if new:
        score, history = 0.0, ROOT
        if links.lm_word[label] >= 0:
            score, history = advance(tables, walk.states.keys[state], links.lm_word[label])
        walk.arc_score[arc], walk.arc_target[arc] = score, number_key(walk.states, history)[0]
    return arc
