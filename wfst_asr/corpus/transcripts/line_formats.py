"""Transcripts as lines of `name words...`, as in Kaldi's `text`, and what the formats of lines share."""

import re
from collections.abc import Iterable

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import FIELD, quote, unquote
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.labels import LEVELS, Level, parts_of, untimed
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript

_COMMENT = re.compile(r"#+(?!\S)")
_has_name = re.compile(r'\S*([^\W\d][-.]?\d|\d[-.]?[^\W\d]|_|\d{5}|\d-\d)|\S+\t|"[^"]*"(\s|$)').match
_opens_sentence = re.compile(
    r"""(?ix) ( \S*[,.?!;:，。？！] | \w+['’]\w{1,2} | the | an | i | it | he | she | we | they
    | you | this | that | there | and | but | so | what | how | when | is | are | my
    | please | hello | good ) \s+\S"""
).match


def spoken(transcript: Transcript, level: Level | None) -> list[Segment]:
    """The words that aren't silent, or their phones, or those phones' states."""
    segments = [segment for segment in transcript.segments if not segment.silent]
    for lower in LEVELS[1 : LEVELS.index(level or "word") + 1]:
        segments = [part for segment in segments for part in parts_of(segment, transcript, lower)]
    return segments


def tokens_of(transcript: Transcript, level: Level | None) -> list[str]:
    return [token for segment in spoken(transcript, level) for token in segment.label.split()]


def span_of(segment: Segment, transcript: Transcript) -> tuple[int, int]:
    """A segment's start and end, for a format that can't do without them."""
    if segment.start is None or segment.end is None:
        raise WfstAsrError(f"{transcript.name}: the result has no times, which this format needs")
    return segment.start, segment.end


def format_text(transcripts: Iterable[Transcript], level: Level | None = None) -> str:
    """Lines of `name words...`; a name with spaces stands in double quotes."""
    lines = []
    for transcript in transcripts:
        name = transcript.name
        if not name.isprintable() or name.startswith('"') or " " in name or not name.strip("#"):
            name = quote(name, always=True)
        lines.append(" ".join([name, *tokens_of(transcript, level)]) + "\n")
    return "".join(lines)


def read_table(path: StrPath) -> dict[str, tuple[int, str]]:
    """Each line's number and the rest of it, by its first field, which may stand in double quotes.

    A line whose first field is a bare `#` is a comment.
    """
    lines = ((number, line) for number, line in files.read_lines(path) if not _COMMENT.match(line))
    return by_name(((number, *_split_name(line, path, number)) for number, line in lines), path)


def _split_name(line: str, path: StrPath, number: int) -> tuple[str, str]:
    if line[0] == '"':
        written = FIELD.findall(line)[0]
        return unquote(written, path, number), line[len(written) :].strip()
    name, *rest = line.split(maxsplit=1)
    return name, "".join(rest)


def by_name(rows: Iterable[tuple[int, str, str]], path: StrPath) -> dict[str, tuple[int, str]]:
    """Rows of a line's number, a name and a text, by name. A name that comes twice is an error."""
    table: dict[str, tuple[int, str]] = {}
    for number, written, rest in rows:
        if (name := nfc(written)) in table:
            raise InputError(f"{name} is already on line {table[name][0]}", path, number)
        table[name] = number, rest
    return table


def read_text(path: StrPath) -> list[Transcript]:
    """Lines of `name words...`."""
    return [untimed(name, text.split()) for name, (_, text) in read_table(path).items()]


def has_names(text: str) -> bool | None:
    """Whether a text's lines start with names, or are bare sentences; None if nothing shows.

    Names mostly mix letters with digits or underscores. A sentence shows by the punctuation after its first
    word, or by starting with one of the commonest English words.
    """
    lines = [
        line.strip() for line in text[: 1 << 16].split("\n") if line.strip() and not _COMMENT.match(line)
    ]
    if 2 * sum(bool(_has_name(line)) for line in lines) > len(lines):
        return True
    return False if lines and 3 * sum(bool(_opens_sentence(line)) for line in lines) >= len(lines) else None
