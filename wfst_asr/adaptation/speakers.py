"""MLLR and CMLLR transforms for the speakers of a corpus."""

from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter

from wfst_asr.acoustic.model import Model
from wfst_asr.acoustic.transform import Transform
from wfst_asr.adaptation.estimator import Estimator, SpeakerStatistics, added
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.corpus.utterance import by_speaker
from wfst_asr.statistics.evidence import Evidence, batch_occupancies
from wfst_asr.statistics.speech import Batch, Speech


def estimate_transforms(
    speech: Speech, model: Model, evidence: Evidence, options: TransformOptions | None = None
) -> dict[str, Transform]:
    """Each speaker's transform of the unadapted `model`, from alignments or occupancies.

    A speaker's transform in `speech.transforms` gives the Gaussians' posteriors. The result replaces it
    if it is of the same kind, and is its child otherwise. A speaker with too little speech keeps the
    present transform, or is left out.
    """
    estimator = Estimator(model, options or TransformOptions())
    speakers = by_speaker(speech.utterances)
    transforms = {speaker: speech.transforms[speaker] for speaker in speakers if speaker in speech.transforms}
    parents = {speaker: estimator.parent(transforms.get(speaker)) for speaker in speakers}
    for _ in range(estimator.options.iterations):
        work = partial(_statistics, estimator, evidence, parents)
        parts = replace(speech, transforms=dict(transforms)).map(
            model, work, per_speaker=True, progress="adapting"
        )
        for speaker, group in groupby(parts, itemgetter(0)):
            statistics = reduce(added, map(itemgetter(1), group))
            if found := estimator.transform(statistics, parents[speaker], transforms.get(speaker)):
                transforms[speaker] = found
    return transforms


def _statistics(
    estimator: Estimator, evidence: Evidence, parents: dict[str, Transform | None], batch: Batch
) -> tuple[str, SpeakerStatistics]:
    speaker = batch.utterances[0].speaker
    occupancies = batch_occupancies(batch, evidence, silence_weight=estimator.options.silence_weight)
    return speaker, estimator.statistics(batch.scores, occupancies, parents[speaker])
