"""Every method as a stage, on synthetic speech, and the stored passes on the same audio again."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.experiment.small import RECIPE
from wfst_asr.acoustic import Model
from wfst_asr.base.parallel import workers
from wfst_asr.corpus import FeatureSet
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.corpus.scoring.error_rates import score
from wfst_asr.corpus.utterance import by_speaker
from wfst_asr.experiment.evaluation import load_output, load_system
from wfst_asr.experiment.job import TrainedSystem, read_record
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.statistics import Speech
from wfst_asr.statistics.loading import load_speech

_SEARCH = "tune = false\nbeam = 120\nlattice_beam = 40\n"
_DECODE = f'type = "decode"\n{_SEARCH}'
_ADAPTED = f"[last]\nadapted = true\n{_DECODE}"
_SAT = "[sat]\niterations = 3\nadapt_at = [1]\n"

METHODS = {
    "sat": f"{_SAT}states = 150\ngaussians = 200\n[first]\n{_DECODE}[adapt]\n"
    f'steps = [{{}}, {{kind = "mllrmean", classes = 4}}]\n{_ADAPTED}',
    "words": f'[adapt]\nsupervision = "words"\n{_ADAPTED}',
    "incremental": f'{_SAT}[last]\ntype = "incremental"\n{_SEARCH}',
    "vtln": f"[vtln]\niterations = 1\nwarps = [0.9, 1, 1.1]\n"
    f'[adapt]\nsteps = [{{trained = "vtln"}}]\n{_ADAPTED}',
    "cat": f"[cat]\niterations = 3\nclusters = 2\nclasses = 4\n"
    f'[adapt]\nsteps = [{{trained = "cat"}}]\n{_ADAPTED}',
    "groups": f'[last]\ntype = "groups"\n{_SEARCH}',
    "semi-tied": f'[ml]\niterations = 2\n[semi-tied]\nafter = "si"\n'
    f"classes = 3\niterations = 2\n[last]\n{_DECODE}",
    "hlda": f"[hlda]\niterations = 1\nrotations = 1\n[last]\n{_DECODE}",
    "retrain": '[narrow]\ntype = "features"\nfront_end = {sample_rate = 8000}\n'
    f'[retrain]\nsource = "features"\niterations = 1\n[last]\n{_DECODE}',
}


def likelihood(speech, model, transforms=None):
    """The log likelihood of the true transcripts, per frame."""
    statistics = replace(speech, transforms=transforms or {}).baum_welch(model)
    return statistics.log_likelihood / statistics.frames


def gain(method, folders, dev):
    """The log likelihood per frame that a method adds. It is 0 for a method that does nothing."""
    last = folders.get("sat") or folders.get(method) or folders["tri"]
    model, plain = (TrainedSystem.load(folder).model for folder in (last, folders["tri"]))
    train = Speech(FeatureSet.open(folders.get("narrow", folders["features"])), dev.lexicon)
    if method == "semi-tied":  # The control has had as many iterations, without the matrices.
        return likelihood(dev, model) - likelihood(dev, TrainedSystem.load(folders["ml"]).model)
    if method == "hlda":  # Likelihoods in two spaces can be compared if the Jacobian is added.
        assert model.projection.shape == (39, 53) and np.abs(model.projection[:, 39:52]).max() > 0
        vectors = dev.features.load_all(dev.utterances, model.front_end)
        sizes = [
            np.linalg.slogdet(np.cov(part.T))[1] / 2 for part in (model.project(vectors), vectors[:, :39])
        ]
        return likelihood(dev, model) + sizes[0] - likelihood(dev, plain) - sizes[1]
    if method == "retrain":  # The curve starts with the model that the single pass made.
        retrained = read_record(folders["retrain"])["figures"]["curve"]["log likelihood"][0]
        evidence = train.align(model)
        before = train.statistics(replace(plain, front_end=model.front_end), evidence)
        return retrained - before.log_likelihood / before.frames
    if method == "groups":
        models = [Model.load(path) for path in folders["last"].glob("model-*")]
        speakers = [train.subset(own) for own in by_speaker(train.utterances).values()]
        return np.mean(
            [max(likelihood(one, each) for each in models) - likelihood(one, plain) for one in speakers]
        )
    return likelihood(dev, model, load_output(folders["last"], "dev").transforms) - likelihood(dev, model)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_raises_the_likelihood_and_its_stored_system_gives_the_same_words(
    small_corpus, clean_run, tmp_path, method
):
    out = shutil.copytree(clean_run, tmp_path / "out")
    (tmp_path / "recipe.toml").write_text(RECIPE[: RECIPE.index("[mmi]")] + METHODS[method])
    with workers(1):
        results = run_recipe(read_recipe(tmp_path / "recipe.toml"), corpus=small_corpus, out=out)
        folders = {stage["name"]: out / stage["folder"] for stage in results["stages"]}
        again = load_system(folders["last"]).decode(read_corpus(small_corpus / "dev"))
        output = load_output(folders["last"], "dev")
        assert {result.transcript.name: result.transcript.words for result in again} == output.words()
        model = Model.load(folders["tri"] / "model")
        dev = load_speech(
            read_corpus(small_corpus / "dev"), model, small_corpus / "lexicon.txt", None, tmp_path / "dev"
        )
        assert gain(method, folders, dev) > (0.05 if method == "vtln" else 0.5)
    plain, *_, last = results["systems"]
    assert last["errors"] <= plain["errors"] + 0.1 * plain["words"]
    assert len(output.transforms) == (3 if method in ("sat", "words", "incremental", "vtln", "cat") else 0)
    if method == "sat":
        system = TrainedSystem.load(folders["sat"])
        assert len(system.transforms) == 6 and system.unadapted.tying == system.model.tying


@pytest.mark.parametrize("option", ["--adapt", "--incremental"])
def test_decode_adapts_by_itself(cli, small_corpus, clean_run, option):
    recognizer = next(clean_run.glob("stages/si-*"))
    load_system(recognizer).save(path := clean_run.parent / f"plain{option}")
    plain, adapted = (
        cli("decode", path, small_corpus / "dev", "--jobs", 1, *more) for more in ([], [option])
    )
    assert adapted.status == 0 and len(adapted.out.splitlines()) == 12
    truth = {utterance.name: utterance.words for utterance in read_corpus(small_corpus / "dev")}
    before, after = (
        score(truth, {name: tuple(words) for name, *words in map(str.split, run.out.splitlines())}).errors
        for run in (plain, adapted)
    )
    assert after < before
    assert "own passes" in cli("decode", clean_run / "recognizer", small_corpus / "dev", option).err
