"""Files that earlier versions stored must still open, and give the results that they gave then."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.experiment.small import DEMO, write_recordings
from wfst_asr.acoustic import load_model
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.experiment.folder import read_results
from wfst_asr.experiment.reuse.checksums import find_damage
from wfst_asr.experiment.reuse.file_hashes import FileHashes
from wfst_asr.language.g2p.model import G2p
from wfst_asr.language.ngram.arpa import read_lm
from wfst_asr.lattice.formats import files as formats
from wfst_asr.recognizer.recognizer import Recognizer
from wfst_asr.recognizer.system import System

HERE = Path(__file__).parent
NAME, WORDS = "dev01-04", "ray held the cat tonight"


@pytest.fixture
def stored():
    return HERE / "v1"


@pytest.fixture
def frames(stored):
    return FeatureSet.open(stored / "features").load(NAME)


def test_feature_set(frames):
    assert frames.shape == (196, 26)
    assert np.abs(frames).mean() == pytest.approx(6.58008, rel=1e-4)


def test_model_and_transform(stored, frames):
    model, transform = Model.load(stored / "model"), Transform.load(stored / "transforms/dev01.transform")
    recognizer = Recognizer.load(stored / "recognizer")

    def score(scorer):
        segments = recognizer.decode_scores(scorer.scores(frames)).transcript.segments
        return sum(segment.score for segment in segments)

    assert score(Scorer(model)) == pytest.approx(-14839.04, rel=1e-4)
    assert score(Scorer(model).adapted(transform)) == pytest.approx(-14858.01, rel=1e-4)


def test_recognizer(stored, frames):
    assert " ".join(Recognizer.load(stored / "recognizer").decode_features(frames).transcript.words) == WORDS


def test_system_of_several_passes(stored, cli, tmp_path):
    write_recordings(tmp_path, "dev", 1, 4)
    status, out, _ = cli("decode", stored / "system", tmp_path, "--jobs", 1)
    assert len(System.load(stored / "system").steps) == 3
    assert (status, out.splitlines()) == (0, (DEMO / "dev/text").read_text().splitlines()[:4])


@pytest.mark.parametrize("path", ["v1-passes/system", "v2/system"])
def test_system_with_every_kind_of_pass(path, cli, tmp_path):
    write_recordings(tmp_path, "dev", 1, 4)
    kinds = "incremental adapt group-decode rescore acoustic-rescore mark consensus decode"
    assert {step.work.kind for step in System.load(HERE / path).steps} == set(kinds.split())
    status, out, _ = cli("decode", HERE / path, tmp_path, "--jobs", 1)
    assert (status, out.splitlines()) == (0, (DEMO / "dev/text").read_text().splitlines()[:4])


def test_models_of_other_kinds_and_their_recognizers(frames):
    given = Recognizer.load(HERE / "v2/recognizer").with_model(load_model(HERE / "v2/given-scores"))
    matrix = Model.load(HERE / "v1/model").scores(frames).matrix()
    assert " ".join(given.decode_features(matrix).transcript.words) == WORDS
    ctc = Recognizer.load(HERE / "v2/ctc-recognizer").with_model(load_model(HERE / "v2/ctc-model"))
    assert ctc.decode_features(20 * np.eye(5)[[2, 3, 4, 1, 4, 3, 0, 3]]).transcript.words == ("cat", "taa")


def test_lm(stored):
    assert read_lm(stored / "lm.bin").word_scores(WORDS.split()).sum() == pytest.approx(-7.31647, rel=1e-4)


def test_grammar(stored, cli):
    assert cli("grammar", "accepts", stored / "sentences.grammar", WORDS).status == 0
    assert cli("grammar", "accepts", stored / "sentences.grammar", "ray held the book").status == 1


def test_g2p(stored):
    [entry] = G2p.load(stored / "g2p").pronounce(["bat"]).pronunciations()
    assert entry.phones == ("b", "a", "t")


def test_lattice_archive(stored, cli):
    assert formats.read(stored / "lattices.lats", NAME).link_count == 10
    out = cli("lattice", "best", stored / "lattices.lats", "--jobs", 1).out
    assert out.splitlines() == (DEMO / "dev/text").read_text().splitlines()[:6]


@pytest.fixture
def experiment(stored, tmp_path):
    return shutil.copytree(stored / "experiment", tmp_path / "experiment")


def test_an_experiment_reports_and_recognizes(experiment, cli, tmp_path):
    systems = read_results(experiment / "finished")["systems"]
    assert [(each["name"], each["errors"], each["words"]) for each in systems] == [
        (name, 0, 10) for name in ("first", "second", "consensus")
    ]
    assert cli("report", experiment / "finished", "-o", tmp_path / "report.html").status == 0
    assert "MPE criterion" in (tmp_path / "report.html").read_text()
    out = cli("decode", experiment / "finished/recognizer", experiment / "corpus", "--jobs", 1).out
    assert out.splitlines()[-1] == f"{NAME} {WORDS}"


def test_an_experiment_resumes_and_new_stages_read_its_results(experiment, cli):
    recipe, out = experiment / "recipe.toml", experiment / "finished"
    before = read_results(out)
    outcome = cli("run", recipe, "--out", out, "--jobs", 1)
    assert outcome.status == 0 and "running" not in outcome.err
    assert outcome.out.count("2 of its utterances were trained on") == 3
    assert read_results(out)["stages"] == before["stages"] and not list(out.glob("wfst-asr-*"))

    more = """
        [more-mpe]
        type = "discriminative"
        lattices = "mpe"
        iterations = 1
        [acoustic-rescore]
        transforms = "adapt"
        [vtln]
        after = "mono"
        iterations = 1
        [constrained]
        type = "decode"
        use = { lm = "grammar" }
    """
    recipe.write_text(recipe.read_text() + more)
    outcome = cli("run", recipe, "--out", out, "--jobs", 1)
    assert (outcome.status, outcome.err.count("running")) == (0, 4)
    assert read_results(out)["systems"][3]["errors"] == 0


@pytest.mark.parametrize("name", ["features-*/statics.f32", "mono-*/model", "lm-*/lm", "first-*/dev.json"])
@pytest.mark.parametrize("half", [0, 1])
def test_a_damaged_file_of_a_stored_experiment_is_noticed(experiment, name, half):
    (path,) = experiment.glob(f"finished/stages/{name}")
    hashes, data = FileHashes(experiment / "hashes"), np.fromfile(path, np.uint8)
    assert find_damage(path.parent, hashes) is None
    np.array_split(data, 2)[half][:] = 0
    data.tofile(path)
    assert str(path) in find_damage(path.parent, hashes)
