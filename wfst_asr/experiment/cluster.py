"""Parallel maps on a Dask cluster whose workers share a file system with the run.

A map's function doesn't cross the wire. It is pickled into one file, with its arrays set apart, and a task
carries only its items and a `_Parcel` that says where that file is. Each worker thread unpickles the function
once, and maps the arrays into memory, so a machine holds one copy of a graph.

Dask could hold the function as the result of a task. But its memory manager drops spare copies every two
seconds, and workers would then fetch and unpickle the function again and again.
"""

import functools
import hashlib
import io
import logging
import mmap
import pickle
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from wfst_asr.base import parallel
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.scratch import partial_path, scratch_path

try:
    import cloudpickle
    import dask
    import distributed
except ImportError:
    raise WfstAsrError(
        'a cluster needs Dask; install the extra "cluster", or: pip install "dask[distributed]"'
    ) from None

log = logging.getLogger(__name__)


CONNECT_SECONDS = 10
_TASK_SECONDS, _MOST_ITEMS = 0.5, 256
_TASKS_AHEAD = 4
"""The number of tasks that are kept pending for each of the cluster's threads."""
_ALIGNMENT = 64
_DISCONNECTIONS = CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError


@contextmanager
def cluster(scheduler: str | distributed.Client, folder: StrPath) -> Iterator[None]:
    """Run the block's parallel maps on a cluster, given by its scheduler's address or by a client.

    The workers must see `folder`, which takes temporary files, at the same path.
    """
    with (
        _connected(scheduler) if isinstance(scheduler, str) else nullcontext(scheduler) as client,
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}),
        parallel.remote_workers(_Cluster(client, Path(folder).absolute())),
    ):
        yield
        with suppress(OSError, *_DISCONNECTIONS):  # This only frees the workers' memory.
            client.run(_forget_finished_maps, on_error="ignore")


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    try:
        if not address.strip():
            raise ValueError("the address is empty")
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise WfstAsrError(
            f"can't reach a Dask scheduler at {address}; `dask scheduler` prints its address ({error})"
        ) from None
    try:
        yield client
    finally:
        # Closing a client whose scheduler has gone logs a traceback, which says no more than our error.
        noisy = logging.getLogger("distributed.client")
        noisy.disabled = True
        client.close()
        noisy.disabled = False


