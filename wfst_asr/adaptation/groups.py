"""Models for groups of speakers, such as genders: making them by MAP, and choosing by likelihood."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.adaptation.clusters import estimate_clusters
from wfst_asr.adaptation.map import map_update
from wfst_asr.adaptation.regression_classes import regression_tree
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.posteriors import component_posteriors
from wfst_asr.statistics.speech import Speech

_CLASSES = 16


def group_models(
    speech: Speech,
    model: Model,
    evidence: Evidence,
    groups: Mapping[str, str],
    *,
    tau: float = 20.0,
) -> dict[str, Model]:
    """For each group that `groups` puts speakers in, the model adapted to its speech by MAP."""
    models = {}
    for group in sorted(set(groups.values())):
        if own := [u for u in speech.utterances if groups.get(u.speaker) == group and u.name in evidence]:
            models[group] = map_update(model, speech.subset(own).statistics(model, evidence), tau=tau)
    if not models:
        raise WfstAsrError("no speaker with aligned speech is in a group")
    return models


def two_groups(speech: Speech, model: Model, evidence: Evidence) -> dict[str, str]:
    """Speakers split into "a" and "b" along the direction in which they differ most, for want of labels."""
    _, _, weights = estimate_clusters(speech, model, evidence, regression_tree(model, _CLASSES).classes, 1)
    centre = np.mean(list(weights.values()))
    return {speaker: "a" if weight[0] < centre else "b" for speaker, weight in weights.items()}


def select_models(speech: Speech, models: Sequence[Model], evidence: Evidence) -> dict[str, int]:
    """For each speaker with evidence of speech, the number of the model that makes it most likely."""
    totals: dict[str, np.ndarray] = {}
    for number, model in enumerate(models):
        for speaker, value in speech.map(model, partial(_likelihood, evidence), per_speaker=True):
            totals.setdefault(speaker, np.zeros(len(models)))[number] += value
    return {speaker: int(values.argmax()) for speaker, values in totals.items() if values.any()}


def _likelihood(evidence: Evidence, batch: SpeechBatch) -> tuple[str, float]:
    occupancies = batch.aligned(evidence, silence_weight=0)
    return batch.utterances[0].speaker, component_posteriors(batch.scores, occupancies)[1]
