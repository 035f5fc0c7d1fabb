"""Mistakes that users make, with the small stored system."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.experiment.small import DEMO, write_recordings
from wfst_asr import lattice as formats
from wfst_asr.recognizer import hypotheses
from wfst_asr.search.beam import trace

STORED = Path(__file__).parents[1] / "stored/v1"
SYSTEM = ["--model", STORED / "model", "--dict", DEMO / "lexicon.txt"]


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """Two utterances by each of two speakers."""
    folder = tmp_path_factory.mktemp("speech")
    write_recordings(folder, "dev", 2, 2)
    return folder


def test_an_output_never_replaces_an_input(cli, tmp_path):
    text, link = tmp_path / "text", tmp_path / "link"
    text.write_text("a b\n")
    link.symlink_to(text)
    for out in (text, link):
        status, _, err = cli("lm", "train", text, "-o", out)
        assert status == 2 and "is also an input" in err
    assert text.read_text() == "a b\n"


def test_a_folder_of_lattices_is_not_rewritten_in_place(cli, tmp_path):
    formats.write(formats.read_all(STORED / "lattices.lats"), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = cli("lattice", "prune", tmp_path, "--beam", 0, "-o", tmp_path)
    assert status == 1 and "is also an input" in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("value", ["nan", "inf", "-1e300"])
def test_unusable_numbers_are_refused(cli, value):
    status, out, err = cli("lattice", "best", STORED / "lattices.lats", "--word-penalty", value)
    assert (status, out) == (2, "") and "--word-penalty" in err


def test_a_folder_for_a_file_is_refused_before_training(cli, speech, tmp_path):
    status, _, err = cli("train", speech, *SYSTEM, "--criterion", "ml", "-o", tmp_path)
    assert status == 2 and "is a directory" in err and "iteration" not in err


def test_a_file_for_a_folder_is_named(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    status, _, err = cli("lattice", "determinize", STORED / "lattices.lats", "-o", tmp_path / "notes")
    assert status == 1 and err.count("a folder is needed") == 1
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.fixture
def damaged(tmp_path):
    """Options for a folder in which the second speaker's transform is cut short."""
    shutil.copy(STORED / "transforms/dev01.transform", tmp_path)
    (tmp_path / "dev02.transform").write_bytes((tmp_path / "dev01.transform").read_bytes()[:-9])
    return [*SYSTEM, "--transforms", tmp_path, "--jobs", 1]


@pytest.mark.parametrize("command", [["adapt", "--blocks", "diagonal"], ["train", "--criterion", "ml"]])
def test_estimation_goes_on_without_a_speaker_whose_transform_is_damaged(
    cli, speech, damaged, tmp_path, command
):
    status, _, err = cli(*command, speech, *damaged, "-o", tmp_path / "out")
    assert status == 1 and err.count("dev02.transform") == 2 and (tmp_path / "out").exists()


def test_a_damaged_transform_fails_only_its_speakers_alignments(cli, speech, damaged):
    status, out, err = cli("align", speech, *damaged, "--force")
    assert status == 1 and err.count("dev02.transform") == 2
    spoken = (DEMO / "dev/text").read_text().splitlines()[:2]
    assert sorted(out.splitlines()) == [*spoken, "dev02-01", "dev02-02"]


def test_crowded_lattices_are_cut_with_a_warning(cli, speech, tmp_path, monkeypatch):
    def decode(out):
        options = ["--beam", 400, "--lattice-beam", 300, "--lattices", tmp_path / out, "--jobs", 1]
        outcome = cli("decode", STORED / "recognizer", speech / "dev01/dev01-01.wav", *options)
        return outcome, formats.read(tmp_path / out)

    monkeypatch.setattr(hypotheses, "MAX_DENSITY", 10**9)
    plain, whole = decode("whole.lats")
    monkeypatch.setattr(hypotheses, "MAX_DENSITY", 10)
    bound, cut = decode("cut.lats")
    assert "links a second" in bound.err and "links a second" not in plain.err
    assert (bound.status, bound.out) == (0, plain.out) and cut.link_count < whole.link_count


def test_endless_beams_give_a_lattice_in_bounded_memory(cli, speech, tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "MAX_ENTRIES", 100_000)
    monkeypatch.setattr(hypotheses, "MAX_DENSITY", 500)
    options = ["--beam", "inf", "--lattice-beam", "inf", "--lattices", tmp_path, "--jobs", 1]
    status, out, err = cli("decode", STORED / "recognizer", speech / "dev01/dev01-01.wav", *options)
    assert status == 0 and "the lattice beam is cut" in err
    assert (
        cli("lattice", "best", tmp_path).out == out == "dev01-01 ray washed the white ladder over the hall\n"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_one_job_is_one_thread(speech):
    script = """
import atexit, os, sys
from wfst_asr.cli.main import main
atexit.register(lambda: print(len(os.listdir("/proc/self/task"))))
main(sys.argv[1:])
"""
    command = [sys.executable, "-c", script, "decode", STORED / "system", speech / "dev01", "--jobs", "1"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1] == "1"


def test_words_that_the_terminal_cannot_show_are_escaped(tmp_path):
    (tmp_path / "said.txt").write_text("u café\n", encoding="utf-8")
    (tmp_path / "heard.txt").write_text("u cat\n")
    command = [sys.executable, "-m", "wfst_asr", "score", "said.txt", "heard.txt", "--alignments"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True
    )
    assert b"caf\\xe9" in done.stdout.lower()


def test_the_version_is_that_of_the_changelog():
    shown = subprocess.check_output([sys.executable, "-m", "wfst_asr", "--version"], text=True)
    assert f"## {shown.split()[1]}" in (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
