"""Viterbi and forward-backward over a state graph, frame by frame within a band of nodes.

At time t, every node in the band is visited in order. Each of its arcs has a cell, which holds the
log probability of being in that arc's state at frame t or, for an arc that takes no frame, of
crossing it just before frame t. Time T has only such crossings.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.model import Model
from wfst_asr.acoustic.scoring import Scores, score_at
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.jit import grown, hot, inline, kernel
from wfst_asr.base.units import Scales
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.graph import StateGraph
from wfst_asr.search.occupancies import Occupancies

MAX_CELLS = 250_000_000
_CELL = np.dtype([("alpha", np.float64), ("emission", np.float32), ("came", np.int32)])
_STAYED, _BEGAN = -1, -2
_LEAST_OCCUPANCY = 1e-5
_RETRIES = (1, 4, 16)


class NoPathError(WfstAsrError):
    """The utterance can't be aligned to its graph."""


class _Arcs(NamedTuple):
    """A state graph with its scores filled in."""

    offsets: np.ndarray
    target: np.ndarray
    state: np.ndarray
    """-1 if the arc takes no frame."""
    enter: np.ndarray
    loop: np.ndarray
    leave: np.ndarray
    final: np.ndarray
    to_end: np.ndarray
    """(nodes,) the fewest frames in which a final node can be reached."""


class _Trellis(NamedTuple):
    cells: np.ndarray
    bands: np.ndarray
    """(T + 1, 3) the first node, the node after the last, and where arc 0's cell would be."""


class _Front(NamedTuple):
    """What the forward pass carries from one frame to the next."""

    in_arc: np.ndarray
    at_node: np.ndarray
    came_by: np.ndarray
    """(nodes,) the best arc into each."""


class Path(NamedTuple):
    """The best path: its arcs, the frame at which each is entered, and each one's acoustic score."""

    arcs: np.ndarray
    starts: np.ndarray
    acoustic: np.ndarray
    score: float


class Trellis:
    """The searches of one utterance. `beam` is widened if the path seems to have been lost."""

    def __init__(
        self,
        graph: StateGraph,
        model: Model,
        scores: Scores,
        *,
        beam: float = 250.0,
        scales: Scales | None = None,
    ) -> None:
        if scores.state_count != model.state_count:
            raise WfstAsrError(
                f"the model has {model.state_count} states, but {scores.state_count} are scored"
            )
        self.graph, self.frame_count, self._scores, self._beam = graph, scores.frame_count, scores, beam
        fst, labels, scales = graph.fst, graph.labels, scales or Scales()
        self._transition_count = len(model.transition_scores)
        enter = labels.mark_scores(fst.ilabel, scales) - scales.lm * fst.weight.astype(np.float64)
        self._arcs, self._transitions = _scored(
            fst, labels.first_piece, labels.steps, model.transition_scores, enter
        )

    def viterbi(self) -> Path:
        """The best path."""
        trellis, score, last_arc = self._forward(summed=False)
        arcs, starts, acoustic = _trace_back(self._arcs, trellis, last_arc)
        return Path(arcs[::-1], starts[::-1], acoustic[::-1], score)

    def forward_backward(self) -> tuple[Occupancies, float]:
        """Each state's posterior probability at each frame, and the log likelihood of all paths."""
        trellis, total, _ = self._forward(summed=True)
        frames, states, weights, counts = _backward(self._arcs, trellis, total)
        numbers = self._transitions
        transitions = np.bincount(numbers[numbers >= 0], counts[numbers >= 0], self._transition_count)
        return Occupancies(frames, states, weights, transitions), total

    def _forward(self, summed: bool) -> tuple[_Trellis, float, int]:
        frames, needed = self.frame_count, self._arcs.to_end[0]
        if frames < needed:
            raise NoPathError(f"the transcript needs at least {needed} frames, and the audio has {frames}")
        for factor in _RETRIES:
            cells = np.empty(48 * frames + 64, _CELL)
            cells, bands, total, last_arc, detour = _forward(
                self._arcs, self._scores, cells, self._beam * factor, summed
            )
            if len(cells) > MAX_CELLS:
                raise NoPathError("the utterance is too long to align in one piece; cut it into segments")
            if total > -np.inf and (detour < self._beam * factor or factor == _RETRIES[-1]):
                return _Trellis(cells, bands), total, last_arc
        raise NoPathError("no path through the transcript fits the audio")


@inline
def _plus(a: float, b: float, summed: bool) -> float:
    high, low = max(a, b), min(a, b)
    return high + np.log1p(np.exp(low - high)) if summed and low > high - 20 else high


@inline
def _arrive(front: _Front, node: int, arc: int, score: float, summed: bool) -> None:
    if score > front.at_node[node]:
        front.came_by[node] = arc
    front.at_node[node] = _plus(front.at_node[node], score, summed)


