"""Alignment of recordings of any length, to transcripts that may be wrong in places.

A long recording is first decoded with a bigram of its transcript. Where that gives a run of the right words,
both are cut. Each stretch is then searched for mismatches, and its spoken words are aligned as usual.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise

import numpy as np
from rapidfuzz.distance import Indel

from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.transcripts.transcript import UNSPOKEN, UNTRANSCRIBED, Segment, Transcript
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.recognizer.alignment.mismatches import Heard, Listener, untranscribed, without_strays
from wfst_asr.search.trellis.trellis import NoPathError, Trellis
from wfst_asr.statistics.speech import best_alignment

_ANCHOR = 3
"""The right words that a cut needs on each side."""
_STRETCH_FRAMES, _LONGEST_RUN = 1000, 12_000
_NEAR = 50
"""The frames of a pause that are aligned with the words beside it, if it holds other speech."""
_EDGE_WORDS = 150
"""Only so many words after a cut, and before the next, are sought. The others would have given a cut."""


class Recording:
    """Consecutive pieces of a feature set, as one run of frames."""

    def __init__(self, features: FeatureSet, names: Sequence[str], scorer: Scorer) -> None:
        self._features, self._names, self.scorer = features, names, scorer
        self.starts: list[int] = np.cumsum([0, *map(features.frame_count, names)]).tolist()

    def frames(self, first: int, last: int) -> Iterator[np.ndarray]:
        for name, (start, end) in zip(self._names, pairwise(self.starts), strict=True):
            if start < last and first < end:
                frames = self._features.load(name, self.scorer.model.front_end)
                yield frames[max(first - start, 0) : last - start]

    def scores(self, first: int, last: int) -> Iterator[Scores]:
        return map(self.scorer.scores, self.frames(first, last))


class LooseAligner:
    """Aligns with a compiler of the transcripts' words."""

    def __init__(self, compiler: Compiler, beam: float) -> None:
        self.compiler, self.beam, self.listener = compiler, beam, Listener(compiler)

    def align(self, name: str, recording: Recording, words: Sequence[str]) -> Transcript:
        """The words with their phones and states. Mismatches are silent segments, and the `problem`."""
        cuts = self._cuts(recording, words) if len(recording.starts) > 2 and words else []
        stretches = list(pairwise([(0, 0), *cuts, (recording.starts[-1], len(words))]))

        def work(stretch: tuple[tuple[int, int], tuple[int, int]]) -> list[Segment]:
            (first, first_word), (last, last_word) = stretch
            own = words[first_word:last_word]
            if cuts and last - first <= _LONGEST_RUN and len(own) <= 2 * _EDGE_WORDS:
                with suppress(NoPathError):  # Most stretches are right, which is quick to see.
                    return self._forced(recording, own, first, last, check=True)
            return self._stretch(recording, first, last, own)

        done = parallel_map(work, stretches, progress="aligning" if cuts else None, processes=bool(cuts))
        segments = tuple(segment for part in done for segment in part)
        return Transcript(name, segments, _description(segments))

    def _cuts(self, recording: Recording, words: Sequence[str]) -> list[tuple[int, int]]:
        """Frames at which it is sure how many words have been said, and those numbers."""
        decoder = self.listener.spotter(words)

        def spot(span: tuple[int, int]) -> Heard:
            heard = self.listener.listen(decoder, recording.scores(*span))
            return heard._replace(starts=heard.starts + span[0], ends=heard.ends + span[0])

        pieces = list(parallel_map(spot, list(pairwise(recording.starts)), progress="finding the words"))
        starts = np.concatenate([piece.starts for piece in pieces]).tolist()
        ends = np.concatenate([piece.ends for piece in pieces]).tolist()
        cuts = [(0, 0)]
        for run in Indel.opcodes([word for piece in pieces for word in piece.words], list(words)):
            for place in (
                range(run.src_start + _ANCHOR, run.src_end - _ANCHOR + 1) if run.tag == "equal" else ()
            ):
                pause, waited = starts[place] - ends[place - 1], starts[place] - cuts[-1][0]
                # A pause is the best place, unless it is so long that it may hold other speech.
                if pause < 100 and waited > _STRETCH_FRAMES * (1 if pause >= 10 else 2):
                    cuts.append((starts[place] - pause // 2, run.dest_start + place - run.src_start))
        return cuts[1:]

    def _stretch(self, recording: Recording, first: int, last: int, words: Sequence[str]) -> list[Segment]:
        ticks, places = self.compiler.model.frame_ticks, list(range(len(words)))
        del places[_EDGE_WORDS : max(len(words) - _EDGE_WORDS, _EDGE_WORDS)]
        sought = [words[place] for place in places]
        heard = self.listener.listen(self.listener.follower(sought), recording.scores(first, last))
        said = [places[each] for each in _places_of(heard.words, sought)]
        heard, said = without_strays(heard, said)
        segments: list[Segment] = []
        aligned: list[int] = []
        for run, start, end in _runs(heard):
            span = first + start, first + end
            try:
                if run is not None:
                    segments += self._forced(recording, heard.words[run], *span)
                    aligned += said[run]
                    continue
            except NoPathError:  # There is no room for the pauses that the model wants at both ends.
                pass
            segments.append(
                Segment(UNTRANSCRIBED, span[0] * ticks, span[1] * ticks, silent=True, flag="untranscribed")
            )
        return list(_with_unspoken(segments, words, aligned, first * ticks))

    def _forced(
        self, recording: Recording, words: Sequence[str], first: int, last: int, *, check: bool = False
    ) -> list[Segment]:
        model = recording.scorer.model
        scores = recording.scorer.scores(np.concatenate(list(recording.frames(first, last))))
        graph = self.compiler.state_graph(WordAcceptor.of_sentence(words))
        # Words that failed the check but were spoken may have been lost by the beam.
        alignment = best_alignment(Trellis(graph, model, scores, beam=self.beam * (1 if check else 4)))
        if check and self.listener.suspects(alignment, scores):
            raise NoPathError("the words may not be those that were spoken")
        return [segment.shifted(first * model.front_end.frame_ticks) for segment in alignment.segments(model)]


def _runs(heard: Heard) -> Iterator[tuple[slice | None, int, int]]:
    """Runs of words, and None for the speech between them, with their frames."""
    others, count = untranscribed(heard), len(heard.words)
    starts, ends = [*heard.starts.tolist(), len(heard.speech)], [0, *heard.ends.tolist()]
    begun = frame = 0
    for place in range(count + 1):
        if place in others or place == count or starts[place] - frame > _LONGEST_RUN:
            until = others[place][0] if place in others else starts[place]
            if place > begun:
                far = place in others or until - ends[place] > _LONGEST_RUN
                yield slice(begun, place), frame, min(until, ends[place] + _NEAR) if far else until
            begun, frame = place, until
            if place in others:
                yield None, *others[place]
                frame = max(others[place][1], starts[place] - _NEAR)


def _places_of(some: Sequence[str], words: Sequence[str]) -> list[int]:
    """Where a subsequence lies among the words, with the fewest gaps."""
    gaps, rows = np.append(0.0, np.full(len(words), np.inf)), []
    for word in some:  # gaps[i] is the fewest with which the last word so far is word i - 1.
        rows.append(gaps)
        reached = np.minimum(gaps, np.minimum.accumulate(gaps) + 1)[:-1]
        gaps = np.append(np.inf, np.where([word == each for each in words], reached, np.inf))
    places = [len(words)]
    for row in [*rows, gaps][:0:-1]:
        row = row[: places[-1] + 1]
        places.append(int((row + (np.arange(len(row)) < places[-1])).argmin()) - 1)
    return places[:0:-1]


def _with_unspoken(
    segments: Sequence[Segment], words: Sequence[str], said: Sequence[int], time: int
) -> Iterator[Segment]:
    """Each word that isn't among those `said` comes, without duration, right after the last one that is."""
    following, done = iter([*said, len(words)]), 0
    for segment in [None, *segments]:
        if segment is not None:
            yield segment
        if segment is None or segment.variant is not None:
            place, time = next(following), time if segment is None else segment.end or time
            yield from (
                Segment(UNSPOKEN.format(word), time, time, silent=True, flag="unspoken")
                for word in words[done:place]
            )
            done = place + 1


def _description(segments: Sequence[Segment]) -> str | None:
    before, after = UNSPOKEN.split("{}")
    notes = []
    for unspoken, group in groupby(
        segments, lambda segment: segment.silent and segment.label.startswith(before)
    ):
        if unspoken:
            run = list(group)
            words = [segment.label[len(before) : -len(after)] for segment in run]
            text = " ".join(
                words if len(words) <= 12 else [*words[:5], f"({len(words) - 10} more)", *words[-5:]]
            )
            notes.append(f"at {_seconds(run[0].start)} s, not spoken: {text}")
        else:
            spans = (
                (_seconds(s.start), _seconds(s.end)) for s in group if s.silent and s.label == UNTRANSCRIBED
            )
            notes += [
                f"from {start} to {end} s, speech that is not in the transcript" for start, end in spans
            ]
    return "; ".join(notes) or None


def _seconds(ticks: int | None) -> str:
    return f"{(ticks or 0) / TICKS_PER_SECOND:.2f}"
