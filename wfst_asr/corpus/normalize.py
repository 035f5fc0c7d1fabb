"""The text normaliser that LM training, transcripts and scoring share."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Literal

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.utterance import Utterance

Case = Literal["keep", "upper", "lower"]

_CHARACTERS = str.maketrans(
    dict.fromkeys("\u2019\u02bc\uff07", "'")
    | dict.fromkeys("\u2010\u2011", "-")
    | dict.fromkeys("\u00ad\u200e\u200f\u2060\ufeff")  # Soft hyphens and invisible marks.
)
_BREAK = re.compile(r"[\s\u200b\u2012-\u2015\u2026、。，；：！？]+|-{2,}|\.{3,}")
_MARKUP = re.compile(
    r"""["'“‘(]*(<[^<>]+>|\[[^\[\]]+\]|\{[^{}]+\}|\+\+[^+]+\+\+|\$[^\W\d]\w*|![A-Z_]+)["'”).,;:!?]*"""
)
_SPOKEN = "#%&@"
"""Unicode calls these punctuation, but they are read aloud."""


def normalize(text: str, *, case: Case = "keep") -> list[str]:
    """The words of a text in any script.

    The text is put in Unicode NFC, curly apostrophes become straight, dashes and ellipses part
    words, and punctuation is taken from the edges of words. An apostrophe at one edge stays (`'EM`,
    `DOGS'`) unless other punctuation shows it to be a quotation mark. Markup such as `<unk>`,
    `[noise]` and `$CLASS` stays as it is, in its own letter case. Numbers are not spelled out.
    Each token between spaces is treated on its own, so results can be cached by token.
    """
    if case not in ("keep", "upper", "lower"):
        raise WfstAsrError(f"the letter case must be keep, upper or lower, not {case!r}")
    words = []
    for token in _BREAK.split(unicodedata.normalize("NFC", text.translate(_CHARACTERS))):
        if not token.isalnum():
            if markup := _MARKUP.fullmatch(token):
                words.append(markup[1])
                continue
            token = _bare(token)
        if case != "keep":
            token = unicodedata.normalize("NFC", token.upper() if case == "upper" else token.lower())
        if token:
            words.append(token)
    return words


def _bare(token: str) -> str:
    """The token without the punctuation at its edges."""
    letters = [index for index, character in enumerate(token) if not _is_edge(character)]
    if not letters:
        return ""
    start, end = letters[0], letters[-1] + 1
    opens, closes = token[start - 1 : start] == "'", token[end : end + 1] == "'"
    is_quoted = ("'" in token[:start] or "‘" in token[:start]) and "'" in token[end:]
    if not is_quoted:
        start, end = start - opens, end + closes
    return token[start:end].replace("‘", "'")


def _is_edge(character: str) -> bool:
    if character in "'`":
        return True
    return unicodedata.category(character)[0] == "P" and character not in _SPOKEN


def fold(word: str) -> str:
    """A form that is the same for words that differ only in letter case."""
    return word.upper().casefold()


def speller(vocabulary: Iterable[str]) -> Callable[[str], tuple[str, ...]]:
    """A function from a token to the words that stand for it in the vocabulary.

    A token that is in the vocabulary stays. Otherwise it is tried in any letter case, then
    normalised, then without apostrophes at its edges, then in parts between hyphens. What is still
    unknown stays in its normalised form; bare punctuation gives no word.
    """
    known = dict.fromkeys(vocabulary)

    @cache
    def folded() -> dict[str, str]:
        return {_loose(word): word for word in reversed(known)}

    def find(word: str) -> str | None:
        return word if word in known else folded().get(_loose(word))

    def spell_word(word: str) -> list[str]:
        for parts in ([word], [word.strip("'")], word.strip("'").split("-")):
            found = [match for part in parts if (match := find(part))]
            if len(found) == len(parts):
                return found
        return [word]

    @cache
    def spell(token: str) -> tuple[str, ...]:
        if match := find(token):
            return (match,)
        return tuple(part for word in normalize(token) for part in spell_word(word))

    return spell


def _loose(word: str) -> str:
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFC", fold(word.translate(_CHARACTERS)))


def respell(utterances: Iterable[Utterance], vocabulary: Iterable[str]) -> list[Utterance]:
    """The utterances with their words spelled as in the vocabulary (a `Lexicon`, say); see `speller`."""
    spell = speller(vocabulary)
    return [
        utterance
        if utterance.words is None
        else replace(utterance, words=tuple(word for token in utterance.words for word in spell(token)))
        for utterance in utterances
    ]
