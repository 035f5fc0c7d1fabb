"""Finding, reading and writing lattices in any format. Content picks the reader, and a name the writer."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import unquote

from wfst_asr.base import files, storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.lattice.formats import kaldi, llf
from wfst_asr.lattice.formats.archive import LatticeArchive
from wfst_asr.lattice.formats.kaldi import KaldiOptions
from wfst_asr.lattice.formats.slf import parse_slf
from wfst_asr.lattice.formats.slf_writer import format_slf
from wfst_asr.lattice.lattice import Lattice

SLF_SUFFIXES = (".lat", ".slf")
KALDI_SUFFIXES = (".ark", ".txt")
ARCHIVE_SUFFIXES = (".lats", ".llf", *KALDI_SUFFIXES)

T = TypeVar("T")

_DEFAULT_KALDI = KaldiOptions()


class Source(NamedTuple, Generic[T]):
    """A lattice that has been found, and perhaps not yet read."""

    name: str
    path: Path
    load: Callable[[], T]


def read(path: StrPath, name: str | None = None, *, kaldi: KaldiOptions = _DEFAULT_KALDI) -> Lattice:
    """The one lattice of a file, or the one with this name in an archive or folder.

    An SLF file's lattice is named after the file. Files may be compressed (.gz, .bz2, .xz).
    """
    sources = [source for source in _sources(Path(path), kaldi) if name in (None, source.name)]
    if len(sources) != 1:
        cause = f"it holds {len(sources)} lattices"
        raise InputError(f"{cause} named {name}" if name else f"{cause}; give a name, or use read_all", path)
    return sources[0].load()


def read_all(*paths: StrPath, kaldi: KaldiOptions = _DEFAULT_KALDI) -> Iterator[Lattice]:
    """Each lattice of some files, archives, folders and `.scp` lists, in turn."""
    return (source.load() for source in find(paths, kaldi=kaldi))


def find(paths: Iterable[StrPath], *, kaldi: KaldiOptions = _DEFAULT_KALDI) -> Iterator[Source[Lattice]]:
    """The lattices that `read_all` would read. A file that can't be opened fails when it is loaded."""
    for path in map(Path, paths):
        yield from _sources(path, kaldi)


def write(
    lattices: Lattice | Iterable[Lattice], path: StrPath, *, kaldi: KaldiOptions = _DEFAULT_KALDI
) -> None:
    """Write atomically, in the format that the name gives.

    `.lat` or `.slf` is one lattice in SLF, `.llf` HTK's archive, `.ark` or `.txt` Kaldi's text, and
    `.lats` our binary archive. All but the last may add `.gz`, `.bz2` or `.xz`. Any other name is a
    folder, which gets a `NAME.lat` for each lattice.
    """
    if suffix_of(path) == ".lats" and files.plain_name(path) != Path(path):
        raise InputError("a .lats archive can't be compressed", path)
    lattices = [lattices] if isinstance(lattices, Lattice) else lattices
    if not is_file_name(path):
        for lattice in _distinct(lattices):
            write(lattice, Path(path, f"{files.file_name(lattice.name)}.lat"))
    elif suffix_of(path) == ".lats":
        LatticeArchive.write(lattices, path)
    else:
        write_encoded((encode(lattice, path, kaldi) for lattice in _distinct(lattices)), path)


def encode(lattice: Lattice, path: StrPath, options: KaldiOptions = _DEFAULT_KALDI) -> bytes:
    """A lattice's share of a text file with this name."""
    if suffix_of(path) in KALDI_SUFFIXES:
        return kaldi.format_kaldi(lattice, options)
    return llf.format_entry(lattice) if suffix_of(path) == ".llf" else format_slf(lattice)


def write_encoded(entries: Iterable[bytes], path: StrPath) -> None:
    """Write the results of `encode` as they come."""
    with files.atomic_write(path) as stream:
        if suffix_of(path) == ".llf":
            stream.write(llf.MAGIC + b"\n")
        count = 0
        for count, entry in enumerate(entries, 1):
            if count > 1 and suffix_of(path) in SLF_SUFFIXES:
                raise InputError(
                    "an SLF file holds one lattice; give a folder, or an .llf or .lats name", path
                )
            stream.write(entry)
        if not count and suffix_of(path) != ".llf":
            raise InputError("there is no lattice to write", path)


