"""A CTC network as an acoustic model: one of transformers', or any other whose outputs are given."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, NoReturn, Self

import numpy as np

from wfst_asr.acoustic.alphabet import Alphabet
from wfst_asr.acoustic.ctc.spelling import WORD_LETTERS, SpellingTable, add_spelling_columns, best_units
from wfst_asr.acoustic.ctc.topology import ctc_hmms
from wfst_asr.acoustic.given import holds_scores, kept_scores, matrix_front_end, stored_scores
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.model import AcousticModel, Defaults
from wfst_asr.acoustic.scores import LOG_ZERO, Scores
from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.storage import require
from wfst_asr.base.units import TICKS_PER_SECOND, Beams, Scales
from wfst_asr.corpus.audio import Audio
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio import read_audio
from wfst_asr.features.front_end import FrontEnd

_OTHER_SPELLINGS = 3
_HELD_SECONDS = 600
"""So much audio is read at a time, from which the network's batches are made."""
_PIECE_SECONDS = 3.0, 14.0
"""Networks learn from single sentences, and make more errors on several at once."""
_REJECT = 18.0
"""The misfit for each second of words above which speech is outside a grammar."""


class _Settings(NamedTuple):
    lm: float
    word_penalty: float
    letter_cost: float
    beam: float
    blank: float
    max_active: float


# A network has learned an LM of its own. A general n-gram adds little to that, so it gets a low weight. One
# of few words says much more about what will be said.
_MANY_WORDS, _FEW_WORDS = 20_000, 300
_GENERAL_LETTERS = _Settings(0.3, -0.7, 0.55, 9, 5, 100)
_GENERAL_PIECES = _Settings(0.3, 0.7, 0.45, 8, 5, 100)
_NARROW = _Settings(0.5, 1.0, 2.0, 25, 12, 1000)
_WITHOUT_LM = _Settings(1.0, 0.0, 0.0, 8, 5, 100)


