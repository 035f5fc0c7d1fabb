"""Hashes of the content of a recipe's input files, remembered for as long as a file looks untouched."""

from collections.abc import Iterable
from hashlib import file_digest
from pathlib import Path

import xxhash

from wfst_asr.base import storage

_KIND, _VERSION = "file hashes", 1


class FileHashes:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, list] = storage.load(path, _KIND, _VERSION, dict) if path.exists() else {}

    def of(self, paths: Iterable[Path]) -> list[str | None]:
        """Each file's hash; None for one that is missing, which its stage will report."""
        before = dict(self._known)
        hashes = [self._hash(path) if path.is_file() else None for path in paths]
        if self._known != before:
            storage.save(self._path, _KIND, _VERSION, self._known)
        return hashes

    def _hash(self, path: Path) -> str | None:
        status = path.stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        if self._known.get(str(path), [])[:3] != stamp:
            try:
                with path.open("rb") as stream:
                    self._known[str(path)] = [*stamp, file_digest(stream, xxhash.xxh3_128).hexdigest()]
            except OSError:
                return None
        return self._known[str(path)][3]