@kernel
def _scored(
    fst: ArrayFst, first_piece: int, steps: np.ndarray, transition_scores: np.ndarray, enter: np.ndarray
) -> tuple[_Arcs, np.ndarray]:
    """The arcs, and the numbers of each one's self-loop and leaving transition, or -1."""
    count = len(fst.target)
    state, transitions = np.full(count, -1, np.int32), np.full((count, 2), -1, np.int32)
    scores, final = np.zeros((2, count)), np.zeros(len(fst.final))
    for arc in range(count):
        if fst.ilabel[arc] >= first_piece:
            step = steps[(fst.ilabel[arc] - first_piece) >> 1, 0]
            state[arc] = step[0]
            for kind in range(2):
                number = transitions[arc, kind] = step[kind + 1]
                scores[kind, arc] = transition_scores[number] if number >= 0 else 0.0
    for node in range(len(final)):
        final[node] = 0.0 if fst.final[node] < np.inf else -np.inf
    to_end = _frames_to_end(fst.offsets, fst.target, state, final)
    return _Arcs(fst.offsets, fst.target, state, enter, scores[0], scores[1], final, to_end), transitions


@kernel
def _frames_to_end(
    offsets: np.ndarray, target: np.ndarray, state: np.ndarray, final: np.ndarray
) -> np.ndarray:
    frames = np.full(len(final), 1 << 40)
    changed = True
    while changed:
        changed = False
        for node in range(len(final) - 1, -1, -1):
            fewest = 0 if final[node] > -np.inf else frames[node]
            for arc in range(offsets[node], offsets[node + 1]):
                fewest = min(fewest, frames[target[arc]] + (state[arc] >= 0))
            changed |= fewest < frames[node]
            frames[node] = fewest
    return frames


@kernel
def _forward(
    arcs: _Arcs, scores: Scores, cells: np.ndarray, beam: float, summed: bool
) -> tuple[np.ndarray, np.ndarray, float, int, float]:
    """Gives the trellis, the total, the last arc, and the most by which a path too late to finish led."""
    frames, nodes = len(scores.features), len(arcs.final)
    front = _Front(
        np.full(len(arcs.target), -np.inf), np.full(nodes, -np.inf), np.full(nodes, _BEGAN, np.int32)
    )
    front.at_node[0] = 0.0
    bands = np.zeros((frames + 1, 3), np.int64)
    bands[0, 1] = 1
    frame, used, detour = 0, 0, 0.0
    while frame <= frames and len(cells) <= MAX_CELLS:
        cells = grown(cells, used + len(arcs.target))
        frame, used, lead = _advance(arcs, scores, _Trellis(cells, bands), front, frame, used, beam, summed)
        detour = max(detour, lead)
    total, best, last_arc = -np.inf, -np.inf, _BEGAN
    for node in range(bands[frames, 0], bands[frames, 1]):
        score = front.at_node[node] + arcs.final[node]
        total = _plus(total, score, summed)
        if score > best:
            best, last_arc = score, front.came_by[node]
    return cells, bands, total, last_arc, detour


@hot
def _advance(
    arcs: _Arcs,
    scores: Scores,
    trellis: _Trellis,
    front: _Front,
    frame: int,
    used: int,
    beam: float,
    summed: bool,
) -> tuple[int, int, float]:
    """Go on from `frame` for as long as the cells are sure to last."""
    detour = 0.0
    while frame <= len(scores.features) and used + len(arcs.target) <= len(trellis.cells):
        trellis.bands[frame, 2] = used - arcs.offsets[trellis.bands[frame, 0]]
        best, too_late = _fill(arcs, scores, trellis, front, frame, summed)
        used = trellis.bands[frame, 2] + arcs.offsets[trellis.bands[frame, 1]]
        if frame < len(scores.features):
            _prune(arcs, trellis, front, frame, best - beam, summed)
            detour = max(detour, too_late - best)
        frame += 1
    return frame, used, detour


