import pytest

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.language.lexicon.coverage import Gap, check_coverage
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

ENTRIES = [("DON'T", "d OW1 n"), ("NO", "n ow"), ("NO", "n OW1"), ("CAFE", "k"), ("UNUSED", "zz")]
LEXICON = Lexicon(Pronunciation(word, tuple(phones.split())) for word, phones in ENTRIES)


def test_missing_words_come_with_counts_and_near_matches():
    report = check_coverage(["café", "don’t", "don’t", "NO", "xyz", "$NAME"], LEXICON)
    assert report.missing_words[:3] == (
        Gap("don’t", 2, ("DON'T",)),
        Gap("café", 1, ("CAFE",)),
        Gap("xyz", 1, ()),
    )
    assert "don’t (2 times): the dictionary has DON'T" in str(report) and "--slot NAME=FILE" in str(report)
    with pytest.raises(WfstAsrError, match="4 of 5"):
        report.require_complete()


def test_missing_phones_are_those_of_the_words_in_use():
    report = check_coverage(["DON'T", "NO"], LEXICON, ["d", "n", "ow"])
    assert report.missing_phones == (Gap("OW1", 2, ("ow",), "DON'T"),)
    assert report.unusable_words == ("DON'T",) and report
    assert "OW1 (in DON'T and 1 more): the model has ow" in str(report)


def test_full_coverage():
    assert not check_coverage({"CAFE": 3}, LEXICON, ["k"])
