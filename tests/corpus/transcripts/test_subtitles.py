import random
import re
from dataclasses import replace

import pytest

from tests.corpus.damage import survives_damage
from wfst_asr.base.errors import InputError
from wfst_asr.corpus import Segment, Transcript, read_corpus, read_words, write_results
from wfst_asr.corpus.transcripts.cues import TimedWord, break_into_cues
from wfst_asr.corpus.transcripts.transcript import ticks

SRT = """1
00:00:10,000 --> 00:00:12,000
{\\an8}<i>It cost</i>
$50, Mr. Lee &amp; co.

2
00:00:13,000 --> 00:00:14,000
♪ [door slams] ♪

3
00:00:20,000 --> 00:00:21,000
- Really?
"""
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

intro
00:10.000 --> 00:12.000 align:start
<v Ann><c.loud>It</c> <00:10.500>cost
$50, Mr. Lee &amp; co.

NOTE not said
at all

00:20.000 --> 00:21.000
- Really?
"""


def spoken(text, name="talk"):
    """Half a second to a word, and a second to each `_`."""
    time, segments = 0.0, []
    for word in text.split():
        if word != "_":
            segments.append(Segment(word, ticks(time), ticks(time + 0.5)))
        time += 1 if word == "_" else 0.5
    return Transcript(name, tuple(segments))


def written(path, transcript, **options):
    write_results([transcript], path, **options)
    return path.read_text()


@pytest.mark.parametrize(("name", "text"), [("a.srt", SRT), ("a.vtt", VTT), ("a.txt", SRT)], ids=range(3))
def test_only_the_speech_is_read(tmp_path, name, text):
    (tmp_path / name).write_text("\ufeff" + text, newline="\r\n")
    assert " ".join(read_words(tmp_path / name)["a"]) == "It cost $50, Mr. Lee & co. - Really?"
    survives_damage(tmp_path / name, text, read_words, 60)


def test_bad_times_are_placed(tmp_path):
    (tmp_path / "a.srt").write_text(SRT.replace("00:00:14,000", "soon"))
    with pytest.raises(InputError, match=r"a\.srt:7: expected times"):
        read_words(tmp_path / "a.srt")


def test_an_alignment_retimes_the_cues_and_keeps_their_text(tmp_path):
    (tmp_path / "talk.wav").touch()
    (tmp_path / "talk.srt").write_text(SRT)
    (utterance,) = read_corpus(tmp_path)
    aligned = replace(
        spoken("_ IT COST FIFTY DOLLARS MISTER LEE AND CO _ _ _ REALLY"), written=utterance.words
    )
    text = written(tmp_path / "new.srt", aligned, utterances=[utterance])
    assert re.findall(r"00:00:(\S+)", text) == ["01,000", "05,000", "05,000", "06,000", "08,000", "08,500"]
    assert re.sub(r"00:\S+", "", text).strip() == re.sub(r"00:\S+", "", SRT).strip()
    assert "It cost\n$50, Mr. Lee &amp; co.\n" in written(
        tmp_path / "new.vtt", aligned, utterances=[utterance]
    )


def test_cues_break_at_the_punctuation_of_the_written_text_and_at_pauses(tmp_path):
    text = "We met Dr. Jones in 1839. He was late, and so the whole party had to wait for him outside. Yes"
    said = re.sub("[.,]", "", text).upper().replace("1839", "EIGHTEEN THIRTY NINE").replace("YES", "_ YES")
    assert written(tmp_path / "a.vtt", replace(spoken(said), written=tuple(text.split()))).split("\n\n")[
        1:
    ] == [
        "00:00:00.000 --> 00:00:04.000\nWe met Dr. Jones in 1839.",
        "00:00:04.000 --> 00:00:11.000\nHe was late, and so the whole\nparty had to wait for him outside.",
        "00:00:12.000 --> 00:00:12.500\nYes",
        "",
    ]


def test_text_without_spaces_gets_none(tmp_path):
    aligned = replace(spoken("你 好 _ 再 见"), written=("你好。再见！",))
    assert re.findall("[^\x00-\x7f].*", written(tmp_path / "a.srt", aligned)) == ["你好。", "再见！"]


@pytest.mark.parametrize("seed", range(5))
def test_cues_keep_every_word_within_the_limits(seed):
    generator, time, words = random.Random(seed), 0.0, []
    for _ in range(300):
        text = "x" * generator.randint(1, 14) + generator.choice(["", "", "", "", ",", "."])
        words.append(TimedWord(text, ticks(time), ticks(time := time + generator.uniform(0.1, 0.7))))
        time += generator.choice([0] * 8 + [0.3, 2])
    cues = break_into_cues(words)
    assert [word for cue in cues for word in cue.text.split()] == [word.text for word in words]
    for text, start, end in cues:
        assert text.count("\n") <= 1 and max(map(len, text.split("\n"))) <= 42 and end - start <= ticks(7)


@pytest.mark.parametrize("suffix", ["srt", "vtt"])
def test_markup_in_words_stays_text(tmp_path, suffix):
    result = spoken(r"1 --> <b> <unk> {\an8} a\Nb &amp; R&D")
    text = written(tmp_path / f"talk.{suffix}", result)
    assert text.count("-->") == 1 and not re.search(r"<\w|\{\\|\\N", text)
    assert read_words(tmp_path / f"talk.{suffix}") == {"talk": result.words}
