"""The user's folder of compiled recognizers. Whatever is in it can be made again."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.guard import guarded
from wfst_asr.base.locks import file_lock
from wfst_asr.base.resources import cache_folder
from wfst_asr.recognizer.graph_cache import compiler_fingerprint
from wfst_asr.recognizer.recognizer import Recognizer

log = logging.getLogger(__name__)

MAX_ENTRIES = 8
"""Beyond this, those that were used longest ago are deleted."""

_ENTRY_NAME = re.compile(r"recognizer-[0-9a-f]{32}")


def cached(key: str, make: Callable[[], Recognizer], folder: StrPath | None = None) -> Recognizer:
    """The recognizer stored under a hash of all that it depends on, or else `make()`, stored if possible.

    One that another compiler made is not used. Of several processes that want the same one, only the
    first makes it.
    """
    path = Path(folder or cache_folder()) / f"recognizer-{storage.fingerprint([key, compiler_fingerprint()])}"
    if found := _open(path):
        return found
    with ExitStack() as stack:
        try:
            stack.enter_context(
                file_lock(path.with_name(f".{path.name}.lock"), "another compilation of the graph")
            )
        except OSError as error:
            log.warning("compiling the graph, which can't be kept in %s: %s", path.parent, error.strerror)
            return make()
        if found := _open(path, warn=True):
            return found
        log.info("compiling the graph; this is done once, and kept in %s", path.parent)
        recognizer = make()
        try:
            with guarded(False):  # A damaged entry was read, and is now replaced.
                recognizer.save(path)
                _delete_oldest(path.parent)
        except (OSError, WfstAsrError) as error:
            log.warning("the graph could not be kept: %s", error)
        return recognizer


def _delete_oldest(folder: Path) -> None:
    entries = sorted(filter(_is_entry, folder.iterdir()), key=lambda entry: -entry.stat().st_mtime)
    for entry in entries[MAX_ENTRIES:]:
        entry.unlink()


def _is_entry(path: Path) -> bool:
    """Whether `cached` wrote this. The folder may be one where users keep their own recognizers."""
    if not _ENTRY_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    try:
        return storage.kind_of(path) == "recognizer"
    except InputError:
        return False


def _open(path: Path, *, warn: bool = False) -> Recognizer | None:
    if not path.is_file():
        return None
    try:
        recognizer = Recognizer.load(path)
    except (WfstAsrError, OSError) as error:
        if warn:
            log.warning("%s", error)
        return None
    if os.access(path, os.W_OK):
        path.touch()
    return recognizer
