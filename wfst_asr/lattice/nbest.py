"""The N best distinct word sequences, and rescoring by a function of whole sentences."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pynini
from numpy.typing import ArrayLike

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.lattice import paths
from wfst_asr.lattice.determinization import best_alignments, determinize
from wfst_asr.lattice.structure import AnyLattice, BaseLattice

MAX_HYPOTHESES = 100_000

SentenceScorer = Callable[[list[tuple[str, ...]]], ArrayLike]
"""Gives the natural log probability of each of a batch of sentences."""


def nbest(lattice: BaseLattice, n: int) -> list[Transcript]:
    """The best path of each of the `n` best word sequences, best first.

    Words that share an output symbol count as the same word.
    """
    tree, routes = best_routes(lattice, best_sequences(lattice, n))
    return [paths.transcript(tree, route) for route in routes]


def rescore_nbest(
    lattice: AnyLattice,
    score: Callable[[Any], Any],
    n: int = 100,
    *,
    weight: float = 1.0,
    batch: bool = False,
) -> AnyLattice:
    """The lattice of the `n` best word sequences, with `score(words)` as each one's LM score.

    With `batch`, `score` is called once, with a list of all the sequences, and gives a score for each.
    A score is a natural log probability; minus infinity drops the sequence. The result's LM score is
    `weight` x that + (1 - `weight`) x the old one, and the new share stands on the last link.
    """
    tree, routes = best_routes(lattice, best_sequences(lattice, n))
    scores = _sentence_scores(tree, routes, score if batch else lambda sentences: list(map(score, sentences)))
    allowed = scores != -np.inf
    routes = [route for route, kept in zip(routes, allowed, strict=True) if kept]
    if not routes:
        raise WfstAsrError(f"the scoring function refused all of the {len(scores)} best word sequences")
    links = np.concatenate(routes)
    last = np.cumsum([len(route) for route in routes]) - 1
    source, target = np.arange(len(links)), np.arange(1, len(links) + 1)
    source[last[:-1] + 1], target[last] = 0, len(links)
    lm = (1 - weight) * tree.lm[links]
    lm[last] += weight * scores[allowed]
    return tree.expand(np.append(0, tree.target[links]), links, source, target, lm=lm)


def rescore_sentences(lattice: AnyLattice, score: SentenceScorer, n: int, weight: float) -> AnyLattice:
    """The part of a lattice that `n` sentences cover, with LM scores that give each of them its `score`.

    An N-best list of a long utterance spends its entries on combinations of the same few alternatives. So,
    as in Li, Povey and Khudanpur (2021), the sentences are instead the best paths through the likeliest
    links. Each has some links that no earlier one has, and those take up the change in its score. The
    result also holds the paths that combine several alternatives, with the sum of their changes.
    """
    lattice = determinize(lattice)
    routes = _path_cover(lattice, n)
    scores = _sentence_scores(lattice, routes, score)
    if not np.isfinite(scores).all():
        raise WfstAsrError("a sentence has the score minus infinity; only rescore_nbest can drop sentences")
    lm, covered = lattice.lm.copy(), np.zeros(lattice.link_count, bool)
    for route, total in zip(map(np.array, routes), scores.tolist(), strict=True):
        new = route[~covered[route]]
        lm[new] += (total - lm[route].sum()) / len(new)
        covered[new] = True
    return lattice.replace(lm=weight * lm + (1 - weight) * lattice.lm).select(covered)


def _path_cover(lattice: BaseLattice, n: int) -> list[list[int]]:
    """The links of up to `n` paths. Each is the best that has a link which the earlier ones lack."""
    _check_count(n)
    order = np.argsort(paths.shortfalls(lattice), kind="stable")
    # The best path through a node enters and leaves it by the links that come first in this order.
    into, out_of = (
        dict(zip(nodes[order[::-1]].tolist(), order[::-1].tolist(), strict=True))
        for nodes in (lattice.target, lattice.source)
    )
    routes: list[list[int]] = []
    source, target, covered = lattice.source.tolist(), lattice.target.tolist(), set[int]()
    for link in order.tolist():
        if link not in covered:
            before, after = [link], [link]
            while source[before[-1]] in into:
                before.append(into[source[before[-1]]])
            while target[after[-1]] in out_of:
                after.append(out_of[target[after[-1]]])
            routes.append(before[::-1] + after[1:])
            covered.update(routes[-1])
            if len(routes) == n:
                break
    return routes


def _route_words(lattice: BaseLattice, route: Sequence[int]) -> tuple[str, ...]:
    """The text of a path, given its links."""
    return tuple(lattice.text[label] for label in lattice.label.take(route).tolist() if label)


def _sentence_scores(lattice: BaseLattice, routes: list[list[int]], score: SentenceScorer) -> np.ndarray:
    scores = np.asarray(score([_route_words(lattice, route) for route in routes]), np.float64)
    if scores.shape != (len(routes),) or not (scores < np.inf).all():
        raise WfstAsrError(
            f"the scoring function must give a log probability for each of {len(routes)} sentences"
        )
    return scores


def _check_count(n: int) -> None:
    if not 1 <= n <= MAX_HYPOTHESES:
        raise WfstAsrError(f"the number of hypotheses must lie between 1 and {MAX_HYPOTHESES}")


def best_sequences(lattice: BaseLattice, n: int) -> list[tuple[int, ...]]:
    """The `n` best distinct sequences of `text_label`, in no set order."""
    _check_count(n)
    # Each distinct shortfall is that of another path, so the best sequences mostly lie within this beam.
    # pynini is much quicker on those few links. If they hold too few sequences, it gets all.
    gaps, costs = paths.shortfalls(lattice), paths.reduced_costs(lattice)
    beam = np.unique(gaps.round(3))[: 2 * n][-1] + 1e-3
    while True:
        kept = gaps <= beam
        final = np.append(np.full(lattice.node_count - 1, np.inf), 0)
        arcs = lattice.source[kept], lattice.target[kept], lattice.text_label[kept]
        fst = ArrayFst.from_arcs(0, final, *arcs, weight=costs[kept]).to_pynini().connect().rmepsilon()
        strings, found = pynini.shortestpath(fst, nshortest=n, unique=True, delta=1e-5).paths(), []
        while not strings.done():
            if kept.all() or float(strings.weight()) <= beam:
                found.append(tuple(filter(None, strings.ilabels())))
            strings.next()
        if len(found) == n or kept.all():
            return found
        beam = np.inf


def best_routes(
    lattice: AnyLattice, sequences: Iterable[Sequence[int]]
) -> tuple[AnyLattice, list[list[int]]]:
    """A lattice of the best path for each sequence of `text_label`, and the links of each, best first."""
    tree = best_alignments(lattice, lattice.text_label, _prefix_tree(sequences))
    # Only the end has several links into it, so each of those leads back along one path.
    last_links = np.flatnonzero(tree.target == tree.node_count - 1)
    totals = paths.forward(tree, tree.scores)[tree.source[last_links]] + tree.scores[last_links]
    link_into = np.zeros(tree.node_count, np.int32)
    link_into[tree.target] = np.arange(tree.link_count)
    previous, source = link_into.tolist(), tree.source.tolist()
    routes = [[link] for link in last_links[np.argsort(-totals, kind="stable")].tolist()]
    for route in routes:
        while source[route[-1]]:
            route.append(previous[source[route[-1]]])
        route.reverse()
    return tree, routes


def _prefix_tree(sequences: Iterable[Sequence[int]]) -> ArrayFst:
    children: dict[tuple[int, int], int] = {}
    ends = []
    for sequence in sequences:
        state = 0
        for label in sequence:
            state = children.setdefault((state, label), len(children) + 1)
        ends.append(state)
    final = np.full(len(children) + 1, np.inf)
    final[ends] = 0
    source, labels = np.array(list(children), np.int32).reshape(-1, 2).T
    return ArrayFst.from_arcs(0, final, source, np.arange(1, len(final)), labels)
