"""Finding all that is wrong with a corpus before hours are spent on it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.normalize import fold, is_unspaced, respell, split_characters
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio import duration

SHORTEST_AUDIO = 0.025
"""Seconds: one analysis window."""

SUGGESTED_WORDS = 200
"""Near matches are looked up for this many of the commonest unknown words."""

Kind = Literal["missing audio", "unreadable audio", "empty audio", "no transcript", "transcript too long"]


class Problem(NamedTuple):
    """What is wrong with one utterance."""

    utterance: str
    kind: Kind
    detail: str


class UnknownWord(NamedTuple):
    """A word without a pronunciation, and the first utterance that has it."""

    word: str
    occurrences: int
    utterance: str
    near: tuple[str, ...]


@dataclass(frozen=True)
class Validation:
    """A corpus's size and faults. Unknown words come commonest first."""

    utterances: int
    speakers: int
    seconds: float
    words: int
    problems: tuple[Problem, ...]
    unknown_words: tuple[UnknownWord, ...]

    @property
    def ok(self) -> bool:
        return not self.problems and not self.unknown_words

    def figures(self) -> dict[str, Any]:
        """Everything, as plain values for JSON."""
        lists = {
            name: [row._asdict() for row in getattr(self, name)] for name in ("problems", "unknown_words")
        }
        return vars(self) | lists

    def faults(self) -> list[str]:
        """A line for each problem and each unknown word."""
        return [": ".join(problem) for problem in self.problems] + [
            f"unknown word {word}: {count} x, first in {utterance}" + f"; near {', '.join(near)}" * bool(near)
            for word, count, utterance, near in self.unknown_words
        ]


def validate(
    utterances: Sequence[Utterance],
    phone_counts: Mapping[str, int] | None = None,
    *,
    phone_seconds: float = 0.03,
) -> Validation:
    """Check each utterance's audio, by its header, and its transcript.

    `phone_counts` gives the fewest phones of each known word; transcripts are first respelled to
    match it, as in training. A transcript is too long if its phones, at `phone_seconds` each (three
    states of 10 ms), outlast the audio. A word that isn't known counts as one phone.
    """
    known = phone_counts or {}
    utterances = respell(utterances, known)
    if is_unspaced([word for word in u.words or () if word not in known] for u in utterances):
        utterances = [replace(u, words=u.words and _cut(u.words, known)) for u in utterances]
    problems = []
    total = 0.0
    for utterance in utterances:
        name, path = utterance.name, utterance.path
        if utterance.words is None:
            problems.append(Problem(name, "no transcript", str(path)))
        if not utterance.file.exists():
            problems.append(Problem(name, "missing audio", str(path)))
            continue
        try:
            seconds = duration(path, *utterance.times()) if utterance.file.stat().st_size else 0.0
        except (WfstAsrError, OSError) as error:
            problems.append(Problem(name, "unreadable audio", str(error)))
            continue
        total += seconds
        phones = sum(known.get(word, 1) for word in utterance.words or ())
        if seconds < SHORTEST_AUDIO:
            problems.append(Problem(name, "empty audio", f"{path} gives {seconds:.3f} s"))
        elif phones * phone_seconds > seconds + 1e-9:
            detail = (
                f"its words need at least {phones * phone_seconds:.2f} s, but the audio lasts {seconds:.2f} s"
            )
            problems.append(Problem(name, "transcript too long", detail))
    return Validation(
        len(utterances),
        len({utterance.speaker for utterance in utterances}),
        total,
        sum(len(utterance.words or ()) for utterance in utterances),
        tuple(problems),
        () if phone_counts is None else _unknown_words(utterances, phone_counts),
    )


def _cut(words: Sequence[str], known: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(part for word in words for part in ([word] if word in known else split_characters([word])))


def _unknown_words(utterances: Sequence[Utterance], known: Mapping[str, int]) -> tuple[UnknownWord, ...]:
    uses = [(word, u.name) for u in utterances for word in u.words or () if word not in known]
    first = dict(reversed(uses))
    spellings = {fold(word): word for word in known}
    choices = list(spellings)

    def near(word: str) -> tuple[str, ...]:
        edits = 1 if len(word) < 6 else 2
        matches = process.extract(fold(word), choices, scorer=OSA.distance, score_cutoff=edits, limit=3)
        return tuple(spellings[match[0]] for match in matches)

    return tuple(
        UnknownWord(word, count, first[word], near(word) if rank < SUGGESTED_WORDS else ())
        for rank, (word, count) in enumerate(Counter(word for word, _ in uses).most_common())
    )
