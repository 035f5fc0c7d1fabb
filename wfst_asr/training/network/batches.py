"""Batches of augmented speech, all of one shape, read from disk a few minutes at a time.

The utterances are gone through in a new order on every pass. A pool is a run of them, augmented, joined end
to end and cut into segments, which are shuffled and dealt into batches. The network sees whole segments,
and the objective sees each segment as two chunks. A pool depends on nothing but its number, so training
can resume at any pool, and threads can make the next ones meanwhile.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.training.network.augmentation import Augmenter
from wfst_asr.training.network.mmi import TOLERANCE, ChunkSupervision
from wfst_asr.training.network.topology import Phones

CHUNK_FRAMES = 64
CHUNKS_PER_SEGMENT = 2
BATCH_FRAMES = WIDTH * CHUNK_FRAMES
POOL_BATCHES = 8

_SEGMENT_FRAMES = CHUNKS_PER_SEGMENT * CHUNK_FRAMES
_POOL_FRAMES = POOL_BATCHES * BATCH_FRAMES


class NetworkBatch(NamedTuple):
    features: np.ndarray
    """(segments, feature frames, filters). Segment s holds the chunks 2 s and 2 s + 1."""
    supervision: ChunkSupervision
    aligned_states: np.ndarray
    """(frames, chunks) the targets of plain cross-entropy training."""


class _Stretch(NamedTuple):
    """Augmented speech and its phones."""

    features: np.ndarray
    hmms: np.ndarray
    durations: np.ndarray
    """In the network's frames, and at least 1."""
    probabilities: np.ndarray


class Batches:
    """`probabilities` are the phone LM's, for each utterance of `phones` in turn."""

    def __init__(
        self,
        spectra: FeatureSet,
        hmms: HmmSet,
        phones: Mapping[str, Phones],
        probabilities: Sequence[np.ndarray],
        augmenter: Augmenter,
        seed: int,
    ) -> None:
        self._spectra = spectra
        self._hmm_states = hmms.hmm_states
        self._augmenter = augmenter
        self._seed = seed
        self._names, self._phones, self._probabilities = list(phones), phones, probabilities
        self._stride = hmms.frame_ticks // spectra.front_end.frame_ticks
        self._by_speaker = spectra.front_end.replace(mean_norm="speaker")
        self.frame_count = sum(map(spectra.frame_count, self._names)) // self._stride
        """The network's frames in one pass."""
        if self.frame_count < 1.5 * sum(len(each.phones) for each in phones.values()):
            raise WfstAsrError("the phones are too short for frames of this length; lower `stride`")

    def pool(self, number: int) -> list[NetworkBatch]:
        random = np.random.default_rng([self._seed, 1, number])
        parts, frames = [], 0
        # A few more frames than the pool's own give its last chunk the phones that follow it.
        for stretch in self._stretches(number * _POOL_FRAMES * len(self._names) // self.frame_count, random):
            parts.append(stretch)
            frames += stretch.durations.sum()
            if frames > _POOL_FRAMES + TOLERANCE:
                break
        joined = _Stretch(*map(np.concatenate, zip(*parts, strict=True)))
        segments = random.permutation(_POOL_FRAMES // _SEGMENT_FRAMES).reshape(POOL_BATCHES, -1)
        return [self._batch(joined, chosen * _SEGMENT_FRAMES, random) for chosen in segments]

    def _stretches(self, first: int, random: np.random.Generator) -> Iterator[_Stretch]:
        """Utterances from this place in the endless run of passes."""
        before = self._spectra.load(self._names[random.integers(len(self._names))])
        for place in count(first):
            passed, index = divmod(place, len(self._names))
            row = _order(self._seed, passed, len(self._names))[index]
            name = self._names[row]
            spectra, phones = self._spectra.load(name), self._phones[name]
            mean = self._spectra.moments(name, self._by_speaker).mean
            rows = self._augmenter.retimed(len(spectra), random)
            features = self._augmenter.features(spectra, rows, mean, before, random)
            frames, before = len(features) // self._stride, spectra
            if frames >= len(phones.hmms):
                durations = _durations(np.searchsorted(rows, phones.starts) / self._stride, frames)
                yield _Stretch(
                    features[: frames * self._stride], phones.hmms, durations, self._probabilities[row]
                )

    def _batch(self, pool: _Stretch, segments: np.ndarray, random: np.random.Generator) -> NetworkBatch:
        """Of the segments that start at these frames."""
        features = pool.features[segments[:, None] * self._stride + np.arange(_SEGMENT_FRAMES * self._stride)]
        for segment in features:
            self._augmenter.mask(segment, random)
        chunks = (segments[:, None] + CHUNK_FRAMES * np.arange(CHUNKS_PER_SEGMENT)).ravel()
        starts = np.append(0, np.cumsum(pool.durations))
        first = np.searchsorted(starts[1:], chunks - TOLERANCE, side="right")
        rows = np.minimum(
            first + np.arange(ChunkSupervision.phone_count(CHUNK_FRAMES) + 1)[:, None], len(starts) - 1
        )
        own = np.minimum(rows[:-1], len(pool.hmms) - 1)
        supervision = ChunkSupervision(
            self._hmm_states[pool.hmms[own]].transpose(0, 2, 1),
            (starts[rows] - chunks).astype(np.int32),
            pool.probabilities[own],
        )
        frames = chunks + np.arange(CHUNK_FRAMES)[:, None]
        phone = np.searchsorted(starts, frames, side="right") - 1
        return NetworkBatch(
            features, supervision, self._hmm_states[pool.hmms[phone], 1 * (frames > starts[phone])]
        )


@lru_cache(maxsize=4)
def _order(seed: int, passed: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, passed]).permutation(size)


def _durations(starts: np.ndarray, frames: int) -> np.ndarray:
    """Whole durations of at least 1 that fill the frames, for phones that should start at these times."""
    earlier = np.arange(len(starts))
    slack = np.maximum.accumulate(starts.round().astype(int) - earlier)
    return np.diff(np.minimum(slack, frames - len(starts)) + earlier, append=frames)
