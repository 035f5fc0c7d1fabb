"""The formats of NIST's scoring tool, sclite: trn, CTM and STM.

A reference may offer alternatives, as in `i { um / uh / @ } went`, where `@` stands for no word. The readers
keep each such group as one token, which `score` understands and `first_choices` resolves.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import octal, unquote
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.labels import SILENT_LABELS, Level, untimed
from wfst_asr.corpus.transcripts.line_formats import by_name, span_of, spoken, tokens_of
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript, Turn, join_channels, ticks

IGNORED = "IGNORE_TIME_SEGMENT_IN_SCORING"
"""The only word of an STM segment in which hypotheses don't count."""

MAX_ALTERNATIVES = 1000
"""The most readings that one group may have, when the groups within it are multiplied out."""

_TRN = re.compile(r"\(([^()]+)\)$")
_OCTAL = re.compile(r"(?:\\[0-3][0-7][0-7])+")
_STM_LABELS = re.compile(r"<[^<>]*>")
_MARKUP_OR_PIECE = re.compile(r"\{[^\s{}/]+\}|[{}]|[^\s{}]+")


def _escape(text: str, unsafe: str) -> str:
    """The text with octal escapes for the characters that would break a line's structure."""
    return re.sub(rf"{unsafe}|[\x00-\x1f\ud800-\udfff]|\\(?=[0-3])", lambda match: octal(match[0]), text)


def _unescape(text: str, path: StrPath, number: int) -> str:
    return nfc(_OCTAL.sub(lambda match: unquote(match[0], path, number), text) if "\\" in text else text)


def _lines(path: StrPath) -> Iterator[tuple[int, str]]:
    return (row for row in files.read_lines(path) if not row[1].startswith(";;"))


def _tokens(text: str, path: StrPath, number: int) -> list[str]:
    """A text's words, with each group of alternatives as one token. Groups within it are multiplied out."""
    if "{" not in text or "/" not in text:
        return text.split()
    # For each open group, its alternatives; for each of those, the readings of each of its parts.
    groups: list[list[list[list[str]]]] = []
    tokens = []
    for piece in _MARKUP_OR_PIECE.findall(text):
        if piece == "{":
            groups.append([[]])
        elif not groups:
            tokens.append(piece)
        elif piece == "}":
            group = groups.pop()
            if sum(math.prod(map(len, parts)) for parts in group) > MAX_ALTERNATIVES:
                raise InputError(f"a group has more than {MAX_ALTERNATIVES} alternatives", path, number)
            readings = [" ".join(filter(None, words)) for parts in group for words in product(*parts)]
            if groups:
                groups[-1][-1].append(readings)
            else:
                tokens.append("{ " + " / ".join(reading or "@" for reading in readings) + " }")
        else:
            for place, word in enumerate(piece.split("/")):
                groups[-1] += [[]] if place else []
                groups[-1][-1].append(["" if word == "@" else word])
    if groups:
        raise InputError("a `{` opens alternatives that no `}` closes", path, number)
    return tokens


def choices_of(token: str) -> list[list[str]] | None:
    """The words of each alternative, if the token is a group of them."""
    if not (token.startswith("{ ") and token.endswith(" }")):
        return None
    return [[word for word in choice.split() if word != "@"] for choice in token[2:-2].split(" / ")]


def first_choices(tokens: Sequence[str]) -> tuple[str, ...]:
    """The words, with the first alternative of each group."""
    return tuple(word for token in tokens for word in (choices_of(token) or [[token]])[0])


def format_trn(transcripts: Iterable[Transcript], level: Level | None = None) -> str:
    """Lines of `words... (name)`."""
    return "".join(
        " ".join([*tokens_of(t, level), f"({_escape(t.name, '[()]')})"]) + "\n" for t in transcripts
    )


def is_trn(text: str) -> bool:
    """Whether every line ends in a name in brackets, and no name comes twice."""
    lines = [line.strip() for line in text.split("\n") if line.strip() and not line.startswith(";;")]
    return all(map(_TRN.search, lines)) and len({line.rpartition("(")[2] for line in lines}) == len(lines)


