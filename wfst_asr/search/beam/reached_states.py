"""Which states the search has reached, and so must have scored, when it takes rounded scores.

`acoustic/rounded_scores.py` scores a state for a group of frames. These functions ask it for the states that
`token_passing.py` is about to put tokens in.
"""

import numpy as np

from wfst_asr.acoustic.rounded_scores import RoundedScores, score_wanted, want, wanted_score
from wfst_asr.base.kernels.jit import inline, unsigned
from wfst_asr.base.kernels.simd import GROUP
from wfst_asr.graph.sharing import CHAIN_LENGTH
from wfst_asr.search.beam.tokens import SearchGraph, Tokens


@inline
def score_active(scores: RoundedScores, tokens: Tokens) -> None:
    """Score the living chains' states. Within a group of frames, only the last frame's new chains need it."""
    progress, count = tokens.progress[0], 0
    frame, cutoff = progress.frame, progress.best + progress.beam
    for chain in tokens.active[progress.kept if frame % GROUP else 0 : progress.active]:
        for slot in range(CHAIN_LENGTH):  # Without a branch, a dead chain asks only for its first state.
            count = want(scores, frame, chain.states[slot * (chain.outlook < cutoff)], count)
    score_wanted(scores, frame, count)


@inline
def score_entries(graph: SearchGraph, scores: RoundedScores, tokens: Tokens, entries: int) -> None:
    """Score the first states of the chains that are about to be entered."""
    frame, count = tokens.progress[0].frame, 0
    for move in tokens.entries[:entries]:
        piece = (graph.arcs[move.arc].label >> 1) - len(graph.word_end_costs)
        count = want(scores, frame, graph.chains[unsigned(piece >> 1)].states[0], count)
    score_wanted(scores, frame, count)


@inline
def own_cost(scores: RoundedScores | None, row: np.ndarray, frame: int, state: int) -> float:
    """A state's true cost in a frame. The row has it, unless the row comes from outlines."""
    if scores is None:
        return row[state, 0]
    return -wanted_score(scores, frame, state)
