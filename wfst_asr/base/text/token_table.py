"""Turning the words of large texts into numbers, without a Python object for each occurrence.

Text comes in blocks of whole lines, as arrays of bytes. A block always ends in a line feed, so a loop
that stops at white space needs no test for the end. A token is a run of bytes between white space.
`TokenTable` gives equal tokens equal numbers (string interning), and keeps one copy of each.

`bytes.split` and a `dict` take seven times as long, which would be most of the time of reading an LM.
"""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.kernels.hashing import KeyTable, number_key
from wfst_asr.base.kernels.jit import hot, inline

LINE_FEED, SPACE = 10, 32
"""Every byte up to the space separates words."""

LINE_END = -1
MAX_LINE_BYTES = 1 << 28

_EXACT_BYTES = 7
"""A token up to this length is its own key, read as a number in base 257, and needs no comparing."""
_HASHED = -1 << 63
"""The sign bit. It sets the keys of longer tokens apart, which overflow and may collide."""


def line_blocks(path: StrPath) -> Iterator[bytes]:
    """A file in blocks of whole lines, each ended by a line feed, without a byte order mark."""
    rest = b""
    for number, chunk in enumerate(files.read_chunks(path, 1 << 22)):
        data = rest + (chunk if number else chunk.removeprefix(codecs.BOM_UTF8))
        cut = (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
        rest = data[cut:]
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"a line is longer than {MAX_LINE_BYTES >> 20} MB", path)
        if cut:
            yield _line_feeds(data[:cut])
    if rest:
        yield _line_feeds(rest + b"\n")


def _line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


class TokenTable(NamedTuple):
    """Numbers byte strings in the order in which they first come."""

    known: KeyTable
    text: np.ndarray
    """uint8: each token, followed by a line feed."""
    starts: np.ndarray
    """int64: where each token starts in `text`."""

    @classmethod
    def empty(cls, tokens: int = 1 << 11, size: int = 0) -> TokenTable:
        """A table with room for so many tokens, and for `size` bytes of text."""
        return cls(KeyTable.with_room(tokens), np.empty(size, np.uint8), np.zeros(tokens + 1, np.int64))

    def tokens(self) -> list[bytes]:
        return self.text[: self.starts[self.known.size[0]]].tobytes().split(b"\n")[:-1]

    def with_room(self, size: int) -> TokenTable:
        """This table or a larger copy, which isn't full and has room for the text of `size` more bytes."""
        known, text, starts = self
        if 4 * known.size[0] > len(known.keys):
            known = KeyTable.of(known.used(), 4 * len(known.keys))
            starts = np.resize(starts, len(known.keys) + 1)
        needed = starts[known.size[0]] + size
        return TokenTable(known, text if needed <= len(text) else np.resize(text, 2 * needed), starts)

    def numbered(self, block: bytes) -> tuple[TokenTable, np.ndarray]:
        """The table with a block's tokens added, and their numbers, with `LINE_END` after each line."""
        data, numbers = np.frombuffer(block, np.uint8), np.empty(len(block), np.int32)
        table, at, count = self, 0, 0
        while at < len(data):
            table = table.with_room(len(data))
            at, count = _number_tokens(table, data, at, numbers, count)
        return table, numbers[:count].copy()


def intern(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each span of `data`, equal for equal bytes, and the first span that has each number."""
    table = TokenTable.empty(len(starts), len(data) + len(starts))  # Spans don't overlap.
    numbers, firsts = np.empty((2, len(starts)), np.int32)
    _number_spans(table, data, starts, ends, numbers, firsts)
    return numbers, firsts[: table.known.size[0]]


@inline
def is_full(table: TokenTable) -> bool:
    """Whether a kernel should return for `with_room`. A few hundred more tokens still fit."""
    return 2 * table.known.size[0] > len(table.known.keys)


@inline
def skip_spaces(data: np.ndarray, at: int) -> int:
    """The position of the next token or line feed."""
    while data[np.uint64(at)] <= SPACE and data[np.uint64(at)] != LINE_FEED:
        at += 1
    return at


@inline
def read_token(table: TokenTable, data: np.ndarray, start: int) -> tuple[int, int]:
    """The number of the token that starts here, which is added if new, and the position after it."""
    key, end = 0, start
    while data[np.uint64(end)] > SPACE:  # Unsigned indices spare numba's test for negative ones.
        key = _extended(key, data[np.uint64(end)])
        end += 1
    return _number_token(table, key, data, start, end), end


@inline
def _extended(key: int, byte: int) -> int:
    return key * 257 + byte + 1


@inline
def _number_token(table: TokenTable, key: int, data: np.ndarray, start: int, end: int) -> int:
    is_exact = end - start <= _EXACT_BYTES
    if not is_exact:
        key |= _HASHED
    while True:
        number, is_new = number_key(table.known, key)
        if is_new:
            _store(table, number, data, start, end)
        if is_new or is_exact or _is_token(table, number, data, start, end):
            return number
        key = (key + 1) | _HASHED


@inline
def _is_token(table: TokenTable, number: int, data: np.ndarray, start: int, end: int) -> bool:
    stored = table.starts[number]
    if table.starts[number + 1] - stored != end - start + 1:
        return False
    difference = 0
    for offset in range(end - start):
        difference |= table.text[np.uint64(stored + offset)] ^ data[np.uint64(start + offset)]
    return difference == 0


@inline
def _store(table: TokenTable, number: int, data: np.ndarray, start: int, end: int) -> None:
    stored = table.starts[number]
    for offset in range(end - start):
        table.text[stored + offset] = data[start + offset]
    table.text[stored + end - start] = LINE_FEED
    table.starts[number + 1] = stored + end - start + 1


@hot
def _number_tokens(
    table: TokenTable, data: np.ndarray, at: int, numbers: np.ndarray, count: int
) -> tuple[int, int]:
    while at < len(data) and not is_full(table):
        at = skip_spaces(data, at)
        if data[at] == LINE_FEED:
            numbers[count] = LINE_END
            at += 1
        else:
            numbers[count], at = read_token(table, data, at)
        count += 1
    return at, count


@hot
def _number_spans(
    table: TokenTable,
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    numbers: np.ndarray,
    firsts: np.ndarray,
) -> None:
    for span in range(len(starts)):
        key, count = 0, table.known.size[0]
        for at in range(starts[span], ends[span]):
            key = _extended(key, data[np.uint64(at)])
        numbers[span] = _number_token(table, key, data, starts[span], ends[span])
        if numbers[span] == count:
            firsts[count] = span
