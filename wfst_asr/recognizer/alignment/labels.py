"""Forced alignment to phone or triphone labels, which needs no dictionary."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.tied_list import split_name
from wfst_asr.base.files import StrPath
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.graphs import labelled_hmms
from wfst_asr.statistics.loading import load_speech

_BEAM = 600.0


def align_labels(
    utterances: Sequence[Utterance],
    model: Model,
    *,
    transforms: Sequence[StrPath] | None = None,
    beam: float | None = None,
) -> Iterator[Transcript]:
    """The times of each utterance's labels, which name phones or HMMs. No pause is added to them.

    Each label is a segment with one phone as its part. `transforms` are folders of speakers' transforms.
    An utterance that can't be aligned has no segments, and a `problem`.
    """
    with scratch_folder() as folder:
        speech = load_speech(utterances, model, None, transforms, folder)
        alignments = speech.align(model, beam=_BEAM if beam is None else beam)
    for utterance in utterances:
        if alignment := alignments.get(utterance.name):
            yield Transcript(utterance.name, _segments(alignment, utterance.words or (), model))
        else:
            yield Transcript(utterance.name, problem=speech.failed[utterance.name])


def _segments(alignment: Alignment, labels: Sequence[str], model: Model) -> tuple[Segment, ...]:
    names = [split_name(label)[1] for label in labels]
    phones = alignment.phone_segments(model, names, labelled_hmms(model, labels))
    return tuple(
        replace(phone, label=label, model=None, parts=(phone,))
        for label, phone in zip(labels, phones, strict=True)
    )
