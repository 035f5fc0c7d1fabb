"""Which words are silent, and the renaming of words."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.text.htk_strings import split_fields
from wfst_asr.language.lexicon.lexicon import Lexicon

if TYPE_CHECKING:
    from wfst_asr.lattice.lattice import Lattice

NULL = "!NULL"
SENTENCE_MARKS = frozenset(
    {"<S>", "</S>", "!ENTER", "!EXIT", "!SENT_START", "!SENT_END", "SENT-START", "SENT-END"}
)
_SILENT = SENTENCE_MARKS | {NULL, "<EPS>", "<SIL>", "!SIL"}


@lru_cache(maxsize=1 << 17)
def is_silent(word: str) -> bool:
    """Whether a word is a pause or a sentence mark by its name alone, in either letter case."""
    return word.upper() in _SILENT


def map_words(lattice: Lattice, mapping: Mapping[str, str] | Callable[[str], str]) -> Lattice:
    """Rename words by a table, or the spoken ones by a function. An empty name gives `!NULL`."""
    if callable(mapping):
        mapping = {
            word: mapping(word) for word, text in zip(lattice.words, lattice.text, strict=True) if text
        }
    return lattice.replace(words=[NULL, *(mapping.get(word, word) or NULL for word in lattice.words[1:])])


def with_outputs(lattice: Lattice, lexicon: Lexicon) -> Lattice:
    """Take each word's output symbol from its first pronunciation in a lexicon."""
    shown = {word: lexicon[word][0].output for word in lattice.words if word in lexicon}
    outputs = {word: output for word, output in shown.items() if output is not None}
    return lattice.replace(outputs={**lattice.outputs, **outputs})


def read_word_map(path: files.StrPath) -> dict[str, str]:
    """A table for `map_words` from lines of `old new`. A word alone maps to nothing."""
    mapping: dict[str, str] = {}
    for line, text in files.read_lines(path):
        old, *new = split_fields(text, path, line)
        if len(new) > 1 or mapping.setdefault(old, "".join(new)) != "".join(new):
            raise InputError(f"{old} must map to one word, or to none", path, line)
    return mapping
