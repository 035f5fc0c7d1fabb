import json

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from wfst_asr.corpus import read_transcripts


def test_validate_reports_everything_at_once(cli, tmp_path):
    texts = {
        "good": "Hello, world!",
        "long": "hello " * 9,
        "empty": "hello",
        "typo": "wrold wrold",
        "junk": "hello",
    }
    for name in [*texts, "bare"]:
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(0 if name == "empty" else 8000), 8000)
    (tmp_path / "junk.wav").write_text("no audio")
    (tmp_path / "wav.scp").write_text("".join(f"{name} {name}.wav\n" for name in [*texts, "bare", "gone"]))
    (tmp_path / "text").write_text("".join(f"{name} {text}\n" for name, text in texts.items()) + "gone hello")
    (tmp_path / "dict").write_text("HELLO h e l o\nWORLD w er l d\n")
    outcome = cli("validate", tmp_path, "--dict", tmp_path / "dict", "--json")
    report = json.loads(outcome.out)
    assert outcome.status == 1
    assert {problem["utterance"]: problem["kind"] for problem in report["problems"]} == {
        "long": "transcript too long",
        "empty": "empty audio",
        "junk": "unreadable audio",
        "bare": "no transcript",
        "gone": "missing audio",
    }
    assert (
        "unknown word wrold: 2 x, first in typo; near WORLD"
        in cli("validate", tmp_path, "--dict", tmp_path / "dict").out
    )


def test_a_sound_corpus_passes(cli, shared):
    an4 = shared / "corpora/an4"
    outcome = cli("validate", an4, "--subset", "test", "--dict", an4 / "etc/an4.dic", "--json")
    assert outcome.status == 0
    assert json.loads(outcome.out)["seconds"] == pytest.approx(357, abs=0.1)


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "ref.trn").write_text("O, two three (ann-1)\nfour (bob-1)\n")
    (tmp_path / "hyp.txt").write_text("ann-1 OH TOO THREE\n")
    return tmp_path / "ref.trn", tmp_path / "hyp.txt"


def test_score_as_json(cli, texts):
    outcome = cli(
        "score", *texts, "--json", "-e", "O=OH", "--by-speaker", "--interval", "--baseline", texts[0]
    )
    figures = json.loads(outcome.out)
    assert (figures["wer"], figures["errors"], figures["words"]) == (50, 2, 4)
    assert figures["speakers"]["bob"]["deletions"] == 1
    assert figures["interval"] == pytest.approx([100 / 3, 100])
    assert figures["baseline"]["difference"] == 50
    assert "bob-1" in outcome.err


def test_score_as_text(cli, texts):
    out = cli("score", *texts, "--present", "--alignments", "--confusions", 2).out
    assert "REF: O  two three\nHYP: OH TOO THREE\n     S  S\n" in out
    assert "1  two -> TOO" in out
    assert "WER 66.67% (2 errors in 3 words" in out


def test_score_against_a_corpus(cli, shared):
    hypotheses = shared / "htk/results/decode/ml.bigram.mlf"
    out = cli("score", shared / "corpora/an4", hypotheses, "--subset", "test", "--costs", "htk").out
    assert "WER 5.43% (42 errors in 773 words: 30 substitutions, 7 deletions, 5 insertions)" in out


def test_names_that_never_match_are_an_error(cli, texts):
    texts[1].write_text("other words\n")
    outcome = cli("score", *texts)
    assert outcome.status == 1
    assert "other here, ann-1 there" in outcome.err


def test_align_gives_each_speaker_tiers_and_retimes_subtitles(cli, shared, tmp_path):
    audio = shared / "corpora/librispeech/dev-clean-1h"
    said = {
        "1462-170138-0003": "Alexander exclaimed mildly.",
        "1462-170138-0004": "Myself, I always knew she had it in her.",
    }
    clips = [soundfile.read(next(audio.rglob(f"{name}.*")))[0] for name in said]
    soundfile.write(
        tmp_path / "talk.wav", np.concatenate([np.pad(c, (0, 48_000 - len(c))) for c in clips]), 16_000
    )
    first, second = said.values()
    (tmp_path / "a.stm").write_text(f"talk 1 Ann 0 3 {first}\ntalk 1 Bob 3 6 {second}\n")
    assert cli("align", tmp_path / "a.stm", "-o", tmp_path / "a.TextGrid", "--jobs", 1).status == 0
    grid = textgrid.openTextgrid(tmp_path / "a.TextGrid", False)
    assert grid.tierNames[:2] == ("Ann - words", "Ann - phones") and grid.maxTimestamp == 6
    assert len(words := grid.getTier("Bob - words").entries) == 9 and words[0].start >= 3

    late = "1\n00:00:20,000 --> 00:00:21,000\n{}\n\n2\n00:00:30,000 --> 00:00:31,000\n<i>{}</i>\n"
    (tmp_path / "talk.srt").write_text(late.format(first, second))
    assert cli("align", tmp_path / "talk.wav", "-o", tmp_path / "new.srt", "--jobs", 1).status == 0
    assert f"\n<i>{second}</i>\n" in (tmp_path / "new.srt").read_text()
    assert read_transcripts(tmp_path / "new.srt")[0].segments[3].start / 1e7 == pytest.approx(
        words[0].start, abs=0.2
    )
