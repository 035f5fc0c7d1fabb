"""The edit-distance recursion of Xu, Povey, Mangu and Zhu (2011), over a whole lattice.

A hypothesis is padded with an empty slot around each word. A forward pass bounds its expected edit
distance from the lattice; a backward pass finds gamma(q, w), the probability that word w aligns
with slot q.

alpha(n, q), the distance of node n from the first q slots, is kept less the cost of leaving those
slots unfilled. Deletions are then free, and alpha never rises with q.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot, inline, kernel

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


class LikelyLinks(NamedTuple):
    """The links that take part, and the times of their nodes, which are numbered anew."""

    links: np.ndarray
    times: np.ndarray
    label_count: int


def slot_posteriors(likely: LikelyLinks, labels: np.ndarray) -> np.ndarray:
    """The votes for the slots of a hypothesis without epsilons. Vote q is for leaving slot q empty."""
    _check_size(likely, labels)
    return _recurse(likely, labels)


def risk_bound(likely: LikelyLinks, labels: np.ndarray) -> float:
    """An upper bound on the expected edit distance between the lattice and a hypothesis without epsilons."""
    _check_size(likely, labels)
    return float(_distances(likely, labels)[1][-1, -1]) + len(labels)


def _check_size(likely: LikelyLinks, labels: np.ndarray) -> None:
    if (len(likely.times) + likely.label_count) * (2 * len(labels) + 1) > MAX_CELLS:
        raise WfstAsrError(
            f"{len(likely.times)} nodes are too many for a consensus of {len(labels)} words; prune"
        )


@kernel
def likely_links(
    source: np.ndarray, target: np.ndarray, label: np.ndarray, times: np.ndarray, posterior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The arrays of `LikelyLinks`, from the links with a posterior above 0 that the start leads to."""
    inflow, count = np.zeros(len(times)), 0
    inflow[0] = 1
    links = np.empty(len(source), _LINK)
    for old in range(len(source)):
        if posterior[old] > 0 and inflow[source[old]] > 0:
            link = links[count]
            link.source, link.target = source[old], target[old]
            link.label, link.share = label[old], posterior[old]
            inflow[link.target] += link.share
            count += 1
    rank, kept_times, nodes = np.empty(len(times), np.int32), np.empty(len(times)), 0
    for node in range(len(times)):
        rank[node], kept_times[nodes] = nodes, times[node]
        nodes += inflow[node] > 0
    for index in range(count):
        link = links[index]
        link.share /= inflow[link.target]
        link.source, link.target = rank[link.source], rank[link.target]
    return links[:count], kept_times[:nodes]


@kernel
def winners(votes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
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
