"""Cutting recordings into the pieces that are decoded: their speech, a few sentences at a time.

The speech detector reads each recording once. The stretches of speech, each with a margin, are written end to
end to scratch files, and those are what the passes see. So normalisation, adaptation and rejection never
meet a long pause, noise or music, and a sentence with a pause in it is still decoded as one.

Feature files hold no audio for the detector, so a long one is only cut where it is quiet.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from wfst_asr.acoustic.model import Defaults
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.scratch import partial_path
from wfst_asr.corpus.feature_set import read_statics
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio import duration, feature_header, open_audio
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.settings import FILTER_KINDS
from wfst_asr.features.speech import STEP, Span, SpeechDetector
from wfst_asr.language.acceptor import BACK_OFF
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.recognizer.joining import Timeline
from wfst_asr.recognizer.language import Language

SHORTEST, LONGEST = Defaults.piece_seconds
MARGIN = 0.25
"""The seconds that are kept on each side of speech, for weak consonants and for the model's pause."""
KEPT_PAUSE = 0.8
"""A shorter pause within speech is kept whole."""

_QUIET_SECONDS = 0.4  # A cut goes in the middle of the quietest stretch of this length.
_ORDINARY_PAUSE = 1.5  # Seconds, besides the margins.
_HELD_SAMPLES = 1 << 23  # A longer recording is read again, rather than held in memory.


class Piece(NamedTuple):
    utterance: Utterance
    timeline: Timeline

    @property
    def offset(self) -> int:
        """Ticks from the start of the recording."""
        return int(self.timeline.shifts[0])


def whole(utterance: Utterance) -> list[Piece]:
    """The recording as its own only piece."""
    return [Piece(utterance, Timeline.of([(0, 0)]))]


def separator_for(utterances: Sequence[Utterance]) -> str:
    """What goes between a recording's name and a piece's time, so that no piece takes another's name."""
    names = {utterance.name for utterance in utterances}
    if len(names) < len(utterances):
        raise WfstAsrError("two utterances have the same name")
    return "@" * (1 + max((name.count("@") for name in names), default=0))


class Cutter(NamedTuple):
    """How recordings are cut."""

    front_end: FrontEnd
    """Says which channel to read, how to read audio without a header, and what a feature file holds."""
    detect_speech: bool = True
    """Whether to leave out what is not speech."""
    divide: bool = True
    """Whether a long recording may give several pieces."""
    keep_trimmed: bool = True
    """Whether a recording with only short, quiet pauses stays whole. It then gives the result that a recipe
    gets for it, or HTK. But a lone word is normalised better without them."""
    separator: str = "@"
    piece_seconds: tuple[float, float] = Defaults.piece_seconds

    def cut(self, utterance: Utterance, folder: Path) -> list[Piece]:
        """The pieces, with their audio in `folder`. A recording without speech has none.

        One that can't be read is its own only piece, so that reading its features will say why.
        """
        with suppress(InputError, OSError):
            if feature_header(utterance.path):
                return (
                    cut_features(utterance, self.front_end, self.separator)
                    if self.divide
                    else whole(utterance)
                )
            if self.detect_speech or (self.divide and not _is_short(utterance, self.piece_seconds[1])):
                return self._cut_audio(utterance, folder)
        return whole(utterance)

    def _cut_audio(self, utterance: Utterance, folder: Path) -> list[Piece]:
        raw, (start, end) = self.front_end.raw_format, utterance.times(self.front_end.raw_format)
        channel = self.front_end.channel if utterance.channel is None else utterance.channel
        with open_audio(utterance.path, start, end, channel, raw=raw) as (blocks, rate):
            detector, held = SpeechDetector(rate), list[np.ndarray]()
            for block in blocks:
                detector.feed(block)
                held = [*held, block] if detector.seconds * rate <= _HELD_SAMPLES else []
        detector.feed(np.zeros(0, np.float32), last=True)
        if detector.seconds < STEP:
            return whole(utterance)

        def read(span: Span) -> Iterator[np.ndarray]:
            if held:
                yield held[0][round(span.start * rate) : round(span.end * rate)]
                return
            first, last = np.add(span, start or 0)
            with open_audio(utterance.path, first, last, channel, raw=raw) as (blocks, _):
                yield from blocks

        held = held and [np.concatenate(held)]
        kept = with_margins(detector)
        if not self.detect_speech or (self.keep_trimmed and _is_trimmed(kept, detector)):
            kept = [Span(0, detector.seconds)]
        groups = _divided(kept, detector, *self.piece_seconds) if self.divide or not kept else [kept]
        pieces = []
        for spans in groups:
            name = utterance.name + f"{self.separator}{spans[0].start:.2f}" * (len(groups) > 1)
            piece = write_piece(chain.from_iterable(map(read, spans)), rate, folder)
            pieces.append(Piece(replace(piece, name=name, speaker=utterance.speaker), Timeline.of(spans)))
        return pieces


