"""Numbering a graph's nodes in the order in which a search meets them."""

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import kernel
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


@kernel
def renumbered(acceptor: ArrayFst, order: np.ndarray) -> ArrayFst:
    """An acceptor with its nodes in a `search_order`."""
    rank, final = np.empty(len(acceptor.final), np.int32), np.empty(len(order), np.float32)
    offsets = np.zeros(len(order) + 1, np.int32)
    for new, old in enumerate(order):
        rank[old], final[new] = new, acceptor.final[old]
        offsets[new + 1] = offsets[new] + acceptor.offsets[old + 1] - acceptor.offsets[old]
    label, target = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.int32)
    weight = np.empty(offsets[-1], np.float32)
    for new, old in enumerate(order):
        for place, arc in enumerate(range(acceptor.offsets[old], acceptor.offsets[old + 1]), offsets[new]):
            label[place], weight[place] = acceptor.ilabel[arc], acceptor.weight[arc]
            target[place] = rank[acceptor.target[arc]]
    return ArrayFst(np.int64(rank[acceptor.start]), final, offsets, label, label, weight, target)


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
