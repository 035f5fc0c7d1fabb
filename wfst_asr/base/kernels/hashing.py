"""The hash table that all kernels use: it numbers 64-bit keys in the order in which they first come.

It uses open addressing with linear probing (Knuth's Algorithm L). The table holds no values. Numbers
are dense, so a kernel keeps its values in plain arrays, indexed by the key's number.

An item that doesn't fit in 64 bits, such as a long word or a set of states, takes its hash as its key.
If that key's number turns out to belong to a different item, the caller tries `key + 1`, and so on.

Numba's typed `Dict` does the same job, but needs reference counting, which `hot` kernels do without.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot, inline, signed

_GOLDEN = 0x9E3779B97F4A7C15
"""2^64 over the golden ratio. Multiplying by it scatters nearby keys (Fibonacci hashing)."""


class KeyTable(NamedTuple):
    """Kernels add keys with `number_key`. They must see to it that the keys don't outgrow `keys`."""

    slots: np.ndarray
    """(a power of two,) int32: one more than a key's number, or 0 if the slot is free."""
    keys: np.ndarray
    """(room,) int64: the key that has each number."""
    size: np.ndarray
    """(1,) int64: how many keys there are."""

    @classmethod
    def with_room(cls, room: int) -> KeyTable:
        """An empty table for `room` keys, which will fill at most half of its slots."""
        slots = np.zeros(2 << (room - 1).bit_length(), np.int32)
        return cls(slots, np.empty(room, np.int64), np.zeros(1, np.int64))

    @classmethod
    def of(cls, keys: np.ndarray, room: int) -> KeyTable:
        """A table for `room` keys that starts with these. With `used`, it makes a larger copy of a table."""
        table = cls.with_room(room)
        _add_keys(table, keys)
        return table

    def used(self) -> np.ndarray:
        """The keys, in the order of their numbers."""
        return self.keys[: self.size[0]]


@inline
def number_key(table: KeyTable, key: int) -> tuple[int, bool]:
    """A key's number, and whether the key is new, in which case it has just been added."""
    mask = np.uint64(len(table.slots) - 1)  # Unsigned indices spare numba's test for negative ones.
    slot = (np.uint64(key ^ key >> 29) * np.uint64(_GOLDEN)) >> np.uint64(32) & mask
    while table.slots[slot]:
        number = table.slots[slot] - 1
        if table.keys[np.uint64(number)] == key:
            return number, False
        slot = (slot + np.uint64(1)) & mask
    number = table.size[0]
    table.keys[number] = key
    table.slots[slot] = table.size[0] = number + 1
    return number, True


@inline
def mix(digest: int, value: int) -> int:
    """The hash of a sequence, from the hash of its start and its last value."""
    mixed = np.uint64(digest ^ value * 0x2545F4914F6CDD1D) * np.uint64(_GOLDEN)
    return signed(mixed ^ mixed >> np.uint64(29))


@hot
def _add_keys(table: KeyTable, keys: np.ndarray) -> None:
    for key in keys:
        number_key(table, key)
