"""The edit-distance recursion of Xu, Povey, Mangu and Zhu (2011), as in Kaldi's `lattice-mbr-decode`.

A hypothesis of n words is laid out as 2n + 1 *slots*: its words, with an empty slot before, between and after
them. The forward pass fills alpha(node, q), a bound on the expected edit distance between the paths to a node
and the first q slots. The backward pass follows the choices that gave the bound. Where a link's word fills a
slot, the link's share of the probability becomes a *vote* for that word in that slot. A word's votes in a
slot add up to the paper's gamma(q, w).

alpha is stored less the cost of leaving those q slots unfilled. Deletions are then free, and alpha never
rises with q, which both passes rely on.
"""

from typing import Any, NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot, inline, kernel
from wfst_asr.lattice import paths
from wfst_asr.lattice.paths import to_posteriors, viterbi
from wfst_asr.lattice.structure import BaseLattice

MAX_CELLS = 50_000_000
"""The most (nodes + words) x slots."""

VOTE = np.dtype(
    [
        ("slot", np.int32),
        ("word", np.int32),
        ("gamma", np.float64),
        ("start", np.float64),
        ("end", np.float64),
        ("next", np.int64),
    ]
)
"""A word's share of a slot, with gamma times its mean start and end. `next` chains a word's votes."""

_LINK = np.dtype([("source", np.int32), ("target", np.int32), ("label", np.int32), ("share", np.float64)])
"""`share` is the probability of having come by this link, given its target."""

_INSERTION = 1 + 1e-4
"""A little dearer than filling an empty slot, so that the slot gets to see the word."""

_TIE = 1e-9
"""Of alignments that are this close, the later is taken, so that rounding doesn't choose."""


_ITERATIONS = 20
_MOST_LEFT_OUT = 0.02


class LikelyLinks(NamedTuple):
    """The links that take part, and the times of their nodes, which are numbered anew."""

    links: np.ndarray
    times: np.ndarray
    label_count: int
    """One more than the lattice has words. The last label stands for those that it lacks."""


def likely_links(lattice: BaseLattice, scale: float | None, floor: float) -> tuple[LikelyLinks, np.ndarray]:
    """The links whose posterior reaches the floor or that are on the best path, and a mask of them."""
    likely, kept, _ = _likely_links(*_arguments(lattice, scale, floor))
    return likely, kept > 0


def consensus_slots(lattice: BaseLattice, scale: float | None, floor: float) -> tuple[np.ndarray, ...]:
    """The columns of a confusion network: slot, word, posterior, start and end."""
    fits, columns = _consensus(*_arguments(lattice, scale, floor))
    _require_room(fits)
    return columns


def slot_posteriors(likely: LikelyLinks, labels: np.ndarray) -> np.ndarray:
    """The votes for the slots of a hypothesis without epsilons. Vote q is for leaving slot q empty."""
    _require_room(_fits(likely, labels))
    return _recurse(likely, labels)


def risk_bound(likely: LikelyLinks, labels: np.ndarray) -> float:
    """An upper bound on the expected edit distance between the lattice and a hypothesis without epsilons."""
    _require_room(_fits(likely, labels))
    return float(_distances(likely, labels)[1][-1, -1]) + len(labels)


def _arguments(lattice: BaseLattice, scale: float | None, floor: float) -> tuple[Any, ...]:
    """Plain arrays, since numba takes longer to unpack a named tuple than to work on a small lattice."""
    paths.require_acyclic(lattice)
    if not 0 <= floor <= 1:
        raise WfstAsrError(f"the floor is a probability, so it can't be {floor}")
    arrays = lattice.offsets, lattice.target, lattice.text_label, lattice.times, lattice.scores
    return *arrays, len(lattice.words) + 1, float(paths.posterior_scale(lattice, scale)), float(floor)


def _require_room(fits: bool) -> None:
    if not fits:
        raise WfstAsrError("the lattice has too many nodes for a consensus of so many words; prune it")


@hot
def _fits(likely: LikelyLinks, labels: np.ndarray) -> bool:
    return (len(likely.times) + likely.label_count) * (2 * len(labels) + 1) <= MAX_CELLS


@kernel
def _consensus(
    offsets: np.ndarray,
    target: np.ndarray,
    label: np.ndarray,
    times: np.ndarray,
    scores: np.ndarray,
    label_count: int,
    scale: float,
    floor: float,
) -> tuple[bool, tuple[np.ndarray, ...]]:
    """Starting from the best path, let each slot take its likeliest word until none changes."""
    likely, _, labels = _likely_links(offsets, target, label, times, scores, label_count, scale, floor)
    votes = np.empty(0, VOTE)
    for _iteration in range(_ITERATIONS):
        if not _fits(likely, labels):
            return False, _columns(votes[:0])
        votes = _recurse(likely, labels)
        labels, gain = _winners(votes, labels)
        if gain < 1e-9:
            break
    return True, _columns(votes)


