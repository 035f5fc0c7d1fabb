"""The base of mappings whose values are costly, and so are made only when they are asked for."""

from collections.abc import Iterator, Mapping
from typing import Any


class LazyMapping[T](Mapping[str, T]):
    """A subclass fills `_entries` with what each value is made from, and makes it in `__getitem__`."""

    _entries: Mapping[str, Any]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
