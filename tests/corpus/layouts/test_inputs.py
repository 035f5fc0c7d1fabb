import numpy as np
import pytest
import soundfile

from tests.corpus.damage import survives_damage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.corpus import (
    Utterance,
    by_speaker,
    hold_out,
    read_corpus,
    read_inputs,
    splice_strings,
    validate,
)
from wfst_asr.corpus.feature_set import read_statics
from wfst_asr.features import FrontEnd, duration, read_htk


def make(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def rows(utterances):
    return [(u.name, u.speaker, u.words and " ".join(u.words)) for u in utterances]


@pytest.mark.parametrize(
    ("folder", "subset", "sizes"),
    [
        ("an4", "test", (130, 10, 773)),
        ("an4", None, (1078, 84, 6215)),
        ("an4/wav/an4test_clstk/fcaw", None, (13, 1, 74)),
        ("fsdd", "test", (300, 6, 300)),
        ("fsdd/recordings", "train", (2700, 6, 2700)),
        ("librispeech", "dev-clean-1h", (471, 40, 9966)),
    ],
)
def test_published_corpora(shared, folder, subset, sizes):
    utterances = read_corpus(shared / "corpora" / folder, subset=subset)
    assert (len(utterances), len(by_speaker(utterances)), sum(len(u.words) for u in utterances)) == sizes
    assert all(u.path.is_file() for u in utterances)


def test_downloads_unpacked_into_a_folder(tmp_path):
    make(
        tmp_path,
        {
            "a/an4/etc/an4_test.fileids": "set/bob/u1\n",
            "a/an4/etc/an4_test.transcription": "<s> A(2) B </s> (U1)\n",
            "a/an4/wav/set/bob/u1.sph": "",
            "l/LibriSpeech/dev/7/8/7-8.trans.txt": "7-8-0 HI\n7-8-1 LOST\n",
            "l/LibriSpeech/dev/7/8/7-8-0.flac": "",
        },
    )
    assert rows(read_corpus(tmp_path / "a", subset="test")) == [("u1", "bob", "A B")]
    assert rows(read_corpus(tmp_path / "l", subset="dev")) == [("7-8-0", "7", "HI"), ("7-8-1", "7", "LOST")]
    with pytest.raises(InputError, match="no subset dev; found test"):
        read_corpus(tmp_path / "a", subset="dev")


KALDI = {
    "wav.scp": "rec audio/my talk.wav\n",
    "segments": "u1 rec 0.5 1.5\nu2 rec 2 -1 1\n",
    "text": 'u1 \'em "go"\nu2\n',
    "utt2spk": "u1 ann\nu2 ann\n",
    "audio/my talk.wav": "",
}


def test_a_kaldi_folder(tmp_path):
    audio = tmp_path / "audio/my talk.wav"
    utterances = read_corpus(make(tmp_path, KALDI))
    assert utterances == [
        Utterance("u1", audio, "ann", ("'em", '"go"'), 0.5, 1.5, 0),
        Utterance("u2", audio, "ann", (), 2.0, None, 1),
    ]
    assert [Utterance.from_tree(u.to_tree()) for u in utterances] == utterances


def test_a_piped_entry_is_refused(tmp_path):
    make(tmp_path, {"wav.scp": f"rec touch {tmp_path}/ran |\n"})
    with pytest.raises(InputError, match=r"wav\.scp:1: .*never run"):
        read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


LIST = 'f/x-ann1.mfc\ny-bob1.mfc=f/long.mfc[10,19]\n"f/my z-ann2.wav"\nf\\w-bob2.wav out/w.mfc\n'


def test_an_htk_list_with_its_mlf_and_a_mask(tmp_path):
    make(tmp_path, dict.fromkeys(["f/x-ann1.mfc", "f/long.mfc", "f/my z-ann2.wav", "f/w-bob2.wav"], ""))
    make(tmp_path, {"all.scp": LIST, "all.mlf": '#!MLF!#\n"*/x-ann1.lab"\nA\n.\n"*/*-bob?.lab"\nB\n.\n'})
    utterances = read_corpus(tmp_path / "all.scp", speakers="*-%%%*.mfc")
    expected = [
        ("x-ann1", "ann", "A"),
        ("y-bob1", "bob", "B"),
        ("my z-ann2", "ann", None),
        ("w-bob2", "bob", "B"),
    ]
    assert rows(utterances) == expected
    assert (utterances[1].first_frame, utterances[1].last_frame) == (10, 19)
    assert all(u.path.is_file() for u in utterances)
    assert read_corpus(tmp_path, speakers="*-%%%*") == utterances
    assert {u.speaker for u in read_corpus(tmp_path, speakers="*/%/*.mfc")} == {"f"}
    with pytest.raises(WfstAsrError, match="does not match y-bob1"):
        read_corpus(tmp_path, speakers="x-%%%*")


def test_a_folder_with_text_beside_the_audio(tmp_path, caplog):
    make(tmp_path, dict.fromkeys(["ann/a.WAV", "ann/._a.wav", "bob/wav/b.flac", "c.mfc", "d.wav"], ""))
    make(tmp_path, {"ann/a.txt": "Go,\n2 4 6", "bob/wav/b.lab": "0 9 <s>\n9 20 HI", "c.lab": "one two"})
    (tmp_path / "d.txt").write_bytes(b"caf\xe9")
    (tmp_path / "ann/loop").symlink_to(tmp_path)
    expected = [("c", "c", "one two"), ("d", "d", None), ("a", "ann", "Go, 2 4 6"), ("b", "bob", "HI")]
    assert rows(read_corpus(tmp_path)) == expected
    assert "d.txt:1: this is not UTF-8" in caplog.text


def test_inputs_and_a_speaker_table(tmp_path):
    make(tmp_path, {"a/u.wav": "", "b/u.flac": "", "spk": "utterance,speaker\nu, Ann Lee\ngone\tBob\n"})
    utterances = read_inputs([tmp_path / "a", tmp_path / "gone.wav"], speakers=tmp_path / "spk")
    assert rows(utterances) == [("u", "Ann Lee", None), ("gone", "Bob", None)]
    assert [u.name for u in read_inputs([tmp_path / "a/u.wav", tmp_path / "b"])] == ["a-u", "b-u"]
    with pytest.raises(InputError, match=r"name u: .*a/u\.flac and .*a/u\.wav"):
        read_inputs([make(tmp_path, {"a/u.flac": ""}) / "a"])


@pytest.mark.parametrize("name", ["wav.scp", "segments", "text", "utt2spk"])
def test_damaged_kaldi_folders(tmp_path, name):
    survives_damage(make(tmp_path, KALDI) / name, KALDI[name], lambda path: read_corpus(path.parent), 80)


def test_damaged_lists_and_labels(tmp_path):
    survives_damage(tmp_path / "a.scp", LIST, read_corpus)
    make(tmp_path, {"u.wav": ""})
    survives_damage(tmp_path / "u.lab", "0 5 a -1.0 A\n5 9 b\n///\nB\n", lambda _: read_corpus(tmp_path))


@pytest.mark.parametrize(("speakers", "shared_speakers"), [(20, False), (2, True), (1, True)])
def test_holding_out(tmp_path, speakers, shared_speakers):
    utterances = [Utterance(f"u{n}", tmp_path, f"s{n % speakers}") for n in range(100)]
    kept, held = hold_out(utterances, 0.1)
    assert (len(kept), len(held)) == (90, 10)
    assert bool(by_speaker(kept).keys() & by_speaker(held).keys()) == shared_speakers
    assert hold_out(utterances[::-1], 0.1)[1] == held[::-1] != hold_out(utterances, 0.1, seed=1)[1][::-1]


def test_splicing_uses_each_recording_equally_often(tmp_path):
    generator = np.random.default_rng(0)
    audio = {
        f"{d}_{s}_0": generator.integers(-32768, 32768, 50 + d, np.int16) for d in range(10) for s in "ab"
    }
    for name, samples in audio.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    recordings = {u.name: u for u in read_corpus(tmp_path)}
    strings, sources = splice_strings(recordings.values(), tmp_path / "out", repeats=3)
    assert sorted(name for names in sources.values() for name in names) == sorted([*audio] * 3)
    for string in strings:
        parts = [recordings[name] for name in sources[string.name]]
        assert 1 <= len(parts) <= 7 and {part.speaker for part in parts} == {string.speaker}
        assert string.words == tuple(part.words[0] for part in parts)
        expected = np.concatenate([audio[part.name] for part in parts])
        assert np.array_equal(soundfile.read(string.path, dtype="int16")[0], expected)
    assert read_corpus(tmp_path / "out") == strings
    assert splice_strings(reversed(recordings.values()), tmp_path / "again", repeats=3).sources == sources


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "utterance,speaker\na,Ann Lee\nb,Bo\n"),
        ("s.CSV", '"a";"Ann Lee";\nb;Bo;\n;;\n'),
        ("s.tsv", "a\tAnn Lee\t\nb\t\tBo\n"),
        ("s.txt", 'a "Ann Lee"\nb, Bo\nc,1 Cy\nc,2 Cy\n'),
    ],
)
def test_speaker_tables_as_spreadsheets_save_them(tmp_path, name, text):
    make(tmp_path, {"all.scp": "a.wav\nb.wav\n", name: text})
    utterances = read_corpus(tmp_path / "all.scp", speakers=tmp_path / name)
    assert [utterance.speaker for utterance in utterances] == ["Ann Lee", "Bo"]


