"""The container of every stored format: a versioned tree of JSON values and arrays.

A file is a safetensors file. Its one metadata entry holds the kind, the version, a checksum and
the tree, in which `{"$array": name}` stands for each array, and `{"$json": name}` for a long list whose
text is an array of bytes. Equal large arrays are stored once, and are one array when loaded. Nothing in
a file is ever run.
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath, atomic_path
from wfst_asr.base.guard import will_read

Tree = dict[str, Any]

_KEY = "wfst-asr"
_SHARED_BYTES = 1 << 16
_LONG_LIST = 100


def save(path: StrPath, kind: str, version: int, tree: Tree) -> None:
    """Store nested dicts, lists, JSON values and numeric arrays, atomically."""
    text, arrays = _flatten(tree, share=True)
    header = {"kind": kind, "version": version, "checksum": _checksum(text, arrays), "tree": text}
    with atomic_path(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, scratch, {_KEY: json.dumps(header)})
        except safetensors.SafetensorError as error:
            raise WfstAsrError(f"{path}: {error}") from None
        scratch.chmod(mode)  # safetensors makes files that only their owner can read.


def load[T](path: StrPath, kind: str, version: int, build: Callable[[Tree], T]) -> T:
    """Open what `save` stored and pass its tree to `build`.

    `build` checks every index with `require`, since a file may come from anywhere. Whatever it
    raises on a tree of the wrong shape becomes an `InputError`.
    """
    found = kind_of(path)
    if found != kind:
        raise InputError(f"this is not a wfst-asr {kind} file" + (f" but a {found}" if found else ""), path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            if header["version"] > version:
                raise InputError(f"this {kind} has format {header['version']}; upgrade wfst-asr", path)
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        require(header["checksum"] == _checksum(header["tree"], arrays), "its checksum is wrong")
        return build(_restore(header["tree"], arrays))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"the {kind} is damaged: {error}", path) from None


def kind_of(path: StrPath) -> str | None:
    """What a stored file holds, or None for a file of another program."""
    if Path(path).is_fifo():  # A look into a pipe would use up its start.
        return None
    will_read(path)
    try:
        with Path(path).open("rb") as stream:
            start = stream.read(64)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    if f'{{"__metadata__":{{"{_KEY}"'.encode() not in start:
        return None
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return str(json.loads(file.metadata()[_KEY])["kind"])
    except safetensors.SafetensorError, LookupError, TypeError, ValueError:
        raise InputError("the file is damaged or cut short", path) from None


def fingerprint(tree: Any) -> str:
    """A short hash of anything that `save` could store."""
    return _checksum(*_flatten(tree))


def require(condition: Any, cause: str) -> None:
    """Raise ValueError unless the condition holds."""
    if not condition:
        raise ValueError(cause)


def require_indices(indices: np.ndarray, size: int, what: str, *, lowest: int = 0) -> None:
    """Check that an array holds whole numbers from `lowest` up to, but not including, `size`."""
    in_range = indices.size == 0 or (indices.min() >= lowest and indices.max() < size)
    require(indices.dtype.kind in "iu" and in_range, f"{what} are out of range")


def require_offsets(offsets: np.ndarray, rows: int, size: int, what: str) -> None:
    """Check that `offsets` cuts `size` items into `rows` consecutive runs."""
    require(offsets.dtype.kind in "iu" and offsets.shape == (rows + 1,), f"{what} have the wrong shape")
    ordered = offsets[0] == 0 and offsets[-1] == size and (offsets[1:] >= offsets[:-1]).all()
    require(ordered, f"{what} are out of order")


def _flatten(tree: Any, *, share: bool = False) -> tuple[str, dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}
    names: dict[str, str] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a {type(value).__name__} can't be stored")
        name, array = str(len(arrays)), np.ascontiguousarray(value)
        if share and array.nbytes >= _SHARED_BYTES:
            name = names.setdefault(_checksum("", {"": array}), name)
        arrays.setdefault(name, array)
        return {"$array": name}

    def dump(node: Any) -> str:
        return json.dumps(node, default=set_aside, separators=(",", ":"))

    def without_long_lists(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: without_long_lists(value) for key, value in node.items()}
        if not isinstance(node, list | tuple):
            return node
        if len(node) < _LONG_LIST:
            return [without_long_lists(value) for value in node]
        return {"$json": set_aside(np.frombuffer(dump(node).encode(), np.uint8))["$array"]}

    return dump(without_long_lists(tree) if share else tree), arrays


def _restore(text: str, arrays: dict[str, np.ndarray]) -> Any:
    def array(node: Tree) -> Any:
        return arrays[node["$array"]] if node.keys() == {"$array"} else node

    @cache
    def long_list(name: str) -> Any:
        return json.loads(arrays[name].tobytes(), object_hook=array)

    def part(node: Tree) -> Any:
        return long_list(node["$json"]) if node.keys() == {"$json"} else array(node)

    return json.loads(text, object_hook=part)


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_128(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
