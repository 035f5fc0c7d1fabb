"""The lists of recipes and stages, the generated pages, and the examples in docs/recipes.md."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

from wfst_asr.experiment.folder import read_results
from wfst_asr.experiment.job import read_record
from wfst_asr.experiment.recipe import bundled_recipes, read_recipe
from wfst_asr.experiment.stage import STAGE_TYPES

DOCS = Path(__file__).parents[2] / "docs"


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / "recipes.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["stages.md", "commands.md"])
def test_the_generated_pages_are_current(page):
    current = runpy.run_path(str(DOCS / "make_reference.py"))["pages"]()[page]
    assert (DOCS / page).read_text(encoding="utf-8") == current, "run python docs/make_reference.py"


def test_recipes_and_stages_are_listed_with_their_options(cli):
    assert re.findall(r"(?m)^\S+", cli("recipes").out) == list(bundled_recipes())
    assert cli("recipes", "an4").out == bundled_recipes()["an4"].read_text()
    assert re.findall(r"(?m)^\S+", cli("stages").out) == sorted(STAGE_TYPES)
    listing = " ".join(cli("stages", "triphones").out.split())
    assert (
        "states = required The most tied states. (integer >= 1)" in listing and "iterations = 20" in listing
    )
    assert all(cli("stages", name).status == 0 for name in STAGE_TYPES)
    assert cli("stages", "nothing").status == cli("recipes", "nothing").status == 1


def test_the_pages_recipes_are_valid(tmp_path):
    for name, text in zip(("mine.toml", "more.toml"), examples("toml"), strict=True):
        (tmp_path / name).write_text(text)
        assert "si" in read_recipe(tmp_path / name).stages


def test_the_pages_python_recipe_runs(small_corpus, clean_run, tmp_path, monkeypatch):
    shutil.copytree(small_corpus, tmp_path / "corpus")
    shutil.copytree(clean_run / "stages", tmp_path / "exp" / "stages")
    shutil.copy(small_corpus / "recipe.toml", tmp_path / "mine.toml")
    (tmp_path / "script.py").write_text(examples("python")[0])
    monkeypatch.chdir(tmp_path)
    runpy.run_path("script.py")
    results = read_results("exp")
    assert [each["name"] for each in results["systems"][-2:]] == [
        "wide(widen.factor=1.0)",
        "wide(widen.factor=1.5)",
    ]
    assert read_record(Path("exp", results["stages"][-3]["folder"]))["type"] == "Widen"
    assert results["systems"][-2]["errors"] != results["systems"][-1]["errors"]
