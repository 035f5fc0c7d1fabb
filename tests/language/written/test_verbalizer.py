import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pynini
import pytest
from hypothesis import given, settings, strategies as st
from unicode_rbnf import RbnfEngine

from wfst_asr.base.errors import InputError
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.language import Verbalizer, perplexity, train_lm, with_digits
from wfst_asr.language.ngram.text import read_sentences
from wfst_asr.language.written.digits import digit_spans
from wfst_asr.language.written.verbalizer import join_amounts

CLDR = RbnfEngine.for_language("en")
NUMBERS = (
    st.integers(0, 14)
    .flatmap(lambda size: st.text("0001234567899", min_size=size + 1, max_size=size + 1))
    .map(int)
)


def said(token, verbalizer=None):
    return [" ".join(reading.words) for reading in (verbalizer or Verbalizer.english()).readings(token)]


def cldr(number, rules):
    """Unicode's own rules for spelling numbers out, which share nothing with ours."""
    text = CLDR.format_number(number, ruleset_names=[f"spellout-{rules}"]).text
    return " ".join(re.findall("[a-z]+", text))


def suffix(number):
    return "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(NUMBERS)
def test_cardinals_and_ordinals_are_those_of_cldr(number):
    cardinal, ordinal = cldr(number, "cardinal"), cldr(number, "ordinal")
    assert said(f"{number:,}")[0] == cardinal and cardinal in said(str(number))
    assert said(f"{number:,}{suffix(number)}")[0] == ordinal
    for words, ending in ((cardinal, ""), (ordinal, suffix(number))) if number >= 10 else ():
        [(first, end, written)] = digit_spans(words.split())
        written = re.sub(
            r" (m|b|tr)illion", lambda match: "000" * ["", "", "m", "b", "tr"].index(match[1]), written
        )
        assert (first, end, written.replace(",", "")) == (0, len(words.split()), f"{number}{ending}")


def test_years_are_those_of_cldr():
    for year in [*range(1100, 2100, 13), 1900, 1905, 2000, 2001, 2010]:
        assert said(str(year))[0] == cldr(year, "numbering-year")


@pytest.mark.parametrize(
    ("token", "readings"),
    [
        ("101", "one hundred one|a hundred and one|one oh one"),
        ("(1839).", "eighteen thirty nine|eighteen hundred and thirty nine"),
        ("25", "twenty five|the twenty fifth"),
        ("’80s", "eighties"),
        ("-0.05", "minus zero point oh five|negative point zero five"),
        ("$1", "one dollar|a dollar"),
        ("$5.50,", "five dollars fifty cents|five fifty"),
        ("£0.01", "one penny"),
        ("$1,500", "one thousand five hundred dollars|fifteen hundred dollars"),
        ("$2.5 million", "two point five million dollars"),
        ("9:05", "nine oh five"),
        ("12:45", "twelve forty five|a quarter to one"),
        ("7p.m.", "seven p m"),
        ("12.5%", "twelve point five percent|twelve point five per cent"),
        ("1kg", "one kilogram"),
        ("3/4", "three quarters"),
        ("2020-03-25", "march twenty fifth twenty twenty"),
        ("10-20%", "ten to twenty percent"),
        ("555-0199", "five five five oh one nine nine"),
        ("Dr.", "doctor|drive"),
        ("No.", "no|number"),
        ("VIII", "eight|the eighth"),
        ("COVID-19", "COVID nineteen"),
        ("AT&T", "a t and T"),
    ],
)
def test_the_usual_reading_comes_first(token, readings):
    expected = readings.split("|")
    assert said(token)[0] == expected[0] and set(expected) <= set(said(token))


@pytest.mark.parametrize(
    "token", ["no", "e-mail", "<unk>", "[laugh-2]", "$NAME1", "5₿", "٣", "--", "", "1" * 101]
)
def test_other_tokens_have_no_reading(token):
    assert said(token) == []


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("0159.,:-/$%'[]\\ amsxé½", max_size=12))
def test_any_token_gives_words_or_nothing(token):
    assert all(re.fullmatch(r"[a-zé][^\d$%½]*", words.lstrip("'")) for words in said(token))


