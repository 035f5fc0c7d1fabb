"""SRT and WebVTT subtitles. Both are blocks of a line of times and some lines of text."""

import html
import re
from pathlib import Path
from typing import NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.names import name_of, suffix_of
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.transcripts.cues import break_into_cues, timed_tokens, token_spans
from wfst_asr.corpus.transcripts.labels import Level, timed_words
from wfst_asr.corpus.transcripts.transcript import Transcript, TranscriptTimeline, Turn, ticks

SHORTEST_CUE = ticks(1)
"""A cue stays this long, if the next one and the end of the audio leave room."""

_CLOCK = r"(?:(\d{1,6}):)?(\d\d?):(\d\d?)(?:[,.:](\d{1,9}))?"
_TIMES = re.compile(rf"{_CLOCK}\s*-->\s*{_CLOCK}(\s.*)?")
_SRT_STYLE = re.compile(r"(?i)</?(?:[ibus]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}")
_VTT_STYLE = re.compile(r"<rt>[^<]*</rt>|<[^<>]*>")
_NOT_SPEECH = re.compile(r"\[[^\[\]\s]*+\s[^\[\]]*\]|[♪♫]")
_JOINER = "\u2060"
"""SRT has no escapes. This invisible character keeps players from taking a word for markup."""


class _Cue(NamedTuple):
    start: int
    end: int
    text: str
    """As the file has it, with its styles and escapes."""
    settings: str = ""
    """What follows the times, such as the cue's place on the screen."""


def read_subtitles(path: StrPath) -> list[Transcript]:
    """The words of all the cues, as one transcript. Each word has its cue's times."""
    cues, is_vtt = _read_cues(path)
    words = (
        word
        for cue in cues
        for word in timed_words(
            _speech(cue, is_vtt), cue.start / TICKS_PER_SECOND, cue.end / TICKS_PER_SECOND
        )
    )
    return [Transcript(name_of(path), tuple(words), turn=Turn(name_of(path), file=Path(path)))]


def _read_cues(path: StrPath) -> tuple[list[_Cue], bool]:
    """The cues in order of time, and whether they are WebVTT's."""
    text = files.read_text(path)
    is_vtt = check_kind(path, "subtitles", "srt", "vtt", text=text) == "vtt"
    lines = [line.strip() for line in text.split("\n")]
    starts = [place for place, line in enumerate(lines) if "-->" in line and line[0].isdigit()]
    if not starts and not is_vtt and any(lines):
        raise InputError("these are no subtitles: no line has `start --> end`", path)
    cues = []
    for place, following in zip(starts, [*starts[1:], len(lines)], strict=False):
        if not (times := _TIMES.fullmatch(lines[place])):
            raise InputError("expected times such as `00:01:02,500 --> 00:01:04,000`", path, place + 1)
        body = lines[place + 1 : following]
        if following < len(lines) and body and (body[-1].isdigit() or (is_vtt and body[-2:-1] == [""])):
            body.pop()  # The next cue's number or name.
        blocks = re.split(r"\n{2,}", "\n".join(["", *body]))
        kept = [
            block.strip() for block in blocks if not (is_vtt and re.match(r"(NOTE|STYLE|REGION)\b", block))
        ]
        start, end = _ticks(*times.group(1, 2, 3, 4)), _ticks(*times.group(5, 6, 7, 8))
        cues.append(_Cue(start, max(start, end), "\n".join(filter(None, kept)), times[9] or ""))
    return sorted(cues, key=lambda cue: cue.start), is_vtt


