"""Outputs that would replace inputs, the files that replace others, and scratch."""

import os
import signal
import subprocess
import sys

import pytest

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.guard import guarded, will_read, will_write
from wfst_asr.base.parallel import parallel_map, workers
from wfst_asr.base.scratch import scratch_folder


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_text("mine")
    return tmp_path / "source"


@pytest.fixture(params=["same", "symbolic link", "hard link", "linked folder", "detour"])
def alias(request, source, tmp_path):
    (tmp_path / "symbolic link").symlink_to(source)
    (tmp_path / "hard link").hardlink_to(source)
    (tmp_path / "here").symlink_to(tmp_path)
    names = {"same": "source", "linked folder": "here/source", "detour": "not-made-yet/../source"}
    return tmp_path / names.get(request.param, request.param)


def test_whichever_comes_second_is_refused(source, alias):
    orders = [
        (lambda: files.read_text(source), lambda: will_write(alias)),
        (lambda: will_write(alias), lambda: files.read_text(source)),
        (lambda: will_read(source), lambda: files.write_text(alias, "new")),
    ]
    for first, second in orders:
        with pytest.raises(InputError, match="also an input"), guarded():
            first()
            second()
    assert source.read_text() == "mine"


def test_a_file_that_is_read_while_its_replacement_is_written_stays(source):
    with pytest.raises(InputError, match="also an input"), guarded(), files.atomic_write(source) as stream:
        stream.write(files.read_bytes(source).upper())
    assert source.read_text() == "mine" and list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize("processes", [False, True])
def test_a_worker_that_skips_bad_files_cannot_skip_the_refusal(source, processes):
    def forgiving(path):
        try:
            return files.read_text(path)
        except WfstAsrError, OSError:
            return None

    with pytest.raises(InputError, match="also an input"), guarded(), workers(2):
        will_write(source)
        list(parallel_map(forgiving, ["absent", "absent", source], processes=processes))


def test_a_program_may_rewrite_its_own_files(source):
    files.write_text(source, files.read_text(source).upper())
    assert source.read_text() == "MINE"
    with pytest.raises(InputError, match="also an input"):
        will_write(source, inputs=[source])


def test_an_output_that_cannot_be_written_is_found_without_a_trace(source, tmp_path):
    will_write(tmp_path / "new/folder/out", os.devnull)
    with pytest.raises(OSError, match="a folder is needed"):
        will_write(source / "out")
    with pytest.raises((InputError, OSError), match="too long"):
        will_write(tmp_path / ("x" * 300))
    if sys.platform == "linux":
        with pytest.raises(InputError, match="can't be written"):
            will_write("/proc/out")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode_and_its_symbolic_links(source, tmp_path, mode):
    source.chmod(mode)
    (link := tmp_path / "link").symlink_to(source)
    files.write_text(link, "new")
    assert link.is_symlink() and source.read_text() == "new" and source.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize(("number", "processes"), [(signal.SIGTERM, True), (signal.SIGHUP, False)])
def test_a_signal_leaves_no_scratch(tmp_path, number, processes):
    script = f"""
import os, signal, sys, time
from wfst_asr.base import files, parallel, scratch

def work(item):
    with files.atomic_write(f"{{sys.argv[1]}}/{{item}}" if item else folder / "first"):
        if item:
            os.write(1, b"working\\n")
            time.sleep(600)

signal.signal(signal.SIGHUP, signal.SIG_DFL)
with scratch.scratch_folder() as folder, parallel.workers(2):
    list(parallel.parallel_map(work, range(3), processes={processes}))
"""
    command, environment = [sys.executable, "-c", script, tmp_path], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        assert [process.stdout.readline() for _ in range(2)] == [b"working\n"] * 2
        assert len(list(tmp_path.iterdir())) == 3
        process.send_signal(number)
        process.communicate(timeout=60)
    assert process.returncode == -number and not list(tmp_path.iterdir())


def test_signals_are_caught_only_while_there_is_scratch_and_never_from_the_program():
    usual = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with scratch_folder() as folder:
            assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL and not folder.exists()
        signal.signal(signal.SIGTERM, print)
        with scratch_folder():
            assert signal.getsignal(signal.SIGTERM) is print
    finally:
        signal.signal(signal.SIGTERM, usual)
