"""From the results of a recording's pieces to one result, with the recording's own times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.vocabulary import NULL
from wfst_asr.recognizer.recognizer import Result


class Timeline(NamedTuple):
    """Where the audio of a piece came from: one or more stretches of a recording, put end to end."""

    starts: np.ndarray
    """The tick at which each stretch starts in the piece."""
    shifts: np.ndarray
    """How many ticks later it lies in the recording."""

    @classmethod
    def of(cls, stretches: Sequence[tuple[float, float]]) -> Timeline:
        """From each stretch's start and end, in seconds of the recording."""
        first, last = np.rint(np.multiply(stretches, TICKS_PER_SECOND)).astype(np.int64).T
        starts = np.append(0, np.cumsum(last - first)[:-1])
        return cls(starts, first - starts)

    def restore(self, result: Result) -> Result:
        """The piece's result, with the recording's times."""
        if not self.shifts.any():
            return result
        transcript, lattice = result
        problem = (
            transcript.problem and f"from {self.shifts[0] / TICKS_PER_SECOND:.2f} s: {transcript.problem}"
        )
        segments = tuple(map(self._segment, transcript.segments))
        if lattice is not None:
            lattice = lattice.replace(times=lattice.times + self.shifts[self._stretch(lattice.times)])
        return Result(replace(transcript, segments=segments, problem=problem), lattice)

    def _stretch(self, ticks: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self.starts[1:], ticks, "right")

    def _segment(self, segment: Segment) -> Segment:
        """A pause spans what was left out. A word that reaches over a joint keeps its longer side."""
        middle = ((segment.start or 0) + (segment.end or 0)) // 2
        return self._moved(segment, None if segment.silent else int(self._stretch(middle)))

    def _moved(self, segment: Segment, stretch: int | None) -> Segment:
        """The segment and its parts in the recording's time, and held within one stretch if that is given."""
        if segment.start is None or segment.end is None:
            return segment
        start, end = segment.start, segment.end
        if stretch is None:
            first, last = self.shifts[self._stretch(np.array([start, max(end - 1, start)]))]
        else:
            lowest, *highest = self.starts[stretch : stretch + 2].tolist()
            start, end = (min([max(time, lowest), *highest]) for time in (start, end))
            first = last = self.shifts[stretch]
        parts = tuple(self._moved(part, stretch) for part in segment.parts)
        return replace(segment, start=int(start + first), end=int(end + last), parts=parts)


def join(name: str, results: Sequence[Result]) -> Result:
    """One result from restored ones, in order of time. It is rejected only if all of them are."""
    parts = [result.transcript for result in results]
    lattices = [result.lattice for result in results if result.lattice is not None]
    transcript = Transcript(
        name,
        tuple(segment for part in parts for segment in part.segments),
        "; ".join(part.problem for part in parts if part.problem) or None,
        bool(parts) and all(part.rejected for part in parts),
        tuple(tag for part in parts for tag in part.tags),
        {slot: value for part in parts for slot, value in part.slots.items()},
    )
    return Result(transcript, _concatenated(name, lattices) if lattices else None)


def _concatenated(name: str, lattices: Sequence[Lattice]) -> Lattice:
    """Each lattice's end is the next one's start."""
    nodes = np.cumsum([0, *(lattice.node_count - 1 for lattice in lattices)])
    words = np.cumsum([1, *(len(lattice.words) for lattice in lattices)])
    times = np.zeros(nodes[-1] + 1, np.int64)
    for first, lattice in zip(nodes, lattices, strict=False):
        times[first : first + lattice.node_count] = lattice.times
    shifts = {"source": nodes, "target": nodes, "word": words}
    shifts |= dict.fromkeys(("acoustic", "lm", "pronunciation", "variant"), 0 * nodes)
    columns: dict = {
        part: np.concatenate([getattr(each, part) + add for each, add in zip(lattices, adds, strict=False)])
        for part, adds in shifts.items()
    }
    rows = (
        each.marks.row(link) if each.marks else () for each in lattices for link in range(each.link_count)
    )
    return Lattice(
        name=name,
        words=[NULL, *(word for lattice in lattices for word in lattice.words)],
        times=times,
        scales=lattices[0].scales,
        marks=Marks.of(list(rows)) if lattices[0].marks else None,
        outputs={word: shown for lattice in lattices for word, shown in lattice.outputs.items()},
        **columns,
    )
