"""Words, phones and speakers for a corpus that comes with nothing but names and text."""

import re
import unicodedata
from collections.abc import Iterable

from wfst_asr.corpus.normalize import normalize
from wfst_asr.language.g2p.model import letter_lexicon
from wfst_asr.language.lexicon.lexicon import Lexicon

UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
"""A character of Thai, Lao, Tibetan, Burmese, Khmer, Japanese or Chinese."""


def split_characters(tokens: Iterable[str]) -> tuple[str, ...]:
    """Each character of a script without spaces as a word, with its combining marks. Other words stay."""
    words: list[str] = []
    for token in tokens:
        if not UNSPACED.search(token):
            words.append(token)
            continue
        spaced = ""
        for character in unicodedata.normalize("NFC", token):
            if unicodedata.category(character)[0] == "M" and spaced.endswith(" "):
                spaced = f"{spaced[:-1]}{character} "
            else:
                spaced += f" {character} " if UNSPACED.match(character) else character
        words += normalize(spaced)
    return tuple(words)


def spelled_lexicon(words: Iterable[str]) -> Lexicon:
    """`letter_lexicon`, with each Hangul syllable taken apart: there are thousands, made of 67 letters."""

    def letters(phone: str) -> str:
        return unicodedata.normalize("NFD", phone) if "\uac00" <= phone <= "\ud7a3" else phone

    entries = letter_lexicon(words).pronunciations()
    return Lexicon(entry._replace(phones=tuple("".join(map(letters, entry.phones)))) for entry in entries)


def name_prefix(name: str) -> str:
    """An utterance's name up to its first `-` or `_`, which is often its speaker."""
    return re.split("[-_]", name)[0] or name
