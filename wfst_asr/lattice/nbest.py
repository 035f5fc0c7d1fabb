"""The N best distinct word sequences, and their rescoring by any function."""

from collections.abc import Callable

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.lattice import paths
from wfst_asr.lattice.determinization import best_alignments
from wfst_asr.lattice.structure import AnyLattice, BaseLattice
from wfst_asr.lattice.transducers import word_fst

MAX_HYPOTHESES = 100_000


def nbest(lattice: BaseLattice, n: int) -> list[Transcript]:
    """The best path of each of the `n` best word sequences, best first.

    Words that share an output symbol count as the same word.
    """
    tree, routes = best_routes(lattice, n)
    return [paths.transcript(tree, route) for route in routes]


def rescore_nbest(
    lattice: AnyLattice, score: Callable[[tuple[str, ...]], float], n: int = 100, *, weight: float = 1.0
) -> AnyLattice:
    """The lattice of the `n` best word sequences, with `score(words)` as each one's LM score.

    `score` gives a natural log probability; minus infinity drops the sequence. The result's LM score
    is `weight` x that + (1 - `weight`) x the old one, and the new share stands on the last link.
    """
    tree, routes = best_routes(lattice, n)
    scores = np.array([score(paths.transcript(tree, route).words) for route in routes], np.float64)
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


def best_routes(lattice: AnyLattice, n: int) -> tuple[AnyLattice, list[list[int]]]:
    """A lattice of the `n` best word sequences, and the links of each, best first."""
    if not 1 <= n <= MAX_HYPOTHESES:
        raise WfstAsrError(f"the number of hypotheses must lie between 1 and {MAX_HYPOTHESES}")
    best = pynini.shortestpath(word_fst(lattice, lattice.text_label), nshortest=n, unique=True, delta=1e-5)
    tree = best_alignments(lattice, lattice.text_label, _prefix_tree(best))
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


def _prefix_tree(fst: pynini.Fst) -> ArrayFst:
    children: dict[tuple[int, int], int] = {}
    ends = []
    strings = fst.paths()
    while not strings.done():
        state = 0
        for label in filter(None, strings.ilabels()):
            state = children.setdefault((state, label), len(children) + 1)
        ends.append(state)
        strings.next()
    final = np.full(len(children) + 1, np.inf)
    final[ends] = 0
    source, labels = np.array(list(children), np.int32).reshape(-1, 2).T
    return ArrayFst.from_arcs(0, final, source, np.arange(1, len(final)), labels)
