"""Determinization: one path for each word sequence, the best, made of the original links.

pynini determinizes the lattice as a weighted acceptor of words. Each state q of the result stands
for a set of lattice nodes with fixed score differences. A kernel then pairs q with those nodes, and
keeps for each arc into q only the best link into each pair. So from the end backwards, a word
sequence leaves no choice of link.
"""

import logging
import math
from typing import NamedTuple

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import grown, inline, kernel
from wfst_asr.fst.arrays import ArrayFst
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
        words = bounded_determinize(word_fst(lattice), limit + 1, delta=_DELTA, beam=weight)
        if words.num_states() <= limit:
            result = best_alignments(lattice, ArrayFst.from_pynini(words.connect().topsort()))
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


def best_alignments(lattice: AnyLattice, sequences: ArrayFst) -> AnyLattice:
    """The best path for each word sequence of an acceptor over `lattice.label`.

    The acceptor is topologically sorted, and either a tree or part of the determinized `word_fst`.
    """
    links = _Links(lattice.offsets, lattice.target, lattice.label, lattice.scores)
    pair_states, nodes, kept = _recover(links, sequences, len(lattice.words))
    # All the pairs of a final state with the lattice's end become one new end.
    ends = (nodes == lattice.node_count - 1) & np.isfinite(sequences.final[pair_states])
    target = np.where(ends[kept[:, _TO]], len(nodes), kept[:, _TO])
    return lattice.expand(np.append(nodes, lattice.node_count - 1), kept[:, _LINK], kept[:, _FROM], target)


def _beam_reached(partial: pynini.Fst) -> float:
    """States are expanded best first, so all within this beam fitted."""
    arrays = ArrayFst.from_pynini(partial)
    distances = np.array([float(distance) for distance in pynini.shortestdistance(partial)])
    expanded = np.diff(arrays.offsets)[: len(distances)] > 0
    return float(distances[expanded].max(initial=0))


class _Links(NamedTuple):
    offsets: np.ndarray
    target: np.ndarray
    label: np.ndarray
    score: np.ndarray


class _Row(NamedTuple):
    """The lattice nodes of one state. The last four arrays are indexed by node."""

    nodes: np.ndarray
    """In rising order."""
    state: np.ndarray
    """The last state that had the node."""
    score: np.ndarray
    epsilon: np.ndarray
    """The silent link that is the best way in, or -1 if a word link is."""
    parent: np.ndarray
    """The pair that this silent link leaves."""


_FROM, _LINK, _TO = range(3)
_NEXT = _TO


@inline
def _offer(row: _Row, size: int, state: int, node: int, score: float, epsilon: int, parent: int) -> int:
    """Add a node to the row, or better its score. Gives the row's new size."""
    if row.state[node] != state:
        row.state[node], row.score[node] = state, -np.inf
        place = size
        while place and row.nodes[place - 1] > node:
            row.nodes[place] = row.nodes[place - 1]
            place -= 1
        row.nodes[place] = node
        size += 1
    if score > row.score[node]:
        row.score[node], row.epsilon[node], row.parent[node] = score, epsilon, parent
    return size


@kernel
def _recover(links: _Links, fst: ArrayFst, label_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The state and node of each pair, and rows of (pair, link, pair) for the links that are kept."""
    count = len(links.offsets) - 1
    row = _Row(
        np.empty(count, np.int32),
        np.full(count, -1, np.int32),
        np.empty(count),
        np.empty(count, np.int32),
        np.empty(count, np.int32),
    )
    pair_of, winner = np.empty(count, np.int32), np.full(count, -1, np.int32)
    arc_of = np.full(label_count, -1, np.int32)
    # Chains of the arcs into each state, and of the (pair, link) candidates for each arc.
    first_arc, next_arc = np.full(len(fst.final), -1, np.int32), np.empty(len(fst.target), np.int32)
    first_candidate = np.full(len(fst.target), -1, np.int32)
    candidates, candidate_count = np.empty((len(links.target), 3), np.int32), 0
    kept, kept_count = np.empty((len(links.target), 3), np.int32), 0
    pairs, pair_score, pair_count = np.empty((count, 2), np.int32), np.empty(count), 0

    for state in range(len(fst.final)):
        size = 0
        if state == 0:
            size = _offer(row, size, state, 0, 0.0, -1, -1)
        arc, incoming = first_arc[state], 0
        while arc >= 0:
            at = first_candidate[arc]
            while at >= 0:
                link = candidates[at, _LINK]
                score = pair_score[candidates[at, _FROM]] + links.score[link]
                size = _offer(row, size, state, links.target[link], score, -1, -1)
                incoming += 1
                at = candidates[at, _NEXT]
            arc = next_arc[arc]

        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            arc_of[fst.ilabel[arc]] = arc
            next_arc[arc], first_arc[fst.target[arc]] = first_arc[fst.target[arc]], arc
        place = 0
        while place < size:  # Silent links add nodes further on in the row.
            node, pair = row.nodes[place], pair_count
            place += 1
            pair_count += 1
            degree = links.offsets[node + 1] - links.offsets[node]
            if pair_count > len(pairs):
                pairs, pair_score = grown(pairs, pair_count), grown(pair_score, pair_count)
            if candidate_count + degree > len(candidates):
                candidates = grown(candidates, candidate_count + degree)
            if kept_count + 1 + incoming > len(kept):
                kept = grown(kept, kept_count + 1 + incoming)
            pairs[pair, 0], pairs[pair, 1], pair_score[pair], pair_of[node] = (
                state,
                node,
                row.score[node],
                pair,
            )
            if row.epsilon[node] >= 0:
                kept[kept_count, _FROM], kept[kept_count, _LINK] = row.parent[node], row.epsilon[node]
                kept[kept_count, _TO] = pair
                kept_count += 1
            for link in range(links.offsets[node], links.offsets[node + 1]):
                arc = arc_of[links.label[link]]
                if links.label[link] == 0:
                    score = row.score[node] + links.score[link]
                    size = _offer(row, size, state, links.target[link], score, link, pair)
                elif arc >= fst.offsets[state]:
                    candidates[candidate_count, _FROM], candidates[candidate_count, _LINK] = pair, link
                    candidates[candidate_count, _NEXT] = first_candidate[arc]
                    first_candidate[arc] = candidate_count
                    candidate_count += 1

        arc = first_arc[state]
        while arc >= 0:
            at, earlier = first_candidate[arc], kept_count
            while at >= 0:
                pair, link = candidates[at, _FROM], candidates[at, _LINK]
                node, at = links.target[link], candidates[at, _NEXT]
                if row.epsilon[node] >= 0:
                    continue
                rival = winner[node]
                if rival < earlier:
                    rival = winner[node] = kept_count
                    kept_count += 1
                elif (
                    pair_score[pair] + links.score[link]
                    < pair_score[kept[rival, _FROM]] + links.score[kept[rival, _LINK]]
                ):
                    continue
                kept[rival, _FROM], kept[rival, _LINK], kept[rival, _TO] = pair, link, pair_of[node]
            arc = next_arc[arc]
    return pairs[:pair_count, 0], pairs[:pair_count, 1], kept[:kept_count]