def suffix_of(path: StrPath) -> str:
    """In lower case, and without that of compression."""
    return files.plain_name(path).suffix.lower()


def is_file_name(path: StrPath) -> bool:
    """Whether `write` takes this for a file, and not for a folder."""
    return suffix_of(path) in (*SLF_SUFFIXES, *ARCHIVE_SUFFIXES) and not Path(path).is_dir()


def _distinct(lattices: Iterable[Lattice]) -> Iterator[Lattice]:
    names = set()
    for lattice in lattices:
        if lattice.name in names:
            raise WfstAsrError(f"two lattices have the name {lattice.name}")
        names.add(lattice.name)
        yield lattice


def _name(path: StrPath) -> str:
    """From bytes, so that a file name that is not UTF-8 still gives text that can be written."""
    return unquote(os.fsencode(files.plain_name(path).stem))


def _sources(path: Path, options: KaldiOptions, *, listed: bool = False) -> Iterator[Source[Lattice]]:
    try:
        if path.is_dir():
            members = [member for member in sorted(path.rglob("[!.]*")) if _is_lattice_file(member)]
            if not members:
                raise InputError("the folder holds no .lat, .slf, .llf, .lats or .ark file", path)
        elif suffix_of(path) == ".scp" and not listed:
            members = [_listed(line, path) for _, line in files.read_lines(path)]
            if not members:
                raise InputError("the list is empty", path)
        else:
            yield from _file_sources(path, options)
            return
    except InputError as error:
        yield Source(_name(path) if path.name else str(path), path, partial(_fail, error))
        return
    for member in members:
        yield from _sources(member, options, listed=True)


def _is_lattice_file(path: Path) -> bool:
    plain = files.plain_name(path).name.lower()
    return plain.endswith((*SLF_SUFFIXES, ".llf", ".lats", ".ark", ".ark.txt")) and path.is_file()


def _listed(line: str, list_path: Path) -> Path:
    """A list's names are relative to the working folder, as in HTK, or else to the list."""
    if "\0" in line or len(line) > 4096:
        raise InputError("this is not a list of file names", list_path)
    path = Path(line.strip('"'))
    return path if path.exists() else list_path.parent / path


def _fail(error: InputError) -> Lattice:
    raise error


def _file_sources(path: Path, options: KaldiOptions) -> Iterator[Source[Lattice]]:
    data = None
    if path.is_file():
        with closing(files.read_chunks(path, 4096)) as chunks:  # type: ignore[type-var]
            head = next(chunks, b"")
    else:  # A pipe can be read only once.
        data = files.read_bytes(path)
        head = data[:4096]
    if data is None and b"__metadata__" in head[:64] and storage.kind_of(path):
        archive = LatticeArchive(path)
        yield from (Source(name, path, partial(archive.__getitem__, name)) for name in archive)
    elif head.removeprefix(codecs.BOM_UTF8).lstrip().upper().startswith(llf.MAGIC):
        data = data or files.read_bytes(path)
        for entry, span, line in llf.split_llf(data, path):
            name = _name(PurePosixPath(entry).name or "_")
            yield Source(name, path, partial(_parse_span, data, span, name, path, line))
    elif b"\xd6\xfd\xb2\x7e" in head[:256]:
        raise InputError("this is a binary FST or Kaldi archive; write text with lattice-copy ark,t:", path)
    elif kaldi.looks_like_kaldi(head.decode(errors="replace")):
        text = files.read_text(path) if data is None else files.decode(data, path)
        for name, body, line in kaldi.split_kaldi(text):
            yield Source(name, path, partial(kaldi.parse_kaldi, body, name, options, path, line))
    else:
        name = _name(path)
        yield Source(name, path, lambda: parse_slf(data or files.read_bytes(path), name, path))


def _parse_span(data: bytes, span: slice, name: str, path: Path, line: int) -> Lattice:
    text = data[span]
    if not text.rstrip().endswith((b"\n.", b"\r.", b" .", b"\t.")):
        raise InputError(f"the entry {name} doesn't end with a period; the file may be cut short", path, line)
    return parse_slf(text, name, path, first_line=line)
