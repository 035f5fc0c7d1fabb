"""English number names, as transducers from digits to words.

The labels are bytes, and a space follows each word of the output. A weight is a cost: the negated natural log
of how likely a reading is beside the usual one. `english` builds on these to read written tokens, and
`digits` inverts them.
"""

from collections.abc import Iterable
from string import ascii_lowercase, digits

import pynini
from pynini import cross, union

ONES = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
POWERS = ["thousand", "million", "billion", "trillion"]

_IRREGULAR = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_IRREGULAR |= {"nine": "ninth", "twelve": "twelfth"}
ORDINALS = {
    word: _IRREGULAR.get(word) or (f"{word[:-1]}ieth" if word in TENS else f"{word}th")
    for word in (*ONES, *TEENS, *TENS, "hundred", *POWERS)
}
PLURALS = {word: f"{word[:-1]}ies" for word in TENS} | {"six": "sixes"}
PLURALS = {word: PLURALS.get(word, f"{word}s") for word in ORDINALS}

DIGIT = pynini.string_map(digits)
WORDS = (pynini.string_map(ascii_lowercase + "'").plus + " ").star
"""The acceptor of any output."""


def say(words: str = "", cost: float = 0.0) -> pynini.Fst:
    """Read nothing, and write these words."""
    return cross("", pynini.accep(f"{words} " if words else "", weight=cost))


def drop(*texts: str) -> pynini.Fst:
    """Read one of these texts, and write nothing."""
    return pynini.string_map([(text, "") for text in texts])


def table(pairs: Iterable[tuple[object, str]]) -> pynini.Fst:
    """Read the first part of a pair, and write the words of the second."""
    return pynini.string_map([(str(written), f"{spoken} ") for written, spoken in pairs])


def only(numbers: Iterable[object], reader: pynini.Fst) -> pynini.Fst:
    """The reader for these inputs alone."""
    return pynini.string_map(map(str, numbers)) @ reader


class NumberNames:
    """The transducers for one way of writing large numbers: `comma` reads what stands between thousands."""

    def __init__(self, comma: pynini.Fst) -> None:
        self.digit = table(enumerate(ONES[1:], 1))
        """1 to 9."""
        self.zero = table([(0, "zero")])
        self.oh = table([(0, "oh")])
        self.two_digits = (
            table(enumerate(TEENS, 10)) | table(enumerate(TENS, 2)) + (drop("0") | self.digit)
        ).optimize()
        """10 to 99."""
        self.padded = drop("0") + self.digit | self.two_digits
        """01 to 99."""
        self.pair = self.oh + self.digit | self.two_digits
        """01 to 99 at the end of a year or a time: "oh five"."""
        self.digits = (self.digit | self.oh).plus | (self.digit | self.zero).plus + say(cost=0.2)
        """Any string of digits, one at a time, with "oh" or "zero" throughout."""
        self._and = say() | say("and", 0.3)
        self._after_hundreds = say("hundred") + (drop("00") | self._and + self.padded)
        self.cardinal = self._cardinal(comma)
        """1 to 999 trillion."""

    def _cardinal(self, comma: pynini.Fst) -> pynini.Fst:
        a = drop("1") + say("a", 0.7)
        hundreds = self.digit + self._after_hundreds
        first_group = self.digit | self.two_digits | (self.digit | a) + self._after_hundreds
        inner_group = hundreds | drop("0") + self.padded
        # The loop works from the right: `rest` reads all the groups of three digits after the current one.
        rest = comma + (drop("000") | hundreds | self._and + drop("0") + self.padded)
        endings = []
        for power in POWERS:
            endings.append(say(power) + rest)
            rest = comma + (drop("000") | inner_group + say(power)) + rest
        return (first_group | (first_group | a) + union(*endings)).optimize()

    def years(self, centuries: Iterable[int]) -> pynini.Fst:
        """Four digits in pairs, as in "eighteen thirty nine" and "nineteen hundred (and five)"."""
        centuries = list(centuries)
        in_hundreds = only([each for each in centuries if each % 10], self.two_digits)
        return union(
            only(centuries, self.two_digits) + self.pair,
            in_hundreds + drop("00") + say("hundred"),
            in_hundreds + self._after_hundreds + say(cost=1.5),
        )


def ordinal(numbers: pynini.Fst) -> pynini.Fst:
    """The numbers with their suffixes, as in 21st."""
    return _with_suffix(numbers, {f"{word} {name[-2:]}": name for word, name in ORDINALS.items()})


def plural(numbers: pynini.Fst) -> pynini.Fst:
    """The numbers with an `s`, as in 1990s."""
    return _with_suffix(numbers, {f"{word} s": name for word, name in PLURALS.items()})


def _with_suffix(numbers: pynini.Fst, changes: dict[str, str]) -> pynini.Fst:
    """Let a suffix follow each number, and change its last word and the suffix together into a new word."""
    suffixes = pynini.string_map({text.split()[1] for text in changes})
    return (numbers + suffixes) @ (WORDS + table(changes.items())).optimize()
