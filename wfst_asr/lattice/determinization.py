"""Determinization: one path for each word sequence, the best, made of the original links.

Kaldi's lattice determinization (Povey et al., 2012) carries alignments along in a special semiring. pynini
has no such weights, so the work is done in two steps:

1. pynini determinizes the lattice as a weighted acceptor of words. Each state of the result stands for a
   subset of the lattice's nodes, whose scores differ from each other by fixed amounts.
2. A kernel recovers those subsets, state by state. Each *pair* of a state and a node in its subset becomes a
   node of the new lattice. For each arc into the state, only the best link into each pair is kept. So from
   the end backwards, a word sequence leaves no choice of link.
"""

import logging
import math
from typing import NamedTuple

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.base.ragged import gather_runs
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START
from wfst_asr.lattice import paths
from wfst_asr.lattice.structure import AnyLattice
from wfst_asr.lattice.transducers import bounded_determinize, word_fst

log = logging.getLogger(__name__)

MAX_STATES = 50_000
"""The default limit on determinized states, for lattices that have fewer nodes than this."""

_DELTA = 1e-3
"""Sets of nodes whose score differences agree to within this are one state."""


def determinize(
    lattice: AnyLattice, beam: float | None = None, *, max_states: int | None = None
) -> AnyLattice:
    """Keep one path for each word sequence: its best, with its times, marks and separate scores.

    Silent words and pronunciation variants don't tell sequences apart. With `beam`, every sequence
    within it of the best is kept, and most others go. `max_states` bounds the memory (default: 50,000
    or the number of nodes); at that limit the beam is tightened, with a warning.
    """
    limit = max(MAX_STATES, lattice.node_count) if max_states is None else max_states
    if limit < 1:
        raise WfstAsrError("the limit on states must be 1 or more")
    width = math.inf if beam is None else beam
    tightened = False
    while True:
        if width != math.inf:
            lattice = paths.prune(lattice, width)
        weight = None if width == math.inf else width + _DELTA
        words = word_fst(lattice, paths.reduced_costs(lattice))
        words = bounded_determinize(words, limit + 1, delta=_DELTA, beam=weight)
        if words.num_states() <= limit:
            result = best_alignments(lattice, lattice.label, ArrayFst.from_pynini(words.connect().topsort()))
            break
        tightened = True
        # Pruning first leaves fewer rivals at each state, so a wider beam than the one reached may fit.
        width = min(0.8 * min(width, paths.shortfalls(lattice).max()), 2 * _beam_reached(words))
        if width < _DELTA:  # So many paths tie for the best that no beam helps.
            result, width = lattice.select(paths.best_links(lattice)), 0
            break
    if tightened:
        log.warning("%s: tightened the beam to %.1f to stay within %d states", lattice.name, width, limit)
    return result


def word_network(
    lattice: AnyLattice, beam: float | None = None, *, max_states: int | None = None
) -> AnyLattice:
    """The word sequences of `determinize` with their LM scores alone, in the form that `HDecode -w` needs.

    Every path runs from `<s>` to `</s>` without pauses. All links into a node have the same word, and those
    out of it have different words. Such a node stands for many times, so the network has none.
    """
    lattice = determinize(lattice, beam, max_states=max_states)
    limit = 4 * max(max_states or MAX_STATES, lattice.node_count)
    fst = ArrayFst.from_pynini(bounded_determinize(word_fst(lattice, -lattice.lm), limit + 1, delta=_DELTA))
    if fst.state_count > limit:
        raise WfstAsrError(f"its word network needs over {limit} states; give a narrower beam")
    # Node 1 follows <s>. The nodes after it are the states, each once for every word that enters it.
    entries, entry_of_arc = np.unique(np.column_stack([fst.target, fst.ilabel]), axis=0, return_inverse=True)
    states = np.append(fst.start, entries[:, 0])
    offsets, arcs = gather_runs(fst.offsets, states)
    nodes, last = 1 + np.arange(len(states)), np.isfinite(fst.final[states])
    end, finals, opening = len(states) + 1, np.count_nonzero(last), len(lattice.words)
    return type(lattice)(
        name=lattice.name,
        words=[*lattice.words, SENTENCE_START, SENTENCE_END],
        times=np.zeros(end + 1),
        source=np.concatenate([[0], np.repeat(nodes, np.diff(offsets)), nodes[last]]),
        target=np.concatenate([[1], 2 + entry_of_arc.ravel()[arcs], np.full(finals, end)]),
        word=np.concatenate([[opening], fst.ilabel[arcs], np.full(finals, opening + 1)]),
        lm=np.concatenate([[0], -fst.weight[arcs], -fst.final[states[last]]]),
        scales=lattice.scales,
        outputs=lattice.outputs,
        header=lattice.header,
    )


