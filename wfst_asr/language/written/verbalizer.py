"""The readings of a written token, such as "eighteen thirty nine" for `1839`, from a transducer.

Importing this module builds nothing. The English transducers are built when tokens first need them.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pynini

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.normalize import nfc, normalize
from wfst_asr.fst import files as fst_files
from wfst_asr.fst.acceptors import is_cyclic, select_arcs
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.lexicon.lexicon import is_markup
from wfst_asr.language.written import abbreviations

MAX_READINGS = 12
MAX_TOKEN_LENGTH = 100
_BEAM = 5.0
"""A reading that costs this much more than the best is dropped."""

AMOUNT = r"((?:\$|€|£|¥|₹)\d[\d.,]*) +((?i:thousand|[mb]illion|trillion)\b)"
"""Money that is written as two tokens, but whose currency is spoken after both."""

_OPENING, _CLOSING = "\"'“‘„«([¿¡*_", "\"'”»)],;:!?….*_"
_LEVELS = (
    re.compile(r"([-\u2010-\u2015/_()\[\]…;!?]+|(?<!\d)[,:]|[,:](?!\d))"),
    re.compile(r"(\d+|[^\W\d_]+(?:'[^\W\d_]+)*|.)"),
)
"""A token that can't be read whole is cut at its punctuation, and then into digits, letters and signs."""

_NUMBER_OR_SIGN = re.compile(r"[0-9&@+#§×=%°¢$€£½¼¾⅓⅔]")
_ISO_DATE = re.compile(r"\b([12]\d{3})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])\b")
_ABBREVIATED = {*abbreviations.ABBREVIATIONS, *abbreviations.UNITS, *abbreviations.ROMAN_NUMERALS}
_ABBREVIATED |= {f"{word}." for word in (*abbreviations.DOTTED, *abbreviations.WORDS_WITH_DOTS)}
_BETWEEN_NUMBERS = {
    "-": {"to": 0.0, "": 0.5},
    "–": {"to": 0.0, "": 1.0},
    ".": {"point": 0.0, "dot": 0.3},
    ":": {"": 0.0, "to": 0.5},
    "/": {"": 0.0, "slash": 1.0},
    "x": {"by": 0.0, "times": 0.5, "x": 1.0},
}

_DIGIT_NAMES = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_COMMONEST = frozenset(
    re.findall(
        r"\w+",
        """the of and to in is was that it for on with at by from he she they we you his her their my your
        this are were be have has had not but or what which when there would will can all about up out one
        two please call set turn go get room street minutes hours years people""",
    )
)

_Costs = dict[str, float]
"""Readings, as words with spaces between them, and their costs."""


class Reading(NamedTuple):
    """One way to say a written token."""

    words: tuple[str, ...]
    probability: float
    """Relative to the token's likeliest reading, which has 1."""


