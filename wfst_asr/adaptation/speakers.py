"""Transforms for the speakers of a corpus, by any method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from operator import itemgetter

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.adaptation.estimator import Estimator, SpeakerStatistics, added
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.supervision import Supervision
from wfst_asr.corpus.utterance import by_speaker
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.evidence import Evidence
from wfst_asr.statistics.speech import Speech


def adapt(
    speech: Speech,
    model: Model,
    supervision: Supervision,
    steps: Sequence[TransformOptions | Estimator],
    *,
    unadapted: Model | None = None,
) -> dict[str, Transform]:
    """Each speaker's transform after some steps, each with new evidence from the model as adapted so far.

    Repeating a step refines its transform, and a step of another kind adds a child. For a
    speaker-adaptive `model`, the `unadapted` model gives the first evidence, unless there are transforms.
    """
    for step in steps:
        evidence = supervision(speech, model if speech.transforms else unadapted or model)
        speech = replace(speech, transforms=estimate_transforms(speech, model, evidence, step))
    return dict(speech.transforms)


def repeated(steps: Sequence[TransformOptions], times: int) -> list[TransformOptions]:
    """Steps for `adapt` in which each of these makes a new child, and then refines it with new evidence."""
    return [replace(step, cascade=turn == 0) for step in steps for turn in range(times)]


def estimate_transforms(
    speech: Speech, model: Model, evidence: Evidence, options: TransformOptions | Estimator | None = None
) -> dict[str, Transform]:
    """Each speaker's transform of the unadapted `model`, from alignments or occupancies.

    A speaker's transform in `speech.transforms` gives the Gaussians' posteriors. The result replaces it
    if it is of the same kind, and is its child otherwise. A speaker with too little speech keeps the
    present transform, or is left out. An `Estimator` must be `model`'s.
    """
    estimator = options if isinstance(options, Estimator) else Estimator(model, options or TransformOptions())
    speakers = by_speaker(speech.utterances)
    transforms = {speaker: speech.transforms[speaker] for speaker in speakers if speaker in speech.transforms}
    parents = {speaker: estimator.parent(transforms.get(speaker)) for speaker in speakers}
    for _ in range(estimator.options.iterations):
        adapted = replace(speech, transforms=dict(transforms))
        for speaker, statistics in speaker_statistics(adapted, estimator, evidence, parents):
            if found := estimator.transform(statistics, parents[speaker], transforms.get(speaker)):
                transforms[speaker] = found
    return transforms


def speaker_statistics(
    speech: Speech, estimator: Estimator, evidence: Evidence, parents: dict[str, Transform | None]
) -> Iterator[tuple[str, SpeakerStatistics]]:
    """One speaker's statistics at a time, for a child of that speaker's entry in `parents`."""

    def work(batch: SpeechBatch) -> tuple[str, SpeakerStatistics]:
        speaker = batch.utterances[0].speaker
        occupancies = batch.aligned(evidence, silence_weight=estimator.options.silence_weight)
        return speaker, estimator.statistics(batch.scores, occupancies, parents.get(speaker))

    parts = speech.map(estimator.model, work, per_speaker=True, progress="adapting")
    for speaker, group in groupby(parts, itemgetter(0)):
        yield speaker, reduce(added, map(itemgetter(1), group))
