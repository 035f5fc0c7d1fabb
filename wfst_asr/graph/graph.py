"""The two forms of a compiled graph: a packed one to decode with, and a plain one to align with."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.storage import Tree, require
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.labels import Labels
from wfst_asr.graph.lexicon import END, LexiconFst
from wfst_asr.graph.order import renumbered, search_order
from wfst_asr.graph.sharing import CHAIN_LENGTH
from wfst_asr.graph.topology import Topology

ARC = np.dtype([("label", np.int32), ("target", np.int32), ("weight", np.float32)])


class StateGraph(NamedTuple):
    """An acceptor with one state in each chain, whose paths are those of the plain composition.

    Arcs that take no frame lead to higher nodes. Node 0 is the start.
    """

    fst: ArrayFst
    labels: Labels
    topology: Topology
    lexicon: LexiconFst

    @classmethod
    def of(cls, fst: ArrayFst, labels: Labels, topology: Topology, lexicon: LexiconFst) -> StateGraph:
        order = search_order(fst, labels.emits, depth_first=False)
        return cls(renumbered(fst, order), labels, topology, lexicon)


@dataclass(frozen=True, eq=False)
class Graph:
    """HCLG as one array of arcs, so that a visit to a node costs one cache miss.

    A node is the position of its first arc, and node 0 is the start. Its arcs that take no frame
    come first, then its chains by rising weight. An arc's `label` field is twice its label, plus 1
    on a node's last arc. Paths finish with an END arc. Weights are LM costs only.
    """

    arcs: np.ndarray
    labels: Labels

    @classmethod
    def of(cls, fst: ArrayFst, labels: Labels) -> Graph:
        order = search_order(fst, labels.emits, depth_first=True)
        # A node without arcs, which the final one is, gets an arc that can't be taken.
        sizes = np.maximum(np.diff(fst.offsets)[order], 1)
        position = np.full(fst.state_count, -1, np.int32)
        position[order] = np.cumsum(sizes) - sizes
        arcs = np.zeros(sizes.sum(), ARC)
        arcs["label"], arcs["weight"] = 2 * END, np.inf
        source = fst.sources()
        ranked = np.argsort(source.astype(np.int64) << 32 | _sort_keys(fst, labels), kind="stable")
        places = np.arange(fst.arc_count, dtype=np.int32) - fst.offsets[source] + position[source]
        ranked, places = (array[position[source] >= 0] for array in (ranked, places))
        arcs["label"][places] = 2 * fst.ilabel[ranked]
        arcs["target"][places] = position[fst.target[ranked]]
        arcs["weight"][places] = fst.weight[ranked]
        arcs["label"][np.cumsum(sizes) - 1] += 1
        return cls(arcs, labels)

    def to_arrays(self) -> ArrayFst:
        """The graph as an acceptor over `labels`."""
        last = self.arcs["label"] & 1
        node, label = np.cumsum(last) - last, self.arcs["label"] >> 1
        target = node[self.arcs["target"]]
        real = np.isfinite(self.arcs["weight"])
        final = np.full(node[-1] + 1, np.inf)
        final[target[real & (label == END)]] = 0
        return ArrayFst.from_arcs(
            0, final, node[real], target[real], label[real], None, self.arcs["weight"][real]
        )

    def to_tree(self) -> Tree:
        return {"arcs": self.arcs.view(np.int32), "labels": self.labels.to_tree()}

    @classmethod
    def from_tree(cls, tree: Tree) -> Graph:
        graph = cls(tree["arcs"].view(ARC), Labels.from_tree(tree["labels"]))
        require(graph.arcs.ndim == 1 and graph.arcs["label"][-1] & 1, "the graph's last node has no end")
        require(graph.labels.steps.shape[1] == CHAIN_LENGTH, "the graph's chains have the wrong length")
        require(_are_sound(graph.arcs, graph.labels.emits), "an arc's label, target or weight is impossible")
        return graph


@hot
def _are_sound(arcs: np.ndarray, emits: np.ndarray) -> bool:
    for index in range(len(arcs)):
        arc = arcs[index]
        if not (0 <= arc.label < 2 * len(emits) and 0 <= arc.target < len(arcs) and arc.weight > -np.inf):
            return False
        # With this, the search could go round a loop without ever taking a frame.
        if (arc.target <= index) & (arc.weight < np.inf) & ~emits[arc.label >> 1]:
            return False
    return True


def _sort_keys(fst: ArrayFst, labels: Labels) -> np.ndarray:
    """Unsigned integers in the order of the weights, and 0 for the arcs that take no frame."""
    bits = fst.weight.view(np.uint32)
    return np.where(bits >> 31, ~bits, bits | 1 << 31) * labels.emits[fst.ilabel]
