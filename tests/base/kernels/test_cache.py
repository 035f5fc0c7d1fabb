import logging
import mmap
import multiprocessing

import numba
import pytest

from wfst_asr.base.kernels import cache as kernel_cache
from wfst_asr.base.kernels.jit import hot, inline

SOURCE = """
@inline
def callee(x):
    return x {operator} STEP

@hot
def caller(x):
    return callee(x)
"""


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Define a kernel afresh, as a new process would."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(kernel_cache, "_announced", mmap.mmap(-1, 1))
    monkeypatch.setattr(kernel_cache.log, "disabled", False)

    def run(operator="+", step=2):
        names = {"__name__": __name__, "hot": hot, "inline": inline, "STEP": step}
        exec(compile(SOURCE.format(operator=operator), tmp_path / "module.py", "exec"), names)
        return names["caller"]

    return run


def notices(caplog):
    return [each for each in caplog.record_tuples if each[:2] == (kernel_cache.__name__, logging.WARNING)]


def test_each_signature_is_compiled_once_with_one_notice(define, caplog):
    first, second = define(), define()
    assert (first(5), first(0.5), second(0.5), second(5)) == (7, 2.5, 2.5, 7)
    assert len(second.stats.cache_hits) == 2
    assert not second.stats.cache_misses
    assert len(notices(caplog)) == 1


def test_a_changed_callee_or_constant_is_noticed(define):
    assert [define()(5), define("*")(5), define(step=3)(5)] == [7, 10, 8]


def test_a_fork_shares_its_kernel_and_its_notice(define, caplog):
    fork = multiprocessing.get_context("fork").Process(target=lambda: define()(5))
    fork.start()
    fork.join()
    again = define()
    assert (again(5), again(0.5)) == (7, 2.5)
    assert len(again.stats.cache_hits) == 1
    assert not notices(caplog)


def test_a_cut_off_file_is_replaced(define, tmp_path):
    define()(5)
    (path,) = tmp_path.glob("__pycache__/*.kernel")
    path.write_bytes(path.read_bytes()[:100])
    assert define()(5) == 7
    assert path.stat().st_size > 100


def test_folders_that_cannot_be_written(define, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()
    assert define()(5) == 7
    assert len(list(tmp_path.glob("user/wfst-asr/kernels/*.kernel"))) == 1
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    assert define()(5) == 7
