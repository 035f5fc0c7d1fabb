"""Finding words without pronunciations and phones without models, before a graph is compiled."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.normalize import fold
from wfst_asr.language.lexicon.lexicon import Lexicon

_SHOWN = 20
_APOSTROPHES = str.maketrans("’‘ʼ`´‐‑–", "'''''---")


class Gap(NamedTuple):
    """A word or phone that is missing."""

    name: str
    uses: int
    """How often the word was given, or how many pronunciations have the phone."""
    near: tuple[str, ...]
    """Known names that differ only in letter case, accents, apostrophes or stress digits."""
    example: str = ""
    """For a phone, a word that has it."""


@dataclass(frozen=True)
class Coverage:
    """What is missing, most used first. It is true if anything is, and its `str` is for the user."""

    word_count: int
    missing_words: tuple[Gap, ...]
    missing_phones: tuple[Gap, ...]
    unusable_words: tuple[str, ...]
    """Words of which every pronunciation has a missing phone."""

    def __bool__(self) -> bool:
        return bool(self.missing_words or self.missing_phones)

    def require_complete(self) -> None:
        """Raise `WfstAsrError` with the message, unless all is covered."""
        if self:
            raise WfstAsrError(str(self))

    def __str__(self) -> str:
        lines = []
        if self.missing_words:
            lines.append(f"words without a pronunciation ({len(self.missing_words)} of {self.word_count}):")
            lines += _listing(self.missing_words, _describe_word)
        if self.missing_phones:
            lost = f"; words left without a pronunciation: {len(self.unusable_words)}"
            lines.append(f"phones without a model ({len(self.missing_phones)}{lost}):")
            lines += _listing(self.missing_phones, _describe_phone)
        return "\n".join(lines) or f"all {self.word_count} words are covered"


def check_coverage(
    words: Iterable[str] | Mapping[str, int],
    lexicon: Lexicon,
    phones: Iterable[str] | None = None,
    *,
    similar: Collection[str] = (),
) -> Coverage:
    """Check words (repeated, or with counts) against a lexicon, and their phones against a model's.

    Near matches of a missing word are sought among `similar`, by default the lexicon's words.
    """
    counts = Counter(words)
    entries = {word: lexicon.get(word, ()) for word in counts}
    missing = Counter({word: counts[word] for word, variants in entries.items() if not variants})
    absent, examples, unusable = Counter[str](), dict[str, str](), []
    known = set(() if phones is None else phones)
    for word, variants in entries.items() if phones is not None else ():
        faulty = [variant for variant in variants if not known.issuperset(variant.phones)]
        for variant in faulty:
            for phone in sorted(set(variant.phones) - known):
                absent[phone] += 1
                examples.setdefault(phone, word)
        if faulty and len(faulty) == len(variants):
            unusable.append(word)
    word_gaps = _gaps(missing, similar or lexicon, _plain_word, {})
    return Coverage(len(counts), word_gaps, _gaps(absent, known, _plain_phone, examples), tuple(unusable))


def _gaps(
    missing: Counter[str], known: Collection[str], plain: Callable[[str], str], examples: Mapping[str, str]
) -> tuple[Gap, ...]:
    alike = defaultdict(list)
    for name in known if missing else ():
        alike[plain(name)].append(name)
    return tuple(
        Gap(name, uses, tuple(sorted(alike[plain(name)])), examples.get(name, ""))
        for name, uses in missing.most_common()
    )


def _plain_word(word: str) -> str:
    if not word.isascii():
        letters = unicodedata.normalize("NFKD", word.translate(_APOSTROPHES))
        word = "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    return fold(word).strip('.,;:!?"“”') or word


def _plain_phone(phone: str) -> str:
    return phone.casefold().rstrip("012").strip("ˈˌ") or phone


def _listing(gaps: tuple[Gap, ...], describe: Callable[[Gap], str]) -> list[str]:
    rest = [f"  and {len(gaps) - _SHOWN} more"] if len(gaps) > _SHOWN else []
    return [f"  {describe(gap)}" for gap in gaps[:_SHOWN]] + rest


def _describe_word(gap: Gap) -> str:
    text = f"{gap.name} ({gap.uses} times)" if gap.uses > 1 else gap.name
    if gap.name.startswith("$") and gap.name[1:2].isalpha():
        return f"{text}: an undefined rule or an empty slot; define it, or give --slot {gap.name[1:]}=FILE"
    return f"{text}: the dictionary has {', '.join(gap.near)}" if gap.near else text


def _describe_phone(gap: Gap) -> str:
    text = f"{gap.name} (in {gap.example}" + (f" and {gap.uses - 1} more)" if gap.uses > 1 else ")")
    return f"{text}: the model has {', '.join(gap.near)}" if gap.near else text
