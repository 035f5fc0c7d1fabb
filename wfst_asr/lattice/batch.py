"""One job on many lattices, in parallel. A lattice that fails is named and skipped."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from wfst_asr.base import files, guard
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.parallel import parallel_map
from wfst_asr.lattice.formats.files import Source, find
from wfst_asr.lattice.formats.format import KaldiOptions
from wfst_asr.lattice.formats.table import format_named, write
from wfst_asr.lattice.lattice import ConfusionNetwork, Lattice
from wfst_asr.lattice.risk.combination import combine, normalized_weights

log = logging.getLogger(__name__)


_CHUNK = 8
"""Lattices to a task: most take less time than it takes to reach a worker."""


def map_in_chunks[R](
    work: Callable[[Any], R], items: Sequence[Any], *, progress: str, processes: bool
) -> Iterator[R]:
    """`parallel_map`, with several items to a task."""
    size = max(1, min(_CHUNK, len(items) // 32))
    chunks = [items[first : first + size] for first in range(0, len(items), size)]
    done = parallel_map(lambda chunk: list(map(work, chunk)), chunks, progress=progress, processes=processes)
    return (result for chunk in done for result in chunk)


class Batch[T: (Lattice, ConfusionNetwork)]:
    """Lattices to work on. After a job, `failed` has the names of those that were skipped."""

    def __init__(self, sources: Iterable[Source[T]]) -> None:
        self.sources: list[Source[T]] = list(sources)
        self.failed: list[str] = []
        self.processes = True
        """Whether jobs run in forked processes, as suits pynini. A job that runs a network needs threads."""

    @staticmethod
    def of(paths: Iterable[StrPath], *, kaldi: KaldiOptions | None = None) -> Batch[Lattice]:
        """The lattices of some files, archives, folders and lists."""
        return Batch(find(paths, kaldi=kaldi or KaldiOptions()))

    @staticmethod
    def of_transcripts(path: StrPath) -> Batch[Lattice]:
        """A lattice of one path for each transcript of a label file or a corpus."""
        from wfst_asr.corpus.results import read_transcripts

        found = read_transcripts(path)
        return Batch(Source(each.name, Path(path), partial(Lattice.from_words, each)) for each in found)

    def then(self, change: Callable[[T], T]) -> Batch[T]:
        """The same lattices, each of which goes through `change` when it is loaded."""

        def load(source: Source[T]) -> T:
            return change(source.load())

        return Batch(source._replace(load=partial(load, source)) for source in self.sources)

    def map[R](self, job: Callable[[T], R], *, same_names: bool = False) -> Iterator[R]:
        """The job's results in order. A lattice with an earlier one's name fails, unless `same_names`."""
        first: dict[str, int] = {}
        for index, source in enumerate(self.sources):
            first.setdefault(source.name, index)

        def attempt(index: int) -> tuple[Any, str | None]:
            source = self.sources[index]
            try:
                if first[source.name] != index and not same_names:
                    raise InputError(
                        f"{self.sources[first[source.name]].path} has the same name", source.path
                    )
                return job(source.load()), None
            except InputError as error:
                return None, str(error)
            except (WfstAsrError, MemoryError) as error:
                return None, f"{source.path}: {str(error) or 'out of memory'}"

        outcomes = map_in_chunks(
            attempt, range(len(self.sources)), progress="lattices", processes=self.processes
        )
        for source, (result, problem) in zip(self.sources, outcomes, strict=True):
            if problem is None:
                yield result
            else:
                log.error("skipped %s: %s", source.name, problem)
                self.failed.append(source.name)

    def write(
        self,
        job: Callable[[T], Lattice],
        out: StrPath,
        *,
        suffix: str = ".lat",
        kaldi: KaldiOptions | None = None,
    ) -> None:
        """Write the job's lattices to a file that `write` knows, or else to `out/NAME + suffix`."""
        options = kaldi or KaldiOptions()
        if chosen := format_named(out):
            chosen.write(self.map(lambda lattice: chosen.encode(job(lattice), options)), Path(out), options)
        elif "/" in suffix or not format_named(f"name{suffix}"):
            raise WfstAsrError(f"{suffix} is no ending of a lattice file; try .lat or .lat.gz")
        else:
            self.save(lambda lattice, path: write(job(lattice), path, kaldi=options), out, suffix)

    def will_save(self, folder: StrPath, suffix: str) -> None:
        """Refuse a folder in which some lattice's own file would replace an input."""
        names = (files.file_name(source.name) + suffix for source in self.sources)
        guard.will_write_in(folder, names, inputs={source.path for source in self.sources})

    def save(self, job: Callable[[T, Path], object], folder: StrPath, suffix: str) -> None:
        """Let the job write each lattice's own file, `folder/NAME + suffix`."""
        self.will_save(folder, suffix)

        def save_one(lattice: T) -> None:
            name = files.file_name(lattice.name) + suffix
            if len(name.encode(errors="replace")) > 255:
                raise WfstAsrError("its name is too long for a file")
            job(lattice, Path(folder, name))

        for _ in self.map(save_one):
            pass


def combined(
    systems: Sequence[Batch[Lattice]],
    weights: Sequence[float] | None = None,
    *,
    method: Literal["mbr", "cnc"] = "mbr",
    scale: float | None = None,
) -> Batch[ConfusionNetwork]:
    """For each utterance, `combine` of the systems' lattices with its name.

    Systems of one lattice each are taken to be of one utterance, whatever their names.
    """
    shares = normalized_weights(weights, len(systems))
    single = all(len(system.sources) == 1 for system in systems)
    groups: dict[str, dict[int, Source[Lattice]]] = {}
    for number, system in enumerate(systems):
        for source in system.sources:
            group = groups.setdefault(systems[0].sources[0].name if single else source.name, {})
            if group.setdefault(number, source) is not source:
                raise InputError(f"one system has two lattices named {source.name}", source.path)

    def load(name: str, group: dict[int, Source[Lattice]]) -> ConfusionNetwork:
        lattices = [source.load() for source in group.values()]
        if len(group) < len(systems):
            log.warning("%s: only %d of the %d systems have it", name, len(group), len(systems))
        return combine(lattices, shares[list(group)].tolist(), method=method, scale=scale)

    return Batch(
        Source(name, group[min(group)].path, partial(load, name, group)) for name, group in groups.items()
    )
