"""The one treatment of text, which transcripts, dictionaries, LM training and scoring share.

`normalize` turns written text into words, `fold` says which words are the same but for letter case, and
`speller` finds the words of a vocabulary that stand for a written token.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Literal

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.utterance import Utterance

Case = Literal["keep", "upper", "lower"]

UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff]"
)
"""A character of a script without spaces: Thai, Lao, Tibetan, Burmese, Khmer, Japanese or Chinese."""

_CHARACTERS = str.maketrans(
    dict.fromkeys("\u2019\u02bc\uff07", "'")
    | dict.fromkeys("\u2010\u2011", "-")
    | dict.fromkeys("\u00ad\u200e\u200f\u2060\ufeff")  # Soft hyphens and invisible marks.
)
_BREAK = re.compile(r"[\s\u200b\u2012-\u2015\u2026、。，；：！？]+|-{2,}|\.{3,}")
_MARKUP = re.compile(
    r"""["'“‘(]*(<[^<>]+>|\[[^\[\]]+\]|\{[^{}]+\}|\+\+[^+]+\+\+|\$[^\W\d]\w*|![A-Z_]+)["'”).,;:!?]*"""
)
_INNER_MARKUP = re.compile(r"(</?[^\W\d][^<>]*>|\[[^\W\d][^\[\]]*\])")
_INNER_BREAK = re.compile(
    r"""(?<!\d)[,:]|[,:](?!\d)                    # but not in 1,000 or 10:30
      | [;!?¿¡،؛؟۔।॥։።፣«»‹›„“”「」『』（）《》【】]
      | [()](?!\d)                                # but not in a pronunciation variant, READ(2)
      | (?<![א-ת])"                               # but not in a Hebrew abbreviation
      | (?<=[a-zß-ÿа-я]{2})\.(?=[A-ZÀ-ÞА-Я])      # "end.Next", but not "Ph.D", "U.S" or "example.com"
    """,
    re.VERBOSE,
)
_SPOKEN = "#%&@"
"""Unicode calls these punctuation, but they are read aloud."""

_has_turkish_letter = re.compile("[ıİğĞ]").search
_LONGEST_WORD = 24
"""The most characters of a script without spaces that are looked up as one word."""


def nfc(text: str) -> str:
    """The text in Unicode's composed form, in which words and the names of utterances are compared."""
    return unicodedata.normalize("NFC", text)


def normalize(text: str, *, case: Case = "keep") -> list[str]:
    """The words of a text in any script.

    The text is put in Unicode NFC and curly apostrophes become straight. Dashes, ellipses and the
    punctuation of sentences part words even without a space, and punctuation is taken from the edges of
    words. An apostrophe at one edge stays (`'EM`, `DOGS'`) unless other punctuation shows it to be a
    quotation mark. Markup such as `<unk>`, `[noise]` and `$CLASS` stays as it is, in its own letter case.
    Numbers are not spelled out. Each token between spaces is treated on its own, so results can be cached
    by token.
    """
    if case not in ("keep", "upper", "lower"):
        raise WfstAsrError(f"the letter case must be keep, upper or lower, not {case!r}")
    words = []
    for token in _BREAK.split(nfc(text.translate(_CHARACTERS))):
        for word in [token] if token.isalnum() else _words_of(token):
            words.append(word if case == "keep" or _MARKUP.fullmatch(word) else _in_case(word, case))
    return words


def _words_of(token: str) -> Iterator[str]:
    """The words and markup of a token that holds punctuation."""
    for piece in [token] if _MARKUP.fullmatch(token) else _INNER_MARKUP.split(token):
        if markup := _MARKUP.fullmatch(piece):
            yield markup[1]
        else:
            yield from filter(None, map(_bare, _INNER_BREAK.split(_bare(piece))))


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


def _in_case(word: str, case: Case) -> str:
    """Turkish pairs `i` with `İ` and `ı` with `I`. That rule is used for words with Turkish letters."""
    if _has_turkish_letter(word):
        word = word.replace("i", "İ") if case == "upper" else word.replace("I", "ı").replace("İ", "i")
    return nfc(word.upper() if case == "upper" else word.lower())


def fold(word: str) -> str:
    """A form that is the same for words that differ only in letter case, Unicode form or kind of apostrophe.

    Turkish `İ` is the capital of `i`, and `ı` is another letter. `I` is taken as the capital of `i`;
    `case_folder` also finds where it is that of `ı`.
    """
    if word.isascii():
        return word.lower()
    return nfc(nfc(word.translate(_CHARACTERS)).casefold().replace("i\u0307", "i"))


def _fold_turkish(word: str) -> str:
    return fold(nfc(word).replace("I", "ı"))


def case_folder(words: Iterable[str]) -> Callable[[str], str]:
    """`fold` for the words of one text. `KIR` is `kır` if the text has that word, and otherwise `kir`."""
    turkish = {_fold_turkish(word) for word in words if not word.isascii() and _has_turkish_letter(nfc(word))}

    def fold_in_text(word: str) -> str:
        return form if (form := _fold_turkish(word)) in turkish else fold(word)

    return fold_in_text if turkish else fold


