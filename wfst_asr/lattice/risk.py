"""Minimum Bayes risk decoding, and the consensus networks and confidences that it gives.

The recursion is that of Xu, Povey, Mangu and Zhu (2011). A hypothesis r is padded with an empty
slot around each word. A forward pass bounds its expected edit distance from the lattice; a backward
pass finds gamma(q, w), the probability that word w aligns with slot q. Each slot then takes its
likeliest word, which can only lower the bound, until none changes.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.jit import hot, inline
from wfst_asr.corpus.transcript import Transcript
from wfst_asr.lattice import paths
from wfst_asr.lattice.confidence import calibrated
from wfst_asr.lattice.confusion import ConfusionNetwork
from wfst_asr.lattice.hypotheses import best_routes

if TYPE_CHECKING:
    from wfst_asr.lattice.lattice import Lattice

MAX_CELLS = 50_000_000
"""The most (nodes + words) x slots."""

_ITERATIONS = 20
_INSERTION = 1 + 1e-4
"""A little dearer than filling an empty slot, so that the slot gets to see the word."""


def consensus(lattice: Lattice, *, scale: float | None = None, floor: float = 1e-5) -> ConfusionNetwork:
    """The confusion network whose likeliest words have the least expected word error.

    `scale` turns total scores into log probabilities (default: 1 / LM scale). Links with a
    posterior below `floor` are left out, which saves time.
    """
    recursion = _Recursion(lattice, scale, floor)
    labels = lattice.label[paths.best_links(lattice)]
    for _ in range(_ITERATIONS):
        slots, sums = recursion.run(labels)
        labels = sums[0].argmax(axis=1)
        rows = np.arange(len(slots))
        if (sums[0, rows, labels] - sums[0, rows, slots]).max() < 1e-9:
            break
    return _network(lattice, sums)


def mbr(lattice: Lattice, *, scale: float | None = None, exact: int = 0) -> Transcript:
    """The words with the least expected word error, with times and confidences.

    They are the consensus, and need not form a path. With `exact`, they also compete with that many
    of the best paths, and `align` gives each one's true expected error in place of the bound.
    """
    result = consensus(lattice, scale=scale).best()
    if not exact:
        return result
    tree, routes = best_routes(lattice, exact)
    rivals = [result, *(paths.transcript(tree, route) for route in routes)]
    rivals = list({rival.words: rival for rival in reversed(rivals)}.values())[::-1]
    risks = [lattice.align(rival, determinize=False).expected_errors(scale=scale) for rival in rivals]
    winner = rivals[int(np.argmin(risks))]
    return result if winner is result else confidences(lattice, winner, scale=scale)


def confidences(
    lattice: Lattice, transcript: Transcript | None = None, *, scale: float | None = None
) -> Transcript:
    """A transcript (default: the best path) with the probability that each word is right."""
    transcript = paths.best(lattice) if transcript is None else transcript
    numbers = {text: label for label, text in enumerate(lattice.text) if text}
    labels = np.array([numbers.get(word, len(lattice.words)) for word in transcript.words], np.int32)
    slots, sums = _Recursion(lattice, scale, 1e-5).run(labels)
    values = iter(calibrated(sums[0, np.arange(len(slots)), slots][1::2]).tolist())
    segments = [
        segment if segment.silent else dataclasses.replace(segment, confidence=next(values))
        for segment in transcript.segments
    ]
    return dataclasses.replace(transcript, segments=tuple(segments))


def _network(lattice: Lattice, sums: np.ndarray) -> ConfusionNetwork:
    posterior = sums[0]
    posterior[(posterior[:, 1:].max(axis=1) == 0), 0] = 0
    slot, word = np.nonzero(posterior > 0)
    mass, start, end = sums[:, slot, word]
    return ConfusionNetwork.of(lattice.name, lattice.text, slot, word, mass, start / mass, end / mass)


class _Links(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    label: np.ndarray
    share: np.ndarray
    """The probability of having come by this link, given its target."""
    times: np.ndarray


class _Recursion:
    def __init__(self, lattice: Lattice, scale: float | None, floor: float) -> None:
        posterior = paths.posteriors(lattice, scale=scale)
        # Links that tie all over can each lie below any fixed floor, and still hold the mass together.
        while floor > 1e-300 and posterior[posterior < floor].sum() > 0.02 * posterior.sum():
            floor /= 100
        likely = posterior >= floor
        likely[paths.best_links(lattice)] = True
        links = np.flatnonzero(likely)
        source, target = lattice.source[links], lattice.target[links]
        used = np.zeros(lattice.node_count, bool)
        used[source] = used[target] = True
        rank = np.cumsum(used, dtype=np.int32) - 1
        source, target = rank[source], rank[target]
        share = np.empty(len(links))
        _shares(source, target, posterior[links] + 1e-300, np.zeros(rank[-1] + 1), share)
        self.links = _Links(source, target, lattice.label[links], share, lattice.times[used])
        self.label_count = len(lattice.words) + 1  # The last stands for words that the lattice lacks.

    def run(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots of a hypothesis, and (3, slots, words): gamma, and gamma x start and end time."""
        labels = labels[labels != 0]
        slots = np.zeros(2 * len(labels) + 1, np.int32)
        slots[1::2] = labels
        nodes = len(self.links.times)
        if (nodes + self.label_count) * len(slots) > MAX_CELLS:
            raise WfstAsrError(f"{nodes} nodes are too many for a consensus of {len(labels)} words; prune")
        alpha, beta = np.zeros((2, nodes, len(slots) + 1))
        sums = np.zeros((3, len(slots), self.label_count))
        _forward(self.links, slots, alpha)
        beta[-1, -1] = 1
        spans = np.empty((nodes, 2), np.int32)
        spans[:], spans[-1] = (len(slots), -1), len(slots)
        _backward(self.links, slots, alpha, beta, spans, sums)
        sums[0, :, 0] = np.maximum(1 - sums[0].sum(axis=1), 0)
        return slots, sums


