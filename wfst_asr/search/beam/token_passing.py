"""The kernels of the beam search: token passing (Young, Russell and Thornton, 1989) over a packed graph.

A token is the best path so far to some place in the graph. It holds that path's cost, and points to the last
of the records that say which words it passed (`trace.py`). Most arcs of the graph are chains, which stand for
up to three HMM states in a row. A chain with a token in any of its states is active. `tokens.py` has the
arrays. Each frame takes three steps:

1. `_advance` moves the tokens on within the active chains. A token that leaves its chain becomes an
   arrival at the chain's target node, where only the best one stays.
2. `_expand` sends the arrivals along their nodes' arcs. An arc that takes no frame is crossed, which makes
   another arrival. A chain is entered, which puts a token in its first state.
3. `_close_frame` sets the beam for the next frame, which is narrower where many chains are active.

With rounded `scores`, a row of costs comes from outlines and serves several frames. It then only guides the
pruning, and the states that tokens reach are scored on the way (`reached_states.py`).

With a `difference` of two LMs, a place is a node or chain together with an LM history (`lm_difference.py`).

The processor can't predict whether a token lives or wins, so the busiest loops have no branches. They always
write their result to the next free place, and then add the condition to the count of places in use.
"""

import numpy as np

from wfst_asr.acoustic.rounded_scores import STRIDE, RoundedScores
from wfst_asr.base.kernels.jit import Record, hot, inline, signed, single, unsigned
from wfst_asr.base.kernels.simd import prefetch, prefetch_row
from wfst_asr.graph.lexicon import END, FIRST_WORD_END
from wfst_asr.graph.sharing import CHAIN_LENGTH
from wfst_asr.language.acceptor import BACK_OFF
from wfst_asr.search.beam.lm_difference import LmDifference, history_of, pass_label, row_of, set_history
from wfst_asr.search.beam.reached_states import own_cost, score_active, score_entries
from wfst_asr.search.beam.tokens import BINS, SearchGraph, Tokens
from wfst_asr.search.beam.trace import boundary_tag, word_tag, write

_INFINITY = single(np.inf)
_FEW_ARCS = 8


