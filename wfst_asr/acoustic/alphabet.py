"""Units that spell words: letters or sub-words. They take the place of a pronouncing dictionary."""

import json
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from math import inf, log
from typing import NamedTuple

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.storage import require
from wfst_asr.base.stored import Stored

MAX_UNITS = 50_000
MAX_LETTERS = 200
"""A longer word is not split into units."""

_BLANKS = ("<blank>", "<blk>", "<ctc>", "<pad>", "[pad]", "<eps>", "", "_", "-", "<s>")
"""What toolkits call the blank, the surest names first."""
_DELIMITERS = ("|", " ", "<space>")
_OPENERS, _CONTINUER = ("▁", "Ġ"), "##"
_SPECIAL = re.compile(r"<.+>|\[.+\]")
_PIECE_COST = 4.0
"""Added to the log of a unit's rank, which stands for its rarity, so that splits into few pieces win."""

Split = tuple[str, ...]


class Roles(NamedTuple):
    """For each unit, its text and where in a word it may stand. One that has no place counts as blank."""

    texts: list[str]
    opens: np.ndarray
    continues: np.ndarray


@dataclass(frozen=True, eq=False)
class Alphabet(Stored):
    """A network's outputs in their order, of which number `blank` is the blank.

    Words are parted by a delimiter such as `|`, by SentencePiece's `▁` on each word's first unit, or by
    WordPiece's `##` on its other units. With none of these, as in Chinese, any unit may start a word.
    """

    units: tuple[str, ...]
    blank: int

    def __post_init__(self) -> None:
        require(len(self.units) <= MAX_UNITS, f"there are more than {MAX_UNITS:,} units")
        require(0 <= self.blank < len(self.units), "the blank is not one of the units")
        require(self.roles.opens.any(), "none of the units can start a word")

    @classmethod
    def of(cls, units: list[str] | tuple[str, ...]) -> Alphabet:
        """The alphabet whose blank is known by its name, such as `<blank>`, `<blk>` or `<pad>`."""
        names = [unit.lower() for unit in units]
        name = next((name for name in _BLANKS if name in names), None)
        require(name is not None, "no unit is the blank: name it <blank>, in the place of its output")
        return cls(tuple(units), names.index(name or ""))

    @cached_property
    def delimiter(self) -> int | None:
        """The unit that stands between words, if there is one."""
        letters_only = not any(unit.startswith(_OPENERS) and unit[1:] for unit in self.units)
        names = (*_DELIMITERS, *_OPENERS) if letters_only else ()
        return next((self.units.index(name) for name in names if name in self.units), None)

    @cached_property
    def roles(self) -> Roles:
        marked = self.delimiter is None and any(unit.startswith(_OPENERS) for unit in self.units)
        hashed = any(unit.startswith(_CONTINUER) and unit[2:] for unit in self.units)
        texts, opens, continues, seen = [], [], [], set()
        for number, unit in enumerate(self.units):
            first, later = marked and unit.startswith(_OPENERS), hashed and unit.startswith(_CONTINUER)
            text = unit[first + 2 * later :]
            is_text = any(letter in "'’-" or unicodedata.category(letter)[0] in "LMN" for letter in text)
            usable = (is_text or unit in _OPENERS) and not _SPECIAL.fullmatch(unit) and unit.split() == [unit]
            usable = usable and number not in (self.blank, self.delimiter) and unit not in seen
            seen.add(unit)
            texts.append(text)
            opens.append(usable and (first if marked else not later))
            continues.append(usable and (later if hashed else not first))
        return Roles(texts, np.array(opens), np.array(continues))

    @cached_property
    def parts_words(self) -> bool:
        """Whether the units show where words start."""
        return self.delimiter is not None or not np.array_equal(self.roles.opens, self.roles.continues)

    def splits(self, word: str, most: int) -> list[Split]:
        """The likeliest ways to write a word in units, in any letter case that they have.

        The first is that of byte-pair encoding, and the others are those with few and common pieces.
        """
        found: list[Split] = []
        forms = (
            word,
            word.lower(),
            word.upper(),
            word.capitalize(),
            unicodedata.normalize("NFD", word.lower()),
        )
        for text in dict.fromkeys(forms) if 0 < len(word) <= MAX_LETTERS else ():
            if self._letters.issuperset(text):
                ranked = [split for _, split in self._best_splits(text, most, first=True)]
                merged = self._merged(text) if len(ranked) > 1 else None
                found += list(dict.fromkeys([merged, *ranked] if merged else ranked))[:most]
        return found

    @cached_property
    def _pieces(self) -> tuple[dict[str, int], dict[str, int]]:
        """By their text, the units that continue a word and those that open one."""
        texts, opens, continues = self.roles
        later, first = ({texts[n]: n for n in np.flatnonzero(role).tolist()} for role in (continues, opens))
        return later, first

    @cached_property
    def _letters(self) -> set[str]:
        return {letter for pieces in self._pieces for text in pieces for letter in text}

    @cached_property
    def _endings(self) -> dict[tuple[str, int], list[tuple[float, Split]]]:
        """The splits of words' endings, which many words share."""
        return {}

    def _best_splits(self, text: str, most: int, *, first: bool = False) -> list[tuple[float, Split]]:
        if not text:
            return [(0.0, ())]
        if not first and (text, most) in self._endings:
            return self._endings[text, most]
        pieces, found = self._pieces[first], []
        for length in range(not first, len(text) + 1):
            if (number := pieces.get(text[:length])) is not None:
                cost, unit = _PIECE_COST + log(number + 1), self.units[number]
                found += [
                    (cost + rest, (unit, *split)) for rest, split in self._best_splits(text[length:], most)
                ]
        found = nsmallest(most, found)
        return found if first else self._endings.setdefault((text, most), found)

    def _merged(self, text: str) -> Split | None:
        """Byte-pair encoding: join the neighbours that make the earliest unit, until none make one."""
        later, first = self._pieces
        parts = ["", *text] if "" in first else list(text)
        while len(parts) > 1:
            rank, place = min(
                ((later if n else first).get(parts[n] + parts[n + 1], inf), n) for n in range(len(parts) - 1)
            )
            if rank == inf:
                break
            parts[place : place + 2] = [parts[place] + parts[place + 1]]
        numbers = [(later if n else first).get(part, -1) for n, part in enumerate(parts)]
        return tuple(self.units[number] for number in numbers) if min(numbers) >= 0 else None


