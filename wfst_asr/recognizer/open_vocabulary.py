"""Recognition with a model that writes words in letters or sub-words, and so can spell any word."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from math import log
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START, UNKNOWN
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation, is_markup
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.language.written.verbalizer import Verbalizer
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.structure import OPEN_VOCABULARY
from wfst_asr.recognizer.vocabulary import pronounce

UNKNOWN_PROBABILITY = 0.01
"""The least unigram probability of a word that the LM lacks."""

_FEWEST_SPLITS, _MOST_SPLITS, _ALL_SPLITS = 2, 24, 50_000
"""A word's splits into units. A small vocabulary gets many, which a large graph couldn't afford."""


def written_lexicon(
    words: Iterable[str],
    model: AcousticModel,
    own: Lexicon | None = None,
    verbalizer: Verbalizer | None = None,
) -> Lexicon:
    """The words in the model's units, with `<unk>` for any word. Entries of the `own` lexicon go first.

    A token that the units can't spell, such as `101` or `e-mail`, is spelled as it is spoken.
    """
    alphabet, silence, own = model.units, model.hmms.context.silence, own or Lexicon()
    if alphabet is None or silence.phone is None or silence.garbage is None:
        return own
    wanted = [word for word in dict.fromkeys(words) if word not in own]
    most = min(max(_ALL_SPLITS // max(len(wanted), 1), _FEWEST_SPLITS), _MOST_SPLITS)

    def entries(some: Iterable[str], ending: tuple[str, ...] = ()) -> Lexicon:
        plain = (word for word in some if not is_markup(word))
        return Lexicon(Pronunciation(w, split + ending) for w in plain for split in alphabet.splits(w, most))

    written = entries(wanted)
    between = () if alphabet.delimiter is None else (silence.phone,)
    is_english = all(text.isascii() for text in alphabet.roles.texts)
    lacking = [word for word in wanted if word not in written and word != UNKNOWN]
    spoken = pronounce(
        lacking,
        {},
        lambda parts: entries(parts, between),
        pause=silence.phone,
        verbalizer=verbalizer or is_english,
        log_guesses=False,  # A spelling is no guess.
    )
    # Each part of a word is followed by the delimiter, but for the last.
    trimmed = (
        entry._replace(phones=entry.phones[:-1]) if between and len(entry.phones) > 1 else entry
        for entry in spoken.pronunciations()
    )
    unknown = Pronunciation(UNKNOWN, (silence.garbage,))
    return Lexicon([*own.pronunciations(), *written.pronunciations(), *trimmed, unknown])


def opened(lm: NgramModel) -> NgramModel:
    """The LM with a fair chance for `<unk>`, to which most LMs give next to none."""
    if UNKNOWN not in lm:
        from wfst_asr.language.ngram.mixing import add_words

        return add_words(lm, {UNKNOWN: UNKNOWN_PROBABILITY})
    scores, node = lm.tables.score.copy(), 1 + lm.ids[UNKNOWN]
    scores[node] = max(scores[node], log(UNKNOWN_PROBABILITY))
    return replace(lm, tables=lm.tables._replace(score=scores))


def any_words() -> NgramModel:
    """The LM that has no words, and so leaves all to the network."""
    words, none = [SENTENCE_START, SENTENCE_END, UNKNOWN], np.zeros(1)
    return NgramModel.from_nodes(words, np.array([0, 0, 1, 2]), np.zeros(4), np.array([3]), none)


class UnknownWords(NamedTuple):
    """Puts words in the place of `<unk>` in one utterance's results."""

    model: AcousticModel
    scores: Scores
    upper: bool | None
    """Whether the other words are all in upper case or all in lower case; None if they are mixed."""

    @staticmethod
    def case_of(words: Iterable[str]) -> bool | None:
        text = "".join(word for word in words if not is_markup(word))
        return True if text.isupper() else False if text.islower() else None

    def in_transcript(self, transcript: Transcript) -> Transcript:
        segments = list(transcript.segments)
        for place, segment in enumerate(segments):
            if segment.label == UNKNOWN:
                word = next(iter(self._spellings(segment.start or 0, segment.end or 0)))
                segments[place] = replace(segment, label=word or UNKNOWN, silent=not word)
        return replace(transcript, segments=tuple(segments))

    def in_lattice(self, lattice: Lattice, beam: float) -> Lattice:
        """Each link of `<unk>` becomes one for each of its spellings within the beam.

        The cost of spelling moves from its acoustic score to its LM score, so that an LM which knows the
        word can replace it.
        """
        if UNKNOWN not in lattice.words:
            return lattice
        unknown = lattice.word == lattice.words.index(UNKNOWN)
        numbers = {word: number for number, word in enumerate(lattice.words)}
        spellings = cache(self._spellings)
        links = np.flatnonzero(unknown)
        spans = zip(
            lattice.times[lattice.source[links]].tolist(),
            lattice.times[lattice.target[links]].tolist(),
            strict=True,
        )
        rows = [
            (link, numbers.setdefault(word or lattice.words[0], len(numbers)), loss)
            for link, span in zip(links.tolist(), spans, strict=True)
            for word, loss in spellings(*span).items()
            if loss < beam
        ]
        new_links, new_words, losses = map(np.array, zip(*rows, strict=True))
        costs = self._lm_costs(list(numbers), lattice)[new_words]
        kept = np.append(np.flatnonzero(~unknown), new_links)
        return lattice.expand(
            np.arange(lattice.node_count),
            kept,
            lattice.source[kept],
            lattice.target[kept],
            words=list(numbers),
            word=np.append(lattice.word[~unknown], new_words),
            acoustic=np.append(
                lattice.acoustic[~unknown], lattice.acoustic[new_links] - losses + lattice.scales.lm * costs
            ),
            lm=np.append(lattice.lm[~unknown], lattice.lm[new_links] - costs),
        )

    def rescored(self, lattice: Lattice, lm: NgramModel) -> Lattice:
        """With the LM's exact scores. A word that it lacks has that of `<unk>`, less the cost of spelling."""
        lattice = lattice.rescore(lm)
        lacking = np.array(
            [bool(text) and word not in lm for word, text in zip(lattice.words, lattice.text, strict=True)]
        )
        scores = lattice.lm - (self._lm_costs(lattice.words, lattice) * lacking)[lattice.word]
        return lattice.replace(lm=scores, header={**lattice.header, **OPEN_VOCABULARY})

    def _lm_costs(self, words: Sequence[str], lattice: Lattice) -> np.ndarray:
        """The cost of spelling each word, before the LM scale."""
        costs = np.array([self.model.spelling_cost(word) for word in words])
        return costs / lattice.scales.lm if lattice.scales.lm else 0 * costs

    def _spellings(self, start: int, end: int) -> dict[str, float]:
        ticks = self.model.hmms.frame_ticks
        found = self.model.spellings(self.scores, start // ticks, end // ticks)
        words: dict[str, float] = {}
        for word, loss in found.items():
            words.setdefault(
                word if self.upper is None else word.upper() if self.upper else word.lower(), loss
            )
        return words