def test_ordinary_words_build_no_transducer():
    script = (
        "import sys; from wfst_asr.language import Verbalizer;"
        "assert not any(map(Verbalizer.english().readings, ['Go', 'well-known,', \"don't.\"]));"
        "assert 'wfst_asr.language.written.numbers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_amounts_are_joined():
    assert join_amounts(["a", "$5", "million,", "a", "million", "$5", "bill"]) == [
        "a",
        "$5 million,",
        "a",
        "million",
        "$5",
        "bill",
    ]


def test_a_transducer_for_another_language(tmp_path):
    pynini.string_map([("5", "fünf"), ("2", "zwei"), ("2", "zwo", "1"), ("nr.", "nummer")]).write(
        str(tmp_path / "de")
    )
    german = Verbalizer.read(tmp_path / "de")
    assert german.readings("2,") == ((("zwei",), 1), (("zwo",), pytest.approx(np.exp(-1))))
    assert [said(token, german) for token in ("Nr.", "5-jährig", "7", "Haus")] == [
        ["nummer"],
        ["fünf jährig"],
        [],
        [],
    ]
    assert {"fünf", "nummer", "7"} <= set(train_lm(["Nr. 5 und 7"], verbalizer=german).words)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"5\tfive\n", "not a binary OpenFst file"),
        (pynini.accep("[1][2]").write_to_string(), "bytes of UTF-8"),
        (pynini.cross("", "a").star.write_to_string(), "endless"),
    ],
)
def test_unusable_transducers_are_refused(tmp_path, data, cause):
    (tmp_path / "fst").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        Verbalizer.read(tmp_path / "fst")


def sentences(*lines, **options):
    text = read_sentences(list(lines), **options)
    return "".join(f"{text.words[index]} " if index >= 0 else "\n" for index in text.ids).split(" \n")[:-1]


def test_lm_text_is_spelled_out_if_it_is_english():
    assert sentences("In 1839 Dr. No paid $5 million, no.") == [
        "In eighteen thirty nine doctor No paid five million dollars no"
    ]
    assert sentences("IT WAS\u00a050") == ["IT WAS FIFTY"]
    assert sentences("il a 50 ans") == ["il a 50 ans"]
    assert sentences("it was 50", verbalizer=False) == ["it was 50"]
    assert sentences("7 101 Dr. 50", known={"7", "DR", "ONE", "OH"}) == ["7 ONE OH ONE DR 50"]
    model = train_lm(["it was fifty"])
    assert perplexity(model, ["it was 50"]) == perplexity(model, ["it was fifty"])


def test_occurrences_share_the_readings_by_probability():
    counts = Counter(sentences(*["the 21st of 2005"] * 500))
    readings = {
        " ".join(words): share for words, share in Verbalizer.english().readings("2005") if share > 0.15
    }
    shares = {
        f"the twenty first of {words}": 500 * share / sum(readings.values())
        for words, share in readings.items()
    }
    assert dict(counts) == pytest.approx(shares, abs=3)


def test_text_without_spaces_is_cut_into_characters():
    assert sentences("今天天气很好。", "我们去公园") == ["今 天 天 气 很 好", "我 们 去 公 园"]


@pytest.mark.parametrize(
    ("spoken", "written"),
    [
        ("IN EIGHTEEN THIRTY NINE", "IN 1839"),
        ("one of a hundred and five cats", "one of 105 cats"),
        ("five dollars and fifty cents", "$5.50"),
        ("three point five million dollars", "$3.5 million"),
        ("five per cent of the nineteen nineties", "5% of the 1990s"),
        ("ten thirty p m on the twenty first", "10:30 p.m. on the 21st"),
        ('"Twenty-five, the second said.', '"25, the second said.'),
        ("room one oh one", "room 101"),
        ("ten thirty and the point five men made", "ten thirty and the point five men made"),
    ],
)
def test_digits(spoken, written):
    assert " ".join(with_digits(Transcript("u", tuple(map(Segment, spoken.split())))).words) == written


def test_digits_keep_the_times_and_stop_at_a_long_pause():
    second = 10**7
    segments = (
        Segment("twenty", 0, second, -1.0, confidence=0.9),
        Segment("sil", second, second + 5, -0.5, silent=True),
        Segment("one", second + 5, 2 * second, -2.0, confidence=0.6),
        Segment("thousand", 4 * second, 5 * second),
    )
    merged = Segment("21", 0, 2 * second, -3.5, confidence=0.6)
    assert with_digits(Transcript("u", segments)).segments == (merged, segments[-1])
