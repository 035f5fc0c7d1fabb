"""Tables with a header row, as Common Voice, Hugging Face's data sets and spreadsheets have them."""

import csv
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.names import folder_prefixes
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.labels import untimed
from wfst_asr.corpus.transcripts.line_formats import by_name
from wfst_asr.corpus.transcripts.transcript import Transcript

_HEADINGS = {
    "name": "utterance_?id|utt_?id|utt|name|utterance|id|key",
    "file": "path|(audio|wav)?_?file_?(name|path)?|audio_?path|wav_?path|audio|wav",
    "speaker": "speaker(_?id|_?name)?|spk(_?id)?|client_id",
    "text": "sentence|transcript(ion)?|text|words",
    "start": "start(_time)?|begin",
    "end": "end(_time)?|stop",
}
"""What each column that is used may be called."""

_TITLE_LINES = 10
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Heading(NamedTuple):
    """A table's header row."""

    line: int
    separator: str
    columns: dict[str, int]
    width: int


def find_heading(path: StrPath, *, spaces: bool = False) -> Heading | None:
    """The first of the opening lines that has at least two known headings, if there is one.

    With `spaces`, those may part the columns too.
    """
    start = next(files.read_chunks(path, 1 << 14), b"").decode("utf-8-sig", "ignore")
    lines = [(number, line) for number, line in enumerate(re.split("\r\n?|\n", start), 1) if line.strip()]
    for number, line in lines[:_TITLE_LINES]:
        for separator in "\t,;|" + " " * spaces:
            written = line.split(None if separator == " " else separator)
            cells = [re.sub(r"[-\s]+", "_", cell.strip('" ').lower()) for cell in written]
            columns = {
                role: place
                for role, pattern in _HEADINGS.items()
                for place, cell in reversed(list(enumerate(cells)))
                if re.fullmatch(pattern, cell)
            }
            if len(columns) > 1:
                return Heading(number, separator, columns, len(cells))
    return None


def read_rows(path: StrPath, heading: Heading) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and its known cells. A row without a name is named as its file would be."""
    rows = list(_rows(path, heading))
    paths = {row["file"]: PureWindowsPath(row["file"]) for _, row in rows if not row.get("name")}
    stems = [each.stem for each in paths.values()]
    prefixes = folder_prefixes(stems, [each.parent for each in paths.values()])
    names = {written: prefix + stem for written, prefix, stem in zip(paths, prefixes, stems, strict=True)}
    return [(number, row | {"name": nfc(row.get("name") or names[row["file"]])}) for number, row in rows]


def _rows(path: StrPath, heading: Heading) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows that aren't empty.

    In a table with tabs, a quotation mark is text unless a pair of them encloses the cell. Common Voice
    has sentences that open a quotation and never close it.
    """
    lines = files.read_text(path).split("\n")[heading.line :]
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=heading.separator,
        quoting=csv.QUOTE_MINIMAL if heading.separator in ",; " else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    try:
        for cells in reader:
            number, cells = heading.line + reader.line_num, [_unquoted(cell.strip()) for cell in cells]
            if not re.search(r"\w", "".join(cells)) or cells[0].startswith("# "):
                continue
            row = {role: cells[place] for role, place in heading.columns.items() if place < len(cells)}
            if any(cells[heading.width :]) or not (row.get("name") or row.get("file")):
                raise InputError(f"expected {heading.width} cells, with a name or a file", path, number)
            yield number, row
    except csv.Error as error:
        raise InputError(f"the table is damaged: {error}", path, heading.line + reader.line_num) from None


def _unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if cell[:1] == '"' and (match := _QUOTED.fullmatch(cell)) else cell


def read_transcript_table(path: StrPath) -> list[Transcript]:
    """A table with a column of names or files, and one of text."""
    heading = find_heading(path)
    if heading is None or "text" not in heading.columns:
        raise InputError("expected a header row with the columns `name` or `path`, and `text`", path)
    rows = ((number, row["name"], row.get("text", "")) for number, row in read_rows(path, heading))
    return [untimed(name, text.split()) for name, (_, text) in by_name(rows, path).items()]
