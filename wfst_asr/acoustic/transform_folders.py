"""Folders that hold a transform for each speaker, in our format or HTK's."""

import re
import threading
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.htk.importing import Paths, as_paths
from wfst_asr.acoustic.htk.mmf.items import ItemFile
from wfst_asr.acoustic.htk.transform_reader import TransformReader
from wfst_asr.acoustic.htk.transform_writer import TransformWriter
from wfst_asr.base import files, storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.mappings import LazyMapping

SUFFIX = ".transform"

_MACRO = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:~([a-z])|<adaptkind>|:k)", re.IGNORECASE)


def read_transforms(folders: Paths, model: Model) -> Mapping[str, Transform]:
    """Each speaker's transform, read when it is asked for.

    A file is named after its speaker, with one extension: `fcaw.transform`, or `fcaw.cmllr` from HTK.
    If a speaker has several, those that are the parent of another are passed over, and the first folder wins.
    The parents and classes that HTK's files name may also lie in folders beside the given ones.
    """
    return _Transforms(as_paths(folders), model)


def write_transforms(
    transforms: Mapping[str, Transform],
    folder: StrPath,
    *,
    htk: bool = False,
    model: Model | None = None,
    binary: bool = False,
) -> None:
    """Write a file for each speaker.

    With `htk` they are HTK's files, text or `binary`, with the kind as their extension, beside their
    class files. Give the `model` then, unless they are global and it has no projection or spaces.
    """
    if binary and not htk:
        raise WfstAsrError("only HTK's transform files have a text and a binary form")
    writer = TransformWriter(folder, model, binary=binary) if htk else None
    for speaker, transform in transforms.items():
        if writer:
            writer.write(transform, f"{files.file_name(speaker)}.{transform.kind}")
        else:
            transform.save(Path(folder) / f"{files.file_name(speaker)}{SUFFIX}")


class _Transforms(LazyMapping[Transform]):
    def __init__(self, folders: list[Path], model: Model) -> None:
        self._folders, self._model = folders, model
        self._reader: TransformReader | None = None
        self._lock = threading.Lock()
        self._entries: dict[str, list[Path]] = {}
        for folder in dict.fromkeys(folders):
            if not folder.is_dir():
                raise InputError("this is not a folder of transforms", folder)
            for path in _transform_files(folder):
                self._entries.setdefault(unquote(files.plain_name(path).stem), []).append(path)
        if not self._entries:
            raise WfstAsrError(f"there are no transforms in {', '.join(map(str, folders))}")

    def __getitem__(self, speaker: str) -> Transform:
        path = self._choose(self._entries[speaker])
        if path.suffix == SUFFIX or storage.kind_of(path):
            transform = Transform.load(path)
            try:
                transform.check(self._model)
            except WfstAsrError as error:
                raise InputError(str(error), path) from None
            return transform
        with self._lock:
            self._reader = self._reader or TransformReader.near(self._model, self._folders)
            return self._reader.transform_file(path)

    def _choose(self, paths: list[Path]) -> Path:
        if len(paths) == 1:
            return paths[0]
        parents = {name for path in paths if not storage.kind_of(path) for name in _parent_names(path)}
        last = [path for path in paths if files.plain_name(path).name not in parents] or paths
        if len(rivals := [path.name for path in last if path.parent == last[0].parent]) > 1:
            raise InputError(
                f"{' and '.join(rivals)} are for one speaker; keep them in separate folders", last[0].parent
            )
        return last[0]


def _transform_files(folder: Path) -> list[Path]:
    types = {path: _first_macro(path) for path in sorted(folder.glob("[!.]*")) if path.is_file()}
    found = {path for path, macro in types.items() if macro == "a"}
    # A file of no known type with a transform's extension is a damaged one, and must not go unnoticed.
    suffixes = {SUFFIX, *(files.plain_name(path).suffix for path in found)} - {""}
    return [p for p in types if p in found or (not types[p] and files.plain_name(p).suffix in suffixes)]


def _first_macro(path: Path) -> str:
    """The letter of the macro type that a file defines, with "a" for any transform; else an empty string."""
    try:
        if storage.kind_of(path) == "transform":
            return "a"
        if not (match := _MACRO.match(next(files.read_chunks(path, 256), b""))):
            return ""
        macro = (match[1] or b"a").decode().lower()
        # A transform's classes and parts may be defined ahead of it.
        return "a" if macro in "bgfxy" and re.search(rb"~a\s", files.read_bytes(path)) else macro
    except InputError:
        return ""


def _parent_names(path: Path) -> list[str]:
    items = ItemFile(path).items
    return [
        item.args[0] for before, item in pairwise(items) if (before.key, item.key) == ("PARENTXFORM", "~a")
    ]
