"""Evaluation utterances that are also trained on."""

import shutil
from dataclasses import replace

import pytest

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.overlap import trained_on
from wfst_asr.experiment.recipe import Recipe
from wfst_asr.experiment.reuse.file_hashes import FileHashes
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.experiment.stage import Stage
from wfst_asr.experiment.stages.data import CorpusStage


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"name": "renamed", "words": ("other",)}, True),
        ({"path": "copy"}, True),
        ({"path": "link", "words": ("other",)}, True),
        ({"start": 12.0, "end": 13.0}, True),
        ({"start": None, "end": None, "channel": None}, True),
        ({"start": 19.5, "end": 30.0}, False),
        ({"channel": 1}, False),
        ({"path": "different"}, False),
        ({"path": "copy", "words": ("other",)}, False),
        ({"path": "missing"}, False),
    ],
)
def test_the_audio_decides_and_not_the_name(tmp_path, changes, expected):
    for name, content in {"audio": "a", "copy": "a", "different": "b"}.items():
        (tmp_path / name).write_text(content)
    (tmp_path / "link").symlink_to(tmp_path / "audio")
    trained = Utterance("u", tmp_path / "audio", "speaker", ("word",), 10.0, 20.0, 0)
    evaluated = replace(trained, **changes | {"path": tmp_path / changes.get("path", "audio")})
    assert trained_on([evaluated], [trained], FileHashes(tmp_path / "hashes")) == [evaluated.name] * expected


def test_matrices_in_one_kaldi_archive_are_told_apart(tmp_path):
    (tmp_path / "feats.ark").write_text("matrices")
    first, second = (Utterance(at, tmp_path / f"feats.ark:{at}", "speaker", ("word",)) for at in "25")
    assert trained_on([first, second], [second], FileHashes(tmp_path / "hashes")) == ["5"]


class Train(Stage):
    needs, makes = ("corpus",), ("model",)

    def run(self, job):
        return {}


class Recognize(Stage):
    needs = ("corpus", "model")

    def run(self, job):
        return {name: {"wer": 0.0, "errors": 0, "words": 1} for name in job.sets().evaluated}


def test_overlap_is_refused_unless_allowed_and_then_labelled(small_corpus, tmp_path):
    corpus, out = shutil.copytree(small_corpus, tmp_path / "corpus"), tmp_path / "exp"
    (corpus / "test").mkdir()
    for suffix in (".wav", ".txt"):
        shutil.copy(corpus / f"train/train01/train01-01{suffix}", corpus / f"test/renamed{suffix}")
    stages = {"corpus": CorpusStage(dev="dev", test="test"), "train": Train(), "si": Recognize()}
    recipe, message = (
        Recipe(stages, corpus=corpus),
        "1 utterances of the test set are also trained on.*renamed",
    )
    with pytest.raises(WfstAsrError, match=message):
        run_recipe(recipe, out=out)
    assert not list(out.glob("stages/*"))
    (system,) = run_recipe(recipe.with_settings({"corpus.allow_overlap": True}), out=out)["systems"]
    assert system["trained_on"] == system["test"]["trained_on"] == 1 and "trained_on" not in system["dev"]
    assert "0.00 (trained on)" in (out / "report.html").read_text()
    with pytest.raises(WfstAsrError, match=message):
        run_recipe(recipe, out=out)


def test_an_extra_test_set_is_reported_beside_the_development_set_if_it_is_there(small_corpus, tmp_path):
    corpus, out = shutil.copytree(small_corpus, tmp_path / "corpus"), tmp_path / "exp"
    stages = {"corpus": CorpusStage(dev="dev", extra_test="other"), "train": Train(), "si": Recognize()}
    (system,) = run_recipe(Recipe(stages, corpus=corpus), out=out)["systems"]
    assert system["set"] == "dev" and "test" not in system
    (corpus / "archive").mkdir()
    (corpus / "dev/dev03").rename(corpus / "archive/other")
    (system,) = run_recipe(Recipe(stages, corpus=corpus), out=out)["systems"]
    assert system["set"] == "dev" and "test" in system and "Test WER" in (out / "report.html").read_text()


def test_a_second_corpus_is_compared_with_the_one_that_the_model_saw(small_corpus, tmp_path):
    swapped = CorpusStage(train="dev", dev="train")
    stages = {"corpus": CorpusStage(dev="dev"), "train": Train(), "swapped": swapped, "si": Recognize()}
    with pytest.raises(WfstAsrError, match=r"\[swapped\] 72 utterances of the dev set"):
        run_recipe(Recipe(stages, corpus=small_corpus), out=tmp_path)
