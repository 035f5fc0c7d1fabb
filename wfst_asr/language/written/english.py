"""Transducers from a written English token, in lower case, to the ways in which it is read aloud.

There is one for each class of tokens, and it is built when a token of its class first comes. The module
`numbers` explains the labels and weights.
"""

import re
from functools import cache

import pynini
from pynini import cross, union

from wfst_asr.language.written import abbreviations
from wfst_asr.language.written.numbers import (
    DIGIT,
    ONES,
    ORDINALS,
    POWERS,
    TEENS,
    WORDS,
    NumberNames,
    drop,
    only,
    ordinal,
    plural,
    say,
    table,
)

_MONTHS = "january february march april may june july august september october november december"

_NAMES = NumberNames(comma=drop(",") | say(cost=0.5))
_SMALL = _NAMES.digit | _NAMES.two_digits
_SEVERAL = ((DIGIT | ",").plus - "1").optimize() @ _NAMES.cardinal
"""The numbers that a plural follows."""


def transducers_for(token: str) -> list[pynini.Fst]:
    """The transducers that may read a token, with their arcs sorted for composition."""
    return [_built(pattern) for pattern in _CLASSES if re.fullmatch(pattern, token)]


@cache
def _built(pattern: str) -> pynini.Fst:
    return _CLASSES[pattern]().rmepsilon().arcsort("ilabel")


@cache
def _ranks() -> pynini.Fst:
    """1 to 99 as "first" to "ninety ninth", although they have no suffix."""
    return ((DIGIT.plus + cross("", union("st", "nd", "rd", "th"))) @ ordinal(_SMALL)).optimize()


def _days() -> pynini.Fst:
    return only(range(1, 32), _ranks())


def _years() -> pynini.Fst:
    return union(
        _NAMES.years(range(11, 20)),
        only([20], _SMALL) + _NAMES.two_digits,
        _NAMES.years(range(10, 100)) + say(cost=1.5),
    )


def _decades() -> pynini.Fst:
    numbers = _NAMES.years(range(11, 21)) | _SMALL | only([100, 1000, 2000], _NAMES.cardinal)
    return (DIGIT.plus + drop("'").ques + "s") @ plural(numbers)


def _choices(entries: dict[str, list[str]], step: float = 1.0) -> pynini.Fst:
    """The readings of a table, each of which costs `step` more than the one before it."""
    return pynini.string_map(
        (written, f"{spoken} ", str(step * rank))
        for written, readings in entries.items()
        for rank, spoken in enumerate(readings)
    )


def _singular(unit: str) -> str:
    return {"feet": "foot", "inches": "inch"}.get(unit) or re.sub(r"s\b", "", unit, count=1)


def _with_singulars(units: dict[str, list[str]]) -> dict[str, list[str]]:
    """The singular is also heard after other numbers, as in "a five kilometer run"."""
    return {unit: [*names, _singular(names[0])] for unit, names in units.items()}


def _decimals() -> pynini.Fst:
    """A decimal point and the digits after it."""
    return table([(".", "point")]) + (_NAMES.digits | _NAMES.two_digits + say(cost=2))


def _quantities() -> pynini.Fst:
    """Whole and decimal numbers, perhaps with a sign before them and a unit after them."""
    sign = drop("-", "−") + (say("minus") | say("negative", 0.5)) | table([("+", "plus")])
    one, units = table([(1, "one")]), abbreviations.UNITS | abbreviations.JOINED_UNITS
    before_point = one | say() | drop("0") + (say(cost=0.3) | say("oh", 1) | say("nought", 2))
    plurals = (_SEVERAL | _NAMES.zero) + _decimals().ques | before_point + _decimals()
    singulars = _choices({unit: list(map(_singular, spoken)) for unit, spoken in units.items()})
    return sign.ques + (plurals + _choices(_with_singulars(units), 1.5).ques | one + singulars.ques)


def _codes() -> pynini.Fst:
    """Numbers that name something and count nothing: rooms, flights, postcodes and telephones."""
    three = (DIGIT**3) @ _NAMES.digits | _NAMES.digit + drop("00") + say("hundred")
    four = (DIGIT**4) @ _NAMES.digits | _NAMES.pair + _NAMES.pair + say(cost=2)
    plus = table([("+", "plus")]).ques
    country = plus + (pynini.closure(DIGIT, 1, 3) @ _NAMES.digits) + drop("-", ".", "(", "-(")
    return union(
        _NAMES.digits + say(cost=2),
        plus + ("0" + DIGIT.plus | (DIGIT**7 + DIGIT.star - (DIGIT.star + "000").optimize())) @ _NAMES.digits,
        _NAMES.digit + _NAMES.pair + say(cost=1.2),
        drop("0") + _NAMES.digit + say(cost=1),
        (country.ques + three + drop("-", ".", ")", ")-")).ques + three + drop("-", ".") + four,
    )


def _fractions() -> pynini.Fst:
    parts = only([*range(3, 11), 16, 32, 64], _ranks()) + say(cost=0.3)
    parts_with_s = parts @ (WORDS + table((name + " ", name + "s") for name in ORDINALS.values()))
    signs = {"½": "a half", "¼": "a quarter", "¾": "three quarters", "⅓": "a third", "⅔": "two thirds"}
    return union(
        drop("1/") + (say("one") | say("a", 0.2)) + (table([(2, "half"), (4, "quarter")]) | parts),
        only(range(2, 10), _SMALL) + drop("/") + (table([(2, "halves"), (4, "quarters")]) | parts_with_s),
        drop("1/2", "½") + say("half", 0.5),
        _SMALL + drop("/") + (say(cost=0.7) | say("over", 2) | say("out of", 2)) + _SMALL,
        (_SMALL + say("and")).ques + table(signs.items()),
    )


