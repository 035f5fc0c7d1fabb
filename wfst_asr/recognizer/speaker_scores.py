"""Each utterance's scores under its speaker's model."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from wfst_asr.acoustic.gaussian.scoring import Scorer, Scores
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.corpus.feature_set import FeatureSet


def speaker_scores(
    features: FeatureSet, unadapted: Scorer, transforms: Mapping[str, Transform]
) -> Callable[[str], Scores]:
    """A function from an utterance's name to its scores. It keeps the last few speakers' adapted models."""
    speakers = {utterance.name: utterance.speaker for utterance in features.utterances}

    @lru_cache(maxsize=8)
    def scorer(speaker: str) -> Scorer:
        return unadapted.adapted(transforms.get(speaker))

    def scores(name: str) -> Scores:
        frames = features.load(name, unadapted.model.front_end)  # Says why, if it has no features.
        return scorer(speakers[name]).scores(frames)

    return scores