@kernel
def _likely_links(
    offsets: np.ndarray,
    target: np.ndarray,
    label: np.ndarray,
    times: np.ndarray,
    scores: np.ndarray,
    label_count: int,
    scale: float,
    floor: float,
) -> tuple[LikelyLinks, np.ndarray, np.ndarray]:
    """Also gives each link's posterior, or 0 if it is left out, and the labels of the best path."""
    posterior = np.empty(len(scores))
    for link in range(len(scores)):
        posterior[link] = scale * scores[link]
    to_posteriors(offsets, target, posterior, np.zeros(len(times)))
    floor = _lowered_floor(posterior, floor)
    best, words = viterbi(offsets, target, scores), 0
    kept = np.empty(len(scores))
    for link in range(len(scores)):
        kept[link] = posterior[link] * (posterior[link] >= floor)
    for link in best:  # The labels overwrite links that have been read.
        kept[link], best[words] = posterior[link] + 1e-300, label[link]
        words += label[link] != 0
    links, node_times = _reachable(offsets, target, label, times, kept)
    return LikelyLinks(links, node_times, label_count), kept, best[:words]


@inline
def _lowered_floor(posterior: np.ndarray, floor: float) -> float:
    """Links that tie all over can each lie below any fixed floor, and still hold the mass together."""
    while True:
        total, left_out = 0.0, 0.0
        for value in posterior:
            total += value
            left_out += value * (value < floor)
        if left_out <= _MOST_LEFT_OUT * total or floor == 0:
            return floor
        floor /= 10


