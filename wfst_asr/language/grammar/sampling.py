"""Random sentences of a grammar."""

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst.acceptors import is_weighted
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import RESERVED, WordAcceptor


def sample_sentences(
    acceptor: WordAcceptor, count: int, *, seed: int | None, wind_up_after: int
) -> list[tuple[str, ...]]:
    """Random walks from the start to a final state; see `Grammar.sample`."""
    fst, random = acceptor.fst, np.random.default_rng(seed)
    distance = _distances_to_end(fst)
    if np.isinf(distance).any():
        raise WfstAsrError("the grammar is damaged: some of its states lead nowhere")
    weighted = is_weighted(fst)
    odds: dict[tuple[int, bool], np.ndarray] = {}

    def cumulative_odds(state: int, hurry: bool) -> np.ndarray:
        """For each arc of the state, and then for stopping."""
        arcs = slice(*fst.offsets[state : state + 2])
        costs = np.append(fst.weight[arcs], fst.final[state]).astype(float)
        if not weighted:
            # The choice is among next states. Were it among arcs, a loop of many words would seldom end.
            _, group, sizes = np.unique(fst.target[arcs], return_inverse=True, return_counts=True)
            costs[:-1] = np.log(sizes[group])
        if hurry:
            costs[:-1][distance[fst.target[arcs]] >= distance[state]] = np.inf
        return np.cumsum(np.exp(costs.min() - costs))

    def walk() -> tuple[str, ...]:
        state, words = fst.start, list[str]()
        while True:
            key = (state, len(words) >= wind_up_after)
            if key not in odds:
                odds[key] = cumulative_odds(*key)
            arc = fst.offsets[state] + odds[key].searchsorted(random.random() * odds[key][-1], "right")
            if arc >= fst.offsets[state + 1]:
                return tuple(words)
            if fst.ilabel[arc] >= len(RESERVED):
                words.append(acceptor.words[fst.ilabel[arc]])
            state = int(fst.target[arc])

    return [walk() for _ in range(count)]


def _distances_to_end(fst: ArrayFst) -> np.ndarray:
    """The fewest arcs from each state to a final one."""
    from scipy.sparse import csgraph, csr_array

    shape = (fst.state_count, fst.state_count)
    backward = csr_array((np.ones(fst.arc_count), (fst.target, fst.sources())), shape)
    finals = np.flatnonzero(np.isfinite(fst.final))
    return csgraph.dijkstra(backward, indices=finals, unweighted=True, min_only=True)
