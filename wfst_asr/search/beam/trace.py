"""The records that tokens leave behind, from which the best path and the lattice are read.

A token points to the last record on its path. A record is one of:

- a word end: the path passed the word end of a word, which names it;
- a boundary: the word ended, at some frame and cost;
- a merge: another token met this one, and lost by so much. Only lattices need these.

Every merge within the lattice beam is kept, so no word sequence within it is lost. Records only
point back, so a pass over them in either order is a topological one.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import grown, hot, inline, kernel

RECORD = np.dtype([("previous", np.int32), ("tag", np.int32), ("cost", np.float32), ("lm", np.float32)])
"""A merge's tag is the loser's record, its costs the loser's less the winner's. Record 0 is the start."""

MAX_ENTRIES = 1 << 24
"""Partial links, beyond a few for each record, that reading a lattice may hold: some 400 MB."""


class TooManyLinksError(WfstAsrError):
    """The lattice beam is too wide for `MAX_ENTRIES`."""


@inline
def word_tag(label: int) -> int:
    return -2 - 2 * label


@inline
def boundary_tag(frame: int) -> int:
    return -1 - 2 * frame


@inline
def write(records: np.ndarray, index: int, previous: int, tag: int, cost: float, lm: float) -> None:
    record = records[index]
    record.previous, record.tag, record.cost, record.lm = previous, tag, cost, lm


class Links(NamedTuple):
    """Words between boundaries, in the order of their ends. Node 0 is the start, and the last the end."""

    frames: np.ndarray
    """(nodes,)"""
    source: np.ndarray
    target: np.ndarray
    label: np.ndarray
    """The graph label of the word's word end."""
    cost: np.ndarray
    """The link's whole cost, scaled."""
    lm: np.ndarray
    """The graph weights that are part of it, unscaled."""


def collect(
    records: np.ndarray, count: int, roots: np.ndarray, beam: float
) -> tuple[int, np.ndarray, np.ndarray]:
    """Keep only the records within `beam` of a best path to a root, at the front of the array.

    Gives their count, the roots' new numbers, and for each record how much worse than the best
    path to a root the best one through it is.
    """
    excess, moved = np.full(count, np.inf, np.float32), np.empty(count, np.int32)
    excess[roots] = excess[0] = 0
    kept = _collect(records, excess, moved, beam)
    return kept, moved[roots], excess[:kept]


def best_records(records: np.ndarray, root: int) -> np.ndarray:
    """A copy of the word ends and boundaries on the best path to a root."""
    path = records[_walk(records, root)[::-1]]
    path["previous"][1:] = np.arange(len(path) - 1)
    return path


def read_links(records: np.ndarray, excess: np.ndarray, offsets: np.ndarray, beam: float) -> Links:
    """The lattice that leads to the last boundary in some collected records.

    A boundary's cost counts from `offsets[frame]`.
    """
    boundaries = records[(records["tag"] < 0) & (records["tag"] & 1 == 1)]
    frames = (-1 - boundaries["tag"]) >> 1
    costs, weights = boundaries["cost"] + offsets[frames], boundaries["lm"].astype(np.float64)
    entries = np.empty(4 * len(records), _ENTRY)
    found, targets, fits = _find_links(records, excess, beam, entries, MAX_ENTRIES + 8 * len(records))
    if not fits:
        raise TooManyLinksError("the lattice has grown too large; narrow the beams")
    found, source, target = found[::-1], found["origin"][::-1], targets[::-1]
    cost, lm = costs[target] + found["cost"] - costs[source], weights[target] + found["lm"] - weights[source]
    used, nodes = np.unique(np.concatenate([[0], source, target]), return_inverse=True)
    return Links(frames[used], nodes[1 : len(source) + 1], nodes[len(source) + 1 :], found["label"], cost, lm)


@kernel
def _walk(records: np.ndarray, index: int) -> np.ndarray:
    path, count = np.zeros(64, np.int64), 0
    while index > 0:
        path = grown(path, count + 2)
        path[count] = index
        count += records[index].tag < 0
        index = records[index].previous
    path[count] = 0
    return path[: count + 1]


@hot
def _collect(records: np.ndarray, excess: np.ndarray, moved: np.ndarray, beam: float) -> int:
    for index in range(len(excess) - 1, 0, -1):
        if excess[index] < np.inf:
            record = records[index]
            excess[record.previous] = min(excess[record.previous], excess[index])
            if record.tag >= 0 and excess[index] + record.cost < beam:
                excess[record.tag] = min(excess[record.tag], excess[index] + record.cost)
    kept, moved[0] = 1, 0
    for index in range(1, len(excess)):
        if excess[index] < np.inf:
            record = records[index]
            previous, tag = moved[record.previous], record.tag
            if tag >= 0:
                tag = moved[tag] if excess[index] + record.cost < beam else previous
            if tag == previous:
                moved[index] = previous  # The merge has lost its loser.
                continue
            write(records, kept, previous, tag, record.cost, record.lm)
            moved[index], excess[kept] = kept, excess[index]
            kept += 1
    return kept


