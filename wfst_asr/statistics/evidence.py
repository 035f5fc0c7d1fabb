"""What adaptation knows of the speech: alignments, or occupancies from Baum-Welch or lattices."""

from collections.abc import Mapping

import numpy as np

from wfst_asr.acoustic.model import Model
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.speech import Batch

Evidence = Mapping[str, Alignment | Occupancies]
"""By utterance name. An utterance that has none is left out."""


def batch_occupancies(batch: Batch, evidence: Evidence, *, silence_weight: float = 1.0) -> Occupancies:
    """The occupancies of a batch's frames, with those of silence scaled."""
    parts = {}
    for utterance in batch.utterances:
        if (part := evidence.get(utterance.name)) is not None:
            parts[utterance.name] = part.occupancies(batch.model) if isinstance(part, Alignment) else part
    occupancies = batch.join(parts)
    if silence_weight == 1:
        return occupancies
    return occupancies.weighted(np.where(silent_states(batch.model), np.float32(silence_weight), 1))


def silent_states(model: Model) -> np.ndarray:
    """(S,) whether a state belongs to a pause or to the garbage model."""
    context, silence = model.context, model.context.silence
    names = [name for name in (silence.phone, silence.short_pause, silence.garbage) if name]
    hmms = np.unique(context.table[:, :, [context.phones.index(name) for name in names]])
    return np.isin(np.arange(model.state_count), model.hmm_states[hmms[hmms >= 0]])
