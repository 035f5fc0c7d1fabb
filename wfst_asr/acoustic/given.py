"""Scores that another program computed, in `.npy` files or Kaldi archives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.model import AcousticModel, Defaults
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.units import TICKS_PER_SECOND, Beams, Scales
from wfst_asr.corpus.audio import Audio
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio import feature_header
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_file import read_htk
from wfst_asr.features.kaldi_matrices import is_matrix
from wfst_asr.features.moments import Moments

ScoreSource = Callable[[list[Utterance]], Iterable[np.ndarray | WfstAsrError]]
"""Gives each of some utterances its matrix, or the reason why it has none."""

_GROUP = 64


@dataclass(frozen=True, eq=False)
class GivenScores(AcousticModel):
    """A hybrid network that runs elsewhere. Its "features" are log likelihoods, one for each tied state."""

    file_format = "given scores", 1
    defaults = Defaults(
        Scales(lm=10.0, pronunciation=10.0),
        Beams(150.0, max_active=5000, lattice=70.0),
        reject=4.0,
        unit=10.0,
    )

    hmms: HmmSet

    @classmethod
    def like(cls, hmms: HmmSet, frame_ticks: int | None = None) -> GivenScores:
        """Scores for the states of this set, such as a Gaussian model's, and perhaps at another period."""
        return cls(hmms.changed(frame_ticks=frame_ticks or hmms.frame_ticks))

    @cached_property
    def front_end(self) -> FrontEnd:  # type: ignore[override]
        return matrix_front_end(self.hmms.state_count, self.hmms.frame_ticks)

    def features(self, audio: Audio) -> FeatureSet:
        return kept_scores(audio, "given", self.front_end, lambda group: stored_scores(group, self.front_end))

    def scores(self, features: np.ndarray) -> Scores:
        return Scores.given(features)


def matrix_front_end(columns: int, frame_ticks: int) -> FrontEnd:
    """The front end that leaves a matrix as it is."""
    shift = 1000 * frame_ticks / TICKS_PER_SECOND
    return FrontEnd("user", coefficients=columns, shift_ms=shift, deltas=0, mean_norm="none")


def stored_scores(utterances: list[Utterance], front_end: FrontEnd) -> Iterable[np.ndarray | WfstAsrError]:
    """The `ScoreSource` for utterances whose files are matrices."""
    read = lru_cache(maxsize=1)(partial(_matrix, columns=front_end.dimension))  # Pieces share a long one.
    for utterance in utterances:
        try:
            yield _part(read(utterance.path), utterance, front_end)
        except WfstAsrError as error:
            yield error


def holds_scores(path: Path) -> bool:
    """Whether a file is a matrix, and not audio."""
    return is_matrix(path) or feature_header(path) is not None


def kept_scores(audio: Audio, key: str, front_end: FrontEnd, source: ScoreSource) -> FeatureSet:
    """The source's matrices as a feature set, so that they are computed once for all passes."""
    size = front_end.dimension
    plain = np.zeros(size), np.ones(size), np.zeros(size)

    def results(
        utterances: tuple[Utterance, ...],
    ) -> Iterable[tuple[Utterance, tuple[np.ndarray, Moments] | str]]:
        for first in range(0, len(utterances), _GROUP):
            group = list(utterances[first : first + _GROUP])
            for utterance, found in zip(group, source(group), strict=True):
                yield (
                    utterance,
                    str(found) if isinstance(found, WfstAsrError) else (found, Moments(len(found), *plain)),
                )

    def make(utterances: tuple[Utterance, ...], folder: Path) -> FeatureSet:
        return FeatureSet.store(results(utterances), front_end, folder, log_failures=False)

    return audio.kept(f"{key}-{size}-{front_end.frame_ticks}", make)


def _matrix(path: Path, columns: int) -> np.ndarray:
    if not holds_scores(path):
        raise InputError("this model takes scores, in .npy files or Kaldi archives, and not audio", path)
    matrix = read_htk(path).frames
    if matrix.shape[1] != columns:
        raise InputError(
            f"the model takes {columns} scores in each frame, but this has {matrix.shape[1]}", path
        )
    return matrix


def _part(matrix: np.ndarray, utterance: Utterance, front_end: FrontEnd) -> np.ndarray:
    if utterance.first_frame is not None and utterance.last_frame is not None:
        matrix = matrix[utterance.first_frame : utterance.last_frame + 1]
    start, end = (
        None if time is None else round(1000 * time / front_end.shift_ms)
        for time in (utterance.start, utterance.end)
    )
    return matrix[start:end]