@pytest.mark.parametrize(
    "text",
    [
        "Recorded in May\n\nsex,File Name,Speaker\nf,a.wav,Ann\nm,b.wav,Bo\n",
        "a\tAnn\tf\nb\tBo\tm\n",
        "a Ann f\nb Bo m\n",
        "speaker utterance\nAnn a\nBo b\n",
        "a.wav;Ann;34\nb.wav;Bo;\n",
    ],
)
def test_speaker_tables_with_more_columns(tmp_path, text):
    make(tmp_path, {"all.scp": "a.wav\nb.wav\n", "table": text})
    assert [u.speaker for u in read_corpus(tmp_path / "all.scp", speakers=tmp_path / "table")] == [
        "Ann",
        "Bo",
    ]


def test_common_voice(tmp_path):
    head = "client_id\tpath\tsentence_id\tsentence\tup_votes\n"
    first, second = 'x\ta.mp3\ts\t"An open quote\t2\n', 'y\tb.mp3\ts\tSay "hi"\t2\n'
    tables = {
        "train": first,
        "test": second,
        "dev": "",
        "validated": first + second,
        "other": "z\tc.mp3\ts\tNo\t0",
    }
    make(tmp_path, {f"{name}.tsv": head + text for name, text in tables.items()} | {"clips/a.mp3": ""})
    assert rows(read_corpus(tmp_path)) == [("b", "y", 'Say "hi"'), ("a", "x", '"An open quote')]
    assert read_corpus(tmp_path, subset="train") == read_corpus(tmp_path / "train.tsv")
    assert read_corpus(tmp_path / "train.tsv")[0].path == tmp_path / "clips/a.mp3"
    survives_damage(tmp_path / "train.tsv", head + first + second, read_corpus, 60)


