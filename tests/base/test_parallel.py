import math
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

from wfst_asr.base import resources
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


def negated_by_forks(numbers):
    with workers(2):
        return list(parallel_map(lambda number: -number, numbers, processes=True))


def test_maps_work_within_a_multiprocessing_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(negated_by_forks, [range(5)]) == [0, -1, -2, -3, -4]


def test_one_job_holds_the_blas_that_scipy_loads_later_to_one_thread():
    script = """
import threadpoolctl
from wfst_asr.base.parallel import workers
with workers(1):
    import scipy.linalg
    print(*{pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"})
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1\n"


@pytest.mark.parametrize(
    ("groups", "limits", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/jobs/mine", {"jobs/cpu.max": "50000 100000", "jobs/mine/cpu.max": "800000 100000"}, 0.5),
        (
            "5:memory:/\n3:cpu,cpuacct:/docker/1f",
            {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"},
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, math.inf),
    ],
)
def test_the_default_jobs_respect_a_cpu_quota(tmp_path, monkeypatch, groups, limits, quota):
    texts = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(resources, "cpu_quota", partial(resources.cpu_quota, tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert resources.cpu_quota() == quota
    assert job_count() == {0.5: 1, 1.5: 2, 3: 3, math.inf: 64}[quota]
