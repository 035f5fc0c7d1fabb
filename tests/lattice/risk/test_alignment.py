import numpy as np
import pytest
from rapidfuzz.distance.Levenshtein import distance

from tests.lattice.cases import best_scores, probabilities, random_lattice, routes
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

LEXICON = Lexicon(
    Pronunciation(word, tuple(phones.split()))
    for word, variants in {"A": ("p", "p q sp"), "B": ("q r q", "r"), "C": ("r p", "p p")}.items()
    for phones in variants
)


def symbols(lattice, route, level):
    if level == "word":
        return route.words
    spoken = [segment for segment in lattice.transcript(route.links).segments if not segment.silent]
    if lattice.marks:
        return [part.label for word in spoken for part in word.parts if part.label != "sil"]
    return [
        phone for word in spoken for phone in LEXICON[word.label][word.variant - 1].phones if phone != "sp"
    ]


def cases(level, marked):
    for seed in range(80):
        rng = np.random.default_rng(seed)
        lattice = random_lattice(seed, nodes=4 + seed % 7, extra=seed % 9)
        reference = rng.choice(list("ABCD" if level == "word" else "pqrs"), rng.integers(0, 12)).tolist()
        yield (lattice if marked else lattice.replace(marks=None)), reference


LEVELS = pytest.mark.parametrize(("level", "marked"), [("word", True), ("phone", True), ("phone", False)])


@LEVELS
def test_link_errors_sum_to_each_edit_distance(level, marked):
    for lattice, reference in cases(level, marked):
        aligned, errors, length = lattice.align(reference, level=level, lexicon=LEXICON, determinize=False)
        assert length == len(reference) and errors.min() >= 0
        assert sorted(r.ids for r in routes(aligned)) == sorted(r.ids for r in routes(lattice))
        for route in routes(aligned):
            assert errors[route.links].sum() == distance(symbols(aligned, route, level), reference)


@LEVELS
def test_the_oracle_is_the_best_of_the_closest_paths(level, marked):
    for lattice, reference in cases(level, marked):
        oracle = lattice.oracle(reference, level=level, lexicon=LEXICON)
        expected = min((distance(symbols(lattice, r, level), reference), -r.score) for r in routes(lattice))
        assert (oracle.errors, -oracle.transcript.score) == expected


def test_each_hypothesis_appears_once_with_its_expected_error():
    for lattice in map(random_lattice, range(20)):
        aligned = lattice.align("A b C")
        assert sorted(route.words for route in routes(aligned.lattice)) == sorted(best_scores(lattice))
        risk = sum(
            p * distance(route.words, list("ABC")) for route, p in probabilities(lattice.determinize())
        )
        assert aligned.expected_errors() == pytest.approx(risk)


def test_a_limit_prunes_and_stays_exact(caplog):
    reference = list("ABCABBCACCBAABCABCCB")
    aligned, errors, _ = random_lattice(2, nodes=40, extra=150).align(
        reference, determinize=False, max_states=1000
    )
    assert "pruned to" in caplog.text
    whole = random_lattice(2, nodes=40, extra=150)
    assert aligned.best().score == whole.best().score
    assert aligned.oracle(reference).errors == whole.oracle(reference).errors
    traced = aligned.replace(pronunciation=errors).rescale(pronunciation=0)
    for path in traced.nbest(30):
        assert sum(segment.pronunciation for segment in path.segments) == distance(path.words, reference)


def test_a_transcript_is_spelled_by_the_lexicon():
    lattice, reference = random_lattice(0).replace(marks=None), Transcript("u", (Segment("B"), Segment("A")))
    assert lattice.oracle(reference, level="phone", lexicon=LEXICON).length == 4
    with pytest.raises(WfstAsrError, match="give a dictionary"):
        lattice.oracle(reference, level="phone")
