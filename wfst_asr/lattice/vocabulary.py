"""Which words are silent, and the renaming of words."""

from functools import lru_cache

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.text.htk_strings import split_fields

NULL = "!NULL"
SENTENCE_BOUNDARIES = frozenset(
    {"<S>", "</S>", "!ENTER", "!EXIT", "!SENT_START", "!SENT_END", "SENT-START", "SENT-END"}
)
_SILENT = SENTENCE_BOUNDARIES | {NULL, "<EPS>", "<SIL>", "!SIL"}


@lru_cache(maxsize=1 << 17)
def is_silent(word: str) -> bool:
    """Whether a word is a pause or a sentence boundary by its name alone, in either letter case."""
    return word.upper() in _SILENT


def read_word_map(path: files.StrPath) -> dict[str, str]:
    """A table for `map_words` from lines of `old new`. A word alone maps to nothing."""
    mapping: dict[str, str] = {}
    for line, text in files.read_lines(path):
        old, *new = split_fields(text, path, line)
        if len(new) > 1 or mapping.setdefault(old, "".join(new)) != "".join(new):
            raise InputError(f"{old} must map to one word, or to none", path, line)
    return mapping
