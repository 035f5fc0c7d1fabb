"""Cutting long recordings into pieces at pauses, and joining the pieces' results."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.feature_set import read_statics
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio import duration, feature_header
from wfst_asr.features.front_end import FILTER_KINDS, FrontEnd
from wfst_asr.language.acceptor import BACK_OFF
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.vocabulary import NULL
from wfst_asr.recognizer.language import Language
from wfst_asr.recognizer.recognizer import Result

LONG_SECONDS = 60.0
"""A longer recording is cut."""

_SHORTEST, _LONGEST, _PAUSE = 10.0, 30.0, 0.4


class Piece(NamedTuple):
    utterance: Utterance
    offset: int
    """Ticks from the start of the whole."""

    def as_own_speaker(self) -> "Piece":
        """For a recording of unknown speakers: normalising several voices as one costs far more than this."""
        return self._replace(utterance=replace(self.utterance, speaker=self.utterance.name))


def cut_all(utterances: Iterable[Utterance], front_end: FrontEnd) -> dict[str, list[Piece]]:
    """`cut` of each utterance, by name."""
    given = list(utterances)
    names = {utterance.name for utterance in given}
    if len(names) < len(given):
        raise WfstAsrError("two utterances have the same name")
    mark = "@" * (1 + max((name.count("@") for name in names), default=0))  # No piece takes another's name.
    pieces = parallel_map(lambda utterance: cut(utterance, front_end, mark), given)
    return {utterance.name: own for utterance, own in zip(given, pieces, strict=True)}


def cut(utterance: Utterance, front_end: FrontEnd, mark: str = "@") -> list[Piece]:
    """Pieces of 10 to 30 s, of the same speaker, whose frames are those of the whole.

    A recording that is short, or can't be read, is its own only piece.
    """
    whole, shift = [Piece(utterance, 0)], front_end.shift_ms / 1000
    with suppress(WfstAsrError, OSError):  # Audio without a header has to be read.
        if duration(utterance.path, *utterance.times()) <= LONG_SECONDS:
            return whole
    try:
        statics = read_statics(utterance, front_end)[0][0]
    except (WfstAsrError, OSError):
        return whole
    if len(statics) * shift <= LONG_SECONDS:
        return whole
    origin = utterance.times(front_end.raw_format)[0] or 0
    overlap = 0 if feature_header(utterance.path) else (front_end.window_ms - 0.5 * front_end.shift_ms) / 1000
    plain = replace(utterance, words=None, first_frame=None, last_frame=None)
    return [
        Piece(
            replace(
                plain,
                name=f"{utterance.name}{mark}{first * shift:.2f}",
                start=origin + first * shift,
                end=origin + last * shift + overlap,
            ),
            first * front_end.frame_ticks,
        )
        for first, last in pairwise(_cuts(_loudness(statics, front_end), shift))
    ]


def can_cut(language: Language) -> bool:
    """Whether a sentence may start wherever one ends, as with an n-gram or a loop of commands."""
    if not isinstance(language, Grammar) or (language.acceptor.fst.ilabel == BACK_OFF).any():
        return True
    fst = language.acceptor.fst
    first, final = np.unique(fst.ilabel[fst.sources() == fst.start]), np.isfinite(fst.final)
    restarts = np.bincount(fst.sources()[np.isin(fst.ilabel, first)], minlength=fst.state_count)
    return bool((restarts[final] >= len(first)).all())


def join(name: str, offsets: Sequence[int], results: Sequence[Result]) -> Result:
    """The result of a recording from those of its pieces. It is rejected only if all of them are."""
    parts = [(offset, result.transcript) for offset, result in zip(offsets, results, strict=True)]
    problems = [f"from {offset / TICKS_PER_SECOND:.2f} s: {t.problem}" for offset, t in parts if t.problem]
    transcript = Transcript(
        name,
        tuple(shifted(segment, offset) for offset, part in parts for segment in part.segments),
        "; ".join(problems) or None,
        all(part.rejected for _, part in parts),
        tuple(tag for _, part in parts for tag in part.tags),
        {slot: value for _, part in parts for slot, value in part.slots.items()},
    )
    lattices = {
        offset: r.lattice for offset, r in zip(offsets, results, strict=True) if r.lattice is not None
    }
    return Result(transcript, _concatenated(name, lattices) if lattices else None)


def shifted(segment: Segment, ticks: int) -> Segment:
    """The segment and its parts, so much later."""
    if not ticks or segment.start is None or segment.end is None:
        return segment
    parts = tuple(shifted(part, ticks) for part in segment.parts)
    return replace(segment, start=segment.start + ticks, end=segment.end + ticks, parts=parts)


def _loudness(statics: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    statics = statics[:, : front_end.static_dimension]
    if front_end.c0 or front_end.energy:
        level = statics[:, -1]
    elif front_end.kind in FILTER_KINDS:
        level = statics.sum(axis=1)
    else:  # Without a measure of loudness, pauses are where the spectrum stays the same.
        level = np.abs(statics - np.roll(statics, 4, axis=0)).sum(axis=1)
    return np.where(statics.any(axis=1), level, level.min())


def _cuts(loudness: np.ndarray, shift: float) -> list[int]:
    """Frames, from 0 to the end: each is the middle of the quietest stretch within reach of the last."""
    shortest, longest, pause = (max(round(seconds / shift), 1) for seconds in (_SHORTEST, _LONGEST, _PAUSE))
    smooth, cuts = np.convolve(loudness, np.ones(pause), "same"), [0]
    while len(smooth) - cuts[-1] > longest:
        first = cuts[-1] + shortest
        cuts.append(first + int(smooth[first : min(cuts[-1] + longest, len(smooth) - shortest)].argmin()))
    return [*cuts, len(smooth)]


def _concatenated(name: str, by_offset: dict[int, Lattice]) -> Lattice:
    """Each lattice's end is the next one's start."""
    lattices = list(by_offset.values())
    nodes = np.cumsum([0, *(lattice.node_count - 1 for lattice in lattices)])
    words = np.cumsum([1, *(len(lattice.words) for lattice in lattices)])
    times = np.zeros(nodes[-1] + 1, np.int64)
    for first, (offset, lattice) in zip(nodes, by_offset.items(), strict=False):
        times[first : first + lattice.node_count] = lattice.times + offset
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
