"""The kernels of Viterbi and forward-backward, frame by frame within a band of nodes.

At time t, every arc out of the band is visited in order. Each has a cell, which holds the log
probability of being in that arc's state at frame t or, for an arc that takes no frame, of
crossing it just before frame t. Time T has only such crossings.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.scores import Scores, load_block, loaded_score
from wfst_asr.base.kernels.jit import grown, hot, inline, kernel
from wfst_asr.fst import ArrayFst

MAX_CELLS = 250_000_000

CELL = np.dtype([("alpha", np.float64), ("emission", np.float32), ("came", np.int32)])
_ARC = np.dtype(
    [(name, np.float64) for name in ("enter", "loop", "leave")]
    + [(name, np.uint32) for name in ("source", "target", "to_end")]
    + [("state", np.int32)]
)
"""`state` is -1 if the arc takes no frame. `to_end` is that of its target."""

_STAYED, _BEGAN = -1, -2
_NEVER = 1 << 31
_LEAST_OCCUPANCY = 1e-5


class ScoredGraph(NamedTuple):
    """A state graph with its scores filled in."""

    offsets: np.ndarray
    arcs: np.ndarray
    transitions: np.ndarray
    """(arcs, 2) the numbers of each one's self-loop and leaving transition, or -1."""
    final: np.ndarray
    to_end: np.ndarray
    """(nodes,) the fewest frames in which a final node can be reached."""


class Table(NamedTuple):
    cells: np.ndarray
    bands: np.ndarray
    """(T + 1, 3) the first node, the node after the last, and where arc 0's cell would be."""


class _Front(NamedTuple):
    """What the forward pass carries from one frame to the next."""

    in_arc: np.ndarray
    at_node: np.ndarray
    came_by: np.ndarray
    """(nodes,) the best arc into each."""


@kernel
def scored(
    fst: ArrayFst, first_piece: int, steps: np.ndarray, transition_scores: np.ndarray, enter: np.ndarray
) -> ScoredGraph:
    """`steps` are those of the graph's labels, and `enter` holds each arc's LM and mark scores."""
    arcs, transitions = np.empty(len(enter), _ARC), np.full((len(enter), 2), -1, np.int32)
    final = np.empty(len(fst.final))
    for node in range(len(final)):
        final[node] = 0.0 if fst.final[node] < np.inf else -np.inf
        for index in range(fst.offsets[node], fst.offsets[node + 1]):
            arc, loop, leave = arcs[index], -1, -1
            arc.source, arc.target, arc.enter, arc.state = node, fst.target[index], enter[index], -1
            if fst.ilabel[index] >= first_piece:
                step = steps[(fst.ilabel[index] - first_piece) >> 1, 0]
                arc.state, loop, leave = step[0], step[1], step[2]
            arc.loop = transition_scores[loop] if loop >= 0 else 0.0
            arc.leave = transition_scores[leave] if leave >= 0 else 0.0
            transitions[index, 0], transitions[index, 1] = loop, leave
    return ScoredGraph(fst.offsets, arcs, transitions, final, _frames_to_end(arcs, final))


@kernel
def _frames_to_end(arcs: np.ndarray, final: np.ndarray) -> np.ndarray:
    frames = np.empty(len(final), np.int64)
    for node in range(len(final)):
        frames[node] = 0 if final[node] > -np.inf else _NEVER
    changed = True
    while changed:
        changed = False
        for index in range(len(arcs) - 1, -1, -1):
            arc = arcs[index]
            arc.to_end, through = frames[arc.target], frames[arc.target] + (arc.state >= 0)
            if through < frames[arc.source]:
                frames[arc.source], changed = through, True
    return frames


@inline
def _plus(a: float, b: float, summed: bool) -> float:
    high, low = (a, b) if a > b else (b, a)
    return high + np.log1p(np.exp(low - high)) if summed and low > high - 20 else high


