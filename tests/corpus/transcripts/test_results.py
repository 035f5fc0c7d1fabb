import json
from dataclasses import replace

import pytest
from praatio import textgrid

from tests.corpus.damage import survives_damage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.corpus import Mlf, Segment, Transcript, read_transcripts, read_words, write_results
from wfst_asr.corpus.transcripts.labels import untimed

FRAME = 100_000
FORMATS = ["mlf", "ctm", "trn", "txt", "json"]


def word(label, frame, phones, **fields):
    """Two states to a phone, a frame to a state, and a score of -1 to a frame."""

    def span(label, first, frames, **fields):
        return Segment(label, first * FRAME, (first + frames) * FRAME, -float(frames), **fields)

    parts = tuple(
        span(phone, at, 2, model=phone.upper(), parts=(span("s2", at, 1), span("s3", at + 1, 1)))
        for at, phone in zip(range(frame, frame + 99, 2), phones, strict=False)
    )
    return span(label, frame, 2 * len(phones), parts=parts, **fields)


RESULT = Transcript(
    "u",
    (
        word("sil", 0, ["sil"], silent=True),
        word("'EM", 2, ["a", "m"], confidence=0.5, variant=2, lm=-0.25),
        word("sil", 6, ["sil"], silent=True),
        word("5", 8, ["f"]),
    ),
    "partial",
    True,
    ("tag",),
    {"slot": "value"},
)


def written(tmp_path, name, transcripts=(RESULT,), **options):
    write_results(transcripts, tmp_path / name, **options)
    return (tmp_path / name).read_text().splitlines()


def test_a_word_mlf_adds_a_pause_to_the_word_before(tmp_path):
    expected = ['"*/u.rec"', r"200000 800000 \'EM -6.000000", '800000 1000000 "5" -2.000000', "."]
    assert written(tmp_path, "a.mlf")[1:] == expected


def test_the_last_word_takes_neither_the_final_pause_nor_untranscribed_speech(tmp_path):
    other = word("<untranscribed>", 2, ["x"], silent=True, flag="untranscribed")
    result = Transcript(
        "u", (word("A", 0, ["a"]), other, word("B", 4, ["b"]), word("sil", 6, ["s"], silent=True))
    )
    assert written(tmp_path, "a.mlf", [result])[2:4] == ["0 200000 A -2.000000", "400000 600000 B -2.000000"]


def test_phone_and_state_mlfs_have_hvites_columns(tmp_path):
    assert written(tmp_path, "a.mlf", level="phone")[2:6] == [
        "0 200000 SIL -2.000000 sil",
        r"200000 400000 A -2.000000 \'EM",
        "400000 600000 M -2.000000",
        "600000 800000 SIL -2.000000",
    ]
    lines = written(tmp_path, "a.mlf", level="state")
    assert lines[4:6] == [r"200000 300000 s2 -1.000000 A -2.000000 \'EM", "300000 400000 s3 -1.000000"]
    assert read_words(tmp_path / "a.mlf") == {"u": ("'EM", "5")}


def test_line_formats_leave_silence_out(tmp_path, capsys):
    assert written(tmp_path, "a.ctm") == ["u 1 0.02 0.04 'EM 0.5000", "u 1 0.08 0.02 5"]
    assert written(tmp_path, "a.trn") == ["'EM 5 (u)"]
    assert written(tmp_path, "a.txt", level="phone") == ["u a m f"]
    write_results([RESULT], None)
    assert capsys.readouterr().out == "u 'EM 5\n"


def test_json_holds_everything(tmp_path):
    assert json.loads("".join(written(tmp_path, "a.json")))[0]["segments"][1]["end"] == 0.06
    assert read_transcripts(tmp_path / "a.json") == [RESULT]


@pytest.mark.parametrize("suffix", [*FORMATS, "mlf.gz", "TextGrid"])
def test_odd_names_and_words_stay_text(tmp_path, suffix):
    names = ["../up", "my talk (1)", '"q', "a*?%2F\\101", "字.v1", ";;x", "a\nb"]
    words = [".", "///", '"a"', "'N'", "-1.5", "<b>", "a\\b", "é字", "(x)", "#!MLF!#"]
    segments = tuple(word(label, 2 * n, ["a"]) for n, label in enumerate(words))
    write_results([Transcript(name, segments) for name in names], tmp_path / f"out.{suffix}")
    (made,) = tmp_path.iterdir()
    assert read_words(made) == dict.fromkeys(names, tuple(words))


def test_a_textgrid_has_a_tier_for_each_level(tmp_path):
    write_results([RESULT], tmp_path / "u.TextGrid", level="state")
    grid = textgrid.openTextgrid(tmp_path / "u.TextGrid", False)
    assert [tuple(entry) for entry in grid.getTier("words")] == [(0.02, 0.06, "'EM"), (0.08, 0.1, "5")]
    assert [len(tier) for tier in grid.tiers] == [2, 5, 10]
    write_results([Transcript("v")], tmp_path / "v.TextGrid")
    assert read_words(tmp_path / "v.TextGrid") == {"v": ()}


