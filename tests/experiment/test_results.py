"""What whole runs leave in their folder."""

import json
import shutil

import pytest

from tests.experiment.small import differences
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.corpus.results import read_words
from wfst_asr.experiment.evaluation import load_output
from wfst_asr.experiment.folder import read_results
from wfst_asr.experiment.job import read_record
from wfst_asr.experiment.stages.training import frames_in
from wfst_asr.recognizer import system
from wfst_asr.recognizer.system import System
from wfst_asr.statistics.speech import Speech


@pytest.fixture
def out(clean_run, tmp_path):
    return shutil.copytree(clean_run, tmp_path / "moved")


@pytest.fixture
def run(cli, small_corpus):
    def run(out, *more, corpus=small_corpus):
        return cli("run", corpus / "recipe.toml", "--corpus", corpus, "--out", out, "--jobs", 1, *more)

    return run


def test_results_list_the_systems_with_the_time_behind_each(clean_run):
    results = json.loads((clean_run / "results.json").read_text())
    systems, cpu = results["systems"], {stage["name"]: stage["cpu_seconds"] for stage in results["stages"]}
    assert [each["name"] for each in systems] == ["si", "second", "final"]
    assert all(
        each["words"] == 86 and each["wer"] == pytest.approx(each["errors"] / 0.86) for each in systems
    )
    assert systems[0]["wer"] < 50
    assert systems[0]["training_cpu_seconds"] == pytest.approx(cpu["mono"] + cpu["tri"])
    assert systems[2]["training_cpu_seconds"] == pytest.approx(cpu["mono"] + cpu["tri"] + cpu["mmi"])
    assert systems[2]["passes"] == ["si", "second", "final"]
    assert systems[2]["decoding_cpu_seconds"] == pytest.approx(sum(each["cpu_seconds"] for each in systems))
    assert len({each["audio_seconds"] for each in systems}) == 1


def test_the_published_recognizer_gives_the_final_words(clean_run, small_corpus):
    decoded = System.load(clean_run / "recognizer").decode(read_corpus(small_corpus / "dev"))
    stored = read_words(clean_run / read_results(clean_run)["systems"][-1]["folder"] / "dev.json")
    assert {result.transcript.name: result.transcript.words for result in decoded} == stored


def test_results_do_not_depend_on_the_jobs(clean_run, run, tmp_path):
    assert run(tmp_path, "--jobs", 3).status == 0
    assert differences(clean_run, tmp_path) == []


def test_results_do_not_depend_on_the_groups_of_speakers(clean_run, out, run, monkeypatch):
    monkeypatch.setattr(system, "_GROUP_UTTERANCES", 4)
    folders = [each["folder"] for each in read_results(out)["systems"]]
    for folder in folders:
        shutil.rmtree(out / folder)
    assert run(out).status == 0
    for folder in folders:
        grouped, whole = load_output(out / folder, "dev"), load_output(clean_run / folder, "dev")
        assert len(list((out / folder).glob("*.lats"))) == 3
        assert grouped.words() == whole.words()
        assert all(
            grouped.lattices[name].link_count == each.link_count for name, each in whole.lattices.items()
        )


def test_a_moved_experiment_with_a_moved_corpus_is_up_to_date_and_goes_on(out, run, small_corpus, tmp_path):
    corpus = shutil.copytree(small_corpus, tmp_path / "elsewhere")
    before = {path: path.stat().st_ino for path in out.iterdir() if path.name != ".lock"}
    outcome = run(out, corpus=corpus)
    assert outcome.status == 0 and "running" not in outcome.err
    assert {path: path.stat().st_ino for path in before} == before  # Nothing was written again.

    (corpus / "train/train01/train01-01.wav").write_bytes(b"no longer audio")
    (corpus / "dev/dev01/dev01-01.wav").write_bytes(b"")
    outcome = run(out, "--until", "si", corpus=corpus)
    assert (
        outcome.status == 1 and "[lexicon] up to date" in outcome.err and "[features] running" in outcome.err
    )
    results = read_results(out)
    assert list(results["unreadable"]) == ["train01-01", "dev01-01"]
    assert results["systems"][0]["words"] == 86 and results["systems"][0]["deletions"] >= 8


