"""Scoring under speakers' transforms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform, adapted
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.corpus.feature_set import FeatureSet


@dataclass(frozen=True)
class Scorer:
    """Scores features with a Gaussian model, or with that model adapted to a speaker."""

    model: Model

    def adapted(self, transform: Transform | None) -> Scorer:
        """The scorer for a speaker's transform; without one, this scorer."""
        return Scorer(transform.apply(self.model)) if transform else self

    def scores(self, features: np.ndarray, *, projected: bool = False) -> Scores:
        """See `Model.scores`."""
        return self.model.scores(features, projected=projected)


def speaker_scores(
    features: FeatureSet, model: AcousticModel, transforms: Mapping[str, Transform]
) -> Callable[[str], Scores]:
    """A function from an utterance's name to its scores. It keeps the last few speakers' adapted models."""
    speakers = {utterance.name: utterance.speaker for utterance in features.utterances}
    model_of = lru_cache(maxsize=8)(lambda speaker: adapted(model, transforms.get(speaker)))

    def scores(name: str) -> Scores:
        frames = features.load(name, model.front_end)  # Says why, if it has no features.
        return model_of(speakers[name]).scores(frames)

    return scores
