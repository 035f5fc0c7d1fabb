"""Every method as a stage, on synthetic speech, and the stored passes on the same audio again."""

import shutil

import pytest

from tests.experiment.small import RECIPE
from wfst_asr.base.parallel import workers
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.corpus.scoring.error_rates import score
from wfst_asr.experiment.evaluation import load_output, load_system
from wfst_asr.experiment.job import TrainedSystem
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.runner import run_recipe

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
    "semi-tied": f"[semi-tied]\nclasses = 3\niterations = 2\n[last]\n{_DECODE}",
    "hlda": f"[hlda]\niterations = 1\nrotations = 1\n[last]\n{_DECODE}",
    "retrain": '[narrow]\ntype = "features"\nfront_end = {sample_rate = 8000}\n'
    f'[retrain]\nsource = "features"\niterations = 1\n[last]\n{_DECODE}',
}


@pytest.mark.parametrize("method", METHODS)
def test_a_method_recognizes_and_its_stored_system_gives_the_same_words(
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
