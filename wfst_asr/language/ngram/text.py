"""The text that language models are trained and tested on, as word indices."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.text.token_table import LINE_END, TokenTable, line_blocks
from wfst_asr.corpus.normalize import Case, fold, is_unspaced, normalize, speller, split_characters
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START, UNKNOWN
from wfst_asr.language.lexicon.lexicon import is_markup
from wfst_asr.language.written.abbreviations import CURRENCIES
from wfst_asr.language.written.verbalizer import AMOUNT, Reading, Verbalizer, readings_in, seems_english

TextSource = StrPath | Iterable[StrPath | Sequence[str]]
"""A file with a sentence on each line, or any number of such files and of sentences.

A sentence is a string or a list of words. A string that names an existing file, with an extension,
is that file.
"""

MAX_TOKENS = 1_000_000_000

_SAMPLE_BYTES = 1 << 16
_RAREST = 0.15
"""A reading is counted only if it is at least this likely beside the token's usual one."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_JOINT = "\u2063"
"""An invisible character that holds `$5` and `million` together as one token."""


class Text(NamedTuple):
    """Sentences, none of them empty, without sentence boundaries."""

    words: tuple[str, ...]
    ids: np.ndarray
    """int32: indices into `words`, with `LINE_END` after each sentence."""


def read_sentences(
    source: TextSource,
    *,
    case: Case | None = None,
    known: Collection[str] = (),
    verbalizer: Verbalizer | bool | None = None,
) -> Text:
    """Read and normalise text. Tokens among the `known` words stay as they are.

    Without `case`, a token that differs from a known word only in letter case becomes that word. A token
    such as `1839` becomes words; see `train_lm` for the `verbalizer`.
    """
    table, blocks, sample = TokenTable.empty(), [], list[list[str]]()
    for block in _blocks(source):
        block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")
        sample = sample or [
            line.split() for line in block[:_SAMPLE_BYTES].decode(errors="ignore").splitlines()
        ]
        if verbalizer is not False and any(sign.encode() in block for sign in CURRENCIES):
            block = re.sub(AMOUNT.encode(), rb"\1" + _JOINT.encode() + rb"\2", block)
        table, numbers = table.numbered(block)
        blocks.append(numbers)
    read = _reader(case, known, verbalizer, sample)
    expansion = _Expansion([read(token.decode().replace(_JOINT, " ")) for token in table.tokens()])
    for index, numbers in enumerate(blocks):
        blocks[index] = expansion.words_of(numbers)
    if not expansion.ids:
        raise InputError("the text has no words", source if isinstance(source, str | os.PathLike) else None)
    if sum(map(len, blocks)) > MAX_TOKENS:
        raise WfstAsrError(f"the text has more than {MAX_TOKENS} words")
    return Text(tuple(expansion.ids), np.concatenate(blocks))


def _reader(
    case: Case | None, known: Collection[str], verbalizer: Verbalizer | bool | None, sample: list[list[str]]
) -> Callable[[str], list[Reading]]:
    """A function from a token to its readings, of which most have one. `sample` is some of the text."""
    special = {SENTENCE_START: (), SENTENCE_END: (), UNKNOWN: (UNKNOWN,)}
    as_known, cuts_characters = speller(known), not known and is_unspaced(sample)
    tokens = [token for sentence in sample for token in sentence if not is_markup(token)]
    is_upper = not known and "".join(tokens).isupper()

    def spell(token: str) -> Sequence[str]:
        if known and not case:
            return as_known(token)
        words = normalize(token, case=case or "keep")
        return split_characters(words) if cuts_characters else words

    if verbalizer is None and not known:
        verbalizer = seems_english(tokens)
    spoken = readings_in(known, (lambda word: spell(word.upper())) if is_upper else spell, verbalizer)

    def read(token: str) -> list[Reading]:
        words = (token,) if token in known else spell(token)
        readings = [] if words and all(word in known for word in words) else spoken(token)
        # A token that may also be an ordinary word, such as "no.", is taken for that word.
        if readings and all(fold(" ".join(each.words)) != fold(" ".join(words)) for each in readings):
            return [each for each in readings if each.probability >= _RAREST * readings[0].probability]
        return [Reading(tuple(part for word in words for part in special.get(word.lower(), (word,))), 1.0)]

    return read


class _Expansion:
    """Replaces the numbers of tokens by the indices of their words.

    Text has no audio to pick among a token's readings, so its occurrences take turns, in proportion to the
    readings' probabilities. The first occurrence takes the likeliest.
    """

    def __init__(self, tokens: list[list[Reading]]) -> None:
        self.ids: dict[str, int] = {}
        rows = [[self.ids.setdefault(w, len(self.ids)) for w in each.words] for own in tokens for each in own]
        rows.append([LINE_END])  # `LINE_END` is -1, so it indexes the last entry of each array.
        self._lengths = np.array([len(row) for row in rows], np.int32)
        self._words = np.array(list(chain.from_iterable(rows)), np.int32)
        self._ends = np.cumsum(self._lengths)
        counts = np.array([*map(len, tokens), 1])
        self._first_rows, self._has_choice = (np.cumsum(counts) - counts).astype(np.int32), counts > 1
        # The rows lie end to end along a line, each as long as its probability.
        self._edges = np.cumsum([0.0, *(each.probability for own in tokens for each in own)])
        self._totals = np.diff(self._edges[self._first_rows])
        self._seen = np.zeros(len(tokens), np.int64)

    def words_of(self, numbers: np.ndarray) -> np.ndarray:
        """The words of the next block of tokens, without empty sentences."""
        rows = self._first_rows[numbers]
        if self._has_choice.any():
            places = np.flatnonzero(self._has_choice[numbers])
            places = places[np.argsort(numbers[places], kind="stable")]
            rows[places] = self._take_turns(numbers[places])
        sizes = self._lengths[rows]
        words = self._words[np.repeat(self._ends[rows] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())]
        is_word = words != LINE_END
        return words[is_word | np.append(False, is_word[:-1])]

    def _take_turns(self, tokens: np.ndarray) -> np.ndarray:
        """The row for each of these sorted tokens. Multiples of the golden ratio spread evenly below 1."""
        turns = self._seen[tokens] + np.arange(len(tokens)) - np.searchsorted(tokens, tokens)
        self._seen += np.bincount(tokens, minlength=len(self._seen))
        points = self._edges[self._first_rows[tokens]] + self._totals[tokens] * (turns * _GOLDEN_RATIO % 1)
        return np.searchsorted(self._edges, points, "right") - 1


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
    return isinstance(item, os.PathLike) or (isinstance(item, str) and "." in item and Path(item).is_file())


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
