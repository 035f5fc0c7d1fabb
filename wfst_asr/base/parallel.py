"""One parallel map, whose results come in order, so that they don't depend on the worker count."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, TypeVar

import numpy as np  # noqa: F401  Loads BLAS, so that the controller below finds it.
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_blas = ThreadpoolController()
_worker = threading.local()


@contextmanager
def workers(jobs: int | None = None) -> Iterator[None]:
    """Let parallel maps in the block use `jobs` cores (default: all), with BLAS on one thread."""
    token = _jobs.set(jobs)
    try:
        with _blas.limit(limits=1):
            yield
    finally:
        _jobs.reset(token)


def job_count() -> int:
    """The number of cores that a map started here would use."""
    if hasattr(_worker, "function"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _jobs.get() or cores or 1


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], *, progress: str | None = None, processes: bool = False
) -> Iterator[R]:
    """`function` of each item, in the items' order, with only a few results held at a time.

    Workers are threads, which suits kernels and numpy. With `processes` they are forked, which
    suits pynini and Python code; items and results are then pickled, but `function` and all that
    it refers to are shared. `progress` labels a bar on a terminal's standard error.
    """
    total = len(items) if isinstance(items, Sized) else None
    jobs = job_count() if total is None else min(job_count(), total)
    results = map(function, items) if jobs <= 1 else _pooled(function, iter(items), jobs, processes)
    with _blas.limit(limits=1):
        if progress and not hasattr(_worker, "function"):
            yield from tqdm(results, progress, total, leave=False, delay=0.5, disable=None)
        else:
            yield from results


def _pooled(function: Callable[[T], R], items: Iterator[T], jobs: int, processes: bool) -> Iterator[R]:
    pool: ProcessPoolExecutor | ThreadPoolExecutor
    if processes:
        # The first item loads or compiles the kernels once, for all the forks to inherit.
        yield from map(function, islice(items, 1))
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _adopt, (function,))
    else:
        pool = ThreadPoolExecutor(jobs, initializer=_adopt, initargs=(function,))
    try:
        yield from _in_order((pool.submit(_call, item) for item in items), 4 * jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(futures: Iterator[Future[R]], ahead: int) -> Iterator[R]:
    pending = deque(islice(futures, ahead))
    while pending:
        result = pending.popleft().result()
        pending.extend(islice(futures, 1))
        yield result


def _adopt(function: Callable[[Any], Any]) -> None:
    _worker.function = function


def _call(item: Any) -> Any:
    return _worker.function(item)
