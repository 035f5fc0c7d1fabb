"""HTK's lattice archives: `#!LLF!#`, then for each lattice a quoted name, its SLF text and a period.

HMMIRest looks an entry up under the name of its speech file as the script file spells it, folder and all,
with the extension changed. A lattice keeps that spelling in its header's `UTTERANCE`, as HDecode's do.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import quote, raw_fields, unquote
from wfst_asr.lattice.formats import slf
from wfst_asr.lattice.formats.format import Entry, Format, KaldiOptions, LatticeFile, name_of, write_pieces
from wfst_asr.lattice.structure import AnyLattice, BaseLattice

_MAGIC = b"#!LLF!#"
_NAME = re.compile(rb'[\r\n][ \t]*("[^\r\n]*")[ \t]*(?=[\r\n])')


def named_as_listed(lists: Iterable[StrPath]) -> Callable[[AnyLattice], AnyLattice]:
    """A function that gives a lattice the `UTTERANCE` of its line in these script files, if it has one."""
    lines = (line for path in lists for _, line in files.read_lines(path))
    # In a line such as `name.mfc=file[first,last]`, HTK goes by the part before the equals sign.
    written = (
        fields[0].strip("\"'").partition("=")[0] for fields in map(raw_fields, lines) if len(fields) == 1
    )
    spellings = {name_of(text): text for text in written if PurePosixPath(text).name}

    def named(lattice: AnyLattice) -> AnyLattice:
        if lattice.name not in spellings:
            return lattice
        return lattice.replace(header={**lattice.header, "UTTERANCE": spellings[lattice.name]})

    return named


def _recognizes(file: LatticeFile) -> bool:
    return file.head.removeprefix(codecs.BOM_UTF8).lstrip().upper().startswith(_MAGIC)


def _entries(file: LatticeFile, options: KaldiOptions) -> Iterator[Entry]:
    data, path = file.read(), file.path
    titles = list(_NAME.finditer(data))
    if not titles and data.partition(_MAGIC)[2].strip():
        raise InputError("each lattice of an LLF archive must follow its name in double quotes", path)
    line, counted = 1, 0
    for title, following in zip(titles, [*titles[1:], None], strict=False):
        line += data.count(b"\n", counted, title.end())
        counted = title.end()
        span = slice(title.end(), following.start() if following else len(data))
        name = name_of(PurePosixPath(unquote(files.decode(title[1], path), path, line)).name or "_")
        yield name, partial(_parse_entry, data, span, name, path, line)


def _parse_entry(data: bytes, span: slice, name: str, path: Path, line: int) -> BaseLattice:
    text = data[span]
    if not text.rstrip().endswith((b"\n.", b"\r.", b" .", b"\t.")):
        raise InputError(f"the entry {name} doesn't end with a period; the file may be cut short", path, line)
    return slf.parse_slf(text, name, path, first_line=line)


def _encode(lattice: BaseLattice, options: KaldiOptions) -> bytes:
    utterance = lattice.header.get("UTTERANCE", lattice.name)
    folder = "".join(utterance.rpartition("/")[:2]) if utterance != lattice.name else ""
    title = quote(f"{folder}{files.file_name(lattice.name)}.lat", always=True)
    return f"{title}\n".encode() + slf.FORMAT.encode(lattice, options) + b".\n"


def _write(entries: Iterable[bytes], path: Path, options: KaldiOptions) -> None:
    write_pieces(chain([_MAGIC + b"\n"], entries), path)


FORMAT = Format((".llf",), r".*\.llf", _recognizes, _entries, _encode, _write)
