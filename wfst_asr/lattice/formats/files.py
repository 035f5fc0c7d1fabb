"""Finding and reading lattices in any format. A file's content picks the reader."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.names import suffix_of
from wfst_asr.lattice.formats.format import KaldiOptions, LatticeFile, name_of
from wfst_asr.lattice.formats.table import DEFAULT_KALDI, FORMATS
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.structure import BaseLattice

_FILE_NAME = re.compile("|".join(each.file_names for each in FORMATS), re.DOTALL)
_ARCHIVE_LINE = re.compile(r"(\S+)\s+(.+):\d+")
"""A line of Kaldi's lists: a lattice's name, and its archive and place there."""


class Source[T](NamedTuple):
    """A lattice that has been found, and perhaps not yet read."""

    name: str
    path: Path
    load: Callable[[], T]


def read(path: StrPath, name: str | None = None, *, kaldi: KaldiOptions = DEFAULT_KALDI) -> Lattice:
    """The one lattice of a file, or the one with this name in an archive or folder.

    An SLF file's lattice is named after the file. Files may be compressed (.gz, .bz2, .xz).
    """
    sources = [source for source in _sources(Path(path), kaldi) if name in (None, source.name)]
    if len(sources) != 1:
        cause = f"it holds {len(sources)} lattices"
        raise InputError(f"{cause} named {name}" if name else f"{cause}; give a name, or use read_all", path)
    return sources[0].load()


def read_all(*paths: StrPath, kaldi: KaldiOptions = DEFAULT_KALDI) -> Iterator[Lattice]:
    """Each lattice of some files, archives, folders and `.scp` lists, in turn."""
    return (source.load() for source in find(paths, kaldi=kaldi))


def find(paths: Iterable[StrPath], *, kaldi: KaldiOptions = DEFAULT_KALDI) -> Iterator[Source[Lattice]]:
    """The lattices that `read_all` would read. A file that can't be opened fails when it is loaded."""
    for path in map(Path, paths):
        yield from _sources(path, kaldi)


def _sources(path: Path, options: KaldiOptions, *, listed: bool = False) -> Iterator[Source[Lattice]]:
    try:
        if path.is_dir():
            yield from _folder_sources(path, options)
        elif suffix_of(path) == ".scp" and not listed:
            yield from _list_sources(path, options)
        else:
            file = LatticeFile(path)
            chosen = next(each for each in FORMATS if each.recognizes(file))
            for name, parse in chosen.entries(file, options):
                yield Source(name, path, partial(_load, parse))
    except InputError as error:
        yield Source(name_of(path) if path.name else str(path), path, partial(_fail, error))


def _folder_sources(folder: Path, options: KaldiOptions) -> Iterator[Source[Lattice]]:
    named = (
        path for path in folder.rglob("[!.]*") if _FILE_NAME.fullmatch(files.plain_name(path).name.lower())
    )
    if not (members := sorted(filter(Path.is_file, named))):
        raise InputError("the folder holds no .lat, .slf, .llf, .lats, .ark or lat.N.gz file", folder)
    for member in members:
        yield from _sources(member, options, listed=True)


def _list_sources(path: Path, options: KaldiOptions) -> Iterator[Source[Lattice]]:
    if not (lines := list(files.read_lines(path))):
        raise InputError("the list is empty", path)
    archives: dict[str, dict[str, Source[Lattice]]] = {}
    for number, line in lines:
        if "\0" in line or len(line) > 4096:
            raise InputError("this is not a list of file names", path)
        if not (entry := _ARCHIVE_LINE.fullmatch(line)):
            yield from _sources(files.locate(line.strip('"'), path), options, listed=True)
            continue
        name, archive = entry.groups()
        if archive not in archives:
            archives[archive] = {
                s.name: s for s in _sources(files.locate(archive, path), options, listed=True)
            }
        missing = InputError(f"no lattice named {name} can be read from {archive}", path, number)
        yield archives[archive].get(name) or Source(name, path, partial(_fail, missing))


def _load(parse: Callable[[], BaseLattice]) -> Lattice:
    return Lattice.of(parse())


def _fail(error: InputError) -> Lattice:
    raise error
