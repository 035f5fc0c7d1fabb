"""The kernels of the beam search: token passing over a packed graph.

An active chain holds a token for each of its states, so most moves touch neither the graph nor any
index. Tokens that leave chains meet at nodes, cross the arcs that take no frame, and enter new
chains. Costs are negated scores, counted from the best of the frame before so that float32 suffices.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.jit import hot, inline
from wfst_asr.base.simd import prefetch
from wfst_asr.graph.lexicon import END, FIRST_MARK
from wfst_asr.graph.sharing import CHAIN_LENGTH
from wfst_asr.search.trace import boundary_tag, mark_tag, write

_TOKEN = [("cost", np.float32), ("lm", np.float32), ("record", np.int32)]
TOKEN = np.dtype(_TOKEN)
"""`lm` is the part of the cost that came from graph weights, unscaled."""

CHAIN = np.dtype([("states", np.int32, CHAIN_LENGTH), ("shape", np.int32)])
"""What a piece label stands for. `shape` is twice a row of `Network.shapes`."""

SHAPE = np.dtype(
    [
        ("loop", np.float32, CHAIN_LENGTH),
        ("enter", np.float32, CHAIN_LENGTH),
        ("exit", np.float32),
        ("last", np.int32),
    ]
)
"""A chain's transition costs, and its last state. Unused states can't be entered."""

ACTIVE = np.dtype(
    [*CHAIN.descr, ("arc", np.int32), ("target", np.int32), ("outlook", np.float32), ("ahead", np.float32)]
)
"""An active chain. `shape` is odd if it closes a word.

`outlook` is its least cost with look-ahead, and `ahead` the look-ahead of its last state.
"""

ARRIVAL = np.dtype([("node", np.int32), *_TOKEN, ("ahead", np.float32)])
"""A token at a node, with the look-ahead of the state that it left."""

PROGRESS = np.dtype(
    [
        (name, np.int64)
        for name in ("frame", "active", "arrivals", "expanded", "arrived", "records", "visited")
    ]
    + [(name, np.float32) for name in ("best", "shift", "beam", "previous_best")]
)
"""How much of each array is in use. `expanded` is -1 between frames, when `arrived` has the last count."""

BEAMS = np.dtype(
    [(name, np.float32) for name in ("main", "word_end", "back_off", "lattice", "lm_scale")]
    + [("max_active", np.int32)]
)

_INFINITY = np.float32(np.inf)
BINS = 128


class Network(NamedTuple):
    """A graph with a model's transitions and a search's scales filled in."""

    arcs: np.ndarray
    mark_costs: np.ndarray
    """For each label below the pieces."""
    chains: np.ndarray
    shapes: np.ndarray
    fan_out: int
    """The most arcs that leave any node."""


class Tokens(NamedTuple):
    """The state of a search."""

    progress: np.ndarray
    active: np.ndarray
    held: np.ndarray
    """(active chains, CHAIN_LENGTH) their tokens."""
    arrivals: np.ndarray
    exits: np.ndarray
    records: np.ndarray
    places: np.ndarray
    """(arcs, 2) where each arc is in `active`, and each node in `arrivals`. Checked on use; not cleared."""
    offsets: np.ndarray
    """(frames + 1,) what has been taken off the costs by each frame."""
    histogram: np.ndarray


@hot
def search(network: Network, tokens: Tokens, beams: np.void, costs: np.ndarray, first: int) -> bool:
    """Go on through the (frames, S, 2) costs of the frames from `first`.

    Gives False if it had to stop for lack of room, and can then be called again.
    """
    progress = tokens.progress[0]
    while progress.frame - first < len(costs):
        row = costs[progress.frame - first]
        if progress.expanded < 0:
            if not _has_room(tokens, 0, progress.active, CHAIN_LENGTH * progress.active):
                return False
            _advance(network, tokens, beams, row)
        if not _expand(network, tokens, beams, row):
            return False
        _close_frame(tokens, beams)
    return True


@hot
def finish(tokens: Tokens, beams: np.void, ended: np.ndarray) -> int:
    """Merge the arrivals at the graph's end. Gives the record of the last boundary."""
    best = ended[0]
    for index in range(1, len(ended)):
        _meet(tokens, beams, best, ended[index].cost, ended[index].lm, ended[index].record)
    return _note(tokens, np.int64(best.record), boundary_tag(tokens.progress[0].frame), best.cost, best.lm)


@inline
def _has_room(tokens: Tokens, active: int, arrivals: int, records: int) -> bool:
    progress = tokens.progress[0]
    return (
        progress.active + active < len(tokens.active)
        and progress.arrivals + arrivals < len(tokens.arrivals)
        and progress.records + records + 2 * arrivals < len(tokens.records)
    )


