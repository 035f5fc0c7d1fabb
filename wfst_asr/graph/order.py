"""Numbering a graph's nodes in the order in which a search meets them.

Within one frame a search follows the arcs that take no frame, so those must lead to higher nodes. The order
is a topological sort over just these arcs (Kahn's algorithm). Where they leave a choice, it follows a
depth-first or breadth-first traversal of the whole graph.
"""

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import kernel
from wfst_asr.base.ragged import gather_runs
from wfst_asr.fst import ArrayFst


def search_order(fst: ArrayFst, emits: np.ndarray, *, depth_first: bool) -> np.ndarray:
    """The nodes in an order in which every arc that takes no frame leads forward.

    `emits[label]` says whether an arc takes a frame. Depth-first order puts a word's nodes side by
    side in memory; breadth-first order keeps the active nodes of an alignment in a narrow band.
    Nodes that can't be reached are left out.
    """
    order, stuck = _order(fst, emits, depth_first)
    if stuck:
        raise WfstAsrError(
            "a loop in the grammar or LM can be passed without taking a frame: "
            "look for a word whose pronunciation has only tee models, such as `sp`"
        )
    return order


def renumbered(acceptor: ArrayFst, order: np.ndarray) -> ArrayFst:
    """An acceptor with its nodes in a `search_order`."""
    rank = np.empty(acceptor.state_count, np.int32)
    rank[order] = np.arange(len(order))
    offsets, arcs = gather_runs(acceptor.offsets, order)
    label, weight, target = acceptor.ilabel[arcs], acceptor.weight[arcs], rank[acceptor.target[arcs]]
    start = int(rank[acceptor.start])
    return ArrayFst(start, acceptor.final[order], offsets.astype(np.int32), label, label, weight, target)


@kernel
def _order(fst: ArrayFst, emits: np.ndarray, depth_first: bool) -> tuple[np.ndarray, bool]:
    """Traverse the graph, then hold each node back until the arcs that take no frame have all come in."""
    count = len(fst.final)
    waiting, seen = np.zeros(count, np.int32), np.zeros(count, np.bool_)
    pending, met = np.empty(count, np.int32), np.empty(count, np.int32)
    seen[fst.start], pending[0] = True, fst.start
    head, tail, reached = 0, 1, 0
    while head < tail:
        met[reached] = node = pending[tail - 1 if depth_first else head]
        head, tail, reached = head + (not depth_first), tail - depth_first, reached + 1
        for arc in range(fst.offsets[node], fst.offsets[node + 1]):
            target = fst.target[arc]
            waiting[target] += not emits[fst.ilabel[arc]]
            if not seen[target]:
                seen[target], pending[tail] = True, target
                tail += 1
    order, placed, done = pending, 0, 0
    held = np.zeros(count, np.bool_)
    for node in met[:reached]:
        held[node] = waiting[node] > 0
        order[placed] = node
        placed += not held[node]
        while done < placed:
            for arc in range(fst.offsets[order[done]], fst.offsets[order[done] + 1]):
                target = fst.target[arc]
                waiting[target] -= not emits[fst.ilabel[arc]]
                if held[target] and waiting[target] == 0:
                    held[target], order[placed] = False, target
                    placed += 1
            done += 1
    return order[:placed], placed < reached
