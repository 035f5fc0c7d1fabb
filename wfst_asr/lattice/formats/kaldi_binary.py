"""The bytes of Kaldi's binary lattice archives, such as `lat.1.gz`.

An entry is a name, a space and an OpenFst `vector` FST, all little-endian. After the FST's header comes each
state in turn: its final weight, the number of its arcs (int64), and for each arc its input label, output
label, weight and next state. A weight is two float32 costs, of the graph and of the acoustics. In a compact
lattice it goes on with the length of an alignment and its transition numbers, one for each frame.

Since weights differ in length, a kernel walks the bytes to find where each starts. numpy does the rest.
"""

import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import InputError
from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.text.columns import numbers, render

FST_MAGIC = b"\xd6\xfd\xb2\x7e"

_HEADER = re.compile(
    rb"\s*+(\S{1,4096}+) " + FST_MAGIC + rb"\x06\0\0\0vector.\0\0\0(compactlattice44|lattice4)", re.S
)
_SIZES = struct.Struct("<iiQqqq")  # Version, flags, properties, start, states and arcs.
_SYMBOL_FLAGS = 3


class KaldiRows(NamedTuple):
    """A lattice's arcs and final weights, as both of Kaldi's forms give them."""

    start: int
    source: np.ndarray
    target: np.ndarray
    """-1 for a final weight."""
    label: np.ndarray
    graph_cost: np.ndarray
    acoustic_cost: np.ndarray
    alignment: np.ndarray
    """Strings of transition numbers, joined by `_`."""


def split_binary(data: bytes, path: Path) -> Iterator[tuple[str, Callable[[], KaldiRows]]]:
    """Each entry's name, and the function that reads its rows."""
    at, name = 0, None
    while data[at : at + 4096].strip():
        if not (header := _HEADER.match(data, at)):
            if name is None:
                raise InputError("this holds FSTs or matrices, and not Kaldi's lattices", path)
            raise InputError(f"the archive is damaged or cut short after {name}", path)
        name, compact = header[1].decode(errors="replace"), header[2] != b"lattice4"
        first = header.end() + _SIZES.size
        at = count = -1
        if first <= len(data):
            _, flags, _, start, states, _ = _SIZES.unpack_from(data, header.end())
            if not flags & _SYMBOL_FLAGS and -1 <= start < states + (start < 0):
                at, count = _walk(_integers(data), first, states, compact, np.empty((0, 3), np.int64))
        if at < 0:
            raise InputError(f"the archive is damaged or cut short in {name}", path)
        yield name, partial(_rows, data, first, states, compact, count, start)


def _integers(data: bytes) -> np.ndarray:
    """The int32 that starts at each byte. Names have any length, so an entry may start anywhere."""
    return np.ndarray((len(data) - 3,), "<i4", data, strides=(1,))


def _rows(data: bytes, first: int, states: int, compact: bool, count: int, start: int) -> KaldiRows:
    integers, found = _integers(data), np.empty((count, 3), np.int64)
    _walk(integers, first, states, compact, found)
    source, target, weights = found.T
    is_arc = target >= 0
    if compact:
        lengths, firsts = integers[weights + 8], weights + 12
    else:  # The input label is the transition, if there is one.
        lengths, firsts = is_arc & (integers[weights - 8] != 0), weights - 8
    offsets = np.append(0, np.cumsum(lengths))
    transitions = integers[np.repeat(firsts - 4 * offsets[:-1], lengths) + 4 * np.arange(offsets[-1])]
    rendered = render([numbers("", transitions)], end="_")
    text = rendered.data.tobytes().decode()
    alignments = [text[begin:end][:-1] for begin, end in pairwise(rendered.offsets[offsets].tolist())]
    graph, acoustic = (integers[weights + place].view("<f4") for place in (0, 4))
    label = integers[weights - 4] * is_arc
    return KaldiRows(start, source, target, label, graph, acoustic, np.array(alignments, object))


@hot
def _walk(integers: np.ndarray, at: int, states: int, compact: bool, found: np.ndarray) -> tuple[int, int]:
    """Returns where the FST ends, or -1 if it is damaged, and the number of its weights.

    As far as it has room, `found` gets each weight's state, its next state or -1, and its place.
    """
    size, count = len(integers) + 3, 0
    for state in range(states):
        arc, arcs = -1, 0  # The final weight comes first, and tells how many arcs follow.
        while arc < arcs:
            weight = at if arc < 0 else at + 8
            at = weight + (12 if compact else 8)
            if at > size or (compact and integers[at - 4] < 0):
                return -1, count
            at += (4 * integers[at - 4] if compact else 0) + (8 if arc < 0 else 4)
            if at > size:
                return -1, count
            target = -1
            if arc < 0:
                arcs = integers[at - 8]
            else:
                target = integers[at - 4]
                if not 0 <= target < states:
                    return -1, count
            if count < len(found):
                found[count, 0], found[count, 1], found[count, 2] = state, target, weight
            arc, count = arc + 1, count + 1
    return at, count
