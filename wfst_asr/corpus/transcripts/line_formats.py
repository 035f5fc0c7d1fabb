"""Transcripts as lines: `name words...` (Kaldi's text), `words (name)` (trn, Sphinx), and CTM."""

import math
import re
from collections.abc import Iterable, Iterator

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import FIELD, octal, quote, unquote
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.labels import LEVELS, MARKS, Level, parts_of, untimed
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript

_TRN = re.compile(r"\(([^()]+)\)$")
_COMMENT = re.compile(r"#+(?!\S)")
_OCTAL = re.compile(r"(?:\\[0-3][0-7][0-7])+")


def spoken(transcript: Transcript, level: Level) -> list[Segment]:
    """The words that aren't silent, or their phones, or those phones' states."""
    segments = [segment for segment in transcript.segments if not segment.silent]
    for lower in LEVELS[1 : LEVELS.index(level) + 1]:
        segments = [part for segment in segments for part in parts_of(segment, transcript, lower)]
    return segments


def _tokens(transcript: Transcript, level: Level) -> list[str]:
    return [token for segment in spoken(transcript, level) for token in segment.label.split()]


def _escape(text: str, unsafe: str) -> str:
    """The text with octal escapes for the characters that would break a line's structure."""
    return re.sub(rf"{unsafe}|[\x00-\x1f\ud800-\udfff]|\\(?=[0-3])", lambda match: octal(match[0]), text)


def _unescape(text: str, path: StrPath, number: int) -> str:
    return _OCTAL.sub(lambda match: unquote(match[0], path, number), text)


def format_text(transcripts: Iterable[Transcript], level: Level = "word") -> str:
    """Lines of `name words...`; a name with spaces stands in double quotes."""
    lines = []
    for transcript in transcripts:
        name = transcript.name
        if not name.isprintable() or name.startswith('"') or " " in name or not name.strip("#"):
            name = quote(name, always=True)
        lines.append(" ".join([name, *_tokens(transcript, level)]) + "\n")
    return "".join(lines)


def format_trn(transcripts: Iterable[Transcript], level: Level = "word") -> str:
    """Lines of `words... (name)`."""
    return "".join(" ".join([*_tokens(t, level), f"({_escape(t.name, '[()]')})"]) + "\n" for t in transcripts)


def format_ctm(transcripts: Iterable[Transcript], level: Level = "word") -> str:
    """Lines of `name 1 start duration word [confidence]`, in seconds from the start of the utterance."""
    lines = []
    for transcript in transcripts:
        name = _escape(transcript.name, r"\s|^;")
        for segment in spoken(transcript, level):
            if segment.start is None or segment.end is None:
                raise WfstAsrError(f"{transcript.name}: the result has no times, which CTM needs")
            times = _seconds(segment.start), _seconds(segment.end - segment.start)
            confidence = [] if segment.confidence is None else [f"{segment.confidence:.4f}"]
            lines.append(" ".join([name, "1", *times, _escape(segment.label, r"\s"), *confidence]) + "\n")
    return "".join(lines)


def _seconds(ticks: int) -> str:
    """Exact, with at least two decimals."""
    text = f"{ticks / TICKS_PER_SECOND:.7f}"
    return text[:-5] + text[-5:].rstrip("0")


def read_table(path: StrPath) -> dict[str, tuple[int, str]]:
    """Each line's number and the rest of it, by its first field, which may stand in double quotes.

    A line whose first field is a bare `#` is a comment.
    """
    lines = ((number, line) for number, line in files.read_lines(path) if not _COMMENT.match(line))
    return _unique(((number, *_split_name(line, path, number)) for number, line in lines), path)


def _split_name(line: str, path: StrPath, number: int) -> tuple[str, str]:
    if line[0] == '"':
        written = FIELD.findall(line)[0]
        return unquote(written, path, number), line[len(written) :].strip()
    name, *rest = line.split(maxsplit=1)
    return name, "".join(rest)


def _unique(rows: Iterable[tuple[int, str, str]], path: StrPath) -> dict[str, tuple[int, str]]:
    table: dict[str, tuple[int, str]] = {}
    for number, name, rest in rows:
        if name in table:
            raise InputError(f"{name} is already on line {table[name][0]}", path, number)
        table[name] = number, rest
    return table


def read_text(path: StrPath) -> list[Transcript]:
    """Lines of `name words...`."""
    return [untimed(name, text.split()) for name, (_, text) in read_table(path).items()]


def is_trn(lines: Iterable[str]) -> bool:
    """Whether every line ends in a name in brackets."""
    return all(_TRN.search(line) for line in lines)


def read_trn(path: StrPath) -> list[Transcript]:
    """Lines of `words... (name)`."""

    def rows() -> Iterator[tuple[int, str, str]]:
        for number, line in files.read_lines(path):
            if line.startswith(";;"):
                continue
            if not (match := _TRN.search(line)):
                raise InputError("expected `words... (name)`", path, number)
            name = re.sub(r" -\d+$", "", match[1].strip())  # Sphinx adds the path's score.
            yield number, _unescape(name, path, number), line[: match.start()]

    return [untimed(name, text.split()) for name, (_, text) in _unique(rows(), path).items()]


def read_ctm(path: StrPath) -> list[Transcript]:
    """A CTM's words in order of time. A recording with several channels gives `name-channel` for each."""
    recordings: dict[str, dict[str, list[Segment]]] = {}
    for number, line in files.read_lines(path):
        if line.startswith(";;"):
            continue
        try:
            name, channel, begin, duration, word, *rest = line.split()
            start = round(float(begin) * TICKS_PER_SECOND)
            end = start + round(float(duration) * TICKS_PER_SECOND)
            confidence = float(rest[0]) if rest and rest[0] not in ("NA", "-") else None
        except (ValueError, OverflowError):
            raise InputError(
                "expected `name channel start duration word [confidence]`", path, number
            ) from None
        if end < start or not math.isfinite(confidence or 0):
            raise InputError("the duration is negative or the confidence is not finite", path, number)
        word = _unescape(word, path, number)
        segment = Segment(word, start, end, confidence=confidence, silent=word in MARKS)
        recordings.setdefault(_unescape(name, path, number), {}).setdefault(channel, []).append(segment)
    return [
        Transcript(f"{name}-{channel}" if len(channels) > 1 else name, tuple(sorted(words, key=_start)))
        for name, channels in recordings.items()
        for channel, words in channels.items()
    ]


def _start(segment: Segment) -> int:
    return segment.start or 0
