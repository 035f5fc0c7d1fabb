"""Pronunciations for a corpus that comes without a dictionary."""

import unicodedata
from collections.abc import Iterable

from wfst_asr.language.g2p.model import letter_lexicon
from wfst_asr.language.lexicon.lexicon import Lexicon


def spelled_lexicon(words: Iterable[str]) -> Lexicon:
    """`letter_lexicon`, with each Hangul syllable taken apart: there are thousands, made of 67 letters."""

    def letters(phone: str) -> str:
        return unicodedata.normalize("NFD", phone) if "\uac00" <= phone <= "\ud7a3" else phone

    entries = letter_lexicon(words).pronunciations()
    return Lexicon(entry._replace(phones=tuple("".join(map(letters, entry.phones)))) for entry in entries)
