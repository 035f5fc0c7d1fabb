"""Viterbi and forward-backward over one utterance's state graph."""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.units import Scales
from wfst_asr.graph.graph import StateGraph
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.search.trellis.recursions import (
    CELL,
    MAX_CELLS,
    CellTable,
    backward,
    forward,
    scored,
    trace_back,
)

_RETRIES = (1, 4, 16)


class NoPathError(WfstAsrError):
    """The utterance can't be aligned to its graph."""


class GraphPath(NamedTuple):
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
        model: HmmSet,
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
        self._transition_count = len(model.transition_scores)
        self._scored = scored(graph, model.transition_scores, scales or Scales())

    def viterbi(self) -> GraphPath:
        """The best path."""
        table, score, last_arc = self._forward(summed=False)
        steps = trace_back(self._scored, table, last_arc)
        return GraphPath(steps["arc"], steps["start"], steps["acoustic"], score)

    def forward_backward(self) -> tuple[Occupancies, float]:
        """Each state's posterior probability at each frame, and the log likelihood of all paths."""
        table, total, _ = self._forward(summed=True)
        frames, states, weights, counts = backward(self._scored, table, total)
        numbers = self._scored.transitions
        transitions = np.bincount(numbers[numbers >= 0], counts[numbers >= 0], self._transition_count)
        return Occupancies(frames, states, weights, transitions), total

    def _forward(self, summed: bool) -> tuple[CellTable, float, int]:
        frames, needed = self.frame_count, self._scored.to_end[0]
        if frames < needed:
            raise NoPathError(f"the transcript needs at least {needed} frames, and the audio has {frames}")
        for factor in _RETRIES:
            cells = np.empty(48 * frames + 64, CELL)
            table, total, last_arc, detour = forward(
                self._scored, self._scores, cells, self._beam * factor, summed
            )
            if len(table.cells) > MAX_CELLS:
                raise NoPathError("the utterance is too long to align in one piece; cut it into segments")
            if total > -np.inf and (detour < self._beam * factor or factor == _RETRIES[-1]):
                return table, total, last_arc
        raise NoPathError("no path through the transcript fits the audio")