@inline
def _meet(tokens: Tokens, beams: np.void, there: np.void, cost: float, lm: float, record: int) -> None:
    """Keep the better of a token and the one that is there, and note a close loser for the lattice."""
    progress = tokens.progress[0]
    if cost < there.cost:
        there.cost, there.lm, there.record, cost, lm, record = (
            cost,
            lm,
            record,
            there.cost,
            there.lm,
            there.record,
        )
    if cost - there.cost < beams.lattice and record != there.record:
        write(tokens.records, progress.records, there.record, record, cost - there.cost, lm - there.lm)
        there.record = progress.records
        progress.records += 1


@inline
def _arrive(
    tokens: Tokens, beams: np.void, node: int, cost: float, lm: float, record: int, ahead: float
) -> None:
    progress = tokens.progress[0]
    place = tokens.places[node, 1]
    if place < progress.arrivals and tokens.arrivals[place].node == node:
        there = tokens.arrivals[place]
        if place >= progress.expanded:
            there.ahead = min(there.ahead, ahead)
            _meet(tokens, beams, there, cost, lm, record)
            return
        if cost >= there.cost + beams.lattice:
            return
        # The token there has gone on already. This one follows, and meets it further on.
    arrival = tokens.arrivals[progress.arrivals]
    arrival.cost, arrival.lm, arrival.record, arrival.ahead, arrival.node = cost, lm, record, ahead, node
    tokens.places[node, 1] = progress.arrivals
    progress.arrivals += 1


@inline
def _note(tokens: Tokens, record: int, tag: int, cost: float, lm: float) -> int:
    progress = tokens.progress[0]
    write(tokens.records, progress.records, record, tag, cost, lm)
    progress.records += 1
    return progress.records - 1


@hot
def _advance(network: Network, tokens: Tokens, beams: np.void, row: np.ndarray) -> None:
    """Drop the chains outside the beam, take the tokens that leave, and move the rest on by one frame."""
    progress, active, held, records = tokens.progress[0], tokens.active, tokens.held, tokens.records
    cutoff, shift, lattice_beam = progress.best + progress.beam, progress.shift, beams.lattice
    kept, leaving, written, best = 0, 0, progress.records, _INFINITY
    # This loop takes most of the time, and whether a token lives or wins can't be predicted. So it has
    # no branches: it always writes, and then advances a count by a condition.
    for index in range(progress.active):
        chain = active[index]
        shape, lives = network.shapes[chain.shape >> 1], chain.outlook < cutoff
        last, exit = held[index, shape.last], tokens.exits[leaving]
        exit.cost, exit.lm, exit.record = last.cost + shape.exit, last.lm, last.record
        exit.ahead, exit.node = chain.ahead, 2 * chain.target + (chain.shape & 1)
        leaving += lives & (exit.cost + exit.ahead < cutoff)
        outlook = _INFINITY
        for slot in range(CHAIN_LENGTH - 1, -1, -1):
            staying = held[index, slot].cost + shape.loop[slot]
            moving = held[index, slot - 1].cost + shape.enter[slot] if slot else _INFINITY
            moves = moving < staying
            lm, record = held[index, slot - moves].lm, held[index, slot - moves].record
            if slot and lattice_beam > 0:
                loser, gap = held[index, slot - 1 + moves], abs(moving - staying)
                write(records, written, record, loser.record, gap, loser.lm - lm)
                close = lives & (gap < lattice_beam) & (loser.record != record)
                record += close * (written - record)
                written += close
            token, state = held[kept, slot], chain.states[slot]
            token.cost, token.lm, token.record = min(staying, moving) + row[state, 0] - shift, lm, record
            outlook = min(outlook, token.cost + row[state, 1])
        active[kept] = chain
        active[kept].outlook, active[kept].ahead = outlook, row[chain.states[shape.last], 1]
        tokens.places[active[kept].arc, 0] = kept
        best = min(best, outlook if lives else _INFINITY)
        kept += lives
    progress.previous_best, progress.best = progress.best, best
    progress.active, progress.records, progress.expanded = kept, written, 0
    for index in range(leaving):
        prefetch(network.arcs, tokens.exits[index].node >> 1)
        prefetch(tokens.places, tokens.exits[index].node & ~1)
    for index in range(leaving):
        exit = tokens.exits[index]
        record = exit.record
        if exit.node & 1:
            record = _note(tokens, record, boundary_tag(progress.frame), exit.cost, exit.lm)
        _arrive(tokens, beams, exit.node >> 1, exit.cost, exit.lm, record, exit.ahead)


