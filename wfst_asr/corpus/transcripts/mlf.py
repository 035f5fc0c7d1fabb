"""HTK's master label files."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_patterns import compile_pattern
from wfst_asr.base.text.htk_strings import quote, raw_fields, unquote
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.labels import Level, format_labels, parse_labels, read_label_file
from wfst_asr.corpus.transcripts.transcript import Transcript

HEADER = "#!MLF!#"

_EXTENSION = re.compile(r"\.[^./]*$")
_LABEL_PATTERN = re.compile(r'"[^"]*\.(lab|rec)"')
_ESCAPED = {"%": "%25", "/": "%2F", "\\": "%5C", "*": "%2A", "?": "%3F"}
"""What a name can't hold in a pattern. A `%` is escaped only where it would read as one of these."""


class _Entry(NamedTuple):
    line: int
    pattern: str
    labels: list[tuple[int, str]]
    arrow: str | None = None
    target: str = ""

    @property
    def stem(self) -> str:
        """The pattern without its extension, which differs between references and results."""
        return _EXTENSION.sub("", self.pattern)

    @property
    def name(self) -> str | None:
        """The one utterance that the entry is for, if it is for one."""
        name = self.stem.rpartition("/")[2]
        if self.arrow or "*" in name or "?" in name:
            return None
        return nfc(re.sub("|".join(_ESCAPED.values()), lambda match: chr(int(match[0][1:], 16)), name))


class Mlf:
    """A master label file. Labels are parsed when they are asked for."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._entries = [(entry.name, entry) for entry in _read_entries(path)]
        self._named: dict[str | None, list[_Entry]] = {}
        for name, entry in self._entries:
            self._named.setdefault(name, []).append(entry)

    @cached_property
    def _general(self) -> list[tuple[_Entry, re.Pattern[str]]]:
        return [(entry, compile_pattern(entry.stem)) for entry in self._named.get(None, ())]

    def find(self, name: str, folder: StrPath = ".") -> list[Transcript]:
        """The alternatives for an utterance whose file is in `folder`; empty if there are none.

        As in HTK the first entry that matches wins. Extensions are ignored, and so is the folder
        of an entry that is the only one with this name.
        """
        place = f"{Path(folder).as_posix()}/{name}"
        matches = self._named.get(name, [])
        if len(matches) > 1:
            matches = [entry for entry in matches if compile_pattern("*" + entry.stem).fullmatch(place)]
            if not matches:
                raise self._clash(name)
        general = [entry for entry, p in self._general if p.fullmatch(place) or p.fullmatch(name)]
        for entry in sorted(matches[:1] + general):
            if not entry.arrow:
                return parse_labels(name, entry.labels, self.path)
            # `=>` also looks in subfolders named as the last folders of the utterance's own path.
            parts = Path(folder).resolve().parts[1:] if entry.arrow == "=>" else ()
            for depth in range(len(parts) + 1):
                file = self._target(entry).joinpath(*parts[len(parts) - depth :])
                file /= files.file_name(name) + _extension(entry)
                if file.is_file():
                    return [Transcript(name, found.segments) for found in read_label_file(file)]
        return []

    def transcripts(self) -> list[Transcript]:
        """Those of every entry that names one utterance, and of the label files that entries lead to."""
        found: dict[str, list[Transcript]] = {}
        for name, entry in self._entries:
            if entry.arrow:
                pattern = compile_pattern(entry.stem.rpartition("/")[2])
                search = Path.rglob if entry.arrow == "=>" else Path.glob
                for file in sorted(search(self._target(entry), "*")):
                    if file.suffix == _extension(entry) and pattern.fullmatch(file.stem):
                        found.setdefault(file.stem, read_label_file(file))
            elif name is not None:
                if len(self._named[name]) > 1:
                    raise self._clash(name)
                found.setdefault(name, parse_labels(name, entry.labels, self.path))
        return [transcript for alternatives in found.values() for transcript in alternatives]

    def _clash(self, name: str) -> InputError:
        first, second, *_ = self._named[name]
        return InputError(f"{name} already has an entry, on line {first.line}", self.path, second.line)

    def _target(self, entry: _Entry) -> Path:
        for folder in (Path(entry.target), self.path.parent / entry.target):
            if folder.is_dir():
                return folder
        raise InputError(f"there is no folder {entry.target}", self.path, entry.line)


def _extension(entry: _Entry) -> str:
    extension = entry.pattern[len(entry.stem) :]
    return extension if extension[1:].isalnum() else ".lab"


def _read_entries(path: StrPath) -> list[_Entry]:
    lines = files.read_lines(path)
    if not any(line.upper() == HEADER for _, line in lines):
        raise InputError(f"an MLF starts with the line {HEADER}", path, 1)
    entries = []
    for number, line in lines:
        if line == HEADER:  # MLFs are often joined with `cat`.
            continue
        # Backslashes that escape nothing are the separators of a Windows path.
        pattern, *rest = raw_fields(re.sub(r"""\\(?:\\|(?![0-3][0-7][0-7]|["']))""", "/", line))
        entry = _Entry(number, unquote(pattern, path, number), [])
        if len(rest) == 2 and rest[0] in ("->", "=>"):
            entries.append(entry._replace(arrow=rest[0], target=unquote(rest[1], path, number)))
            continue
        if rest or line == ".":
            raise InputError(f'expected a pattern such as "*/name.lab", not {line[:80]}', path, number)
        for row in lines:
            if row[1] == ".":
                break
            if row[1][0] == '"' and _LABEL_PATTERN.fullmatch(row[1]):
                raise InputError(
                    f"the entry for {pattern} needs a line with `.` before this one", path, row[0]
                )
            entry.labels.append(row)
        else:
            raise InputError(f"the file ends early: the entry for {pattern} has no closing `.`", path, number)
        entries.append(entry)
    return entries


def read_mlf(path: StrPath) -> list[Transcript]:
    """An MLF's transcripts; the alternatives of an N-best list follow each other under one name."""
    return Mlf(path).transcripts()


def format_mlf(transcripts: Iterable[Transcript], level: Level | None = None) -> str:
    """An MLF, in which transcripts with one name make an N-best list."""
    entries: dict[str, list[str]] = {}
    for transcript in transcripts:
        labels = "".join(line + "\n" for line in format_labels(transcript, level or "word"))
        entries.setdefault(transcript.name, []).append(labels)
    lines = [HEADER + "\n"]
    for name, alternatives in entries.items():
        safe = re.sub(r"[/\\*?]|%(?=25|2F|5C|2A|3F)", lambda match: _ESCAPED[match[0]], name)
        lines += [quote(f"*/{safe}.rec", always=True), "\n", "///\n".join(alternatives), ".\n"]
    return "".join(lines)