@inline
def _fill(
    arcs: _Arcs, scores: Scores, trellis: _Trellis, front: _Front, frame: int, summed: bool
) -> tuple[float, float]:
    """Fill one frame's cells. Gives the best of them, and the best that can't finish in time."""
    node, end, base = trellis.bands[frame, 0], trellis.bands[frame, 1], trellis.bands[frame, 2]
    frames_left = len(scores.features) - frame - 1
    best = too_late = -np.inf
    while node < end:
        for arc in range(arcs.offsets[node], arcs.offsets[node + 1]):
            cell = trellis.cells[base + arc]
            entering, target = front.at_node[node] + arcs.enter[arc], arcs.target[arc]
            cell.came, cell.emission, cell.alpha = front.came_by[node], 0.0, entering
            if arcs.state[arc] < 0:
                if entering > -np.inf:
                    _arrive(front, target, arc, entering + arcs.leave[arc], summed)
                    end = max(end, target + 1)
                continue
            staying = front.in_arc[arc] + arcs.loop[arc]
            cell.came = _STAYED if staying >= entering else cell.came
            alpha = _plus(staying, entering, summed) if frames_left >= 0 else -np.inf
            if alpha > -np.inf:
                cell.emission = score_at(scores, frame, np.int64(arcs.state[arc]))
                alpha += cell.emission
            if arcs.to_end[target] > frames_left:
                too_late, alpha = max(too_late, alpha), -np.inf
            cell.alpha, best = alpha, max(best, alpha)
        if frames_left >= 0:
            front.at_node[node] = -np.inf
        node += 1
    trellis.bands[frame, 1] = end
    return best, too_late


@inline
def _prune(arcs: _Arcs, trellis: _Trellis, front: _Front, frame: int, cutoff: float, summed: bool) -> None:
    """Drop the states below the cutoff, let the others leave, and find the next frame's band."""
    first, last = len(arcs.final), -1
    for node in range(trellis.bands[frame, 0], trellis.bands[frame, 1]):
        for arc in range(arcs.offsets[node], arcs.offsets[node + 1]):
            cell, target = trellis.cells[trellis.bands[frame, 2] + arc], arcs.target[arc]
            if arcs.state[arc] < 0:
                continue
            if cell.alpha > cutoff:
                _arrive(front, target, arc, cell.alpha + arcs.leave[arc], summed)
                first, last = min(first, node, target), max(last, node, target)
            else:
                cell.alpha = -np.inf
            front.in_arc[arc] = cell.alpha
    trellis.bands[frame + 1, 0], trellis.bands[frame + 1, 1] = min(first, last + 1), last + 1


@kernel
def _trace_back(arcs: _Arcs, trellis: _Trellis, arc: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    frame, count = len(trellis.bands) - 1, 0
    path, starts, acoustic = np.empty(frame, np.int64), np.empty(frame, np.int64), np.empty(frame)
    while arc != _BEGAN:
        score, came = arcs.leave[arc], _STAYED
        while came == _STAYED:
            frame -= arcs.state[arc] >= 0
            cell = trellis.cells[trellis.bands[frame, 2] + arc]
            came = cell.came
            score += cell.emission + (arcs.loop[arc] if came == _STAYED else 0.0)
        path, starts, acoustic = grown(path, count + 1), grown(starts, count + 1), grown(acoustic, count + 1)
        path[count], starts[count], acoustic[count] = arc, frame, score
        arc, count = came, count + 1
    return path[:count], starts[:count], acoustic[:count]


@kernel
def _backward(
    arcs: _Arcs, trellis: _Trellis, total: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Gives the occupancies, and how often each arc is looped in and left."""
    last_frame, nodes = len(trellis.bands) - 1, len(arcs.final)
    from_arc = np.full(
        len(arcs.target), -np.inf
    )  # From being in the arc at the next frame, with its emission.
    from_node = np.full((2, nodes), -np.inf)
    counts = np.zeros((len(arcs.target), 2))
    size = trellis.bands[last_frame, 2] + arcs.offsets[trellis.bands[last_frame, 1]]
    frames, states, weights = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    count = 0
    for frame in range(last_frame, -1, -1):
        now, later = frame & 1, 1 - frame & 1
        for node in range(trellis.bands[frame, 1] - 1, trellis.bands[frame, 0] - 1, -1):
            onward = arcs.final[node] if frame == last_frame else -np.inf
            for arc in range(arcs.offsets[node], arcs.offsets[node + 1]):
                cell, emits = trellis.cells[trellis.bands[frame, 2] + arc], arcs.state[arc] >= 0
                # A live cell's arc and target lie in the band that follows, so these values are fresh.
                leaving = arcs.leave[arc] + from_node[later if emits else now, arcs.target[arc]]
                beta = _plus(leaving, arcs.loop[arc] + from_arc[arc], True) if emits else leaving
                if cell.alpha + beta < total - 30:
                    from_arc[arc] = -np.inf
                    continue
                from_arc[arc] = beta + cell.emission
                onward = _plus(onward, arcs.enter[arc] + from_arc[arc], True)
                occupancy, left = np.exp(cell.alpha + beta - total), np.exp(cell.alpha + leaving - total)
                counts[arc, 0] += occupancy - left
                counts[arc, 1] += left
                if emits and occupancy > _LEAST_OCCUPANCY:
                    frames[count], states[count], weights[count] = frame, arcs.state[arc], occupancy
                    count += 1
            from_node[now, node] = onward
    return frames[:count].copy(), states[:count].copy(), weights[:count].copy(), counts
