"""Finding where a transcript and its audio differ.

The search follows the transcript, but may skip words. Its pauses may take any speech, at the score of a
free loop of phones less a margin. Right words fit nearly as well as the loop, and wrong words far worse.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.base.units import Scales
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.compiler import Compiler
from wfst_asr.graph.lexicon import END, FIRST_WORD_END, PAUSE
from wfst_asr.language.acceptor import BACK_OFF, EPSILON, RESERVED, WordAcceptor
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.beam.decoder import Beams, Decoder, Search
from wfst_asr.search.beam.lookahead import StateLoop
from wfst_asr.search.free_loop import FreeLoop

MARGIN = 9.0
"""What a frame of speech costs a pause, beside the free loop. Higher finds fewer mismatches."""
SKIP, FURTHER_SKIP = 200.0, 1.0
"""What it costs to skip a word, and each one after it."""
EVIDENCE = 170.0
"""How much better than silence a pause's frames must fit to count as speech."""

_GARBAGE_MARGIN = 2.0
_SHORTEST_SPEECH, _FEWEST_WORDS = 20, 3
_STRIDE, _WINDOW, _SUSPICIOUS = 4, 5, 15.0
_FOLLOWING_BEAMS = Beams(900.0, max_active=3000, look_ahead=0.0)
_SPOTTING_BEAMS = Beams(160.0, max_active=2000, look_ahead=0.0)
_SPOTTING_SCALES, _BACK_OFF_COST = Scales(lm=10.0), 3.0


class Heard(NamedTuple):
    """The words on a search's best path, and their frames."""

    words: list[str]
    starts: np.ndarray
    ends: np.ndarray
    speech: np.ndarray
    """(frames,) by how much each fits better as speech than as silence, after the margin."""


class Listener:
    """Searches that bear with a wrong transcript, for a model that has a pause."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler, self._model = compiler, compiler.model
        self._loop, silence = StateLoop.of(self._model), self._model.context.silence
        self._quiet = np.flatnonzero(self._model.states_of(silence.phone))
        # A short pause, which lies within a word's times, must not take speech.
        self._pause = np.setdiff1d(self._quiet, np.flatnonzero(self._model.states_of(silence.short_pause)))
        self._pause = self._pause if len(self._pause) else self._quiet
        self._garbage = np.setdiff1d(np.flatnonzero(self._model.states_of(silence.garbage)), self._quiet)

    def suspects(self, alignment: Alignment, scores: Scores) -> bool:
        """A quick test on every few frames: whether the aligned states anywhere lie far behind the best."""
        states = alignment.occupancies(self._model).states[::_STRIDE]
        sample = scores.over(scores.features[::_STRIDE]).matrix()
        scores.over(scores.features)  # Forgets the sample's frames, which share its working memory.
        behind = (sample.max(axis=1) - sample[np.arange(len(states)), states]) * ~np.isin(
            states, self._garbage
        )
        return bool(np.convolve(behind, np.ones(_WINDOW)).max() > _WINDOW * _SUSPICIOUS)

    def follower(self, words: Sequence[str]) -> Decoder:
        """For a search that finds some of the words, in their order."""
        graph = self._compiler.graph(_with_skips(words), optimize=False)
        return Decoder(graph, self._model, Scales(), self._loop)

    def spotter(self, words: Sequence[str]) -> Decoder:
        """For a search of any part of a long recording, which favours the transcript's pairs of words."""
        return Decoder(self._compiler.graph(_pairs(words)), self._model, _SPOTTING_SCALES, self._loop)

    def listen(self, decoder: Decoder, parts: Iterable[Scores]) -> Heard:
        """Search consecutive stretches of frames as one."""
        beams = _SPOTTING_BEAMS if decoder.scales == _SPOTTING_SCALES else _FOLLOWING_BEAMS
        search, free, speech = Search(decoder, beams), FreeLoop(self._loop, Model.defaults.unit), []
        for scores in parts:
            for first in range(0, scores.frame_count, WIDTH):
                block = scores.matrix(first, first + WIDTH)
                gains = free.feed(block)[:, None]
                speech.append(gains[:, 0] - MARGIN - block[:, self._quiet].max(axis=1))
                block[:, self._pause] = np.maximum(block[:, self._pause], gains - MARGIN)
                block[:, self._garbage] = np.maximum(block[:, self._garbage], gains - _GARBAGE_MARGIN)
                search.feed(block)
        search.finish()
        links, table = search.best_path(), decoder.graph.labels.word_ends
        spoken = np.flatnonzero((links.label != END) & (links.label != FIRST_WORD_END + PAUSE))
        words = [table.words[word] for word in table.word[links.label[spoken] - FIRST_WORD_END]]
        return Heard(words, links.frames[spoken], links.frames[spoken + 1], np.concatenate(speech))