def test_utterances_that_cannot_be_aligned_or_decoded_fail_the_run_and_are_named(run, small_corpus, tmp_path):
    corpus, out = shutil.copytree(small_corpus, tmp_path / "corpus"), tmp_path / "exp"
    (corpus / "train/train01/train01-01.txt").write_text("the yellow parrot " * 200)
    recipe = corpus / "recipe.toml"
    too_long = f'[grammar]\njsgf = "#JSGF V1.0; grammar g; public <a> = {"parrot " * 60};"\n'
    recipe.write_text(recipe.read_text().split("[tri]")[0] + too_long + '[si]\ntype = "decode"\ntune = false')
    for _ in ("running", "up to date"):
        status, _, err = run(out, corpus=corpus)
        failed = read_results(out)["failed"]
        assert status == 1 and list(failed) == ["mono", "si"] and list(failed["mono"]) == ["train01-01"]
        assert "[mono] couldn't align or decode (1):\n  train01-01: " in err
        assert next(iter(failed["si"].values())) in err
    assert "such as train01-01" in (out / "report.html").read_text()


def test_the_stored_corpus_follows_a_move(out, run, small_corpus, tmp_path):
    corpus = shutil.copytree(small_corpus, tmp_path / "elsewhere")
    run(out, corpus=corpus)
    assert str(corpus).encode() in next(out.glob("stages/corpus-*/corpus")).read_bytes()


def test_damaged_features_are_made_again(clean_run, out, run):
    damaged = [*out.glob("stages/features-*/statics.f32"), *out.glob("cache/**/statics.f32")]
    for path in damaged:
        data = path.read_bytes()
        path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    shutil.rmtree(next(out.glob("stages/si-*")))
    outcome = run(out)
    assert outcome.status == 0 and outcome.err.count("statics.f32") == 2
    assert differences(clean_run, out) == []
    assert all(path.read_bytes() == (clean_run / path.relative_to(out)).read_bytes() for path in damaged)


def test_an_utterance_without_a_transcript_is_named(run, small_corpus, tmp_path):
    corpus = shutil.copytree(small_corpus, tmp_path / "corpus")
    (corpus / "dev/dev01/dev01-02.txt").unlink()
    assert "without a transcript (1): dev01-02" in run(tmp_path, "--until", "corpus", corpus=corpus).err


def test_hours_follow_the_frame_shift(run, tmp_path):
    run(tmp_path, "--until", "features", "--set", "features.front_end.shift_ms=20")
    folder = next(tmp_path.glob("stages/features-*"))
    speech = Speech(FeatureSet.open(folder))
    assert [frames_in(hours, speech) for hours in (1e-9, 0.01, 1e308)] == [1, 1800, speech.frame_count]
    assert read_record(folder)["options"]["front_end"]["filters"] == 26  # So that a new default shows.


def test_the_users_own_files_stay(clean_run, run, tmp_path):
    shutil.copytree(clean_run / "stages", tmp_path / "stages")
    (tmp_path / "model").mkdir()
    own = ["model/notes", "lexicon.txt", "results.json", "report.html", ".my.partial.txt"]
    for name in own:
        (tmp_path / name).write_text("mine")
    assert "is not this experiment's own" in run(tmp_path).err
    (tmp_path / "recognizer").write_text("mine")  # Edited after it was published.
    assert run(tmp_path, "--until", "si").status == 0
    assert all((tmp_path / name).read_text() == "mine" for name in [*own, "recognizer"])
    assert Model.load(tmp_path / "wfst-asr-model").state_count == 150
    assert read_results(tmp_path)["final"] == "si"


def test_a_sweep_reports_every_system_and_publishes_the_best(out, run):
    outcome = run(out, "--until", "si", "--set", "si.beam=120,15")
    names = ["si(si.beam=120)", "si(si.beam=15)"]
    assert [line.split()[0] for line in outcome.out.splitlines()] == names
    assert outcome.err.count("running") == 1
    results = read_results(out)
    assert results["systems"][0]["errors"] < results["systems"][1]["errors"] and results["final"] == names[0]
    assert System.load(out / "recognizer").steps[0].work.recognizer.beams.beam == 120
    assert all(name in (out / "report.html").read_text() for name in names)


@pytest.mark.parametrize("more", [(), ("--corpus", "absent"), ("--corpus", ".")])
def test_a_missing_corpus_says_where_it_is_published(cli, tmp_path, monkeypatch, more):
    monkeypatch.chdir(tmp_path)
    outcome = cli("run", "an4", *more)
    assert outcome.status == 1 and "published at https://github.com/cmusphinx/an4" in outcome.err
