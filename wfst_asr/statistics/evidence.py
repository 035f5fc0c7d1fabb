"""Evidence says which states emitted which frames: it is alignments, or occupancies summed over paths."""

from collections.abc import Mapping

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.occupancies import Occupancies

Evidence = Mapping[str, Alignment | Occupancies]
"""By utterance name. An utterance that has none is left out."""


def occupancies_of(evidence: Alignment | Occupancies, model: Model) -> Occupancies:
    return evidence.occupancies(model) if isinstance(evidence, Alignment) else evidence


def with_silence_weight(occupancies: Occupancies, model: Model, weight: float) -> Occupancies:
    if weight == 1:
        return occupancies
    return occupancies.weighted(np.where(model.silence_states(), np.float32(weight), 1))
