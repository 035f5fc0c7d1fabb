"""What recognition needs of an acoustic model of any kind. A new kind is listed in `kinds.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.stored import StoredFile
from wfst_asr.base.units import Beams, Scales
from wfst_asr.features.front_end import FrontEnd

if TYPE_CHECKING:
    from wfst_asr.acoustic.alphabet import Alphabet
    from wfst_asr.acoustic.scores import Scores
    from wfst_asr.corpus.audio import Audio
    from wfst_asr.corpus.feature_set import FeatureSet

ScoreStream = Callable[[np.ndarray, bool], np.ndarray]
"""Takes the next frames of features and whether they are the last, and gives the (frames, states) log
likelihoods of all the frames that can be scored by now."""


@dataclass(frozen=True)
class Defaults:
    """The settings that suit the range of a model's scores."""

    scales: Scales
    beams: Beams
    reject: float
    """The misfit above which speech is rejected, where rejection is asked for."""
    unit: float = 15.0
    """The acoustic score that is worth one nat of probability. Margins are given as multiples of it."""
    piece_seconds: tuple[float, float] = 10.0, 30.0
    """The shortest and the longest piece of a long recording. One of up to twice the longest stays whole."""


class AcousticModel(StoredFile, ABC):
    """Gives a log likelihood to each state of an HMM set, in each frame of speech."""

    hmms: HmmSet
    front_end: FrontEnd
    """Describes the features that `scores` takes. They may have more frames than the scores have."""
    defaults: Defaults

    @property
    def units(self) -> Alphabet | None:
        """The letters or sub-words in which words are written, for a model that needs no dictionary."""
        return None

    def features(self, audio: Audio) -> FeatureSet:
        """The features of some utterances, to be read with `load(utterance, model.front_end)`."""
        return audio.features(self.front_end)

    @abstractmethod
    def scores(self, features: np.ndarray) -> Scores:
        """The log likelihoods of one utterance, from its (frames, dimension) features."""

    def spellings(self, scores: Scores, first: int, last: int) -> dict[str, float]:
        """With `units`: the likeliest words in these frames, and how far each is behind the first."""
        return {}

    def spelling_cost(self, word: str) -> float:
        """With `units`: what `scores` takes off a path that spells this word as an unknown one."""
        return 0.0

    def for_vocabulary(self, size: int) -> Self:
        """The model with the defaults that suit an LM or grammar of so many words, or 0 for neither."""
        return self

    def score_stream(self) -> ScoreStream:
        """A function that scores one stream. A model that looks at neighbouring frames needs its own."""
        return lambda features, last: self.scores(features).matrix()
