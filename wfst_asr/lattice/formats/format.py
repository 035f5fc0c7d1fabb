"""What a lattice format provides. Each format's module has one `FORMAT`, which `table.py` lists."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.normalize import nfc
from wfst_asr.lattice.structure import BaseLattice

_HEAD_BYTES = 4096

Entry = tuple[str, Callable[[], BaseLattice]]
"""A lattice's name, and the function that parses it."""


@dataclass(frozen=True)
class KaldiOptions:
    """What Kaldi's lattices leave out."""

    symbols: Mapping[str, str] | None = None
    """The word for each number, from `words.txt`. The default is `NAME.words` beside the archive."""
    frame_shift: float = 0.01
    """Seconds."""

    @cached_property
    def numbers(self) -> dict[str, str]:
        return {word: number for number, word in (self.symbols or {}).items()}

    @property
    def ticks(self) -> int:
        if not 1e-6 <= self.frame_shift <= 10:
            raise WfstAsrError("the frame shift must be given in seconds, such as 0.01")
        return round(self.frame_shift * TICKS_PER_SECOND)


class LatticeFile:
    """A file whose first bytes, `head`, have been read to tell its format."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._piped = None if path.is_file() else files.read_bytes(path)  # A pipe can be read only once.
        if self._piped is None:
            with closing(files.read_chunks(path, _HEAD_BYTES)) as chunks:  # type: ignore[type-var]
                self.head = next(chunks, b"")
        else:
            self.head = self._piped[:_HEAD_BYTES]

    def read(self) -> bytes:
        """The whole content."""
        return files.read_bytes(self.path) if self._piped is None else self._piped


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    """The endings of the names that are written in this format."""
    file_names: str
    """A regular expression for the names, in lower case, that are read from a folder."""
    recognizes: Callable[[LatticeFile], bool]
    entries: Callable[[LatticeFile, KaldiOptions], Iterator[Entry]]
    """Finds a file's lattices. Parsing them is left for later, so that workers can share it."""
    encode: Callable[[BaseLattice, KaldiOptions], Any]
    """The part of writing that workers can do, for one lattice."""
    write: Callable[[Iterable[Any], Path, KaldiOptions], None]
    """Writes the results of `encode` as one file, atomically."""


def name_of(path: StrPath) -> str:
    """The name of a file's lattice. It is text that can be written, even if the path isn't UTF-8."""
    return nfc(unquote(os.fsencode(files.plain_name(path).stem)))


def write_pieces(pieces: Iterable[bytes], path: Path) -> None:
    """Write the pieces as they come. There must be at least one."""
    with files.atomic_write(path) as stream:
        if not sum(map(stream.write, pieces)):
            raise InputError("there is no lattice to write", path)


def distinct(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A column's different values as text, and each row's place among them."""
    rows = values.tolist()
    places = {value: place for place, value in enumerate(dict.fromkeys(rows))}
    return list(map(str, places)), np.fromiter(map(places.__getitem__, rows), np.int32, len(rows))
