"""What adaptation knows of the speech: alignments, or occupancies from Baum-Welch or lattices."""

from collections.abc import Callable, Mapping

import numpy as np

from wfst_asr.acoustic.model import Model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.accumulator import Statistics, accumulate
from wfst_asr.statistics.speech import Batch, Speech

Evidence = Mapping[str, Alignment | Occupancies]
"""By utterance name. An utterance that has none is left out."""


def batch_occupancies(batch: Batch, evidence: Evidence, *, silence_weight: float = 1.0) -> Occupancies:
    """The occupancies of a batch's frames, with those of silence scaled."""
    parts = {}
    for utterance in batch.utterances:
        if (part := evidence.get(utterance.name)) is not None:
            parts[utterance.name] = occupancies_of(part, batch.model)
    return with_silence_weight(batch.join(parts), batch.model, silence_weight)


def occupancies_of(evidence: Alignment | Occupancies, model: Model) -> Occupancies:
    return evidence.occupancies(model) if isinstance(evidence, Alignment) else evidence


def with_silence_weight(occupancies: Occupancies, model: Model, weight: float) -> Occupancies:
    if weight == 1:
        return occupancies
    return occupancies.weighted(np.where(model.silence_states(), np.float32(weight), 1))


def gather(
    speech: Speech,
    model: Model,
    evidence: Evidence,
    *,
    target: tuple[Model, Callable[[Batch], np.ndarray]] | None = None,
) -> Statistics:
    """The Gaussians' statistics from any evidence.

    For single-pass retraining, `target` is a model with the same mixtures and a function that gives
    its features for a batch: the sums are then of those.
    """

    def work(batch: Batch) -> Statistics:
        other = (target[0].streams, target[1](batch)) if target else None
        return accumulate(batch.model, batch.scores, batch_occupancies(batch, evidence), target=other)

    total = None
    for part in speech.map(model, work):
        total = total + part if total else part
    if total is None or total.frames == 0:
        raise WfstAsrError("none of the speech is aligned")
    return total
