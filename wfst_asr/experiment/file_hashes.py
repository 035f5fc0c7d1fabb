"""Hashes of the content of a recipe's input files, remembered for as long as a file looks untouched."""

from collections.abc import Iterable
from hashlib import file_digest
from pathlib import Path

import xxhash

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError

_KIND, _VERSION = "file hashes", 1


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return file_digest(stream, xxhash.xxh3_128).hexdigest()


class FileHashes:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._known: dict[str, list] = storage.load(path, _KIND, _VERSION, dict)
        except InputError:  # Missing or damaged: the files are read again.
            self._known = {}

    def of(self, paths: Iterable[Path]) -> list[str | None]:
        """Each file's or folder's hash; None for one that is missing, which its stage will report."""
        before = dict(self._known)
        hashes = list(map(self._hash, paths))
        if self._known != before:
            storage.save(self._path, _KIND, _VERSION, self._known)
        return hashes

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
        return self._known[str(path)][3]