def best_alignments(lattice: AnyLattice, labels: np.ndarray, sequences: ArrayFst) -> AnyLattice:
    """The best path for each word sequence of an acceptor. `labels` has each link's label in it.

    The acceptor is topologically sorted, and either a tree or part of the determinized `word_fst`.
    """
    links = _LabelledLinks(lattice.offsets, lattice.target, labels, lattice.scores)
    subset, chains = _Subset.empty(lattice.node_count), _Chains.empty(sequences, len(lattice.words))
    found, state = _Found.with_room(3 * lattice.node_count, 3 * lattice.link_count), 0
    while (state := _recover(links, sequences, state, subset, chains, found)) < sequences.state_count:
        found = found.doubled()
    states, nodes = found.pairs[: found.counts[_PAIRS]].T
    kept = found.kept[: found.counts[_KEPT]]
    # All the pairs of a final state with the lattice's end become one new end.
    ends = (nodes == lattice.node_count - 1) & np.isfinite(sequences.final[states])
    target = np.where(ends[kept[:, _TO]], len(nodes), kept[:, _TO])
    return lattice.expand(np.append(nodes, lattice.node_count - 1), kept[:, _LINK], kept[:, _FROM], target)


def _beam_reached(partial: pynini.Fst) -> float:
    """States are expanded best first, so all within this beam fitted."""
    arrays = ArrayFst.from_pynini(partial)
    distances = np.array([float(distance) for distance in pynini.shortestdistance(partial)])
    expanded = np.diff(arrays.offsets)[: len(distances)] > 0
    return float(distances[expanded].max(initial=0))


class _LabelledLinks(NamedTuple):
    offsets: np.ndarray
    target: np.ndarray
    label: np.ndarray
    score: np.ndarray


class _Subset(NamedTuple):
    """The lattice nodes of the state that is being worked on. All arrays but `nodes` are indexed by node."""

    nodes: np.ndarray
    """The members, in rising order."""
    state: np.ndarray
    """The last state whose subset had the node. It saves clearing the arrays between states."""
    score: np.ndarray
    """The best score of a path to the node."""
    silent_link: np.ndarray
    """The last link of that path if it is silent, and -1 if it has a word."""
    silent_source: np.ndarray
    """The pair that this silent link leaves."""
    pair: np.ndarray
    """The number of the node's pair with the state."""
    winner: np.ndarray
    """The latest row of `_Found.kept` whose word link enters the node."""

    @classmethod
    def empty(cls, size: int) -> _Subset:
        nodes, state, *others = np.full((6, size), -1, np.int32)
        return cls(nodes, state, np.empty(size), *others)


class _Chains(NamedTuple):
    """Linked lists over the acceptor's arcs, each of which ends in -1."""

    first_arc: np.ndarray
    """For each state, an arc into it."""
    next_arc: np.ndarray
    """For each arc, another with the same target."""
    first_candidate: np.ndarray
    """For each arc, a row of `_Found.candidates`."""
    arc_of_label: np.ndarray
    """For each label, its arc out of the latest state that had one."""

    @classmethod
    def empty(cls, fst: ArrayFst, label_count: int) -> _Chains:
        sizes = (fst.state_count, fst.arc_count, fst.arc_count, label_count)
        return cls(*(np.full(size, -1, np.int32) for size in sizes))


class _Found(NamedTuple):
    """The tables that grow. `counts` has the rows in use of `pairs`, `candidates` and `kept`."""

    counts: np.ndarray
    pairs: np.ndarray
    """Rows of (state, node)."""
    pair_score: np.ndarray
    candidates: np.ndarray
    """Rows of (pair, link, next row): the links that could stand for an arc of the acceptor."""
    kept: np.ndarray
    """Rows of (pair, link, pair): the new lattice's links. Each is a candidate or a pair's silent link."""

    @classmethod
    def with_room(cls, pairs: int, candidates: int) -> _Found:
        links = (np.empty((size, 3), np.int32) for size in (candidates, pairs + candidates))
        return cls(np.zeros(3, np.int64), np.empty((pairs, 2), np.int32), np.empty(pairs), *links)

    def doubled(self) -> _Found:
        return _Found(self.counts, *(np.concatenate([table, np.empty_like(table)]) for table in self[1:]))


_PAIRS, _CANDIDATES, _KEPT = range(3)
_FROM, _LINK, _TO = range(3)
_NEXT = _TO


@hot
def _recover(
    links: _LabelledLinks, fst: ArrayFst, first: int, subset: _Subset, chains: _Chains, found: _Found
) -> int:
    """Work through the states from `first` on. Gives the state at which room ran out, or their number."""
    for state in range(first, len(fst.final)):
        pairs_fit = found.counts[_PAIRS] + len(subset.nodes) <= len(found.pairs)
        if not (pairs_fit and found.counts[_CANDIDATES] + len(links.target) <= len(found.candidates)):
            return state
        size = _enter_state(links, state, subset, chains, found)
        _list_arcs(fst, state, chains)
        place = 0
        while place < size:  # Silent links add nodes further on in the subset.
            node = subset.nodes[place]
            _add_pair(state, node, subset, found)
            size = _leave_node(links, fst, state, node, size, subset, chains, found)
            place += 1
        arc = chains.first_arc[state]
        while arc >= 0:
            _keep_best_candidates(links, arc, subset, chains, found)
            arc = chains.next_arc[arc]
    return len(fst.final)


