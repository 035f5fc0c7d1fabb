"""Pronunciations for new words, from a joint-sequence model or from their letters."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Annotated, Any

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.storage import require
from wfst_asr.base.stored import Codec, StoredFile
from wfst_asr.base.text.token_table import LINE_END
from wfst_asr.corpus.normalize import nfc
from wfst_asr.fst.arrays import ArrayFst, symbol_table
from wfst_asr.language.acceptor import RESERVED, SENTENCE_END, SENTENCE_START, UNKNOWN
from wfst_asr.language.g2p.graphones import Graphone, align, can_align
from wfst_asr.language.g2p.search import Beam, LetterRanges, search
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation, is_markup
from wfst_asr.language.ngram import packing as ngram_packing
from wfst_asr.language.ngram.estimation import estimate
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.language.ngram.pruning import prune_lm
from wfst_asr.language.ngram.text import Text
from wfst_asr.language.options import G2pOptions

log = logging.getLogger(__name__)

MAX_VARIANTS = 100
MAX_WORD_LETTERS = 1000

_BEAM, _HYPOTHESES = 8.0, 24
_BATCH = 4096
_BREAK = " "
_PAUSES = ("sp", "sil")
_APOSTROPHES = str.maketrans("’‘ʼ", "'''")
_TURKISH_SHARE = 0.1
"""Words are taken for Turkish if they have this many of the letters `ı` and `İ` for each `i` or `I`."""


def _read_graphones(rows: list[Any]) -> tuple[Graphone, ...]:
    return tuple((str(letter), tuple(map(str, phones))) for letter, phones in rows)


@dataclass(frozen=True, eq=False, repr=False)
class G2p(StoredFile):
    """An n-gram model of graphones, each a letter with its phones, read from a word's end to its start."""

    file_format = ("G2P model", 1)

    graphones: Annotated[tuple[Graphone, ...], Codec(tuple, _read_graphones)]
    """Sorted by letter. They are the n-gram model's last words."""
    ngrams: Annotated[NgramModel, Codec(ngram_packing.pack, ngram_packing.unpack)]
    keeps_case: bool = False

    def __post_init__(self) -> None:
        letters, words = [letter for letter, _ in self.graphones], self.ngrams.words
        require(words[:3] == (UNKNOWN, SENTENCE_START, SENTENCE_END), "its special words are out of place")
        require(words[3:] == _names(self.graphones) != (), "graphones are missing")
        # The search has room for the paths of a word only if nothing but the sentence end can close it.
        require(letters == sorted(letters) and _BREAK not in letters, "its letters are out of order")

    @classmethod
    def train(cls, lexicon: Lexicon, *, order: int = G2pOptions.order, size: int | None = None) -> G2p:
        """Learn from a lexicon, and prune to `size` n-grams, which take under 3 bytes each on disk.

        Markup such as `<s>` and `[noise]` is passed over, and so is an `sp` or `sil` after a word.
        Letter case is ignored, unless many words have capitals inside, as transliterations do.
        """
        G2pOptions(order, size)  # This checks them.
        words = [word for word in lexicon if not is_markup(word)]
        keeps_case = 10 * sum(bool(re.search("[a-z][A-Z]", word)) for word in words) > len(words)
        turkish = _is_turkish(words)
        pairs = dict.fromkeys(
            (
                _letters(word, keeps_case, turkish)[::-1],
                entry.phones[-2::-1] if _ends_in_pause(entry) else entry.phones[::-1],
            )
            for word in words
            for entry in lexicon[word]
        )
        entries = [pair for pair in pairs if can_align(*pair)]
        if not entries:
            raise WfstAsrError("the lexicon has no word to learn from")
        if len(entries) < len(pairs):
            log.info("%d pronunciations are empty or too long to learn from", len(pairs) - len(entries))
        graphones, ids = align(entries)
        names = _names(graphones)
        ends = np.cumsum([len(spelling) for spelling, _ in entries])
        ngrams = estimate(Text(names, np.insert(ids.astype(np.int32), ends, LINE_END)), names, order=order)
        if size is not None:
            ngrams = prune_lm(ngrams, size=size)
        forwards = tuple((letter, phones[::-1]) for letter, phones in graphones)
        return cls(forwards, ngram_packing.rounded(ngrams), keeps_case)

    def pronounce(self, words: Iterable[str], *, variants: int = 1) -> Lexicon:
        """Up to `variants` pronunciations of each word, with probabilities relative to its best.

        Accents and punctuation that the model never saw are ignored, and the parts of a hyphenated
        word are then pronounced one by one. A word with unseen digits, or mostly of unseen
        letters, is left out, as is markup such as `<unk>`.
        """
        if not 1 <= variants <= MAX_VARIANTS:
            raise WfstAsrError(f"the number of variants must be from 1 to {MAX_VARIANTS}")
        spelled = [(word, letters) for word in _distinct(words) if (letters := self._spelling(word))]
        batches = [spelled[start : start + _BATCH] for start in range(0, len(spelled), _BATCH)]
        found = parallel_map(partial(self._pronounce, variants=variants), batches, progress="pronouncing")
        return Lexicon(chain.from_iterable(found))

    def to_pynini(self) -> pynini.Fst:
        """A weighted transducer from letters to phones, with symbol tables.

        Letters are decomposed (NFKD), and lower case unless `keeps_case`. Back-off arcs are
        epsilons, so its best path may differ now and then from what `pronounce` finds.
        """
        letters = {letter: label for label, letter in enumerate(dict(self.graphones), 1)}
        used = sorted({phone for _, phones in self.graphones for phone in phones})
        phone_labels = {phone: label for label, phone in enumerate(used, 1)}
        arcs, states = [], 1
        for label, (_, phones) in enumerate(self.graphones, len(RESERVED)):
            outputs = [phone_labels[phone] for phone in phones[::-1]] or [0]
            path = [0, *range(states, states + len(outputs) - 1), 0]
            arcs += [(*ends, 0 if step else label, outputs[step]) for step, ends in enumerate(pairwise(path))]
            states += len(outputs) - 1
        sounds = ArrayFst.from_arcs(0, [0, *[np.inf] * (states - 1)], *np.array(arcs).T).to_pynini()
        joint = self.ngrams.to_acceptor().fst
        letter_of = np.array(
            [0] * len(RESERVED) + [letters[letter] for letter, _ in self.graphones], np.int32
        )
        graphone = np.where(joint.ilabel < len(RESERVED), 0, joint.ilabel)
        spelled = joint._replace(ilabel=letter_of[joint.ilabel], olabel=graphone).to_pynini()
        fst = pynini.reverse(pynini.compose(spelled, sounds.arcsort("ilabel"))).arcsort("ilabel")
        fst.set_input_symbols(symbol_table([RESERVED[0], *letters]))
        return fst.set_output_symbols(symbol_table([RESERVED[0], *used]))

    @cached_property
    def _ranges(self) -> dict[str, tuple[int, int]]:
        """The n-gram model's words for each letter."""
        ranges = {_BREAK: (self.ngrams.end_id, self.ngrams.end_id + 1)}
        for index, (letter, _) in enumerate(self.graphones, self.ngrams.end_id + 1):
            ranges[letter] = (ranges.get(letter, (index,))[0], index + 1)
        return ranges

    @cached_property
    def _knows_turkish(self) -> bool:
        """Whether the dotless `ı` is a common letter of the model, so that `I` is its capital."""
        unigrams = np.exp(self.ngrams.tables.score[self.ngrams.levels[1]])
        dotless, dotted = (unigrams[slice(*self._ranges.get(letter, (0, 0)))].sum() for letter in "ıi")
        return bool(dotless > _TURKISH_SHARE * dotted)

    def _spelling(self, word: str) -> str:
        """The letters to search over, last first and closed by a break; empty if there is no telling."""
        letters = _letters(word, self.keeps_case, self._knows_turkish)
        if unseen := set(letters).difference(self._ranges):
            lost = [letter for letter in letters if letter in unseen and letter.isalnum()]
            if any(map(str.isdigit, lost)) or 2 * len(lost) >= sum(map(str.isalnum, letters)):
                return ""
            if lost:
                log.warning("%s is pronounced without %s, which the G2P model never saw", word, "".join(lost))
            letters = letters.translate(
                {ord(letter): _BREAK if letter in "-‐–_/" else None for letter in unseen}
            )
        if is_markup(word) or len(letters) > MAX_WORD_LETTERS:
            return ""
        return "".join(part + _BREAK for part in letters[::-1].split())

    def _pronounce(self, spelled: Sequence[tuple[str, str]], variants: int) -> list[Pronunciation]:
        entries = []
        # Different graphone strings may give the same phones, so more are sought than asked for.
        for (word, letters), found in zip(spelled, self._search(spelled, 2 * variants - 1), strict=True):
            found = found or next(self._search([(word, letters)], MAX_VARIANTS))  # The best was silent.
            best = max(found.values(), default=0)
            for phones, score in list(found.items())[:variants]:
                entries.append(Pronunciation(word, phones, float(np.exp(score - best))))
        return entries

    def _search(
        self, spelled: Sequence[tuple[str, str]], count: int
    ) -> Iterator[dict[tuple[str, ...], float]]:
        """For each word, the phones of its `count` best graphone strings, best first, with their scores."""
        model, ranges = self.ngrams, self._ranges
        lengths = [len(letters) for _, letters in spelled]
        low, high = np.array([ranges[letter] for _, letters in spelled for letter in letters]).T.copy()
        words = LetterRanges(np.cumsum([0, *lengths]), low, high)
        beam = Beam.empty(max(lengths), _HYPOTHESES + 4 * count, len(model.words))
        paths, scores = np.zeros((count, len(low)), np.int32), np.full((count, len(spelled)), -np.inf)
        width = _BEAM + 2 * np.log(count)
        search(model.tables, model.start_state, model.end_id, words, width, beam, paths, scores)
        sounds = [()] * (model.end_id + 1) + [phones for _, phones in self.graphones]
        rows = paths.tolist()
        for (start, stop), totals in zip(pairwise(words.offsets.tolist()), scores.T.tolist(), strict=True):
            found: dict[tuple[str, ...], float] = {}
            for row, score in zip(rows, totals, strict=True):
                if phones := tuple(phone for index in row[start:stop][::-1] for phone in sounds[index]):
                    found.setdefault(phones, score)
            yield found


