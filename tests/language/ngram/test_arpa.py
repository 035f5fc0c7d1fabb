import random

import numpy as np
import pytest

from tests.language.lm_reference import arpa_text, ngrams_of, random_ngrams, random_sentences
from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.language.ngram.arpa import read_arpa, read_lm, write_lm
from wfst_asr.language.ngram.estimation import perplexity, train_lm

CLEAN = """\\data\\
ngram 1=4
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-0.5\t</s>
-0.25\t'EM\t0.125
-1\tCAFÉ

\\2-grams:
-0.125\t<s> 'EM
-0.75\t'EM CAFÉ

\\end\\
"""


def read(folder, text):
    (folder / "lm.arpa").write_bytes(text.encode())
    return read_arpa(folder / "lm.arpa")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", "   ").replace("\n", " \n\n  ").rstrip(),
        "A header is \\data\\\n\\data\\\nngram 1=nr\n\\1-grams:\n\\end\\\n" + CLEAN + "and more",
        CLEAN.replace("ngram 1=4", "NGRAM  1 =   4").replace("grams", "GRAMS"),
        CLEAN.replace("-0.125", "-1.25E-01").replace("\t0.125", "\t+.125").replace("-99", "-inf"),
        CLEAN.replace("<s>", "!ENTER").replace("</s>", "!EXIT"),
        CLEAN.replace("s>", "S>"),
        CLEAN.replace("'EM", "\\'EM").replace("É", "\\303\\211"),
        CLEAN.replace("2=2", "2=3").replace("\\2-grams:", "\\2-grams:\n-1 </s> <s>"),
        CLEAN.replace("'EM CAFÉ", "'EM CAFÉ -0.3"),
        CLEAN.replace("2=2", "2=2\nngram 3=0"),
    ],
)
def test_dialects_read_alike(tmp_path, text):
    assert ngrams_of(read(tmp_path, text)) == ngrams_of(read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.75", "x", ":13: a 2-gram must start with its log probability"),
        ("-0.75", "nan", ":13: a 2-gram must start"),
        ("-0.75", "0.75", ":13: a log probability can't be above 0"),
        ("'EM CAFÉ", "'EM", ":13: this 2-gram has too few words"),
        ("'EM CAFÉ", "'EM TEA", ":13: a word of this 2-gram is not among the 1-grams"),
        ("'EM CAFÉ", "'EM CAFÉ 'EM", ":13: only a back-off weight"),
        ("2=2", "2=999999999999", "counts 999999999999 2-grams, but there are 2"),
        ("\\2-grams:", "\\3-grams:", r":11: expected \\2-grams:"),
        ("\\end\\", "", r"expected \\end"),
        ("\\data\\", "", "no ARPA file"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz", "lm.bin"])
def test_round_trip(tmp_path, name):
    words = [f"word-number-{number}é" for number in range(9000)]
    model = train_lm([*random_sentences(0, 300, words), words], order=4)
    write_lm(model, tmp_path / name)
    again = read_lm(tmp_path / name)
    assert again.words == model.words
    for before, after in zip(model.tables, again.tables, strict=True):
        np.testing.assert_allclose(after, before, rtol=0, atol=1e-5)


def test_block_boundaries_do_not_matter(tmp_path, monkeypatch):
    text = arpa_text(random_ngrams(0, 4), 4).replace("\n", "\r\n")
    whole, read_chunks = ngrams_of(read(tmp_path, text)), files.read_chunks
    for size in range(80, 100):
        monkeypatch.setattr(files, "read_chunks", lambda path, _, size=size: read_chunks(path, size))
        assert ngrams_of(read(tmp_path, text)) == whole


def test_mutated_files_parse_or_raise_our_error(tmp_path):
    rng, parsed = random.Random(0), 0
    clean = arpa_text(random_ngrams(0, 3), 3).encode()
    for _ in range(600):
        data = bytearray(clean)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 30])] = rng.choice(
                [b"", b"\n", b" ", b"\\", b"e99", b"\xff", b"a", b"-"]
            )
        (tmp_path / "lm.arpa").write_bytes(data)
        try:
            model = read_arpa(tmp_path / "lm.arpa")
        except InputError:
            continue
        assert model.from_tree(model.to_tree()).to_acceptor().fst.state_count
        parsed += 1
    assert parsed


@pytest.mark.parametrize("name", ["clean", "spaces", "empty-top-order", "across-sentences", "enter-exit"])
def test_other_toolkits_files(shared, name):
    model, clean = (read_lm(shared / "inputs" / f"{stem}.arpa") for stem in (name, "clean"))
    assert perplexity(model, shared / "inputs/colours.txt").perplexity == pytest.approx(3.0261, abs=1e-4)
    assert model.to_acceptor().to_pynini() == clean.to_acceptor().to_pynini()


def test_a_file_cut_short(shared):
    with pytest.raises(InputError, match="ends early, with 2 of its 3"):
        read_lm(shared / "inputs/cut-short.arpa")


@pytest.mark.parametrize(
    ("name", "sizes"), [("formats/arpa/cmuclmtk_an4_bigram.lm", (29, 361)), ("htk/lm/an4.lm", (107, 1))]
)
def test_cmu_toolkit_files(shared, name, sizes):
    model = read_lm(shared / name)
    assert model.sizes == sizes
    assert "<unk>" in model


@pytest.mark.parametrize(("name", "expected"), [("bigram.arpa", 20.86), ("trigram.arpa.gz", 17.88)])
def test_perplexity_equals_htks(shared, name, expected):
    (path,) = (shared / "corpora/an4").rglob("an4_test.transcription")
    sentences = [line.split()[:-1] for line in path.read_text().splitlines()]
    result = perplexity(read_lm(shared / "htk/lm" / name), sentences)
    assert result.perplexity == pytest.approx(expected, abs=0.005)


def test_words_are_put_in_nfc(tmp_path):
    (tmp_path / "lm").write_text("\\data\\\nngram 1=3\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 cafe\u0301\n\\end\\\n")
    assert "café" in read_arpa(tmp_path / "lm")
