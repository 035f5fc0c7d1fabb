"""On AN4, with HTK's model, supervision and transforms."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.linalg import block_diag

from tests.acoustic.htk_reference import load
from tests.corpus.damage import survives_damage
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.acoustic.transform_folders import read_transforms
from wfst_asr.adaptation.estimator import expected_statistics
from wfst_asr.adaptation.htk_config import hadapt_steps
from wfst_asr.adaptation.vtln import WarpEstimator, Warps, estimate_warps
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.features.htk_config import read_config
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.lexicon.dictionary import read_dictionary
from wfst_asr.search.trellis.trellis import Trellis
from wfst_asr.statistics.rows import RowStatistics
from wfst_asr.statistics.speech import Speech


@pytest.fixture(scope="module")
def model(shared):
    return load(shared, "ml", "MMF.bin", configs=shared / "htk/config/hcopy.mfcc_0_d_a_z.cfg")


@pytest.fixture(scope="module")
def labels(shared):
    return next((shared / "htk/labels").glob("test.unsup.tri.mlf*"))


@pytest.fixture(scope="module")
def speech(shared, model, labels, tmp_path_factory):
    """One speaker, with the names of HMMs for words."""
    utterances = read_corpus(shared / "corpora/an4", subset="test", transcripts=labels)
    own = [utterance for utterance in utterances if utterance.speaker == "fcaw"]
    features = FeatureSet.extract(own, model.front_end, tmp_path_factory.mktemp("features"))
    return Speech(features, read_dictionary(shared / "htk/dict/hvite.dict"))


@pytest.fixture
def adapt(cli, shared, model, speech, tmp_path):
    """Runs the command on that speaker, into `out`."""
    model.save(tmp_path / "model")
    (tmp_path / "list.scp").write_text("".join(f"{utterance.path}\n" for utterance in speech.utterances))
    fixed = ["--model", tmp_path / "model", "--dict", shared / "htk/dict/hvite.dict", "--speakers", "*-%%%%*"]
    return lambda *options: cli("adapt", tmp_path / "list.scp", *fixed, "-o", tmp_path / "out", *options)


def likelihood(speech, model, folder=None):
    """Per frame, over all paths through the labels."""
    compiler, total = Compiler(model, speech.lexicon, ()), 0
    scorer = Scorer(read_transforms([folder], model)["fcaw"].apply(model) if folder else model)
    for utterance in speech.utterances:
        scores = scorer.scores(speech.features.load(utterance))
        total += Trellis(compiler.label_graph(utterance.words), model, scores, beam=500).forward_backward()[1]
    return total / speech.frame_count


@pytest.mark.parametrize("name", ["mllrmean", "mllrvar", "mllrcov", "cmllr", "cmllrg", "cascade"])
def test_our_transforms_reach_the_likelihood_of_htks(adapt, shared, model, speech, labels, tmp_path, name):
    xforms, parent = shared / "htk/xforms", {"mllrcov": "mllrmean", "cascade": "cmllrg"}.get(name)
    options = ["-C", shared / f"htk/config/adapt.{name}.cfg", "--classes", xforms / "classes", "--htk"]
    options += ["--transforms", xforms / parent] if parent else []
    assert adapt("--labels", "--transcripts", labels, *options).status == 0
    ours, theirs = likelihood(speech, model, tmp_path / "out"), likelihood(speech, model, xforms / name)
    assert ours > theirs - 0.005


def test_words_and_lattices_supervise(adapt, shared, model, speech, tmp_path):
    plain = likelihood(speech, model)
    assert (
        adapt("--transcripts", shared / "htk/labels/test.words.mlf", "--kind", "mllr", "--classes", 4).status
        == 0
    )
    assert likelihood(speech, model, tmp_path / "out") > plain + 1
    adapt("--lattices", shared / "htk/lattices/pruned", "--silence-weight", 1, "--lm-scale", 14)
    assert likelihood(speech, model, tmp_path / "out") > plain + 1


def test_the_command_names_what_is_wrong(adapt, shared, labels):
    assert "no transcripts" in adapt().err
    assert "don't fit" in adapt("--labels", "--transcripts", labels, "--blocks", "13,13").err
    assert "rtree.tree" in adapt("-C", shared / "htk/config/adapt.cmllr.cfg").err


@pytest.mark.parametrize(
    "settings",
    [{"TRANSKIND": "SEMIT"}, {"BLOCKSIZE": "IntVec 2 13"}, {"BLOCKSIZE": 3}, {"BLOCKSIZE": "IntVec 1 x"},
     {"ADAPTKIND": "TREE"}, {"SPLITTHRESH": "many"}, {"SPLITTHRESH": -1}, {"USEBIAS": 2}],
)  # fmt: skip
def test_bad_settings_are_refused(model, settings):
    with pytest.raises(WfstAsrError):
        hadapt_steps(settings, model, [])


def test_damaged_settings_are_read_or_refused(model, tmp_path):
    text = """HADAPT: TRANSKIND = MLLRMEAN
HADAPT: ADAPTKIND = BASE
HADAPT: BASECLASS = global
HADAPT: BLOCKSIZE = "IntVec 3 13 13 13"
HADAPT: MLLRMEANSPLITTHRESH = 500.0
HADAPT: USEBIAS = T
HADAPT: ADAPTSIL = F
HADAPT: MLLRDIAGCOV = T
"""
    survives_damage(tmp_path / "config", text, lambda path: hadapt_steps(read_config(path), model, []), 600)


def test_vtln_undoes_a_shift_of_the_formants(shared, model, speech, tmp_path):
    """Speech played faster stands for a shorter vocal tract."""
    plain = [u for u in read_corpus(shared / "corpora/an4", subset="test") if u.speaker == "mdms2"]
    fast = [replace(u, name=f"f{u.name}", path=tmp_path / f"{u.name}.wav", speaker="fast") for u in plain]
    for old, new in zip(plain, fast, strict=True):
        soundfile.write(new.path, soundfile.read(old.path)[0], 17600)
    both = replace(speech, features=FeatureSet.extract(plain + fast, model.front_end, tmp_path / "both"))
    factors = estimate_warps(both, model, both.align(model))
    assert factors["mdms2"] / factors["fast"] == pytest.approx(1.1, abs=0.035)


def test_a_linear_warp_is_recovered(model, speech):
    warps = Warps.fit(speech.utterances, model, [0.9, 1.0, 1.1])
    assert np.allclose(warps.matrices[0][1], np.eye(39), atol=1e-3)
    assert np.allclose(np.linalg.slogdet(warps.matrices[0])[1], 0, atol=1e-3)
    estimator = WarpEstimator(model, warps)
    for factor, square in zip(warps.factors, warps.matrices[0], strict=True):
        plain = expected_statistics("cmllr", model.streams[0]) * 1e4
        undo = np.linalg.inv(block_diag(square, 1))
        statistics = RowStatistics(
            plain.count[None], (undo @ plain.quadratic @ undo.T)[None], (plain.linear @ undo.T)[None]
        )
        assert estimator.best((statistics,))[0] == factor