def _money() -> pynini.Fst:
    """An amount with its currency's sign before or after it. The currency is spoken after the whole part."""
    short_powers = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
    powers = table([*((f" {power}", power) for power in POWERS), *short_powers.items()])
    scaled = _decimals().ques + powers | _decimals() + say(cost=2)
    in_hundreds = (
        (DIGIT + drop(",").ques + DIGIT**3) @ _NAMES.years(range(11, 100)) @ (WORDS + "hundred " + WORDS)
    )
    several = _SEVERAL | _NAMES.zero + say(cost=1) | in_hundreds + say(cost=1)
    one, and_, no_change = table([(1, "one")]), say() | say("and", 0.2), drop("", ".00")
    readers = []
    for sign, (unit, units, cent, cents) in abbreviations.CURRENCIES.items():
        change = drop("01") + say(f"one {cent}") | ((DIGIT**2 - "01").optimize() @ _NAMES.padded) + say(cents)
        after_unit = no_change | drop(".") + (and_ + change | _NAMES.padded + say(cost=1))
        without_unit = no_change + say(cost=3) | drop(".") + _NAMES.pair + say(cost=0.7)
        endings = scaled + say(units) | without_unit
        amount = union(
            several + (say(units) + after_unit | say(unit, 2) + no_change | endings),
            (one | drop("1") + say("a", 0.3)) + say(unit) + after_unit,
            one + endings,
            drop("0.", ".") + change,
        )
        readers += [drop(sign) + amount] + [amount + drop(sign)] * (sign in "$€")
    return union(*readers)


def _times() -> pynini.Fst:
    """Times by the 12-hour and the 24-hour clock, such as 9:05, 14:30, 7pm and 10.30am."""
    number = drop("0").ques + _NAMES.digit | _NAMES.two_digits
    spoken = [(ONES + TEENS)[hour % 12 or 12] for hour in range(26)]
    written = [(text, hour) for hour in range(25) for text in {str(hour), f"{hour:02}"}]
    hour = union(
        only((text for text, hour in written if hour), number),
        table((text, spoken[hour]) for text, hour in written) + say(cost=1),
        drop("0", "00") + say("zero", 0.5),
        _NAMES.oh + _NAMES.digit + say(cost=1.5),
    )
    minutes = only((f"{minute:02}" for minute in range(1, 60)), _NAMES.pair)
    on_the_hour = drop("00") + (say("o'clock") | say(cost=0.3) | say("hundred", 2))
    quarters = table(
        (f"{text}:{minute}", f"{words} {spoken[hour + ahead]}")
        for text, hour in written
        for minute, words, ahead in ((15, "quarter past", 0), (30, "half past", 0), (45, "quarter to", 1))
    )
    half_day = table((f"{letter}{rest}", f"{letter} m") for letter in "ap" for rest in ("m", ".m"))
    return union(
        hour + drop(":") + (minutes + (drop(":") + minutes).ques | on_the_hour),
        say("a", 2.5) + quarters @ ("quarter " + WORDS) | say(cost=1.5) + quarters,
        hour + drop(".") + minutes + say(cost=2.5),
        hour + (drop(":", ".") + (minutes | drop("00"))).ques + half_day,
    )


def _dates() -> pynini.Fst:
    """Dates with the month or the day first, such as 3/25/2020 and 25.03.2020."""
    month = drop("0").ques + table(enumerate(_MONTHS.split(), 1))
    day, gap = drop("0").ques + _days(), drop("/", "-", ".")
    years = _years() | only(range(2000, 2100), _NAMES.cardinal) | _NAMES.pair
    return union(
        month + gap + (say() | say("the", 1)) + day + gap + years,
        (say("the", 0.3) | say(cost=1)) + day + gap + say("of") + month + gap + years,
    )


def _abbreviations() -> pynini.Fst:
    words = {word: [word, *spoken] for word, spoken in abbreviations.WORDS_WITH_DOTS.items()}
    roman = pynini.string_map((text, str(value)) for text, value in abbreviations.ROMAN_NUMERALS.items())
    return union(
        _choices(abbreviations.ABBREVIATIONS | _with_singulars(abbreviations.UNITS) | abbreviations.SYMBOLS),
        (_choices(abbreviations.DOTTED) | _choices(words, 3.0)) + drop("."),
        table((word, word) for word in abbreviations.ALSO_WORDS),
        roman @ (_SMALL | say("the", 0.5) + _ranks() | _ranks() + say(cost=2)),
    )


_CLASSES = {
    r"[-−+]?[\d.][^-:]*": _quantities,
    r"[\d,]+(st|nd|rd|th)": lambda: ordinal(_NAMES.cardinal | _NAMES.zero),
    r"\d{4}": _years,
    r"\d+'?s": _decades,
    r"\d\d?": lambda: _days() + say(cost=2.5) | say("the", 3.5) + _days() | _NAMES.oh + say(cost=1.5),
    r"\+?\d[-\d.()]+": _codes,
    r"\d+/\d+|\d*[½¼¾⅓⅔]": _fractions,
    r"[$€£¥₹].+|.+[$€]": _money,
    r"\d\d?([:.]\d\d|[ap]).*": _times,
    r"\d+[-/.]\d+[-/.]\d+": _dates,
    r"\D+": _abbreviations,
}
"""What builds each class's transducer, after a pattern that all the tokens of the class match."""
