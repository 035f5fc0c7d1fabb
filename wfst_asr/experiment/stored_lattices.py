"""A set's lattices in a stage's folder, an archive for each group of speakers."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wfst_asr.base.mappings import LazyMapping
from wfst_asr.lattice.formats.archive import LatticeArchive
from wfst_asr.lattice.lattice import Lattice


def archive_path(folder: Path, name: str, number: int) -> Path:
    """`dev.lats`, `dev.1.lats` and so on."""
    return folder / (f"{name}.{number}.lats" if number else f"{name}.lats")


class StoredLattices(LazyMapping[Lattice]):
    """Lattices by name, with one archive in memory at a time. Reading them in their order is quickest."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._entries = paths
        self._open: LatticeArchive | None = None

    @classmethod
    def of_set(cls, folder: Path, name: str) -> StoredLattices:
        paths = itertools.takewhile(Path.exists, (archive_path(folder, name, n) for n in itertools.count()))
        places: dict[str, Path] = {}
        lattices = cls(places)
        for path in paths:
            lattices._open = LatticeArchive(path)  # The last stays open, for forks to share.
            places |= dict.fromkeys(lattices._open, path)
        return lattices

    def subset(self, names: Iterable[str]) -> StoredLattices:
        return StoredLattices({name: self._entries[name] for name in names if name in self._entries})

    def __getitem__(self, name: str) -> Lattice:
        path, archive = self._entries[name], self._open
        if archive is None or archive.path != path:
            archive = self._open = LatticeArchive(path)
        return archive[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredLattices, (self._entries,)