def untranscribed(heard: Heard) -> dict[int, tuple[int, int]]:
    """The first and last frame of the speech in each pause that has any, by the number of words before it."""
    found = {}
    pauses = zip([0, *heard.ends.tolist()], [*heard.starts.tolist(), len(heard.speech)], strict=True)
    for place, (first, last) in enumerate(pauses):
        evidence = np.cumsum(np.maximum(heard.speech[first:last], 0))
        if len(evidence) and evidence[-1] > EVIDENCE:
            edge = EVIDENCE / 10  # A click before or after is no part of it.
            start, end = np.searchsorted(evidence, [edge, evidence[-1] - edge]).tolist()
            if end - start >= _SHORTEST_SPEECH:
                found[place] = first + start, first + end + 1
    return found


def without_strays(heard: Heard, places: Sequence[int]) -> tuple[Heard, list[int]]:
    """Give up the few words that lie between mismatches, with other speech beside them.

    Some short word fits nearly anywhere, so their times can't be trusted. `places` are in the transcript.
    """
    others = untranscribed(heard)
    skips = np.flatnonzero(np.diff([-1, *places]) > 1).tolist()
    kept, speech = np.ones(len(places), bool), heard.speech.copy()
    for first, last in pairwise(sorted({*others, *skips})):
        if last - first < _FEWEST_WORDS and (first in others or last in others):
            kept[first:last] = False
            speech[heard.starts[first] : heard.ends[last - 1]] = MARGIN
    heard = Heard(list(compress(heard.words, kept)), heard.starts[kept], heard.ends[kept], speech)
    return heard, list(compress(places, kept))


def _with_skips(words: Sequence[str]) -> WordAcceptor:
    """State i has had i words. State n + i has too, and has just skipped one."""
    sentence, count = WordAcceptor.of_sentence(words), len(words)
    place, labels, none = np.arange(count), sentence.fst.ilabel, np.full(count, EPSILON)
    skipped = count + 1 + place
    final = np.full(2 * count + 1, np.inf)
    final[[count, -1]] = 0
    arcs = [
        (place, place + 1, labels, np.zeros(count)),
        (place, skipped, none, np.full(count, SKIP)),
        (skipped[:-1], skipped[1:], none[1:], np.full(count, FURTHER_SKIP)[1:]),
        (skipped[:-1], place[1:] + 1, labels[1:], np.zeros(count)[1:]),
    ]
    source, target, label, weight = map(np.concatenate, zip(*arcs, strict=True))
    return WordAcceptor(ArrayFst.from_arcs(0, final, source, target, label, weight=weight), sentence.words)


def _pairs(words: Sequence[str]) -> WordAcceptor:
    """A bigram of the words. State 0 has no history, and each other is a word's label."""
    sentence = WordAcceptor.of_sentence(words)
    labels = sentence.fst.ilabel.tolist()
    counts = Counter(labels)
    arcs = [(0, word, word, np.log(len(labels) / count)) for word, count in counts.items()]
    arcs += [(word, 0, BACK_OFF, _BACK_OFF_COST) for word in counts]
    arcs += [(a, b, b, np.log(counts[a] / count)) for (a, b), count in Counter(pairwise(labels)).items()]
    source, target, label, weight = map(np.array, zip(*arcs, strict=True))
    final = np.zeros(len(RESERVED) + len(counts))
    return WordAcceptor(ArrayFst.from_arcs(0, final, source, target, label, weight=weight), sentence.words)
