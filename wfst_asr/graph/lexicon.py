"""L: from phones to words, with a word-end label after each pronunciation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.base.storage import require, require_indices
from wfst_asr.base.stored import Stored
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcripts.transcript import Segment
from wfst_asr.fst import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, EPSILON, RESERVED
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

END = 2
"""Labels 0 and 1 are epsilon and back-off, as in G. This one stands for a final weight."""
FIRST_WORD_END = 3
"""Word end m has the label FIRST_WORD_END + m. Higher labels are phones, then HMMs, then states."""
PAUSE = 0
"""The word end of a pause."""

_START, _ROOT, _PAUSING, _PAUSED, _ENDING, _ENDED = range(6)


@dataclass(frozen=True, eq=False)
class WordEnds(Stored):
    """What each word-end label stands for: a pronunciation, with or without a pause to follow.

    They do the work of Kaldi's disambiguation symbols: they tell homophones apart, so that L o G can be
    determinized. Since they also name the word, it can be determinized as an acceptor, which is much faster.
    """

    words: tuple[str, ...]
    """G's word table."""
    word: np.ndarray
    """(word ends,) an index into `words`; 0 for the pause."""
    variant: np.ndarray
    score: np.ndarray
    """(word ends,) the log probability of the pronunciation and of what follows it."""
    outputs: dict[str, str]
    """What results show for the words that aren't shown as themselves."""
    pause: str
    """What they show for a pause."""

    def __post_init__(self) -> None:
        shapes = {self.word.shape, self.variant.shape, self.score.shape}
        require(shapes == {(len(self),)} and np.isfinite(self.score).all(), "the word ends are invalid")
        require_indices(self.word, len(self.words), "the word ends' words")

    def __len__(self) -> int:
        return len(self.word)

    def totals(self, word_ends: np.ndarray | int, scales: Scales) -> np.ndarray:
        """The scaled pronunciation score and word penalty of each of these word ends."""
        return scales.pronunciation * self.score[word_ends] + scales.word_penalty * (
            self.word[word_ends] != EPSILON
        )

    def segments(
        self, ends: np.ndarray, times: list[int], acoustic: np.ndarray, lm: np.ndarray | None, scales: Scales
    ) -> list[Segment]:
        """The words and pauses of a path, as results show them. Each lasts from its time to the next."""
        scores = acoustic + scales.lm * (0.0 if lm is None else lm) + self.totals(ends, scales)
        columns = (
            each.tolist()
            for each in (self.word[ends], scores, acoustic, self.score[ends], self.variant[ends])
        )
        found = []
        for start, end, lm_score, word, score, sound, spoken, variant in zip(
            times, times[1:], [None] * len(ends) if lm is None else lm.tolist(), *columns, strict=False
        ):
            if word == EPSILON:
                found.append(Segment(self.pause, start, end, score, sound, silent=True))
                continue
            shown = self.outputs.get(name := self.words[word], name)
            found.append(
                Segment(shown or name, start, end, score, sound, lm_score, spoken, variant, None, not shown)
            )
        return found


class LexiconFst(NamedTuple):
    """L, what its word ends mean, and each word end's phones."""

    fst: ArrayFst
    word_ends: WordEnds
    phone_offsets: np.ndarray
    phones: np.ndarray
    """Word end m ends the phones `phones[phone_offsets[m]:phone_offsets[m + 1]]`."""

    @property
    def first_phone(self) -> int:
        """The label of phone 0."""
        return FIRST_WORD_END + len(self.word_ends)


class _Ending(NamedTuple):
    phones: tuple[str, ...]
    """The pronunciation's phones, and the short pause if one follows."""
    pauses: bool
    probability: float


def is_silence(entry: Pronunciation, silence: Silence) -> bool:
    """Whether the word is nothing but silence, as `SENT-START [] sil` is."""
    return set(entry.phones) <= {silence.phone, silence.short_pause}


