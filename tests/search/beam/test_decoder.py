import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.graph.brute_force import Unit, best_acoustic, best_in, hmms_of, lattice_totals, totals_in
from tests.graph.cases import WORDS, random_case, random_language, random_ngram
from tests.language.lm_reference import arpa_text, random_ngrams
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.ngram.arpa import read_lm
from wfst_asr.recognizer.hypotheses import to_lattice, to_transcript
from wfst_asr.search.beam.decoder import NO_PRUNING, Beams, Search

SEEDS = range(56)
FRAME = 100_000


def searched(recognizer, frames, beams=NO_PRUNING, *, lattice=False, pieces=(), memory=None):
    search = Search(recognizer.decoder, beams, lattice=lattice, memory=memory)
    for piece in np.split(frames, pieces):
        search.feed(piece)
        if len(pieces):
            search.catch_up()
            search.best_path()
    search.finish()
    return search


def best_of(search):
    transcript = to_transcript(search, None, FRAME, "")
    return transcript.words, transcript.score


def cramped(recognizer):
    """Working memory so small that records are collected, and every array grows, many times."""
    search = Search(recognizer.decoder, NO_PRUNING)
    names = ("active", "held", "arrivals", "exits", "moves", "entries", "crossings", "records", "offsets")
    tokens = search.tokens._replace(**{name: getattr(search.tokens, name)[:2].copy() for name in names})
    return tokens, search.window


@pytest.mark.parametrize("seed", SEEDS)
def test_without_pruning_the_best_path_is_the_shortest_through_the_composition(seed):
    recognizer, frames = random_case(seed, frames=(12, 70, 150)[seed % 3])
    search, expected = searched(recognizer, frames), best_in(recognizer.to_pynini(), frames)
    assert search.complete == bool(expected)
    if expected:  # Homophones can tie, so the words are checked by their own best score below.
        assert best_of(search)[1] == pytest.approx(*expected.values(), abs=5e-3)


