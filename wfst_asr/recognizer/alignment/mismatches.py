"""Finding where a transcript and its audio differ.

A search follows the transcript, but it may skip words, and it may put the wildcard between any two. Both
have a high cost, so it does neither without strong evidence. Where it skips a few words and takes about
as much other speech in their place, the words were most likely spoken badly, and they are kept.
"""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wfst_asr.base.units import TICKS_PER_SECOND, Beams, Scales
from wfst_asr.corpus.transcripts.transcript import UNTRANSCRIBED
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.acceptor import EPSILON, WordAcceptor
from wfst_asr.recognizer.alignment.recording import WildcardRecording
from wfst_asr.recognizer.alignment.word_search import Heard, best_words
from wfst_asr.search.beam.decoder import Decoder
from wfst_asr.search.beam.lookahead import StateLoop
from wfst_asr.search.trellis.trellis import NoPathError

SKIP_COST, FURTHER_SKIP_COST = 15.0, 0.1
"""The nats that it costs to skip a word, and each word that follows it."""
OTHER_SPEECH_COST = 20.0
"""The nats that it costs to begin speech that the transcript lacks."""
SHORTEST_OTHER_SPEECH = 0.4
"""In seconds. A shorter sound is taken for a breath or a hesitation."""

_FEW_WORDS, _SHORTEST_WORD, _LONGEST_WORD, _LONGEST_LABEL = 5, 0.08, 0.8, 10.0
"""So many skipped words are kept, if the other speech in their place has so many seconds for each."""
_EDGE_WORDS = 250
"""Only so many words at each end of a stretch are sought. Any others that were spoken would have cut it."""
_BEAM, _MAX_ACTIVE = 100.0, 3000

is_aside = re.compile(r"[A-Z][A-Z\d_.'-]*:|[(*]\w+[)*][.,]?").fullmatch
"""Whether a token, such as `ANN:` or `(laughs)`, may be a transcriber's note. Skipping one costs nothing."""


class Placed(NamedTuple):
    """A word of the transcript, or other speech, and its frames."""

    place: int | None
    """The word's number in the transcript. It is None for other speech."""
    start: int
    end: int


class WordFinder:
    """Finds roughly where the words of a transcript are. `labels` are the words that the wildcard speaks."""

    def __init__(self, compiler: Compiler, labels: Container[str], unit: float) -> None:
        self._compiler, self._labels, self._unit = compiler, labels, unit
        self._loop = StateLoop.of(compiler.model)

    def all_words(
        self, recording: WildcardRecording, words: Sequence[str], first: int, last: int
    ) -> list[Placed]:
        """Every word, for a transcript that is taken to be right."""
        heard = self._search(WordAcceptor.of_sentence(words), recording, first, last)
        if len(heard) < len(words):
            raise NoPathError("no path through the transcript fits the audio")
        return [Placed(place, each.start, each.end) for place, each in enumerate(heard)]

    def spoken_words(
        self, recording: WildcardRecording, words: Sequence[str], first: int, last: int
    ) -> list[Placed]:
        """The words that were spoken, and the other speech between them, in order of time."""
        places = [place for place, word in enumerate(words) if word not in self._labels]
        del places[_EDGE_WORDS : max(len(places) - _EDGE_WORDS, _EDGE_WORDS)]
        sought = [words[place] for place in places]
        heard = self._search(_with_mismatches(sought), recording, first, last)
        said = iter(places_of([each.word for each in heard if each.word != UNTRANSCRIBED], sought))
        placed, others, done = list[Placed](), list[Heard](), 0
        for each in [*heard, None]:
            if each and each.word == UNTRANSCRIBED:
                others.append(each)
                continue
            place = places[next(said)] if each else len(words)
            placed += self._between(words, range(done, place), others, placed[-1].end if placed else first)
            if each:
                placed.append(Placed(place, each.start, each.end))
            others, done = [], place + 1
        return placed

    def _between(
        self, words: Sequence[str], skipped: range, others: list[Heard], frame: int
    ) -> Iterator[Placed]:
        """What to make of the words that the search skipped at a frame, and the other speech that it took."""
        start, end = (others[0].start, others[-1].end) if others else (frame, frame)
        frames = sum(each.end - each.start for each in others)
        seconds = frames * self._compiler.model.frame_ticks / TICKS_PER_SECOND
        plain = [place for place in skipped if words[place] not in self._labels]
        room = _LONGEST_WORD * (len(plain) + 0.5) + _LONGEST_LABEL * (len(plain) < len(skipped))
        if not plain or (len(plain) <= _FEW_WORDS and _SHORTEST_WORD * len(plain) <= seconds <= room):
            kept = list(skipped)
        else:  # A label goes with the unspoken words only if it lies among them.
            kept = [place for place in skipped if not plain[0] <= place <= plain[-1]]
        if kept:
            edges = np.linspace(start, end, len(kept) + 1).astype(int).tolist()
            yield from (Placed(place, *span) for place, span in zip(kept, pairwise(edges), strict=True))
        elif seconds >= SHORTEST_OTHER_SPEECH:
            yield Placed(None, start, end)

    def _search(
        self, acceptor: WordAcceptor, recording: WildcardRecording, first: int, last: int
    ) -> list[Heard]:
        graph = self._compiler.graph(acceptor, optimize=False)
        decoder = Decoder(graph, self._compiler.model, Scales(lm=self._unit), self._loop)
        beams = Beams(_BEAM * self._unit, max_active=_MAX_ACTIVE, look_ahead=0.0)
        return best_words(decoder, beams, recording.blocks(first, last, floored=True), first)


def _with_mismatches(words: Sequence[str]) -> WordAcceptor:
    """With n words, state i has passed i of them. So has state n + i, which has just skipped one."""
    sentence, count = WordAcceptor.of_sentence([*words, UNTRANSCRIBED]), len(words)
    labels, other = sentence.fst.ilabel[:-1], sentence.fst.ilabel[-1]
    before, after = np.arange(count), np.arange(1, count + 1)
    asides = np.flatnonzero([bool(is_aside(word)) for word in words])
    arcs = [
        (before, after, labels, 0.0),
        (np.arange(count + 1), np.arange(count + 1), other, OTHER_SPEECH_COST),
        (asides, asides + 1, EPSILON, 0.0),
        (before, count + after, EPSILON, SKIP_COST),
        (count + before[1:], count + after[1:], EPSILON, FURTHER_SKIP_COST),
        (count + after, after, EPSILON, 0.0),
    ]
    source, target, label, weight = map(
        np.concatenate, zip(*(np.broadcast_arrays(*row) for row in arcs), strict=True)
    )
    final = np.where(np.arange(2 * count + 1) == count, 0, np.inf)
    return WordAcceptor(ArrayFst.from_arcs(0, final, source, target, label, weight=weight), sentence.words)


def places_of(some: Sequence[str], words: Sequence[str]) -> list[int]:
    """Where a subsequence lies among the words. Of several answers, this is one with the fewest gaps."""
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