def test_what_cannot_be_written_is_named(tmp_path):
    for name, level, cause in [
        ("a.doc", "word", "must end in"),
        ("a.ctm", "word", "no times"),
        ("a.mlf", "phone", "no phone"),
    ]:
        with pytest.raises(WfstAsrError, match=cause):
            write_results([untimed("u", ["a"])], tmp_path / name, level=level)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("decode/ml.trigram", "word"),
        ("decode/hvite.nbest", "word"),
        ("align/ml", "state"),
        ("align/tee.phones", "phone"),
    ],
)
def test_htks_files_come_back_line_for_line(shared, tmp_path, name, level):
    path = shared / f"htk/results/{name}.mlf"
    assert written(tmp_path, "a.mlf", read_transcripts(path), level=level) == path.read_text().splitlines()


def test_levels_nest(shared):
    first = read_transcripts(shared / "htk/results/align/ml.mlf")[0]
    assert first.words == ("RUBOUT", "G", "M", "E", "F", "THREE", "NINE")
    assert first.segments[1].parts[0].parts[1] == Segment("s3", 3600000, 4000000, -338.151489)


def test_patterns_and_redirection(tmp_path):
    (tmp_path / "labels/deep").mkdir(parents=True)
    (tmp_path / "labels/r1.lab").write_text("0 500000 FLAT\n")
    (tmp_path / "labels/deep/r2.lab").write_text("DEEP\n")
    entries = [
        '"*/one_*.lab"\nONE\n.',
        '"*/one_2.lab"\nLATE\n.',
        '"a/x.lab"\nA\n.',
        '"*\\b\\x.lab"\nB\n.',
        '"*" => labels',
    ]
    (tmp_path / "a.mlf").write_text("\n".join(["#!MLF!#", *entries]))
    mlf = Mlf(tmp_path / "a.mlf")
    places = [("one_2", "."), ("x", "/c/a"), ("x", "/c/b"), ("r1", "."), ("r2", "/c/deep"), ("r2", "/c")]
    assert [t.words[0] for place in places for t in mlf.find(*place)] == ["ONE", "A", "B", "FLAT", "DEEP"]
    with pytest.raises(InputError, match="x already has an entry"):
        mlf.transcripts()
    (tmp_path / "b.mlf").write_text('#!MLF!#\n"*.lab" -> "labels"')
    assert read_words(tmp_path / "b.mlf") == {"r1": ("FLAT",)}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mlf", '"*/a.lab"\nA\n.', ":1: an MLF starts with"),
        ("a.mlf", '#!MLF!#\n"*/a.lab"\nA\n', ":2: the file ends early"),
        ("a.mlf", '#!MLF!#\n"*/a.lab"\nA\n"*/b.lab"\nB\n.', ":4: .*needs a line with"),
        ("a.mlf", '#!MLF!#\n"*/a.lab"\nGO HOME\n.', ":3: expected one label to a line"),
        ("a.txt", "u a\nu b", ":2: u is already on line 1"),
        ("a.trn", "a (u)\nb", ":2: expected"),
        ("a.ctm", "u 1 0,5 1 a", ":1: expected"),
        ("a.json", "[" * 100_000, "not a list of results"),
        ("a.TextGrid", "words", "not a TextGrid"),
    ],
    ids=range(9),
)
def test_faults_are_placed(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_transcripts(tmp_path / name)


@pytest.mark.parametrize("suffix", [*FORMATS, "TextGrid"])
def test_windows_files_and_damage(tmp_path, suffix):
    path = tmp_path / f"u.{suffix}"
    results = [RESULT] if suffix == "TextGrid" else [RESULT, replace(RESULT, name="v")]
    lines = written(tmp_path, path.name, results, level="state" if suffix == "mlf" else "word")
    clean = read_transcripts(path)
    path.write_bytes(("\ufeff" + "\r\n".join(lines) + "\r\n\r\n").encode())
    assert read_transcripts(path) == clean
    survives_damage(path, "\n".join(lines) + "\n", read_transcripts)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("u.lab", "4 0 7", "4 0 7"),
        ("u.lab", "10 20 MAIN STREET", "10 20 MAIN STREET"),
        ("u.lab", "0 5000000 7", "7"),
        ("u.lab", "0.0 0.5 GO", "GO"),
        ("u.trn", ";; results (first pass)\nGO (u)", "GO"),
        ("u.txt", "# Results\n#\nu GO", "GO"),
        ("u.hyp", ";; results\nGO (u)", "GO"),
    ],
)
def test_spoken_numbers_are_not_times_and_comments_are_not_words(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    assert read_words(tmp_path / name) == {"u": tuple(words.split())}
