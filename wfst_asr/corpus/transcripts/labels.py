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
from wfst_asr.corpus.names import name_of, suffix_of
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript, ticks

Level = Literal["word", "phone", "state"]
LEVELS: tuple[Level, ...] = ("word", "phone", "state")

SILENT_LABELS = frozenset(
    ["<s>", "</s>", "<sil>", "<eps>", "!SIL", "!NULL", "!ENTER", "!EXIT"]
    + [f"{prefix}{edge}" for prefix in ("SENT-", "!SENT_") for edge in ("START", "END")]
)
"""The usual names of sentence boundaries and pauses, which are read as silent segments."""

MAX_LEVELS = 8

_is_number = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+](inf|nan)").fullmatch
_is_time = re.compile(r"\d{1,18}(\.\d*)?([eE]\+?0?\d)?", re.ASCII).fullmatch
_is_spoken_number = re.compile(r"\d{1,4}").fullmatch  # As a time, it would be under a millisecond.
_SECONDS_LINE = re.compile(r"(\d{1,5}(?:[.,]\d+)?)\s+(\d{1,5}[.,]\d+)(\s.*)?")
_is_bare_word = re.compile(r"""[^\s\\'"/][^\s\\]*""").fullmatch

Lines = Sequence[tuple[int, str]]
"""Stripped lines after their numbers."""

_Row = tuple[int | None, int | None, list[tuple[str, float | None]]]


def untimed(name: str, words: Iterable[str]) -> Transcript:
    """A transcript of bare words."""
    return Transcript(nfc(name), tuple(map(_bare_segment, words)))


def timed_words(text: str, start: float, end: float) -> list[Segment]:
    """The words of a text that lasts from `start` to `end` seconds. Each is given that whole span."""
    return [
        Segment(word, ticks(start), ticks(end), silent=word in SILENT_LABELS) for word in nfc(text).split()
    ]


@lru_cache(maxsize=1 << 16)
def _bare_segment(word: str) -> Segment:
    """Sharing one record among a word's uses saves most of the time and memory of a large transcript."""
    return Segment(nfc(word), silent=word in SILENT_LABELS)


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
            labels.append((nfc(unquote(field, path, number)), None))
    # Several names without a time or a score are far more likely a sentence than levels.
    is_sentence = first == 0 and len(labels) == len(fields) > 1
    if is_sentence or len(labels) > MAX_LEVELS:
        raise InputError("expected one label to a line, as `[start end] name [score]`", path, number)
    return times[0], times[1], labels


def _nest(rows: list[_Row], level: int, top: bool = False) -> tuple[Segment, ...]:
    """The segments of a level, where level 0 is the first column; a row that names the level starts one."""
    if level == 0:
        return tuple(
            Segment(labels[0][0], start, end, labels[0][1], silent=top and labels[0][0] in SILENT_LABELS)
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
        silent = top and (label in SILENT_LABELS or is_pause or len(labels) <= level)
        segments.append(Segment(label, start, group[-1][1], score, silent=silent, parts=parts))
    return tuple(segments)


def read_label_file(path: StrPath, text: str | None = None) -> list[Transcript]:
    """The alternatives in one utterance's .lab, .rec or .txt file. Give `text` if it is already read.

    The file holds HTK's labels, lines of `start end text` in seconds (as Audacity writes them) or samples (as
    in TIMIT's .txt files), or a plain text. Several words on a line without numbers are taken as text rather
    than as levels. So is a lone line such as `4 0 7`, whose numbers are no times.
    """
    name, text = name_of(path), files.read_text(path) if text is None else text
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if segments := _labels_in_seconds(lines):
        return [Transcript(name, segments)]
    rows = [raw_fields(line) for _, line in lines]
    timed = [len(row) > 2 and _is_time(row[0]) and _is_time(row[1]) for row in rows]
    is_timed = any(timed) and not (len(rows) == 1 and _is_spoken_number(rows[0][1]))
    is_column = all(len(row) == 1 or (len(row) == 2 and "." in row[1] and _is_number(row[1])) for row in rows)
    if suffix_of(path) != ".txt" and (is_timed or is_column):
        return parse_labels(name, lines, path)
    if is_timed and all(timed) and float(rows[0][0]) <= float(rows[-1][1]) > 9999:
        return [untimed(name, (word for _, line in lines for word in line.split()[2:]))]
    words = nfc(text).split()
    if (
        len(lines) == 1 and re.search(r"\d", name) and not name.isdigit()
    ):  # A line of Kaldi's text, or of trn.
        words = words[words[0] == name : len(words) - (words[-1] == f"({name})")]
    return [untimed(name, words)]


def _labels_in_seconds(lines: Lines) -> tuple[Segment, ...]:
    """Empty unless every line starts with two times in seconds. Audacity's `\\` lines hold frequencies."""
    segments: list[Segment] = []
    for _, line in lines:
        if match := _SECONDS_LINE.fullmatch(line):
            start, end = (float(time.replace(",", ".")) for time in match.group(1, 2))
            segments += timed_words(match[3] or "", start, end)
        elif not line.startswith("\\\t"):
            return ()
    return tuple(segments)


def format_labels(transcript: Transcript, level: Level) -> Iterator[str]:
    """Lines as HVite writes words, phones (`-m`) and states (`-f`)."""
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
    """The words. As with HTK's dictionaries, a pause between two of them is the end of the first.

    The pauses at the utterance's edges belong to no word, and neither does untranscribed speech.
    """
    words: list[Segment] = []
    gap: list[Segment] = []
    for segment in segments:
        if segment.silent:
            gap.append(segment)
            continue
        for pause in gap if words else ():
            word = words[-1]
            if pause.flag == "untranscribed" or (pause.start or 0) > (word.end or 0):
                break
            score = None if word.score is None else word.score + (pause.score or 0.0)
            words[-1] = replace(word, end=word.end if pause.end is None else pause.end, score=score)
        words.append(segment)
        gap = []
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
