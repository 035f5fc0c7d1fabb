"""Recognition of audio that arrives in pieces, an utterance at a time.

The speech detector says where each utterance ends (endpointing). Its final result then comes from decoding
it whole, just as a file is decoded, so it works with every kind of model. Partial results come from a search
of their own, which runs only when they are asked for.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.acoustic.gaussian.transform import Transform, adapted
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio.samples import as_floats
from wfst_asr.features.moments import Moments
from wfst_asr.features.speech import STEP, Span, SpeechDetector
from wfst_asr.features.streaming import FeatureStream
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.recognizer.joining import Timeline, join
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.passes.tags_and_slots import Interpreter
from wfst_asr.recognizer.recognizer import Recognizer, Result
from wfst_asr.recognizer.recordings import LONGEST, MARGIN, can_cut, quietest, with_margins, write_piece
from wfst_asr.recognizer.rejection import misfit
from wfst_asr.search.beam.decoder import Search

_COMMAND_PAUSE, _DICTATION_PAUSE = 0.4, 0.6
"""By default, so many seconds without speech end an utterance: with a grammar, and with an LM."""
_UNFINISHED_PAUSE = 2.0
"""In the middle of a grammar's sentence, the speaker may pause for this long."""
_WARM_UP_SECONDS = 2.0
"""Until an utterance is this long, its mean still moves, so each partial result starts from its beginning."""
_REMEMBERED_SECONDS = 20.0
"""Earlier speech counts for at most this much in normalisation, so that another voice soon takes over."""
_REPEAT_GROWTH = 1.25
"""A model that scores only whole utterances is run again for a partial result after this much growth."""


