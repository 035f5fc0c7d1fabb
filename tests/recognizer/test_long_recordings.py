from dataclasses import replace

import numpy as np
import pytest

from tests.recognizer.demo_system import aligned, spoken
from wfst_asr.corpus.feature_set import read_statics
from wfst_asr.corpus.scoring.error_rates import score
from wfst_asr.features.audio import read_audio
from wfst_asr.features.htk_file import HtkFeatures, write_htk
from wfst_asr.language import Grammar
from wfst_asr.recognizer import Stream, System
from wfst_asr.recognizer.recordings import can_cut, cut_features


def errors(words, others):
    return score({"": words}, {"": others}).errors


def test_pieces_have_the_frames_of_the_whole_and_are_cut_between_words(demo, long):
    front_end = demo.recognizer.model.front_end
    for whole in (
        long[0],
        replace(long[0], start=1.5, end=80.0),
        replace(long[0], first_frame=1001, last_frame=round(70 * read_audio(long[0].path)[1])),
    ):
        pieces = cut_features(whole, front_end)
        parts = [read_statics(piece.utterance, front_end)[0][0] for piece in pieces]
        assert len(parts) > 2 and all(1000 <= len(part) <= 3000 for part in parts)
        assert np.allclose(np.concatenate(parts), read_statics(whole, front_end)[0][0], atol=1e-3)
        assert [piece.offset for piece in pieces] == [*np.cumsum([0, *map(len, parts[:-1])]) * 100_000]
    words = spoken(aligned(demo, long[0], force=True))
    assert not any(
        a < piece.offset / 1e7 < b for piece in cut_features(long[0], front_end) for _, a, b in words
    )


def test_a_long_feature_file_is_cut_too(demo, long, tmp_path):
    front_end = demo.recognizer.model.front_end
    statics = read_statics(long[0], front_end)[0][0]
    kind = front_end.replace(deltas=0, mean_norm="none").parameter_kind
    write_htk(tmp_path / "a.mfc", HtkFeatures(statics, kind, front_end.frame_ticks))
    pieces = cut_features(replace(long[0], path=tmp_path / "a.mfc"), front_end)
    assert len(pieces) > 2
    assert np.array_equal(
        np.concatenate([read_statics(p.utterance, front_end)[0][0] for p in pieces]), statics
    )


@pytest.mark.parametrize(
    ("rule", "expected"), [("(a | b c)+", True), ("(a | b)*", True), ("a b", False), ("call (a | b)+", False)]
)
def test_only_a_grammar_that_can_start_again_is_cut(rule, expected):
    assert can_cut(Grammar.from_jsgf(f"#JSGF V1.0; grammar g; public <x> = {rule};")) == expected


def test_a_system_of_several_passes_joins_words_and_lattices_with_right_times(demo, long):
    system = System.load(demo.out / "recognizer")
    short, (transcript, lattice) = sorted(
        system.decode([long[0], demo.dev[0]], lattices=True), key=lambda r: r[0].name
    )
    assert (short.transcript.name, transcript.name, transcript.problem) == (demo.dev[0].name, "talk", None)
    assert errors(long[0].words, transcript.words) < 0.35 * len(long[0].words)
    truth = spoken(aligned(demo, long[0], force=True))
    for found in (transcript, lattice.best()):
        near = [
            any(w == word and abs(a - start) < 0.1 for w, a, _ in truth) for word, start, _ in spoken(found)
        ]
        assert np.mean(near) > 0.65
    assert lattice.seconds == pytest.approx(long[1][-1], abs=0.3)


def test_a_stream_without_long_pauses_is_cut_at_short_ones(demo, long):
    samples, rate = read_audio(long[0].path)
    stream = Stream(demo.recognizer, rate, name="talk", lattice=True, pause=5)
    for piece in np.array_split(samples, 40):
        stream.feed(piece)
    partial, (transcript, lattice) = stream.partial(), stream.finish()
    cuts = [s.start / 1e7 for s in transcript.segments if s.label == "</s>"]
    assert np.diff([0, *cuts]).max() < 31 and all(np.abs(long[1] - each).min() < 0.5 for each in cuts)
    assert errors(partial.words, transcript.words) < 0.1 * len(transcript.words)
    assert lattice.best().words == transcript.words
    ((batch, _),) = System.of(demo.recognizer).decode([long[0]])
    assert errors(long[0].words, transcript.words) < 1.3 * errors(long[0].words, batch.words)