def with_margins(detector: SpeechDetector, earliest: float = 0.0) -> list[Span]:
    """The stretches to decode. They start on the 10 ms grid, so that the words' times do too."""
    spans = (detector.widened(span, MARGIN) for span in detector.spans(KEPT_PAUSE))
    return [
        Span(max(round(start, 2), earliest), min(round(end, 2), detector.seconds)) for start, end in spans
    ]


def _is_trimmed(kept: list[Span], detector: SpeechDetector) -> bool:
    """Whether all that is not speech is short and quiet, as in the sentences that models are trained on."""
    gaps = np.reshape([0, *chain.from_iterable(kept), detector.seconds], (-1, 2))
    speech = np.searchsorted(gaps.ravel(), STEP * (np.arange(len(detector.levels)) + 0.5)) % 2 == 0
    if not kept or np.diff(gaps).max() > _ORDINARY_PAUSE:
        return False
    loud = detector.levels[~speech] > detector.levels[speech].max() / 10
    return bool(loud.sum() * STEP < MARGIN)


def quietest(detector: SpeechDetector, start: float) -> float:
    """Where to end a piece that began at `start`, in speech that goes on without a pause."""
    first = round((start + SHORTEST - detector.judged) / STEP) + len(detector.probabilities)
    level = _smoothed(detector.probabilities, STEP)[first:][
        : round((LONGEST - SHORTEST - _QUIET_SECONDS) / STEP)
    ]
    return round(start + SHORTEST + STEP * int(level.argmin()), 2)


def write_piece(blocks: Iterable[np.ndarray], rate: float, folder: Path) -> Utterance:
    """An utterance whose samples, without loss, are in a new file in a scratch folder."""
    path, count = partial_path(folder), 0
    try:
        with soundfile.SoundFile(path, "w", int(rate), 1, "FLOAT", format="RF64") as sound:
            for block in blocks:
                sound.write(block)
                count += len(block)
    except soundfile.LibsndfileError, AssertionError:  # The latter is how soundfile reports a short write.
        raise WfstAsrError(f"can't write to {folder}; free some space there, or set TMPDIR") from None
    return Utterance("piece", path, "piece", end=count / int(rate), channel=0)


def can_cut(language: Language) -> bool:
    """Whether a sentence may start wherever one ends, as with an n-gram or a loop of commands."""
    if not isinstance(language, Grammar) or (language.acceptor.fst.ilabel == BACK_OFF).any():
        return True
    fst = language.acceptor.fst
    first, final = np.unique(fst.ilabel[fst.sources() == fst.start]), np.isfinite(fst.final)
    restarts = np.bincount(fst.sources()[np.isin(fst.ilabel, first)], minlength=fst.state_count)
    return bool((restarts[final] >= len(first)).all())


def _is_short(utterance: Utterance, longest: float) -> bool:
    with suppress(WfstAsrError, OSError):  # Audio without a header has to be read.
        return duration(utterance.path, *utterance.times()) <= 2 * longest
    return False


