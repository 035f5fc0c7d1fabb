import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.features.signals import hiss, hum, tune
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features import FrontEnd
from wfst_asr.features.audio import read_audio
from wfst_asr.features.audio.samples import to_int16
from wfst_asr.language import Grammar
from wfst_asr.recognizer import Audio, Recognizer, Stream
from wfst_asr.recognizer.passes.lattice_passes import Consensus
from wfst_asr.search.beam.lookahead import StateLoop
from wfst_asr.search.free_loop import FreeLoop


def test_a_stream_gives_the_batchs_words_and_times_however_it_is_fed(demo, tmp_path):
    recognizer, generator = demo.recognizer, np.random.default_rng(0)
    features = Audio(demo.dev[:12], tmp_path).features(recognizer.model.front_end)
    for utterance, (batch, _) in zip(features.utterances, recognizer.decode(features), strict=True):
        samples, rate = read_audio(utterance.path)
        stream, partials = (
            Stream(recognizer, rate, moments=features.moments(utterance), detect_speech=False),
            [],
        )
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
        to_int16(samples).astype("<i2").tobytes(),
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
        with pytest.raises(WfstAsrError, match=r"channels|not numbers"):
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


def test_floats_and_16_bit_samples_give_the_same_words(demo):
    samples, rate = read_audio(demo.dev[0].path)
    heard = []
    for given in (samples, samples.astype(np.float64), to_int16(samples), samples * 32768):
        stream = Stream(demo.recognizer, rate)
        stream.feed(given)
        heard.append(stream.finish().transcript.words)
    assert len(set(heard)) == 1 and heard[0]


def compiled(demo, grammar, **changes):
    return replace(Recognizer.compile(demo.recognizer.model, demo.recognizer.lexicon, grammar), **changes)


def listen(stream, samples, chunk=320):
    """Each result, with the seconds that had been fed when it came."""
    ends = range(chunk, len(samples) + chunk, chunk)
    return [
        (each.transcript, end / 16000) for end in ends for each in stream.feed(samples[end - chunk : end])
    ]


def test_each_utterance_has_its_result_soon_after_its_end(demo):
    first, second, other = (read_audio(each.path)[0] for each in demo.dev[:3])
    grammar = Grammar.from_phrases([each.words for each in demo.dev[:2]])
    samples = np.r_[
        hiss(2, 0.002), first, hiss(1, 0.002), tune(3), hiss(1, 0.002), other, hum(3), second, hiss(1, 0.002)
    ]
    stream = Stream(compiled(demo, grammar, reject=5), 16000)
    results = listen(stream, samples)
    assert [(each.words, each.rejected) for each, _ in results] == [
        (demo.dev[0].words, False),
        ((), True),
        (demo.dev[1].words, False),
    ]
    for (transcript, now), start in zip(
        results[::2], (2, (len(samples) - len(second)) / 16000 - 1), strict=True
    ):
        words = [segment for segment in transcript.segments if not segment.silent]
        assert 0 <= words[0].start / 1e7 - start < 0.5 and 0.3 < now - words[-1].end / 1e7 < 0.7
        assert all(word.confidence > 0.9 for word in words)
    assert stream.flush() == [] and stream.finish().transcript.words == demo.dev[0].words + demo.dev[1].words
    at_once = Stream(stream.recognizer, 16000).feed(samples)
    assert [each.transcript.words for each in at_once] == [each.words for each, _ in results]


def test_a_sentence_of_the_grammar_may_have_a_pause_in_it(demo):
    first, second = (read_audio(each.path)[0] for each in demo.dev[:2])
    sentence = demo.dev[0].words + demo.dev[1].words
    stream = Stream(compiled(demo, Grammar.from_phrases([sentence])), 16000)
    [(transcript, _)] = listen(stream, np.r_[first, hiss(1, 0.002), second, hiss(1, 0.002)])
    starts = [segment.start / 1e7 for segment in transcript.segments if not segment.silent]
    assert transcript.words == sentence and 1 <= starts[len(demo.dev[0].words)] - len(first) / 16000 < 1.5


def test_partial_results_come_within_the_first_two_seconds(demo):
    stream = Stream(compiled(demo, Grammar.from_phrases([each.words for each in demo.dev[:5]])), 16000)
    assert stream.feed(read_audio(demo.dev[0].path)[0][:24000]) == []
    words = stream.current().words
    assert words and words == demo.dev[0].words[: len(words)] == stream.partial().words


def test_a_model_that_scores_only_whole_utterances(demo):
    """Like a pretrained network, it makes its own features from files."""
    gaussians = demo.recognizer.model

    class Whole(AcousticModel):
        hmms, defaults = gaussians.hmms, gaussians.defaults
        front_end = FrontEnd(kind="user", coefficients=gaussians.front_end.dimension)
        scores = staticmethod(gaussians.scores)

        def features(self, audio):
            made = audio.features(gaussians.front_end)
            return SimpleNamespace(load=lambda utterance, _: made.load(utterance))

    recognizer = compiled(demo, Grammar.from_phrases([each.words for each in demo.dev[:5]]), model=Whole())
    stream = Stream(recognizer, 16000)
    stream.feed(read_audio(demo.dev[0].path)[0])
    assert stream.current().words[:2] == demo.dev[0].words[:2]
    assert [each.transcript.words for each in stream.feed(np.zeros(16000))] == [demo.dev[0].words]


def test_memory_does_not_grow_while_nobody_speaks(demo):
    stream, second = Stream(demo.recognizer, 16000), hiss(1)
    stream.feed(second)
    tracemalloc.start()
    for _ in range(100):
        stream.feed(second)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 500_000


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


def test_later_passes_keep_a_grammars_tags(demo):
    utterance, known = demo.dev[0], demo.recognizer
    jsgf = f"#JSGF V1.0; grammar one; public <one> = ({' '.join(utterance.words)}) {{heard}};"
    recognizer = Recognizer.compile(known.model, known.lexicon, Grammar.from_jsgf(jsgf))
    samples, rate = read_audio(utterance.path)
    stream = Stream(recognizer, rate, passes=[Consensus()], detect_speech=False)
    stream.feed(samples)
    [(transcript, _)] = stream.flush(last=True)
    assert (transcript.words, transcript.tags) == (utterance.words, ("heard",))
    with pytest.raises(WfstAsrError, match="has ended"):
        stream.feed(samples)
