import pytest

from tests.corpus.damage import survives_damage
from wfst_asr.base.errors import InputError
from wfst_asr.language.lexicon.dictionary import read_dictionary, write_dictionary
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation


def entries(tmp_path, text):
    (tmp_path / "dict").write_bytes(text.encode())
    lexicon = read_dictionary(tmp_path / "dict")
    return [(e.word, " ".join(e.phones), e.probability, e.output) for e in lexicon.pronunciations()]


HTK = '<s> [] sil\n"NEW YORK" [New York] 0.25 n y sp\n\\\'TIS t ih z\ncaf\\303\\251 1e-1 k\n'


def test_htk(tmp_path):
    expected = [
        ("<s>", "sil", 1, ""),
        ("NEW YORK", "n y sp", 0.25, "New York"),
        ("'TIS", "t ih z", 1, None),
        ("café", "k", 0.1, None),
    ]
    assert entries(tmp_path, HTK) == expected
    assert entries(tmp_path, "\ufeff" + HTK.replace("\n", " \r\n\r\n")) == expected


def test_cmudict(tmp_path):
    text = (
        ";;; notes\n# more\n'EM  AH0 M\n'N'  N\n\"QUOTE  K\n#HASH  HH\n;SEMI  S\nA  AH0\nA(2)  EY1 # letter\n"
    )
    assert [entry[:2] for entry in entries(tmp_path, text)] == [
        ("'EM", "AH0 M"),
        ("'N'", "N"),
        ('"QUOTE', "K"),
        ("#HASH", "HH"),
        (";SEMI", "S"),
        ("A", "AH0"),
        ("A", "EY1"),
    ]


def test_kaldi(tmp_path):
    assert entries(tmp_path, "a\t1\tr\\ a\n[noise]\t0.5\tNSN\n") == [
        ("a", "r\\ a", 1, None),
        ("[noise]", "NSN", 0.5, None),
    ]
    assert entries(tmp_path, "y 1 r\nb b\n")[0] == ("y", "1 r", 1, None)


def test_mfa_columns_are_probabilities(tmp_path):
    text = "ab\t0.99\t0.12\t1.0\t1.3\ta b\ncd\t1\t0.0\t0.0\t0.0\t9 d\nef\t1\te f\ngh\tg h\n"
    assert [entry[:3] for entry in entries(tmp_path, text)] == [
        ("ab", "a b", 0.99),
        ("cd", "9 d", 1),
        ("ef", "e f", 1),
        ("gh", "g h", 1),
    ]
    pauses = [entry.pause_probability for entry in read_dictionary(tmp_path / "dict").pronunciations()]
    assert pauses == [0.12, None, None, None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hà nội\th a n\nnội\tn o\n", ("hà nội", "h a n", 1, None)),
        ("room 1\t0.5\tr w\nb\tb\n", ("room 1", "r w", 0.5, None)),
        ("new york(2)\tn y\n", ("new york", "n y", 1, None)),
        ("a 0.5\tx y\n", ("a", "x y", 0.5, None)),
        ("a 1\tx y\n", ("a", "x y", 1, None)),
        ("a [A]\tx y\n", ("a", "x y", 1, "A")),
        ("a x y\t# note\n", ("a", "x y", 1, None)),
        ("a x\ty\tz\n", ("a", "x y z", 1, None)),
        ('"a b"\t"x y"\n', ("a b", "x y", 1, None)),
        ("r2-d2 aa r\n", ("r2-d2", "aa r", 1, None)),
        ("cafe\u0301 k\n", ("café", "k", 1, None)),
    ],
)
def test_where_the_headword_ends(tmp_path, text, expected):
    assert entries(tmp_path, text)[0] == expected


@pytest.mark.parametrize(
    ("text", "seems"),
    [
        ('{"a": ["AH"]}', "JSON"),
        ("spk1-001 hello there\nspk1-002 good morning\n", "a transcript"),
        ("word\tpronunciation\ngo\tg o\n", "a title or a header"),
        ("<eps> 0\nhello 1\n", "a symbol table"),
        ("hello,h e l o\ngo,g o\n", "a table with commas"),
        ("hello\t/həˈloʊ/\n", "between slashes"),
        ("\\data\\\nngram 1=2\n", "ARPA"),
    ],
)
def test_other_formats_are_named(tmp_path, text, seems):
    with pytest.raises(InputError, match=f"seems to be .*{seems}"):
        entries(tmp_path, text)


def test_a_further_column_is_not_taken_for_phones(tmp_path):
    with pytest.raises(InputError, match="a column after the phones"):
        entries(tmp_path, "a b\tx y\tnoun\nc\tz\tverb\n")


def test_awkward_inputs(shared):
    assert list(read_dictionary(shared / "inputs/apostrophes.dict")) == ["'EM", "'TIS", "O'CLOCK"]
    assert read_dictionary(shared / "inputs/numeric-phones.dict").phones == ("2", "9", "f", "n")
    with pytest.raises(InputError, match=":2: the word blue has no phones"):
        read_dictionary(shared / "inputs/no-phones.dict")


@pytest.mark.parametrize(
    ("text", "message"),
    [("a 1.5 b", "at most 1"), ("a [b c", "no closing"), ("a [b]", "no phones"), ("\n", "no entries")],
)
def test_faults(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        entries(tmp_path, text)


def test_written_entries_come_back(tmp_path):
    words = ["'EM", "'N'", '"', "A B", "#", ";;;", "F(2)", "\\", "字"]
    lexicon = Lexicon(
        Pronunciation(word, phones, probability, output)
        for word in words
        for phones, probability, output in [
            (("1", "#"), 1.0, None),
            (("[a]", "r\\", "'"), 1e-7, "x] 'y'"),
            (("a",), 0.5, ""),
        ]
    )
    write_dictionary(lexicon, tmp_path / "out")
    assert read_dictionary(tmp_path / "out") == lexicon


def test_damage(tmp_path):
    survives_damage(tmp_path / "dict", HTK, read_dictionary, 400)
