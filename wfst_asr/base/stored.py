"""Classes that are stored field by field, with their trees derived from their type annotations.

A subclass of `Stored` writes no conversions of its own. Reading checks each value against its annotation,
since a file may come from anywhere; what types can't say, such as the range of an index, is left to the
constructor. A field that a file lacks takes its default, so a new field needs no migration.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    NamedTuple,
    Self,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from wfst_asr.base import storage
from wfst_asr.base.files import StrPath
from wfst_asr.base.storage import Tree, require


class Codec(NamedTuple):
    """How a value becomes part of a tree, and back. `Annotated[T, Codec(...)]` gives a field its own."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_CODECS: dict[type, Codec] = {}


class Stored:
    """A class whose constructor's parameters are also its attributes, as those of a dataclass are."""

    stored_names: ClassVar[dict[str, str]] = {}
    """The name in files of each field that is called something else there."""

    def to_tree(self) -> Tree:
        return _fields_codec(type(self)).write(self)

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return _fields_codec(cls).read(tree)


class StoredFile(Stored):
    """A stored class with a file format of its own: `file_format` is the kind and the current version."""

    file_format: ClassVar[tuple[str, int]]

    def save(self, path: StrPath) -> None:
        storage.save(path, *self.file_format, self.to_tree())

    @classmethod
    def load(cls, path: StrPath) -> Self:
        return storage.load(path, *cls.file_format, cls.from_tree)


def _fields_codec(cls: type) -> Codec:
    return _CODECS.get(cls) or _CODECS.setdefault(cls, _new_fields_codec(cls))


def _new_fields_codec(cls: type) -> Codec:
    hints, renamed = get_type_hints(cls, include_extras=True), getattr(cls, "stored_names", {})
    fields = {
        renamed.get(name, name): (name, _codec(hints[name])) for name in inspect.signature(cls).parameters
    }
    return Codec(
        lambda value: {key: codec.write(getattr(value, name)) for key, (name, codec) in fields.items()},
        lambda tree: cls(**{fields[key][0]: fields[key][1].read(part) for key, part in tree.items()}),
    )


def _codec(hint: Any) -> Codec:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return next((each for each in arguments if isinstance(each, Codec)), None) or _codec(arguments[0])
    if origin in (Union, UnionType):
        (inner,) = (_codec(each) for each in arguments if each is not NoneType)
        return Codec(
            lambda value: None if value is None else inner.write(value),
            lambda part: None if part is None else inner.read(part),
        )
    if origin in (tuple, list):
        item = _codec(arguments[0])
        return Codec(
            lambda values: list(map(item.write, values)),
            lambda parts: origin(map(item.read, _as(list, parts))),
        )
    if origin in (dict, Mapping):
        entry = _codec(arguments[1])
        return Codec(
            lambda values: {key: entry.write(value) for key, value in values.items()},
            lambda parts: {key: entry.read(part) for key, part in parts.items()},
        )
    if hasattr(hint, "from_tree"):
        return Codec(lambda value: value.to_tree(), hint.from_tree)
    if isinstance(hint, type) and (is_dataclass(hint) or hasattr(hint, "_fields")):
        return _fields_codec(hint)
    return _plain_codec(type(arguments[0]) if origin is Literal else hint)


def _plain_codec(kind: Any) -> Codec:
    if kind is Path:
        return Codec(str, Path)
    if kind not in (Any, str, bool, int, float, np.ndarray):
        raise TypeError(f"a field of the type {kind} needs a Codec")
    accepted = {Any: object, float: int | float}.get(kind, kind)
    return Codec(lambda value: value, lambda part: _as(accepted, part))


def _as(kind: Any, part: Any) -> Any:
    require(isinstance(part, kind), "a field has the wrong type")
    return part
