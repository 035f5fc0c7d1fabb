"""Hashes of the content of files, remembered for as long as a file looks untouched."""

from collections.abc import Iterable
from hashlib import file_digest
from pathlib import Path

import xxhash

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError

_KIND, _VERSION = "file hashes", 2


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return file_digest(stream, xxhash.xxh3_128).hexdigest()


class FileHashes:
    """A file is read again only if its size or one of its times has changed."""

    def __init__(self, path: Path) -> None:
        self._path, self._changed = path, False
        try:
            self._known: dict[str, list] = storage.load(path, _KIND, _VERSION, _entries)
        except InputError:  # Missing or damaged: the files are read again.
            self._known = {}

    def of(self, paths: Iterable[Path]) -> list[str | None]:
        """Each file's or folder's hash; None for one that is missing, which its stage will report."""
        return list(map(self._hash, paths))

    def save(self) -> None:
        """Keep the hashes for the next run. A list is stored as an array, outside the size-limited header."""
        if self._changed:
            storage.save(self._path, _KIND, _VERSION, {"files": list(self._known.items())})
            self._changed = False

    def _hash(self, path: Path) -> str | None:
        if path.is_dir():
            inside = sorted(file for file in path.rglob("*") if file.is_file())
            return storage.fingerprint([(str(file.relative_to(path)), self._hash(file)) for file in inside])
        if not path.is_file():
            return None
        status = path.stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        if self._known.get(str(path), [])[:3] != stamp:
            try:
                self._known[str(path)] = [*stamp, file_hash(path)]
            except OSError:
                return None
            self._changed = True
        return self._known[str(path)][3]


def _entries(tree: storage.Tree) -> dict[str, list]:
    """Version 1 has the absolute paths as the keys of the tree itself."""
    return dict(tree.get("files", tree))