def _ticks(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> int:
    return ticks(3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}"))


def _plain(cue: _Cue, is_vtt: bool) -> str:
    """A cue's text without styles and escapes."""
    text = (_VTT_STYLE if is_vtt else _SRT_STYLE).sub("", re.sub(r"(?i)<br ?/?>|\\N", "\n", cue.text))
    return nfc(re.sub(r"&#?\w{1,32};", lambda match: html.unescape(match[0]), text).replace(_JOINER, ""))


def _speech(cue: _Cue, is_vtt: bool) -> str:
    """A cue's text without descriptions of sounds, such as `[door slams]`."""
    return _NOT_SPEECH.sub(" ", _plain(cue, is_vtt))


def _escaped(text: str, is_vtt: bool) -> str:
    if is_vtt:
        return html.escape(text, quote=False).replace("\\", "&#92;")
    return re.sub(r"[<{\\]|--(?=>)|&(?=#?\w+;)", lambda match: match[0] + _JOINER, text)


def format_srt(timeline: TranscriptTimeline, level: Level | None = None) -> str:
    return "".join(f"{n}\n{_block(cue, ',')}" for n, cue in enumerate(_cues(timeline, level, False), 1))


def format_vtt(timeline: TranscriptTimeline, level: Level | None = None) -> str:
    """Where a recording has several speakers, each cue names its own."""
    return "WEBVTT\n\n" + "".join(_block(cue, ".") for cue in _cues(timeline, level, True))


def _block(cue: _Cue, point: str) -> str:
    def clock(time: int) -> str:
        seconds, milliseconds = divmod(round(max(time, 0) * 1000 / TICKS_PER_SECOND), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}{cue.settings}\n{cue.text}\n\n"


def _cues(timeline: TranscriptTimeline, level: Level | None, is_vtt: bool) -> list[_Cue]:
    if level not in (None, "word"):
        raise WfstAsrError(f"subtitles hold words, and have no {level} level")
    has_voices = is_vtt and len({each.place.speaker for each in timeline.transcripts}) > 1
    cues = []
    for transcript in timeline.transcripts:
        speaker, source = transcript.place.speaker, transcript.place.file
        is_retimed = transcript.written and source and suffix_of(source) in (".srt", ".vtt")
        if is_retimed and source and read_subtitles(source)[0].words == transcript.written:
            cues += _retimed(source, transcript, is_vtt)
            continue
        voice = f"<v {_escaped(' '.join(speaker.split()), True)}>" if has_voices and speaker else ""
        for text, start, end in break_into_cues(timed_tokens(transcript)):
            cues.append(_Cue(start, end, voice + _escaped(text, is_vtt)))
    cues.sort(key=lambda cue: cue.start)
    limits = [cue.start for cue in cues[1:]] + [ticks(timeline.seconds)]
    return [
        cue._replace(end=max(cue.end, min(cue.start + SHORTEST_CUE, limit)))
        for cue, limit in zip(cues, limits, strict=False)
    ]


def _retimed(source: Path, alignment: Transcript, is_vtt: bool) -> list[_Cue]:
    """The cues of a file, with their text and lines, at the times of their aligned words."""
    cues, was_vtt = _read_cues(source)
    spans = token_spans([_speech(cue, was_vtt) for cue in cues], alignment)
    if was_vtt != is_vtt:
        cues = [_Cue(cue.start, cue.end, _escaped(_plain(cue, was_vtt), is_vtt)) for cue in cues]
    # A cue without spoken words moves as far as the last one that has some, but stays between its neighbours.
    drift = next((span[0] - cue.start for cue, span in zip(cues, spans, strict=True) if span), 0)
    limits = [float("inf")]
    for span in reversed(spans):
        limits.append(span[0] if span else limits[-1])
    retimed: list[_Cue] = []
    for cue, span, limit in zip(cues, spans, limits[:0:-1], strict=True):
        if span:
            drift = span[0] - cue.start
        else:
            earliest, length = retimed[-1].end if retimed else 0, cue.end - cue.start
            start = max(int(min(cue.start + drift, limit - length)), earliest)
            span = start, int(min(start + length, limit)) if limit > start else start + length
        retimed.append(cue._replace(start=span[0], end=span[1]))
    return retimed
