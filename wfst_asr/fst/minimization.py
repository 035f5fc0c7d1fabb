"""Minimizing large, shallow acyclic acceptors, such as lists of phrases, in linear time.

Two states of an acyclic deterministic acceptor are equivalent if they have the same final weight, and the
same arcs to equivalent states (Revuz, 1992). OpenFst's search for such states grows faster than their number.
Here each state gets a hash of its final weight, its arcs and its targets' hashes. All states are hashed at
once, again and again, and the hashes settle after as many rounds as the longest path has arcs.
"""

import numpy as np

from wfst_asr.fst.arrays import ArrayFst

MAX_DEPTH = 40


def minimize_shallow(fst: ArrayFst) -> ArrayFst | None:
    """The minimal form of a trimmed deterministic acceptor with sorted arcs. Weights are not pushed.

    The result is None if the acceptor has a cycle or a path of over `MAX_DEPTH` arcs.
    """
    hashes = _state_hashes(fst)
    if hashes is None:
        return None
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    twin, source, sizes = first[group], fst.sources(), np.diff(fst.offsets)
    # Different states could share a hash, so each is compared with the one that is to stand for it.
    if (sizes != sizes[twin]).any() or (fst.final != fst.final[twin]).any():
        return None
    twin_arc = np.arange(fst.arc_count) + (fst.offsets[twin] - fst.offsets[:-1])[source]
    if any((column != column[twin_arc]).any() for column in (fst.ilabel, fst.weight, twin[fst.target])):
        return None
    stays = twin == np.arange(fst.state_count)
    number, arcs = (np.cumsum(stays) - 1)[twin], stays[source]
    return ArrayFst.from_arcs(
        number[fst.start],
        fst.final[stays],
        number[source[arcs]],
        number[fst.target[arcs]],
        fst.ilabel[arcs],
        weight=fst.weight[arcs],
    )


def _state_hashes(fst: ArrayFst) -> np.ndarray | None:
    def bits(weights: np.ndarray) -> np.ndarray:
        return (weights + np.float32(0)).view(np.uint32).astype(np.uint64)  # Adding 0 turns -0 into 0.

    own = _mixed(fst.ilabel.astype(np.uint64) << np.uint64(32) | bits(fst.weight))
    final = hashes = _mixed(bits(fst.final) + np.uint64(1))
    running = np.zeros(fst.arc_count + 1, np.uint64)
    for _ in range(MAX_DEPTH + 1):
        np.cumsum(_mixed(own + hashes[fst.target]), out=running[1:])
        before, hashes = hashes, _mixed(final + np.diff(running[fst.offsets]))
        if np.array_equal(before, hashes):
            return hashes
    return None


def _mixed(values: np.ndarray) -> np.ndarray:
    values = (values ^ values >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(29)) * np.uint64(0x2545F4914F6CDD1D)
    return values ^ values >> np.uint64(32)
