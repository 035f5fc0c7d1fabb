"""HTK's lattice archives: `#!LLF!#`, then for each lattice a quoted name, its SLF text and a period."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.text.htk_strings import quote, unquote
from wfst_asr.lattice.formats.slf_writer import format_slf
from wfst_asr.lattice.lattice import Lattice

MAGIC = b"#!LLF!#"

_NAME = re.compile(rb'[\r\n][ \t]*("[^\r\n]*")[ \t]*(?=[\r\n])')


def split_llf(data: bytes, path: files.StrPath) -> Iterator[tuple[str, slice, int]]:
    """Each entry's file name, its span of bytes, and the number of its first line."""
    names = list(_NAME.finditer(data))
    if not names and data.partition(MAGIC)[2].strip():
        raise InputError("each lattice of an LLF archive must follow its name in double quotes", path)
    line, counted = 1, 0
    for name, following in zip(names, [*names[1:], None], strict=False):
        line += data.count(b"\n", counted, name.end())
        counted = name.end()
        span = slice(name.end(), following.start() if following else len(data))
        yield unquote(files.decode(name[1], path), path, line), span, line


def format_entry(lattice: Lattice) -> bytes:
    """One entry. HTK looks it up under the folder of the feature file, which `UTTERANCE` gives."""
    utterance = lattice.header.get("UTTERANCE", lattice.name)
    folder = PurePosixPath(utterance if utterance != lattice.name else "").parent
    name = quote(str(folder / f"{files.file_name(lattice.name)}.lat"), always=True)
    return f"{name}\n".encode() + format_slf(lattice) + b".\n"