class Verbalizer:
    """Expands written tokens into words, with a transducer from UTF-8 text to UTF-8 text.

    That is what pynini's `cross`, `string_map` and `cdrewrite` build by default. The input is one token, and
    the output is words with spaces between them. Weights are negated natural logs of probabilities.
    """

    def __init__(self, transducer: pynini.Fst) -> None:
        fst = ArrayFst.from_pynini(transducer)
        labels = np.append(fst.ilabel, fst.olabel)
        if fst.start < 0 or not ((labels == 0) | ((labels >= 32) & (labels < 256))).all():
            raise InputError(
                "a verbalizer's labels must be the bytes of UTF-8 text, as pynini's are by default"
            )
        if not ((fst.weight > -np.inf).all() and (fst.final > -np.inf).all()):
            raise InputError("a weight of the verbalizer is not a number")
        if is_cyclic(select_arcs(fst, fst.ilabel == 0)):
            raise InputError("the verbalizer has a cycle that reads nothing, so its readings are endless")
        self._transducer = fst.to_pynini().arcsort("ilabel")
        self._known: dict[str, _Costs] = {}

    @staticmethod
    @cache
    def english() -> Verbalizer:
        """The one for English numbers, money, times, dates, units and abbreviations."""
        return _EnglishVerbalizer()

    @classmethod
    def read(cls, path: StrPath) -> Verbalizer:
        """Open a binary OpenFst file, as pynini's `Fst.write` makes it."""
        data = files.read_bytes(path)
        if not data.startswith(fst_files.MAGIC):
            raise InputError("this is not a binary OpenFst file; save the transducer with `Fst.write`", path)
        try:
            return cls(fst_files.parse_binary(data, path)[0].to_pynini())
        except InputError as error:
            raise InputError(error.cause, path) from None

    def readings(self, token: str) -> tuple[Reading, ...]:
        """The ways to say a token, the likeliest first; none if it is an ordinary word or can't be read.

        Punctuation around the token is ignored. A token that the transducer doesn't take whole, such as
        `COVID-19`, is read in parts, and its parts of plain letters stay as they are.
        """
        if len(token) > MAX_TOKEN_LENGTH or not self._may_read(token) or is_markup(token.strip(".,;:!?")):
            return ()
        costs = self._read(nfc(token).replace("’", "'"), level=0)
        best = min(costs.values(), default=0.0)
        return tuple(
            Reading(tuple(text.split()), math.exp(best - cost)) for text, cost in costs.items() if text
        )

    def _may_read(self, token: str) -> bool:
        """A quick test, which passes at least the tokens that have readings."""
        return True

    def _transducers_for(self, text: str) -> list[pynini.Fst]:
        return [self._transducer]

    def _other_readings(self, piece: str, between_numbers: bool) -> _Costs:
        """The readings of a part of a token that the transducer doesn't take."""
        if any(unicodedata.category(character)[0] in "NS" or character in "#%&@" for character in piece):
            return {}
        return {" ".join(normalize(piece)): 0.0}

    def _read(self, token: str, level: int) -> _Costs:
        core, forms = _forms(token)
        if costs := next(filter(None, map(self._transduce, forms)), None):
            return costs
        if level == len(_LEVELS):
            return {}
        pieces = list(filter(None, _LEVELS[level].split(core)))
        if len(pieces) == 1:
            return self._read(core, level + 1)
        parts = [self._read(piece, level + 1) for piece in pieces]
        costs = {"": 0.0} if any(parts) else {}
        for index, (piece, part) in enumerate(zip(pieces, parts, strict=True)):
            between_numbers = 0 < index < len(pieces) - 1 and bool(
                re.search(r"\d", pieces[index - 1]) and re.match(r"\W?\d", pieces[index + 1])
            )
            part = part or self._other_readings(piece, between_numbers)
            costs = _best(
                (f"{a} {b}", first + second) for a, first in costs.items() for b, second in part.items()
            )
        return costs

    def _transduce(self, text: str) -> _Costs:
        if text not in self._known:
            self._known[text] = self._best_paths(text) if self._may_read(text) else {}
        return self._known[text]

    def _best_paths(self, text: str) -> _Costs:
        token, outputs = pynini.accep(pynini.escape(text)), pynini.Fst()
        for transducer in self._transducers_for(text):
            outputs.union(pynini.compose(token, transducer))
        outputs.project("output").rmepsilon()
        if outputs.start() == pynini.NO_STATE_ID:
            return {}
        paths = pynini.shortestpath(outputs, nshortest=MAX_READINGS, unique=True).paths()
        try:
            found = [(words, float(weight)) for _, words, weight in paths.items()]
        except UnicodeDecodeError:
            raise WfstAsrError(f"the verbalizer's reading of {text} is not UTF-8 text") from None
        # A rewrite rule copies the tokens that it has nothing to say about.
        return _best((words, cost) for words, cost in found if words != text)


