import json
import logging
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import soundfile

from tests.experiment.small import write_recordings
from wfst_asr.base.resources import cache_folder
from wfst_asr.corpus.inputs import read_corpus, read_inputs
from wfst_asr.corpus.scoring.error_rates import score
from wfst_asr.language import G2p, Grammar, Lexicon, NgramModel, Pronunciation, train_lm
from wfst_asr.recognizer import Bundle, Recognizer, System, Transcriber, pronounce, with_adaptation
from wfst_asr.recognizer.english.cache import MAX_ENTRIES, cached


@pytest.fixture(scope="module")
def bundle(demo, tmp_path_factory):
    recognizer = demo.recognizer
    return Bundle.write(
        tmp_path_factory.mktemp("bundle"),
        model=recognizer.model,
        lexicon=recognizer.lexicon,
        lm=recognizer.language,
        g2p=G2p.train(recognizer.lexicon, order=3),
        scales=recognizer.scales,
        rescoring_lm=NgramModel.load(demo.folders["big"] / "lm"),
    )


@pytest.fixture
def readers(shared):
    """Two speakers' first utterances."""
    utterances = read_corpus(shared / "corpora/librispeech/dev-clean-1h")
    return [*utterances[:3], *utterances[-3:]]


def test_a_bundle_gives_back_what_was_packed(demo, bundle):
    assert dict(bundle.lexicon) == dict(demo.recognizer.lexicon) and bundle.adaptive_model is None
    assert bundle.model.tying == demo.recognizer.model.tying
    assert np.allclose(
        bundle.model.streams[0].means, demo.recognizer.model.streams[0].means, rtol=2e-3, atol=1e-5
    )


def test_all_passes_run_and_results_keep_their_order(demo, bundle, tmp_path):
    utterances = [demo.dev[-1], *demo.dev[:12]]
    transcriber = Transcriber(bundle=bundle, cache=tmp_path)
    results = [result.transcript for result in transcriber.transcribe(utterances)]
    assert [each.name for each in results] == [each.name for each in utterances]
    assert [step.name for step in transcriber.system().steps] == [
        "first",
        "adapt",
        "second",
        "rescore",
        "consensus",
    ]
    figures = score(
        {each.name: each.words for each in utterances}, {each.name: each.words for each in results}
    )
    assert figures.errors < 0.3 * figures.words


def test_a_gaussian_model_of_ones_own_is_adapted_and_the_english_network_is_not(demo):
    own = demo.recognizer
    transcriber = Transcriber(own.language, model=own.model, dictionary=own.lexicon)
    assert [step.name for step in transcriber.system().steps[:3]] == ["first", "adapt", "second"]
    assert len(Transcriber(Grammar.from_phrases(["yes", "no"])).system().steps) == 1


def test_digital_silence_has_no_words_and_is_no_failure(demo, bundle, tmp_path, caplog):
    soundfile.write(tmp_path / "short.wav", np.zeros(16_000), 16_000)
    soundfile.write(tmp_path / "long.wav", np.zeros(70 * 16_000), 16_000)
    utterances = read_inputs([tmp_path / "short.wav", tmp_path / "long.wav"])
    for language, reject in ((None, None), (Grammar.from_phrases([demo.dev[0].words]), 5)):
        transcriber = Transcriber(language, bundle=bundle, cache=tmp_path, reject=reject)
        outcomes = [
            (each.words, each.problem, each.rejected) for each, _ in transcriber.transcribe(utterances)
        ]
        assert outcomes == [((), None, bool(reject))] * 2
    assert "left out" not in caplog.text