@kernel
def _reachable(
    offsets: np.ndarray, target: np.ndarray, label: np.ndarray, times: np.ndarray, posterior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The arrays of `LikelyLinks`, from the links with a posterior above 0 that the start leads to."""
    inflow, rank, kept_times = np.zeros(len(times)), np.empty(len(times), np.int32), np.empty(len(times))
    links, count, nodes = np.empty(len(target), _LINK), 0, 0
    for node in range(len(times)):
        if node == 0 or inflow[node] > 0:
            rank[node], kept_times[nodes] = nodes, times[node]
            for old in range(offsets[node], offsets[node + 1]):
                link = links[count]
                link.source = nodes
                link.target = target[old]
                link.label = label[old]
                link.share = posterior[old]
                inflow[link.target] += link.share
                count += link.share > 0
            nodes += 1
    for index in range(count):
        link = links[index]
        link.share /= inflow[link.target]
        link.target = rank[link.target]
    return links[:count], kept_times[:nodes]


@kernel
def _columns(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The votes of the slots that some word fills, in order of slot and then of falling posterior."""
    # Chain each slot's votes from the likeliest down, reusing `next`. Vote q is slot q's empty word.
    first, slots = np.empty(len(votes), np.int64), 0
    for index in range(len(votes)):
        vote = votes[index]
        if vote.word == 0:
            first[index], vote.next, slots = index, -1, slots + 1
            continue
        before, after = -1, first[vote.slot]
        while after >= 0 and votes[after].gamma >= vote.gamma:
            before, after = after, votes[after].next
        vote.next = after
        if before < 0:
            first[vote.slot] = index
        else:
            votes[before].next = index
    whole, posterior, count, number = np.empty((4, len(votes)), np.int64), np.empty(len(votes)), 0, 0
    for index in first[:slots]:
        if votes[index].next < 0:
            continue
        while index >= 0:
            vote = votes[index]
            if vote.word != 0 or vote.gamma > 1e-12:
                whole[0, count], whole[1, count], posterior[count] = number, vote.word, vote.gamma
                whole[2, count] = round(vote.start / vote.gamma)
                whole[3, count] = round(vote.end / vote.gamma)
                count += 1
            index = vote.next
        number += 1
    return whole[0, :count], whole[1, :count], posterior[:count], whole[2, :count], whole[3, :count]


@kernel
def _winners(votes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The hypothesis of each slot's likeliest word, and the most that a slot gains over that of `labels`."""
    slots = 2 * len(labels) + 1
    best, held = np.arange(slots), np.zeros(slots)
    for index in range(len(votes)):
        vote = votes[index]
        if vote.gamma > votes[best[vote.slot]].gamma:
            best[vote.slot] = index
        if vote.word == (labels[vote.slot // 2] if vote.slot & 1 else 0):
            held[vote.slot] = vote.gamma
    chosen, count, gain = np.empty(slots, np.int32), 0, 0.0
    for slot in range(slots):
        chosen[count], gain = votes[best[slot]].word, max(gain, votes[best[slot]].gamma - held[slot])
        count += chosen[count] != 0
    return chosen[:count], gain


@kernel
def _distances(likely: LikelyLinks, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label of each slot, and alpha."""
    nodes, count = len(likely.times), 2 * len(labels) + 1
    slots = np.zeros(count, np.int32)
    # Each label's first slot, and each slot's next with the same label.
    first, following = np.full(likely.label_count, count), np.empty(count, np.int64)
    for slot in range(count - 2, 0, -2):
        slots[slot] = label = labels[slot // 2]
        following[slot], first[label] = first[label], slot
    alpha = np.zeros((nodes, count + 1))
    _forward(likely.links, slots, first, following, np.empty(count + 1), alpha)
    return slots, alpha


@kernel
def _recurse(likely: LikelyLinks, labels: np.ndarray) -> np.ndarray:
    slots, alpha = _distances(likely, labels)
    nodes, count = len(likely.times), len(slots)
    spans = np.empty((nodes, 2), np.int64)
    votes = np.empty(count * min(likely.label_count, len(likely.links) + 1), VOTE)
    latest = np.full(likely.label_count, -1)
    return votes[: _backward(likely, slots, alpha, np.zeros((nodes, count + 1)), spans, latest, votes)]


@inline
def _filling(label: int, slot: int) -> float:
    """The cost of a word in a slot, less that of leaving the slot unfilled."""
    return 1.0 if slot == 0 else -1.0 if slot == label else 0.0


@hot
def _forward(
    links: np.ndarray,
    slots: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    unmatched: np.ndarray,
    alpha: np.ndarray,
) -> None:
    """After a link, alpha(q) is the least over p <= q of its word filling slot p, or being inserted there.

    That running minimum would not vectorize. But a word that matches no slot has one alpha for all
    the links out of a node, and each match just caps it from there on.
    """
    node = -1
    for link in links:
        before, after = alpha[link.source], alpha[link.target]
        if link.label == 0:
            _add_capped(after, link.share, before, np.inf)
            continue
        if link.source != node:
            node = link.source
            _unmatched(before, unmatched)
        done, slot, cap = 0, first[link.label], np.inf
        while done <= len(slots):
            _add_capped(after[done : slot + 1], link.share, unmatched[done : slot + 1], cap)
            done = slot + 1
            if slot < len(slots):
                cap, slot = before[slot] - 1, following[slot]


@inline
def _unmatched(before: np.ndarray, after: np.ndarray) -> None:
    after[0], after[1] = before[0] + _INSERTION, min(before[1] + _INSERTION, before[0] + 1)
    for word in range(len(before) // 2 - 1):
        q = 2 * word + 2
        after[q] = min(before[q] + _INSERTION, before[q - 1])
        after[q + 1] = min(before[q + 1] + _INSERTION, before[q] + 1, before[q - 1])


@inline
def _add_capped(total: np.ndarray, share: float, values: np.ndarray, cap: float) -> None:
    for q in range(len(total)):
        total[q] += share * (values[q] if values[q] < cap else cap)


@hot
def _backward(
    likely: LikelyLinks,
    slots: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
    spans: np.ndarray,
    latest: np.ndarray,
    votes: np.ndarray,
) -> int:
    """Fill `votes`, and give their number. `spans` bounds the few q at which a node's beta is not 0."""
    count = len(slots)
    for node in range(len(spans)):
        spans[node, 0], spans[node, 1] = count, -1
    beta[-1, -1], spans[-1, 1] = 1, count
    for slot in range(count):
        _open(votes, slot, slot, 0, -1)
        votes[slot].gamma = 1
    for index in range(len(likely.links) - 1, -1, -1):
        link = likely.links[index]
        source, target, label = link.source, link.target, link.label
        before, low, high = alpha[source], spans[target, 0], spans[target, 1]
        # No step gains more than 1 and alpha never rises, which bounds how far back the choice can lie.
        first = low
        while label > 0 and first > 0 and before[first - 1] - 1 < before[low] + _INSERTION:
            first -= 1
        least, origin, filled = np.inf, first, False
        for q in range(first, high + 1):
            inserted = before[q] + _INSERTION
            if label == 0 or inserted <= least + _TIE:
                least, origin, filled = inserted, q, False
            cost = before[q - 1] + _filling(label, slots[q - 1]) if label > 0 and q > 0 else np.inf
            if cost <= least + _TIE:
                least, origin, filled = cost, q - 1, True
            flow = link.share * beta[target, q]
            if flow > 0:
                beta[source, origin] += flow
                spans[source, 0] = min(spans[source, 0], origin)
                spans[source, 1] = max(spans[source, 1], origin)
                if filled:
                    count = _vote(votes, count, latest, origin, label, flow, likely.times, source, target)
    return count


@inline
def _open(votes: np.ndarray, index: int, slot: int, word: int, following: int) -> None:
    vote = votes[index]
    vote.slot, vote.word, vote.gamma, vote.start, vote.end, vote.next = slot, word, 0, 0, 0, following


@inline
def _vote(
    votes: np.ndarray,
    count: int,
    latest: np.ndarray,
    slot: int,
    word: int,
    flow: float,
    times: np.ndarray,
    source: int,
    target: int,
) -> int:
    """Move `flow` from a slot's empty word to `word`. Gives the new number of votes."""
    index = latest[word]
    while index >= 0 and votes[index].slot != slot:
        index = votes[index].next
    if index < 0:
        _open(votes, count, slot, word, latest[word])
        index = latest[word] = count
        count += 1
    votes[index].gamma += flow
    votes[index].start += flow * times[source]
    votes[index].end += flow * times[target]
    votes[slot].gamma -= flow
    return count
