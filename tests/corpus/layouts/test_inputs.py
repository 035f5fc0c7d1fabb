import numpy as np
import pytest
import soundfile

from tests.corpus.damage import survives_damage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.corpus import Utterance, by_speaker, hold_out, read_corpus, read_inputs, splice_strings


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
    with pytest.raises(InputError, match=r"name u: .*a/u\.wav and .*b/u\.flac"):
        read_inputs([tmp_path / "a/u.wav", tmp_path / "b"])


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
