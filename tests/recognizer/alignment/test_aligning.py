from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
import soundfile

from tests.recognizer.demo_system import aligned, spoken
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript, ticks
from wfst_asr.features.audio import read_audio
from wfst_asr.recognizer import Result
from wfst_asr.recognizer.alignment.mismatches import places_of
from wfst_asr.recognizer.joining import Timeline


def inserted(utterance, place, *words):
    return replace(utterance, words=(*utterance.words[:place], *words, *utterance.words[place:]))


def test_aligning_in_stretches_gives_the_times_of_aligning_in_one(demo, long):
    loose, forced = aligned(demo, long[0]), aligned(demo, long[0], force=True)
    assert (loose.words, loose.problem) == (long[0].words, None)
    assert np.mean([a == b for a, b in zip(spoken(loose), spoken(forced), strict=True)]) > 0.95
    assert all(a.end == b.start for a, b in pairwise(loose.segments))
    assert all(word.parts[0].start == word.start and word.parts[0].parts for word in loose.segments)


def test_alignment_says_where_a_long_transcript_is_wrong(demo, long):
    (whole, edges), extra = long, ("measured", "yellow", "kitchen", "thirteen", "spider")
    sentences = [each.words for each in demo.dev]
    sentences[8:11], sentences[20] = [()] * 3, extra + sentences[20]
    result = aligned(demo, replace(whole, words=tuple(word for words in sentences for word in words)))
    unspoken = [s for s in result.segments if s.label.startswith("<unspoken:")]
    unspoken = [s for s in unspoken if s.label != "<unspoken:the>"]  # One is too short for this small model.
    assert [s.label for s in unspoken] == [f"<unspoken:{word}>" for word in extra]
    assert unspoken[0].start / 1e7 == pytest.approx(edges[20], abs=0.8)
    (gap,) = [s for s in result.segments if s.label == "<untranscribed>"]
    assert (gap.start / 1e7, gap.end / 1e7) == pytest.approx((edges[8], edges[11]), abs=0.8)
    assert f"not spoken: {' '.join(extra)}" in result.problem and "not in the transcript" in result.problem
    truth = [w for w in spoken(aligned(demo, whole, force=True)) if not edges[8] < w[1] < edges[11]]
    kept = [any(a[0] == b[0] and abs(a[1] - b[1]) < 0.05 for a in spoken(result)) for b in truth]
    assert np.mean(kept) > 0.97 and len(result.words) >= len(truth) - 1


def test_short_utterances_are_checked_too_unless_forced(demo):
    utterance = demo.dev[0]
    wrong = replace(utterance, words=(*utterance.words[:3], "yesterday", "thirteen", *utterance.words[3:]))
    assert aligned(demo, wrong).words == utterance.words
    assert (aligned(demo, wrong, force=True).words, aligned(demo, wrong, force=True).problem) == (
        wrong.words,
        None,
    )
    assert "not in the transcript" in aligned(demo, replace(utterance, words=())).problem
    assert aligned(demo, replace(utterance, words=utterance.words * 200)).words == utterance.words


def test_a_subsequence_is_placed_with_the_fewest_gaps():
    generator = np.random.default_rng(0)
    for _ in range(200):
        words = generator.choice(list("abc"), generator.integers(9)).tolist()
        some = [word for word in words if generator.random() < 0.6]

        def gaps(places, count=len(words)):  # noqa: B008
            return int((np.diff([-1, *places, count]) > 1).sum())

        fitting = [p for p in combinations(range(len(words)), len(some)) if [words[i] for i in p] == some]
        places = tuple(places_of(some, words))
        assert places in fitting and gaps(places) == min(map(gaps, fitting))


def test_a_label_takes_no_time_from_its_neighbours(demo):
    plain = spoken(aligned(demo, demo.dev[0]))
    result = aligned(demo, inserted(demo.dev[0], 2, "[door", "slams]"))
    words = spoken(result)
    assert (words.pop(2)[0], result.problem) == ("[door slams]", None)
    assert np.allclose([w[1:] for w in words], [w[1:] for w in plain], atol=0.06)


def test_an_unknown_word_gets_the_time_of_its_speech(demo):
    utterance, plain = demo.dev[0], spoken(aligned(demo, demo.dev[0]))
    place = int(np.argmax([end - start for _, start, end in plain]))
    words = tuple("xyzzy" if number == place else word for number, word in enumerate(utterance.words))
    result = aligned(demo, replace(utterance, words=words))
    assert result.words == words
    assert np.allclose([w[1:] for w in spoken(result)], [w[1:] for w in plain], atol=0.15)


def test_a_wrong_word_is_kept_as_the_least_confident(demo):
    utterance, plain = demo.dev[0], spoken(aligned(demo, demo.dev[0]))
    place = int(np.argmax([end - start for _, start, end in plain]))
    words = tuple("spider" if number == place else word for number, word in enumerate(utterance.words))
    result = aligned(demo, replace(utterance, words=words))
    kept = [each for each in result.segments if not each.silent]
    assert (result.words, result.problem, kept[place].flag) == (words, None, "doubtful")
    assert np.argmin([each.confidence for each in kept]) == place


def test_an_aligning_model_sets_boundaries_but_cannot_move_words(demo):
    model, plain = demo.recognizer.model, aligned(demo, demo.dev[0])
    assert aligned(demo, demo.dev[0], aligning_model=model) == plain
    shuffled = replace(model, hmm_states=(model.hmm_states + 50) % model.state_count)
    moved = spoken(aligned(demo, demo.dev[0], aligning_model=shuffled))
    assert moved != spoken(plain)
    for (_, start, end), (_, first, last) in zip(moved, spoken(plain), strict=True):
        assert first - 0.11 < (start + end) / 2 < last + 0.11


def test_the_phones_of_a_word_stay_inside_it_where_audio_was_left_out():
    phones = (
        Segment("a", 0, ticks(0.9)),
        Segment("b", ticks(0.9), ticks(1.1)),
        Segment("c", ticks(1.1), ticks(1.2)),
    )
    result = Result(Transcript("", (Segment("abc", 0, ticks(1.2), parts=phones),)))
    (word,) = Timeline.of([(2, 3), (9, 10)]).restore(result).transcript.segments
    assert [(each.start / 1e7, each.end / 1e7) for each in (word, *word.parts)] == [
        (2, 3),
        (2, 2.9),
        (2.9, 3),
        (3, 3),
    ]


def test_words_are_not_aligned_to_noise(demo, tmp_path):
    first, second = (read_audio(each.path, each.start, each.end)[0] for each in demo.dev[:2])
    hiss = np.random.default_rng(0).normal(0, 0.02, 5 * 16000)
    soundfile.write(tmp_path / "a.wav", np.concatenate([hiss, first, hiss, second]), 16000)
    soundfile.write(tmp_path / "hiss.wav", hiss, 16000)
    both = replace(demo.dev[0], path=tmp_path / "a.wav", words=demo.dev[0].words + demo.dev[1].words)
    result = aligned(demo, both)
    offsets = 5, 10 + len(first) / 16000
    starts = [
        w[1] + offset for u, offset in zip(demo.dev, offsets, strict=False) for w in spoken(aligned(demo, u))
    ]
    assert result.problem is None and np.allclose([w[1] for w in spoken(result)], starts, atol=0.1)
    silent = aligned(demo, replace(both, path=tmp_path / "hiss.wav"))
    assert [each.text for each in silent.segments if each.flag == "unspoken"] == list(both.words)
