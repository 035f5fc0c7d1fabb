"""L: from phones to words, with a mark after each pronunciation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.base.storage import Tree, require, require_indices
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcripts.transcript import Segment
from wfst_asr.fst import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, EPSILON, RESERVED
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

END = 2
"""Labels 0 and 1 are epsilon and back-off, as in G. This one stands for a final weight."""
FIRST_MARK = 3
"""Mark m has the label FIRST_MARK + m. Labels after the marks are phones, then HMMs, then states."""
PAUSE = 0
"""The mark of a pause."""

_START, _ROOT, _PAUSING, _PAUSED, _ENDING, _ENDED = range(6)


@dataclass(frozen=True, eq=False)
class Marks:
    """What each word-end mark stands for: a pronunciation, with or without a pause to follow.

    Marks tell homophones apart, so that L o G can be determinized. They also name the word, so
    that it can be determinized as an acceptor, which is much faster.
    """

    words: tuple[str, ...]
    """G's word table."""
    word: np.ndarray
    """(marks,) an index into `words`; 0 for the pause."""
    variant: np.ndarray
    score: np.ndarray
    """(marks,) the log probability of the pronunciation and of what follows it."""
    outputs: dict[str, str]
    """What results show for the words that aren't shown as themselves."""
    pause: str
    """What they show for a pause."""

    def __len__(self) -> int:
        return len(self.word)

    def totals(self, marks: np.ndarray | int, scales: Scales) -> np.ndarray:
        """The scaled pronunciation score and word penalty of each of these marks."""
        return scales.pronunciation * self.score[marks] + scales.word_penalty * (self.word[marks] != EPSILON)

    def segment(
        self, mark: int, start: int | None, end: int | None, acoustic: float, lm: float | None, scales: Scales
    ) -> Segment:
        """The word or pause that a mark ends, as results show it."""
        score = acoustic + scales.lm * (lm or 0.0) + float(self.totals(mark, scales))
        if mark == PAUSE:
            return Segment(self.pause, start, end, score, acoustic, silent=True)
        word = self.words[self.word[mark]]
        shown = self.outputs.get(word, word)
        spoken = float(self.score[mark]), int(self.variant[mark])
        return Segment(shown or word, start, end, score, acoustic, lm, *spoken, silent=not shown)

    def to_tree(self) -> Tree:
        return dict(vars(self))

    @classmethod
    def from_tree(cls, tree: Tree) -> "Marks":
        parts: Tree = {"words": tuple(tree["words"])}
        marks = cls(**tree | parts)
        require({marks.word.shape, marks.variant.shape, marks.score.shape} == {(len(marks),)}, "marks differ")
        require_indices(marks.word, len(marks.words), "the marks' words")
        texts = {*map(type, marks.words), *map(type, marks.outputs.values()), type(marks.pause)}
        require(texts == {str} and np.isfinite(marks.score).all(), "the marks' words or scores are invalid")
        return marks


class LexiconFst(NamedTuple):
    """L, what its marks mean, and each mark's phones."""

    fst: ArrayFst
    marks: Marks
    phone_offsets: np.ndarray
    phones: np.ndarray
    """Mark m ends the phones `phones[phone_offsets[m]:phone_offsets[m + 1]]`."""

    @property
    def first_phone(self) -> int:
        """The label of phone 0."""
        return FIRST_MARK + len(self.marks)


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
    marks = Marks(
        tuple(words), word.astype(np.int32), variant_of.astype(np.int32), score, outputs, silence.phone or ""
    )
    offsets, spelled = np.cumsum([0, *lengths]), np.array(phones, np.int32)
    fst = _paths(marks, pauses, offsets, spelled + FIRST_MARK + len(marks), silence, edges)
    return LexiconFst(fst, marks, offsets, spelled)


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
    marks: Marks, pauses: np.ndarray, offsets: np.ndarray, labels: np.ndarray, silence: Silence, edges: bool
) -> ArrayFst:
    """One path from the root for each pronunciation; its two endings share their phones."""
    lengths = np.diff(offsets)
    mark_of = np.repeat(np.arange(len(marks)), lengths)
    place = np.arange(len(labels)) - offsets[mark_of]
    twin = np.append(False, (np.diff(marks.word) == 0) & (np.diff(marks.variant) == 0))
    borrowed = twin[mark_of] & (place < lengths[mark_of - 1])
    own = ~borrowed & (mark_of != PAUSE)
    after = _ENDED + np.cumsum(own)  # The state after each phone.
    after[borrowed] = after[(offsets[mark_of - 1] + place)[borrowed]]
    before = np.where(place == 0, _ROOT, np.roll(after, 1))
    output = np.where(place == 0, marks.word[mark_of], EPSILON)
    ended = np.arange(1, len(marks))
    arcs = [
        np.column_stack([before, after, labels, output])[own],
        np.column_stack(
            [after[offsets[2:] - 1], np.where(pauses[1:], _PAUSING, _ROOT), FIRST_MARK + ended, 0 * ended]
        ),
        np.array([(_ROOT, _ROOT, BACK_OFF, BACK_OFF), (_ROOT, _ROOT, EPSILON, len(marks.words))]),
    ]
    start, end = _ROOT, _ROOT
    if silence.phone is not None:
        pause, mark = labels[0], FIRST_MARK + PAUSE
        arcs.append(np.array([(_PAUSING, _PAUSED, pause, EPSILON), (_PAUSED, _ROOT, mark, EPSILON)]))
        if edges and silence.required_at_ends:
            start, end = _PAUSING, _ENDED
            arcs.append(np.array([(_ROOT, _ENDING, pause, EPSILON), (_ENDING, _ENDED, mark, EPSILON)]))
        elif edges:
            start = _START
            arcs.append(np.array([(_START, _PAUSED, pause, EPSILON), (_START, _ROOT, EPSILON, EPSILON)]))
    final = np.full(_ENDED + 1 + own.sum(), np.inf)
    final[end] = 0
    table = np.concatenate(arcs)
    return ArrayFst.from_arcs(start, final, *table[np.argsort(table[:, 3], kind="stable")].T)
