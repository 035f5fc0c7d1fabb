"""From spoken English numbers to digits, as subtitles show them (inverse text normalization).

The transducer is the inverse of one that `numbers` builds, with one written form for each number. Numbers
below ten stay words unless a unit or a decimal point follows, as most style guides have it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise

import pynini
from pynini import union

from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.language.written.numbers import (
    DIGIT,
    ORDINALS,
    PLURALS,
    POWERS,
    NumberNames,
    drop,
    only,
    ordinal,
    plural,
    say,
    table,
)

_LONGEST_PAUSE = TICKS_PER_SECOND // 2
"""A number has no longer pause inside it."""
_MOST_WORDS = 32
_NUMBER_WORDS = {*ORDINALS, *ORDINALS.values(), *PLURALS.values()}
_LINKS = {"a", "and", "oh", "point", "percent", "per", "cent", "cents", "m", "p", "a.m", "p.m", "o'clock"}
_LINKS |= {"dollar", "dollars", "euro", "euros"}
_SMALL = re.compile(r"[^\w$€]*\d(st|nd|rd|th)?[^\w%]*")
_WORD = re.compile(r"(\W*)(.*?)(\W*)", re.DOTALL)


def with_digits(transcript: Transcript) -> Transcript:
    """The transcript with each spoken number as one segment in digits, such as `1839`, `$5.50` or `25%`.

    The segment spans the times of its words, adds up their scores, and has the least of their confidences.
    """
    segments = list(transcript.segments)
    for run in reversed(_runs(segments)):
        for first, end, written in reversed(digit_spans([segments[index].label for index in run])):
            span = slice(run[first], run[end - 1] + 1)
            segments[span] = [_merged(segments[span], written)]
    tokens = list(transcript.written)
    for first, end, written in reversed(digit_spans(tokens)):
        tokens[first:end] = [written]
    return replace(transcript, segments=tuple(segments), written=tuple(tokens))


def digit_spans(words: Sequence[str]) -> list[tuple[int, int, str]]:
    """The numbers among words: the index of each one's first word, the index after its last, and its digits.

    The longest number is taken at each place. Two numbers in a row, as in "ten thirty", may be a time, a
    price or a score, so they stay words.
    """
    spans: list[tuple[int, int, str]] = []
    first = 0
    while first < len(words):
        if found := _longest_number(words[first : first + _MOST_WORDS]):
            spans.append((first, first + found[0], found[1]))
        first += found[0] if found else 1
    clashes = {
        index + step
        for index, ((_, end, written), (start, _, following)) in enumerate(pairwise(spans))
        if end == start and written[-1].isdigit() and following[0].isdigit()
        for step in (0, 1)
    }
    return [
        span for index, span in enumerate(spans) if index not in clashes and not _SMALL.fullmatch(span[2])
    ]


def _longest_number(words: Sequence[str]) -> tuple[int, str] | None:
    """How many of the first words make a number, and its digits with the punctuation around those words."""
    found, spoken, opening = None, list[str](), ""
    for count, word in enumerate(words, 1):
        before, core, after = _WORD.fullmatch(word).groups()  # type: ignore[union-attr]
        parts = core.lower().split("-")
        if (before and spoken) or not all(part in _NUMBER_WORDS or part in _LINKS for part in parts):
            break
        spoken, opening = [*spoken, *parts], opening or before
        if not _NUMBER_WORDS.isdisjoint(spoken) and (written := _written(" ".join(spoken))):
            found = count, opening + written + after.removeprefix("." * written.endswith("."))
        if after:
            break
    return found


@lru_cache(maxsize=4096)
def _written(spoken: str) -> str | None:
    forms = pynini.compose(f"{spoken} ", _transducer())
    if forms.start() == pynini.NO_STATE_ID:
        return None
    return pynini.shortestpath(forms).project("output").string()


@cache
def _transducer() -> pynini.Fst:
    """From words to digits. It is built in the direction of reading aloud, and then inverted."""
    names = NumberNames(comma=drop(",") + say(cost=0.01))
    # Four digits have no comma, since they are often a year.
    four_digits = (DIGIT + pynini.cross("", ",") + DIGIT**3) @ names.cardinal + say(cost=-0.02)
    whole = names.cardinal | four_digits | names.zero
    decimal = (whole | names.oh) + table([(".", "point")]) + names.digits
    millions = (only(range(1, 1000), whole) | table([(1, "a")]) | decimal) + table(
        (f" {power}", power) for power in POWERS[1:]
    )
    years = names.years(range(13, 21))
    cents = drop(".") + say("and").ques + names.padded + (say("cents") | say("cent"))
    money = [
        drop(sign)
        + ((names.cardinal + say(cost=1) | decimal | millions) + name | names.cardinal + name + cents)
        for sign, name in (("$", say("dollar") | say("dollars")), ("€", say("euro") | say("euros")))
    ]
    hour = only(range(1, 13), whole)
    minutes = drop(":") + only((f"{minute:02}" for minute in range(1, 60)), names.pair)
    half_day = table((f" {letter}.m.", f"{letter}{gap}m") for letter in "ap" for gap in " .")
    codes = (DIGIT - "0").optimize() + (DIGIT**3 + DIGIT.star | "0" + (DIGIT - "0").optimize())
    return (
        union(
            (whole + say(cost=1) | decimal | millions)
            + (drop("%") + (say("percent") | say("per cent"))).ques,
            ordinal(whole),
            years,
            plural((DIGIT**3 + "0") @ years),
            *money,
            hour + (minutes.ques + half_day | table([(" o'clock", "o'clock")])),
            codes @ names.digits + say(cost=2),
        )
        .invert()
        .arcsort("ilabel")
    )


def _runs(segments: Sequence[Segment]) -> list[list[int]]:
    """The indices of the words, in groups that have no long pause inside."""
    runs: list[list[int]] = []
    end = None
    for index, segment in enumerate(segments):
        if not segment.silent:
            if not runs or (end is not None and (segment.start or 0) - end > _LONGEST_PAUSE):
                runs.append([])
            runs[-1].append(index)
            end = segment.end
    return runs


def _merged(segments: Sequence[Segment], label: str) -> Segment:
    def total(name: str) -> float | None:
        scores = [score for segment in segments if (score := getattr(segment, name)) is not None]
        return sum(scores) if scores else None

    confidences = [segment.confidence for segment in segments if segment.confidence is not None]
    return Segment(
        label,
        segments[0].start,
        segments[-1].end,
        total("score"),
        total("acoustic"),
        total("lm"),
        total("pronunciation"),
        confidence=min(confidences, default=None),
        parts=tuple(part for segment in segments for part in segment.parts),
    )
