"""The table of lattice formats, and writing in the format that a file's name gives."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.names import suffix_of
from wfst_asr.lattice.formats import kaldi, lats, llf, slf
from wfst_asr.lattice.formats.format import Format, KaldiOptions
from wfst_asr.lattice.structure import BaseLattice

FORMATS = (
    lats.FORMAT,
    llf.FORMAT,
    kaldi.FORMAT,
    slf.FORMAT,
)
"""A file is read by the first that recognizes it. SLF has no signature, so it comes last."""

DEFAULT_KALDI = KaldiOptions()


def write(
    lattices: BaseLattice | Iterable[BaseLattice], path: StrPath, *, kaldi: KaldiOptions = DEFAULT_KALDI
) -> None:
    """Write atomically, in the format that the name gives.

    `.lat` or `.slf` is one lattice in SLF, `.llf` HTK's archive, `.ark` or `.txt` Kaldi's text, and
    `.lats` our binary archive. All but the last may add `.gz`, `.bz2` or `.xz`. Any other name is a
    folder, which gets a `NAME.lat` for each lattice.
    """
    lattices = _distinct([lattices] if isinstance(lattices, BaseLattice) else lattices)
    if chosen := format_named(path):
        chosen.write((chosen.encode(lattice, kaldi) for lattice in lattices), Path(path), kaldi)
    else:
        for lattice in lattices:
            write(lattice, Path(path, f"{files.file_name(lattice.name)}.lat"))


def format_named(path: StrPath) -> Format | None:
    """The format that is written to this path, or None if it stands for a folder."""
    fitting = (each for each in FORMATS if suffix_of(path) in each.suffixes)
    return None if Path(path).is_dir() else next(fitting, None)


def _distinct(lattices: Iterable[BaseLattice]) -> Iterator[BaseLattice]:
    names = set()
    for lattice in lattices:
        if lattice.name in names:
            raise WfstAsrError(f"two lattices have the name {lattice.name}")
        names.add(lattice.name)
        yield lattice
