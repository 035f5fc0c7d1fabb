"""Word error rates, with their kinds of error, speakers, alignments and confusions."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.normalize import (
    UNSPACED,
    case_folder,
    characters_of,
    fold,
    is_unspaced,
    nfc,
    normalize as normalize_text,
    split_characters,
)
from wfst_asr.corpus.scoring import edit_distance
from wfst_asr.corpus.transcripts.nist import choices_of

MAX_WORDS = 100_000
"""The most words that one utterance may have: about ten hours of speech."""

_MAX_CHOICE_CELLS = 1 << 27
_CLITIC = re.compile(r"^['’]\w|\w['’]$")
_PROCLITIC = re.compile(r"(?i)\w+'(?!s$)(?=\w)")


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
    unit: Literal["word", "character"] = "word"
    """What was counted. For characters, `wer` is the character error rate and `words` their number."""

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
    characters: bool | None = None,
    strip_contexts: bool = False,
) -> Score:
    """Align each utterance's hypothesis with its reference, and count the errors.

    Each group in `equivalent`, such as `("O", "OH")`, counts as one word, and words in `ignore` are
    dropped from both sides. `costs` picks sclite's alignment (substitution 4, insertion and deletion
    3) or HResults' (10 and 7). `speakers` maps names to speakers. With `normalize`, both sides go
    through the text normaliser, so that punctuation is no error.

    With `characters`, every character is scored on its own. By default that is done only for scripts without
    spaces, if the text hasn't been cut into words. `strip_contexts` scores the triphone `a-b+c` as `b`.
    """
    if costs not in edit_distance.COSTS:
        raise WfstAsrError(f"the costs must be sclite or htk, not {costs!r}")
    said, heard = ({n: _tokens(text) for n, text in side.items()} for side in (references, hypotheses))
    tokens = set(chain.from_iterable(chain(said.values(), heard.values())))
    is_cut = characters is None and _need_cutting(tokens, said, heard)
    steps: list[Callable[[str], Sequence[str]]] = [_base_phone] * strip_contexts
    steps.append(normalize_text if normalize else lambda token: nfc(token).split())
    steps += [characters_of] if characters else [lambda word: split_characters([word])] * is_cut
    numbering = _Numbering(steps, str if case_sensitive else case_folder(tokens), equivalent, ignore)
    groups = {token: choices for token in tokens if (choices := choices_of(token))}
    clitics = {token for token in tokens if normalize and _CLITIC.search(token)}
    utterances = {}
    for name, text in said.items():
        hypothesis = numbering.words(heard.get(name, ()))
        if groups and not groups.keys().isdisjoint(text):
            text = _best_reading(text, groups, hypothesis, numbering, edit_distance.COSTS[costs])
        reference = numbering.words(text)
        if clitics and not clitics.isdisjoint(chain(text, heard.get(name, ()))):
            hypothesis = _with_clitics_as_in(reference, hypothesis)
        if max(len(reference), len(hypothesis)) > MAX_WORDS:
            raise WfstAsrError(f"{name} has more than {MAX_WORDS} words; score it in parts")
        numbers = numbering.numbers(reference), numbering.numbers(hypothesis)
        operations = edit_distance.align(*numbers, edit_distance.COSTS[costs]).tobytes()
        correct, substitutions, deletions, insertions = map(operations.count, range(4))
        speaker = (speakers or {}).get(name, name)
        utterances[name] = UtteranceScore(
            correct, substitutions, deletions, insertions, speaker, reference, hypothesis, operations
        )
    missing = tuple(name for name in references if name not in hypotheses)
    unscored = tuple(name for name in hypotheses if name not in references)
    unit: Literal["word", "character"] = "character" if characters or is_cut else "word"
    return Score(*_totals(utterances.values()), utterances, missing, unscored, unit)


def _tokens(text: Sequence[str]) -> Sequence[str]:
    return text.split() if isinstance(text, str) else text


def _base_phone(label: str) -> list[str]:
    return [label.split("-", 1)[-1].rsplit("+", 1)[0]]


def _need_cutting(tokens: set[str], *sides: Mapping[str, Sequence[str]]) -> bool:
    """Whether one side is in a script without spaces, and is either uncut or in single characters."""
    lengths = {token: len(split_characters([token])) for token in tokens if UNSPACED.search(token)}
    for side in sides if lengths else ():
        own = [lengths.get(token, 0) for text in side.values() for token in text]
        if is_unspaced(side.values()) or (max(own, default=0) == 1 and 2 * sum(own) > len(own)):
            return True
    return False


class _Numbering:
    """Turns tokens into the words that are compared, and gives those that count as the same one number."""

    def __init__(
        self,
        steps: Sequence[Callable[[str], Sequence[str]]],
        key: Callable[[str], str],
        equivalent: Iterable[Sequence[str]],
        ignore: Iterable[str],
    ) -> None:
        self._steps, self._key = steps, key
        self._numbers: dict[str, int] = {}
        for group in equivalent:
            if isinstance(group, str) or any(len(self._split(word)) != 1 for word in group):
                raise WfstAsrError(f"equivalent words come in groups of single words, unlike {group!r}")
            merged = [self._number(self._split(word)[0]) for word in group]
            self._numbers = {key: merged[0] if n in merged else n for key, n in self._numbers.items()}
        # A word is ignored as a whole, before it could be cut into characters.
        whole = [step for step in steps if step is not characters_of]
        ignored = {self._number(word) for token in ignore for word in self._split(token, whole)}

        def kept(token: str) -> list[str]:
            words = (word for word in self._split(token, whole) if self._number(word) not in ignored)
            return [part for word in words for part in self._split(word, steps[len(whole) :])]

        self._kept, self._cached_number = cache(kept), cache(self._number)

    def _split(self, token: str, steps: Sequence[Callable[[str], Sequence[str]]] | None = None) -> list[str]:
        words = [token]
        for step in self._steps if steps is None else steps:
            words = [part for word in words for part in step(word)]
        return words

    def _number(self, word: str) -> int:
        return self._numbers.setdefault(self._key(word), len(self._numbers))

    def words(self, tokens: Iterable[str]) -> tuple[str, ...]:
        return tuple(chain.from_iterable(map(self._kept, tokens)))

    def numbers(self, words: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self._cached_number, words), np.int32, len(words))


def _best_reading(
    tokens: Sequence[str],
    groups: Mapping[str, list[list[str]]],
    hypothesis: Sequence[str],
    numbering: _Numbering,
    costs: edit_distance.Costs,
) -> list[str]:
    """A reference's tokens, with the alternative of each group that fits the hypothesis best."""
    parts: list[list[list[str]]] = []
    for is_group, run in groupby(tokens, groups.__contains__):
        own = list(run)
        parts += [groups[token] for token in own] if is_group else [[own]]
    if len(parts) * len(hypothesis) > _MAX_CHOICE_CELLS:
        raise WfstAsrError("an utterance has too many alternatives for its length; score it in parts")
    numbered = [[numbering.numbers(numbering.words(choice)) for choice in part] for part in parts]
    choices = edit_distance.best_choices(numbered, numbering.numbers(hypothesis), costs)
    return [token for part, choice in zip(parts, choices, strict=True) for token in part[choice]]


def _with_clitics_as_in(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[str, ...]:
    """The hypothesis with `l' homme` joined, or `l'homme` parted, as the reference writes `l'`."""
    written = set(map(fold, reference))
    joined = {match[0] for word in written if (match := _PROCLITIC.match(word))} - written
    words: list[str] = []
    for word in hypothesis:
        match = _PROCLITIC.match(word)
        if words and (fold(words[-1]) in joined or (word[0] == "'" and fold(words[-1] + word) in written)):
            words[-1] += word
        elif match and fold(match[0]) in written and fold(word) not in written:
            words += [match[0], word[match.end() :]]
        else:
            words.append(word)
    return tuple(words)
