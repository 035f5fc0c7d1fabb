"""HTK's label lines, `[start [end]] name [score] {name [score]}`, as label files and MLFs hold them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import quote, raw_fields, unquote
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript

Level = Literal["word", "phone", "state"]
LEVELS: tuple[Level, ...] = ("word", "phone", "state")

MARKS = frozenset(
    ["<s>", "</s>", "<sil>", "<eps>", "!SIL", "!NULL", "!ENTER", "!EXIT"]
    + [f"{prefix}{edge}" for prefix in ("SENT-", "!SENT_") for edge in ("START", "END")]
)
"""The usual names of sentence marks and pauses, which are read as silent segments."""

MAX_LEVELS = 8

_is_number = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+](inf|nan)").fullmatch
_is_time = re.compile(r"\d{1,18}(\.\d*)?([eE]\+?0?\d)?", re.ASCII).fullmatch
_is_spoken_number = re.compile(r"\d{1,4}").fullmatch  # As a time, it would be under a millisecond.
_is_bare_word = re.compile(r"""[^\s\\'"/][^\s\\]*""").fullmatch

Lines = Sequence[tuple[int, str]]
"""Stripped lines after their numbers."""

_Row = tuple[int | None, int | None, list[tuple[str, float | None]]]


def untimed(name: str, words: Iterable[str]) -> Transcript:
    """A transcript of bare words."""
    return Transcript(name, tuple(map(_bare_segment, words)))


@lru_cache(maxsize=1 << 16)
def _bare_segment(word: str) -> Segment:
    """Sharing one record among a word's uses saves most of the time and memory of a large transcript."""
    return Segment(word, silent=word in MARKS)


def parse_labels(name: str, lines: Lines, path: StrPath) -> list[Transcript]:
    """One transcript for each alternative between `///` lines. The last column's level is the top one."""
    words = [line for _, line in lines]
    if all(map(_is_bare_word, words)):
        return [untimed(name, words)]
    alternatives: list[list[_Row]] = [[]]
    for number, line in lines:
        if line == "///":
            alternatives.append([])
        else:
            alternatives[-1].append(_parse_row(line, path, number))
    return [
        Transcript(name, _nest(rows, max((len(row[2]) for row in rows), default=1) - 1, top=True))
        for rows in alternatives
    ]


def _parse_row(line: str, path: StrPath, number: int) -> _Row:
    fields = raw_fields(line)
    times: list[int | None] = [None, None]
    first = 0
    while first < min(2, len(fields) - 1) and _is_time(fields[first]):
        times[first] = round(float(fields[first]))
        first += 1
    labels: list[tuple[str, float | None]] = []
    for field in fields[first:]:
        if labels and labels[-1][1] is None and _is_number(field):
            labels[-1] = labels[-1][0], float(field)
        else:
            labels.append((unquote(field, path, number), None))
    # Several names without a time or a score are far more likely a sentence than levels.
    is_sentence = first == 0 and len(labels) == len(fields) > 1
    if is_sentence or len(labels) > MAX_LEVELS:
        raise InputError("expected one label to a line, as `[start end] name [score]`", path, number)
    return times[0], times[1], labels


def _nest(rows: list[_Row], level: int, top: bool = False) -> tuple[Segment, ...]:
    """The segments of a level, where level 0 is the first column; a row that names the level starts one."""
    if level == 0:
        return tuple(
            Segment(labels[0][0], start, end, labels[0][1], silent=top and labels[0][0] in MARKS)
            for start, end, labels in rows
        )
    groups: list[list[_Row]] = []
    for row in rows:
        if len(row[2]) > level or not groups:
            groups.append([])
        groups[-1].append(row)
    segments = []
    for group in groups:
        parts = _nest(group, level - 1)
        start, _, labels = group[0]
        label, score = labels[level] if len(labels) > level else (labels[-1][0], None)
        if top:
            # HVite's word column holds an LM score at most; the parts hold the acoustic ones.
            scores = [value for value in (score, *(part.score for part in parts)) if value is not None]
            score = sum(scores) if scores else None
        is_pause = label.lower() == parts[0].label.lower() in ("sil", "sp")
        silent = top and (label in MARKS or is_pause or len(labels) <= level)
        segments.append(Segment(label, start, group[-1][1], score, silent=silent, parts=parts))
    return tuple(segments)


def read_label_file(path: StrPath) -> list[Transcript]:
    """A .lab or .rec file's alternatives, or the words of a .txt file, named for the file's stem.

    Aligners also keep plain sentences in .lab files, so several words on a line without numbers are
    taken as text rather than as levels. So is a lone line such as `4 0 7`, whose numbers are no times.
    """
    plain = files.plain_name(path)
    lines = list(files.read_lines(path))
    rows = [raw_fields(line) for _, line in lines]
    is_timed = any(len(row) > 2 and _is_time(row[0]) and _is_time(row[1]) for row in rows)
    if is_timed and len(rows) == 1 and _is_spoken_number(rows[0][1]):
        is_timed = False
    is_column = all(len(row) == 1 or (len(row) == 2 and "." in row[1] and _is_number(row[1])) for row in rows)
    if plain.suffix.lower() == ".txt" or not (is_timed or is_column):
        return [untimed(plain.stem, (word for _, line in lines for word in line.split()))]
    return parse_labels(plain.stem, lines, path)


def format_labels(transcript: Transcript, level: Level) -> Iterator[str]:
    """Lines as HDecode writes words, and as HVite writes phones (`-m`) and states (`-f`)."""
    if level == "word":
        yield from (_times(word) + _column(word) for word in _absorb_silence(transcript.segments))
        return
    for index, word in enumerate(transcript.segments):
        phones = parts_of(word, transcript, "phone")
        # As with HVite's dictionaries, a pause is the last phone of the word before it.
        is_pause = word.silent and index > 0 and [phone.label for phone in phones] == [word.label]
        above = "" if is_pause else " " + _name(word.label)
        for phone in phones:
            above = _column(phone) + above
            if level == "phone":
                yield _times(phone) + above
            else:
                for number, state in enumerate(parts_of(phone, transcript, "state")):
                    yield _times(state) + _column(state) + ("" if number else " " + above)
            above = ""


def parts_of(segment: Segment, transcript: Transcript, level: Level) -> tuple[Segment, ...]:
    """A segment's parts, which only a silent or empty segment may lack."""
    if not (segment.parts or segment.silent or (segment.end is not None and segment.start == segment.end)):
        raise WfstAsrError(f"{transcript.name}: the result has no {level} level to write")
    return segment.parts


def _absorb_silence(segments: Iterable[Segment]) -> list[Segment]:
    words: list[Segment] = []
    for segment in segments:
        if not segment.silent:
            words.append(segment)
        elif words:
            word = words[-1]
            score = None if word.score is None else word.score + (segment.score or 0.0)
            words[-1] = replace(word, end=word.end if segment.end is None else segment.end, score=score)
    return words


def _times(segment: Segment) -> str:
    if segment.start is None:
        return ""
    return f"{segment.start} " if segment.end is None else f"{segment.start} {segment.end} "


def _column(segment: Segment) -> str:
    name = _name(segment.model or segment.label)
    return name if segment.score is None else f"{name} {segment.score:.6f}"


def _name(label: str) -> str:
    return quote(label, always=label in (".", "///", "#!MLF!#") or bool(_is_number(label)))
