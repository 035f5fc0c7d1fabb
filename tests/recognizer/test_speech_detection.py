"""Recordings with pauses, noise and music. All the sounds are synthetic."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from tests.features.signals import hiss, hum, tune
from wfst_asr.corpus import Segment, Transcript, read_inputs, score
from wfst_asr.features import read_audio
from wfst_asr.features.audio.samples import to_int16
from wfst_asr.language import Grammar
from wfst_asr.recognizer import Recognizer, Result, System, Transcriber, recordings
from wfst_asr.recognizer.joining import Timeline


def recording(path, *parts):
    soundfile.write(path, np.concatenate(parts), 16000)
    return read_inputs([path])[0]


def spoken(transcript):
    return [(s.label, s.start / 1e7, s.end / 1e7) for s in transcript.segments if not s.silent]


@pytest.mark.parametrize("with_grammar", [False, True])
def test_other_sounds_give_no_words(demo, tmp_path, with_grammar):
    recognizer = demo.recognizer
    if with_grammar:
        recognizer = Recognizer.compile(
            recognizer.model, recognizer.lexicon, Grammar.from_phrases([demo.dev[0].words])
        )
    sounds = [recording(tmp_path / f"{make.__name__}.wav", make(6)) for make in (tune, hiss, hum)]
    results = list(System.of(recognizer).decode(sounds, lattices=True))
    assert results == [Result(Transcript(name)) for name in ("tune", "hiss", "hum")]
    assert any(each.transcript.words for each in System.of(recognizer).decode(sounds, detect_speech=False))


@pytest.mark.parametrize("count", [3, 36])
def test_gaps_change_only_the_times(demo, tmp_path, monkeypatch, count):
    monkeypatch.setattr(recordings, "_HELD_SAMPLES", 60 * 16000)  # The longer recording is read twice.
    sentences = [read_audio(each.path)[0] for each in demo.dev[:count]]
    # These sentences are trimmed tightly. Each gets a little more of its own background.
    sentences = [
        np.r_[each[:2400], each[:2400][::-1], each, each[:2400], each[:2400][::-1]] for each in sentences
    ]
    gaps = [(tune, hiss, hum)[number % 3](2 + number % 2) for number in range(count)]
    parts = [part for pair in zip(gaps, sentences, strict=True) for part in pair]
    edges = np.cumsum([len(part) for part in parts]).reshape(-1, 2) / 16000
    system = System.of(demo.recognizer)
    [(plain, _)] = system.decode([recording(tmp_path / "plain.wav", *sentences)])
    [(transcript, lattice)] = system.decode([recording(tmp_path / "gaps.wav", *parts)], lattices=True)
    assert transcript.name == lattice.name == "gaps" and transcript.problem is None
    for found in (transcript, lattice.best()):
        assert all(((edges[:, 0] < b) & (a < edges[:, 1])).any() and b - a < 1.5 for _, a, b in spoken(found))
    truth = {"": tuple(word for each in demo.dev[:count] for word in each.words)}
    without, with_gaps = (score(truth, {"": each.words}).errors for each in (plain, transcript))
    assert with_gaps <= 1.2 * without + 2


def test_a_segment_of_one_channel_keeps_its_own_times(demo, tmp_path):
    speech = np.r_[hiss(4, 0.002), read_audio(demo.dev[0].path)[0], hiss(2, 0.002)]
    whole = recording(tmp_path / "a.wav", np.c_[np.resize(tune(2), len(speech)), speech])
    system = System.of(demo.recognizer)
    [(first, _)], [(later, _)] = (
        system.decode([replace(whole, channel=1, start=start)]) for start in (None, 1.6)
    )
    assert first.words == later.words != ()
    assert (
        spoken(first)[0][1] == pytest.approx(spoken(later)[0][1] + 1.6, abs=0.03) and spoken(first)[0][1] > 4
    )


def test_a_word_never_spans_what_was_left_out():
    second = 10**7
    segments = Segment("a", 0, 11 * second // 10), Segment("sil", second // 2, 2 * second, silent=True)
    restored = Timeline.of([(2, 3), (10, 12)]).restore(Result(Transcript("", segments))).transcript
    assert [(s.start / second, s.end / second) for s in restored.segments] == [(2, 3), (2.5, 11)]


def test_a_slot_is_refilled_between_utterances(demo):
    *start, last = demo.dev[0].words
    samples = np.r_[read_audio(demo.dev[0].path)[0], hiss(1, 0.002)]
    template = Transcriber(Grammar.from_jsgf(f"#JSGF V1.0; grammar g; public <s> = {' '.join(start)} <x>;"))
    stream = template.with_slots({"x": ["telephone"]}).stream(16000)
    [(before, _)] = stream.feed(samples) + stream.flush()
    stream.recognizer = template.with_slots({"x": ["telephone", last]}).recognizer
    [(after, _)] = stream.feed(samples)
    assert (before.slots, after.slots) == ({"x": "telephone"}, {"x": last})


def test_transcribe_reads_a_pipe(cli, demo, tmp_path, monkeypatch):
    said = [" ".join(each.words) for each in demo.dev[:2]]
    (tmp_path / "phrases.txt").write_text("\n".join(said))
    samples = np.r_[read_audio(demo.dev[0].path)[0], hiss(2, 0.002), read_audio(demo.dev[1].path)[0]]
    wav, raw = (
        recording(tmp_path / "a.wav", samples).path.read_bytes(),
        to_int16(samples).astype("<i2").tobytes(),
    )

    def transcribe(data, *options):
        (tmp_path / "bytes").write_bytes(data)
        with subprocess.Popen(["cat", tmp_path / "bytes"], stdout=subprocess.PIPE) as source:
            monkeypatch.setattr(sys, "stdin", source.stdout)
            return cli("transcribe", "-", "--grammar", tmp_path / "phrases.txt", *options)

    expected = "".join(f"stdin {each}\n" for each in said)
    endless = wav[:40] + b"\xff" * 4 + wav[44:]
    assert transcribe(endless).out == transcribe(raw, "--rate", 16000).out == expected
    assert [json.loads(line)["text"] for line in transcribe(wav, "--json").out.splitlines()] == said
    assert transcribe(wav, "-o", tmp_path / "a.txt").status == 0
    assert (tmp_path / "a.txt").read_text() == f"stdin {' '.join(said)}\n"
    assert "--rate" in transcribe(raw).err and "leave out --rate" in transcribe(wav, "--rate", 8000).err
