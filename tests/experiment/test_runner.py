"""What runs again and what doesn't, with stages of a user's own."""

import errno
import fcntl
import json
import logging
import os
from pathlib import Path

import numpy as np
import pytest
from pydantic import create_model

from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.experiment.folder import clean, read_results
from wfst_asr.experiment.job import read_record
from wfst_asr.experiment.recipe import Recipe
from wfst_asr.experiment.reuse import file_hashes
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.experiment.stage import Stage
from wfst_asr.experiment.sweeps import sweep

RAN = []


class Read(Stage):
    makes = ("text",)
    file: Path

    def run(self, job):
        RAN.append(job.name)
        (job.folder / "text").write_text(job.find(self.file).read_text())


class Count(Stage):
    needs = ("text",)
    makes = ("count",)
    letter: str = "a"

    def run(self, job):
        RAN.append(job.name)
        if not self.letter:
            raise WfstAsrError("no letter")
        for cause in ("too short", "still too short"):
            logging.getLogger("wfst_asr.statistics.speech").warning("%s: %s", "utterance-1", cause)
        return {"count": np.int64((job.sources["text"] / "text").read_text().count(self.letter))}


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "input.txt").write_text("banana")
    stages = {"read": Read(file="input.txt"), "a": Count(), "n": Count(letter="n")}
    return Recipe(stages, folder=tmp_path)


@pytest.fixture
def run(tmp_path):
    """Gives the stages that ran."""

    def run(recipe, **options):
        RAN.clear()
        run_recipe(recipe, out=tmp_path / "exp", **options)
        return list(RAN)

    return run


def test_a_stage_runs_again_only_if_its_files_options_or_sources_change(recipe, run, tmp_path):
    assert run(recipe, until="a") == ["read", "a"]
    assert run(recipe) == ["n"]
    (tmp_path / "input.txt").write_text("banana")
    assert run(recipe) == []
    assert run(recipe.with_settings({"a.letter": "b"})) == ["a"]
    assert run(recipe) == []
    (tmp_path / "input.txt").write_text("bandan")
    assert run(recipe) == ["read", "a", "n"]
    folders = [tmp_path / "exp" / stage["folder"] for stage in read_results(tmp_path / "exp")["stages"]]
    assert [read_record(folder)["figures"] for folder in folders] == [{}, {"count": 2}, {"count": 2}]


def test_a_stage_runs_again_if_its_own_code_changes(recipe, run):
    class Count(Stage):
        needs = ("text",)
        letter: str = "a"

        def run(self, job):
            RAN.append("edited")

    run(recipe)
    assert run(recipe.with_stages(a=Count())) == ["edited"]


def released(**defaults):
    """A built-in type of stage, as a release with these options has it."""
    options = {name: (type(value), value) for name, value in defaults.items()}
    return create_model("Built", __base__=Count, __module__="wfst_asr.experiment.stages", **options)


def test_a_later_release_runs_a_stage_again_only_if_a_value_differs(recipe, run):
    def ran(stage):
        return run(recipe.with_stages(a=stage))

    assert "a" in ran(released(size=1)())
    assert ran(released(size=1, added=0)()) == []
    assert ran(released(size=1, added=0)(added=1)) == ["a"]
    assert ran(released(size=2)()) == ["a"]
    assert ran(released(size=3, added=0)(size=1)) == []
    assert ran(released()()) == ["a"]