def read_trn(path: StrPath) -> list[Transcript]:
    """Lines of `words... (name)`."""

    def rows() -> Iterator[tuple[int, str, str]]:
        for number, line in _lines(path):
            if not (match := _TRN.search(line)):
                raise InputError("expected `words... (name)`", path, number)
            name = re.sub(r" -\d+$", "", match[1].strip())  # Sphinx adds the path's score.
            yield number, _unescape(name, path, number), line[: match.start()]

    return [untimed(name, _tokens(text, path, n)) for name, (n, text) in by_name(rows(), path).items()]


def format_ctm(transcripts: Iterable[Transcript], level: Level | None = None) -> str:
    """Lines of `recording channel start duration word [confidence]`, sorted as sclite needs them."""
    rows = []
    for transcript in transcripts:
        place = transcript.place
        name, channel = (_escape(text, r"\s|^;") for text in (place.recording, place.channel))
        for segment in spoken(transcript, level):
            start, end = (time + ticks(place.start) for time in span_of(segment, transcript))
            fields = [name, channel, _seconds(start), _seconds(end - start), _escape(segment.label, r"\s")]
            fields += [] if segment.confidence is None else [f"{segment.confidence:.4f}"]
            rows.append((name, channel, start, " ".join(fields) + "\n"))
    return "".join(row[3] for row in sorted(rows, key=lambda row: row[:3]))


def _seconds(time: int) -> str:
    """Exact, with at least two decimals."""
    text = f"{time / TICKS_PER_SECOND:.7f}"
    return text[:-5] + text[-5:].rstrip("0")


def read_ctm(path: StrPath) -> list[Transcript]:
    """A CTM's words in order of time. A recording with several channels gives `name-channel` for each."""
    channels: dict[tuple[str, str], list[Segment]] = {}
    for number, line in _lines(path):
        try:
            name, channel, begin, duration, word, *rest = line.split()
            start = ticks(float(begin))
            end = start + ticks(float(duration))
            confidence = float(rest[0]) if rest and rest[0] not in ("NA", "-") else None
        except ValueError, OverflowError:
            raise InputError(
                "expected `name channel start duration word [confidence]`", path, number
            ) from None
        if end < start or not math.isfinite(confidence or 0):
            raise InputError("the duration is negative or the confidence is not finite", path, number)
        word = _unescape(word, path, number)
        segment = Segment(word, start, end, confidence=confidence, silent=word in SILENT_LABELS)
        channels.setdefault((_unescape(name, path, number), channel), []).append(segment)
    return join_channels(
        Transcript(key[0], tuple(sorted(words, key=lambda word: word.start or 0)), turn=Turn(*key))
        for key, words in channels.items()
    )


def read_stm(path: StrPath) -> list[Transcript]:
    """Lines of `recording channel speaker start end [<labels>] words...`, each a turn."""

    def rows() -> Iterator[tuple[int, str, str]]:
        for number, line in _lines(path):
            try:
                recording, channel, speaker, begin, finish, *words = nfc(line).split()
                start, end = float(begin), float(finish)
            except ValueError:
                raise InputError("expected `name channel speaker start end words...`", path, number) from None
            if not 0 <= start <= end < 1e9:
                raise InputError(f"{begin} to {finish} is not a stretch of a recording", path, number)
            text = " ".join(words[1:] if words and _STM_LABELS.fullmatch(words[0]) else words)
            turn = Turn(_unescape(recording, path, number), channel, speaker, start, end, Path(path))
            turns[turn.name] = turn
            yield number, turn.name, IGNORED if IGNORED in text.upper() else text

    turns: dict[str, Turn] = {}
    return [
        Transcript(name, untimed(name, _tokens(text, path, number)).segments, turn=turns[name])
        for name, (number, text) in by_name(rows(), path).items()
    ]