def test_tables_of_audio_and_of_transcripts(tmp_path):
    table = 'file_name,transcription\nann/1.wav,"Yes, ""sir"""\nbob/1.wav,no\n'
    make(tmp_path, {"metadata.csv": table, "ann/1.wav": "", "bob/1.wav": ""})
    expected = [("ann-1", 'Yes, "sir"'), ("bob-1", "no")]
    assert [row[::2] for row in rows(read_corpus(tmp_path))] == expected
    (tmp_path / "metadata.csv").rename(tmp_path / "said.csv")
    assert [row[::2] for row in rows(read_corpus(tmp_path))] == expected


def test_names_that_repeat_take_their_folders(tmp_path):
    make(
        tmp_path,
        {"c/ann/wav/01.wav": "", "c/ann/wav/01.lab": "yes", "c/bob/01.wav": "", "c/bob/01.lab": "no"},
    )
    expected = [("ann-01", "ann", "yes"), ("bob-01", "bob", "no")]
    assert rows(read_corpus(tmp_path / "c")) == expected
    make(tmp_path, {"a.mlf": '#!MLF!#\n"*/bob/01.lab"\nno\n.\n"*/ann/wav/01.lab"\nyes\n.\n'})
    assert rows(read_corpus(tmp_path / "c", transcripts=tmp_path / "a.mlf")) == expected


def test_kaldi_sets_may_share_names_or_utterances(tmp_path):
    for part, file in (("train", "a"), ("train_small", "a"), ("test", "b")):
        make(tmp_path, {f"{part}/wav.scp": f"u1 {file}.wav", f"{part}/text": f"u1 {file}", f"{file}.wav": ""})
    found = [(u.name, u.path.name) for u in read_corpus(tmp_path) if u.words]
    assert found == [("test-u1", "b.wav"), ("train-u1", "a.wav")]


