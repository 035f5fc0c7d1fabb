"""The commands on scores that another program computed."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.acoustic.ctc.test_model import spoken
from wfst_asr.acoustic import CtcModel, Model
from wfst_asr.corpus import FeatureSet
from wfst_asr.language import Lexicon
from wfst_asr.language.lexicon.dictionary import write_dictionary
from wfst_asr.lattice import union
from wfst_asr.recognizer import LatticeDecoder, Recognizer

STORED = Path(__file__).parents[1] / "stored/v1"
UNITS = ("<blk>", "▁call", "▁j", "o", "an", "▁now", "e")
CTC = "--units", "units.txt", "--frame-ms", 80


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("units.txt").write_text("\n".join(UNITS), encoding="utf-8")
    np.save("joan.npy", spoken(UNITS, "_ ▁call _ _ ▁j o an _ _ _ _", sure=1 - 1e-8))
    np.save("now.npy", spoken(UNITS, "▁now _ ▁now ▁now _ ▁now _ ▁now _ ▁now"))


def test_a_grammar_with_slots_and_rejection(cli):
    Path("g.jsgf").write_text("#JSGF V1.0;\ngrammar g;\npublic <c> = call <name>;")
    Path("names").write_text("Joe\nJoan\n")
    assert (
        cli("compile", *CTC, "--grammar", "g.jsgf", "--slot", "name=names", "--reject", "-o", "r").status == 0
    )
    assert cli("decode", "r", "joan.npy", "now.npy", "-o", "out.json").status == 0
    joan, now = json.loads(Path("out.json").read_text())
    assert (joan["slots"]["name"].lower(), now["rejected"]) == ("joan", True)
    assert [(word["start"], word["end"]) for word in joan["segments"] if not word.get("silent")] == [
        (0.08, 0.16),
        (0.32, 0.56),
    ]


def test_an_lm_with_added_words_from_a_kaldi_archive(cli):
    Path("text").write_text("call now\ncall joe\n")
    Path("new").write_text("jan\n")
    rows = "\n".join(" ".join(map(str, row)) for row in np.load("joan.npy"))
    Path("scores.ark").write_text(f"one [\n{rows} ]\n")
    assert cli("lm", "train", "text", "--smoothing", "witten-bell", "-o", "lm.arpa").status == 0
    assert cli("compile", *CTC, "--lm", "lm.arpa", "--add-words", "new", "-o", "open").status == 0
    assert cli("compile", *CTC, "--lm", "lm.arpa", "--closed-vocabulary", "-o", "closed").status == 0
    assert "jan" in Recognizer.load("open").lexicon
    assert cli("decode", "open", "scores.ark", "--lattices", "lats").out == "one call joan\n"
    assert cli("lattice", "rescore", "lats", "--lm", "lm.arpa", "-o", "rescored").status == 0
    assert cli("lattice", "mbr", "rescored").out == "one call joan\n"
    assert cli("decode", "closed", "scores.ark").out == "one call joe\n"
    assert cli("decode", "closed", "joan.npy", "--within", "missing").status == 1


def test_a_long_matrix_is_cut_between_words(cli):
    np.save("long.npy", np.tile(np.load("joan.npy"), (700, 1)))
    assert cli("compile", *CTC, "-o", "r").status == 0
    assert cli("decode", "r", "long.npy")[:2] == (0, "long" + " call joan" * 700 + "\n")


def test_scores_of_the_wrong_width_are_named(cli):
    np.save("narrow.npy", np.load("joan.npy")[:, 1:])
    assert cli("compile", *CTC, "-o", "r").status == 0
    status, out, err = cli("decode", "r", "joan.npy", "narrow.npy")
    assert (status, out.splitlines()[0]) == (1, "joan call joan")
    assert "narrow.npy: the model takes 7 scores in each frame, but this has 6" in err


def test_a_hybrid_networks_scores_give_the_words_of_the_gaussians_that_they_copy(cli):
    model, frames = Model.load(STORED / "model"), FeatureSet.open(STORED / "features").load("dev01-04")
    np.save("u.npy", model.scores(frames).matrix())
    write_dictionary(Recognizer.load(STORED / "recognizer").lexicon, "dict")
    system = "--model", STORED / "model", "--given-scores", "--dict", "dict", "--lm", STORED / "lm.bin"
    assert cli("compile", *system, "-o", "r").status == 0
    assert cli("decode", "r", "u.npy").out == "u ray held the cat tonight\n"


def test_a_gaussian_systems_lattices_are_rescored_by_a_network_and_combined_with_the_result():
    units = ("<pad>", "|", *"abcdefghijklmnopqrstuvwxyz")
    frames = FeatureSet.open(STORED / "features").load("dev01-04")
    gaussian = Recognizer.load(STORED / "recognizer").decode_features(frames, lattice=True).lattice
    model, said = CtcModel.of_units(units, 0.02), "ray held the cat tonight"
    scores = model.scores(spoken(units, " _ ".join(said.replace(" ", "|"))))
    within = LatticeDecoder(model, Lexicon(), words=gaussian.words).decode(gaussian, scores)
    own = Recognizer.compile(model).decode_scores(scores, lattice=True).lattice
    assert within.best().words == union([gaussian, within, own]).mbr().words == tuple(said.split())


def test_adaptation_says_that_it_needs_gaussians(cli):
    assert cli("compile", *CTC, "-o", "r").status == 0
    status, _, err = cli("decode", "r", "joan.npy", "--adapt")
    assert (status, "needs a Gaussian model" in err) == (1, True)
