"""Recognition of audio that arrives in pieces."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.transform import Transform, adapted
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.features.moments import Moments
from wfst_asr.features.streaming import FeatureStream
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.recognizer.hypotheses import to_transcript
from wfst_asr.recognizer.recognizer import Recognizer, Result
from wfst_asr.recognizer.recordings import LONG_SECONDS, can_cut, join
from wfst_asr.search.beam.decoder import Search

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.25


class Stream:
    """Recognizes one recording as it comes: `feed` it, read `partial` at any time, and `finish` it.

    With the speaker's `moments`, the words are those of batch decoding. Without them, or with `adapt`,
    normalisation follows what has been heard, and nothing is recognized until that is two seconds.
    After a minute the search starts afresh at the next pause, so only the result grows with the recording.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        rate: float,
        *,
        moments: Moments | None = None,
        adapt: bool = False,
        transform: Transform | None = None,
        name: str = "",
        lattice: bool = False,
    ) -> None:
        model = recognizer.model
        self.recognizer, self.name, self._lattice = recognizer, name, lattice
        self._features = FeatureStream(model.front_end, rate, moments, adapt=adapt)
        self._score = adapted(model, transform).score_stream()
        self._waiting = np.empty((0, model.front_end.dimension), np.float32)
        self._odd_byte, self._peak, self._finished = b"", 0.0, False
        frames_a_second = TICKS_PER_SECOND / model.hmms.frame_ticks
        self._longest = LONG_SECONDS * frames_a_second if can_cut(recognizer.language) else np.inf
        self._pause, self._silent = model.hmms.frames_in(_PAUSE_SECONDS), model.hmms.silence_states()
        self._offsets, self._results = [0], list[Result]()
        self._settled = Transcript(name)
        self._fed: int
        self._quiet: int
        self._start()

    @property
    def moments(self) -> Moments:
        """Those in use, with which the same speaker's next stream can start."""
        return self._features.moments

    def feed(self, samples: np.ndarray | bytes) -> None:
        """Take any number of mono samples: numbers on the 16-bit scale, or the bytes of little-endian PCM."""
        if isinstance(samples, bytes | bytearray | memoryview):
            data = self._odd_byte + bytes(samples)
            samples, self._odd_byte = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) & ~1 :]
        samples = np.asarray(samples, np.float32)
        if samples.shape[1:] not in ((), (1,)) or not np.isfinite(samples).all():
            raise WfstAsrError("a stream takes finite samples of one channel")
        self._peak = float(np.abs(samples).max(initial=self._peak))
        self._take(self._features.feed(samples.ravel()), whole_blocks=True)

    def partial(self) -> Transcript:
        """The likeliest words so far, without the one being spoken. The last few may yet change."""
        if self._finished:
            return self._settled
        self._take(self._waiting[:0], whole_blocks=False)
        self._search.catch_up()
        ticks = self.recognizer.model.hmms.frame_ticks
        latest = to_transcript(self._search, self.recognizer.language, ticks, self.name)
        return join(self.name, [0, self._offsets[-1]], [Result(self._settled), Result(latest)]).transcript

    def finish(self) -> Result:
        """End the recording, and give its result."""
        self._take(self._features.flush(), whole_blocks=False, last=True)
        self._finished = True
        if 0 < self._peak <= 1:
            log.warning("no sample was above 1, but a stream takes the 16-bit scale; multiply them by 32768")
        if self._fed:
            self._settle()
        if self._offsets == [0]:
            return Result(Transcript(self.name, problem="the audio is shorter than one frame"))
        if not self._results:  # It was all digital silence.
            return Result(Transcript(self.name, rejected=self.recognizer.reject is not None))
        if self._offsets[:-1] == [0]:
            return self._results[0]
        return join(self.name, self._offsets[:-1], self._results)

    def _take(self, frames: np.ndarray, *, whole_blocks: bool, last: bool = False) -> None:
        """Scoring one frame costs as much as scoring a block, so frames wait until they are needed."""
        if not self.moments.frames:  # Only digital silence so far, which would look like average speech.
            self._offsets[0] += len(frames) * self.recognizer.model.front_end.frame_ticks
            return
        frames = np.concatenate([self._waiting, frames])
        count = len(frames) - len(frames) % WIDTH * whole_blocks
        self._waiting = frames[count:]
        if not (count or last):
            return
        for block in self._blocks(frames[:count], last):
            if (place := self._place_to_cut(block)) is not None:
                self._advance(block[:place])
                self._settle()
                self._start()
                block = block[place:]
            self._advance(block)

    def _blocks(self, frames: np.ndarray, last: bool) -> Iterator[np.ndarray]:
        for first in range(0, max(len(frames), 1), WIDTH):
            yield self._score(frames[first : first + WIDTH], last and first + WIDTH >= len(frames))

    def _place_to_cut(self, block: np.ndarray) -> int | None:
        if self._fed + len(block) <= self._longest:
            return None
        for place, silent in enumerate(self._silent[block.argmax(axis=1)].tolist()):
            if self._fed + place >= self._longest:
                self._quiet = self._quiet + 1 if silent else max(self._quiet - 5, 0)
                if self._quiet >= self._pause or self._fed + place >= 2 * self._longest:
                    return place
        return None

    def _advance(self, block: np.ndarray) -> None:
        self._search.feed(block)
        self._fed += len(block)
        if self.recognizer.reject is not None:
            self._gains.append(self._free.feed(block))

    def _start(self) -> None:
        recognizer = self.recognizer
        # An n-gram's exact best path is found in the lattice, and there can be no second search for it.
        keep = self._lattice or isinstance(recognizer.language, NgramModel)
        self._search = Search(recognizer.decoder, recognizer.beams, lattice=keep)
        self._free, self._gains = recognizer.free_loop(), list[np.ndarray]()
        self._fed, self._quiet = 0, 0

    def _settle(self) -> None:
        self._search.finish()
        gains = np.concatenate(self._gains) if self._gains else None
        result = self.recognizer.result(self._search, name=self.name, lattice=self._lattice, gains=gains)
        self._results.append(result)
        settled = join(self.name, [0, self._offsets[-1]], [Result(self._settled), Result(result.transcript)])
        self._settled = replace(settled.transcript, problem=None)
        self._offsets.append(self._offsets[-1] + self._fed * self.recognizer.model.hmms.frame_ticks)
