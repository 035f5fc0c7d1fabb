import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from tests.corpus.damage import survives_damage
from wfst_asr.base.errors import InputError
from wfst_asr.corpus import Segment, Transcript, read_corpus, read_inputs, read_transcripts, write_results
from wfst_asr.corpus.transcripts.transcript import ticks

HEADER = 'File type = "ooTextFile"\nObject class = "TextGrid"\n'
ANN, BOB = [(0, 3, "Hello there."), (8, 11, 'Say "bye" now.')], [(3, 8, "How are you?")]
WORDS, PHONES = [(1, 2, "go"), (2, 3, "on")], [(1, 1.5, "g"), (1.5, 2, "o"), (2, 2.5, "o"), (2.5, 3, "n")]


def short_form(**tiers):
    lines = [HEADER, "0 11 <exists>", str(len(tiers))]
    for name, intervals in tiers.items():
        lines.append(f'"IntervalTier" "{name}" 0 11 {len(intervals)}')
        lines += ['{} {} "{}"'.format(a, b, text.replace('"', '""')) for a, b, text in intervals]
    return "\n".join(lines) + "\n"


def corpus(folder, **tiers):
    soundfile.write(folder / "talk.wav", np.zeros(11_000), 1000)
    (folder / "talk.TextGrid").write_text(short_form(**tiers))
    return read_corpus(folder)


def rows(utterances):
    return [(u.speaker, u.start, u.end, " ".join(u.words)) for u in utterances]


def test_each_speakers_intervals_are_utterances(tmp_path):
    utterances = corpus(tmp_path, Ann=ANN, Bob=BOB, notes=[(0, 1, "a door")])
    assert rows(utterances) == [("Ann", *ANN[0]), ("Bob", *BOB[0]), ("Ann", *ANN[1])]
    assert read_corpus(tmp_path / "talk.TextGrid") == utterances
    assert [(u.name, u.start, len(u.words)) for u in read_inputs([tmp_path])] == [("talk", None, 8)]


@pytest.mark.parametrize(
    "names", [("phones", "words"), ("MAU", "ORT-MAU"), ("sons", "mots"), ("A - phones", "A - words")]
)
def test_phone_tiers_are_not_words_or_speakers(tmp_path, names):
    assert rows(corpus(tmp_path, **dict(zip(names, (PHONES, WORDS), strict=True)))) == [
        ("talk", None, None, "go on")
    ]


def test_word_tiers_of_several_speakers_are_cut_at_pauses(tmp_path):
    tiers = {"Ann - words": [*WORDS, (9, 10, "yes")], "Ann - phones": PHONES, "Bob - words": [(5, 6, "no")]}
    expected = [("Ann", 0.75, 3.25, "go on"), ("Bob", 4.75, 6.25, "no"), ("Ann", 8.75, 10.25, "yes")]
    assert rows(corpus(tmp_path, **tiers)) == expected


def test_the_chronological_form_in_utf16_with_odd_times(tmp_path):
    text = (
        '"Praat chronological TextGrid text file"\n-0.5 2   ! Time domain.\n2   ! Number of tiers.\n'
        '"TextTier" "bell" -0.5 2\n"IntervalTier" "words" -0.5 2\n\n! words:\n2 -0.5 5e-05\n    "café"\n'
        '\n! bell 1:\n1 0.9\n    "ding"\n\n! words:\n2 5e-05 2\n    "a!"\n'
    )
    (tmp_path / "a.TextGrid").write_text(text, encoding="utf-16")
    expected = Segment("café", -5_000_000, 500), Segment("a!", 500, 20_000_000)
    assert read_transcripts(tmp_path / "a.TextGrid") == [Transcript("a", expected)]


def test_damage_is_named(tmp_path):
    text = short_form(Ann=ANN, Bob=BOB)
    survives_damage(tmp_path / "a.TextGrid", text, read_transcripts)
    (tmp_path / "a.TextGrid").write_text(text[:-20])
    with pytest.raises(InputError, match="ends early"):
        read_transcripts(tmp_path / "a.TextGrid")


def word(label, start, end, **fields):
    phones = () if fields.get("silent") else (Segment(label[0], ticks(start), ticks(end)),)
    return Segment(label, ticks(start), ticks(end), parts=phones, **fields)


@pytest.fixture
def aligned(tmp_path):
    utterances = corpus(tmp_path, Ann=ANN, Bob=BOB)
    unspoken = [word(f"<unspoken:{text}>", 1, 1, silent=True, flag="unspoken") for text in ("are", "you")]
    segments = [
        (word("hello", 0.5, 1), word("there", 1, 2, flag="doubtful")),
        (word("how", 0.5, 1), *unspoken, word("<untranscribed>", 2, 4, silent=True, flag="untranscribed")),
        (word('"bye"', 1, 2),),
    ]
    results = [Transcript(u.name, own) for u, own in zip(utterances, segments, strict=True)]
    write_results(results, tmp_path / "new.TextGrid", utterances=utterances)
    with pytest.raises(InputError, match="also an input"):
        write_results(results, tmp_path / "talk.TextGrid", utterances=utterances)
    return tmp_path / "new.TextGrid"


def test_a_grid_spans_the_audio_with_tiers_for_each_speaker(aligned):
    grid = textgrid.openTextgrid(aligned, False)
    assert grid.maxTimestamp == 11
    assert {tier.name: [tuple(entry) for entry in tier] for tier in grid.tiers} == {
        "Ann - words": [(0.5, 1, "hello"), (1, 2, "there"), (9, 10, '"bye"')],
        "Ann - phones": [(0.5, 1, "h"), (1, 2, "t"), (9, 10, '"')],
        "Ann - notes": [(1, 2, "doubtful: there")],
        "Bob - words": [(3.5, 4, "how")],
        "Bob - phones": [(3.5, 4, "h")],
        "Bob - notes": [(4, 4.02, "unspoken: are you"), (5, 7, "untranscribed")],
    }


@pytest.mark.skipif(not shutil.which("praat"), reason="Praat is not installed")
def test_praat_reads_our_grid_and_we_read_each_form_that_it_saves(aligned):
    forms = {"text": "long", "short text": "short", "chronological text": "chronological", "binary": "binary"}
    script = [
        'Read from file: "new.TextGrid"',
        'Insert point tier: 1, "bell"',
        'Insert point: 1, 5e-05, "é ""1"""',
    ]
    script += [f'Save as {form} file: "{name}.TextGrid"' for form, name in forms.items()]
    aligned.with_name("save.praat").write_text("\n".join(script))
    subprocess.run(["praat", "--run", "--no-pref-files", aligned.with_name("save.praat")], check=True)
    ours = [(each.turn.speaker, each.segments) for each in read_transcripts(aligned)]
    for name in ("long", "short", "chronological"):
        assert [(t.turn.speaker, t.segments) for t in read_transcripts(aligned.with_stem(name))] == ours
    with pytest.raises(InputError, match="binary form"):
        read_transcripts(aligned.with_stem("binary"))
