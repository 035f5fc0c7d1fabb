"""The features of many utterances, kept on disk so that memory doesn't grow with the corpus."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath, atomic_write
from wfst_asr.base.guard import check_replacement, will_read
from wfst_asr.base.parallel import parallel_map
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.analysis import Analyser, normalise_energy
from wfst_asr.features.audio import feature_header, open_audio
from wfst_asr.features.conversion import conform
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_file import read_htk
from wfst_asr.features.kaldi_matrices import is_matrix
from wfst_asr.features.moments import Moments

log = logging.getLogger(__name__)

_KIND, _VERSION = "feature set", 1
_INDEX, _FRAMES = "index.safetensors", "statics.f32"
_NUMBER = np.dtype("<f4")


class FeatureSet:
    """Static features in a folder, finished as each utterance is loaded. Safe to share among threads.

    `utterances` are those that have features; `failed` maps the name of each other one to the cause.
    Methods take an utterance or its name.
    """

    def __init__(self, folder: Path, tree: storage.Tree) -> None:
        """Use `extract` or `open`."""
        self.folder = folder
        self.front_end = FrontEnd.from_tree(tree["front_end"])
        self.utterances = tuple(Utterance.from_tree(entry) for entry in tree["utterances"])
        self.failed: dict[str, str] = dict(tree["failed"])
        self.fingerprint: str = tree["fingerprint"]
        """A hash of all the frames in the folder."""
        self._shapes, self._counts, self._vectors = tree["shapes"], tree["counts"], tree["moments"]
        total, size = len(self.utterances), self.front_end.static_dimension
        fits = self._shapes.shape == (total, 2) and self._counts.shape == (total,)
        storage.require(fits and self._vectors.shape == (total, 3, size), "its tables have the wrong shape")
        storage.require_indices(self._shapes, 1 << 31, "frame counts", lowest=1)
        storage.require(np.isfinite(self._vectors).all(), "a mean or variance is not a finite number")
        sizes = self._shapes.prod(axis=1, dtype=np.int64) * _NUMBER.itemsize
        self._offsets = np.concatenate([[0], np.cumsum(sizes)])
        frames = folder / _FRAMES
        whole = frames.is_file() and frames.stat().st_size == self._offsets[-1]
        storage.require(whole, f"{_FRAMES} is missing or has the wrong size")
        self._all = self.utterances
        self._rows = {utterance.name: row for row, utterance in enumerate(self._all)}
        by_speaker = defaultdict(list)
        for row, utterance in enumerate(self._all):
            by_speaker[utterance.speaker].append(self._own_moments(row))
        self._speakers = {speaker: Moments.pool(parts) for speaker, parts in by_speaker.items()}

    @classmethod
    def extract(
        cls,
        utterances: Iterable[Utterance],
        front_end: FrontEnd,
        folder: StrPath,
        *,
        speeds: Sequence[float] = (1.0,),
        warps: Mapping[str, float] | None = None,
        log_failures: bool = True,
    ) -> FeatureSet:
        """Compute or read the static features of each utterance, in parallel, and store them in `folder`.

        A speed other than 1 gives a copy of each utterance, played that much faster, whose name and
        speaker start with `sp0.9-` or the like. `warps` gives speakers their VTLN factors; a copy's
        speaker has the original's unless it has its own. An utterance that fails is left out.
        """
        if not speeds or not all(0.5 <= speed <= 2 for speed in speeds):
            raise WfstAsrError("give at least one speed, each from 0.5 to 2")
        groups = [(original, [_at_speed(original, speed) for speed in speeds]) for original in utterances]
        names = Counter(member.name for _, members in groups for member in members)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise WfstAsrError(f"more than one utterance is named {repeated[0]}")
        factors = warps or {}

        def analyse(group: tuple[Utterance, list[Utterance]]) -> list[tuple[np.ndarray, Moments]] | str:
            original, members = group
            usual = factors.get(original.speaker, 1.0)
            member_warps = [factors.get(member.speaker, usual) for member in members]
            try:
                return read_statics(original, front_end, list(zip(speeds, member_warps, strict=True)))
            except InputError as error:
                return str(error)
            except (WfstAsrError, OSError) as error:
                return f"{original.path}: {error}"

        def results() -> Iterator[tuple[Utterance, tuple[np.ndarray, Moments] | str]]:
            for (_, members), found in zip(
                groups, parallel_map(analyse, groups, progress="features"), strict=True
            ):
                for place, member in enumerate(members):
                    yield member, found if isinstance(found, str) else found[place]

        return cls.store(results(), front_end, folder, log_failures=log_failures)

    @classmethod
    def store(
        cls,
        results: Iterable[tuple[Utterance, tuple[np.ndarray, Moments] | str]],
        front_end: FrontEnd,
        folder: StrPath,
        *,
        log_failures: bool = True,
    ) -> FeatureSet:
        """Store each utterance's static features and moments as they come, or the reason why it has none."""
        folder = Path(folder)
        check_replacement(folder / _INDEX)
        (folder / _INDEX).unlink(missing_ok=True)  # An old index must never describe new frames.
        good, shapes, moments, failed = [], [], [], {}
        digest = xxhash.xxh3_128()
        with atomic_write(folder / _FRAMES) as stream:
            for utterance, result in results:
                if isinstance(result, str) or len(result[0]) == 0:
                    short = f"{utterance.path}: the audio is shorter than one frame"
                    failed[utterance.name] = result if isinstance(result, str) else short
                    if log_failures:
                        log.warning("%s: %s", utterance.name, failed[utterance.name])
                    continue
                frames = np.ascontiguousarray(result[0], _NUMBER)
                stream.write(frames.data)
                digest.update(frames.data)
                good.append(utterance)
                shapes.append(frames.shape)
                moments.append(result[1])
        tree = {
            "front_end": front_end.to_tree(),
            "utterances": [utterance.to_tree() for utterance in good],
            "failed": list(failed.items()),
            "fingerprint": digest.hexdigest(),
            "shapes": np.array(shapes, np.int64).reshape(-1, 2),
            "counts": np.array([part.frames for part in moments], np.int64),
            "moments": np.array([part[1:] for part in moments]).reshape(-1, 3, front_end.static_dimension),
        }
        storage.save(folder / _INDEX, _KIND, _VERSION, tree)
        return cls(folder.resolve(), tree)

    @classmethod
    def open(cls, folder: StrPath) -> FeatureSet:
        """The set that `extract` stored in a folder, which may have been moved since.

        All the frames are read once, to check them against their hash.
        """
        features = _read_index(Path(folder).resolve())
        path = features.folder / _FRAMES
        will_read(path)
        with path.open("rb") as stream:
            if file_digest(stream, xxhash.xxh3_128).hexdigest() != features.fingerprint:
                raise InputError("the features are damaged: their checksum is wrong", path)
        return features

    @classmethod
    def cached(cls, folder: StrPath, make: Callable[[], FeatureSet]) -> FeatureSet:
        """The set in `folder` if it is there and undamaged, or else the one that `make` stores there."""
        if cls.exists(folder):
            try:
                return cls.open(folder)
            except InputError as error:
                log.warning("%s; computing the features again", error)
        return make()

    @staticmethod
    def exists(folder: StrPath) -> bool:
        """Whether `extract` finished in this folder."""
        return (Path(folder) / _INDEX).exists()

    def __len__(self) -> int:
        return len(self.utterances)

    def frame_count(self, utterance: Utterance | str) -> int:
        """The number of frames that `load` gives."""
        return int(self._shapes[self._row(utterance), 0])

    def load(self, utterance: Utterance | str, front_end: FrontEnd | None = None) -> np.ndarray:
        """(T, dimension) float32 finished features.

        Another `front_end` may differ from the set's in normalisation, differentials and splicing.
        """
        return self.load_all([utterance], front_end)

    def load_all(
        self, utterances: Sequence[Utterance | str], front_end: FrontEnd | None = None
    ) -> np.ndarray:
        """`load` of at least one utterance, end to end."""
        front_end = front_end or self.front_end
        if front_end is not self.front_end and not front_end.same_statics(self.front_end):
            raise WfstAsrError(f"the features in {self.folder} were made by another front end")
        rows = np.array([self._row(utterance) for utterance in utterances])
        ends = np.cumsum(self._shapes[rows].prod(axis=1, dtype=np.int64))
        values = np.empty(ends[-1], _NUMBER)
        with (self.folder / _FRAMES).open("rb") as stream:
            for offset, part in zip(self._offsets[rows].tolist(), np.split(values, ends[:-1]), strict=True):
                stream.seek(offset)
                if stream.readinto(part.data) != part.nbytes:
                    raise InputError("the file is cut short", self.folder / _FRAMES)
        moments = [self.moments(utterance, front_end) for utterance in utterances]
        return front_end.finish_all(values, self._shapes[rows], moments)

    def moments(self, utterance: Utterance | str, front_end: FrontEnd | None = None) -> Moments:
        """The moments that normalise an utterance: its own or its speaker's, as the front end says."""
        front_end, row = front_end or self.front_end, self._row(utterance)
        own, pooled = self._own_moments(row), self._speakers[self._all[row].speaker]
        centre = pooled if front_end.mean_norm == "speaker" else own
        return centre._replace(variance=(pooled if front_end.variance_norm == "speaker" else own).variance)

    def subset(self, utterances: Iterable[Utterance | str]) -> FeatureSet:
        """A view of some utterances, in the order given, less those that failed.

        Speakers keep the moments of the whole set, so each utterance keeps its features.
        """
        names = [_name(utterance) for utterance in utterances]
        rows = [self._row(name) for name in names if name not in self.failed]
        return self._view(rows, {name: self.failed[name] for name in names if name in self.failed})

    def __reduce__(self) -> tuple[Any, ...]:
        rows = np.array([self._rows[utterance.name] for utterance in self.utterances], np.int32)
        status = (self.folder / _INDEX).stat()
        return _reopen, (self.folder, (self.fingerprint, status.st_mtime_ns), rows, self.failed)

    def _view(self, rows: Iterable[int], failed: dict[str, str]) -> FeatureSet:
        view = object.__new__(FeatureSet)
        vars(view).update(vars(self), utterances=tuple(self._all[row] for row in rows), failed=failed)
        return view

    def _row(self, utterance: Utterance | str) -> int:
        name = _name(utterance)
        if name not in self._rows:
            raise WfstAsrError(f"{name} has no features: {self.failed.get(name, 'it is not in the set')}")
        return self._rows[name]

    def _own_moments(self, row: int) -> Moments:
        return Moments(self._counts[row], *self._vectors[row])


