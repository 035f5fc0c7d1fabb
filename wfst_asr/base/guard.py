"""The rule that no output replaces an input, and the early check that an output can be written.

Inside `guarded`, which surrounds every command, each reader reports its file to `will_read`, and each
output is reported to `will_write`. Whichever of the two comes second is refused. Files are compared by
device and inode, so symbolic links, hard links and other spellings of a path make no difference.

`base.files` reports what it reads, and asks again before it replaces any file. So an input is safe even if
nobody announced the output. Announcing only moves the refusal to before the work.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wfst_asr.base.errors import InputError, StrPath

_Identity = tuple[int, int, int]
"""A file's device, inode and time of change. The time tells it from a deleted file that had its inode."""


class _Conflict(Exception):
    """Carries a refusal up to `guarded`, past the handlers that skip one bad file and go on."""


class _Guard(NamedTuple):
    inputs: dict[_Identity, StrPath]
    outputs: dict[_Identity, StrPath]
    """The announced outputs that already exist. One that doesn't exist can't be an input."""


_guard: _Guard | None = None
"""There is one guard for the whole process, so that worker threads share it and forks inherit it."""


@contextmanager
def guarded(active: bool = True) -> Iterator[None]:
    """Refuse, within the block, to replace a file that is read in it.

    With `active=False`, the block is free to rewrite what it reads, as a cache does with its own files.
    """
    global _guard
    outer = _guard
    _guard = (outer or _Guard({}, {})) if active else None
    try:
        yield
    except _Conflict as conflict:
        raise conflict.args[0] from None
    finally:
        _guard = outer


def will_read(*paths: StrPath) -> None:
    """Report input files. Call this for those that a library opens, and for those that are opened late."""
    if guard := _guard:
        for identity, path in _identities(paths):
            guard.inputs.setdefault(identity, path)
            if identity in guard.outputs:
                raise _Conflict(_refusal(guard.outputs[identity], path))


def will_write(*paths: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Before the work, refuse outputs that can't be written or that are inputs. Nothing is left on disk.

    A function that knows its `inputs` passes them, which protects its callers outside `guarded` too.
    """
    guard = _guard or _Guard({}, {})
    if existing := dict(_output_identities(paths)):
        known = guard.inputs | dict(_identities(inputs))
        for identity, path in existing.items():
            if identity in known:
                raise _refusal(path, known[identity])
            if not os.access(path, os.W_OK):
                raise InputError("this file is read-only", path)
        guard.outputs.update(existing)
    for folder in {_nearest_folder(Path(path)) for path in paths}:
        if folder:
            _try_writing(folder)


def will_write_in(folder: StrPath, names: Iterable[str], inputs: Iterable[StrPath] = ()) -> None:
    """`will_write` for a folder that gets a file for each of many items. A bad name is left to its item."""
    paths = (os.path.join(folder, name) for name in names)  # noqa: PTH118
    will_write(Path(folder, os.urandom(8).hex()), *filter(os.path.exists, paths), inputs=inputs)


def check_replacement(path: StrPath) -> None:
    """The last check, just before a file is written."""
    if guard := _guard:
        for identity, _ in _output_identities([path]):
            if identity in guard.inputs:
                raise _Conflict(_refusal(path, guard.inputs[identity]))


def _identities(paths: Iterable[StrPath]) -> Iterator[tuple[_Identity, StrPath]]:
    """The identity of each ordinary file. A pipe or a terminal has none, and may be both read and written."""
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116  Making a Path would take longer than the call.
        except OSError, ValueError:
            continue
        if stat.S_ISREG(status.st_mode):
            yield (status.st_dev, status.st_ino, status.st_mtime_ns), path


def _output_identities(paths: Iterable[StrPath]) -> Iterator[tuple[_Identity, StrPath]]:
    """`new/../old` leads to no file as long as `new` is missing, but writing to it would replace `old`."""
    return _identities(os.path.realpath(path) if ".." in os.fspath(path) else path for path in paths)


def _refusal(output: StrPath, source: StrPath) -> InputError:
    alias = "" if os.fspath(output) == os.fspath(source) else f" ({source})"
    return InputError(f"this output is also an input{alias}; write somewhere else", output)


def _nearest_folder(path: Path) -> Path | None:
    """The existing folder in which writing to `path` makes a new entry, or None for a device or pipe."""
    with suppress(FileNotFoundError, NotADirectoryError):  # `exists` would also hide a name that is too long.
        if not stat.S_ISREG(mode := path.stat().st_mode):
            return path if stat.S_ISDIR(mode) else None
    nearest = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not nearest.is_dir():
        raise OSError(errno.ENOTDIR, "this is a file, where a folder is needed", str(nearest))
    return nearest


def _try_writing(folder: Path) -> None:
    """Permission bits don't tell about read-only mounts or a superuser, so make a nameless file."""
    import tempfile

    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"the output can't be written in this folder: {error.strerror}", folder) from None
