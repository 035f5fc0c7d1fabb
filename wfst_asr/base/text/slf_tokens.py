"""The kernels that cut the bytes of an SLF file into fields, and read their values."""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline

_TAB, _LINE_FEED, _RETURN, _SPACE = b"\t\n\r "
_EQUALS, _TILDE, _HASH, _BACKSLASH, _QUOTE, _APOSTROPHE = b"=~#\\\"'"
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _LOWER_E, _UPPER_E = b"+-.09eE"
_POWERS = 10.0 ** np.arange(23)


class Tokens(NamedTuple):
    """Field i is `data[name[i] : value[i] - 1]`, then `=` or `~`, then `data[value[i] : end[i]]`.

    A token that is no field, such as the `.` that ends a sub-lattice, has `value == name`.
    """

    line: np.ndarray
    name: np.ndarray
    value: np.ndarray
    end: np.ndarray


def tokenize(data: np.ndarray) -> Tokens:
    """The fields of read-only bytes (fewer than 2^31), without comments."""
    # Each field has a delimiter, and a line ends at its first token without one.
    room = 1 + sum(np.count_nonzero(data == byte) for byte in (_EQUALS, _TILDE, _LINE_FEED, _RETURN))
    tokens = Tokens(*np.empty((4, room), np.int32))
    count = _tokenize(data, tokens)
    return Tokens(*(column[:count] for column in tokens))


def intern(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each span, equal for equal bytes, and the first span that has each number."""
    numbers, firsts = np.empty((2, len(starts)), np.int32)
    slots = np.zeros(2 << len(starts).bit_length(), np.int32)
    count = _intern(data, starts, ends, slots, numbers, firsts)
    return numbers, firsts[:count]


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
def _tokenize(data: np.ndarray, tokens: Tokens) -> int:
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
def _intern(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    numbers: np.ndarray,
    firsts: np.ndarray,
) -> int:
    count, mask = 0, len(slots) - 1
    for span in range(len(starts)):
        start, length = starts[span], ends[span] - starts[span]
        code = 0
        for at in range(start, start + length):
            code = (code + data[at]) * 1099511628211
            code ^= code >> 29
        slot = code & mask
        while slots[slot]:
            other = firsts[slots[slot] - 1]
            same = 0
            if ends[other] - starts[other] == length:
                while same < length and data[start + same] == data[starts[other] + same]:
                    same += 1
                if same == length:
                    break
            slot = (slot + 1) & mask
        if not slots[slot]:
            firsts[count] = span
            count += 1
            slots[slot] = count
        numbers[span] = slots[slot] - 1
    return count


@inline
def _decimal(data: np.ndarray, at: int, end: int) -> float:
    """Rounds as `float` does for up to 15 digits, since both digits and power are then exact."""
    sign = -1.0 if at < end and data[at] == _MINUS else 1.0
    if at < end and (data[at] == _MINUS or data[at] == _PLUS):
        at += 1
    digits, count, power, fraction = 0.0, 0, 0, 0
    while at < end and (_ZERO <= data[at] <= _NINE or (data[at] == _POINT and not fraction)):
        if data[at] == _POINT:
            fraction = 1
        else:
            digits = 10 * digits + (data[at] - _ZERO)
            count += 1
            power -= fraction
        at += 1
    if at + 1 < end and (data[at] == _LOWER_E or data[at] == _UPPER_E):
        step = -1 if data[at + 1] == _MINUS else 1
        at += 2 if at + 2 < end and (data[at + 1] == _MINUS or data[at + 1] == _PLUS) else 1
        exponent = 0
        while at < end and _ZERO <= data[at] <= _NINE and exponent < 1000:
            exponent = 10 * exponent + (data[at] - _ZERO)
            at += 1
        power += step * exponent
    if at < end or not count:
        return np.nan
    factor = _POWERS[abs(power)] if abs(power) < len(_POWERS) else 10.0 ** float(abs(power))
    return sign * (digits / factor if power < 0 else digits * factor)


@hot
def _parse_numbers(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, values: np.ndarray) -> None:
    for span in range(len(starts)):
        values[span] = _decimal(data, starts[span], ends[span])
