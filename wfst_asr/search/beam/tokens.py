"""The arrays of the beam search: the graph as its kernels read it, and the tokens in it.

`token_passing.py` explains tokens, chains and arrivals. An active chain carries its own tied states and holds
a token for each, so moving tokens within it reads neither the graph nor any index.

Costs are negated scores. Each frame's best cost is taken off those of the next frame, so they stay small
enough for float32. Indices are unsigned, which spares the kernels numba's test for a negative one.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.units import Scales
from wfst_asr.graph.graph import Graph
from wfst_asr.graph.sharing import CHAIN_LENGTH
from wfst_asr.search.beam.lm_difference import MEMO, MEMO_SIZE, PLACES
from wfst_asr.search.beam.trace import RECORD

_TOKEN = [("cost", np.float32), ("lm", np.float32), ("record", np.int32)]
TOKEN = np.dtype(_TOKEN)
"""`lm` is the sum of the path's graph weights, without the LM scale. `record` is its last record."""

CHAIN = np.dtype([("states", np.uint32, CHAIN_LENGTH), ("shape", np.uint32)])
"""What a piece label stands for. `shape` is twice its row in `shapes`, plus 1 if it takes no frame."""

SHAPE = np.dtype(
    [
        ("loop", np.float32, CHAIN_LENGTH),
        ("enter", np.float32, CHAIN_LENGTH),
        ("exit", np.float32),
        ("last", np.uint32),
    ]
)
"""A chain's transition costs, and its last state. Unused states can't be entered."""

ACTIVE = np.dtype(
    [*CHAIN.descr, ("arc", np.uint32), ("target", np.uint32), ("outlook", np.float32), ("ahead", np.float32)]
)
"""An active chain. Here `shape` is odd if the chain closes a word.

`outlook` is what the beam judges it by: the least of its tokens' costs, each with its state's acoustic
look-ahead added. `ahead` is the look-ahead of its last state, which a token that leaves takes along.
"""

ARRIVAL = np.dtype([("node", np.uint32), *_TOKEN, ("ahead", np.float32)])
"""A token at a node, with the look-ahead of the state that it left."""

MOVE = np.dtype([("arc", np.uint32), ("arrival", np.uint32)])
"""An arc for an arrival to take."""

_COUNTS = ("frame", "active", "kept", "arrivals", "expanded", "arrived", "moves", "records", "visited")
PROGRESS = np.dtype(
    [(name, np.int64) for name in _COUNTS]
    + [(name, np.float32) for name in ("best", "shift", "beam", "previous_best")]
)
"""Where the search stands, and how much of each array is in use.

The first `kept` active chains are older than this frame. `expanded` counts the arrivals that have been sent
on. It is -1 between frames, and `arrived` then has the last frame's number of arrivals. `best` is this
frame's least outlook, and `shift` is taken off its costs.
"""

BEAMS = np.dtype(
    [(name, np.float32) for name in ("main", "word_end", "back_off", "lattice", "lm_scale")]
    + [("max_active", np.int32)]
)

BINS = 128


class SearchGraph(NamedTuple):
    """A graph with a model's transitions and a search's scales filled in."""

    arcs: np.ndarray
    word_end_costs: np.ndarray
    """The pronunciation cost and word penalty of each label that is not a piece."""
    chains: np.ndarray
    shapes: np.ndarray
    labels_close_words: bool
    """Whether a word ends at its end label, as with CTC, and not with the HMM after that."""

    @classmethod
    def of(cls, graph: Graph, model: HmmSet, scales: Scales) -> SearchGraph:
        labels = graph.labels
        states = labels.steps[:, :, 0]
        # Chains share a few rows of transition costs, which then stay in the cache.
        keys = np.column_stack([labels.steps[:, :, 1:].reshape(len(states), -1), states >= 0]).astype(
            np.int32
        )
        _, first, shape_of = np.unique(
            keys.view(f"V{4 * keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        costs = -np.append(model.transition_scores, 0)[labels.steps[first, :, 1:]]
        used = states[first] >= 0
        shapes = np.zeros(len(first), SHAPE)
        shapes["last"] = np.maximum(used.sum(axis=1) - 1, 0)
        shapes["loop"], shapes["exit"] = costs[:, :, 0], costs[np.arange(len(first)), shapes["last"], 1]
        shapes["enter"][:, 1:] = np.where(used[:, 1:], costs[:, :-1, 1], np.inf)
        chains = np.zeros(len(states), CHAIN)
        chains["states"] = np.where(states >= 0, states, np.maximum(states[:, :1], 0))
        chains["shape"] = 2 * shape_of + (states[:, 0] < 0)
        word_end_costs = -labels.word_end_scores(np.arange(labels.first_piece), scales).astype(np.float32)
        return cls(graph.arcs, word_end_costs, chains, shapes, model.context.is_ctc)


class Tokens(NamedTuple):
    """The state of a search."""

    progress: np.ndarray
    active: np.ndarray
    held: np.ndarray
    """(active chains, CHAIN_LENGTH) their tokens."""
    arrivals: np.ndarray
    exits: np.ndarray
    """The tokens that leave their chains in this frame."""
    moves: np.ndarray
    """The queue of the moves that are yet to be looked at."""
    entries: np.ndarray
    """The moves into a chain."""
    crossings: np.ndarray
    """The moves along an arc that takes no frame."""
    records: np.ndarray
    places: np.ndarray
    """(arcs, 2) where each arc is in `active`, and each node in `arrivals`.

    It is never cleared. A place counts only if it is in use, and what stands there has that arc or node.
    """
    offsets: np.ndarray
    """(frames + 1,) what has been taken off the costs by each frame."""
    histogram: np.ndarray
    memo: np.ndarray

    @classmethod
    def new(cls, arc_count: int, *, histories: bool) -> Tokens:
        """With `histories`, for a search that applies an `LmDifference`."""
        history = [("history", np.int64)] * histories
        size = min(2 * arc_count + 2, 1 << 14)
        return cls(
            progress=np.zeros(1, PROGRESS),
            active=np.zeros(size, ACTIVE.descr + history),
            held=np.zeros((size, CHAIN_LENGTH), TOKEN),
            arrivals=np.zeros(size, ARRIVAL.descr + history),
            exits=np.zeros(size, ARRIVAL.descr + history),
            moves=np.zeros(size, MOVE),
            entries=np.zeros(size, MOVE),
            crossings=np.zeros(size, MOVE),
            records=np.zeros(64 * size, RECORD),
            places=np.zeros((PLACES if histories else arc_count, 2), np.uint32),
            offsets=np.zeros(4096),
            histogram=np.zeros(BINS + 1, np.int64),
            memo=np.zeros(MEMO_SIZE * histories, MEMO),
        )
