"""A corpus's lattices on disk, an archive for each batch, so that memory doesn't grow with the corpus."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import xxhash

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base import guard, storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.parallel import parallel_map
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.lattice.formats.archive import LatticeArchive
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.speech import Speech

LatticeMaker = Callable[[Utterance, Scores], Lattice]
_Written = tuple[dict[str, int], dict[str, str]]
"""The archive of each lattice of a batch, and the cause for each one that is missing."""

KIND, VERSION = "lattice store", 1
_INDEX = "index.safetensors"


@dataclass(frozen=True)
class LatticeStore:
    """A folder of `.lats` archives, which every lattice command opens, and an index."""

    folder: Path
    archives: Mapping[str, int]
    """The number of each utterance's archive."""
    failed: Mapping[str, str]
    """Why the other utterances have no lattice."""

    @classmethod
    def make(cls, speech: Speech, model: Model, maker: LatticeMaker, folder: StrPath) -> LatticeStore:
        """Store `maker`'s lattice of each utterance. One that fails is logged and left out."""
        folder = Path(folder).resolve()
        (folder / _INDEX).unlink(missing_ok=True)

        def work(batch: SpeechBatch) -> _Written:
            return _write(*batch.attempt_each(maker), folder)

        return cls._gather(speech.map(model, work, progress="lattices", processes=True), speech, folder)

    def changed(self, speech: Speech, change: Callable[[Lattice], Lattice], folder: StrPath) -> LatticeStore:
        """A new store of the lattices that the speech uses, each after a `change` that needs no features."""
        folder, groups = Path(folder).resolve(), dict[int | None, list[str]]()
        for name in (one.name for one in speech.utterances):
            groups.setdefault(self.archives.get(name), []).append(name)

        def work(names: list[str]) -> _Written:
            read, lattices, failures = self.reader(), {}, {}
            for name in names:
                try:
                    lattices[name] = change(read(name))
                except WfstAsrError as error:
                    failures[name] = str(error)
            return _write(lattices, failures, folder)

        written = parallel_map(work, list(groups.values()), progress="lattices", processes=True)
        return self._gather(written, speech, folder)

    @classmethod
    def _gather(cls, written: Iterable[_Written], speech: Speech, folder: Path) -> LatticeStore:
        archives, failed = dict[str, int](), dict[str, str]()
        for made, failures in written:
            archives |= made
            failed |= failures
            speech.skip(failures)
        if not archives:
            raise WfstAsrError("no utterance has a usable lattice")
        tree = {"archives": list(archives.items()), "failed": list(failed.items())}
        storage.save(folder / _INDEX, KIND, VERSION, tree)
        return cls(folder, archives, failed)

    @classmethod
    def open(cls, folder: StrPath) -> LatticeStore:
        """What `make` stored."""

        def build(tree: storage.Tree) -> LatticeStore:
            archives = {str(name): int(number) for name, number in tree["archives"]}
            return cls(Path(folder).resolve(), archives, dict(tree["failed"]))

        return storage.load(Path(folder, _INDEX), KIND, VERSION, build)

    @staticmethod
    def will_make(folder: StrPath) -> None:
        """Refuse a folder in which a new store could replace an input."""
        archives = Path(folder).glob("[0-9a-f]" * 16 + ".lats")
        guard.will_write_in(folder, [_INDEX, *(archive.name for archive in archives)])

    @staticmethod
    def is_in(folder: StrPath) -> bool:
        """Whether a folder holds a store."""
        return Path(folder, _INDEX).is_file() and storage.kind_of(Path(folder, _INDEX)) == KIND

    def reader(self) -> Callable[[str], Lattice]:
        """A function from a name to its lattice, which keeps the last archive open."""
        opened: dict[int, LatticeArchive] = {}

        def read(name: str) -> Lattice:
            if (number := self.archives.get(name)) is None:
                raise WfstAsrError(self.failed.get(name, "it has no lattice"))
            if (archive := opened.get(number)) is None:
                opened.clear()
                archive = opened[number] = LatticeArchive(_path(self.folder, number))
            if name not in archive:
                raise InputError(f"the lattice of {name} is missing", archive.path)
            return archive[name]

        return read

    def __iter__(self) -> Iterator[Lattice]:
        return map(self.reader(), self.archives)


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number:016x}.lats"


def _write(lattices: Mapping[str, Lattice], failures: dict[str, str], folder: Path) -> _Written:
    number = xxhash.xxh3_64_intdigest(next(iter(lattices), "").encode(errors="surrogatepass"))
    if lattices:
        LatticeArchive.write(
            (one.replace(name=name) for name, one in lattices.items()), _path(folder, number)
        )
    return dict.fromkeys(lattices, number), failures