class Stream:
    """Recognizes a recording or a live microphone as the audio comes.

    `feed` gives the final result of each utterance that has ended, which is after `pause` seconds without
    speech. `current` and `partial` give words at any time. `finish` ends the stream, and joins all results.
    Times are from the start of the stream. To fill a slot anew, assign to `recognizer` between utterances.

    With the speaker's `moments`, normalisation is fixed. Without them, or with `adapt`, it follows the
    speech that has been heard. `passes` refine each utterance's lattice, as `Rescore` and `Consensus` do.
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
        pause: float | None = None,
        detect_speech: bool = True,
        passes: Sequence[Pass] = (),
    ) -> None:
        if pause is None:
            pause = _COMMAND_PAUSE if isinstance(recognizer.language, Grammar) else _DICTATION_PAUSE
        if not pause >= MARGIN:
            raise WfstAsrError(f"the pause that ends an utterance must be at least {MARGIN:g} s")
        self.name, self._rate, self._transform, self._lattice = name, rate, transform, lattice
        self._pause, self._detect_speech, self._passes = pause, detect_speech, passes
        self.recognizer = recognizer
        front_end = recognizer.model.front_end
        self.moments = moments or front_end.moments(np.zeros((0, front_end.static_dimension)))
        """Those in use, with which the same speaker's next stream can start."""
        self._adapt = adapt or moments is None
        self._detector, self._results = SpeechDetector(rate), list[Result]()
        self._samples, self._origin = [np.zeros(0, np.float32)], 0.0  # The audio since `_origin` seconds.
        self._odd_byte, self._finished = b"", False
        self._unfinished: set[float] = set()  # The pauses of this utterance that are mid-sentence.

    @property
    def recognizer(self) -> Recognizer:
        """That of the utterance under way, and of those to come."""
        return self._recognizer

    @recognizer.setter
    def recognizer(self, recognizer: Recognizer) -> None:
        if hasattr(self, "_recognizer") and recognizer.model.front_end != self._model.front_end:
            raise WfstAsrError("a stream's recognizers must all have the same front end")
        self._recognizer, self._can_cut = recognizer, can_cut(recognizer.language)
        self._model: AcousticModel = adapted(recognizer.model, self._transform)
        self._live: _LiveSearch | None = None

    def feed(self, samples: ArrayLike | bytes) -> list[Result]:
        """Take mono samples: floats from -1 to 1, 16-bit integers, or the bytes of little-endian PCM.

        Gives the results of the utterances that ended, which is mostly none.
        """
        if self._finished:
            raise WfstAsrError("the stream has ended; start another for the next recording")
        if isinstance(samples, bytes | bytearray | memoryview):
            data = self._odd_byte + bytes(samples)
            samples, self._odd_byte = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) & ~1 :]
        floats, results, step = as_floats(samples), [], int(LONGEST * self._rate)
        for first in range(0, len(floats), step):
            self._samples.append(floats[first : first + step].copy())  # The caller may reuse its buffer.
            self._detector.feed(self._samples[-1])
            while (end := self._endpoint()) is not None:
                results += self._settle(end)
            if self._detect_speech and not self._spans():
                doubtful = self._detector.spans(self._pause, doubtful=True)
                now = self._detector.seconds
                # Only what is recent can still become the start of speech.
                starts = [span.start for span in doubtful if span.end > now - 1]
                self._drop(round(max(min([now - 1, *starts]), now - LONGEST) - MARGIN, 2))
        return results

    def flush(self, *, last: bool = False) -> list[Result]:
        """End the utterance under way, if there is one, and give its result. With `last`, the stream ends."""
        if last and not self._finished:
            self._finished = True
            self._detector.feed(np.zeros(0, np.float32), last=True)
        return self._settle(self._detector.seconds)

    def current(self) -> Transcript:
        """The likeliest finished words of the utterance under way. They may yet change."""
        if not (spans := self._stretches(self._detector.seconds)):
            return Transcript(self.name)
        return Timeline.of(spans).restore(Result(self._words_so_far(self._audio(spans)))).transcript

    def partial(self) -> Transcript:
        """All the words so far: those of the final results, and then the `current` ones."""
        parts = [Result(result.transcript) for result in self._results]
        return join(self.name, [*parts, Result(self.current())]).transcript

    def finish(self) -> Result:
        """End the stream, and give the results of all its utterances as one."""
        self.flush(last=True)
        if self._detector.seconds < STEP:
            return Result(Transcript(self.name, problem="the audio is shorter than one frame"))
        if not self._results:
            return Result(Transcript(self.name, rejected=self.recognizer.reject is not None))
        return self._results[0] if len(self._results) == 1 else join(self.name, self._results)

    def _spans(self) -> list[Span]:
        return (
            self._detector.spans(self._pause)
            if self._detect_speech
            else [Span(self._origin, self._detector.seconds)]
        )

    def _endpoint(self) -> float | None:
        """The time at which the first utterance that is still held ends, if it has ended."""
        spans = self._spans()
        for span, following in zip(spans, [*spans[1:], Span(self._detector.judged, np.inf)], strict=False):
            if self._can_cut and span.end - spans[0].start > LONGEST:
                return quietest(self._detector, spans[0].start)
            silence, end = following.start - span.end, round(span.end + MARGIN, 2)
            if silence >= self._pause and (silence >= _UNFINISHED_PAUSE or not self._is_unfinished(end)):
                return end
        return None

    def _is_unfinished(self, end: float) -> bool:
        """Whether the speech up to `end` is the start of a sentence of the grammar, but not a whole one."""
        if isinstance(self.recognizer.language, Grammar) and end not in self._unfinished:
            features = self._features(self._audio(self._stretches(end)))[0]
            if _LiveSearch(self.recognizer, self._model, features).is_mid_sentence():
                self._unfinished.add(end)
        return end in self._unfinished

    def _stretches(self, end: float) -> list[Span]:
        """The audio to decode, up to `end`."""
        spans = with_margins(self._detector, self._origin) if self._detect_speech else self._spans()
        return [
            Span(span.start, min(span.end, end)) for span in spans if min(span.end, end) - span.start > STEP
        ]

    def _audio(self, spans: Sequence[Span]) -> np.ndarray:
        held = self._samples = [np.concatenate(self._samples)]
        places = np.rint(np.multiply(spans, self._rate)).astype(int) - round(self._origin * self._rate)
        return np.concatenate([held[0][first:last] for first, last in places])

    def _drop(self, end: float) -> None:
        if end > self._origin:
            count = round(end * self._rate) - round(self._origin * self._rate)
            self._samples, self._origin, self._live = [np.concatenate(self._samples)[count:]], end, None
            self._detector.forget(end)
            self._unfinished.clear()

    def _settle(self, end: float) -> list[Result]:
        """Decode the speech up to `end`, if there is any, and forget its audio."""
        spans, results = self._stretches(end), []
        if spans:
            features, moments = self._features(self._audio(spans))
            if self._adapt:
                most = _REMEMBERED_SECONDS * 1000 / self._model.front_end.shift_ms
                self.moments = moments._replace(frames=min(moments.frames, most))
            if len(features):
                results = [Timeline.of(spans).restore(self._decode(features))]
        self._drop(end)
        self._results += results
        return results

    def _decode(self, features: np.ndarray) -> Result:
        name = self.name
        transcript, lattice = self.recognizer.decode_scores(
            self._model.scores(features), name=name, lattice=True
        )
        if lattice is not None and not transcript.rejected:
            transcript = lattice.confidences(transcript)
        if lattice is not None and not transcript.rejected and self._passes:
            audio = Audio([Utterance(name, Path(), name)], Path())  # These passes read no audio.
            output = Output({name: transcript}, {name: lattice})
            for work in self._passes:
                output = work.run(audio, [output])
            later = output.transcripts[name], output.lattices.get(name)
            transcript, lattice = self._interpreter.interpret(transcript, [later]), later[1]
        return Result(transcript, lattice if self._lattice else None)

    @cached_property
    def _interpreter(self) -> Interpreter:
        language = self.recognizer.language
        return Interpreter(language if isinstance(language, Grammar) else None, self.recognizer.lexicon)

    def _features(self, samples: np.ndarray) -> tuple[np.ndarray, Moments]:
        """The features of a whole utterance, and the moments that normalised them."""
        front_end = self._model.front_end
        if not front_end.from_audio:  # The model makes its features in its own way, from a file.
            with scratch_folder() as folder:
                piece = write_piece([samples], self._rate, folder)
                return self._model.features(Audio([piece], folder)).load(piece, front_end), self.moments
        statics = front_end.statics(samples, self._rate)
        moments = Moments.pool([self.moments, front_end.moments(statics)]) if self._adapt else self.moments
        if not statics.any():  # Normalised by itself, digital silence would look like average speech.
            return np.zeros((0, front_end.dimension), np.float32), moments
        return front_end.finish(statics, moments), moments

    def _words_so_far(self, samples: np.ndarray) -> Transcript:
        live, front_end = self._live, self._model.front_end
        warm = len(samples) >= _WARM_UP_SECONDS * self._rate
        streams = front_end.from_audio and not (front_end.energy and front_end.normalise_energy)
        if live and live.features:
            live.extend(samples)
        elif warm and streams:
            features = FeatureStream(front_end, self._rate, self._features(samples)[1], adapt=self._adapt)
            live = _LiveSearch(self.recognizer, self._model, features)
            live.extend(samples)
        elif not live or len(samples) > live.samples * (1 if streams else _REPEAT_GROWTH):
            live = _LiveSearch(self.recognizer, self._model, self._features(samples)[0])
            live.samples = len(samples)
        self._live = live
        return live.best(self.name)