class _EnglishVerbalizer(Verbalizer):
    def __init__(self) -> None:
        self._known = {}

    def readings(self, token: str) -> tuple[Reading, ...]:
        # A date such as 2020-03-25 is spoken year last, and transducers are poor at reordering.
        return super().readings(_ISO_DATE.sub(r"\2/\3/\1", token))

    def _transducers_for(self, text: str) -> list[pynini.Fst]:
        from wfst_asr.language.written.english import transducers_for  # Its import builds the number names.

        return transducers_for(text)

    def _may_read(self, token: str) -> bool:
        if token.isalpha():
            return token.lower() in _ABBREVIATED
        return bool(_NUMBER_OR_SIGN.search(token)) or not _ABBREVIATED.isdisjoint(_forms(token)[1])

    def _other_readings(self, piece: str, between_numbers: bool) -> _Costs:
        if between_numbers and piece.lower() in _BETWEEN_NUMBERS:
            return _BETWEEN_NUMBERS[piece.lower()]
        if re.fullmatch("[A-Z]{2,4}|(?i:[^aeiouy\\W\\d_]{2,4})", piece) and piece.isascii():
            return {" ".join(piece.lower()): 0.0, piece: 0.5}  # It may be spelled out, as in RX-7.
        return super()._other_readings(piece, between_numbers)


def _forms(token: str) -> tuple[str, list[str]]:
    """A token without the punctuation around it, and the forms in which to offer it to a transducer.

    A final full stop may belong to an abbreviation or end a sentence, so it is tried both ways.
    """
    rest = token.lstrip(_OPENING)
    core = rest.rstrip(_CLOSING + "’")
    endings = (".", "") if rest[len(core) :].startswith(".") else ("",)
    return core, list(dict.fromkeys(text + end for end in endings for text in (core, core.lower()) if core))


def _best(readings: Iterable[tuple[str, float]]) -> _Costs:
    """The cheapest distinct readings, in order."""
    costs: _Costs = {}
    ranked = sorted((cost, " ".join(words.split())) for words, cost in readings)
    for cost, words in ranked:
        if len(costs) < MAX_READINGS and cost <= ranked[0][0] + _BEAM:
            costs.setdefault(words, cost)
    return costs


def join_amounts(tokens: Iterable[str]) -> list[str]:
    """The tokens, with pairs such as `$5` and `million` joined into one, which `readings` can then read."""
    joined: list[str] = []
    for token in tokens:
        if joined and re.search(f"{AMOUNT}\\W*$", f"{joined[-1]} {token}") and token[:1].isalpha():
            joined[-1] += f" {token}"
        else:
            joined.append(token)
    return joined


def readings_in(
    vocabulary: Container[str],
    spell: Callable[[str], Sequence[str]],
    verbalizer: Verbalizer | bool | None,
) -> Callable[[str], list[Reading]]:
    """A function from a token to its readings, in the words that `spell` finds for them in a vocabulary.

    Readings with unknown words are given only where there are no others. Without a verbalizer the readings
    are English, and they may have unknown words only if the vocabulary is English too, as its names for the
    digits show. True forces English, and False gives no readings.
    """

    def knows(words: Sequence[str]) -> bool:
        return all(word in vocabulary for word in words)

    @cache
    def suits_vocabulary() -> bool:
        return bool(verbalizer) or sum(knows(spell(name)) for name in _DIGIT_NAMES) >= 3

    def read(token: str) -> list[Reading]:
        spelled = [
            Reading(tuple(part for word in words for part in spell(word)), probability)
            for words, probability in chosen.readings(token)
        ]
        known = [reading for reading in spelled if knows(reading.words)]
        return known or (spelled if spelled and suits_vocabulary() else [])

    chosen = verbalizer if isinstance(verbalizer, Verbalizer) else Verbalizer.english()
    return (lambda _: []) if verbalizer is False else read


def seems_english(tokens: Sequence[str]) -> bool:
    """Whether a sample of text is English, in which the commonest words make up about half of the tokens."""
    words = [token.lower().strip(_OPENING + _CLOSING) for token in tokens if any(map(str.isalpha, token))]
    return sum(word in _COMMONEST for word in words) > 0.15 * len(words)
