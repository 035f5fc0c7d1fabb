"""Runs in processes of their own: killed, interrupted, out of room, and two at once."""

import os
import random
import resource
import signal
import time

import pytest

from tests.experiment.small import differences, start


@pytest.fixture
def run(small_corpus, tmp_path):
    arguments = small_corpus / "recipe.toml", "--corpus", small_corpus, "--out", tmp_path, "--jobs", 2
    return lambda **options: start("run", *arguments, **options)


def wait_for(process, *stages):
    """Until one of the stages starts, or the run ends."""
    for line in process.stderr:
        if line.strip() in [f"[{stage}] running" for stage in stages]:
            return


def finish(process):
    errors = process.communicate(timeout=900)[1]
    assert "Traceback" not in errors
    return process.returncode, errors


def test_killed_runs_end_with_the_clean_results(clean_run, run, tmp_path):
    generator, stages = random.Random(1), ["features", "mono", "tri", "si", "mmi", "second", "final"]
    for first in (0, 2, 4, 5):
        wait_for(process := run(), *stages[first:])
        time.sleep(generator.uniform(0, 0.3))
        process.kill()
        finish(process)  # This waits for its forks too, which hold the same pipes.
    assert finish(run())[0] == 0
    assert differences(clean_run, tmp_path) == []
    assert not list(tmp_path.rglob("*.partial*"))


def test_ctrl_c_and_a_lack_of_room_give_no_traceback_and_resume(clean_run, run, tmp_path):
    status, errors = finish(
        run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)))
    )
    assert status == 1 and "File too large" in errors
    wait_for(process := run(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)), "si")
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process)[0] == -signal.SIGINT
    assert finish(run())[0] == 0
    assert differences(clean_run, tmp_path) == []


def test_two_runs_in_one_folder_take_turns(clean_run, run, tmp_path):
    statuses, logs = zip(*map(finish, [run(), run()]), strict=True)
    assert statuses == (0, 0) and "".join(logs).count("[mono] running") == 1
    assert differences(clean_run, tmp_path) == []
