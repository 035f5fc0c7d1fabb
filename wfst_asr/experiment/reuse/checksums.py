"""Making sure that a stage's files are on disk when it finishes, and still the same when it is reused."""

import json
import sys
from pathlib import Path

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import flush_to_disk, read_text, write_text
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.experiment.job import RECORD, LaterVersionError, read_record
from wfst_asr.experiment.reuse.file_hashes import FileHashes

CHECKSUMS = ".checksums.json"
"""In a stage's folder: the hash of each of its files, by relative path."""


def seal(folder: Path, hashes: FileHashes) -> None:
    """Flush a stage's files to disk and store their hashes, unless the stored ones still hold."""
    stored = _read_checksums(folder)
    # Files that are put in the folder later are not the stage's, and may come and go.
    names = list(stored or (str(path.relative_to(folder)) for path in _files(folder)))
    current = dict(zip(names, hashes.of(folder / name for name in names), strict=True))
    if current != stored:
        write_text(folder / CHECKSUMS, json.dumps(current, indent=1) + "\n")
        paths = [folder / name for name in [*names, CHECKSUMS] if (folder / name).exists()]
        flush_to_disk(*paths, *{path.parent for path in paths})


def find_damage(folder: Path, hashes: FileHashes) -> str | None:
    """What is wrong with a finished stage's files, if anything is."""
    try:
        read_record(folder)
        if (stored := _read_checksums(folder)) is None:
            _open_each_file(folder)
    except LaterVersionError:
        raise
    except InputError as error:
        return str(error)
    for name, expected in (stored or {}).items():
        if (found := hashes.of([folder / name])[0]) != expected:
            return f"{folder / name} {'has changed since it was written' if found else 'is missing'}"
    return None


def _files(folder: Path) -> list[Path]:
    ours = folder / RECORD, folder / CHECKSUMS
    return sorted(path for path in folder.rglob("*") if path.is_file() and path not in ours)


def _read_checksums(folder: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads(read_text(folder / CHECKSUMS)))
    except InputError, ValueError, TypeError, RecursionError:
        return None


def _open_each_file(folder: Path) -> None:
    """For a stage that has no list of checksums, rely on the checks that the formats have of their own."""
    if FeatureSet.exists(folder):
        FeatureSet.open(folder)
    for path in _files(folder):
        if kind := storage.kind_of(path):
            storage.load(path, kind, sys.maxsize, dict)
        elif path.suffix == ".json":
            try:
                json.loads(read_text(path))
            except ValueError:
                raise InputError("the file is damaged or cut short", path) from None
        elif not FeatureSet.exists(path.parent):
            with path.open("rb") as stream:
                if not any(stream.read(64)):  # This is how a file looks that never reached the disk.
                    raise InputError("the file is empty, or starts with zeros", path)
