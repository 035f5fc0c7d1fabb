"""Locks between processes. The system frees the lock of one that is killed."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wfst_asr.base.files import make_folder

log = logging.getLogger(__name__)


@contextmanager
def file_lock(path: Path, holder: str) -> Iterator[None]:
    """Hold a lock on a file, which is made if it is missing. `holder` says who else might have it.

    Some network file systems have no locks. There the block runs without one, after a warning.
    """
    make_folder(path.parent)
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("waiting for %s", holder)
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            log.warning("%s can't be locked (%s), so we can't wait for %s", path, error.strerror, holder)
        try:
            yield
        finally:
            with suppress(OSError):  # Closing the file wouldn't do, if a fork still has it open.
                fcntl.flock(file, fcntl.LOCK_UN)