@dataclass(frozen=True, eq=False)
class CtcModel(AcousticModel):
    """Its features are the network's outputs: a (frames, units) matrix of log probabilities or logits."""

    file_format = "CTC model", 1

    alphabet: Alphabet
    frame_ticks: int
    source: str | None = None
    """The Hugging Face name or folder of the network. Without one, the model takes no audio."""
    letter_cost: float | None = None
    """What each letter takes off the score of a word that the LM lacks. By default it suits the LM."""
    vocabulary: int | None = None
    """The number of words in the LM or grammar, once that is known. It is 0 if there is neither."""

    def __post_init__(self) -> None:
        require(0 < self.frame_ticks <= TICKS_PER_SECOND, "the frame period must be above 0, and at most 1 s")
        require(0 <= (self.letter_cost or 0) < np.inf, "the cost of a letter must be 0 or more")

    @classmethod
    def of_units(
        cls, units: list[str] | tuple[str, ...], frame_seconds: float, *, blank: int | None = None
    ) -> CtcModel:
        """The model for given outputs. The blank is found by its name, unless its number is given."""
        try:
            alphabet = Alphabet.of(units) if blank is None else Alphabet(tuple(units), blank % len(units))
            return cls(alphabet, round(frame_seconds * TICKS_PER_SECOND))
        except ValueError as error:
            raise WfstAsrError(str(error)) from None

    @classmethod
    def pretrained(cls, source: str | Path) -> CtcModel:
        """One of transformers' CTC models, by its Hugging Face name or from a folder."""
        from wfst_asr.acoustic.ctc.pretrained import pretrained_network

        name = str(Path(source).absolute() if Path(source).is_dir() else source)
        network = pretrained_network(name)
        return cls(Alphabet(network.units, network.blank), network.frame_ticks(), name)

    @property
    def units(self) -> Alphabet:
        return self.alphabet

    @cached_property
    def hmms(self) -> HmmSet:  # type: ignore[override]
        return ctc_hmms(self.alphabet, self.frame_ticks)

    @cached_property
    def front_end(self) -> FrontEnd:  # type: ignore[override]
        return matrix_front_end(len(self.alphabet.units), self.frame_ticks)

    def features(self, audio: Audio) -> FeatureSet:
        return kept_scores(audio, storage.fingerprint(self.source), self.front_end, self._outputs)

    def scores(self, features: np.ndarray) -> Scores:
        count = len(self.alphabet.units)
        if np.ndim(features) != 2 or features.shape[1] != count:
            raise WfstAsrError(
                f"the model takes frames of {count} scores, not an array of {np.shape(features)}"
            )
        matrix = np.empty((len(features), count + 2), np.float32)
        matrix[:, :count] = _log_probabilities(np.asarray(features, np.float32))
        add_spelling_columns(self._table, matrix)
        return Scores.given(matrix)

    def score_stream(self) -> NoReturn:
        raise WfstAsrError("a CTC network scores whole utterances, and not a few frames at a time")

    def spellings(self, scores: Scores, first: int, last: int) -> dict[str, float]:
        best, second, gaps = best_units(self._table, scores.features[first:last])
        found = {self._text(best): 0.0}
        for frame in np.argsort(gaps)[:_OTHER_SPELLINGS].tolist():
            other = np.where(np.arange(len(best)) == frame, second, best)
            found.setdefault(self._text(other), float(gaps[frame]))
        return found

    def spelling_cost(self, word: str) -> float:
        return self._table.word_cost * (1 + len(word) / WORD_LETTERS)

    def for_vocabulary(self, size: int) -> Self:
        return replace(self, vocabulary=size)

    @cached_property
    def defaults(self) -> Defaults:  # type: ignore[override]
        lm, word_penalty, _, beam, blank, max_active = self._settings
        beams = Beams(beam, max_active=round(max_active), lattice=6.0, look_ahead=0.0, blank=blank)
        return Defaults(
            Scales(lm, word_penalty, lm),
            beams,
            reject=_REJECT * self.frame_ticks / TICKS_PER_SECOND,
            unit=0.5,
            piece_seconds=_PIECE_SECONDS,
        )

    @cached_property
    def _settings(self) -> _Settings:
        if self.vocabulary == 0:
            return _WITHOUT_LM
        general = _GENERAL_PIECES if self.alphabet.delimiter is None else _GENERAL_LETTERS
        narrowness = np.interp(
            -np.log(self.vocabulary or _MANY_WORDS), -np.log([_MANY_WORDS, _FEW_WORDS]), [0, 1]
        )
        return _Settings(
            *(round(float(a + narrowness * (b - a)), 2) for a, b in zip(general, _NARROW, strict=True))
        )

    @cached_property
    def _table(self) -> SpellingTable:
        return SpellingTable.of(
            self.alphabet, self._settings.letter_cost if self.letter_cost is None else self.letter_cost
        )

    def _text(self, frames: np.ndarray) -> str:
        units, texts = frames.tolist(), self.alphabet.roles.texts
        new = (unit for unit, before in zip(units, [-1, *units], strict=False) if unit != before)
        return "".join(texts[unit] for unit in new if unit != self.alphabet.blank)

    def _outputs(self, utterances: list[Utterance]) -> Iterable[np.ndarray | WfstAsrError]:
        """Files of scores are read, and audio goes through the network."""
        found: dict[int, np.ndarray | WfstAsrError] = {}
        waiting: dict[int, tuple[np.ndarray, float]] = {}
        stored: dict[int, Utterance] = {}
        for place, utterance in enumerate(utterances):
            try:
                if self.source is None or holds_scores(utterance.path):
                    stored[place] = utterance
                else:
                    waiting[place] = _samples(utterance)
            except WfstAsrError as error:
                found[place] = error
            held = sum(len(samples) / rate for samples, rate in waiting.values())
            if waiting and (held > _HELD_SECONDS or place == len(utterances) - 1):
                found.update(zip(waiting, self._run(list(waiting.values())), strict=True))
                waiting.clear()
        found.update(zip(stored, stored_scores(list(stored.values()), self.front_end), strict=True))
        return [found[place] for place in range(len(utterances))]

    def _run(self, recordings: list[tuple[np.ndarray, float]]) -> list[np.ndarray]:
        from wfst_asr.acoustic.ctc.pretrained import pretrained_network

        network = pretrained_network(self.source or "")
        if network.units != self.alphabet.units:
            raise WfstAsrError(f"{self.source} no longer has the units of this model; compile it again")
        return network.log_probabilities(recordings, self.frame_ticks)


def _samples(utterance: Utterance) -> tuple[np.ndarray, float]:
    samples, rate = read_audio(utterance.path, *utterance.times(), utterance.channel)
    if not len(samples):
        raise InputError("the audio is empty", utterance.path)
    return samples, rate


def _log_probabilities(matrix: np.ndarray) -> np.ndarray:
    """From log probabilities, logits or probabilities. A few frames tell which they are."""
    sample = matrix[:: len(matrix) // 4 + 1]
    with np.errstate(all="ignore"):
        if (np.abs(np.exp(sample).sum(axis=1) - 1) < 1e-4).all():
            return matrix
        if sample.min() >= 0 and (np.abs(sample.sum(axis=1) - 1) < 0.05).all():
            matrix = np.maximum(np.log(matrix), LOG_ZERO)
        shifted = matrix - matrix.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
