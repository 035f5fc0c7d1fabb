import json
import os

import pynini
import pytest

from wfst_asr.language.lexicon.dictionary import read_dictionary
from wfst_asr.language.ngram.arpa import read_lm


@pytest.fixture(autouse=True)
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("red blue\nblue red green\nred blue\n")
    (tmp_path / "b.txt").write_text("one two\ntwo red\n")
    (tmp_path / "words").write_text("bat\ntab\n")
    (tmp_path / "dict").write_text("at AE T\nbat B AA T\nab AE B\nta T AE\nba B AE\ntat T AE T\n")


def test_train_prune_mix_add_and_compile(cli):
    for command in [
        "train a.txt --order 3 --smoothing katz --cutoffs 0,0,1 -o a.arpa.gz",
        "train b.txt --order 2 --vocab-size 2 --unk --case lower -o b.bin",
        "mix a.arpa.gz b.bin --weights 3,1 -o mixed.arpa",
        "prune mixed.arpa --size 12 -o pruned.bin",
        "add pruned.bin words --probability 0.01 -o added.arpa",
        "compile added.arpa -o G.fst",
    ]:
        assert cli("lm", *command.split()).status == 0
    assert read_lm("a.arpa.gz").sizes == (6, 7, 2)
    assert sum(read_lm("added.arpa").sizes) == 14
    assert pynini.Fst.read("G.fst").input_symbols().member("bat")
    figures = json.loads(cli("lm", "perplexity", "a.arpa.gz", "b.txt", "--json").out)
    assert (figures["words"], figures["unknown_words"]) == (4, 3)
    tuned = cli("lm", "mix", "a.arpa.gz", "b.bin", "--tune", "a.txt", "-o", "tuned.bin", "--json")
    assert json.loads(tuned.out)["weights"][0] > 0.9


def test_faults_are_messages(cli):
    assert "no ARPA file" in cli("lm", "perplexity", "a.txt", "a.txt").err
    assert "missing.txt" in cli("lm", "train", "missing.txt", "-o", "lm").err
    assert cli("lm", "train", "a.txt", "--cutoffs", "x", "-o", "lm").status == 2


def test_g2p(cli, tmp_path):
    assert cli("g2p", "train", "dict", "-o", "model").status == 0
    assert (
        cli("g2p", "apply", "words", "--model", "model", "--dict", "dict").out == "bat B AA T\ntab T AE B\n"
    )
    assert cli("g2p", "apply", "words").status == 2
    (tmp_path / "words").write_text("Bat\n???\n")
    outcome = cli("g2p", "apply", "words", "--letters", "-o", "letters")
    assert (outcome.status, "???" in outcome.err) == (1, True)
    assert read_dictionary("letters")["Bat"][0].phones == ("b", "a", "t")


def test_a_dictionary_is_its_own_word_list_and_prints_as_it_is_written(cli, tmp_path):
    text = '"NEW YORK" n uw\n"#X" [x] 0.5 "9"\nA\\\\B ey\n'
    (tmp_path / "dict").write_text(f"# My words\n{text}")
    assert cli("g2p", "apply", "dict", "--letters", "--dict", "dict") == (0, text, "")
    (tmp_path / "words").write_text("bat B AE T\n")
    assert cli("g2p", "apply", "words", "--letters").out == "bat b a t\n"


def test_models_and_grammars_come_whole_through_a_pipe(cli, tmp_path):
    def through_pipe(*arguments, data):
        reader, writer = os.pipe()
        with os.fdopen(reader), os.fdopen(writer, "wb") as stream:
            stream.write(data)
            stream.close()
            return cli(*arguments, f"/dev/fd/{reader}").out

    cli("lm", "train", "a.txt", "-o", "a.arpa")
    through_pipe("lm", "compile", "-o", "b.arpa", data=(tmp_path / "a.arpa").read_bytes())
    assert read_lm("b.arpa").sizes == read_lm("a.arpa").sizes
    assert "words: 2" in through_pipe("grammar", "compile", "-o", "g.fst", data=b"yes\nno\n")


def test_formats_that_only_look_like_ours_are_refused(cli, tmp_path):
    (tmp_path / "ilm").write_text("iARPA\n\n\\data\\\nngram 1=1\n\\1-grams:\n-1 red\n\\end\\\n")
    assert "compile-lm" in cli("lm", "perplexity", "ilm", "a.txt").err
    (tmp_path / "g.grxml").write_text('<?xml version="1.0"?>\n<grammar root="a">\n</grammar>\n')
    assert "SRGS" in cli("grammar", "sample", "g.grxml").err