class _Cluster:
    def __init__(self, client: distributed.Client, folder: Path) -> None:
        self.client, self.folder, self.cpu_seconds = client, folder, 0.0
        folder.mkdir(parents=True, exist_ok=True)

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R] | None:
        arrays: list[pickle.PickleBuffer] = []
        try:
            pickled = _dumps(function, arrays.append)
        except (pickle.PicklingError, TypeError) as error:
            log.warning("some work stays on this machine, since it can't be sent: %s", error)
            return None
        return self._results(pickled, arrays, items)

    def _results(
        self, pickled: bytes, arrays: list[pickle.PickleBuffer], items: Iterable[Any]
    ) -> Iterator[Any]:
        with scratch_path(partial_path(self.folder)) as path:
            try:
                yield from self._in_order(_Parcel.write(pickled, arrays, path), items)
            except distributed.KilledWorker:
                raise WfstAsrError("one task has killed several workers; give them more memory") from None
            except _DISCONNECTIONS:
                raise WfstAsrError("the scheduler has gone; run again to go on from the last stage") from None

    def _in_order(self, parcel: _Parcel, items: Iterable[Any]) -> Iterator[Any]:
        """Quick items go several to a task, but few enough for every thread to get some tasks."""
        total, rest = len(items) if isinstance(items, Sized) else sys.maxsize, iter(items)
        pending: deque[distributed.Future] = deque()
        size, done, spent, ahead, counted = 1, 0, 0.0, 0, 0.0
        try:
            while True:
                if not ahead or time.monotonic() > counted + 5:  # Workers come and go.
                    ahead, counted = _TASKS_AHEAD * self._threads(), time.monotonic()
                while len(pending) < ahead and (share := list(islice(rest, size))):
                    work = functools.partial(_work, parcel, _dumps(share))
                    pending.append(self.client.submit(work, key=f"wfst-asr-{uuid.uuid4().hex}"))
                if not pending:
                    return
                pickled, seconds = pending.popleft().result()
                results = pickle.loads(pickled)
                self.cpu_seconds += seconds
                spent += seconds
                done += len(results)
                size = max(1, min(int(_TASK_SECONDS * done / (spent + 1e-6)), total // ahead, _MOST_ITEMS))
                yield from results
        finally:
            pending.clear()  # Dask drops the tasks that no future refers to.

    def _threads(self) -> int:
        if not (threads := self.client.nthreads()):
            log.info("waiting for a worker to join the cluster")
            self.client.wait_for_workers(1)
        return sum(threads.values()) or 1


@dataclass(frozen=True)
class _Parcel:
    """Where a function is. The file has its arrays, and then a pickle of the function and of their places."""

    path: Path
    pickle_start: int
    digest: bytes
    """Of the pickle. It travels with the tasks, so a worker unpickles only what the client wrote."""

    @classmethod
    def write(cls, pickled: bytes, arrays: list[pickle.PickleBuffer], path: Path) -> _Parcel:
        spans, end = [], 0
        with path.open("wb") as stream:
            for array in arrays:
                start = end + stream.write(bytes(-end % _ALIGNMENT))
                end = start + stream.write(array.raw())
                spans.append((start, end))
            stream.write(tail := pickle.dumps((pickled, spans)))
        return cls(path, end, hashlib.sha256(tail).digest())

    def function(self) -> Callable[[Any], Any]:
        """Each thread has its own copy, since a function that was written for forks may keep state."""
        key = self.path, threading.get_ident()
        if (function := _opened.get(key)) is None:
            _forget_finished_maps()
            function = _opened[key] = self._read()
            threadpool_limits(1)  # As in a local run, so that sums come in the same order.
        return function

    def _read(self) -> Callable[[Any], Any]:
        try:
            with self.path.open("rb") as stream:
                view = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
        except OSError as error:
            raise WfstAsrError(
                f"a worker can't read in {self.path.parent} ({error.strerror}); "
                "the experiment and the corpus must be on a file system that all the machines share"
            ) from None
        tail = bytes(view[self.pickle_start :])
        if hashlib.sha256(tail).digest() != self.digest:
            raise InputError("a worker reads other bytes here than the run wrote", self.path)
        pickled, spans = pickle.loads(tail)
        return pickle.loads(pickled, buffers=[view[start:end] for start, end in spans])


_opened: dict[tuple[Path, int], Callable[[Any], Any]] = {}
"""In a worker: the function of each parcel, for each thread."""


def _forget_finished_maps() -> None:
    """A map has finished when its file is gone."""
    for key in list(_opened):
        if not key[0].exists():
            _opened.pop(key, None)


def _work(parcel: _Parcel, items: bytes) -> tuple[bytes, float]:
    began = time.thread_time()
    return _dumps(parallel.work_on(parcel.function(), pickle.loads(items))), time.thread_time() - began


class _Pickler(cloudpickle.Pickler):
    """Also pickles what belongs to one process. Locks, thread-local data and caches arrive new and empty."""

    def reducer_override(self, value: Any) -> Any:
        if maker := _MAKERS.get(type(value)):
            return _new, (maker,)
        if type(value) is _CACHE_TYPE and "." in value.__qualname__:
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


_MAKERS = {type(getattr(threading, name)()): name for name in ("Lock", "RLock", "local")}
_CACHE_TYPE = type(functools.cache(len))


def _new(maker: str) -> Any:
    return getattr(threading, maker)()


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def _dumps(value: Any, set_aside: Callable[[pickle.PickleBuffer], None] | None = None) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, protocol=5, buffer_callback=set_aside).dump(value)
    return stream.getvalue()
