"""Praat's TextGrids, in its long, short and chronological text forms.

In all three, only numbers and quoted strings carry data. Labels such as `xmin =`, indices in square brackets
and comments after `!` are there for people. So one scanner reads them all, as Praat itself does.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.names import name_of
from wfst_asr.corpus.normalize import is_unspaced, nfc
from wfst_asr.corpus.transcripts.labels import LEVELS, Level, parts_of, timed_words
from wfst_asr.corpus.transcripts.line_formats import span_of
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript, TranscriptTimeline, Turn, ticks

_VALUE = re.compile(r'"((?:[^"]++|"")*+)"|!.*|\[[^\]\n]{0,20}\]|(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)')
_TIER_NAME = re.compile(
    r"""(?ix) (?: (?P<speaker>.*?) [-\s_:/@]++ )?? (?:
        (?P<words> words? | wrd | ort(?:-mau)? )
      | (?P<sentences> utterances? | sentences? | phrases? | text | transcript(?:ion)?s? | orthography )
      | phon(?:e|eme|etic)s? | phn | (?:kan-)?mau | segments? | states? | syllables? | tones? | pos
      | notes? | comments? | translations? | gloss(?:es)? )"""
)
_PAUSE_LABELS = ("sil", "sp")
_TURN_PAUSE, _TURN_MARGIN = 1.0, 0.25
"""In a tier of words, a pause of so many seconds ends a turn, which takes in a margin of it."""
_SHORTEST_NOTE = ticks(0.02)


class _Interval(NamedTuple):
    start: float
    end: float
    text: str


class _Tier(NamedTuple):
    name: str
    intervals: list[_Interval]
    """Those that have text."""


def read_textgrid(path: StrPath) -> list[Transcript]:
    """One transcript of the whole recording, or a turn for each interval of the speakers' tiers.

    The recording stays whole if it has one speaker, whose tier holds single words or a single sentence.
    """
    name, speakers = name_of(path), _speakers(_read_tiers(path))
    if len(speakers) <= 1:
        intervals = next(iter(speakers.values()), [])
        if len(intervals) <= 1 or _holds_words(intervals):
            return [Transcript(name, _words(intervals, 0))]
    transcripts = []
    for speaker, intervals in speakers.items():
        for start, end, group in _turns(intervals):
            turn = Turn(name, "1", speaker if len(speakers) > 1 else None, max(start, 0), end, Path(path))
            transcripts.append(Transcript(turn.name, _words(group, turn.start), turn=turn))
    return sorted(transcripts, key=lambda each: each.place.start)


def _read_tiers(path: StrPath) -> list[_Tier]:
    """The interval tiers."""
    if files.read_bytes(path).startswith(b"ooBinaryFile"):
        raise InputError("this is Praat's binary form; save the TextGrid as a text file", path)
    text = files.read_text(path)
    check_kind(path, "a TextGrid", "textgrid", text=text)
    matches = (match for match in _VALUE.finditer(text) if match.lastindex)
    line = text.count("\n", 0, len(text.rstrip())) + 1

    def take(kind: type, *, may_end: bool = False) -> Any:
        if (match := next(matches, None)) is None:
            if may_end:
                return None
            raise InputError("this is not a TextGrid, or it ends early", path, line)
        if kind is str and match[1] is not None:
            return nfc(match[1].replace('""', '"'))
        if kind is not str and match[2] and abs(float(match[2])) < 1e9:
            return kind(float(match[2]))
        cause = f"this is not a TextGrid, or is damaged: expected {'text' if kind is str else 'a number'}"
        raise InputError(cause, path, text.count("\n", 0, match.start()) + 1)

    def take_item(is_interval: bool, tier: _Tier) -> None:
        start, end, label = take(float), take(float) if is_interval else 0, take(str).strip()
        if is_interval and label and label not in _PAUSE_LABELS and end >= start:
            tier.intervals.append(_Interval(start, end, label))

    is_chronological = "chronological" in take(str)
    if not is_chronological and (kind := take(str)) != "TextGrid":
        raise InputError(f"this is Praat's {kind[:40]}, not a TextGrid", path)
    take(float), take(float)
    tiers: list[tuple[bool, _Tier]] = []
    for _ in range(take(int, may_end=True) or 0):
        tiers.append((take(str) == "IntervalTier", _Tier(take(str).strip(), [])))
        take(float), take(float)
        for _ in range(0 if is_chronological else take(int)):
            take_item(*tiers[-1])
    while (number := take(int, may_end=True)) is not None:
        if not (is_chronological and 1 <= number <= len(tiers)):
            raise InputError("the TextGrid holds more than its sizes say", path)
        take_item(*tiers[number - 1])
    if not any(is_interval for is_interval, _ in tiers):
        raise InputError("the TextGrid has no interval tier", path)
    return [tier for is_interval, tier in tiers if is_interval]


def _speakers(tiers: list[_Tier]) -> dict[str, list[_Interval]]:
    """What each speaker says, from the tier of words if there is one. The name "" is for no one's tier.

    A tier named for what it holds (`words`, `Ann - phones`) is taken at its word. Any other is a speaker's,
    unless it only divides another tier's speech more finely.
    """
    named = [(_TIER_NAME.fullmatch(tier.name), tier) for tier in tiers]
    speakers: dict[str, list[_Interval]] = {}
    for role in ("words", "sentences"):
        for match, tier in named:
            if match and match[role] and not speakers.get(match["speaker"] or ""):
                speakers[match["speaker"] or ""] = tier.intervals
    if "" in speakers and (speakers[""] or len(tiers) == len([match for match, _ in named if match])):
        return {"": speakers[""]}
    others = [tier for match, tier in named if not match and tier.intervals]
    for tier in others:
        if not any(_refines(tier.intervals, other.intervals) for other in others):
            is_taken = any(other.name == tier.name for other in others if other is not tier)
            name = f"{tier.name} {tiers.index(tier) + 1}" if is_taken or not tier.name else tier.name
            speakers[name] = speakers.get(name) or tier.intervals
    return {name: own for name, own in speakers.items() if own} or {"": tiers[0].intervals}


def _refines(fine: list[_Interval], coarse: list[_Interval]) -> bool:
    """Whether the first tier's intervals are more, lie within those of the second, and fill much of them."""
    inner, outer = (np.array([interval[:2] for interval in tier]) for tier in (fine, coarse))
    middles = inner.mean(axis=1)
    around = outer[np.maximum(np.searchsorted(outer[:, 0], middles) - 1, 0)]
    within = (around[:, 0] <= middles) & (middles <= around[:, 1])
    return bool(
        len(fine) > len(coarse) and within.mean() > 0.9 and np.diff(inner).sum() > 0.5 * np.diff(outer).sum()
    )


