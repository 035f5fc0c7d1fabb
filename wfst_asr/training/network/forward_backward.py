"""The forward-backward algorithm of lattice-free MMI (Povey et al., 2016), for 64 chunks of speech at once.

All the chunks have the same length and the same graph, so each takes one lane of a vector, and following
an arc costs one multiply-add for them all. Arrays of likelihoods, alphas and occupancies are therefore
(frames, states, 64). The recursions multiply probabilities rather than add their logs. To keep those in
the range of float32, each frame's alphas are divided by their sum, and the logs of the sums add up to
the total.

A chunk is cut from anywhere in an utterance, so it starts by the graph's `initial` probabilities, and may
end in any state. In the paper's leaky HMM, a share `leak` of each frame's probability also starts afresh.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from wfst_asr.base.kernels import simd
from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.base.kernels.simd import WIDTH


class SparseRows(NamedTuple):
    """A matrix whose row i has `values[k]` in `columns[k]`, for k in `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: csr_array) -> SparseRows:
        rows = csr_array(matrix).sorted_indices()
        return cls(rows.indptr.astype(np.int32), rows.indices.astype(np.int32), rows.data.astype(np.float32))


class FrameGraph(NamedTuple):
    """One large HMM, each of whose nodes takes one frame."""

    states: np.ndarray
    """(nodes,) the tied state that each node is scored by."""
    initial: np.ndarray
    """(nodes,)"""
    arrivals: SparseRows
    """Row j has the probability of going from each node to node j."""
    departures: SparseRows
    """The transpose of `arrivals`."""
    leak: float

    @classmethod
    def of(cls, states: np.ndarray, initial: np.ndarray, moves: csr_array, leak: float = 0.0) -> FrameGraph:
        """`moves[i, j]` is the probability of going from node i to node j."""
        rows = SparseRows.of(moves.T), SparseRows.of(moves)
        return cls(states.astype(np.int32), initial.astype(np.float32), *rows, leak)


def forward_backward(graph: FrameGraph, likelihoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each chunk's log total over all paths, and the (frames, states, 64) occupancies of the tied states.

    The occupancies are the total's derivatives by the log likelihoods. Both are not finite for a chunk
    that has no path.
    """
    frames, nodes = len(likelihoods), len(graph.states)
    likelihoods = np.ascontiguousarray(likelihoods, np.float32)
    alphas, sums = simd.aligned_zeros(frames, nodes, WIDTH), simd.aligned_zeros(frames, WIDTH)
    occupancies = simd.aligned_zeros(*likelihoods.shape)
    _forward(graph, likelihoods, alphas, sums)
    _backward(graph, likelihoods, alphas, sums, simd.aligned_zeros(2, nodes, WIDTH), occupancies)
    with np.errstate(divide="ignore"):
        return np.log(sums, dtype=np.float64).sum(axis=0), occupancies


@inline
def _row_times(matrix: SparseRows, row: int, vectors: np.ndarray) -> simd.Lanes:
    """One row of the matrix times (nodes, 64) vectors."""
    total = simd.repeat(0.0)
    for entry in range(matrix.offsets[row], matrix.offsets[row + 1]):
        total = total + simd.load(vectors, matrix.columns[entry] * WIDTH) * matrix.values[entry]
    return total


@hot
def _forward(graph: FrameGraph, likelihoods: np.ndarray, alphas: np.ndarray, sums: np.ndarray) -> None:
    """alpha_t(j) = b_t(j) (sum_i alpha_{t-1}(i) a_ij / sum_i alpha_{t-1}(i) + leak initial_j)."""
    inverse = simd.repeat(0.0)
    for frame in range(len(alphas)):
        total = simd.repeat(0.0)
        for node in range(len(graph.states)):
            arriving = simd.repeat(graph.initial[node])
            if frame > 0:
                arriving = (
                    arriving * graph.leak + _row_times(graph.arrivals, node, alphas[frame - 1]) * inverse
                )
            alpha = arriving * simd.load(likelihoods[frame], graph.states[node] * WIDTH)
            simd.store(alphas[frame], node * WIDTH, alpha)
            total = total + alpha
        simd.store(sums[frame], 0, total)
        inverse = 1.0 / total


@hot
def _backward(
    graph: FrameGraph,
    likelihoods: np.ndarray,
    alphas: np.ndarray,
    sums: np.ndarray,
    onward: np.ndarray,
    occupancies: np.ndarray,
) -> None:
    """Add alpha_t(j) beta_t(j) to the occupancy of node j's state.

    `onward` holds b_t(j) beta_t(j), divided by the frame's sum of alphas, for this frame and the next.
    """
    leaked = simd.repeat(1.0)  # At the last frame nothing lies ahead, so this makes every beta 1.
    for frame in range(len(alphas) - 1, -1, -1):
        inverse, restarting = 1.0 / simd.load(sums[frame], 0), simd.repeat(0.0)
        now, later = onward[frame & 1], onward[~frame & 1]
        for node in range(len(graph.states)):
            beta = (_row_times(graph.departures, node, later) + leaked) * inverse
            place = graph.states[node] * WIDTH
            occupancy = simd.load(alphas[frame], node * WIDTH) * beta
            simd.store(occupancies[frame], place, simd.load(occupancies[frame], place) + occupancy)
            ahead = beta * simd.load(likelihoods[frame], place)
            simd.store(now, node * WIDTH, ahead)
            restarting = restarting + ahead * graph.initial[node]
        leaked = restarting * graph.leak
