"""The records that tokens leave behind, from which the best path and the lattice are read.

Each record points to the one before it on a path, and a token points to its path's last record. Tokens write
records only when something happens that the result needs. There are three kinds:

- A word end says that the path passed a word-end label, which names the word.
- A boundary says that the word's last HMM ended, at some frame and cost.
- A merge says that another token met this one and lost, and by how much. Only lattices need these.

Every merge within the lattice beam is kept, so no word sequence within that beam is lost. This gives the
exact lattices of Povey and others (2012), without their link for every state and frame. Records only point
back, so their order in the array is a topological one.

Reading a lattice takes three passes. `collect` drops the records outside the beam. `_find_entries` works out
from which earlier boundaries each record can be reached. `_needed_entries` turns the entries of the
boundaries that lead to the end into links.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.hashing import mix
from wfst_asr.base.kernels.jit import Record, grown, hot, inline, kernel, signed

RECORD = np.dtype([("previous", np.int32), ("tag", np.int32), ("cost", np.float32), ("lm", np.float32)])
"""A negative `tag` is a `word_tag` or a `boundary_tag`. Record 0 is the boundary at the start.

In a merge, `previous` is the winner's record and `tag` is the loser's. Its `cost` and `lm` are the loser's
less the winner's.
"""

MAX_ENTRIES = 1 << 24
"""Reading a lattice may hold this many entries, which take 400 MB, besides a few for each record."""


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
    """The word-end label, which names the word."""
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
    spans = np.zeros((len(records), 2), np.int64)
    entries = _find_entries(records, excess, beam, spans, MAX_ENTRIES + 8 * len(records))
    if not len(entries):
        raise TooManyLinksError("the lattice has grown too large; narrow the beams")
    places, target = _needed_entries(entries, spans[boundaries["previous"]])[::-1].T
    found = entries[places]
    source = found["origin"]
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
    """Pass each record's excess back to those before it, and then move the live records to the front."""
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


_ENTRY = np.dtype(
    [
        ("history", np.int64),
        ("origin", np.int32),
        ("label", np.int32),
        ("cost", np.float32),
        ("lm", np.float32),
    ]
)
"""One way to reach a record from a boundary, the `origin`. `cost` is how much worse it is than the best way.

`history` is a hash of the weighted word sequences that lead to the origin, and of the word end since then.
Origins that differ only in time mostly have the same history, and only the best of those is kept. A record's
entries are sorted by history, and lie at `entries[spans[record, 0] : spans[record, 1]]`.
"""


@inline
def _put(
    entries: np.ndarray, index: int, history: int, origin: int, label: int, cost: float, lm: float
) -> None:
    entry = entries[index]
    entry.history, entry.origin, entry.label, entry.cost, entry.lm = history, origin, label, cost, lm


@hot
def _merge(entries: np.ndarray, spans: np.ndarray, record: Record, end: int, limit: float) -> int:
    """Append the union of the winner's and the loser's entries. Of two with one history, keep the better."""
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


@inline
def _add_word(entries: np.ndarray, first: int, last: int, end: int, label: int) -> int:
    """Append a copy of some entries that has passed a word end."""
    for entry in entries[first:last]:
        history = entry.history + (mix(0, label) >> 2)  # Adding one number to all keeps them sorted.
        _put(entries, end, history, entry.origin, label, entry.cost, entry.lm)
        end += 1
    return end


@inline
def _start_word(entries: np.ndarray, first: int, last: int, end: int, boundary: int) -> int:
    """Append a boundary's one entry. Its history sums up the entries that reach the boundary."""
    history = 0
    for entry in entries[first:last]:
        history += mix(mix(entry.history, 1), signed(entry.cost * 64 + 0.5))
    _put(entries, end, history >> 2, boundary, 0, 0.0, 0.0)
    return end + 1


@kernel
def _find_entries(
    records: np.ndarray, excess: np.ndarray, beam: float, spans: np.ndarray, most: int
) -> np.ndarray:
    """The entries of all records, whose `spans` are filled in; none if there would be over `most`."""
    entries = np.empty(4 * len(records), _ENTRY)
    _put(entries, 0, 1, 0, 0, 0.0, 0.0)
    spans[0, 1] = end = boundaries = 1
    for index in range(1, len(records)):
        record = records[index]
        first, last = spans[record.previous, 0], spans[record.previous, 1]
        room = end + last - first + (spans[record.tag, 1] - spans[record.tag, 0] if record.tag >= 0 else 1)
        if room > most:
            return entries[:0]
        if room > len(entries):
            entries = grown(entries, room)
        spans[index, 0] = end
        if record.tag >= 0:
            end = _merge(entries, spans, record, end, beam - excess[index])
        elif record.tag & 1:
            end, boundaries = _start_word(entries, first, last, end, boundaries), boundaries + 1
        else:
            end = _add_word(entries, first, last, end, (-2 - record.tag) >> 1)
        spans[index, 1] = end
    return entries


@kernel
def _needed_entries(entries: np.ndarray, arriving: np.ndarray) -> np.ndarray:
    """(entry, boundary) rows for the boundaries that lead to the last one, given each one's entries."""
    needed = np.zeros(len(arriving), np.bool_)
    needed[-1] = True
    found, count = np.empty((len(arriving), 2), np.int64), 0
    for boundary in range(len(arriving) - 1, 0, -1):
        for place in range(arriving[boundary, 0], arriving[boundary, 1] if needed[boundary] else 0):
            if count == len(found):
                found = grown(found, count + 1)
            found[count, 0], found[count, 1], needed[entries[place].origin] = place, boundary, True
            count += 1
    return found[:count]
