"""The text that language models are trained and tested on, as word indices."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.text.token_table import LINE_END, TokenTable, line_blocks
from wfst_asr.corpus.normalize import Case, normalize, speller
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START, UNKNOWN

TextSource = StrPath | Iterable[StrPath | Sequence[str]]
"""A file with a sentence on each line, or any number of such files and of sentences.

A sentence is a string or a list of words. A string that names an existing file, with an extension,
is that file.
"""

MAX_TOKENS = 1_000_000_000


class Text(NamedTuple):
    """Sentences, none of them empty, without sentence marks."""

    words: tuple[str, ...]
    ids: np.ndarray
    """int32: indices into `words`, with `LINE_END` after each sentence."""


def read_sentences(source: TextSource, *, case: Case | None = None, known: Collection[str] = ()) -> Text:
    """Read and normalise text. Tokens among the `known` words stay as they are.

    Without `case`, a token that differs from a known word only in letter case becomes that word.
    """
    table, blocks = TokenTable.empty(), []
    for block in _blocks(source):
        table, numbers = table.numbered(block)
        blocks.append(numbers)
    spell = _speller(case, known)
    ids: dict[str, int] = {}
    spellings = [
        [ids.setdefault(word, len(ids)) for word in spell(token.decode())] for token in table.tokens()
    ]
    spellings.append([LINE_END])
    lengths = np.array([len(spelling) for spelling in spellings], np.int32)
    flat = np.array([index for spelling in spellings for index in spelling], np.int32)
    ends = np.cumsum(lengths)
    for index, numbers in enumerate(blocks):
        sizes = lengths[numbers]
        words = flat[np.repeat(ends[numbers] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())]
        is_word = words != LINE_END
        blocks[index] = words[is_word | np.append(False, is_word[:-1])]
    if not ids:
        raise InputError("the text has no words", source if isinstance(source, str | os.PathLike) else None)
    if sum(map(len, blocks)) > MAX_TOKENS:
        raise WfstAsrError(f"the text has more than {MAX_TOKENS} words")
    return Text(tuple(ids), np.concatenate(blocks))


def _speller(case: Case | None, known: Collection[str]) -> Callable[[str], Sequence[str]]:
    marks = {SENTENCE_START: (), SENTENCE_END: (), UNKNOWN: (UNKNOWN,)}
    as_known = speller(known)

    def spell(token: str) -> Sequence[str]:
        if token in known:
            words: Sequence[str] = (token,)
        else:
            words = as_known(token) if known and not case else normalize(token, case=case or "keep")
        return [part for word in words for part in marks.get(word.lower(), (word,))]

    return spell


def _blocks(source: TextSource) -> Iterator[bytes]:
    items = [Path(source)] if isinstance(source, str | os.PathLike) else source
    for are_files, group in groupby(items, _is_file):
        if are_files:
            for path in group:
                yield from _file_blocks(path)  # type: ignore[arg-type]
        else:
            lines = (item if isinstance(item, str) else " ".join(item) for item in group)  # type: ignore[arg-type]
            yield "".join(f"{line}\n" for line in lines).encode()


def _is_file(item: StrPath | Sequence[str]) -> bool:
    return isinstance(item, os.PathLike) or (isinstance(item, str) and "." in item and os.path.isfile(item))  # noqa: PTH113


def _file_blocks(path: StrPath) -> Iterator[bytes]:
    lines = 0
    for block in line_blocks(path):
        try:
            text = files.decode(block)
        except InputError as error:
            raise InputError(error.cause, path, lines + (error.line or 0)) from None
        if not lines:
            check_kind(path, "text with a sentence on each line", text=text)
        lines += block.count(b"\n")
        yield block
