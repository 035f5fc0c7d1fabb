"""The pieces of a recording as one run of scored frames, of which only a few pieces are in memory."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.transcripts.transcript import ticks
from wfst_asr.recognizer.alignment.wildcard import WildcardScorer
from wfst_asr.recognizer.joining import Timeline
from wfst_asr.recognizer.recordings import Piece

_HELD_PIECES, _BLOCK_FRAMES = 4, 256
_SHORTEST_CUT = ticks(0.001)


class Recording:
    """Frames are counted through the pieces laid end to end, so without what the speech detector left out."""

    def __init__(self, pieces: Sequence[Piece], features: FeatureSet, model: AcousticModel) -> None:
        self._pieces, self._features, self._model = pieces, features, model
        parts, period = [piece.utterance for piece in pieces], model.hmms.frame_ticks
        self._origins = np.cumsum([0, *(ticks((part.end or 0) - (part.start or 0)) for part in parts[:-1])])
        starts = [round(origin / period) for origin in self._origins.tolist()]
        last = features.frame_count(parts[-1]) * model.front_end.frame_ticks // period
        self.starts = [*starts, starts[-1] + last]
        """The first frame of each piece, and then the number of frames."""
        self._held: dict[int, Scores] = {}

    @property
    def timeline(self) -> Timeline:
        """Gives times in the recording as it was. Pieces that follow without a gap are one stretch."""
        pairs = list(zip(self._pieces, self._origins, strict=True))
        starts = np.concatenate([piece.timeline.starts + origin for piece, origin in pairs])
        shifts = np.concatenate([piece.timeline.shifts - origin for piece, origin in pairs])
        moves = np.append(True, np.diff(shifts) > _SHORTEST_CUT)
        return Timeline(starts[moves], shifts[moves])

    def scores(self, first: int, last: int) -> Scores:
        """The model's scores for some frames. They are valid until the next call."""
        parts = [(self._piece_scores(piece), rows) for piece, rows in self._rows(first, last)]
        return parts[0][0].over(np.concatenate([scores.features[rows] for scores, rows in parts]))

    def _rows(self, first: int, last: int) -> Iterator[tuple[int, slice]]:
        """The pieces that hold these frames, and which of their frames those are."""
        count = len(self._pieces)
        lowest = bisect_right(self.starts, first, hi=count) - 1
        for piece in range(lowest, bisect_right(self.starts, max(last - 1, first), hi=count)):
            yield piece, slice(max(first - self.starts[piece], 0), last - self.starts[piece])

    def _piece_scores(self, piece: int) -> Scores:
        if (scores := self._held.get(piece)) is None:
            scores = self._model.scores(
                self._features.load(self._pieces[piece].utterance, self._model.front_end)
            )
            # A piece has a frame or two too few for its length, since windows overlap. Its last is repeated.
            if (count := self.starts[piece + 1] - self.starts[piece]) != scores.frame_count:
                scores = scores.over(scores.features.take(np.arange(count), axis=0, mode="clip"))
            self._held = dict([*self._held.items(), (piece, scores)][-_HELD_PIECES:])
        return scores


class WildcardRecording(Recording):
    """A recording with the wildcard's scores too. Those are small, so they are all kept."""

    def __init__(
        self, pieces: Sequence[Piece], features: FeatureSet, model: AcousticModel, scorer: WildcardScorer
    ) -> None:
        super().__init__(pieces, features, model)
        self._scorer, self._wildcards = scorer, dict[int, np.ndarray]()

    def wildcard(self, first: int, last: int) -> np.ndarray:
        """(frames,) the wildcard's scores."""
        return self._columns(first, last)[:, 0]

    def blocks(self, first: int, last: int, *, floored: bool = False) -> Iterator[np.ndarray]:
        """(frames, states + 1) all scores, a few frames at a time. See `WORST_MISFIT` for the floor."""
        for start in range(first, max(last, first + 1), _BLOCK_FRAMES):
            span = start, min(start + _BLOCK_FRAMES, last)
            columns, matrix = self._columns(*span), self.scores(*span).matrix()
            yield np.hstack([np.maximum(matrix, columns[:, 1:]) if floored else matrix, columns[:, :1]])

    def _columns(self, first: int, last: int) -> np.ndarray:
        return np.concatenate([self._piece_columns(piece)[rows] for piece, rows in self._rows(first, last)])

    def _piece_columns(self, piece: int) -> np.ndarray:
        if piece not in self._wildcards:
            self._wildcards[piece] = self._scorer.scores(self._piece_scores(piece))
        return self._wildcards[piece]