def display_width(text: str) -> int:
    """The columns that a text takes on a terminal or in a subtitle."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def characters_of(word: str) -> list[str]:
    """A word's characters, each with its combining marks. Punctuation is dropped, and markup stays whole."""
    return [word] if _MARKUP.fullmatch(word) else [each for each in _clusters(word) if not _is_edge(each[0])]


def _clusters(word: str) -> list[str]:
    clusters: list[str] = []
    for character in nfc(word):
        if clusters and unicodedata.category(character)[0] == "M":
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


def split_characters(tokens: Iterable[str]) -> tuple[str, ...]:
    """Each character of a script without spaces as a word, with its combining marks. Other words stay."""
    words: list[str] = []
    for token in tokens:
        if not UNSPACED.search(token):
            words.append(token)
            continue
        for word in normalize(token):
            spaced = "".join(f" {each} " if UNSPACED.match(each) else each for each in _clusters(word))
            words += [word] if _MARKUP.fullmatch(word) else normalize(spaced)
    return tuple(words)


def is_unspaced(sentences: Iterable[Iterable[str]]) -> bool:
    """Whether a text is mainly in a script without spaces, and nobody has cut it into words.

    Text that has been cut has several short runs of characters in a sentence, and repeats them.
    """
    runs: list[str] = []
    others = sentence_count = 0
    for sentence in sentences:
        tokens = list(sentence)
        own = [token for token in tokens if not token.isascii() and UNSPACED.search(token)]
        runs += own
        others += len(tokens) - len(own)
        sentence_count += bool(own)
    characters = sum(len(UNSPACED.findall(run)) for run in runs)
    are_long = characters > 4 * len(runs) or characters > len(runs) == sentence_count
    return characters > others and are_long and 2 * len(set(runs)) > len(runs)


def speller(vocabulary: Iterable[str]) -> Callable[[str], tuple[str, ...]]:
    """A function from a token to the words that stand for it in the vocabulary.

    A token that is in the vocabulary stays. Otherwise it is tried in any letter case and Unicode form, then
    normalised, then without apostrophes at its edges, and then in parts: between hyphens, as a clitic and
    its host (`l'` and `homme`), or, in a script without spaces, as the longest known words from the left.
    What is still unknown stays in its normalised form; bare punctuation gives no word.
    """
    return cache(_Speller(vocabulary).spell)


class _Speller:
    def __init__(self, vocabulary: Iterable[str]) -> None:
        self._known = dict.fromkeys(vocabulary)
        self._indexes: dict[Callable[[str], str], dict[str, str]] = {}
        self._is_turkish = cache(lambda: bool(_has_turkish_letter(nfc("".join(self._known)))))

    def spell(self, token: str) -> tuple[str, ...]:
        if match := self._find(token):
            return (match,)
        return tuple(part for word in normalize(token) for part in self._parts(word))

    def _find(self, word: str) -> str | None:
        """The vocabulary's spelling of a word. The indexes are made when they are first needed."""
        if word in self._known:
            return word
        for key in (_fold_turkish, fold) if self._is_turkish() or _has_turkish_letter(word) else (fold,):
            if key not in self._indexes:
                self._indexes[key] = {key(each): each for each in reversed(self._known)}
            if match := self._indexes[key].get(key(word)):
                return match
        return None

    def _parts(self, word: str) -> list[str]:
        if match := self._find(word) or self._find(word.strip("'")):
            return [match]
        if UNSPACED.search(word):
            parts = list(self._longest_matches(split_characters([word])))
            return parts if any(part in self._known for part in parts) else [word]
        whole = self._with_clitics(word)
        if all(part in self._known for part in whole):
            return whole
        parts = [part for piece in re.split("[-/]", word.strip("'")) for part in self._with_clitics(piece)]
        return parts if all(part in self._known for part in parts) else whole

    def _with_clitics(self, word: str) -> list[str]:
        """The known clitics that open a word, and then the rest of it, which may be unknown."""
        parts: list[str] = []
        while not (match := self._find(word)):
            host, _, ending = word.rpartition("'")
            if host and (known_host := self._find(host)) and (enclitic := self._find(f"'{ending}")):
                return [*parts, known_host, enclitic]
            opening, _, rest = word.partition("'")
            # What is left of an English possessive, as in ROSS'S beside a known ROSS', is no word.
            if fold(rest) in ("", "s") or not (proclitic := self._find(f"{opening}'")):
                break
            parts.append(proclitic)
            word = rest
        return [*parts, match or word]

    def _longest_matches(self, characters: tuple[str, ...]) -> Iterator[str]:
        start = 0
        while start < len(characters):
            ends = range(min(start + _LONGEST_WORD, len(characters)), start, -1)
            matches = ((match, end) for end in ends if (match := self._find("".join(characters[start:end]))))
            word, start = next(matches, (characters[start], start + 1))
            yield word


def respell(utterances: Iterable[Utterance], vocabulary: Iterable[str]) -> list[Utterance]:
    """The utterances with their words spelled as in the vocabulary (a `Lexicon`, say); see `speller`."""
    spell = speller(vocabulary)
    return [
        utterance
        if utterance.words is None
        else replace(utterance, words=tuple(word for token in utterance.words for word in spell(token)))
        for utterance in utterances
    ]
