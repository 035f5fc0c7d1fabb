"""H: each HMM becomes a small graph of chains, whatever its topology.

A chain is an arc that stands for a run of states with self-loops, each of which leads only to the
next. The usual three-state HMM is one chain. Any other transition, such as a skip or a tee, is an
arc that takes no frame. Both kinds of arc are called pieces. Composing with H then only puts an HMM's
pieces in the place of each arc that has its label.

Labels name transitions and don't hold their scores, as Kaldi's transition IDs do, so a graph stays valid
when its model is re-estimated.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.kernels.jit import kernel
from wfst_asr.fst import ArrayFst

_ENTRY, _EXIT = 0, 1


class Topology(NamedTuple):
    """The pieces (arcs) of every HMM: those of HMM h are `offsets[h]:offsets[h + 1]`."""

    offsets: np.ndarray
    inner_nodes: np.ndarray
    """(HMMs,) how many nodes each has besides node 0, its entry, and node 1, its exit."""
    source: np.ndarray
    target: np.ndarray
    hmm: np.ndarray
    slot: np.ndarray
    """(pieces,) the place in its HMM of a chain's first state, from 0; -1 for a bare transition."""
    steps: np.ndarray
    """(pieces, chain length, 3) the tied state, its self-loop and its leaving transition; -1 for none."""

    @classmethod
    def of(cls, model: HmmSet, chain_length: int) -> Topology:
        """Cut the model's HMMs into chains of at most `chain_length` states."""
        cuts = [_cut(matrix, chain_length) for matrix in model.transitions]
        nodes = np.concatenate([cut[0] for cut in cuts])
        steps = np.concatenate([cut[1] for cut in cuts])
        sizes = np.array([len(cut[0]) for cut in cuts])
        matrices = model.hmm_transitions
        offsets = np.append(0, np.cumsum(sizes[matrices]))
        hmm = np.repeat(np.arange(len(matrices)), sizes[matrices])
        piece = np.arange(len(hmm)) - offsets[hmm] + (np.cumsum(sizes) - sizes)[matrices[hmm]]
        slots, transitions = steps[piece, :, 0], steps[piece, :, 1:]
        states = np.where(slots >= 0, model.hmm_states[hmm[:, None], slots], -1)
        transitions = np.where(
            transitions >= 0, transitions + model.transition_offsets[matrices[hmm], None, None], -1
        )
        inner = np.array([cut[0].max(initial=_EXIT) - _EXIT for cut in cuts])[matrices]
        steps = np.dstack([states, transitions]).astype(np.int32)
        return cls(offsets, inner, nodes[piece, 0], nodes[piece, 1], hmm, slots[:, 0].copy(), steps)

    def ends_hmm(self, pieces: np.ndarray) -> np.ndarray:
        """Whether each of these pieces leads out of its HMM."""
        return self.target[pieces] == _EXIT


def apply_topology(hmms: ArrayFst, topology: Topology, first_label: int) -> ArrayFst:
    """H composed with the result of `apply_context`.

    Piece p has the input label `first_label + 2 p`, plus 1 if a word ends with it.
    """
    hmm = (hmms.ilabel[hmms.ilabel >= first_label] - first_label) >> 1
    arc_count = hmms.arc_count + int((np.diff(topology.offsets) - 1).astype(np.int32)[hmm].sum())
    arcs, weights = np.zeros((4, arc_count), np.int32), np.zeros(arc_count, np.float32)
    states = _substitute(hmms, topology, first_label, arcs, weights)
    final = np.full(states, np.inf, np.float32)
    final[: hmms.state_count] = hmms.final
    outputs = None if hmms.olabel is hmms.ilabel else arcs[3]
    return ArrayFst.from_arcs(hmms.start, final, arcs[0], arcs[1], arcs[2], outputs, weights)


def _cut(matrix: np.ndarray, chain_length: int) -> tuple[np.ndarray, np.ndarray]:
    """One transition matrix's pieces: (source, target) rows, and steps with slots in place of states."""
    size = len(matrix)
    last = size - 1
    moves = (matrix > 0) & ~np.eye(size, dtype=bool)
    moves[last] = False
    after = [np.flatnonzero(row).tolist() for row in moves]
    before = [np.flatnonzero(column).tolist() for column in moves.T]
    into = {last: _EXIT}
    if len(after[0]) == 1 and before[after[0][0]] == [0] and np.isclose(matrix[0].sum(), 1):
        into[after[0].pop()] = _ENTRY  # A certain transition needs no arc.
    inner = iter(range(_EXIT + 1, 2 * size + 2))

    def node(state: int) -> int:
        return into[state] if state in into else into.setdefault(state, next(inner))

    pieces: list[tuple[int, int, list[tuple[int, int, int]]]] = []
    pieces += [(_ENTRY, node(j), [(-1, -1, j)]) for j in after[0]]
    state = 1
    while state < last:
        source, steps = node(state), list[tuple[int, int, int]]()
        while True:
            ways = after[state]
            steps.append((state - 1, state * size + state, state * size + ways[0] if len(ways) == 1 else -1))
            state += 1
            if len(steps) == chain_length or state == last or ways != [state] or before[state] != [state - 1]:
                break
        fork = node(ways[0]) if len(ways) == 1 else next(inner)
        pieces.append((source, fork, steps))
        if len(ways) > 1:
            pieces += [(fork, node(j), [(-1, -1, (state - 1) * size + j)]) for j in ways]
    padded = [steps + [(-1, -1, -1)] * (chain_length - len(steps)) for *_, steps in pieces]
    return np.array([piece[:2] for piece in pieces]), np.array(padded)


@kernel
def _substitute(
    fst: ArrayFst, topology: Topology, first_label: int, arcs: np.ndarray, weights: np.ndarray
) -> int:
    """Fill the rows source, target, input and output of `arcs`. Gives the number of states."""
    states, used = len(fst.final), 0
    for state in range(len(fst.final)):
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            label = fst.ilabel[arc] - first_label
            if label < 0:
                arcs[0, used], arcs[1, used], arcs[2, used] = state, fst.target[arc], fst.ilabel[arc]
                arcs[3, used], weights[used] = fst.olabel[arc], fst.weight[arc]
                used += 1
                continue
            hmm, closes = label >> 1, label & 1
            for piece in range(topology.offsets[hmm], topology.offsets[hmm + 1]):
                source, target = topology.source[piece], topology.target[piece]
                arcs[0, used] = state if source == _ENTRY else states + source - 2
                arcs[1, used] = fst.target[arc] if target == _EXIT else states + target - 2
                arcs[2, used] = first_label + 2 * piece + (closes if target == _EXIT else 0)
                if source == _ENTRY:
                    arcs[3, used], weights[used] = fst.olabel[arc], fst.weight[arc]
                used += 1
            states += topology.inner_nodes[hmm]
    return states
