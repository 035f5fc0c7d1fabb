"""Viterbi alignment of words that are known to be spoken, and finer boundaries from a second model."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.scores import Scores
from wfst_asr.corpus.transcripts.transcript import Segment, ticks
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.recognizer.alignment.recording import Recording
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.trellis.trellis import NoPathError, Trellis

_MIDDLE_SHIFT, _EDGE_SHIFT = ticks(0.1), ticks(0.4)
"""How far the second model may move a word's middle beyond the word, and how far its start or end."""


class Timed(NamedTuple):
    """A segment, and the word of the transcript that it stands for. A pause has no word."""

    word: str | None
    segment: Segment

    @property
    def start(self) -> int:
        return self.segment.start or 0

    @property
    def end(self) -> int:
        return self.segment.end or 0


def viterbi(
    compiler: Compiler, hmms: HmmSet, words: Sequence[str], scores: Scores, beam: float, first: int
) -> list[Timed]:
    """The words and pauses, for scores of the states of `hmms` that begin at the frame `first`."""
    graph = compiler.state_graph(WordAcceptor.of_sentence(words))
    path = Trellis(graph, hmms, scores, beam=beam).viterbi()
    segments, source = Alignment.of(graph, path, scores.frame_count).segments(compiler.model), iter(words)
    return [
        Timed(None if each.variant is None else next(source), each.shifted(first * hmms.frame_ticks))
        for each in segments
    ]


class Refiner(NamedTuple):
    """Aligns words again with a model that has shorter frames, but is less robust than the first."""

    model: Model
    compiler: Compiler
    beam: float

    def refine(self, recording: Recording, coarse: Iterable[Timed]) -> list[Timed]:
        """The words keep their confidences. Labels, which this model can't pronounce, keep their times."""
        runs = groupby(coarse, lambda each: each.word is None or each.word in self.compiler.lexicon)
        return [each for known, run in runs for each in (self._run(recording, list(run)) if known else run)]

    def _run(self, recording: Recording, coarse: list[Timed]) -> list[Timed]:
        """If a word strays from where the first model heard it, each half of the run is tried alone."""
        hmms, old = self.model, [each for each in coarse if each.word]
        first, last = coarse[0].start // hmms.frame_ticks, coarse[-1].end // hmms.frame_ticks
        with suppress(NoPathError):
            words = [each.word or "" for each in old]
            fine = viterbi(self.compiler, hmms, words, recording.scores(first, last), self.beam, first)
            if all(map(_is_near, (each for each in fine if each.word), old, strict=False)):
                judged = iter(old)
                return [_judged_like(each, next(judged).segment) if each.word else each for each in fine]
        if len(old) < 2:
            return coarse
        return [each for half in _halves(coarse) for each in self._run(recording, half)]


def _is_near(new: Timed, old: Timed) -> bool:
    is_within = old.start - _MIDDLE_SHIFT <= (new.start + new.end) / 2 <= old.end + _MIDDLE_SHIFT
    return is_within and max(abs(new.start - old.start), abs(new.end - old.end)) <= _EDGE_SHIFT


def _judged_like(new: Timed, old: Segment) -> Timed:
    return Timed(new.word, replace(new.segment, confidence=old.confidence, flag=old.flag))


def _halves(run: list[Timed]) -> tuple[list[Timed], list[Timed]]:
    """The run is cut in its longest pause, where no boundary depends on the cut, or else in the middle."""
    words = [place for place, each in enumerate(run) if each.word]
    pauses = [place for place in range(words[0], words[-1]) if not run[place].word]
    if not pauses:
        return run[: words[len(words) // 2]], run[words[len(words) // 2] :]
    place = max(pauses, key=lambda place: run[place].end - run[place].start)
    pause, middle = run[place], (run[place].start + run[place].end) // 2
    label = pause.segment.label
    before, after = (
        Timed(None, Segment(label, *span, silent=True))
        for span in ((pause.start, middle), (middle, pause.end))
    )
    return [*run[:place], before], [after, *run[place + 1 :]]
