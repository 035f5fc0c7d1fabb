"""Word error rates, with their kinds of error, speakers, alignments and confusions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.normalize import fold, normalize as normalize_text
from wfst_asr.corpus.scoring import edit_distance

MAX_WORDS = 100_000
"""The most words that one utterance may have: about ten hours of speech."""


class Pair(NamedTuple):
    """One column of an alignment."""

    kind: str
    """`C` (correct), `S` (substitution), `D` (deletion) or `I` (insertion)."""
    reference: str | None
    hypothesis: str | None


@dataclass(frozen=True)
class Counts:
    """The errors of one or more utterances."""

    correct: int
    substitutions: int
    deletions: int
    insertions: int

    @property
    def words(self) -> int:
        """The number of reference words."""
        return self.correct + self.substitutions + self.deletions

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def wer(self) -> float:
        """100 x errors / words. Without reference words, the divisor is 1."""
        return 100 * self.errors / max(self.words, 1)

    def figures(self) -> dict[str, Any]:
        """The rate and the counts, by name."""
        names = ("wer", "errors", "words", "correct", "substitutions", "deletions", "insertions")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class UtteranceScore(Counts):
    """One utterance's errors. The words are those compared: normalised, but in their own letter case."""

    speaker: str
    reference: tuple[str, ...]
    hypothesis: tuple[str, ...]
    operations: bytes

    @property
    def alignment(self) -> list[Pair]:
        reference, hypothesis = iter(self.reference), iter(self.hypothesis)
        return [
            Pair(kind, None if kind == "I" else next(reference), None if kind == "D" else next(hypothesis))
            for kind in ("CSDI"[operation] for operation in self.operations)
        ]


@dataclass(frozen=True)
class Score(Counts):
    """The errors of a test set."""

    utterances: Mapping[str, UtteranceScore]
    missing: tuple[str, ...]
    """References without a hypothesis; their words count as deleted."""
    unscored: tuple[str, ...]
    """Hypotheses without a reference; they are left out."""

    @property
    def wrong_utterances(self) -> int:
        return sum(utterance.errors > 0 for utterance in self.utterances.values())

    @property
    def by_speaker(self) -> dict[str, Counts]:
        groups: dict[str, list[UtteranceScore]] = {}
        for utterance in self.utterances.values():
            groups.setdefault(utterance.speaker, []).append(utterance)
        return {speaker: Counts(*_totals(groups[speaker])) for speaker in sorted(groups)}

    def confusions(self, limit: int | None = None) -> list[tuple[Pair, int]]:
        """The commonest errors of all three kinds, with their counts."""
        pairs = (pair for utterance in self.utterances.values() for pair in utterance.alignment)
        return Counter(pair for pair in pairs if pair.kind != "C").most_common(limit)


def _totals(counts: Iterable[Counts]) -> tuple[int, int, int, int]:
    rows = [(0, 0, 0, 0), *((c.correct, c.substitutions, c.deletions, c.insertions) for c in counts)]
    correct, substitutions, deletions, insertions = map(sum, zip(*rows, strict=True))
    return correct, substitutions, deletions, insertions


def score(
    references: Mapping[str, Sequence[str]],
    hypotheses: Mapping[str, Sequence[str]],
    *,
    equivalent: Iterable[Sequence[str]] = (),
    ignore: Iterable[str] = (),
    costs: Literal["sclite", "htk"] = "sclite",
    speakers: Mapping[str, str] | None = None,
    case_sensitive: bool = False,
    normalize: bool = True,
) -> Score:
    """Align each utterance's hypothesis with its reference, and count the errors.

    Each group in `equivalent`, such as `("O", "OH")`, counts as one word, and words in `ignore` are
    dropped from both sides. `costs` picks sclite's alignment (substitution 4, insertion and deletion
    3) or HResults' (10 and 7). `speakers` maps names to speakers. With `normalize`, both sides go
    through the text normaliser, so that punctuation is no error.
    """
    if costs not in edit_distance.COSTS:
        raise WfstAsrError(f"the costs must be sclite or htk, not {costs!r}")
    numbering = _Numbering(equivalent, ignore, case_sensitive, normalize)
    utterances = {}
    for name, words in references.items():
        reference, reference_numbers = numbering.encode(words)
        hypothesis, hypothesis_numbers = numbering.encode(hypotheses.get(name, ()))
        if max(len(reference), len(hypothesis)) > MAX_WORDS:
            raise WfstAsrError(f"{name} has more than {MAX_WORDS} words; score it in parts")
        operations = edit_distance.align(
            reference_numbers, hypothesis_numbers, edit_distance.COSTS[costs]
        ).tobytes()
        correct, substitutions, deletions, insertions = map(operations.count, range(4))
        speaker = (speakers or {}).get(name, name)
        utterances[name] = UtteranceScore(
            correct, substitutions, deletions, insertions, speaker, reference, hypothesis, operations
        )
    missing = tuple(name for name in references if name not in hypotheses)
    unscored = tuple(name for name in hypotheses if name not in references)
    return Score(*_totals(utterances.values()), utterances, missing, unscored)


@lru_cache(maxsize=1 << 16)
def _normalized(token: str) -> list[str]:
    return normalize_text(token)


class _Numbering:
    """Gives words that count as the same one number."""

    def __init__(
        self,
        equivalent: Iterable[Sequence[str]],
        ignore: Iterable[str],
        case_sensitive: bool,
        normalize: bool,
    ) -> None:
        self._key = str if case_sensitive else fold
        self._split = _normalized if normalize else str.split
        self._numbers: dict[str, int] = {}
        self._tokens: dict[str, list[tuple[str, int]]] = {}
        for group in equivalent:
            if isinstance(group, str) or any(len(self._split(word)) != 1 for word in group):
                raise WfstAsrError(f"equivalent words come in groups of single words, unlike {group!r}")
            merged = [self._number(self._split(word)[0]) for word in group]
            self._numbers = {key: merged[0] if n in merged else n for key, n in self._numbers.items()}
        self._ignored = {self._number(word) for token in ignore for word in self._split(token)}

    def _number(self, word: str) -> int:
        return self._numbers.setdefault(self._key(word), len(self._numbers))

    def encode(self, tokens: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
        """The words to compare, and their numbers."""
        pairs = []
        for token in tokens.split() if isinstance(tokens, str) else tokens:
            if token not in self._tokens:
                numbered = ((word, self._number(word)) for word in self._split(token))
                self._tokens[token] = [pair for pair in numbered if pair[1] not in self._ignored]
            pairs += self._tokens[token]
        words, numbers = zip(*pairs, strict=True) if pairs else ((), ())
        return words, np.array(numbers, np.int32)