def test_an_stm_cuts_its_recordings(tmp_path):
    stm = "call A ann 1 2 <o,f> { a / b } c\ncall A gap 2 3\ncall B bob 0 9 "
    stm += "IGNORE_TIME_SEGMENT_IN_SCORING\ncall B bob 9 10 d"
    make(tmp_path, {"stm/call.stm": stm, "sph/call.sph": ""})
    utterances = read_corpus(tmp_path / "stm/call.stm")
    found = [(u.speaker, u.words, u.start, u.end, u.channel, u.path.name) for u in utterances]
    assert found == [("ann", ("a", "c"), 1, 2, 0, "call.sph"), ("bob", ("d",), 9, 10, 1, "call.sph")]
    assert read_corpus(tmp_path) == read_corpus(tmp_path / "sph", transcripts=tmp_path / "stm") == utterances


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("u1.txt", "0.000000\t1.500000\tgo on\n\\\t100.0\t200.0\n1.5\t2.25\tnow\n"),
        ("u1.lab", "0.0 1.5 go on now"),
        ("u1.txt", "0 46797 go on now"),
        ("u1.txt", "u1 go on now"),
        ("u1.txt", "1\n00:00:01,000 --> 00:00:02,000\ngo on now\n"),
        ("u1.lab", '#!MLF!#\n"*/u1.lab"\ngo\non\nnow\n.\n'),
    ],
)
def test_a_file_beside_the_audio_is_read_as_what_it_is(tmp_path, name, text):
    assert rows(read_corpus(make(tmp_path, {"u1.wav": "", name: text}))) == [("u1", "u1", "go on now")]


def test_sentences_without_names_serve_a_lone_recording_or_a_list(tmp_path):
    make(tmp_path, {"a.wav": "", "b.wav": "", "all.scp": "b.wav\na.wav", "said": "eins zwei\ndrei"})
    assert rows(read_corpus(tmp_path / "a.wav", transcripts=tmp_path / "said")) == [
        ("a", "a", "eins zwei drei")
    ]
    assert [u.words for u in read_corpus(tmp_path / "all.scp", transcripts=tmp_path / "said")] == [
        ("eins", "zwei"),
        ("drei",),
    ]
    with pytest.raises(InputError, match="no transcript for any"):
        read_corpus(tmp_path, transcripts=tmp_path / "said")
    with pytest.raises(InputError, match="no list of audio files"):
        read_corpus((tmp_path / "said").rename(tmp_path / "said.txt"))


def test_numbered_prompts_are_not_spoken_digits(tmp_path):
    assert [u.words for u in read_corpus(make(tmp_path, {"1_ann_0.wav": "", "2_ann_0.wav": ""}))] == [
        None,
        None,
    ]
    make(tmp_path, {f"{n}_ann_0.wav": "" for n in range(10)} | {"text": "0_ann_0 hello"})
    assert read_corpus(tmp_path)[0].words == ("hello",)


def test_file_names_match_in_either_unicode_form(tmp_path):
    make(tmp_path, {"cafe\u0301.wav": "", "café.txt": "ole\u0301", "all.scp": "café.wav"})
    for utterances in (read_corpus(tmp_path), read_corpus(tmp_path / "all.scp")):
        assert rows(utterances) == [("café", "café", "olé")] and utterances[0].path.exists()


@pytest.mark.parametrize("line", ["my a.wav", "dir/a.wav a.mfc", "a=dir/a.wav", "dir/a.wav"])
def test_an_htk_list_may_be_called_wav_scp(tmp_path, line):
    make(tmp_path, {"my a.wav": "", "dir/a.wav": "", "wav.scp": line})
    (utterance,) = read_corpus(tmp_path / "wav.scp")
    assert utterance.path.exists() and utterance.name in ("a", "my a")


def test_kaldis_features_are_utterances(tmp_path):
    entries = {"feats.scp": "u1 raw.ark:3[1:3]\n", "raw.ark": "u1 [\n1 2\n3 4\n5 6\n7 8 ]\n"}
    make(tmp_path, KALDI | entries)
    (utterance,) = read_corpus(tmp_path / "feats.scp")
    assert (utterance.speaker, utterance.turn.recording, utterance.turn.start) == ("ann", "rec", 0.5)
    assert validate([utterance], phone_seconds=0.01).ok and duration(utterance.path) == pytest.approx(0.03)
    front_end = FrontEnd(kind="user", from_audio=False, coefficients=2, c0=False, energy=False)
    assert read_statics(utterance, front_end)[0][0].tolist() == [[3, 4], [5, 6], [7, 8]]
    assert [duration(u.path) for u in read_corpus(tmp_path / "raw.ark")] == [0.04]


def test_numpys_matrices_count_where_there_is_no_audio(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[[0, -np.inf]] * 3]))
    (utterance,) = read_corpus(tmp_path)
    assert read_htk(utterance.path).frames.tolist() == [[0, -1e10]] * 3
    assert [u.path.name for u in read_corpus(make(tmp_path, {"a.wav": ""}))] == ["a.wav"]
    np.save(tmp_path / "a.npy", np.array([[{}]]))
    with pytest.raises(InputError, match="not a NumPy array of numbers"):
        duration(tmp_path / "a.npy")
