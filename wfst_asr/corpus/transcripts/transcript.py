"""What was said in an utterance: words, and where known their times, scores and parts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from wfst_asr.base.units import TICKS_PER_SECOND

Flag = Literal["doubtful", "unspoken", "untranscribed"]

UNTRANSCRIBED, UNSPOKEN = "<untranscribed>", "<unspoken:{}>"
"""The labels of the silent segments that stand for speech without words, and for a word that wasn't said."""


def ticks(seconds: float) -> int:
    return round(seconds * TICKS_PER_SECOND)


@dataclass(frozen=True)
class Segment:
    """A word, a phone within a word, or a state within a phone.

    Times are in ticks of 100 ns from the start of the utterance, and scores are natural logs.
    """

    label: str
    start: int | None = None
    end: int | None = None
    score: float | None = None
    """The scaled total of the three scores below, with the word penalty."""
    acoustic: float | None = None
    lm: float | None = None
    pronunciation: float | None = None
    variant: int | None = None
    """Which of the word's pronunciations, counted from 1."""
    confidence: float | None = None
    silent: bool = False
    """A pause, a sentence mark or a word with an empty output symbol: it is not part of the text."""
    model: str | None = None
    """For a phone, the name of the HMM that stood for it in its context."""
    parts: tuple[Segment, ...] = ()
    flag: Flag | None = None
    """Where an alignment and its transcript disagree. Unspoken and untranscribed segments are also silent."""

    def shifted(self, ticks: int) -> Segment:
        """The segment and its parts, so much later."""
        if not ticks or self.start is None or self.end is None:
            return self
        parts = tuple(part.shifted(ticks) for part in self.parts)
        return replace(self, start=self.start + ticks, end=self.end + ticks, parts=parts)

    @property
    def text(self) -> str:
        """The label, or for an unspoken word, that word."""
        before, after = UNSPOKEN.split("{}")
        return self.label.removeprefix(before).removesuffix(after) if self.flag == "unspoken" else self.label


@dataclass(frozen=True)
class Turn:
    """Where an utterance lies in its recording. Times are in seconds, and no `end` means the recording's."""

    recording: str
    channel: str = "1"
    """As CTM and STM files write it."""
    speaker: str | None = None
    start: float = 0.0
    end: float | None = None
    file: Path | None = field(default=None, compare=False)
    """The file that says so, such as Kaldi's `segments`, a TextGrid or subtitles."""

    @property
    def name(self) -> str:
        """The utterance's name where a format has none: the recording, the speaker and centiseconds."""
        times = (f"{round(100 * time):07d}" for time in (self.start, self.end or 0))
        parts = [self.channel if self.channel != "1" else "", "_".join((self.speaker or "").split()), *times]
        return "-".join([self.recording, *filter(None, parts)])


@dataclass(frozen=True)
class Transcript:
    """A reference, a hypothesis or an alignment of one utterance."""

    name: str
    segments: tuple[Segment, ...] = ()
    problem: str | None = None
    """Why the result is empty or partial; None if all went well."""
    rejected: bool = False
    """The speech was judged to be outside the grammar."""
    tags: tuple[str, ...] = ()
    slots: Mapping[str, str] = field(default_factory=dict)
    turn: Turn | None = None
    """None if the utterance is a whole recording, or its place isn't known."""
    written: tuple[str, ...] = ()
    """For an alignment, the tokens as the user wrote them. Subtitles show their case and punctuation."""

    @property
    def words(self) -> tuple[str, ...]:
        """The text, without pauses and sentence marks."""
        return tuple([segment.label for segment in self.segments if not segment.silent])

    @property
    def score(self) -> float:
        """The sum of the segments' scores."""
        return sum(segment.score or 0.0 for segment in self.segments)

    @property
    def place(self) -> Turn:
        """The `turn`, or else the whole of a recording that has the utterance's name."""
        return self.turn or Turn(self.name)

    def segments_in_recording(self) -> list[Segment]:
        """The segments, with times from the start of the recording."""
        offset = ticks(self.turn.start) if self.turn else 0
        return [segment.shifted(offset) for segment in self.segments]


class TranscriptTimeline(NamedTuple):
    """All that was said in one recording, as a TextGrid or subtitles show it."""

    transcripts: list[Transcript]
    """In order of time."""
    seconds: float = 0.0
    """The length of the audio, or 0 if that isn't known."""


def by_recording(transcripts: Iterable[Transcript]) -> dict[str, list[Transcript]]:
    """The transcripts of each recording, in order of time."""
    groups: dict[str, list[Transcript]] = {}
    for transcript in transcripts:
        groups.setdefault(transcript.place.recording, []).append(transcript)
    return {name: sorted(group, key=lambda each: each.place.start) for name, group in groups.items()}


def joined(name: str, transcripts: list[Transcript]) -> Transcript:
    """One transcript of consecutive turns, with times from the start of their recording."""
    return Transcript(
        name,
        tuple(segment for each in transcripts for segment in each.segments_in_recording()),
        "; ".join(f"{each.name}: {each.problem}" for each in transcripts if each.problem) or None,
        all(each.rejected for each in transcripts),
        tuple(tag for each in transcripts for tag in each.tags),
        {slot: value for each in transcripts for slot, value in each.slots.items()},
        Turn(transcripts[0].place.recording, transcripts[0].place.channel),
    )


def join_channels(transcripts: Iterable[Transcript]) -> list[Transcript]:
    """One transcript for each recording, or one named `recording-channel` for each of its channels."""
    wholes = []
    for name, group in by_recording(transcripts).items():
        channels = dict.fromkeys(each.place.channel for each in group)
        for channel in channels:
            own = [each for each in group if each.place.channel == channel]
            wholes.append(joined(f"{name}-{channel}" if len(channels) > 1 else name, own))
    return wholes
