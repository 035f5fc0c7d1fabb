"""What was said in an utterance: words, and where known their times, scores and parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field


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
    parts: tuple["Segment", ...] = ()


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

    @property
    def words(self) -> tuple[str, ...]:
        """The text, without pauses and sentence marks."""
        return tuple(segment.label for segment in self.segments if not segment.silent)

    @property
    def score(self) -> float:
        """The sum of the segments' scores."""
        return sum(segment.score or 0.0 for segment in self.segments)
