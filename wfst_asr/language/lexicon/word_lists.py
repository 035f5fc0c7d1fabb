"""Lists of words and of phrases, as lines of text or as JSON."""

import json
import logging
import os
from collections.abc import Iterable

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.text.htk_strings import split_fields
from wfst_asr.corpus.normalize import nfc
from wfst_asr.language.acceptor import RESERVED
from wfst_asr.language.lexicon.dictionary import WordLine, word_lines

log = logging.getLogger(__name__)


def read_vocabulary(source: StrPath | Iterable[str]) -> list[str]:
    """The distinct words of a collection or a file.

    A file has a word at the start of each line, as word lists, lexicons and symbol tables do. Quotes,
    escapes and comments are those of dictionaries. A list of phrases, or one in JSON, gives all its words.
    """
    if not isinstance(source, str | os.PathLike):
        return list(dict.fromkeys(map(nfc, source)))
    text = files.read_text(source)
    kind = check_kind(source, "a list of words", "dictionary", "json", text=text)
    if kind == "json":
        words = " ".join(json_phrases(text, source)).split()
    elif _are_phrases(lines := word_lines(text, source)) and kind != "dictionary":
        log.warning("%s is read as a list of phrases, so every field of a line is a word", source)
        words = [
            word for line in lines for word in (line.word, *split_fields(line.rest, source, line.number))
        ]
    else:
        words = [line.word for line in lines]
    if not (words := [word for word in words if word not in RESERVED]):
        raise InputError("the file has no words", source)
    return read_vocabulary(words)


def _are_phrases(lines: list[WordLine]) -> bool:
    """Whether what follows the first word of a line is more words, and not phones or a number.

    In a lexicon something follows every word, and phones are short.
    """
    fields = [field for line in lines for field in line.rest.split() if not field[-1].isdigit()]
    if not fields:
        return False
    lone_words = sum(not line.rest for line in lines)
    are_long = 2 * sum(len(field) > 3 and field.isalpha() for field in fields) > len(fields)
    are_whole_word_phones = any(line.word.lower() in line.rest.lower().split() for line in lines)
    return len(lines) == 1 or 10 * lone_words >= len(lines) or (are_long and not are_whole_word_phones)


def json_phrases(text: str, path: StrPath) -> list[str]:
    """The phrases of a JSON list of strings, as Vosk takes it, without Vosk's `[unk]`."""
    try:
        phrases = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"this seems to be JSON, but is damaged: {error.msg}", path, error.lineno) from None
    except RecursionError:
        phrases = None
    if not (isinstance(phrases, list) and all(isinstance(phrase, str) for phrase in phrases)):
        raise InputError('this is JSON, but not a list of phrases such as ["go left", "stop"]', path)
    words = [phrase.split() for phrase in phrases]
    if any("[unk]" in phrase for phrase in words):
        log.info("note: %s: [unk] is left out; --reject turns away speech that is not in the list", path)
    return list(filter(None, (" ".join(word for word in phrase if word != "[unk]") for phrase in words)))
