"""Words and their pronunciations."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from wfst_asr.base.storage import Tree


def is_markup(word: str) -> bool:
    """Whether a word stands for something that isn't spelled out: `<s>`, `[noise]`, `!SIL`, `$NAME`."""
    return word[:1] + word[-1:] in ("<>", "[]", "{}", "++") or (word[:1] in "!$" and word[1:2].isalpha())


class Pronunciation(NamedTuple):
    """One way to say a word."""

    word: str
    phones: tuple[str, ...]
    probability: float = 1.0
    output: str | None = None
    """What results show instead of the word, as HTK's `[symbol]`; an empty string shows nothing."""
    pause_probability: float | None = None
    """The chance that a pause follows. If None, pausing and going on both cost nothing."""


class Lexicon(Mapping[str, tuple[Pronunciation, ...]]):
    """A mapping from each word to its pronunciations; variant 1 is the first."""

    def __init__(self, pronunciations: Iterable[Pronunciation] = ()) -> None:
        self._entries: dict[str, tuple[Pronunciation, ...]] = {}
        for pronunciation in pronunciations:
            known = self._entries.get(pronunciation.word, ())
            if not known or all(other.phones != pronunciation.phones for other in known):
                self._entries[pronunciation.word] = (*known, pronunciation)

    @classmethod
    def of_whole_words(cls, words: Iterable[str]) -> Lexicon:
        """The lexicon in which each word is its own phone."""
        return cls(Pronunciation(word, (word,)) for word in words)

    def __getitem__(self, word: str) -> tuple[Pronunciation, ...]:
        return self._entries[word]

    def __contains__(self, word: object) -> bool:
        return word in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __or__(self, other: Lexicon) -> Lexicon:
        """The pronunciations of both."""
        return Lexicon([*self.pronunciations(), *other.pronunciations()])

    def pronunciations(self) -> Iterator[Pronunciation]:
        """Every pronunciation of every word."""
        return (pronunciation for variants in self._entries.values() for pronunciation in variants)

    @property
    def phones(self) -> tuple[str, ...]:
        """The phones in use, sorted."""
        return tuple(sorted({phone for entry in self.pronunciations() for phone in entry.phones}))

    def subset(self, words: Iterable[str]) -> Lexicon:
        """The entries of those of the words that have any."""
        part = Lexicon()
        part._entries = {word: self._entries[word] for word in words if word in self._entries}
        return part

    def to_tree(self) -> Tree:
        rows = [(word, " ".join(phones), *rest) for word, phones, *rest in self.pronunciations()]
        return {"pronunciations": rows}

    @classmethod
    def from_tree(cls, tree: Tree) -> Lexicon:
        rows = tree["pronunciations"]
        return cls(Pronunciation(word, tuple(phones.split(" ")), *rest) for word, phones, *rest in rows)