def lexicon_fst(
    lexicon: Lexicon, words: Sequence[str], context: Context, *, edges: bool = True
) -> LexiconFst:
    """L for G's word table. A word's label comes out with its first phone, and back-off passes through.

    G's epsilon arcs must have the label `len(words)`, so that they are taken between words only.
    `edges` adds the pauses at the start and end of an utterance.
    """
    silence = context.silence
    numbers = {phone: number for number, phone in enumerate(context.phones)}
    pause = [] if silence.phone is None else [numbers[silence.phone]]
    phones, lengths = list(pause), [len(pause)]
    rows: list[tuple[int, int, float, bool]] = [(EPSILON, 0, 1.0, False)]
    outputs = {}
    for label in range(len(RESERVED), len(words)):
        for variant, entry in enumerate(lexicon.get(words[label], ()), 1):
            if entry.output is not None or is_silence(entry, silence):
                outputs[entry.word] = entry.output or ""
            for ending in _endings(entry, silence):
                phones += [numbers[phone] for phone in ending.phones]
                lengths.append(len(ending.phones))
                rows.append((label, variant, entry.probability * ending.probability, ending.pauses))
    word, variant_of, probability, pauses = (np.array(column) for column in zip(*rows, strict=True))
    score = np.log(np.maximum(probability, 1e-30)).astype(np.float32)
    word_ends = WordEnds(
        tuple(words), word.astype(np.int32), variant_of.astype(np.int32), score, outputs, silence.phone or ""
    )
    offsets, spelled = np.cumsum([0, *lengths]), np.array(phones, np.int32)
    fst = _paths(word_ends, pauses, offsets, spelled + FIRST_WORD_END + len(word_ends), silence, edges)
    return LexiconFst(fst, word_ends, offsets, spelled)


def _endings(entry: Pronunciation, silence: Silence) -> list[_Ending]:
    """How a pronunciation may end. One that already ends in silence, as HVite's do, is taken at its word."""
    if silence.phone is None or is_silence(entry, silence) or entry.phones[-1] == silence.short_pause:
        return [_Ending(entry.phones, False, 1.0)]
    if entry.phones[-1] == silence.phone:
        return [_Ending(entry.phones[:-1], True, 1.0)]
    chance = entry.pause_probability
    going_on = entry.phones if silence.short_pause is None else (*entry.phones, silence.short_pause)
    return [
        _Ending(entry.phones, True, 1.0 if chance is None else chance),
        _Ending(going_on, False, 1.0 if chance is None else 1 - chance),
    ]


def _paths(
    word_ends: WordEnds,
    pauses: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    silence: Silence,
    edges: bool,
) -> ArrayFst:
    """One path from the root for each pronunciation; its two endings share their phones."""
    lengths = np.diff(offsets)
    end_of = np.repeat(np.arange(len(word_ends)), lengths)
    place = np.arange(len(labels)) - offsets[end_of]
    twin = np.append(False, (np.diff(word_ends.word) == 0) & (np.diff(word_ends.variant) == 0))
    borrowed = twin[end_of] & (place < lengths[end_of - 1])
    own = ~borrowed & (end_of != PAUSE)
    after = _ENDED + np.cumsum(own)  # The state after each phone.
    after[borrowed] = after[(offsets[end_of - 1] + place)[borrowed]]
    before = np.where(place == 0, _ROOT, np.roll(after, 1))
    output = np.where(place == 0, word_ends.word[end_of], EPSILON)
    ended = np.arange(1, len(word_ends))
    arcs = [
        np.column_stack([before, after, labels, output])[own],
        np.column_stack(
            [after[offsets[2:] - 1], np.where(pauses[1:], _PAUSING, _ROOT), FIRST_WORD_END + ended, 0 * ended]
        ),
        np.array([(_ROOT, _ROOT, BACK_OFF, BACK_OFF), (_ROOT, _ROOT, EPSILON, len(word_ends.words))]),
    ]
    start, end = _ROOT, _ROOT
    if silence.phone is not None:
        pause, word_end = labels[0], FIRST_WORD_END + PAUSE
        arcs.append(np.array([(_PAUSING, _PAUSED, pause, EPSILON), (_PAUSED, _ROOT, word_end, EPSILON)]))
        if edges and silence.required_at_ends:
            start, end = _PAUSING, _ENDED
            arcs.append(np.array([(_ROOT, _ENDING, pause, EPSILON), (_ENDING, _ENDED, word_end, EPSILON)]))
        elif edges:
            start = _START
            arcs.append(np.array([(_START, _PAUSED, pause, EPSILON), (_START, _ROOT, EPSILON, EPSILON)]))
    final = np.full(_ENDED + 1 + own.sum(), np.inf)
    final[end] = 0
    table = np.concatenate(arcs)
    return ArrayFst.from_arcs(start, final, *table[np.argsort(table[:, 3], kind="stable")].T)
