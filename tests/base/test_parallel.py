import os
import signal
import subprocess
import sys
import time

import pytest

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.parallel import job_count, parallel_map, remote_workers, work_on, workers

both_kinds = pytest.mark.parametrize("processes", [False, True])


@both_kinds
@pytest.mark.parametrize("jobs", [1, 3])
def test_results_keep_the_order_of_the_items(jobs, processes):
    def slow_at_first(number):
        time.sleep(0.02 * (number < 3))
        return number**2

    with workers(jobs):
        assert list(parallel_map(slow_at_first, range(40), processes=processes)) == [n**2 for n in range(40)]
        assert list(parallel_map(slow_at_first, iter([]), processes=processes)) == []


@both_kinds
def test_only_a_few_items_are_taken_ahead(processes):
    items = iter(range(1000))
    with workers(2):
        results = parallel_map(abs, items, processes=processes)
        assert [next(results), next(results)] == [0, 1]
        results.close()
    assert next(items) < 20


@both_kinds
def test_an_error_reaches_the_caller_whole(processes):
    def fail(number):
        if number == 5:
            raise InputError("bad", "file", 7)

    with workers(2), pytest.raises(InputError, match="file:7: bad"):
        list(parallel_map(fail, range(9), processes=processes))


def test_maps_within_a_worker_stay_on_its_thread():
    with workers(3):
        assert list(parallel_map(lambda _: job_count(), range(4))) == [1] * 4
        assert work_on(lambda _: job_count(), range(2)) == [1, 1]
        assert job_count() == 3


def test_a_fork_that_dies_is_an_error_and_no_hang():
    parent = os.getpid()
    with workers(2), pytest.raises(WfstAsrError, match="worker process died"):
        list(parallel_map(lambda _: os.getpid() == parent or os._exit(1), range(9), processes=True))


def test_remote_workers_get_the_maps_that_they_accept():
    class Negating:
        cpu_seconds = 0.0

        def map(self, function, items):
            return (-function(item) for item in items) if function is abs else None

    with remote_workers(Negating()):
        assert list(parallel_map(abs, [1, 2])) == [-1, -2]
        assert list(parallel_map(int, [1, 2])) == [1, 2]
    assert list(parallel_map(abs, [1, 2])) == [1, 2]


def test_forks_end_when_their_parent_is_killed():
    script = """
import time
from wfst_asr.base.parallel import parallel_map, workers
with workers(2):
    for number in parallel_map(abs, range(99), processes=True):
        if number == 20:
            print("working", flush=True)
            time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "working\n"
        parent.send_signal(signal.SIGKILL)
        assert parent.communicate(timeout=60)[0] == ""  # The pipe closes only when the forks have gone.
