"""Writing rows of numbers and words as text, without a Python call for each row."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline

_MINUS, _POINT, _ZERO = b"-.0"
_ABSENT = np.iinfo(np.int64).min


class Strings(NamedTuple):
    """String i is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Strings":
        encoded = [text.encode() for text in texts]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))


class Column(NamedTuple):
    """For each row, `prefix` and a value, or nothing."""

    prefix: str
    values: np.ndarray
    decimals: int = 0
    strings: Strings | None = None


def numbers(prefix: str, values: np.ndarray, decimals: int = 0) -> Column:
    """Numbers without trailing zeros beyond two decimals. NaN leaves the field out."""
    scaled = np.rint(np.clip(values * 10.0**decimals, -9e18, 9e18))
    return Column(prefix, np.where(np.isnan(scaled), _ABSENT, scaled).astype(np.int64), decimals)


def choices(prefix: str, strings: Strings | Iterable[str], index: np.ndarray) -> Column:
    """`strings[index]`. An empty string leaves the field out."""
    strings = strings if isinstance(strings, Strings) else Strings.of(strings)
    return Column(
        prefix, np.where(np.diff(strings.offsets)[index] > 0, index.astype(np.int64), _ABSENT), -1, strings
    )


def render(columns: list[Column], end: str = "\n") -> Strings:
    """Each row's fields, and then `end`."""
    pools = [Strings.of([*(column.prefix for column in columns), end])]
    count, rows = len(columns) + 1, len(columns[0].values)
    values, size = np.empty((len(columns), rows), np.int64), rows * len(pools[0].data)
    for row, column in zip(values, columns, strict=True):
        row[:] = column.values
        if column.strings is None:
            size += rows * (3 + max(column.decimals, len(str(np.abs(row).max(initial=0)))))
        else:
            present = row != _ABSENT
            size += int(np.diff(column.strings.offsets)[row[present]].sum())
            row[present] += count
            count += len(column.strings.offsets) - 1
            pools.append(column.strings)
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(pool.offsets) for pool in pools)]))
    pool = Strings(np.concatenate([pool.data for pool in pools]), offsets)
    text = Strings(np.empty(size, np.uint8), np.zeros(rows + 1, np.int64))
    _render(values, np.array([column.decimals for column in columns]), pool, text)
    return Strings(text.data[: text.offsets[-1]], text.offsets)


@inline
def _put_string(out: np.ndarray, at: int, pool: Strings, index: int) -> int:
    for place in range(pool.offsets[index], pool.offsets[index + 1]):
        out[at] = pool.data[place]
        at += 1
    return at


@inline
def _put_number(out: np.ndarray, at: int, value: int, decimals: int) -> int:
    if value < 0:
        out[at], value = _MINUS, -value
        at += 1
    while decimals > 2 and value % 10 == 0:
        value, decimals = value // 10, decimals - 1
    digits, rest = 1, value
    while rest >= 10:
        digits, rest = digits + 1, rest // 10
    end = at + max(digits, decimals + 1) + (decimals > 0)
    for place in range(end - 1, at - 1, -1):
        if decimals and place == end - 1 - decimals:
            out[place] = _POINT
        else:
            out[place], value = _ZERO + value % 10, value // 10
    return end


@hot
def _render(values: np.ndarray, decimals: np.ndarray, pool: Strings, text: Strings) -> None:
    at = text.offsets[0]
    for row in range(values.shape[1]):
        for column in range(len(decimals)):
            if values[column, row] != _ABSENT:
                at = _put_string(text.data, at, pool, column)
                if decimals[column] < 0:
                    at = _put_string(text.data, at, pool, values[column, row])
                else:
                    at = _put_number(text.data, at, values[column, row], decimals[column])
        at = text.offsets[row + 1] = _put_string(text.data, at, pool, len(decimals))
