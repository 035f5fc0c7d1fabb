"""Scratch files and folders, which are deleted even if SIGTERM or SIGHUP ends the process."""

import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial.*")

_paths: set[Path] = set()
_lock = threading.RLock()


def _forget_those_of_the_parent() -> None:
    global _paths, _lock
    _paths, _lock = set(), threading.RLock()


os.register_at_fork(after_in_child=_forget_those_of_the_parent)


@contextmanager
def scratch_path(path: Path) -> Iterator[Path]:
    """Delete whatever is at `path` when the block ends."""
    with _catching_signals():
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


def partial_path(folder: Path, suffix: str = "") -> Path:
    """A new, hidden name in a folder, for something that is not finished."""
    return folder / f".{os.urandom(16).hex()}.partial{suffix}"


def remove_partials(folder: Path, pattern: str = "") -> None:
    """Delete what killed processes left under such names, in the subfolders that match a glob pattern."""
    for path in list(folder.glob(f"{pattern}.*.partial*")):
        if _PARTIAL_NAME.fullmatch(path.name):
            remove(path)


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
        workers = multiprocessing.active_children()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(1)
    for path in sorted(_paths, reverse=True):  # A file goes before the folder that it is in.
        with suppress(OSError):
            remove(path)


@contextmanager
def _catching_signals() -> Iterator[None]:
    """Handle the signals that would end the process, unless the program ignores or handles them itself.

    Python runs a handler only between calls into compiled code, and a call to OpenFst can take minutes.
    So the handler is in place only while there is scratch. At other times a signal acts at once.
    """
    caught = []
    if threading.current_thread() is threading.main_thread():
        caught = [
            each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL
        ]
    for number in caught:
        signal.signal(number, _end_by_signal)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():  # A generator may be closed in any thread.
            for number in caught:
                signal.signal(number, signal.SIG_DFL)


def _end_by_signal(number: int, _frame: object) -> None:
    try:
        remove_all()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # The first process of a container is not ended by its own signal.