@hot
def search(
    graph: SearchGraph,
    difference: LmDifference | None,
    scores: RoundedScores | None,
    tokens: Tokens,
    beams: Record,
    costs: np.ndarray,
    first: int,
    count: int,
) -> bool:
    """Search `count` frames from `first`, given each state's own cost and look-ahead as (rows, states, 2).

    A row is for one frame or, with rounded `scores`, for a stride of them.
    Returns False if an array is too small. The caller enlarges it and calls again, and the search resumes.
    """
    progress = tokens.progress[0]
    while progress.frame - first < count:
        row = costs[(progress.frame - first) // (1 if scores is None else STRIDE)]
        if progress.expanded < 0:
            if scores is not None and (progress.frame - first) % STRIDE == 0:
                prefetch_row(costs, (progress.frame - first) // STRIDE)
            if not _has_room(tokens, 0, progress.active, CHAIN_LENGTH * progress.active):
                return False
            if scores is not None:
                score_active(scores, tokens)
            _advance(graph, difference, scores, tokens, beams, row)
        if not _expand(graph, difference, scores, tokens, beams, row):
            return False
        _close_frame(tokens, beams)
    return True


@hot
def finish(tokens: Tokens, beams: Record, ended: np.ndarray) -> int:
    """Merge the arrivals at the graph's end, of which the best is first. Returns the path's last record."""
    best = ended[0]
    for index in range(1, len(ended)):
        _meet(tokens, beams, best, ended[index].cost, ended[index].lm, ended[index].record)
    return _note(tokens, signed(best.record), boundary_tag(tokens.progress[0].frame), best.cost, best.lm)


@inline
def _has_room(tokens: Tokens, active: int, arrivals: int, records: int) -> bool:
    progress = tokens.progress[0]
    return (
        progress.active + active < len(tokens.active)
        and progress.arrivals + arrivals < len(tokens.arrivals)
        and progress.records + records + 2 * arrivals < len(tokens.records)
    )


@inline
def _meet(tokens: Tokens, beams: Record, there: Record, cost: float, lm: float, record: int) -> None:
    """Keep the better of a new token and the one that is `there`. A close loser gets a merge record."""
    progress, wins, gap = tokens.progress[0], cost < there.cost, abs(cost - there.cost)
    winner, loser = (record, there.record) if wins else (there.record, record)
    written, extra = progress.records, there.lm - lm if wins else lm - there.lm
    close = (gap < beams.lattice) & (winner != loser)
    write(tokens.records, unsigned(written), winner, loser, gap, extra)
    there.cost, there.lm = (cost, lm) if wins else (there.cost, there.lm)
    there.record, progress.records = winner + close * (written - winner), written + close


@inline
def _arrive(
    difference: LmDifference | None,
    tokens: Tokens,
    beams: Record,
    node: int,
    history: int,
    cost: float,
    lm: float,
    record: int,
    ahead: float,
) -> None:
    """Bring a token to a node, where it meets any other that has come there in this frame."""
    progress, row = tokens.progress[0], row_of(difference, node, history)
    place = tokens.places[row, 1]
    if (
        place < progress.arrivals
        and tokens.arrivals[place].node == node
        and history_of(difference, tokens.arrivals[place]) == history
    ):
        there = tokens.arrivals[place]
        if place >= progress.expanded:
            there.ahead = min(there.ahead, ahead)
            _meet(tokens, beams, there, cost, lm, record)
            return
        if cost >= there.cost + beams.lattice:
            return
        # The earlier token has already been sent on. This one follows it, and they meet further on.
    arrival = tokens.arrivals[progress.arrivals]
    arrival.cost, arrival.lm, arrival.record, arrival.ahead, arrival.node = cost, lm, record, ahead, node
    set_history(difference, arrival, history)
    tokens.places[row, 1] = progress.arrivals
    progress.arrivals += 1


@inline
def _note(tokens: Tokens, record: int, tag: int, cost: float, lm: float) -> int:
    """Add a record after `record`, and return its number."""
    progress = tokens.progress[0]
    write(tokens.records, progress.records, record, tag, cost, lm)
    progress.records += 1
    return progress.records - 1


@hot
def _advance(
    graph: SearchGraph,
    difference: LmDifference | None,
    scores: RoundedScores | None,
    tokens: Tokens,
    beams: Record,
    row: np.ndarray,
) -> None:
    """Drop the chains outside the beam, take the tokens that leave, and move the rest on by one frame."""
    progress, active, held, records = tokens.progress[0], tokens.active, tokens.held, tokens.records
    frame, cutoff, shift, lattice_beam = (
        progress.frame,
        progress.best + progress.beam,
        progress.shift,
        beams.lattice,
    )
    kept, leaving, written, best = 0, 0, progress.records, _INFINITY
    for index in range(progress.active):
        chain = active[index]
        shape, lives = graph.shapes[chain.shape >> 1], chain.outlook < cutoff
        last, exit = held[index, shape.last], tokens.exits[leaving]
        exit.cost, exit.lm, exit.record = last.cost + shape.exit, last.lm, last.record
        # Until the exit arrives, the lowest bit of `node` says whether the chain closes a word.
        exit.ahead, exit.node = chain.ahead, 2 * chain.target + (chain.shape & 1)
        history = history_of(difference, chain)
        set_history(difference, exit, history)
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
            token.cost, token.lm, token.record = (
                min(staying, moving) + own_cost(scores, row, frame, state) - shift,
                lm,
                record,
            )
            outlook = min(outlook, token.cost + row[state, 1])
        active[kept] = chain
        active[kept].outlook, active[kept].ahead = outlook, row[chain.states[shape.last], 1]
        tokens.places[row_of(difference, active[kept].arc, history), 0] = kept
        best = min(best, outlook if lives else _INFINITY)
        kept += lives
    progress.previous_best, progress.best = progress.best, best
    progress.active, progress.kept, progress.records, progress.expanded = kept, kept, written, 0
    _leave_chains(graph, difference, tokens, beams, leaving)


@inline
def _leave_chains(
    graph: SearchGraph, difference: LmDifference | None, tokens: Tokens, beams: Record, leaving: int
) -> None:
    """Bring the exits to their nodes. Memory is fetched for all of them first, so that the waits overlap."""
    progress = tokens.progress[0]
    for index in range(leaving):
        exit = tokens.exits[index]
        prefetch(graph.arcs, exit.node >> 1)
        prefetch(tokens.places, 2 * row_of(difference, exit.node >> 1, history_of(difference, exit)))
    for index in range(leaving):
        exit = tokens.exits[index]
        record = exit.record
        if exit.node & 1:
            record = _note(tokens, record, boundary_tag(progress.frame), exit.cost, exit.lm)
        history = history_of(difference, exit)
        _arrive(difference, tokens, beams, exit.node >> 1, history, exit.cost, exit.lm, record, exit.ahead)


@hot
def _expand(
    graph: SearchGraph,
    difference: LmDifference | None,
    scores: RoundedScores | None,
    tokens: Tokens,
    beams: Record,
    row: np.ndarray,
) -> bool:
    """Send the arrivals along their nodes' arcs, and then those that this brings to further nodes."""
    progress = tokens.progress[0]
    while progress.expanded < progress.arrivals:
        entries, crossings = _sort_moves(graph, difference, tokens, beams, row)
        if progress.moves >= len(tokens.moves) or not _has_room(tokens, entries, crossings, entries):
            return False
        progress.expanded = progress.arrivals
        for move in tokens.crossings[:crossings]:
            target = graph.arcs[move.arc].target
            history = history_of(difference, tokens.arrivals[move.arrival])
            prefetch(graph.arcs, target)
            prefetch(tokens.places, 2 * row_of(difference, target, history))
        if scores is not None:
            score_entries(graph, scores, tokens, entries)
        for move in tokens.entries[:entries]:
            _enter(graph, difference, scores, tokens, beams, row, move)
        for move in tokens.crossings[:crossings]:
            _cross(graph, difference, tokens, beams, tokens.arrivals[move.arrival], graph.arcs[move.arc])
    return True


@hot
def _sort_moves(
    graph: SearchGraph, difference: LmDifference | None, tokens: Tokens, beams: Record, row: np.ndarray
) -> tuple[int, int]:
    """Sort the new arrivals' arcs within the beam into entries and crossings. Returns the two counts.

    `moves` is a queue, which starts with each node's first arc. Looking at an arc adds the node's next one
    to the queue's end. Successive steps therefore don't depend on each other, and their cache misses overlap.
    """
    progress, moves, first_piece = tokens.progress[0], tokens.moves, len(graph.word_end_costs)
    reach, cutoff = progress.previous_best + progress.beam, progress.best + progress.beam + progress.shift
    count, done, entries, crossings = progress.arrivals - progress.expanded, 0, 0, 0
    for index in range(min(count, len(moves))):
        moves[index].arrival = progress.expanded + index
        moves[index].arc = tokens.arrivals[moves[index].arrival].node
    lm_scale, wants_chains = beams.lm_scale, beams.max_active > 0
    while done < count < len(moves):
        index, origin = moves[unsigned(done)].arc, moves[unsigned(done)].arrival
        arrival = tokens.arrivals[origin]
        if (index > arrival.node + _FEW_ARCS) & wants_chains:
            index = _skip_misfits(graph, row, index, lm_scale, reach - arrival.ahead, cutoff, arrival.cost)
        arc = graph.arcs[index]
        piece = (arc.label >> 1) - first_piece
        chain = graph.chains[unsigned(max(piece, 0) >> 1)]
        emits, state = (piece >= 0) & (chain.shape & 1 == 0), chain.states[0]
        cost = arrival.cost + lm_scale * arc.weight
        near = cost + arrival.ahead < reach
        enters = emits & near & (cost + row[state, 0] + row[state, 1] < cutoff)
        # A node's chains come last and are sorted by weight, so those after one that is too far are too.
        goes_on = (arc.label & 1 == 0) & (near & wants_chains | ~emits)
        prefetch(tokens.places, 2 * row_of(difference, index, history_of(difference, arrival)) * enters)
        entries = _append(tokens.entries, entries, index, origin, enters)
        crossings = _append(tokens.crossings, crossings, index, origin, ~emits & near)
        count = _append(moves, count, index + 1, origin, goes_on)
        done += 1
    progress.moves = count
    return entries, crossings


@inline
def _skip_misfits(
    graph: SearchGraph,
    row: np.ndarray,
    index: int,
    lm_scale: float,
    reach: float,
    cutoff: float,
    start: float,
) -> int:
    """Pass over the chains whose first state fits this frame too badly, as most of a large node's do."""
    while True:
        arc = graph.arcs[index]
        piece, cost = (arc.label >> 1) - len(graph.word_end_costs), start + lm_scale * arc.weight
        if piece < 0 or arc.label & 1 or cost >= reach:
            return index
        chain = graph.chains[unsigned(piece >> 1)]
        if chain.shape & 1 or cost + row[chain.states[0], 0] + row[chain.states[0], 1] < cutoff:
            return index
        index = np.uint32(index + 1)  # type: ignore[assignment]


@inline
def _append(moves: np.ndarray, count: int, arc: int, arrival: int, wanted: bool) -> int:
    move = moves[unsigned(count)]
    move.arc, move.arrival = arc, arrival
    return count + wanted


@inline
def _cross(
    graph: SearchGraph,
    difference: LmDifference | None,
    tokens: Tokens,
    beams: Record,
    arrival: Record,
    arc: Record,
) -> None:
    """Take an epsilon, back-off, END or word end arc, or a transition that emits nothing."""
    progress, label, record = tokens.progress[0], arc.label >> 1, signed(arrival.record)
    piece, weight, history = label - len(graph.word_end_costs), arc.weight, history_of(difference, arrival)
    if difference is not None and piece < 0:
        change, history = pass_label(difference, tokens.memo, history, label)
        weight += change
    cost, lm = arrival.cost + beams.lm_scale * weight, arrival.lm + weight
    if piece < 0:
        cost += graph.word_end_costs[label]
        narrower = (
            beams.word_end if label >= FIRST_WORD_END else beams.back_off if label == BACK_OFF else _INFINITY
        )
    else:
        cost, narrower = cost + graph.shapes[graph.chains[piece >> 1].shape >> 1].exit, _INFINITY
    if cost + arrival.ahead - progress.previous_best < min(progress.beam, narrower):
        if piece < 0 and label >= END:
            record = _note(tokens, record, word_tag(label), 0.0, 0.0)
        closes_word = piece & 1 == 1 if piece >= 0 else graph.labels_close_words and label >= FIRST_WORD_END
        if closes_word:
            record = _note(tokens, record, boundary_tag(progress.frame), cost, lm)
        _arrive(difference, tokens, beams, arc.target, history, cost, lm, record, arrival.ahead)


@inline
def _enter(
    graph: SearchGraph,
    difference: LmDifference | None,
    scores: RoundedScores | None,
    tokens: Tokens,
    beams: Record,
    row: np.ndarray,
    move: Record,
) -> None:
    """Put a token in the first state of a chain, making the chain active if need be."""
    progress, arc, arrival = tokens.progress[0], graph.arcs[move.arc], tokens.arrivals[move.arrival]
    piece, history = (arc.label >> 1) - len(graph.word_end_costs), history_of(difference, arrival)
    index = row_of(difference, move.arc, history)
    place = tokens.places[index, 0]
    chain = graph.chains[unsigned(piece >> 1)]
    cost = (
        arrival.cost
        + beams.lm_scale * arc.weight
        + (own_cost(scores, row, progress.frame, chain.states[0]) - progress.shift)
    )
    outlook = cost + row[chain.states[0], 1]
    if scores is not None and outlook >= progress.best + progress.beam:
        return  # The state's outline fits better than its mixture does.
    if (
        place >= progress.active
        or tokens.active[place].arc != move.arc
        or history_of(difference, tokens.active[place]) != history
    ):
        place = tokens.places[index, 0] = unsigned(progress.active)
        progress.active += 1
        new = tokens.active[place]
        new.shape, new.arc, new.target, new.outlook = chain.shape + (piece & 1), move.arc, arc.target, outlook
        new.ahead = outlook - cost
        set_history(difference, new, history)
        prefetch(graph.arcs, arc.target)
        for slot in range(CHAIN_LENGTH):
            new.states[slot] = chain.states[slot]
            tokens.held[place, slot].cost, tokens.held[place, slot].record = _INFINITY, 0
    _meet(tokens, beams, tokens.held[place, 0], cost, arrival.lm + arc.weight, arrival.record)
    tokens.active[place].outlook = min(tokens.active[place].outlook, outlook)
    progress.best = min(progress.best, outlook)


@hot
def _close_frame(tokens: Tokens, beams: Record) -> None:
    """Set the beam for the frame's tokens.

    Widening the beam prevents about the same number of errors in every frame, but takes most time where many
    chains are active. So the more there are, the narrower it is. Histogram pruning then keeps `max_active`.
    """
    progress, histogram = tokens.progress[0], tokens.histogram
    progress.frame += 1
    progress.visited += progress.active
    tokens.offsets[progress.frame] = tokens.offsets[progress.frame - 1] + progress.shift
    progress.shift = progress.best if progress.best < _INFINITY else 0
    progress.arrived, progress.arrivals, progress.expanded = progress.arrivals, 0, -1
    widest = beams.main / single(np.sqrt(1 + progress.active / max(beams.max_active, 1)))
    # A beam that was tightened opens again only gradually.
    widest = min(widest, progress.beam * single(1.05) + single(1))
    progress.beam = widest
    if progress.active <= beams.max_active or progress.best == _INFINITY:
        return
    widest = min(widest, single(1000))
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