def read_statics(
    utterance: Utterance, front_end: FrontEnd, variants: Sequence[tuple[float, float]] = ((1.0, 1.0),)
) -> list[tuple[np.ndarray, Moments]]:
    """What `front_end.finish` takes, for each (speed, warp) of an utterance. The file is decoded once."""
    path, (start, end) = utterance.path, utterance.times(front_end.raw_format)
    if header := feature_header(path):
        if any(variant != (1, 1) for variant in variants):
            raise InputError("changing the speed or warp takes audio, not a feature file", path)
        if not (span := header.span(start, end)):
            cause = f"the segment lies outside the file's {header.frames} frames"
            raise InputError(cause if header.frames else "the feature file is empty", path)
        features = read_htk(path, span)
        if is_matrix(path):  # It states no period of its own.
            features = features._replace(period=front_end.frame_ticks)
        return [conform(features, front_end)] * len(variants)
    channel = front_end.channel if utterance.channel is None else utterance.channel
    with open_audio(path, start, end, channel, raw=front_end.raw_format) as (blocks, rate):
        analysers = [Analyser(front_end, rate, warp=warp, speed=speed) for speed, warp in variants]
        pieces = [[analyser.feed(block) for analyser in analysers] for block in blocks]
    if not pieces:
        raise InputError("the audio is empty", path)
    pieces.append([analyser.feed(np.empty(0), last=True) for analyser in analysers])
    wholes = (normalise_energy(np.concatenate(parts), front_end) for parts in zip(*pieces, strict=True))
    return [(statics, front_end.moments(statics)) for statics in wholes]


def _name(utterance: Utterance | str) -> str:
    return utterance if isinstance(utterance, str) else utterance.name


def _at_speed(utterance: Utterance, speed: float) -> Utterance:
    if speed == 1:
        return utterance
    return replace(
        utterance, name=f"sp{speed:g}-{utterance.name}", speaker=f"sp{speed:g}-{utterance.speaker}"
    )


def _read_index(folder: Path) -> FeatureSet:
    return storage.load(folder / _INDEX, _KIND, _VERSION, lambda tree: FeatureSet(folder, tree))


@lru_cache(maxsize=8)
def _opened(folder: Path, stamp: tuple[str, int]) -> FeatureSet:
    """A worker reads an index once, however many tasks refer to it. The sender has checked the frames."""
    features = _read_index(folder)
    if features.fingerprint != stamp[0]:
        raise InputError("the features were replaced while in use", folder)
    return features


def _reopen(folder: Path, stamp: tuple[str, int], rows: np.ndarray, failed: dict[str, str]) -> FeatureSet:
    return _opened(folder, stamp)._view(rows, failed)