def test_incremental_adaptation_goes_on_after_audio_too_short_for_a_word(demo, tmp_path):
    soundfile.write(tmp_path / "click.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 400), 16_000)
    system = with_adaptation(System.of(demo.recognizer), second_pass=False, incremental=True)
    click, speech = system.decode(
        read_inputs([tmp_path / "click.wav", demo.dev[0].path]), detect_speech=False
    )
    assert "no path" in click.transcript.problem and speech.transcript.words


def test_words_keep_their_spelling_and_only_unknown_ones_are_guessed():
    lexicon = Lexicon(Pronunciation(word, tuple(word.lower())) for word in ("E", "MAIL", "DON'T", "McCoy"))
    asked = []

    def guess(words):
        asked.extend(words)
        return Lexicon(Pronunciation(word, ("?",)) for word in words if word.isalpha())

    words = ["Mail", "e-mail", "don’t", "MCCOY", "mail!", "Zed", "42", "<unk>", "SENT-END", "--"]
    found = {word: "".join(e[0].phones) for word, e in pronounce(words, lexicon, guess, pause="_").items()}
    expected = {"Mail": "mail", "e-mail": "email", "don’t": "don't", "MCCOY": "mccoy", "mail!": "mail"}
    assert found == expected | {"Zed": "?", "SENT-END": "_"}
    assert [word.lower() for word in asked] == ["zed", "42"]


def test_compile_adds_words_and_guesses_pronunciations(cli, demo, bundle, tmp_path):
    said = demo.dev[0].words
    first, longest = said[0], max(said[1:], key=len)
    train_lm([[word for word in said if word not in (first, longest)]] * 2, order=1).save(tmp_path / "lm")
    (tmp_path / "more.dict").write_text(f"Someone {' '.join(demo.recognizer.lexicon[first][0].phones)}\n")
    (tmp_path / "more.txt").write_text(f"{longest.upper()}\nfrocks\n")
    bundle.g2p.save(tmp_path / "g2p")
    files = (
        "--model",
        demo.folders["tri"] / "model",
        "--dict",
        demo.out / "lexicon.txt",
        "--lm",
        tmp_path / "lm",
    )
    added = "--add-dict", tmp_path / "more.dict", "--add-words", tmp_path / "more.txt", "-o", tmp_path / "r"
    status, _, err = cli("compile", *files, *added)
    assert status == 1 and "frocks" in err
    assert cli("compile", *files, *added, "--g2p", tmp_path / "g2p").status == 0
    assert "frocks" in Recognizer.load(tmp_path / "r").lexicon
    words = cli("decode", tmp_path / "r", demo.dev[0].path).out.split()
    assert words[1] == "Someone" and longest.upper() in words


def test_the_cache_makes_each_graph_once_and_mends_itself(demo, tmp_path, caplog):
    made = []

    def make():
        made.append(1)
        return demo.recognizer

    threads = [threading.Thread(target=cached, args=("a", make, tmp_path)) for _ in range(4)]
    with caplog.at_level(logging.INFO, "wfst_asr"):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(made) == 1 and f"kept in {tmp_path}" in caplog.text
    (entry,) = tmp_path.glob("recognizer-*")
    good = entry.read_bytes()
    for damaged in (b"", good[: len(good) // 2], good[:-9] + b"123456789"):
        entry.write_bytes(damaged)
        assert cached("a", make, tmp_path) is demo.recognizer and entry.read_bytes() == good
    for key in range(MAX_ENTRIES + 2):
        cached(str(key), make, tmp_path)
    assert len(list(tmp_path.glob("recognizer-*"))) == MAX_ENTRIES


def test_a_cache_that_cannot_be_written_is_done_without(demo, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert cache_folder() == tmp_path / "file" / "wfst-asr"
    assert cached("a", lambda: demo.recognizer) is demo.recognizer and "can't be kept" in caplog.text


def test_the_english_files_are_small_and_whole():
    english = Bundle.english()
    assert sum(path.stat().st_size for path in english.folder.iterdir()) <= 25_000_000
    assert {word for word in english.lm.words if word not in english.lexicon} <= {"<s>", "</s>", "<unk>"}
    assert english.aligning_model.context.phones == english.model.hmms.context.phones


def test_english_tells_the_demo_sentences_apart_in_the_users_spelling(cli, tmp_path):
    write_recordings(tmp_path / "dev", "dev", 4, 12)  # The other speakers are in loud noise.
    utterances = read_corpus(tmp_path / "dev")
    (tmp_path / "phrases.txt").write_text("".join(" ".join(u.words).title() + "\n" for u in utterances))
    status, out, _ = cli("transcribe", tmp_path / "dev", "--grammar", tmp_path / "phrases.txt", "--no-adapt")
    expected = {f"{u.name} {' '.join(u.words).title()}" for u in utterances}
    assert status == 0 and len(expected.intersection(out.splitlines())) > 0.8 * len(utterances)


def test_english_transcribes_with_a_users_lm_and_aligns_by_default(cli, readers, tmp_path):
    (tmp_path / "text").write_text("".join(" ".join(u.words).lower() + "\n" for u in readers))
    assert cli("lm", "train", tmp_path / "text", "--order", 2, "-o", tmp_path / "lm.arpa").status == 0
    paths = [each.path for each in readers]
    assert cli("transcribe", *paths, "--lm", tmp_path / "lm.arpa", "-o", tmp_path / "o.json").status == 0
    heard = {each["name"]: tuple(each["words"]) for each in json.loads((tmp_path / "o.json").read_text())}
    figures = score({each.name: each.words for each in readers}, heard)
    assert figures.errors < 0.1 * figures.words
    (tmp_path / "a.scp").write_text(f"{readers[0].path}\n")
    sentence = " ".join(readers[0].words).capitalize() + "."
    (tmp_path / "a.txt").write_text(f"{readers[0].name} {sentence}\n")
    outcome = cli("align", tmp_path / "a.scp", "--transcripts", tmp_path / "a.txt")
    assert (outcome.status, outcome.out) == (0, f"{readers[0].name} {sentence}\n")


def test_running_a_network_leaves_no_identifier_for_its_runtimes_reports(tmp_path):
    script = "import numpy, wfst_asr.recognizer as r; model = r.Bundle.english().model; "
    script += "model.scores(numpy.zeros((40, model.front_end.dimension), 'f'))"
    settings = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path))
    subprocess.run([sys.executable, "-c", script], env=settings | homes, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))