def read_units(path: StrPath) -> Alphabet:
    """A network's units: one on each line, `unit number` lines as in k2's tokens.txt, or JSON."""
    text = files.read_text(path)
    try:
        listed = json.loads(text) if files.plain_name(path).suffix.lower() == ".json" else _listed(text)
        if isinstance(listed, dict):  # k2 adds its disambiguation symbols, which are no outputs.
            listed = {unit: number for unit, number in listed.items() if not re.fullmatch(r"#\d+", unit)}
            in_order = sorted(listed.values()) == list(range(len(listed)))
            require(in_order, "the units' numbers must run from 0 without gaps")
            listed = sorted(listed, key=listed.__getitem__)
        are_names = isinstance(listed, list) and listed and all(isinstance(unit, str) for unit in listed)
        require(are_names, "expected a list of units")
        return Alphabet.of(listed)
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(str(error), path) from None


def _listed(text: str) -> list[str] | dict[str, int]:
    """A line with only a space is the delimiter between words, unless other units part them."""
    rows = [line.split() for line in text.splitlines() if line]
    filled = [row for row in rows if row]
    if all(row[-1].isdecimal() and len(row) <= 2 for row in filled):
        return {"".join(row[:-1]) or " ": int(row[-1]) for row in filled}
    require(all(len(row) == 1 for row in filled), "expected a unit on each line, or a unit and its number")
    parted = any(unit in _DELIMITERS or unit.startswith((*_OPENERS, _CONTINUER)) for [unit] in filled)
    return ["".join(row) or " " for row in (filled if parted else rows)]
