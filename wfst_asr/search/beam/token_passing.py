"""The kernels of the beam search: token passing over a packed graph.

In each frame, tokens move on within the active chains. Those that leave meet at nodes, cross the
arcs that take no frame, and enter new chains.

Whether a token lives or wins can't be predicted, so the busiest loops have no branches: they always
write, and then advance a count by a condition.
"""

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.base.kernels.simd import prefetch
from wfst_asr.graph.lexicon import END, FIRST_WORD_END
from wfst_asr.graph.sharing import CHAIN_LENGTH
from wfst_asr.search.beam.tokens import BINS, Network, Tokens
from wfst_asr.search.beam.trace import boundary_tag, word_tag, write

_INFINITY = np.float32(np.inf)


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
    progress, wins, gap = tokens.progress[0], cost < there.cost, abs(cost - there.cost)
    winner, loser = (record, there.record) if wins else (there.record, record)
    written, extra = progress.records, there.lm - lm if wins else lm - there.lm
    close = (gap < beams.lattice) & (winner != loser)
    write(tokens.records, np.uint64(written), winner, loser, gap, extra)
    there.cost, there.lm = (cost, lm) if wins else (there.cost, there.lm)
    there.record, progress.records = winner + close * (written - winner), written + close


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
    """Send the arrivals along their nodes' arcs, and then those that this brings to further nodes."""
    progress = tokens.progress[0]
    while progress.expanded < progress.arrivals:
        entries, crossings = _sort_moves(network, tokens, beams, row)
        if progress.moves >= len(tokens.moves) or not _has_room(tokens, entries, crossings, entries):
            return False
        progress.expanded = progress.arrivals
        for move in tokens.crossings[:crossings]:
            target = network.arcs[move.arc].target
            prefetch(network.arcs, target)
            prefetch(tokens.places, 2 * target)
        for move in tokens.entries[:entries]:
            _enter(network, tokens, beams, row, move)
        for move in tokens.crossings[:crossings]:
            _cross(network, tokens, beams, tokens.arrivals[move.arrival], network.arcs[move.arc])
    return True


@hot
def _sort_moves(network: Network, tokens: Tokens, beams: np.void, row: np.ndarray) -> tuple[int, int]:
    """List the new arrivals' crossings, and their entries within the beam. Gives the two counts.

    All the nodes' first arcs are looked at, then their second ones, and so on. So no step waits for the
    one before, and their cache misses overlap.
    """
    progress, moves, first_piece = tokens.progress[0], tokens.moves, len(network.word_end_costs)
    reach, cutoff = progress.previous_best + progress.beam, progress.best + progress.beam + progress.shift
    count, done, entries, crossings = progress.arrivals - progress.expanded, 0, 0, 0
    for index in range(min(count, len(moves))):
        moves[index].arrival = progress.expanded + index
        moves[index].arc = tokens.arrivals[moves[index].arrival].node
    lm_scale = beams.lm_scale
    while done < count < len(moves):
        index, origin = moves[np.uint64(done)].arc, moves[np.uint64(done)].arrival
        arc, arrival = network.arcs[index], tokens.arrivals[origin]
        piece = (arc.label >> 1) - first_piece
        chain = network.chains[np.uint64(max(piece, 0) >> 1)]
        emits, state = (piece >= 0) & (chain.shape & 1 == 0), chain.states[0]
        cost = arrival.cost + lm_scale * arc.weight
        near = cost + arrival.ahead < reach
        enters = emits & near & (cost + row[state, 0] + row[state, 1] < cutoff)
        goes_on = (arc.label & 1 == 0) & (near | ~emits)  # A node's chains come last, sorted by weight.
        prefetch(tokens.places, 2 * index * enters)
        entries = _append(tokens.entries, entries, index, origin, enters)
        crossings = _append(tokens.crossings, crossings, index, origin, ~emits & near)
        count = _append(moves, count, index + 1, origin, goes_on)
        done += 1
    progress.moves = count
    return entries, crossings


@inline
def _append(moves: np.ndarray, count: int, arc: int, arrival: int, wanted: bool) -> int:
    move = moves[np.uint64(count)]
    move.arc, move.arrival = arc, arrival
    return count + wanted


@inline
def _cross(network: Network, tokens: Tokens, beams: np.void, arrival: np.void, arc: np.void) -> None:
    """Take an epsilon, back-off, END or word end arc, or a transition that emits nothing."""
    progress, label, record = tokens.progress[0], arc.label >> 1, np.int64(arrival.record)
    cost, lm = arrival.cost + beams.lm_scale * arc.weight, arrival.lm + arc.weight
    piece = label - len(network.word_end_costs)
    if piece < 0:
        cost += network.word_end_costs[label]
        narrower = beams.word_end if label >= FIRST_WORD_END else beams.back_off if label == 1 else _INFINITY
    else:
        cost, narrower = cost + network.shapes[network.chains[piece >> 1].shape >> 1].exit, _INFINITY
    if cost + arrival.ahead - progress.previous_best < min(progress.beam, narrower):
        if piece < 0 and label >= END:
            record = _note(tokens, record, word_tag(label), 0.0, 0.0)
        if piece & 1 if piece >= 0 else network.labels_close_words and label >= FIRST_WORD_END:
            record = _note(tokens, record, boundary_tag(progress.frame), cost, lm)
        _arrive(tokens, beams, arc.target, cost, lm, record, arrival.ahead)


@inline
def _enter(network: Network, tokens: Tokens, beams: np.void, row: np.ndarray, move: np.void) -> None:
    """Put a token in the first state of a chain, making the chain active if need be."""
    progress, arc, arrival = tokens.progress[0], network.arcs[move.arc], tokens.arrivals[move.arrival]
    piece, place = (arc.label >> 1) - len(network.word_end_costs), tokens.places[move.arc, 0]
    chain = network.chains[np.uint64(piece >> 1)]
    cost = arrival.cost + beams.lm_scale * arc.weight + (row[chain.states[0], 0] - progress.shift)
    outlook = cost + row[chain.states[0], 1]
    if place >= progress.active or tokens.active[place].arc != move.arc:
        place = tokens.places[move.arc, 0] = np.uint32(progress.active)
        progress.active += 1
        new = tokens.active[place]
        new.shape, new.arc, new.target, new.outlook = chain.shape + (piece & 1), move.arc, arc.target, outlook
        new.ahead = outlook - cost
        prefetch(network.arcs, arc.target)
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
