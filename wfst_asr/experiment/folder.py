"""An experiment's folder: its lock, the files published at its top, and removing what is stale."""

import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wfst_asr.base import scratch
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath, atomic_path, flush_to_disk, read_text, write_text
from wfst_asr.base.locks import file_lock
from wfst_asr.experiment.job import check_version
from wfst_asr.experiment.reuse.file_hashes import FileHashes, file_hash

log = logging.getLogger(__name__)

RESULTS = "results.json"

_LEDGER = ".published.json"
_STAGE = re.compile(r"[\w-]+-[0-9a-f]{16}")
_CACHED = re.compile(
    rf"graph-[0-9a-f]{{32}}|checkpoint-{_STAGE.pattern}|(?P<corpus>{_STAGE.pattern})-(train|dev|test)"
)


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Wait for any other run in this folder, and delete what killed runs left unfinished."""
    with file_lock(out / ".lock", f"another run in {out}"):
        for pattern in ("", "stages/", "cache/**/"):
            scratch.remove_partials(out, pattern)
        yield


class Publisher:
    """Writes the files at the top of the folder, but never over one that a user has written or edited.

    A ledger tells them apart. For each file name, it maps the hash of the content that we wrote to a hash
    of what that was made from.
    """

    def __init__(self, out: Path) -> None:
        self.out, self.hashes = out, FileHashes(out / "cache" / "file-hashes")
        self._ledger = _read_ledger(out)

    def path(self, name: str) -> Path:
        """Where a file goes: under its name, or with a prefix if a user's file has that."""
        path = self.out / name
        while path.is_symlink() or (
            path.exists() and self._content(path) not in self._ledger.get(path.name, {})
        ):
            path = path.with_name(f"wfst-asr-{path.name}")
        return path

    def publish(self, name: str, source: str | None, write: Callable[[Path], None]) -> Path:
        """Have `write` make the file, unless it was last made from the same `source`."""
        path = self.path(name)
        before, content = self._ledger.get(path.name, {}), self._content(path)
        if source is not None and before.get(content) == source:
            return path
        if path.name != name:
            log.warning(
                "%s is not this experiment's own, so it stays; writing %s", self.out / name, path.name
            )
        with atomic_path(path) as partial:
            write(partial)
            flush_to_disk(partial)
            # The ledger gets both versions first, so the file is known as ours wherever a kill comes.
            kept = {content: before[content]} if content in before else {}
            self._ledger[path.name] = kept | {file_hash(partial): source or ""}
            write_text(self.out / _LEDGER, json.dumps(self._ledger))
        return path

    def _content(self, path: Path) -> str:
        return (self.hashes.of([path])[0] or "") if path.is_file() else ""


def read_results(out: StrPath) -> dict[str, Any]:
    """The results.json of the last run in an experiment's folder. It needs neither recipe nor corpus."""
    ours = [Path(out, name) for name in _read_ledger(Path(out)) if name.endswith(RESULTS)]
    path = max((path for path in ours if path.exists()), key=lambda p: p.stat().st_mtime_ns, default=None)
    path = path or Path(out, RESULTS)
    if not path.is_file():
        raise InputError(f"this is no experiment's folder, or its first run hasn't ended: no {RESULTS}", out)
    try:
        results = json.loads(read_text(path))
        check_version(results, Path(out))
        folders = [
            stage["folder"].removeprefix("stages/") for stage in results["stages"] + results["systems"]
        ]
        if results.keys() >= {"recipe", "final"} and folders and all(map(_STAGE.fullmatch, folders)):
            return results
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        pass
    raise InputError("these are not an experiment's results; run its recipe again", path)


def clean(out: StrPath, *, dry_run: bool = False) -> dict[Path, int]:
    """Delete the stages that the last finished run didn't use, their features, and the cached graphs.

    Gives the bytes of each path that is deleted, or with `dry_run` would be.
    """
    out = Path(out)
    read_results(out)  # A wrong folder is refused before it gets a lock file.
    with locked(out):
        used = {Path(stage["folder"]).name for stage in read_results(out)["stages"]}
        stale = [
            path for path in out.glob("stages/*") if _STAGE.fullmatch(path.name) and path.name not in used
        ]
        stale += [
            path
            for path in out.glob("cache/*")
            if (match := _CACHED.fullmatch(path.name)) and match["corpus"] not in used
        ]
        sizes = {
            path: sum(each.lstat().st_size for each in [path, *path.rglob("*")]) for path in sorted(stale)
        }
        for path in [] if dry_run else sizes:
            remove_stage(path)
        return sizes


def remove_stage(path: Path) -> None:
    """Delete a folder so that, if this is cut short, what is left never passes for finished."""
    if path.exists():
        scratch.remove(path.rename(scratch.partial_path(path.parent)))


def _read_ledger(out: Path) -> dict[str, dict[str, str]]:
    try:
        entries = json.loads(read_text(out / _LEDGER)).items()
        return {name: dict(versions) for name, versions in entries if Path(name).name == name}
    except InputError, ValueError, TypeError, AttributeError:
        return {}