def check_segments(recognizer, frames, segments):
    """Each word's acoustic score is the best for its HMMs over its frames; the other scores are exact."""
    model, scales, silence = recognizer.model, recognizer.scales, recognizer.model.context.silence
    assert [s.start for s in segments] == [0, *(s.end for s in segments[:-1])]
    assert segments[-1].start == segments[-1].end == len(frames) * FRAME
    units = []
    for segment, following in itertools.pairwise(segments):
        if segment.silent:
            units.append(Unit(None, 0, (silence.phone,), 0))
            continue
        entry = recognizer.lexicon[segment.label][segment.variant - 1]
        closing = silence.required_at_ends and following is segments[-2]
        pauses = following.silent and following is not segments[-1] and not closing
        chance = entry.pause_probability if silence.phone else None
        share = 1 if chance is None else chance if pauses else 1 - chance
        short = (silence.short_pause,) if silence.short_pause and not pauses else ()
        units.append(Unit(segment.label, segment.variant, entry.phones + short, 0))
        assert segment.pronunciation == pytest.approx(np.log(entry.probability * share), abs=1e-4)
    for segment, hmms in zip(segments, hmms_of(model, units), strict=False):
        own = frames[segment.start // FRAME : segment.end // FRAME]
        assert segment.acoustic == pytest.approx(best_acoustic(model, hmms, own), abs=2e-3)
    for segment in segments:
        parts = segment.acoustic + scales.lm * (segment.lm or 0) + scales.word_penalty * (not segment.silent)
        assert segment.score == pytest.approx(
            parts + scales.pronunciation * (segment.pronunciation or 0), abs=1e-3
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_words_have_their_times_and_separate_scores(seed):
    recognizer, frames = random_case(seed, frames=40)
    transcript, _ = recognizer.decode_scores(Scores.given(frames))
    check_segments(recognizer, frames, transcript.segments)
    language, scored = recognizer.language, [s.lm for s in transcript.segments if s.lm is not None]
    words = transcript.words
    assert scored == pytest.approx(
        language.parse(words).scores if isinstance(language, Grammar) else language.word_scores(words)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lattice_holds_the_word_sequences_of_the_composition(seed):
    recognizer, frames = random_case(seed, frames=11)
    expected = totals_in(recognizer.to_pynini(), frames)
    for beam in (np.inf, 6.0, 2.0) if expected else ():
        search = searched(recognizer, frames, replace(NO_PRUNING, lattice=beam), lattice=True)
        paths = lattice_totals(to_lattice(search, None, FRAME, ""))
        found, cutoff = dict(paths), max(expected.values()) - beam + 0.01
        assert len(found) == len(paths) and found.keys() <= expected.keys()
        within = {words: total for words, total in expected.items() if total > cutoff}
        assert {words: found.get(words) for words in within} == pytest.approx(within, abs=0.02)
        assert all(total < expected[words] + 0.02 for words, total in paths)


@pytest.mark.parametrize("seed", range(14))
def test_every_path_of_a_lattice_has_its_times_and_separate_scores(seed):
    recognizer, frames = random_case(seed, frames=16)
    _, lattice = recognizer.with_settings(lattice=6).decode_scores(Scores.given(frames), lattice=True)
    for transcript in lattice.nbest(4):
        *segments, end = transcript.segments
        check_segments(
            recognizer, frames, [*segments, replace(end, score=end.score - lattice.scales.word_penalty)]
        )


@pytest.mark.parametrize("seed", range(12))
def test_the_result_is_best_under_the_exact_lm_where_back_off_arcs_beat_it(seed, tmp_path):
    names = dict(zip("abcd", WORDS, strict=True))
    ngrams = {tuple(names.get(w, w) for w in words): row for words, row in random_ngrams(seed, 3).items()}
    (tmp_path / "lm.arpa").write_text(arpa_text(ngrams, 3))
    lm = read_lm(tmp_path / "lm.arpa")
    recognizer, frames = random_case(seed, frames=12, language=lm)
    without_lm = totals_in(recognizer.with_settings(lm_scale=0).to_pynini(), frames)
    exact = {w: total + recognizer.scales.lm * lm.word_scores(w).sum() for w, total in without_lm.items()}
    for lattice in (False, True):
        result = recognizer.decode_scores(Scores.given(frames), lattice=lattice)
        assert result.transcript.score == pytest.approx(max(exact.values()), abs=5e-3)
    assert dict(lattice_totals(result.lattice)) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("seed", range(21))
@pytest.mark.parametrize("lattice", [False, True])
def test_neither_cramped_memory_nor_feeding_in_pieces_changes_the_result(seed, lattice):
    recognizer, frames = random_case(seed, frames=200)
    beams = Beams(25, lattice=3)
    pieces = np.sort(np.random.default_rng(seed).integers(0, len(frames), 30))
    whole = searched(recognizer, frames, beams, lattice=lattice)
    for options in ({"pieces": pieces}, {"memory": cramped(recognizer)}):
        other = searched(recognizer, frames, beams, lattice=lattice, **options)
        assert (other.complete, other.frame_count) == (whole.complete, len(frames))
        assert to_transcript(other, None, FRAME, "") == to_transcript(whole, None, FRAME, "")
        if lattice:
            assert np.concatenate(other.links()) == pytest.approx(np.concatenate(whole.links()), abs=1e-3)


def test_a_long_search_keeps_few_records():
    recognizer, frames = random_case(0, frames=20_000)
    search = searched(recognizer, frames, Beams(25), memory=cramped(recognizer))
    assert search.complete and len(search.tokens.records) < 8 * len(search.best_path().label) + 20_000


def test_memory_left_by_another_utterance_changes_nothing():
    recognizer, frames = random_case(4, frames=90)
    first = recognizer.decode_scores(Scores.given(frames))
    recognizer.with_settings(lattice=2).decode_scores(Scores.given(frames[::-1]), lattice=True)
    recognizer.decode_scores(Scores.given(frames[:1]))
    assert recognizer.decode_scores(Scores.given(frames)) == first


def test_the_words_so_far_can_be_read_during_the_search():
    recognizer, frames = random_case(0, frames=200)
    search = Search(recognizer.decoder, NO_PRUNING)
    assert best_of(search) == ((), 0)
    search.feed(frames[:150])
    search.catch_up()
    early = to_transcript(search, recognizer.language, FRAME, "")
    search.feed(frames[150:])
    search.finish()
    assert 100 * FRAME < early.segments[-1].end <= 150 * FRAME
    assert early.words[:5] == best_of(search)[0][:5]


@pytest.mark.parametrize("lattice", [False, True])
@pytest.mark.parametrize("count", [0, 1, 30])
def test_speech_too_short_for_the_grammar_gives_a_partial_result_that_says_so(count, lattice):
    sentence = ("W", "X", "Y", "Z") * 10
    recognizer, frames = random_case(0, frames=count, language=Grammar.from_phrases([sentence]))
    transcript, _ = recognizer.decode_scores(Scores.given(frames), lattice=lattice)
    assert "partial" in transcript.problem and np.isfinite(transcript.score)
    assert transcript.words == sentence[: len(transcript.words)] and bool(transcript.words) == (count == 30)


def test_a_search_whose_beam_drops_every_way_to_the_end_is_widened():
    recognizer, frames = random_case(0, frames=60, language=Grammar.from_phrases([("W", "X", "Y", "Z") * 2]))
    beams = [Beams(width, look_ahead=0) for width in np.arange(1.0, 40)]
    lost = [each for each in beams if not searched(recognizer, frames, each).complete]
    assert replace(recognizer, beams=lost[-1]).decode_scores(Scores.given(frames)).transcript.problem is None


@pytest.mark.parametrize("narrower", [{"beam": 8}, {"word_end": 3}, {"back_off": 1}, {"max_active": 8}])
def test_each_beam_saves_work_and_never_finds_a_better_path(narrower):
    recognizer, frames = random_case(0, frames=120, language=random_ngram(3))
    wide, narrow = (searched(recognizer, frames, replace(Beams(30), **each)) for each in ({}, narrower))
    assert narrow.visited < wide.visited
    assert not narrow.complete or best_of(narrow)[1] <= best_of(wide)[1] + 1e-3


def test_the_beam_narrows_before_the_limit_on_active_hmms_is_reached():
    recognizer, frames = random_case(0, frames=120, language=random_ngram(3))
    limit = 2 * len(recognizer.graph.arcs)
    free, crowded = (searched(recognizer, frames, Beams(12, max_active=most)) for most in (10**9, limit))
    assert 0.8 * free.visited < crowded.visited < free.visited


def test_look_ahead_changes_what_is_pruned_but_no_score():
    recognizer, frames = random_case(0, frames=120)
    wide = [searched(recognizer, frames, Beams(500, look_ahead=weight)) for weight in (0, 1)]
    assert best_of(wide[0])[1] == pytest.approx(best_of(wide[1])[1], abs=1e-3)
    assert len({searched(recognizer, frames, Beams(10, look_ahead=weight)).visited for weight in (0, 1)}) == 2


def test_a_wider_lattice_beam_keeps_more():
    recognizer, frames = random_case(0, frames=40, language=random_language(0))
    results = (
        recognizer.with_settings(lattice=b).decode_scores(Scores.given(frames), lattice=True) for b in (1, 8)
    )
    narrow, wide = (result.lattice.link_count for result in results)
    assert narrow < wide


def test_states_that_are_ruled_out_leave_the_others_scores_exact():
    recognizer, frames = random_case(0, frames=80)
    frames[np.random.default_rng(0).random(frames.shape) < 0.1] = -np.inf
    (expected,) = best_in(recognizer.to_pynini(), frames).values()
    for beams in (NO_PRUNING, Beams(200)):
        transcript, _ = replace(recognizer, beams=beams).decode_scores(Scores.given(frames))
        assert transcript.score == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("name", ["beam", "word_end", "back_off", "max_active", "lattice", "look_ahead"])
@pytest.mark.parametrize("value", [-1, np.nan])
def test_impossible_beams_are_refused(name, value):
    with pytest.raises(WfstAsrError):
        Beams(**{name: value})


def test_impossible_scores_are_refused():
    recognizer, frames = random_case(0)
    with pytest.raises(WfstAsrError, match="7 states"):
        recognizer.decode_scores(Scores.given(frames[:, :5]))
    with pytest.raises(WfstAsrError, match="NaN"):
        Scores.given(frames * np.nan)
    with pytest.raises(WfstAsrError, match="finite"):
        recognizer.decode_features(np.full((20, 5), np.nan))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
def test_scores_that_are_no_numbers_cannot_crash_the_search(value):
    recognizer, frames = random_case(0, frames=80)
    frames[np.random.default_rng(0).random(frames.shape) < 0.3] = value
    search = searched(recognizer, frames, Beams(max_active=3))
    assert search.frame_count == 80 and set(best_of(search)[0]) <= set(WORDS)
