"""One parallel map, whose results come in order, so that they don't depend on the worker count."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module
from itertools import islice
from typing import Any, Protocol

import numpy as np  # noqa: F401  Loads its BLAS, so that `one_blas_thread` finds it.
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from wfst_asr.base import scratch
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.resources import usable_cores


class Remote(Protocol):
    """Workers in other processes or on other machines."""

    cpu_seconds: float
    """The CPU time that the workers have spent on these maps."""

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R] | None:
        """The results in order, or None if the function can't be sent."""


class _Bar(tqdm):
    monitor_interval = 0  # Otherwise tqdm starts a thread, even for one job and no terminal.


_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_remote: ContextVar[Remote | None] = ContextVar("remote", default=None)
_worker = threading.local()


@contextmanager
def workers(jobs: int | None = None) -> Iterator[None]:
    """Let parallel maps in the block use `jobs` cores (default: all), with BLAS on one thread."""
    token = _jobs.set(jobs)
    try:
        with one_blas_thread():
            yield
    finally:
        _jobs.reset(token)


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep numpy's and scipy's BLAS on one thread. On more, they would add up in another order."""
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        import_module("scipy.linalg")  # Only a library that is loaded can be limited, and scipy has its own.
    return _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _thread_pools(module_count: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()


@contextmanager
def remote_workers(remote: Remote) -> Iterator[None]:
    """Hand the parallel maps in the block to `remote`."""
    token = _remote.set(remote)
    try:
        yield
    finally:
        _remote.reset(token)


def work_on[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Do a remote worker's share of a map. Any maps within `function` stay on this thread."""
    _adopt(function)
    try:
        return list(map(function, items))
    finally:
        del _worker.function


def cpu_seconds() -> float:
    """A clock of the CPU time of this process, its finished forks and any remote workers."""
    remote = _remote.get()
    return sum(os.times()[:4]) + (remote.cpu_seconds if remote else 0.0)


def job_count() -> int:
    """The number of cores that a map started here would use."""
    return 1 if hasattr(_worker, "function") else _jobs.get() or usable_cores()


def parallel_map[T, R](
    function: Callable[[T], R], items: Iterable[T], *, progress: str | None = None, processes: bool = False
) -> Iterator[R]:
    """`function` of each item, in the items' order, with only a few results held at a time.

    Workers are threads, which suits kernels and numpy. With `processes` they are forked, which
    suits pynini and Python code; items and results are then pickled, but `function` and all that
    it refers to are shared. On a cluster they get a copy of `function`, so it must not work by
    changing what it refers to. `progress` labels a bar on a terminal's standard error.
    """
    total = len(items) if isinstance(items, Sized) else None
    jobs = job_count() if total is None else min(job_count(), total)
    if processes and multiprocessing.current_process().daemon:
        jobs = 1  # A worker of a `multiprocessing.Pool` may start no processes of its own.
    remote = None if total in (0, 1) or hasattr(_worker, "function") else _remote.get()
    results = remote.map(function, items) if remote else None
    if results is None:
        results = map(function, items) if jobs <= 1 else _pooled(function, iter(items), jobs, processes)
    with one_blas_thread():
        if progress and not hasattr(_worker, "function"):
            yield from _Bar(results, progress, total, leave=False, delay=0.5, disable=None)
        else:
            yield from results


def _pooled[T, R](function: Callable[[T], R], items: Iterator[T], jobs: int, processes: bool) -> Iterator[R]:
    pool: ProcessPoolExecutor | ThreadPoolExecutor
    if processes:
        # The first item loads or compiles the kernels once, for all the forks to inherit.
        yield from map(function, islice(items, 1))
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_fork, (function,))
    else:
        pool = ThreadPoolExecutor(jobs, initializer=_adopt, initargs=(function,))
    try:
        yield from _in_order((pool.submit(_call, item) for item in items), 4 * jobs)
    except BrokenExecutor:
        raise WfstAsrError("a worker process died, perhaps for lack of memory; try fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order[R](futures: Iterator[Future[R]], ahead: int) -> Iterator[R]:
    pending = deque(islice(futures, ahead))
    while pending:
        # Python's signal handlers run only when the main thread wakes, and a signal doesn't always wake it.
        while not wait([pending[0]], timeout=0.5).done:
            pass
        result = pending.popleft().result()
        pending.extend(islice(futures, 1))
        yield result


def _adopt(function: Callable[[Any], Any]) -> None:
    _worker.function = function


def _start_fork(function: Callable[[Any], Any]) -> None:
    """Leave Ctrl-C to the parent, and end with it: an orphan would wait for ever, holding its file locks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # A collection would write to, and so copy, every page of the parent's objects.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _adopt(function)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        scratch.remove_all()
        os._exit(1)


def _call(item: Any) -> Any:
    return _worker.function(item)