@inline
def _arrive(front: _Front, node: int, arc: int, score: float, summed: bool) -> None:
    there, came = front.at_node[node], front.came_by[node]
    front.came_by[node] = came + (score > there) * (arc - came)  # Without a branch, which would be a toss-up.
    front.at_node[node] = _plus(there, score, summed)


@kernel
def forward(
    graph: ScoredGraph, scores: Scores, cells: np.ndarray, beam: float, summed: bool
) -> tuple[Table, float, int, float]:
    """Gives the table, the total, the last arc, and the most by which a path too late to finish led."""
    frames, nodes = len(scores.features), len(graph.final)
    front = _Front(
        np.full(len(graph.arcs), -np.inf), np.full(nodes, -np.inf), np.full(nodes, _BEGAN, np.int32)
    )
    front.at_node[0] = 0.0
    bands = np.zeros((frames + 1, 3), np.int64)
    bands[0, 1] = 1
    frame, used, detour = 0, 0, 0.0
    while frame <= frames and len(cells) <= MAX_CELLS:
        cells = grown(cells, used + len(graph.arcs))
        frame, used, lead = _advance(graph, scores, Table(cells, bands), front, frame, used, beam, summed)
        detour = max(detour, lead)
    total, best, last_arc = -np.inf, -np.inf, _BEGAN
    for node in range(bands[frames, 0], bands[frames, 1]):
        score = front.at_node[node] + graph.final[node]
        total = _plus(total, score, summed)
        if score > best:
            best, last_arc = score, front.came_by[node]
    return Table(cells, bands), total, last_arc, detour


@hot
def _advance(
    graph: ScoredGraph,
    scores: Scores,
    table: Table,
    front: _Front,
    frame: int,
    used: int,
    beam: float,
    summed: bool,
) -> tuple[int, int, float]:
    """Go on from `frame` for as long as the cells are sure to last."""
    detour = 0.0
    while frame <= len(scores.features) and used + len(graph.arcs) <= len(table.cells):
        table.bands[frame, 2] = used - graph.offsets[table.bands[frame, 0]]
        best, too_late = _fill(graph, scores, table, front, frame, summed)
        used = table.bands[frame, 2] + graph.offsets[table.bands[frame, 1]]
        if frame < len(scores.features):
            _prune(graph, table, front, frame, best - beam, summed)
            detour = max(detour, too_late - best)
        frame += 1
    return frame, used, detour


@inline
def _fill(
    graph: ScoredGraph, scores: Scores, table: Table, front: _Front, frame: int, summed: bool
) -> tuple[float, float]:
    """Fill one frame's cells. Gives the best of them, and the best that can't finish in time."""
    end, base = table.bands[frame, 1], table.bands[frame, 2]
    index, last = np.int64(graph.offsets[table.bands[frame, 0]]), graph.offsets[end]
    frames_left, lane = len(scores.features) - frame - 1, load_block(scores, frame)
    best = too_late = -np.inf
    while index < last:
        arc, cell = graph.arcs[np.uint64(index)], table.cells[np.uint64(base + index)]
        alpha, came, emission = (
            front.at_node[arc.source] + arc.enter,
            front.came_by[arc.source],
            np.float32(0),
        )
        if arc.state >= 0:
            staying = front.in_arc[np.uint64(index)] + arc.loop
            came += (staying >= alpha) * (_STAYED - came)
            alpha = _plus(staying, alpha, summed) if frames_left >= 0 else -np.inf
            if alpha > -np.inf:
                emission = loaded_score(scores, lane, np.uint32(arc.state))
            alpha += emission
            if arc.to_end > frames_left:
                too_late, alpha = max(too_late, alpha), -np.inf
            best = alpha if alpha > best else best
        elif alpha > -np.inf:
            _arrive(front, arc.target, index, alpha + arc.leave, summed)
            end = max(end, arc.target + 1)
            last = graph.offsets[end]
        cell.alpha, cell.emission, cell.came = alpha, emission, came
        index += 1
    table.bands[frame, 1] = end
    return best, too_late


