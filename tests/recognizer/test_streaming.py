from dataclasses import replace

import numpy as np
import pytest

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.audio import read_audio
from wfst_asr.language import Grammar
from wfst_asr.recognizer import Audio, Recognizer, Stream
from wfst_asr.search.beam.lookahead import StateLoop
from wfst_asr.search.free_loop import FreeLoop


def test_a_stream_gives_the_batchs_words_and_times_however_it_is_fed(demo, tmp_path):
    recognizer, generator = demo.recognizer, np.random.default_rng(0)
    features = Audio(demo.dev[:12], tmp_path).features(recognizer.model.front_end)
    for utterance, (batch, _) in zip(features.utterances, recognizer.decode(features), strict=True):
        samples, rate = read_audio(utterance.path)
        stream, partials = Stream(recognizer, rate, moments=features.moments(utterance)), []
        for piece in np.split(samples, np.sort(generator.integers(len(samples), size=12))):
            stream.feed(piece)
            partials.append(stream.partial().words)
        result = stream.finish().transcript
        assert [(s.label, s.end) for s in result.segments] == [(s.label, s.end) for s in batch.segments]
        assert result.score == pytest.approx(batch.score, abs=0.5)
        assert partials[-1] and len(set(partials)) > 2


def test_bytes_may_be_split_anywhere(demo):
    samples, rate = read_audio(demo.dev[0].path)
    whole, split, data = (
        Stream(demo.recognizer, rate),
        Stream(demo.recognizer, rate),
        samples.astype("<i2").tobytes(),
    )
    whole.feed(samples)
    for first in range(0, len(data), 3001):
        split.feed(data[first : first + 3001])
    assert split.finish().transcript.words == whole.finish().transcript.words != ()


def test_a_stream_rejects_as_a_batch_does(demo):
    grammar = Grammar.from_phrases([demo.dev[0].words])
    recognizer = replace(
        Recognizer.compile(demo.recognizer.model, demo.recognizer.lexicon, grammar), reject=5
    )
    verdicts = []
    for utterance in demo.dev[:3]:
        stream = Stream(recognizer, 16000)
        stream.feed(read_audio(utterance.path)[0])
        verdicts.append(stream.finish().transcript.rejected)
    assert verdicts == [False, True, True]


def test_misuse_is_an_error_and_no_audio_a_problem(demo):
    stream = Stream(demo.recognizer, 16000)
    for bad in (np.zeros((100, 2)), np.full(100, np.nan)):
        with pytest.raises(WfstAsrError, match="one channel"):
            stream.feed(bad)
    assert stream.partial().words == () and "shorter" in stream.finish().transcript.problem
    with pytest.raises(WfstAsrError, match="has ended"):
        stream.feed(np.zeros(10))


def test_leading_digital_silence_only_delays_the_words(demo):
    samples, rate = read_audio(demo.dev[0].path)
    muted, late = Stream(demo.recognizer, rate), Stream(demo.recognizer, rate, lattice=True)
    for stream in (muted, late):
        stream.feed(np.zeros(5 * int(rate)))
    silence = muted.finish().transcript
    assert (silence.segments, silence.problem) == ((), None)
    late.feed(samples)
    transcript, lattice = late.finish()
    assert transcript.words == lattice.best().words == late.partial().words != ()
    assert next(s.start for s in transcript.segments if not s.silent) > 4.9e7
    assert transcript.segments[-1].end / 1e7 == pytest.approx(5 + len(samples) / rate, abs=0.05)


def test_samples_on_the_scale_of_one_get_a_warning(demo, caplog):
    samples, rate = read_audio(demo.dev[0].path)
    for scale, warned in ((1, False), (32768, True)):
        stream = Stream(demo.recognizer, rate)
        stream.feed(samples / scale)
        stream.finish()
        assert ("16-bit scale" in caplog.text) == warned


def test_the_free_loop_finds_the_best_path_through_the_states(demo):
    loop = StateLoop.of(demo.recognizer.model)
    states, nodes = loop.state_count, len(loop.offsets) - 1
    moves = np.eye(nodes, dtype=int)
    moves[np.repeat(np.arange(nodes), np.diff(loop.offsets)), loop.following] = 1
    for _ in range(2):
        moves = moves | (moves[:, states:] @ moves[states:] > 0)
    frames, best, totals = np.random.default_rng(0).uniform(-9, 0, (30, states)), np.zeros(states), []
    for frame in frames:
        totals.append((best + frame).max())
        best = np.where(moves[:states, :states], (best + frame)[:, None], -np.inf).max(axis=0)
    free = FreeLoop(loop, 15)
    gains = np.concatenate([free.feed(frames[:7]), free.feed(frames[7:])])
    assert np.cumsum(gains) == pytest.approx(totals, abs=1e-3)