def letter_lexicon(words: Iterable[str]) -> Lexicon:
    """A lexicon whose phones are each word's letters and digits, in lower case.

    It serves languages that have no lexicon. Markup such as `<unk>`, and words without letters,
    are left out.
    """
    entries, distinct = [], list(_distinct(words))
    turkish = _is_turkish(distinct)
    for word in distinct:
        letters = nfc(_without_capital_i(word, turkish).lower())
        phones = tuple(letter for letter in letters if unicodedata.category(letter)[0] in "LMN")
        if phones and not is_markup(word):
            entries.append(Pronunciation(word, phones))
    return Lexicon(entries)


def _names(graphones: Sequence[Graphone]) -> tuple[str, ...]:
    """The n-gram model's words for them."""
    return tuple(map(str, range(len(graphones))))


def _distinct(words: Iterable[str]) -> Iterable[str]:
    return dict.fromkeys(words.split() if isinstance(words, str) else words)


def _is_turkish(words: Sequence[str]) -> bool:
    count = nfc("".join(words)).count
    return count("ı") + count("İ") > _TURKISH_SHARE * (count("i") + count("I"))


def _without_capital_i(word: str, turkish: bool) -> str:
    """The word with the capitals lowered that `str.lower` gets wrong: `İ`, and in Turkish `I`."""
    return (nfc(word).replace("I", "ı") if turkish else nfc(word)).replace("İ", "i")


def _letters(word: str, keeps_case: bool, turkish: bool) -> str:
    """A word's letters in decomposed form, so that an accent or a part of a Hangul syllable is a letter."""
    if turkish and not keeps_case:
        word = _without_capital_i(word, turkish)
    letters = unicodedata.normalize("NFKD", word.translate(_APOSTROPHES)).replace(_BREAK, "_")
    return letters if keeps_case else letters.casefold()


def _ends_in_pause(entry: Pronunciation) -> bool:
    return bool(entry.phones) and entry.phones[-1].lower() in _PAUSES