@inline
def _prune(graph: ScoredGraph, table: Table, front: _Front, frame: int, cutoff: float, summed: bool) -> None:
    """Drop the states below the cutoff, let the others leave, and find the next frame's band."""
    start, end, base = table.bands[frame, 0], table.bands[frame, 1], table.bands[frame, 2]
    first, last = len(graph.final), -1
    for node in range(start, end):
        front.at_node[np.uint64(node)] = -np.inf
    for index in range(graph.offsets[start], graph.offsets[end]):
        arc, cell = graph.arcs[np.uint64(index)], table.cells[np.uint64(base + index)]
        if arc.state < 0:
            continue
        if cell.alpha > cutoff:
            _arrive(front, arc.target, index, cell.alpha + arc.leave, summed)
            first, last = min(first, arc.source, arc.target), max(last, arc.source, arc.target)
        else:
            cell.alpha = -np.inf
        front.in_arc[np.uint64(index)] = cell.alpha
    table.bands[frame + 1, 0], table.bands[frame + 1, 1] = min(first, last + 1), last + 1


@kernel
def trace_back(graph: ScoredGraph, table: Table, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the last arc back: the best path's arcs, the frames at which they start, and their scores."""
    frame, count = len(table.bands) - 1, 0
    path, starts, acoustic = np.empty(frame, np.int64), np.empty(frame, np.int64), np.empty(frame)
    while index != _BEGAN:
        arc = graph.arcs[index]
        score, came = arc.leave, _STAYED
        while came == _STAYED:
            frame -= arc.state >= 0
            cell = table.cells[table.bands[frame, 2] + index]
            came = cell.came
            score += cell.emission + (arc.loop if came == _STAYED else 0.0)
        if count == len(path):
            path, starts, acoustic = (
                grown(path, count + 1),
                grown(starts, count + 1),
                grown(acoustic, count + 1),
            )
        path[count], starts[count], acoustic[count] = index, frame, score
        index, count = came, count + 1
    return path[:count], starts[:count], acoustic[:count]


@kernel
def backward(
    graph: ScoredGraph, table: Table, total: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gives the occupancies, and how often each arc is looped in and left."""
    last_frame, counts = len(table.bands) - 1, np.zeros((len(graph.arcs), 2))
    # The log probabilities of going on from each node, and from being in an arc at the next frame.
    from_node, from_arc = np.full((2, len(graph.final)), -np.inf), np.full(len(graph.arcs), -np.inf)
    size = table.bands[last_frame, 2] + graph.offsets[table.bands[last_frame, 1]]
    frames, states, weights = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    count = 0
    for frame in range(last_frame, -1, -1):
        now, later = frame & 1, 1 - frame & 1
        for node in range(table.bands[frame, 1] - 1, table.bands[frame, 0] - 1, -1):
            onward = graph.final[node] if frame == last_frame else -np.inf
            for index in range(graph.offsets[node], graph.offsets[node + 1]):
                arc, cell = graph.arcs[index], table.cells[table.bands[frame, 2] + index]
                emits = arc.state >= 0
                # A live cell's arc and target lie in the band that follows, so these values are fresh.
                leaving = arc.leave + from_node[later if emits else now, arc.target]
                beta = _plus(leaving, arc.loop + from_arc[index], True) if emits else leaving
                if cell.alpha + beta < total - 30:
                    from_arc[index] = -np.inf
                    continue
                from_arc[index] = beta + cell.emission
                onward = _plus(onward, arc.enter + from_arc[index], True)
                occupancy, left = np.exp(cell.alpha + beta - total), np.exp(cell.alpha + leaving - total)
                counts[index, 0] += occupancy - left
                counts[index, 1] += left
                if emits and occupancy > _LEAST_OCCUPANCY:
                    frames[count], states[count], weights[count] = frame, arc.state, occupancy
                    count += 1
            from_node[now, node] = onward
    return frames[:count].copy(), states[:count].copy(), weights[:count].copy(), counts
