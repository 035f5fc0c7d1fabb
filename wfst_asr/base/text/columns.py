"""Writing rows of numbers and words as text, without a Python call for each row.

A table is a list of columns, and each column is an array of integers: numbers scaled by a power of ten,
or places in a pool of strings. One kernel then prints all the rows into one array of bytes.

Formatting each row in Python takes four times as long, which would be most of the time of writing lattices.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline
from wfst_asr.base.text.decimals import print_number

_ABSENT = np.iinfo(np.int64).min


class Strings(NamedTuple):
    """String i is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> Strings:
        encoded = [text.encode() for text in texts]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))


class Column(NamedTuple):
    """For each row, `prefix` and a value, or nothing."""

    prefix: str
    values: np.ndarray
    """int64: each row's number times `10 ** decimals`, or its place among `strings`."""
    decimals: int = 0
    """-1 for a column of strings."""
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
    """A string for each row: its fields, and then `end`."""
    # The kernel takes one pool of strings: each column's prefix, then `end`, then the columns' own strings.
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
def _put_number(out: np.ndarray, at: int, scaled: int, decimals: int) -> int:
    while decimals > 2 and scaled % 10 == 0:
        scaled, decimals = scaled // 10, decimals - 1
    return print_number(out, at, scaled, decimals)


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
