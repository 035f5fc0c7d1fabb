import pytest

from wfst_asr.base.errors import InputError
from wfst_asr.base.text.file_kinds import check_kind, kind_of


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("json", '[\n "open the door", "[unk]"]'),
        ("json", '{"audio": "a.wav", "text": "go"}\n'),
        ("keywords", "open the door /1e-20/\nstop\n"),
        ("ctm", ";; x\nrec 1 0.1 0.4 good 0.9\n"),
        ("stm", "rec A ann 0 2.5 <o,f0> good morning\n"),
        ("segments", "u1 rec 0.0 1.5\n"),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\nHello\n"),
        ("table", "client_id\tpath\tsentence\na\tb.mp3\tGo\n"),
        ("table", "wav_filename,wav_filesize,transcript\n"),
        ("files", "u1 audio/a.wav\nu2 sox b.wav -t wav - |\n"),
        ("trn", "go home (s1-a)\n(s1-b)\n"),
        ("arpa", "\n\\data\\\nngram 1=3\n"),
        ("labels", "0 500000 GO\n"),
        ("dictionary", "GO G OW1\nCAT K AE1 T\n"),
        ("named", "1272-128104-0000 MISTER QUILTER\nspk1_a GO\n"),
        (None, ""),
        (None, "[noise] n\n[unk]\n"),
        (None, "open the door\nturn (it) off\n"),
        ("named", "u1 A B C\nu2 R U OK\nu3 1 2 3 4\n"),
        ("named", "u1 P T S\nu2 AH B\n"),
        (None, "text t eh k s t\nid ih d\n"),
        (None, "exclaimed\t1\t0.0\t0.0\t0.0\tɪ k\n"),
        (None, "a\t0.99\t0.12\t1.0\t1.0\tə\n"),
    ],
)
def test_kinds(kind, text):
    assert kind_of(text) == kind


def test_another_kind_is_named(tmp_path):
    (tmp_path / "a.txt").write_text('["go"]')
    assert check_kind(tmp_path / "a.txt", "a list of phrases", "json") == "json"
    with pytest.raises(InputError, match=r"a\.txt: this seems to be JSON, not a dictionary"):
        check_kind(tmp_path / "a.txt", "a dictionary", "dictionary")