def _divided(kept: list[Span], detector: SpeechDetector, shortest: float, longest: float) -> list[list[Span]]:
    """The stretches of each piece. The longer a pause that was left out, the likelier a cut is there."""
    lengths = [span.end - span.start for span in kept]
    if sum(lengths) <= 2 * longest:
        return [kept] if kept else []
    steps = [np.arange(int(span.start / STEP), int(span.end / STEP)) for span in kept]
    level = _smoothed(detector.probabilities[np.concatenate(steps)], STEP)
    joints = np.cumsum([0, *map(len, steps)])
    level[joints[1:-1]] = [earlier.end - later.start for earlier, later in pairwise(kept)]
    cuts, groups = set(_cuts(level, STEP, shortest, longest)), list[list[Span]]()
    inner = np.array(sorted(cuts))
    for span, own, first, last in zip(kept, steps, joints, joints[1:], strict=False):
        if first in cuts:
            groups.append([])
        times = (own[inner[(first < inner) & (inner < last)] - first] * STEP).round(2).tolist()
        head, *others = (Span(*each) for each in pairwise([span.start, *times, span.end]))
        groups[-1].append(head)
        groups += [[each] for each in others]
    return groups


def _smoothed(level: np.ndarray, shift: float) -> np.ndarray:
    return np.convolve(level, np.ones(max(round(_QUIET_SECONDS / shift), 1)), "same")


def _cuts(level: np.ndarray, shift: float, *seconds: float) -> list[int]:
    """Places from 0 to the end, in steps of `shift` seconds. Each is the lowest within reach of the last."""
    shortest, longest = (max(round(each / shift), 1) for each in seconds)
    cuts = [0]
    while len(level) - cuts[-1] > longest:
        first = cuts[-1] + shortest
        cuts.append(first + int(level[first : min(cuts[-1] + longest, len(level) - shortest)].argmin()))
    return [*cuts, len(level)]


def cut_features(utterance: Utterance, front_end: FrontEnd, separator: str = "@") -> list[Piece]:
    """Pieces that are cut where the features are quiet, and whose frames are those of the whole."""
    statics, shift = np.zeros((0, 0)), front_end.shift_ms / 1000
    with suppress(WfstAsrError, OSError):
        statics = statics if _is_short(utterance, LONGEST) else read_statics(utterance, front_end)[0][0]
    if len(statics) * shift <= 2 * LONGEST:
        return whole(utterance)
    origin = utterance.times(front_end.raw_format)[0] or 0
    overlap = 0 if feature_header(utterance.path) else (front_end.window_ms - 0.5 * front_end.shift_ms) / 1000
    plain = replace(utterance, words=None, first_frame=None, last_frame=None)
    times = shift * np.array(_cuts(_smoothed(_loudness(statics, front_end), shift), shift, SHORTEST, LONGEST))
    return [
        Piece(
            replace(
                plain,
                name=f"{plain.name}{separator}{start:.2f}",
                start=origin + start,
                end=origin + end + overlap,
            ),
            Timeline.of([(start, end)]),
        )
        for start, end in pairwise(times.tolist())
    ]


def _loudness(statics: np.ndarray, front_end: FrontEnd) -> np.ndarray:
    statics = statics[:, : front_end.static_dimension]
    if front_end.c0 or front_end.energy:
        level = statics[:, -1]
    elif front_end.kind in FILTER_KINDS:
        level = statics.sum(axis=1)
    elif statics.max() <= 0:  # In a network's log probabilities, pauses are where the commonest unit wins.
        best = statics.argmax(axis=1)
        level = 1.0 * (best != np.bincount(best).argmax())
    else:  # Without a measure of loudness, pauses are where the spectrum stays the same.
        level = np.abs(statics - np.roll(statics, 4, axis=0)).sum(axis=1)
    return np.where(statics.any(axis=1), level, level.min())
