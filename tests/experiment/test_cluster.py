"""A real `dask scheduler` and two `dask worker` processes, on loopback."""

import functools
import json
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pytest

from tests.experiment.small import differences
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.parallel import cpu_seconds, parallel_map

distributed = pytest.importorskip("distributed")

from wfst_asr.experiment import cluster as clusters  # noqa: E402


class Cluster(NamedTuple):
    client: distributed.Client
    workers: list[subprocess.Popen]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            command = [sys.executable, "-m", "dask", *arguments, *loopback]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0", "--scheduler-file", file)
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        options = "--no-nanny", "--local-directory", folder, "--nthreads"
        workers = [start("worker", address, *options, threads) for threads in "21"]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=300)
        yield Cluster(client, workers)


def test_a_function_is_opened_once_a_thread_and_its_arrays_stay_off_the_wire(dask, tmp_path, monkeypatch):
    table, lock, sent, submit = np.arange(4_000_000), threading.Lock(), [], dask.client.submit
    calls = []

    @functools.lru_cache(maxsize=2)
    def look_up(number):
        return int(table[number])

    def work(number):
        with lock:
            calls.append(number)
            return look_up(number), len(calls) == 1, os.getpid()

    def counted(task, **options):
        sent.append(len(pickle.dumps(task)))
        dask.client.amm.run_once()  # Dask's memory manager otherwise runs every two seconds.
        return submit(task, **options)

    monkeypatch.setattr(dask.client, "submit", counted)
    with clusters.cluster(dask.client, tmp_path):
        values, firsts, processes = zip(*parallel_map(work, range(3000)), strict=True)
    assert values == tuple(range(3000)) and not calls
    assert set(processes) <= {worker.pid for worker in dask.workers} and sum(firsts) <= 3
    assert len(sent) < 200 and sum(sent) < table.nbytes / 100
    assert not list(tmp_path.iterdir())
    assert not any(dask.client.run(lambda: len(clusters._opened)).values())


def test_errors_and_cpu_time_come_back(dask, tmp_path):
    def work(number):
        began = time.thread_time()
        while time.thread_time() < began + 0.05:
            pass
        if number == 3:
            raise InputError("bad", "file", 7)

    with clusters.cluster(dask.client, tmp_path):
        before = cpu_seconds() - sum(os.times()[:4])
        with pytest.raises(InputError, match="file:7: bad"):
            list(parallel_map(work, range(5)))
        assert cpu_seconds() - sum(os.times()[:4]) - before > 0.1


def test_what_cannot_be_sent_runs_here(dask, tmp_path, caplog):
    numbers = (number for number in range(5))
    with clusters.cluster(dask.client, tmp_path):
        assert (
            sorted(parallel_map(lambda _: numbers.gi_running or os.getpid(), range(2))) == [os.getpid()] * 2
        )
    assert "stays on this machine" in caplog.text


def test_a_worker_that_cannot_see_the_folder_says_so(tmp_path):
    with pytest.raises(WfstAsrError, match="all the machines share"):
        clusters._Parcel(tmp_path / "unshared" / "arrays", 0, b"").function()


def test_a_worker_unpickles_only_what_the_run_wrote(tmp_path):
    parcel = clusters._Parcel.write(pickle.dumps(abs), [], tmp_path / "parcel")
    clusters._Parcel.write(pickle.dumps(len), [], tmp_path / "parcel")
    with pytest.raises(InputError, match="other bytes"):
        parcel.function()


@pytest.mark.parametrize("kill", [False, True])
def test_results_equal_the_local_runs(dask, clean_run, small_corpus, cli, tmp_path, monkeypatch, kill):
    """The killing comes last, since the cluster is a worker short after it."""
    submit, tasks, kill_at = distributed.Client.submit, [], 50

    def counted(*arguments, **options):
        tasks.append(None)
        future = submit(*arguments, **options)
        if kill and len(tasks) == kill_at:
            dask.workers[0].kill()
        return future

    monkeypatch.setattr(distributed.Client, "submit", counted)
    places = "--corpus", small_corpus, "--out", tmp_path, "--scheduler", dask.client.scheduler.address
    outcome = cli("run", small_corpus / "recipe.toml", *places)
    assert outcome.status == 0 and "stays on this machine" not in outcome.err
    assert len(tasks) > kill_at and (dask.workers[0].poll() is not None) == kill
    assert differences(clean_run, tmp_path) == []


def test_a_scheduler_that_is_not_there_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        outcome = cli("run", "an4", "--out", tmp_path, "--scheduler", address)
    assert outcome.status == 1 and f"can't reach a Dask scheduler at {address}" in outcome.err


def test_without_dask_the_message_says_what_to_install(cli, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, clusters.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = cli("run", "an4", "--out", tmp_path, "--scheduler", "")
    assert outcome.status == 1 and "dask[distributed]" in outcome.err
