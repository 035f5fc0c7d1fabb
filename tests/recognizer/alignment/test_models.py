"""Alignment with given scores, in which the right times are known by construction."""

import numpy as np
import pytest

from wfst_asr.acoustic import CtcModel
from wfst_asr.corpus import Utterance
from wfst_asr.recognizer import Bundle, align, transcript_lexicon

LETTERS = ["<blank>", "|", *"abcdefghijklmnopqrstuvwxyz"]


def utterance_of(path, units, frames, transcript):
    """Each character of `frames` is a frame in which that unit is nearly sure. A dot is the blank."""
    scores = np.full((len(frames), len(units)), -12.0, np.float32)
    scores[np.arange(len(frames)), [0 if unit == "." else units.index(unit) for unit in frames]] = 0
    np.save(path / "u.npy", scores)
    return Utterance("u", path / "u.npy", "u", tuple(transcript.split()))


def aligned(path, frames, transcript, units=LETTERS):
    (result,) = align([utterance_of(path, units, frames, transcript)], CtcModel.of_units(units, 0.04))
    shown = (each for each in result.segments if each.flag or not each.silent)
    return [(each.label, each.start // 400_000, each.end // 400_000) for each in shown]


def test_a_ctc_model_keeps_written_tokens_and_reads_numbers(tmp_path):
    frames = "..r.o.om.|..tw.e.lve|...is.|op.en..."
    assert aligned(tmp_path, frames, "Room 12 — is open.") == [
        ("Room", 2, 8),
        ("12", 12, 20),
        ("is", 24, 26),
        ("open.", 28, 33),
    ]


def test_a_ctc_model_finds_mismatches(tmp_path):
    frames = "..we|.sang|..something|quite|different|..then|left.."
    assert aligned(tmp_path, frames, "we sang then left without judging") == [
        ("we", 2, 4),
        ("sang", 6, 10),
        ("<untranscribed>", 13, 38),
        ("then", 41, 45),
        ("left", 46, 50),
        ("<unspoken:without>", 50, 50),
        ("<unspoken:judging>", 50, 50),
    ]


@pytest.mark.parametrize("label", ["[laughter]", "[laughter],", "[door slams].", "<unk>"])
def test_a_label_takes_only_the_sound_that_no_word_explains(tmp_path, label):
    found = aligned(tmp_path, "..we|.hahaha|.sang..", f"we {label} sang")
    assert found == [("we", 2, 4), (label.rstrip(",."), 6, 12), ("sang", 14, 18)]


def test_a_script_without_spaces_is_cut_into_characters(tmp_path):
    found = aligned(tmp_path, ".你..好...世.界.", "你好，世界。", ["<blank>", *"你好世界"])
    assert found == [("你", 1, 2), ("好", 4, 5), ("世", 8, 9), ("界", 10, 11)]


def test_the_command_takes_units_and_scores(cli, tmp_path):
    utterance_of(tmp_path, LETTERS, "..go.|.on..", "")
    (tmp_path / "units").write_text("\n".join(LETTERS))
    (tmp_path / "words.trn").write_text("go on (u)\n")
    options = ["--units", tmp_path / "units", "--frame-ms", 50, "--transcripts", tmp_path / "words.trn"]
    assert cli("align", tmp_path / "u.npy", *options, "-o", tmp_path / "u.ctm").status == 0
    rows = [line.split() for line in (tmp_path / "u.ctm").read_text().splitlines()]
    assert [(row[4], float(row[2]), float(row[3])) for row in rows] == [("go", 0.1, 0.1), ("on", 0.35, 0.1)]
    assert all(float(row[5]) > 0.9 for row in rows)


def test_english_numerals_labels_and_speakers(shared):
    path = next((shared / "corpora/librispeech/dev-clean-1h/7850").rglob("7850-111771-0000.*"))
    text = "ANN: Through the influence [cough] of Hon. Thomas L. Hamer he was admitted at West Point in 1839."
    utterances, english = [Utterance("u", path, "u", tuple(text.split()))], Bundle.english()
    lexicon = transcript_lexicon(utterances, english.model, bundle=english)
    (result,) = align(utterances, english.model, lexicon, aligning_model=english.aligning_model)
    assert result.words == result.written[1:] and result.problem.endswith("not spoken: ANN:")
    year = [each for each in result.segments if not each.silent][-1]
    assert (year.end - year.start) / 1e7 == pytest.approx(1.2, abs=0.15) and year.confidence > 0.9
    assert any(phone.start % 300_000 and phone.start % 400_000 for phone in year.parts)