# One way to reach a record from a boundary (the origin), and how much worse it is than the best way.
# `history` is a hash of the weighted word sequences that lead to the origin, and of the word end since.
_ENTRY = np.dtype(
    [
        ("history", np.int64),
        ("origin", np.int32),
        ("label", np.int32),
        ("cost", np.float32),
        ("lm", np.float32),
    ]
)


@inline
def _mix(history: int, value: int) -> int:
    mixed = np.uint64(history ^ value * 0x2545F4914F6CDD1D) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(mixed ^ mixed >> np.uint64(29))


@inline
def _put(
    entries: np.ndarray, index: int, history: int, origin: int, label: int, cost: float, lm: float
) -> None:
    entry = entries[index]
    entry.history, entry.origin, entry.label, entry.cost, entry.lm = history, origin, label, cost, lm


@hot
def _merge(entries: np.ndarray, spans: np.ndarray, record: np.void, end: int, limit: float) -> int:
    """Append the union of two sorted runs of entries. Of two with one history, the worse is of no use."""
    a, a_end = spans[record.previous, 0], spans[record.previous, 1]
    b, b_end = spans[record.tag, 0], spans[record.tag, 1]
    while a < a_end or b < b_end:
        take_a = b == b_end or (a < a_end and entries[a].history <= entries[b].history)
        take_b = a == a_end or (b < b_end and entries[b].history <= entries[a].history)
        loser = take_b and not (take_a and entries[a].cost <= entries[b].cost + record.cost)
        entry = entries[b if loser else a]
        cost, lm = entry.cost + loser * record.cost, entry.lm + loser * record.lm
        if cost < limit or cost == 0:
            _put(entries, end, entry.history, entry.origin, entry.label, cost, lm)
            end += 1
        a, b = a + take_a, b + take_b
    return end


@kernel
def _find_links(
    records: np.ndarray, excess: np.ndarray, beam: float, entries: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """For each boundary that leads to the end, the entries that reach it, and its number; False past `most`.

    Boundaries that differ only in time mostly have the same history, so few of them are ever used.
    """
    spans = np.zeros((len(records), 2), np.int64)
    arrivals = np.zeros((len(records), 2), np.int64)
    _put(entries, 0, 1, 0, 0, 0.0, 0.0)
    spans[0, 1] = end = nodes = 1
    for index in range(1, len(records)):
        record = records[index]
        first, last = spans[record.previous, 0], spans[record.previous, 1]
        room = end + last - first + (spans[record.tag, 1] - spans[record.tag, 0] if record.tag >= 0 else 1)
        if room > most:
            return entries[:0], np.empty(0, np.int64), False
        if room > len(entries):
            entries = grown(entries, room)
        spans[index, 0] = end
        if record.tag >= 0:
            end = _merge(entries, spans, record, end, beam - excess[index])
        elif record.tag & 1:
            history = 0
            for place in range(first, last):
                history += _mix(_mix(entries[place].history, 1), np.int64(entries[place].cost * 64 + 0.5))
            _put(entries, end, history >> 2, nodes, 0, 0.0, 0.0)
            arrivals[nodes, 0], arrivals[nodes, 1] = first, last
            end, nodes = end + 1, nodes + 1
        else:
            label = (-2 - record.tag) >> 1
            for place in range(first, last):  # Adding one number to all keeps them sorted.
                entry = entries[place]
                _put(
                    entries,
                    end,
                    entry.history + (_mix(0, label) >> 2),
                    entry.origin,
                    label,
                    entry.cost,
                    entry.lm,
                )
                end += 1
        spans[index, 1] = end
    needed = np.zeros(nodes, np.bool_)
    needed[nodes - 1] = True
    found, targets, count = entries[:0].copy(), np.empty(0, np.int64), 0
    for node in range(nodes - 1, 0, -1):
        for place in range(arrivals[node, 0], arrivals[node, 1] if needed[node] else 0):
            if count == len(found):
                found, targets = grown(found, count + 1), grown(targets, count + 1)
            found[count], targets[count], needed[entries[place].origin] = entries[place], node, True
            count += 1
    return found[:count], targets[:count], True
