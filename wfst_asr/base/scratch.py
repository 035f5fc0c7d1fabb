"""Scratch files and folders, which are deleted even if a signal ends the process."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_paths: set[Path] = set()
_lock = threading.RLock()


def _forget_those_of_the_parent() -> None:
    global _paths, _lock
    _paths, _lock = set(), threading.RLock()


os.register_at_fork(after_in_child=_forget_those_of_the_parent)


@contextmanager
def scratch_path(path: Path) -> Iterator[Path]:
    """Delete whatever is at `path` when the block ends."""
    with _lock:
        _paths.add(path)
    try:
        yield path
    finally:
        if path in _paths:  # A fork leaves its parent's alone.
            remove(path)
            _paths.discard(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new, private folder in the system's place for temporary files, for the length of the block."""
    import tempfile

    with scratch_path(Path(tempfile.gettempdir(), f"wfst-asr-{os.urandom(8).hex()}")) as folder:
        folder.mkdir(0o700)
        yield folder


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def remove_all() -> None:
    """Stop the forked workers and delete all scratch. Only for a process that is about to end."""
    _lock.acquire()  # It is never released, so other threads can begin no more files.
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.terminate()
            worker.join(1)
    for path in list(_paths):
        with suppress(OSError):
            remove(path)


def end_by_signal(number: int, _frame: object = None) -> None:
    """A signal handler that deletes all scratch, and then lets the signal end the process as usual."""
    try:
        remove_all()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
