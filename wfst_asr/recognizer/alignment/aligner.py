"""Alignment of one recording of any length, to a transcript that may be wrong in places.

A long recording is first cut into stretches at its anchors. Each stretch is aligned to its words as usual,
and each word is compared with the wildcard over the same frames, which gives its confidence. Only if the
wildcard fits much better somewhere is the stretch searched for mismatches, and then aligned again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.parallel import parallel_map
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.transcripts.transcript import UNSPOKEN, UNTRANSCRIBED, Segment, Transcript, ticks
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.recognizer.alignment.anchors import find_cuts
from wfst_asr.recognizer.alignment.boundaries import Refiner, Timed, viterbi
from wfst_asr.recognizer.alignment.mismatches import Placed, WordFinder, is_aside
from wfst_asr.recognizer.alignment.recording import Recording, WildcardRecording
from wfst_asr.recognizer.alignment.wildcard import WILDCARD, WildcardScorer, with_wildcard
from wfst_asr.recognizer.recognizer import Result
from wfst_asr.recognizer.recordings import Piece
from wfst_asr.search.trellis.trellis import NoPathError

BEAM = 40.0
"""In nats. It is wider than in training, where a lost path now and then does no harm."""
DOUBT, SOFTNESS = 6.0, 3.0
"""A word's confidence is 0.5 where the wildcard fits its frames better by `DOUBT` nats. The odds change by a
factor of e for every `SOFTNESS` nats."""
SUSPICION = 6.0
"""A stretch is searched for mismatches if the wildcard fits some run of it better by so many nats."""

_HEARD_LABEL = ticks(0.1)
"""A label that gets less time stands for no sound."""
_LONGEST_RUN, _LONGEST_PART, _MOST_WORDS = 61.0, 10.0, 500
"""What is aligned at once: its seconds, those of a pause or label within it, and its words."""
_STRETCHES_A_TASK = 6
"""Neighbouring stretches share pieces, which a worker then scores only once."""


class Frames(NamedTuple):
    """A recording as the model scores it, and as the model of the finer boundaries does, if there is one."""

    main: WildcardRecording
    fine: Recording | None


class Aligner:
    """Aligns transcripts that are made of these words. See `align` for the options."""

    def __init__(
        self,
        model: AcousticModel,
        lexicon: Lexicon,
        words: Sequence[str],
        *,
        aligning_model: Model | None,
        beam: float | None,
        force: bool,
    ) -> None:
        silence, unit = model.hmms.context.silence, model.defaults.unit
        self.model, self.beam, self.force = model, beam or BEAM * unit, force or silence.phone is None
        # A garbage model may be broad enough to swallow its neighbours, so the wildcard takes its place.
        known = [word for word in words if any(e.phones != (silence.garbage,) for e in lexicon.get(word, ()))]
        self.labels = frozenset(words).difference(known) | {UNTRANSCRIBED}
        """The words that the wildcard speaks."""
        spoken = lexicon.subset(known)
        wild = Lexicon(
            Pronunciation(word, (WILDCARD,), output=lexicon[word][0].output if word in lexicon else None)
            for word in sorted(self.labels)
        )
        self.compiler = Compiler(with_wildcard(model.hmms), spoken | wild)
        self._scorer, self._finder = WildcardScorer(model), WordFinder(self.compiler, self.labels, unit)
        self._refiner = aligning_model and Refiner(
            aligning_model, Compiler(aligning_model, spoken), beam or BEAM * aligning_model.defaults.unit
        )

    def align(
        self,
        words: Sequence[str],
        pieces: Sequence[Piece],
        features: Sequence[FeatureSet],
        model: AcousticModel,
    ) -> tuple[Segment, ...]:
        """The words with their phones and states. Unspoken words and other speech are flagged segments.

        `features` are those of the model and of the aligning model, and `model` is adapted to the speaker.
        """
        recording = WildcardRecording(pieces, features[0], model, self._scorer)
        fine = Recording(pieces, features[1], self._refiner.model) if self._refiner else None
        frames = Frames(recording, fine)
        is_long = words and (len(recording.starts) > 2 or len(words) > _MOST_WORDS)
        cuts = find_cuts(recording, words, self.compiler, self.model.defaults) if is_long else []
        stretches = list(pairwise([(0, 0), *cuts, (recording.starts[-1], len(words))]))

        def work(number: int) -> list[Segment]:
            return [
                segment
                for (first, begun), (last, done) in stretches[number : number + _STRETCHES_A_TASK]
                for segment in self._stretch(frames, words[begun:done], first, last)
            ]

        tasks = range(0, len(stretches), _STRETCHES_A_TASK)
        done = parallel_map(work, tasks, progress="aligning" if cuts else None, processes=True)
        return recording.timeline.restore(Result(Transcript("", tuple(chain(*done))))).transcript.segments

    def _stretch(self, frames: Frames, words: Sequence[str], first: int, last: int) -> list[Segment]:
        if last - first <= self.model.hmms.frames_in(_LONGEST_RUN) and len(words) <= _MOST_WORDS:
            try:
                timed, suspicion = self._judged(frames.main, words, first, last, self.beam)
                if self.force or (suspicion < SUSPICION and not any(map(is_aside, words))):
                    return [each.segment for each in self._refined(frames, timed)]
            except NoPathError:
                if self.force:
                    raise
        find = self._finder.all_words if self.force else self._finder.spoken_words
        placed = find(frames.main, words, first, last)
        timed = [each for run in self._runs(placed, first, last) for each in self._run(frames, words, *run)]
        said = [each.place for each in placed if each.place is not None]
        return list(with_unspoken(timed, words, said, first * self.model.hmms.frame_ticks))

    def _runs(self, placed: list[Placed], first: int, last: int) -> Iterator[tuple[list[Placed], int, int]]:
        """Groups that are aligned at once, with their frames. Other speech and a long label stand alone."""
        longest, reach = (self.model.hmms.frames_in(seconds) for seconds in (_LONGEST_RUN, _LONGEST_PART))

        def is_alone(each: Placed) -> bool:
            return each.place is None or each.end - each.start > reach

        run: list[Placed] = []
        for each, following in pairwise([*placed, Placed(None, last, last)]):
            run.append(each)
            pause = following.start - each.end
            if is_alone(each):
                yield run, each.start, each.end
                run, first = [], each.end
            elif is_alone(following) or pause > reach or following.end - run[0].start > longest:
                end = following.start if is_alone(following) else each.end + pause // 2
                yield run, max(first, run[0].start - reach), min(end, each.end + reach)
                run, first = [], end

    def _run(
        self, frames: Frames, words: Sequence[str], run: list[Placed], first: int, last: int
    ) -> list[Timed]:
        """Words that can't be aligned to their phones keep the times that the search gave them."""
        own = [words[each.place] for each in run if each.place is not None]
        if own and run[0].end - run[0].start <= self.model.hmms.frames_in(_LONGEST_PART):
            try:  # The beam is wider, since it may have lost these words the first time.
                return self._refined(frames, self._judged(frames.main, own, first, last, 4 * self.beam)[0])
            except NoPathError:
                pass
        period, timed = self.model.hmms.frame_ticks, []
        for place, start, end in run:
            if place is None:
                other = Segment(
                    UNTRANSCRIBED, start * period, end * period, silent=True, flag="untranscribed"
                )
                timed.append(Timed(None, other))
            else:
                word = Segment(words[place], start * period, end * period, confidence=0.0, flag="doubtful")
                timed.append(Timed(word.label, word))
        return timed

    def _judged(
        self, recording: WildcardRecording, words: Sequence[str], first: int, last: int, beam: float
    ) -> tuple[list[Timed], float]:
        """The alignment with confidences, and the most nats by which the wildcard fits a run of it better."""
        wildcard = np.append(0, np.cumsum(recording.wildcard(first, last), dtype=np.float64))
        if self.labels.isdisjoint(words):  # Then Gaussians are scored only for the states in reach.
            hmms, scores = self.model.hmms, recording.scores(first, last)
        else:
            hmms, scores = self.compiler.model, Scores.given(np.vstack(list(recording.blocks(first, last))))
        timed = viterbi(self.compiler, hmms, words, scores, beam, first)
        edges = [0, *(each.end // hmms.frame_ticks - first for each in timed)]
        own = [each.segment.acoustic or 0.0 for each in timed]
        leads = (np.diff(wildcard[edges]) - own) / self.model.defaults.unit
        confidences = (1 + np.tanh((DOUBT - leads) / SOFTNESS / 2)) / 2
        totals = np.append(0, np.cumsum(leads))
        judged = list(map(self._with_confidence, timed, confidences.round(4).tolist(), strict=True))
        return judged, float((totals - np.minimum.accumulate(totals)).max())

    def _with_confidence(self, timed: Timed, confidence: float) -> Timed:
        segment = timed.segment
        if timed.word in self.labels:  # The wildcard can't tell what a sound is, but only that there is one.
            confidence = 0.5 if timed.end - timed.start >= _HEARD_LABEL else 0.0
            shown = self.model.hmms.context.silence.garbage or WILDCARD
            phones = (
                replace(p, label=shown, model=shown) if p.label == WILDCARD else p for p in segment.parts
            )
            segment = replace(segment, parts=tuple(phones))
        if not segment.silent:
            segment = replace(segment, confidence=confidence, flag="doubtful" if confidence < 0.5 else None)
        return Timed(timed.word, segment)

    def _refined(self, frames: Frames, timed: list[Timed]) -> list[Timed]:
        return self._refiner.refine(frames.fine, timed) if self._refiner and frames.fine else timed


def with_unspoken(
    timed: Sequence[Timed], words: Sequence[str], said: Sequence[int], start: int
) -> Iterator[Segment]:
    """The segments, and right after each word those that follow it in the transcript but were not said."""
    gaps = (words[done + 1 : following] for done, following in pairwise([-1, *said, len(words)]))

    def unspoken(time: int) -> list[Segment]:
        return [
            Segment(UNSPOKEN.format(word), time, time, silent=True, flag="unspoken") for word in next(gaps)
        ]

    yield from unspoken(start)
    for each in timed:
        yield each.segment
        if each.word is not None:
            yield from unspoken(each.end)
