"""The kernels of Viterbi and forward-backward over one utterance's state graph.

These are the usual recursions with beam pruning, as in HERest. Each arc of the graph either stands for one
HMM state, with its self-loop, or takes no frame. The nodes are in breadth-first order, so those within the
beam at any frame form a short range, which is called the band.

At time t, every arc out of the band is visited in order, and gets a cell. The cell holds the log probability
of being in that arc's state at frame t or, for an arc that takes no frame, of crossing it just before
frame t. Time T has only such crossings. The cells of all times lie end to end in one array.

One forward pass serves both algorithms: with `summed` it adds paths, and without it takes the best.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.scores import Scores, load_block, loaded_score
from wfst_asr.base.kernels.jit import grown, hot, inline, kernel, signed, single, unsigned
from wfst_asr.base.units import Scales
from wfst_asr.graph.graph import StateGraph

MAX_CELLS = 250_000_000

CELL = np.dtype([("alpha", np.float64), ("emission", np.float32), ("came", np.int32)])
"""`came` is the arc before this one on the best path, or else `_STAYED` or `_BEGAN`."""
_ARC = np.dtype(
    [(name, np.float64) for name in ("enter", "loop", "leave")]
    + [(name, np.uint32) for name in ("source", "target", "to_end")]
    + [("state", np.int32)]
)
"""`state` is -1 if the arc takes no frame. `to_end` is the fewest frames from its target to a final node."""

_STEP = np.dtype([("arc", np.int64), ("start", np.int64), ("acoustic", np.float64)])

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


class CellTable(NamedTuple):
    """What the forward pass leaves for the trace back or the backward pass."""

    cells: np.ndarray
    bands: np.ndarray
    """(T + 1, 3) each band's first node, the node after its last, and a base: arc i has the cell base + i."""


class _Front(NamedTuple):
    """What the forward pass carries from one frame to the next."""

    in_arc: np.ndarray
    """(arcs,) the log probability of having been in each arc's state at the frame before."""
    at_node: np.ndarray
    """(nodes,) the log probability of being at each node between the two frames."""
    came_by: np.ndarray
    """(nodes,) the best arc into each."""


def scored(graph: StateGraph, transition_scores: np.ndarray, scales: Scales) -> ScoredGraph:
    """The graph with a model's transition scores, and with its LM and word-end scores scaled."""
    fst, labels = graph.fst, graph.labels
    pieces = (fst.ilabel - labels.first_piece) >> 1
    steps = np.where(pieces[:, None] >= 0, labels.steps[np.maximum(pieces, 0), 0], np.int32(-1))
    arcs, transitions = np.empty(fst.arc_count, _ARC), steps[:, 1:].copy()
    arcs["source"], arcs["target"], arcs["state"] = fst.sources(), fst.target, steps[:, 0]
    arcs["enter"] = labels.word_end_scores(fst.ilabel, scales) - scales.lm * fst.weight.astype(np.float64)
    arcs["loop"], arcs["leave"] = np.where(transitions >= 0, transition_scores[transitions], 0).T
    final = np.where(fst.final < np.inf, 0.0, -np.inf)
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
    # Arithmetic is quicker here than a branch, which the processor could not predict.
    front.came_by[node] = came + (score > there) * (arc - came)
    front.at_node[node] = _plus(there, score, summed)


@kernel
def forward(
    graph: ScoredGraph, scores: Scores, cells: np.ndarray, beam: float, summed: bool
) -> tuple[CellTable, float, int, float]:
    """Returns the cells, the total log probability, the best path's last arc, and the detour.

    A state is dropped if too few frames are left to get from it to the end. The detour is the most by which
    such a state was ahead of all the others. If it is large, the beam may have lost the true path earlier.
    """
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
        frame, used, lead = _advance(graph, scores, CellTable(cells, bands), front, frame, used, beam, summed)
        detour = max(detour, lead)
    total, best, last_arc = -np.inf, -np.inf, _BEGAN
    for node in range(bands[frames, 0], bands[frames, 1]):
        score = front.at_node[node] + graph.final[node]
        total = _plus(total, score, summed)
        if score > best:
            best, last_arc = score, front.came_by[node]
    return CellTable(cells, bands), total, last_arc, detour


@hot
def _advance(
    graph: ScoredGraph,
    scores: Scores,
    table: CellTable,
    front: _Front,
    frame: int,
    used: int,
    beam: float,
    summed: bool,
) -> tuple[int, int, float]:
    """Go on from `frame` while there is room for cells. Returns the frame, the cells used and the detour."""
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
    graph: ScoredGraph, scores: Scores, table: CellTable, front: _Front, frame: int, summed: bool
) -> tuple[float, float]:
    """Fill one frame's cells. Returns the best score, and the best of those that can't finish in time."""
    end, base = table.bands[frame, 1], table.bands[frame, 2]
    index, last = signed(graph.offsets[table.bands[frame, 0]]), graph.offsets[end]
    frames_left, lane = len(scores.features) - frame - 1, load_block(scores, frame)
    best = too_late = -np.inf
    while index < last:
        arc, cell = graph.arcs[unsigned(index)], table.cells[unsigned(base + index)]
        alpha, came, emission = front.at_node[arc.source] + arc.enter, front.came_by[arc.source], single(0)
        if arc.state >= 0:
            staying = front.in_arc[unsigned(index)] + arc.loop
            came += (staying >= alpha) * (_STAYED - came)
            alpha = _plus(staying, alpha, summed) if frames_left >= 0 else -np.inf
            if alpha > -np.inf:
                emission = loaded_score(scores, lane, np.uint32(arc.state))  # type: ignore[arg-type]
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
def _prune(
    graph: ScoredGraph, table: CellTable, front: _Front, frame: int, cutoff: float, summed: bool
) -> None:
    """Drop the states below the cutoff, let the others leave, and find the next frame's band."""
    start, end, base = table.bands[frame, 0], table.bands[frame, 1], table.bands[frame, 2]
    first, last = len(graph.final), -1
    for node in range(start, end):
        front.at_node[unsigned(node)] = -np.inf
    for index in range(graph.offsets[start], graph.offsets[end]):
        arc, cell = graph.arcs[unsigned(index)], table.cells[unsigned(base + index)]
        if arc.state < 0:
            continue
        if cell.alpha > cutoff:
            _arrive(front, arc.target, index, cell.alpha + arc.leave, summed)
            first, last = min(first, arc.source, arc.target), max(last, arc.source, arc.target)
        else:
            cell.alpha = -np.inf
        front.in_arc[unsigned(index)] = cell.alpha
    table.bands[frame + 1, 0], table.bands[frame + 1, 1] = min(first, last + 1), last + 1


@kernel
def trace_back(graph: ScoredGraph, table: CellTable, index: int) -> np.ndarray:
    """The best path that ends with arc `index`, as `_STEP` records."""
    frame, count = len(table.bands) - 1, 0
    path = np.empty(frame, _STEP)
    while index != _BEGAN:
        arc = graph.arcs[index]
        score, came = arc.leave, _STAYED
        while came == _STAYED:
            frame -= arc.state >= 0
            cell = table.cells[table.bands[frame, 2] + index]
            came = cell.came
            score += cell.emission + (arc.loop if came == _STAYED else 0.0)
        if count == len(path):
            path = grown(path, count + 1)
        path[count].arc, path[count].start, path[count].acoustic = index, frame, score
        index, count = came, count + 1
    return path[:count][::-1]


@kernel
def backward(
    graph: ScoredGraph, table: CellTable, total: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the occupancies' frames, states and weights, and each arc's expected self-loops and exits."""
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