def _holds_words(intervals: list[_Interval]) -> bool:
    tokens = [interval.text.split() for interval in intervals]
    seconds = np.median([interval.end - interval.start for interval in intervals])
    return sum(map(len, tokens)) < 1.2 * len(tokens) and not (seconds > 1 and is_unspaced(tokens))


def _turns(intervals: list[_Interval]) -> Iterator[tuple[float, float, list[_Interval]]]:
    if not _holds_words(intervals):
        yield from ((interval.start, interval.end, [interval]) for interval in intervals)
        return
    first = 0
    for last, interval in enumerate(intervals, 1):
        if last == len(intervals) or intervals[last].start - interval.end >= _TURN_PAUSE:
            yield intervals[first].start - _TURN_MARGIN, interval.end + _TURN_MARGIN, intervals[first:last]
            first = last


def _words(intervals: list[_Interval], origin: float) -> tuple[Segment, ...]:
    return tuple(
        word for start, end, text in intervals for word in timed_words(text, start - origin, end - origin)
    )


_Span = tuple[int, int, str]
"""A start and an end in ticks, and a label."""


def format_textgrid(timeline: TranscriptTimeline, level: Level | None = None) -> str:
    """Praat's long form, with tiers down to `level` for each speaker, and `notes` if anything is flagged.

    By default there are words, and phones if the results have them. Where there are several speakers, a
    tier's name starts with the speaker's, as in `Ann - words`.
    """
    has_phones = any(segment.parts for each in timeline.transcripts for segment in each.segments)
    levels = LEVELS[: LEVELS.index(level or ("phone" if has_phones else "word")) + 1]
    voices = [each.place.speaker or each.place.channel for each in timeline.transcripts]
    prefixes = [f"{voice} - " for voice in voices] if len(set(voices)) > 1 else [""] * len(voices)
    tiers: dict[str, list[_Span]] = {}
    for prefix, transcript in zip(prefixes, timeline.transcripts, strict=True):
        for name, spans in _spans(transcript, levels):
            tiers.setdefault(prefix + name, []).extend(spans)
    tiers = {name: spans for name, spans in tiers.items() if spans or not name.endswith("notes")}
    # Praat refuses a grid of no length, which an utterance without a result could have.
    last = max((end for spans in tiers.values() for _, end, _ in spans), default=0)
    length = max(ticks(timeline.seconds), last) or ticks(0.01)
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *_limits(0, length, "")]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, spans) in enumerate(tiers.items(), 1):
        intervals = _filled(_spaced_notes(spans, length) if name.endswith("notes") else spans, length)
        lines += [
            f"    item [{number}]:",
            '        class = "IntervalTier"',
            f"        name = {_quoted(name)}",
        ]
        lines += [*_limits(0, length, " " * 8), f"        intervals: size = {len(intervals)}"]
        for place, (start, end, label) in enumerate(intervals, 1):
            lines += [f"        intervals [{place}]:", *_limits(start, end, " " * 12)]
            lines.append(f"            text = {_quoted(label)}")
    return "\n".join(lines) + "\n"


