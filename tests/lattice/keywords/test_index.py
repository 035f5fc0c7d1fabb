import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from rapidfuzz.distance.Levenshtein import distance
from scipy.special import expit

from tests.lattice.cases import probabilities, random_lattice
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.language import Lexicon, Pronunciation
from wfst_asr.lattice import Hit, KeywordIndex, Lattice, union, write
from wfst_asr.lattice.keywords import occurrences, sounds

SECOND = 10_000_000
SOUNDS = {"CASH": "k ae sh", "MERE": "m ih r", "MORE": "m ao r", "IN": "ih n", "KASHMIR": "k ae sh m ih r"}


def lexicon_of(sounds):
    return Lexicon(Pronunciation(word, tuple(phones.split())) for word, phones in sounds.items())


def spoken(name, text):
    """A word each second, where a dash is a second of silence."""
    words = [
        Segment(word, at * SECOND, (at + 1) * SECOND) for at, word in enumerate(text.split()) if word != "-"
    ]
    return Lattice.from_words(Transcript(name, tuple(words)))


def test_posteriors_equal_the_expected_counts_of_enumeration(monkeypatch):
    monkeypatch.setattr(occurrences, "_FLOOR", 1e-12)
    lattices, compared = list(map(random_lattice, range(30))), 0
    index = KeywordIndex.build(lattices)
    counts = Counter()
    for lattice in lattices:
        for route, p in probabilities(lattice):
            for first, last in itertools.combinations(range(len(route.words) + 1), 2):
                counts[lattice.name, route.words[first:last]] += p
    for words in itertools.chain(*(itertools.product("ABC", repeat=length) for length in (1, 2, 3))):
        hits = index.search(" ".join(words), threshold=0)
        for lattice in lattices:
            found = [hit.posterior for hit in hits if hit.utterance == lattice.name]
            if max(found, default=0) < 1:  # A path may pass one occurrence twice, and posteriors stop at 1.
                assert sum(found) == pytest.approx(counts[lattice.name, words], abs=1e-4)
                compared += bool(found)
    assert compared > 300


def test_links_of_one_word_at_one_place_are_one_hit():
    rivals = [spoken("u", "GO GO HOME"), spoken("u", "GO NO HOME"), spoken("u", "SO GO ROAM")]
    index = KeywordIndex.build([union(rivals, [5, 3, 2])])
    assert index.search("go") == [
        Hit("go", "u", 0, SECOND, pytest.approx(0.8), False),
        Hit("go", "u", SECOND, 2 * SECOND, pytest.approx(0.7), False),
    ]
    assert index.search("Go, home!") == [Hit("Go, home!", "u", SECOND, 3 * SECOND, pytest.approx(0.5), False)]
    assert index.search("go home", threshold=0.6) == index.search("home go") == index.search("away") == []


def test_a_phrase_spans_a_short_pause_and_any_cut_into_words():
    joined = spoken("joined", "X").replace(outputs={"X": "New York"})
    lattices = [
        spoken("short", "NEW - YORK"),
        spoken("long", "NEW - - YORK"),
        joined,
        spoken("zh", "我 喜欢 北京"),
    ]
    index = KeywordIndex.build(
        [*lattices, Lattice.from_words("NEW YORK", name="untimed"), spoken("empty", "")]
    )
    assert {hit[1:4] for hit in index.search("new york")} == {
        ("short", 0, 3 * SECOND),
        ("joined", 0, SECOND),
        ("untimed", None, None),
    }
    assert [hit[1:4] for hit in index.search("喜欢北京")] == [("zh", SECOND, 3 * SECOND)]


def test_a_word_outside_the_vocabulary_is_found_by_its_sound():
    index = KeywordIndex.build(
        [spoken("near", "IN CASH MORE"), spoken("same", "CASH MERE IN"), spoken("far", "IN MORE")]
    )
    same, near = index.search("KASHMIR", pronounce=lexicon_of(SOUNDS).subset)
    assert (same[1:4], near[1:4]) == (("same", 0, 2 * SECOND), ("near", SECOND, 3 * SECOND))
    assert same.by_sound and same.posterior > near.posterior
    with pytest.raises(WfstAsrError, match="TIBET has no pronunciation"):
        index.search("TIBET", pronounce=lexicon_of(SOUNDS).subset)


def test_the_best_match_by_sound_has_the_least_edit_distance(monkeypatch):
    monkeypatch.setattr(sounds, "_POSTERIOR_SHARE", 0.0)
    monkeypatch.setattr(sounds, "_FIRST_COST", 99.0)
    monkeypatch.setattr(occurrences, "_FLOOR", 1e-12)
    for seed in range(30):
        rng, lattice = np.random.default_rng(seed), random_lattice(seed)
        said = {
            word: "".join(rng.choice(list("pqr"), size))
            for word, size in zip("ABCX", (1, 2, 3, 5), strict=True)
        }
        lexicon = lexicon_of({word: " ".join(phones) for word, phones in said.items()})
        hits = KeywordIndex.build([lattice]).search("X", threshold=0, pronounce=lexicon.subset)
        least = min(
            distance("".join(map(said.get, route.words[first:last])), said["X"])
            for route, _ in probabilities(lattice)
            for first, last in itertools.combinations(range(len(route.words) + 1), 2)
        )
        assert hits[0].posterior == pytest.approx(
            expit(sounds._LOG_ODDS + 5 * sounds._PER_PHONE - least * sounds._PER_COST), rel=1e-4
        )


def test_the_first_version_of_the_index_opens():
    index = KeywordIndex.load(Path(__file__).parents[2] / "stored/v2/keywords.index")
    assert index.search("go home") == [Hit("go home", "u", SECOND, 3 * SECOND, pytest.approx(0.75), False)]


def test_the_commands_search_an_index_as_they_do_lattices(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write([spoken("a", "IN CASH MERE"), spoken("b", "MORE")], "in")
    Path("dict").write_text("".join(f"{word} {phones}\n" for word, phones in SOUNDS.items()))
    Path("terms").write_bytes(b"\xef\xbb\xbfin  cash\r\n\r\nKashmir\r\n")
    assert cli("lattice", "index", "in", "-o", "index").status == 0
    direct, stored = (
        cli("lattice", "search", each, "--terms", "terms", "--dict", "dict") for each in ("in", "index")
    )
    assert direct == stored
    assert stored.out.splitlines()[:2] == [
        "term\tutterance\tstart\tend\tposterior\tby_sound",
        "in cash\ta\t0.0\t2.0\t1.0\tfalse",
    ]
    assert stored.out.splitlines()[2].startswith("Kashmir\ta\t1.0\t3.0\t0.8")
    outcome = cli(
        "lattice", "search", "index", "-t", "tibet", "-t", "more", "--dict", "dict", "-o", "hits.json"
    )
    assert (outcome.status, "tibet has no pronunciation" in outcome.err) == (1, True)
    assert [hit["utterance"] for hit in json.loads(Path("hits.json").read_text())] == ["b"]
    assert "cashmere\ta\t1.0\t3.0" in cli("lattice", "search", "index", "-t", "cashmere").out
    assert "no effect" in cli("lattice", "search", "index", "-t", "more", "--lm-scale", 3).err