@inline
def _offer(subset: _Subset, size: int, state: int, node: int, score: float, link: int, source: int) -> int:
    """Add a node to the subset, or better its score. Gives the subset's new size."""
    if subset.state[node] != state:
        subset.state[node], subset.score[node] = state, -np.inf
        place = size
        while place and subset.nodes[place - 1] > node:
            subset.nodes[place] = subset.nodes[place - 1]
            place -= 1
        subset.nodes[place] = node
        size += 1
    if score > subset.score[node]:
        subset.score[node], subset.silent_link[node], subset.silent_source[node] = score, link, source
    return size


@inline
def _enter_state(links: _LabelledLinks, state: int, subset: _Subset, chains: _Chains, found: _Found) -> int:
    """Start the subset with the nodes that the incoming arcs' candidates reach. Gives its size."""
    size = _offer(subset, 0, state, 0, 0.0, -1, -1) if state == 0 else 0
    arc = chains.first_arc[state]
    while arc >= 0:
        row = chains.first_candidate[arc]
        while row >= 0:
            score = _score_after(links, found, found.candidates, row)
            size = _offer(subset, size, state, links.target[found.candidates[row, _LINK]], score, -1, -1)
            row = found.candidates[row, _NEXT]
        arc = chains.next_arc[arc]
    return size


@inline
def _list_arcs(fst: ArrayFst, state: int, chains: _Chains) -> None:
    """File the arcs out of the state under their labels and under their targets."""
    for arc in range(fst.offsets[state], fst.offsets[state + 1]):
        chains.arc_of_label[fst.ilabel[arc]] = arc
        chains.next_arc[arc] = chains.first_arc[fst.target[arc]]
        chains.first_arc[fst.target[arc]] = arc


@inline
def _add_pair(state: int, node: int, subset: _Subset, found: _Found) -> None:
    """Number a node whose score is final. If a silent link is the best way into it, keep that link."""
    pair = subset.pair[node] = _new_row(found, _PAIRS)
    found.pairs[pair, 0], found.pairs[pair, 1], found.pair_score[pair] = state, node, subset.score[node]
    if subset.silent_link[node] >= 0:
        _set_row(
            found.kept, _new_row(found, _KEPT), subset.silent_source[node], subset.silent_link[node], pair
        )


@inline
def _leave_node(
    links: _LabelledLinks,
    fst: ArrayFst,
    state: int,
    node: int,
    size: int,
    subset: _Subset,
    chains: _Chains,
    found: _Found,
) -> int:
    """Follow a node's silent links, and make its others candidates for arcs. Gives the subset's new size."""
    pair = subset.pair[node]
    for link in range(links.offsets[node], links.offsets[node + 1]):
        arc = chains.arc_of_label[links.label[link]]
        if links.label[link] == 0:
            score = subset.score[node] + links.score[link]
            size = _offer(subset, size, state, links.target[link], score, link, pair)
        elif arc >= fst.offsets[state]:  # Otherwise this state has no arc with the word.
            row = _new_row(found, _CANDIDATES)
            _set_row(found.candidates, row, pair, link, chains.first_candidate[arc])
            chains.first_candidate[arc] = row
    return size


@inline
def _keep_best_candidates(
    links: _LabelledLinks, arc: int, subset: _Subset, chains: _Chains, found: _Found
) -> None:
    """Keep an arc's best candidate into each node, unless a silent link is a better way into the node."""
    first_row, row = found.counts[_KEPT], chains.first_candidate[arc]
    while row >= 0:
        pair, link = found.candidates[row, _FROM], found.candidates[row, _LINK]
        node, score = links.target[link], _score_after(links, found, found.candidates, row)
        if subset.silent_link[node] < 0:
            is_first = subset.winner[node] < first_row
            if is_first:
                subset.winner[node] = _new_row(found, _KEPT)
            if is_first or score >= _score_after(links, found, found.kept, subset.winner[node]):
                _set_row(found.kept, subset.winner[node], pair, link, subset.pair[node])
        row = found.candidates[row, _NEXT]


@inline
def _score_after(links: _LabelledLinks, found: _Found, table: np.ndarray, row: int) -> float:
    return found.pair_score[table[row, _FROM]] + links.score[table[row, _LINK]]


@inline
def _new_row(found: _Found, table: int) -> int:
    found.counts[table] += 1
    return found.counts[table] - 1


@inline
def _set_row(table: np.ndarray, row: int, pair: int, link: int, last: int) -> None:
    table[row, _FROM], table[row, _LINK], table[row, _TO] = pair, link, last