@hot
def _shares(
    source: np.ndarray, target: np.ndarray, posterior: np.ndarray, inflow: np.ndarray, share: np.ndarray
) -> None:
    """Share out each node among its incoming links, without those that the floor cut off from the start."""
    for link in range(len(source)):
        share[link] = posterior[link] if source[link] == 0 or inflow[source[link]] > 0 else 0.0
        inflow[target[link]] += share[link]
    for link in range(len(source)):
        if share[link] > 0:
            share[link] /= inflow[target[link]]


@inline
def _filling(label: int, slot: int) -> float:
    """The cost of a word in a slot, less that of leaving the slot unfilled.

    alpha is kept less the cost of leaving all slots so far unfilled. Deletions are then free, and
    the inner recursion is a running minimum.
    """
    return 1.0 if slot == 0 else -1.0 if slot == label else 0.0


@hot
def _forward(links: _Links, slots: np.ndarray, alpha: np.ndarray) -> None:
    for link in range(len(links.source)):
        before, after = alpha[links.source[link]], alpha[links.target[link]]
        label, share = links.label[link], links.share[link]
        if label == 0:
            for q in range(len(before)):
                after[q] += share * before[q]
            continue
        least = before[0] + _INSERTION
        after[0] += share * least
        for q in range(len(slots)):
            cost = min(before[q] + _filling(label, slots[q]), before[q + 1] + _INSERTION)
            least = min(least, cost)
            after[q + 1] += share * least


@hot
def _backward(
    links: _Links, slots: np.ndarray, alpha: np.ndarray, beta: np.ndarray, spans: np.ndarray, sums: np.ndarray
) -> None:
    """`spans` holds the first and last slot at which each node's beta is not 0; they lie close."""
    for link in range(len(links.source) - 1, -1, -1):
        source, target, label = links.source[link], links.target[link], links.label[link]
        before, low, high = alpha[source], spans[target, 0], spans[target, 1]
        # No step gains more than 1 and alpha never rises, which bounds how far back the choice can lie.
        first = low
        while label > 0 and first > 0 and before[first - 1] - 1 < before[low] + _INSERTION:
            first -= 1
        least, origin, filled = np.inf, first, False
        for q in range(first, high + 1):
            inserted = before[q] + _INSERTION
            if label == 0 or inserted <= least:
                least, origin, filled = inserted, q, False
            cost = before[q - 1] + _filling(label, slots[q - 1]) if label > 0 and q > 0 else np.inf
            if cost <= least:
                least, origin, filled = cost, q - 1, True
            flow = links.share[link] * beta[target, q]
            if flow > 0:
                beta[source, origin] += flow
                spans[source, 0], spans[source, 1] = (
                    min(spans[source, 0], origin),
                    max(spans[source, 1], origin),
                )
                if filled:
                    sums[0, origin, label] += flow
                    sums[1, origin, label] += flow * links.times[source]
                    sums[2, origin, label] += flow * links.times[target]