@hot
def _expand(network: Network, tokens: Tokens, beams: np.void, row: np.ndarray) -> bool:
    """Send each arrival along its node's arcs, first come first served."""
    progress, first_piece = tokens.progress[0], len(network.mark_costs)
    while progress.expanded < progress.arrivals:
        if not _has_room(tokens, network.fan_out, network.fan_out, network.fan_out):
            return False
        arrival = tokens.arrivals[progress.expanded]
        progress.expanded += 1
        index, last = np.int64(arrival.node) - 1, False
        while not last:
            index += 1
            arc = network.arcs[index]
            label, last = arc.label >> 1, arc.label & 1 == 1
            cost = arrival.cost + beams.lm_scale * arc.weight
            behind = cost + arrival.ahead - progress.previous_best
            if label < first_piece:
                _cross(network, tokens, beams, arrival, arc, cost, behind)
                continue
            chain = network.chains[(label - first_piece) >> 1]
            closes = (label - first_piece) & 1
            if chain.states[0] < 0:
                _skip(
                    network, tokens, beams, arrival, arc, cost + network.shapes[chain.shape >> 1].exit, closes
                )
            elif behind < progress.beam:
                cost += row[chain.states[0], 0] - progress.shift
                outlook = cost + row[chain.states[0], 1]
                if outlook < progress.best + progress.beam:
                    _enter(tokens, beams, chain, index, arc, closes, arrival, cost, outlook)
            else:
                break  # The chains are sorted by weight.
    return True


@inline
def _cross(
    network: Network,
    tokens: Tokens,
    beams: np.void,
    arrival: np.void,
    arc: np.void,
    cost: float,
    behind: float,
) -> None:
    """Take an epsilon, back-off, END or mark arc."""
    label, record, lm = arc.label >> 1, np.int64(arrival.record), arrival.lm + arc.weight
    narrower = beams.word_end if label >= FIRST_MARK else beams.back_off if label == 1 else _INFINITY
    if behind + network.mark_costs[label] < min(tokens.progress[0].beam, narrower):
        if label >= END:
            record = _note(tokens, record, mark_tag(label), 0.0, 0.0)
        prefetch(network.arcs, arc.target)
        _arrive(tokens, beams, arc.target, cost + network.mark_costs[label], lm, record, arrival.ahead)


@inline
def _skip(
    network: Network, tokens: Tokens, beams: np.void, arrival: np.void, arc: np.void, cost: float, closes: int
) -> None:
    """Take a transition that emits nothing."""
    progress, record, lm = tokens.progress[0], np.int64(arrival.record), arrival.lm + arc.weight
    if cost + arrival.ahead - progress.previous_best < progress.beam:
        if closes:
            record = _note(tokens, record, boundary_tag(progress.frame), cost, lm)
        _arrive(tokens, beams, arc.target, cost, lm, record, arrival.ahead)


@inline
def _enter(
    tokens: Tokens,
    beams: np.void,
    chain: np.void,
    index: int,
    arc: np.void,
    closes: int,
    arrival: np.void,
    cost: float,
    outlook: float,
) -> None:
    """Put a token in the first state of a chain, making the chain active if need be."""
    progress, place = tokens.progress[0], np.int64(tokens.places[index, 0])
    if place >= progress.active or tokens.active[place].arc != index:
        place = tokens.places[index, 0] = progress.active
        progress.active += 1
        new = tokens.active[place]
        new.shape, new.arc, new.target, new.outlook = chain.shape + closes, index, arc.target, outlook
        new.ahead = outlook - cost
        for slot in range(CHAIN_LENGTH):
            new.states[slot] = chain.states[slot]
            tokens.held[place, slot].cost, tokens.held[place, slot].record = _INFINITY, 0
    _meet(tokens, beams, tokens.held[place, 0], cost, arrival.lm + arc.weight, arrival.record)
    tokens.active[place].outlook = min(tokens.active[place].outlook, outlook)
    progress.best = min(progress.best, outlook)


@hot
def _close_frame(tokens: Tokens, beams: np.void) -> None:
    """Set the beam for the frame's tokens: the main one, or less if it would keep too many chains."""
    progress, histogram = tokens.progress[0], tokens.histogram
    progress.frame += 1
    progress.visited += progress.active
    tokens.offsets[progress.frame] = tokens.offsets[progress.frame - 1] + progress.shift
    progress.shift = progress.best if progress.best < _INFINITY else 0
    progress.arrived, progress.arrivals, progress.expanded = progress.arrivals, 0, -1
    widest = min(beams.main, progress.beam * np.float32(1.05) + np.float32(1))
    progress.beam = widest
    if progress.active <= beams.max_active or progress.best == _INFINITY:
        return
    widest = min(widest, np.float32(1000))
    for bin in range(BINS + 1):
        histogram[bin] = 0
    for index in range(progress.active):
        behind = (tokens.active[index].outlook - progress.best) * (BINS / widest)
        histogram[int(behind) if 0 <= behind < BINS else BINS] += 1  # Even NaN must stay inside the array.
    total = 0
    for bin in range(BINS):
        total += histogram[bin]
        if total > beams.max_active:
            progress.beam = widest * max(bin, 1) / BINS
            return