def _spans(transcript: Transcript, levels: tuple[Level, ...]) -> Iterator[tuple[str, list[_Span]]]:
    """The name of each tier, and what the transcript puts on it."""
    words = segments = transcript.segments_in_recording()
    for level in levels:
        if level != "word":
            segments = [part for segment in segments for part in parts_of(segment, transcript, level)]
        shown = (segment for segment in segments if not (segment.silent and level == "word"))
        yield f"{level}s", [(*span_of(segment, transcript), segment.label) for segment in shown]
    notes = [
        (
            *span_of(word, transcript),
            word.flag if word.flag == "untranscribed" else f"{word.flag}: {word.text}",
        )
        for word in words
        if word.flag
    ]
    if transcript.problem and not words:
        place = transcript.place
        notes.append((ticks(place.start), ticks(place.end or place.start), f"problem: {transcript.problem}"))
    yield "notes", notes


def _spaced_notes(notes: list[_Span], length: int) -> list[_Span]:
    """An interval can't be empty, so unspoken words get a moment. Notes at one place share an interval."""
    spaced: list[_Span] = []
    for start, end, text in sorted(notes, key=lambda note: note[0]):
        start = max(min(start, length - _SHORTEST_NOTE), 0)
        end = min(max(end, start + _SHORTEST_NOTE), length)
        if not spaced or end > spaced[-1][1]:
            spaced.append((start, end, text))
            continue
        begun, ended, before = spaced[-1]
        kind, _, word = text.partition(": ")
        spaced[-1] = (
            begun,
            ended,
            f"{before} {word}" if before.startswith(f"{kind}: ") else f"{before}; {text}",
        )
    return spaced


def _filled(spans: list[_Span], length: int) -> list[_Span]:
    """Intervals that cover a tier without gaps or overlaps. Spans of no length are left out."""
    intervals: list[_Span] = []
    reached = 0
    for start, end, label in sorted(spans, key=lambda span: span[0]):
        if end > max(start, reached):
            intervals += [(reached, start, "")] if start > reached else []
            intervals.append((max(start, reached), end, label))
            reached = end
        elif end > start and intervals:  # It lies within the one before, as the words of a sentence do.
            intervals[-1] = *intervals[-1][:2], f"{intervals[-1][2]} {label}"
    return intervals + ([(reached, length, "")] if reached < length else [])


def _limits(start: int, end: int, indent: str) -> list[str]:
    first, last = (f"{time / TICKS_PER_SECOND:.7f}".rstrip("0").rstrip(".") for time in (start, end))
    return [f"{indent}xmin = {first}", f"{indent}xmax = {last}"]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
