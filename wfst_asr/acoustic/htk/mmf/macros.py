"""Finding the transform and class macros that HTK keeps in files of their own, and reading matrices."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.htk.mmf.items import Cursor, Item, ItemFile
from wfst_asr.base import files
from wfst_asr.base.errors import InputError

MAX_DIMENSION = 4096

_OPENERS = {
    "~a": ("ADAPTKIND",),
    "~b": ("MMFIDMASK",),
    "~r": ("BASECLASS", "REGTREE"),
    "~j": ("MMFIDMASK",),
    "~g": ("XFORMKIND",),
    "~f": ("VECSIZE",),
    "~y": ("BIAS",),
    "~x": ("XFORM",),
}


def is_definition(items: list[Item], at: int) -> bool:
    """Whether an item starts the definition of a transform's or class's macro, or only refers to one."""
    return items[at].key in _OPENERS and at + 1 < len(items) and items[at + 1].key in _OPENERS[items[at].key]


class MacroLibrary:
    """Macros by name: those of files already read, or else the file of that name in some folders."""

    def __init__(self, folders: Iterable[Path] = (), fallbacks: Iterable[Path] = ()) -> None:
        """The first of `folders` with such a file wins. `fallbacks` come next, and must agree."""
        self.folders, self.fallbacks = list(folders), list(fallbacks)
        self.loaded: dict[str, ItemFile] = {}
        """The files that were read because something referred to them."""
        self._places: dict[tuple[str, str], tuple[ItemFile, int]] = {}

    def add(self, file: ItemFile) -> list[tuple[str, int]]:
        """Learn a file's definitions. Returns the type and the start of each."""
        found = []
        for at, item in enumerate(file.items):
            if item.key in _OPENERS and is_definition(file.items, at):
                self._places[item.key, item.args[0]] = (file, at + 1)
                found.append((item.key, at + 1))
        return found

    def has(self, macro: str, name: str) -> bool:
        """Whether a macro is known already, or has a file in one of the first folders."""
        return (macro, name) in self._places or bool(_files_named(name, self.folders))

    def find(self, macro: str, name: str) -> Cursor | None:
        """The start of a macro's definition."""
        if (macro, name) not in self._places and (path := self._locate(name)):
            file = self.loaded[name] = ItemFile(path)
            self.add(file)
            if (macro, name) not in self._places:
                # HTK goes by the file's name, whatever the macro inside is called.
                cursor = Cursor(file)
                cursor.accept(macro)
                self._places[macro, name] = (file, cursor.at)
        return Cursor(*self._places[macro, name]) if (macro, name) in self._places else None

    def follow(self, cursor: Cursor, macro: str) -> Cursor:
        """The definition that the cursor's next item refers to, or else the cursor itself."""
        if not (item := cursor.accept(macro)):
            return cursor
        if not (found := self.find(macro, item.args[0])):
            raise cursor.file.error(self.missing(macro, item.args[0]), cursor.at - 1)
        return found

    def missing(self, macro: str, name: str) -> str:
        """What to say of a macro that isn't found."""
        folders = ", ".join(map(str, dict.fromkeys(self.folders)))
        return f'{macro} "{name}" is not defined, and there is no such file in {folders}; give its folder too'

    def _locate(self, name: str) -> Path | None:
        if paths := _files_named(name, self.folders):
            return paths[0]
        paths = _files_named(name, self.fallbacks)
        if len({files.read_bytes(path) for path in paths}) > 1:
            raise InputError(f"{' and '.join(map(str, paths))} differ; give the folder of the right one too")
        return paths[0] if paths else None


def _files_named(name: str, folders: list[Path]) -> list[Path]:
    """The files of this name in the folders. Its own folder is dropped, so it can't lead anywhere else."""
    name = Path(name).name
    paths = (folder / f"{name}{suffix}" for folder in folders for suffix in ("", ".gz", ".bz2", ".xz"))
    return [path for path in paths if path.is_file()]


class LinearTransform(NamedTuple):
    matrix: np.ndarray
    """[A b]"""
    blocks: tuple[int, ...]
    variance_floor: np.ndarray | None = None
    before_deltas: bool = False
    """An input transform's <PREQUAL>."""


def read_linear_transform(cursor: Cursor, library: MacroLibrary) -> LinearTransform:
    """What follows <LINXFORM>. The stored <LOGDET> is passed over, since the matrix gives it."""
    cursor = library.follow(cursor, "~f")
    cursor.take("VECSIZE")
    bias = library.follow(cursor, "~y").take("BIAS").numbers if cursor.accept("OFFSET") else None
    cursor.accept("LOGDET")
    count, *sizes = cursor.take("BLOCKINFO").args
    cursor.require(0 < count == len(sizes), "<BLOCKINFO> needs the number of blocks and the size of each")
    blocks = []
    for number in range(1, count + 1):
        cursor.require(cursor.take("BLOCK").args == (number,), f"expected <BLOCK> {number}")
        _, shape, numbers = library.follow(cursor, "~x").take("XFORM")
        blocks.append(numbers.reshape(shape))
    rows, columns = np.cumsum([(0, 0), *(block.shape for block in blocks)], axis=0).T
    fits = min(block.size for block in blocks) > 0 and max(rows[-1], columns[-1]) <= MAX_DIMENSION
    cursor.require(fits, f"a transform must have from 1 to {MAX_DIMENSION} rows and columns")
    matrix = np.zeros((rows[-1], columns[-1] + 1), np.float32)
    for index, block in enumerate(blocks):
        matrix[rows[index] : rows[index + 1], columns[index] : columns[index + 1]] = block
    if bias is not None:
        cursor.require(len(bias) == len(matrix), "the bias doesn't fit the matrix")
        matrix[:, -1] = bias
    cursor.require(np.isfinite(matrix).all(), "a transform holds something that is not a finite number")
    floor = cursor.accept("VARIANCE")
    return LinearTransform(matrix, tuple(np.diff(rows).tolist()), floor.numbers if floor else None)


def read_input_transform(cursor: Cursor, library: MacroLibrary) -> LinearTransform:
    """What follows <INPUTXFORM>."""
    cursor = library.follow(cursor, "~j")
    cursor.take("MMFIDMASK")
    cursor.take("KIND")
    before_deltas = bool(cursor.accept("PREQUAL"))
    cursor.take("LINXFORM")
    return read_linear_transform(cursor, library)._replace(before_deltas=before_deltas)


def linear_transform_items(
    matrix: np.ndarray, blocks: tuple[int, ...] = (), *, bias: bool = False, determinant: float | None = None
) -> list[Item]:
    """What follows <LINXFORM>, for [A b]. Without `blocks`, A need not be square."""
    items = [Item("VECSIZE", (matrix.shape[1] - 1,))]
    if bias:
        items += [Item("OFFSET"), Item("BIAS", (len(matrix),), matrix[:, -1])]
    if determinant is not None:
        items.append(Item("LOGDET", (), np.array([determinant])))
    edges = np.cumsum([0, *blocks])
    parts = [matrix[start:end, start:end] for start, end in pairwise(edges)] or [matrix[:, :-1]]
    items.append(Item("BLOCKINFO", (len(parts), *(part.shape[1] for part in parts))))
    for number, part in enumerate(parts, 1):
        items += [Item("BLOCK", (number,)), Item("XFORM", part.shape, part.ravel())]
    return items
