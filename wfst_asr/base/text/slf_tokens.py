"""The kernels that cut the bytes of an SLF file into fields, and read their values.

SLF is lines of `name=value` fields. A value may be quoted or hold escaped spaces, and in HTK's binary
form `name~` is followed by four raw bytes, so the file can't simply be split at white space. One pass
notes where each field's name and value lie. Later passes read only the fields that are asked for.

Getting the same columns with `str.split` and `float` takes four to six times as long, even without quoting.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline, signed
from wfst_asr.base.text.decimals import read_number

_TAB, _LINE_FEED, _RETURN, _SPACE = b"\t\n\r "
_EQUALS, _TILDE, _HASH, _BACKSLASH, _QUOTE, _APOSTROPHE = b"=~#\\\"'"


class FieldSpans(NamedTuple):
    """Field i is `data[name[i] : value[i] - 1]`, then `=` or `~`, then `data[value[i] : end[i]]`.

    A token that is no field, such as the `.` that ends a sub-lattice, has `value == name`.
    """

    line: np.ndarray
    name: np.ndarray
    value: np.ndarray
    end: np.ndarray


def tokenize(data: np.ndarray) -> FieldSpans:
    """The fields of read-only bytes (fewer than 2^31), without comments."""
    # Each field has a delimiter, and a line ends at its first token without one.
    room = 1 + sum(np.count_nonzero(data == byte) for byte in (_EQUALS, _TILDE, _LINE_FEED, _RETURN))
    tokens = FieldSpans(*np.empty((4, room), np.int32))
    count = _tokenize(data, tokens)
    return FieldSpans(*(column[:count] for column in tokens))


def parse_numbers(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, *, whole: bool) -> np.ndarray:
    """The number in each span, or NaN. After `~` it is a big-endian int32 (if `whole`) or float32."""
    values = np.empty(len(starts))
    _parse_numbers(data, starts, ends, values)
    binary = np.flatnonzero((data[starts - 1] == _TILDE) & (ends - starts == 4))
    if len(binary):
        with np.errstate(invalid="ignore"):
            values[binary] = data[starts[binary, None] + np.arange(4)].view(">i4" if whole else ">f4")[:, 0]
    return values


@inline
def _ends_line(byte: int) -> bool:
    return (byte == _LINE_FEED) | (byte == _RETURN)


@inline
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | _ends_line(byte)


@inline
def _value_end(data: np.ndarray, start: int) -> int:
    """The position after the value that starts here, with its quotes and escapes."""
    size = len(data)
    if start < size and (data[start] == _QUOTE or data[start] == _APOSTROPHE):
        at = start + 1
        while at < size and data[at] != data[start] and not _ends_line(data[at]):
            at += 2 if data[at] == _BACKSLASH else 1
        if at < size and data[at] == data[start] and (at + 1 == size or _is_blank(data[at + 1])):
            return at + 1
    at = start  # A quote that is never closed is a letter, as in 'EM.
    while at < size and not _is_blank(data[at]):
        at += 2 if data[at] == _BACKSLASH and at + 1 < size and not _ends_line(data[at + 1]) else 1
    return at


@hot
def _tokenize(data: np.ndarray, tokens: FieldSpans) -> int:
    """Fill `tokens`, and give their count. A comment, or text that is no field, runs to its line's end."""
    size, at, line, count = len(data), 0, 1, 0
    while at < size:
        if _is_blank(data[at]):
            if data[at] == _LINE_FEED or (
                data[at] == _RETURN and at + 1 < size and data[at + 1] != _LINE_FEED
            ):
                line += 1
            at += 1
            continue
        name, comment = at, data[at] == _HASH
        while at < size and data[at] != _EQUALS and data[at] != _TILDE and not _is_blank(data[at]):
            at += 1
        if comment or at == size or _is_blank(data[at]):
            value = name
            while at < size and not _ends_line(data[at]):
                at += 1
        else:
            value = at + 1
            at = min(value + 4, size) if data[at] == _TILDE else _value_end(data, value)
        if not comment:
            tokens.line[count], tokens.name[count] = line, name
            tokens.value[count], tokens.end[count] = value, at
            count += 1
    return count


@hot
def _parse_numbers(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, values: np.ndarray) -> None:
    for span in range(len(starts)):
        value, end = read_number(data, signed(starts[span]), signed(ends[span]))
        values[span] = value if end == ends[span] else np.nan
