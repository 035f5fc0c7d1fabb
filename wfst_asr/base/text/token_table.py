"""Turning the words of large texts into numbers, without a Python object for each occurrence."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.kernels.jit import hot, inline

LINE_FEED, SPACE = 10, 32
"""Every byte up to the space separates words."""

LINE_END = -1
MAX_LINE_BYTES = 1 << 28

_EXACT_BYTES = 7  # Words up to this length have keys of their own: 257 ** 7 < 2 ** 63.
_SCATTER = 0x9E3779B97F4A7C15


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
    """A hash table that numbers byte strings in the order in which they come."""

    slots: np.ndarray
    """(a power of two, 2) int64: a key, or 0 if the slot is free, and the token's number."""
    text: np.ndarray
    """uint8: each token, followed by a line feed."""
    starts: np.ndarray
    """int64: where each token starts in `text`."""
    used: np.ndarray
    """(1,) int64: the number of tokens."""

    @classmethod
    def empty(cls, slots: int = 1 << 12) -> "TokenTable":
        starts = np.zeros(slots // 2, np.int64)
        return cls(np.zeros((slots, 2), np.int64), np.empty(0, np.uint8), starts, np.zeros(1, np.int64))

    def tokens(self) -> list[bytes]:
        return self._stored().split(b"\n")[:-1]

    def with_room(self, size: int) -> "TokenTable":
        """This table or a larger copy, which isn't full and has room for the text of `size` more bytes."""
        if 8 * self.used[0] > len(self.slots):
            table, _ = TokenTable.empty(4 * len(self.slots)).numbered(self._stored())
            return table.with_room(size)
        needed = self.starts[self.used[0]] + size
        return self if needed <= len(self.text) else self._replace(text=np.resize(self.text, 2 * needed))

    def numbered(self, block: bytes) -> tuple["TokenTable", np.ndarray]:
        """The table with a block's tokens added, and their numbers, with `LINE_END` after each line."""
        data, numbers = np.frombuffer(block, np.uint8), np.empty(len(block), np.int32)
        table, at, count = self, 0, 0
        while at < len(data):
            table = table.with_room(len(data))
            at, count = _number_tokens(table, data, at, numbers, count)
        return table, numbers[:count].copy()

    def _stored(self) -> bytes:
        return self.text[: self.starts[self.used[0]]].tobytes()


@inline
def is_full(table: TokenTable) -> bool:
    """Whether a kernel should return for `with_room`. A few hundred more tokens still fit."""
    return 4 * table.used[0] > len(table.slots)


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
        key = key * 257 + data[np.uint64(end)]
        end += 1
    if end - start > _EXACT_BYTES:
        key |= -1 << 63
    mask = np.uint64(len(table.slots) - 1)
    slot = (np.uint64(key) * np.uint64(_SCATTER)) >> np.uint64(32) & mask
    while table.slots[slot, 0] != 0:
        number = table.slots[slot, 1]
        if table.slots[slot, 0] == key and (key > 0 or _is_token(table, number, data, start, end)):
            return number, end
        slot = (slot + np.uint64(1)) & mask
    table.slots[slot, 0], table.slots[slot, 1] = key, table.used[0]
    return _append(table, data, start, end), end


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
def _append(table: TokenTable, data: np.ndarray, start: int, end: int) -> int:
    number = table.used[0]
    stored = table.starts[number]
    for offset in range(end - start):
        table.text[stored + offset] = data[start + offset]
    table.text[stored + end - start] = LINE_FEED
    table.starts[number + 1] = stored + end - start + 1
    table.used[0] += 1
    return number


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
