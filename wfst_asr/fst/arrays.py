"""A transducer as flat arrays, which cross to and from pynini as the bytes of a `const` FST."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pynini
import pywrapfst
from numpy.typing import ArrayLike

from wfst_asr.base.storage import Tree, require, require_indices, require_offsets
from wfst_asr.fst.out_of_memory import report_failed_allocations

report_failed_allocations()

_STATE = np.dtype(
    [("final", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("input_eps", "<u4"), ("output_eps", "<u4")]
)
_ARC = np.dtype([("ilabel", "<i4"), ("olabel", "<i4"), ("weight", "<f4"), ("target", "<i4")])
_MAGIC = 2125659606
_HEADER = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_EXPANDED = 1  # The only property that is claimed; OpenFst works out the others when it needs them.


class ArrayFst(NamedTuple):
    """A weighted transducer whose state s has the arcs `offsets[s]:offsets[s + 1]`.

    Weights are costs (negated natural logs), and label 0 is epsilon. Kernels can take it whole.
    """

    start: int
    """-1 if there are no states."""
    final: np.ndarray
    """(states,) float32; infinite where a state is not final."""
    offsets: np.ndarray
    """(states + 1,) int32"""
    ilabel: np.ndarray
    """(arcs,) int32"""
    olabel: np.ndarray
    """(arcs,) int32"""
    weight: np.ndarray
    """(arcs,) float32"""
    target: np.ndarray
    """(arcs,) int32"""

    @classmethod
    def from_arcs(
        cls,
        start: int,
        final: ArrayLike,
        source: ArrayLike,
        target: ArrayLike,
        ilabel: ArrayLike,
        olabel: ArrayLike | None = None,
        weight: ArrayLike | None = None,
    ) -> ArrayFst:
        """Build from arcs in any order; those of one state keep theirs. Without `olabel`, an acceptor."""
        final = np.asarray(final, np.float32)
        source = np.asarray(source, np.int32)
        order = np.argsort(source, kind="stable")
        offsets = np.zeros(len(final) + 1, np.int32)
        np.cumsum(np.bincount(source, minlength=len(final)), out=offsets[1:])
        inputs = np.asarray(ilabel, np.int32)[order]
        outputs = inputs if olabel is None else np.asarray(olabel, np.int32)[order]
        costs = np.zeros(len(order), np.float32) if weight is None else np.asarray(weight, np.float32)[order]
        return cls(int(start), final, offsets, inputs, outputs, costs, np.asarray(target, np.int32)[order])

    @classmethod
    def linear(cls, labels: ArrayLike) -> ArrayFst:
        """The acceptor of one string."""
        labels = np.asarray(labels, np.int32)
        states = np.arange(len(labels))
        return cls.from_arcs(0, np.append(np.full(len(labels), np.inf), 0), states, states + 1, labels)

    @classmethod
    def from_pynini(cls, fst: pynini.Fst) -> ArrayFst:
        """Copy a pynini or pywrapfst FST with `standard` or `log` arcs."""
        require(fst.arc_type() in ("standard", "log"), f"{fst.arc_type()} arcs are not supported")
        data = pywrapfst.convert(fst, "const").write_to_string()
        *_, start, state_count, arc_count = _HEADER.unpack_from(data, len(_type_names(fst.arc_type())))
        # Symbol tables may follow the header, so the arrays are found from the end.
        arcs_at = len(data) - arc_count * _ARC.itemsize
        states = np.frombuffer(data, _STATE, state_count, arcs_at - state_count * _STATE.itemsize)
        arcs = np.frombuffer(data, _ARC, arc_count, arcs_at)
        offsets = np.empty(state_count + 1, np.int32)
        offsets[:-1], offsets[-1] = states["first"], arc_count
        ilabel, olabel, weight, target = (arcs[field].copy() for field in _ARC.names or ())
        return cls(start, states["final"].copy(), offsets, ilabel, olabel, weight, target)

    def to_pynini(self, arc_type: str = "standard") -> pynini.Fst:
        """Copy into a pynini FST with `standard` (tropical) or `log` arcs, without symbol tables."""
        return pynini.Fst.read_from_string(self._const_bytes(arc_type))

    def to_const(self, arc_type: str = "standard") -> pywrapfst.Fst:
        """Copy into an immutable FST, a third the size of pynini's, for operations that ignore epsilons."""
        return pywrapfst.Fst.read_from_string(self._const_bytes(arc_type))

    def _const_bytes(self, arc_type: str) -> bytes:
        states = np.zeros(self.state_count, _STATE)  # Epsilons are counted again as pynini copies.
        states["final"], states["first"], states["arcs"] = (
            self.final,
            self.offsets[:-1],
            np.diff(self.offsets),
        )
        arcs = np.empty(self.arc_count, _ARC)
        for field in _ARC.names or ():
            arcs[field] = getattr(self, field)
        header = _HEADER.pack(2, 0, _EXPANDED, self.start, self.state_count, self.arc_count)
        return b"".join([_type_names(arc_type), header, states.data, arcs.data])

    @property
    def state_count(self) -> int:
        return len(self.final)

    @property
    def arc_count(self) -> int:
        return len(self.target)

    def sources(self) -> np.ndarray:
        """The state that each arc leaves."""
        return np.repeat(np.arange(self.state_count, dtype=np.int32), np.diff(self.offsets))

    def to_tree(self) -> Tree:
        """For `storage.save`. An acceptor's labels are stored once."""
        return self._asdict() | ({"olabel": None} if np.array_equal(self.ilabel, self.olabel) else {})

    @classmethod
    def from_tree(cls, tree: Tree) -> ArrayFst:
        """For `storage.load`. Checks the structure; the caller checks the range of the labels."""
        fst = cls(**tree | ({"olabel": tree["ilabel"]} if tree["olabel"] is None else {}))
        kinds = [np.float32, np.int32, np.int32, np.int32, np.float32, np.int32]
        require([array.dtype for array in fst[1:]] == kinds, "an FST's arrays have the wrong types")
        require({array.shape for array in fst[3:]} == {(fst.arc_count,)}, "an FST's arrays differ in size")
        starts = type(fst.start) is int and fst.final.ndim == 1 and 0 <= fst.start < fst.state_count
        require(starts, "an FST has no start state")
        require_offsets(fst.offsets, fst.state_count, fst.arc_count, "arc offsets")
        require_indices(fst.target, fst.state_count, "arc targets")
        return fst


def symbol_table(names: Sequence[str]) -> pynini.SymbolTable:
    """The table in which label i is `names[i]`."""
    table = pynini.SymbolTable()
    for label, name in enumerate(names):
        table.add_symbol(name, label)
    return table


def _type_names(arc_type: str) -> bytes:
    names = (struct.pack("<i", len(name)) + name.encode() for name in ("const", arc_type))
    return struct.pack("<i", _MAGIC) + b"".join(names)
