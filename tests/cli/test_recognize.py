import json

import numpy as np
import pynini
import pytest

from tests.graph.brute_force import totals_in
from tests.graph.cases import DIMENSION, random_model
from tests.training.test_from_scratch import write_utterance
from wfst_asr.lattice import read
from wfst_asr.recognizer.recognizer import Recognizer


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A model, a dictionary and a grammar; two good utterances, a short one and one that is no audio."""
    monkeypatch.chdir(tmp_path)
    random_model(0).save("model")
    (tmp_path / "dict").write_text("UP a b\nDOWN b a c\n")
    (tmp_path / "g.jsgf").write_text("#JSGF V1.0; grammar g; public <all> = (UP | DOWN) (UP | DOWN)+;")
    speech = tmp_path / "speech"
    speech.mkdir()
    for name, frames in {"one": 40, "tiny": 1, "two": 50}.items():
        write_utterance(speech, name, (), np.random.default_rng(frames).normal(size=(frames, DIMENSION)))
    (speech / "broken.wav").write_text("no audio")
    for name in ("one", "tiny", "two", "broken"):
        (speech / f"{name}.txt").write_text("UP DOWN\n")
    return tmp_path


COMPILE = ("compile", "--model", "model", "--dict", "dict", "--grammar", "g.jsgf", "-o", "recognizer")
ALIGN = ("align", "speech", "--model", "model", "--dict", "dict")


def named(err):
    return sorted(
        line.split(":")[0].strip() for line in err.splitlines() if "tiny" in line or "broken" in line
    )


def test_compile_writes_fsts_that_compose(cli, folder):
    assert cli(*COMPILE, "--lm-scale", 1, "--fsts", "fsts").status == 0
    fsts = {path.stem: pynini.Fst.read(str(path)) for path in (folder / "fsts").iterdir()}
    assert set(fsts) == {"G", "L", "C", "H", "LG", "CLG", "HCLG", "search"}
    frames = np.random.default_rng(0).uniform(-5, 0, (14, 7))
    expected = totals_in(fsts["H"] @ (fsts["C"] @ (fsts["L"] @ fsts["G"])), frames)
    assert ("UP", "DOWN") in expected
    assert totals_in(fsts["HCLG"], frames) == pytest.approx(expected, abs=1e-3)
    assert totals_in(fsts["search"], frames) == pytest.approx(expected, abs=1e-3)


def test_compile_stores_settings_and_decode_overrules_them(cli, folder):
    cli(*COMPILE, "--lm-scale", 2, "--word-penalty", -500, "--beam", 900)
    recognizer = Recognizer.load("recognizer")
    assert (recognizer.scales.lm, recognizer.beams.beam) == (2, 900)
    few, many = (
        cli("decode", "recognizer", "speech/two.htk", *more).out for more in ([], ["--word-penalty", 50])
    )
    assert len(few.split()) == 3 < len(many.split())


@pytest.mark.parametrize("options", [[], ["--lattices", "lattices"], ["--jobs", 1]])
def test_decode_names_each_bad_utterance_once_and_goes_on(cli, folder, options):
    cli(*COMPILE)
    status, out, err = cli("decode", "recognizer", "speech", *options)
    words = {line.split()[0]: tuple(line.split()[1:]) for line in out.splitlines()}
    assert (status, named(err)) == (1, ["broken", "tiny"])
    assert [name for name in words if len(words[name]) > 1] == ["one", "two"] and len(words) == 4
    if "--lattices" in options:
        assert {path.stem: read(path).best().words for path in (folder / "lattices").glob("[ot][nw]*")} == {
            name: words[name] for name in ("one", "two")
        }


def test_align_names_each_bad_utterance_once_and_goes_on(cli, folder):
    (folder / "speech/two.txt").write_text("UP SIDEWAYS\n")
    status, out, err = cli(*ALIGN)
    assert (status, named(err)) == (1, ["broken", "tiny"])
    assert "two: SIDEWAYS has no pronunciation" in err
    assert sorted(out.splitlines()) == ["broken", "one UP DOWN", "tiny", "two"]


def test_align_prints_phones_and_writes_every_level(cli, folder):
    lines = cli(*ALIGN, "--level", "phone").out.splitlines()
    assert [
        phone for phone in next(line for line in lines if line.startswith("one")).split() if phone != "sp"
    ] == [
        "one",
        *"abbac",
    ]
    for name in ("out.json", "out.ctm", "out.mlf", "out.TextGrid"):
        assert cli(*ALIGN, "--level", "state", "-o", name).status == 1
    assert "s2" in json.dumps(json.loads((folder / "out.json").read_text()))
    assert "s2" in (folder / "out/one.TextGrid").read_text()


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--beam", 0], 1, "must be"),
        (["--lattice-beam", "nan"], 2, "not a usable number"),
        (["--word-penalty", "inf"], 2, "not a usable number"),
    ],
)
def test_impossible_settings_are_refused(cli, folder, options, code, cause):
    cli(*COMPILE)
    status, out, err = cli("decode", "recognizer", "speech/one.htk", *options)
    assert (status, out) == (code, "") and cause in err
