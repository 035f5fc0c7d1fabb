"""Our own binary archive: many lattices in one file, with nothing lost and nothing to parse."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from wfst_asr.base import files, storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.mappings import LazyMapping
from wfst_asr.base.storage import Tree, require
from wfst_asr.base.units import Scales
from wfst_asr.lattice.formats.format import Entry, Format, KaldiOptions, LatticeFile
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.structure import LINK_ARRAYS, AnyLattice, BaseLattice
from wfst_asr.lattice.vocabulary import NULL

KIND, VERSION = "lattice archive", 1


class PackedLattices(LazyMapping[AnyLattice]):
    """The lattices of an archive by name. Each is built and checked when it is asked for."""

    lattice_type: ClassVar[type[Any]] = BaseLattice

    def __init__(self, path: StrPath) -> None:
        self.path = path
        storage.load(path, KIND, VERSION, self._adopt)

    @staticmethod
    def write(lattices: Iterable[BaseLattice], path: StrPath) -> None:
        """Store lattices with different names, atomically."""
        words: dict[str, int] = {NULL: 0}
        models: dict[str, int] = {}
        pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        sizes: dict[str, int] = defaultdict(int)
        entries = {}
        for lattice in lattices:
            if lattice.name in entries:
                raise WfstAsrError(f"two lattices have the name {lattice.name}")
            arrays = {part: getattr(lattice, part) for part in ("times", *LINK_ARRAYS)}
            arrays["word"] = _renumbered(lattice.word, lattice.words, words)
            if marks := lattice.marks:
                arrays |= {"offsets": marks.offsets, "duration": marks.duration, "score": marks.score}
                arrays["model"] = _renumbered(marks.model, marks.names, models)
            spans = {}
            for part, array in arrays.items():
                pieces[part].append(array)
                spans[part] = sizes[part], sizes[part] + len(array)
                sizes[part] += len(array)
            entries[lattice.name] = {
                "spans": [spans.get(part) for part in ("times", "source", "offsets", "model")],
                "scales": dataclasses.astuple(lattice.scales),
                "outputs": list(lattice.outputs.items()),
                "header": list(lattice.header.items()),
                "node_fields": _stored(lattice.node_fields),
                "link_fields": _stored(lattice.link_fields),
            }
        arrays = {part: np.concatenate(pieces[part]) for part in pieces}
        tree = {
            "words": list(words),
            "models": list(models),
            "entries": list(entries.items()),
            "arrays": arrays,
        }
        storage.save(path, KIND, VERSION, tree)

    def __getitem__(self, name: str) -> AnyLattice:
        entry = self._entries[name]
        try:
            return self._lattice(name, entry)
        except (WfstAsrError, LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InputError(f"the lattice {name} is damaged: {error}", self.path) from None

    def _adopt(self, tree: Tree) -> None:
        self._words, self._models = tuple(tree["words"]), tuple(tree["models"])
        self._entries, self._arrays = dict(tree["entries"]), tree["arrays"]
        names = (*self._words, *self._models, *self._entries)
        require(all(isinstance(name, str) for name in names), "its names are not text")

    def _lattice(self, name: str, entry: Tree) -> AnyLattice:
        arrays = self._arrays
        nodes, links, offsets, marks = entry["spans"]
        nodes, links = slice(*nodes), slice(*links)
        if marks is not None:
            columns = (arrays[part][slice(*marks)] for part in ("model", "duration", "score"))
            marks = Marks(self._models, arrays["offsets"][slice(*offsets)], *columns)
        return self.lattice_type(
            name=name,
            words=self._words,
            times=arrays["times"][nodes],
            **{part: arrays[part][links] for part in LINK_ARRAYS},
            scales=Scales(*map(float, entry["scales"])),
            marks=marks,
            outputs={word: str(output) for word, output in entry["outputs"]},
            header={str(key): str(value) for key, value in entry["header"]},
            node_fields=_restored(entry["node_fields"]),
            link_fields=_restored(entry["link_fields"]),
            start=0,
            end=nodes.stop - nodes.start - 1,
        )


def _renumbered(index: np.ndarray, names: tuple[str, ...], numbers: dict[str, int]) -> np.ndarray:
    table = np.bincount(index).astype(np.int32)
    used = np.flatnonzero(table)
    table[used] = [numbers.setdefault(names[old], len(numbers)) for old in used.tolist()]
    return table[index]


def _stored(fields: Mapping[str, np.ndarray]) -> list:
    return [
        (name, column if column.dtype.kind in "biuf" else column.tolist()) for name, column in fields.items()
    ]


def _restored(fields: list) -> dict[str, np.ndarray]:
    return {
        str(name): column if isinstance(column, np.ndarray) else np.array(list(map(str, column)), object)
        for name, column in fields
    }


def _recognizes(file: LatticeFile) -> bool:
    return b"__metadata__" in file.head[:64] and bool(storage.kind_of(file.path))


def _entries(file: LatticeFile, options: KaldiOptions) -> Iterator[Entry]:
    archive = PackedLattices[BaseLattice](file.path)
    return ((name, partial(archive.__getitem__, name)) for name in archive)


def _write(lattices: Iterable[BaseLattice], path: Path, options: KaldiOptions) -> None:
    if files.plain_name(path) != path:
        raise InputError("a .lats archive can't be compressed", path)
    PackedLattices.write(lattices, path)


FORMAT = Format((".lats",), r".*\.lats", _recognizes, _entries, lambda lattice, _: lattice, _write)