class _LiveSearch:
    """A search of unfinished speech, whose best path may stop anywhere in the graph."""

    def __init__(
        self, recognizer: Recognizer, model: AcousticModel, features: np.ndarray | FeatureStream
    ) -> None:
        """`features` are those of all the audio so far, or a stream that `extend` will feed."""
        self._recognizer, self._search = recognizer, Search(recognizer.decoder, recognizer.beams)
        self.features, self.samples = features if isinstance(features, FeatureStream) else None, 0
        self._whole: Scores | None = None
        if isinstance(features, FeatureStream):
            self._score = model.score_stream()
        elif len(features):
            self._whole = model.scores(features)
            self._scores = self._whole.matrix()
            self._search.feed(self._scores)
            self._search.flush()

    def extend(self, samples: np.ndarray) -> None:
        """Go on to the end of the utterance's samples so far."""
        if self.features and len(samples) > self.samples:
            if len(frames := self.features.feed(samples[self.samples :])):
                self._search.feed(self._score(frames, False))
                self._search.catch_up()
            self.samples = len(samples)

    def best(self, name: str) -> Transcript:
        return self._recognizer.partial(self._search, name=name, scores=self._whole)

    def is_mid_sentence(self) -> bool:
        """Whether the best path must go on to reach the grammar's end. This ends the search.

        Speech that would be rejected is no start of a sentence, and must not hold up the next one.
        """
        recognizer, heard = self._recognizer, self.best("")
        if not heard.words:
            return False
        self._search.finish()
        if self._search.complete and self.best("").words == heard.words:
            return False
        if recognizer.reject is None:
            return True
        ticks = recognizer.model.hmms.frame_ticks
        gains = recognizer.free_loop().feed(self._scores[: (heard.segments[-1].end or 0) // ticks])
        return misfit(heard, gains, ticks) <= recognizer.reject