def test_a_recipes_name_stays_within_exp(recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_recipe(Recipe(recipe.stages, "..", tmp_path))
    assert [path.parent.parent for path in tmp_path.rglob("results.json")] == [tmp_path / "exp"]


def test_a_later_versions_results_are_refused(recipe, run, tmp_path):
    run(recipe)
    (tmp_path / "exp/results.json").write_text(json.dumps(read_results(tmp_path / "exp") | {"version": 2}))
    with pytest.raises(WfstAsrError, match="upgrade"):
        clean(tmp_path / "exp")


def test_a_failed_stage_is_named_and_runs_again(recipe, run):
    for expected in (["read", "a", "n"], ["n"]):
        with pytest.raises(WfstAsrError, match=r"\[n\] no letter"):
            run(recipe.with_settings({"n.letter": ""}))
        assert expected == RAN


@pytest.mark.parametrize("name", ["absent.txt", "~no-such-user/absent.txt"])
def test_a_missing_file_is_found_before_anything_runs(recipe, run, name):
    with pytest.raises(WfstAsrError, match=rf"\[late\] file: there is no {name}"):
        run(recipe.with_stages(late=Read(file=name)))
    assert RAN == []


def test_a_failing_utterance_is_named_once(recipe, run, caplog):
    run(recipe)
    assert [message for message in caplog.messages if "utterance-1" in message] == ["utterance-1: too short"]


def test_a_sweep_runs_common_stages_once(recipe, run, tmp_path):
    assert run(sweep(recipe, {"a.letter": ["a", "b"], "n.letter": ["x", "y"]})) == [
        "read",
        "a",
        "n",
        "n",
        "a",
    ]
    names = [stage["name"] for stage in read_results(tmp_path / "exp")["stages"]]
    assert names == ["read", "a(a.letter=a)", "a(a.letter=b)", "n(n.letter=x)", "n(n.letter=y)"]


def test_stale_stages_go_only_on_request(recipe, run, tmp_path, cli):
    out = tmp_path / "exp"
    run(recipe)
    run(changed := recipe.with_settings({"a.letter": "b"}))
    (out / "stages" / "my-notes").mkdir()
    assert len(clean(out, dry_run=True)) == 1 and len(list(out.glob("stages/*"))) == 5
    assert cli("clean", out).status == 0
    assert len(list(out.glob("stages/*"))) == 4 and (out / "stages" / "my-notes").exists()
    assert (run(changed), run(recipe)) == ([], ["a"])
    refusal = cli("clean", tmp_path)
    assert refusal.status == 1 and "no experiment's folder" in refusal.err


def test_damaged_bookkeeping_is_remade(recipe, run, tmp_path):
    run(recipe)
    (tmp_path / "exp" / "cache" / "file-hashes").write_text("damaged")
    assert run(recipe) == []
    record = next((tmp_path / "exp").glob("stages/n-*/stage.json"))
    record.write_text(json.dumps({"version": 1}))
    assert run(recipe) == ["n"]
    record.write_text(json.dumps({"version": 99}))
    with pytest.raises(WfstAsrError, match="upgrade"):
        run(recipe)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("bonono")])
def test_a_stage_with_a_damaged_file_is_made_again(recipe, run, tmp_path, caplog, damage):
    run(recipe)
    (path,) = tmp_path.glob("exp/stages/read-*/text")
    path.with_name("notes").write_text("mine")
    assert run(recipe) == []
    path.with_name("notes").unlink()
    assert run(recipe) == []
    damage(path)
    assert run(recipe) == ["read"] and path.read_text() == "banana" and str(path) in caplog.text
    assert run(recipe) == []


def test_a_stage_is_finished_only_once_its_files_are_on_disk(recipe, run, tmp_path, monkeypatch):
    flushed = {}  # For each inode, whether the stage had its record at the first flush.
    monkeypatch.setattr(
        os, "fsync", lambda file: flushed.setdefault(os.fstat(file).st_ino, any(tmp_path.rglob("stage.json")))
    )
    run(recipe, until="read")
    (folder,) = tmp_path.glob("exp/stages/*")
    assert [flushed[(folder / name).stat().st_ino] for name in ("text", ".", "stage.json")] == [
        False,
        False,
        True,
    ]


def test_a_run_does_not_replace_a_result_that_it_reads(recipe, run, tmp_path):
    run(recipe)
    with pytest.raises(WfstAsrError, match="also an input"):
        run(recipe.with_settings({"read.file": "exp/results.json"}))
    assert RAN == []


def test_the_hashes_of_many_files_stay_out_of_the_header_which_safetensors_limits(tmp_path, monkeypatch):
    paths = [tmp_path / str(number) for number in range(2000)]
    for path in paths:
        path.write_text(path.name)
    hashes = file_hashes.FileHashes(tmp_path / "hashes")
    expected = hashes.of(paths)
    hashes.save()
    assert int.from_bytes((tmp_path / "hashes").read_bytes()[:8], "little") < 1000
    monkeypatch.delattr(file_hashes, "file_hash")  # No file is read again.
    assert file_hashes.FileHashes(tmp_path / "hashes").of(paths) == expected

    status = paths[0].stat()
    first_version = {str(paths[0]): [status.st_size, status.st_mtime_ns, status.st_ctime_ns, expected[0]]}
    storage.save(tmp_path / "hashes", "file hashes", 1, first_version)
    assert file_hashes.FileHashes(tmp_path / "hashes").of(paths[:1]) == expected[:1]


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named_and_not_waited_for(recipe, run, monkeypatch, caplog, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert run(recipe) == ["read", "a", "n"] and "can't be locked" in caplog.text
