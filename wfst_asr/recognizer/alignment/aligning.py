"""Alignment of a corpus to its transcripts, a batch of recordings at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform, adapted, load_for_speakers
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.audio import Audio
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.language.lexicon.lexicon import Lexicon, is_markup
from wfst_asr.language.written.verbalizer import Verbalizer
from wfst_asr.recognizer.alignment.aligner import Aligner, with_unspoken
from wfst_asr.recognizer.alignment.words import spoken_words
from wfst_asr.recognizer.batches import cut_in_batches
from wfst_asr.recognizer.recordings import Cutter, Piece

log = logging.getLogger(__name__)

_SHOWN_WORDS = 10


def align(
    utterances: Iterable[Utterance],
    model: AcousticModel,
    lexicon: Lexicon | None = None,
    *,
    aligning_model: Model | None = None,
    verbalizer: Verbalizer | None = None,
    transforms: Mapping[str, Transform] | None = None,
    beam: float | None = None,
    force: bool = False,
) -> Iterator[Transcript]:
    """Each utterance's words with their times and confidences, and with phones and states as their parts.

    Unspoken words and untranscribed speech become flagged silent segments, and the `problem` says where they
    are. With `force`, or a model without a pause, each transcript is taken to be right and all the audio to
    be speech. An utterance that can't be aligned has no segments. `aligning_model`, such as a bundle's, has
    the phones of `model` and sets the final boundaries. A CTC model needs no lexicon.
    """
    if beam is not None and not beam > 0:
        raise WfstAsrError("the beam must be above 0")
    written = list(utterances)
    given, lexicon = spoken_words(written, model, lexicon or Lexicon(), verbalizer)
    transforms, problems = load_for_speakers(transforms or {}, (utterance.speaker for utterance in given))
    problems = {
        each.name: why for each in given if (why := problems.get(each.speaker) or _lack(each, lexicon))
    }
    yield from (Transcript(name, problem=cause) for name, cause in problems.items())
    if not (given := [utterance for utterance in given if utterance.name not in problems]):
        return
    words = sorted({word for utterance in given for word in utterance.words or ()})
    if unknown := [word for word in words if word not in lexicon and not is_markup(word)]:
        log.warning("these words have no pronunciation, so their times are guesses: %s", _listed(unknown))
    aligner = Aligner(model, lexicon, words, aligning_model=aligning_model, beam=beam, force=force)
    model_of = lru_cache(8)(lambda speaker: adapted(model, transforms.get(speaker)))
    tokens = {utterance.name: utterance.words or () for utterance in written}
    for batch, folder in cut_in_batches(given, Cutter(model.front_end, detect_speech=not aligner.force)):
        audio = Audio((piece.utterance for _, pieces in batch for piece in pieces), folder)
        features = [each.features(audio) for each in (model, aligning_model) if each]
        for transcript in _align_batch(aligner, batch, features, model_of):
            yield replace(transcript, written=tokens[transcript.name])


def _lack(utterance: Utterance, lexicon: Lexicon) -> str | None:
    """Why the utterance has too few known words to align, if it has."""
    if utterance.words is None:
        return "it has no transcript"
    words = [word for word in utterance.words if not is_markup(word)]
    unknown = [word for word in words if word not in lexicon]
    if not unknown or 2 * len(unknown) < len(words):
        return None
    return f"{unknown[0]} has no pronunciation; the dictionary lacks {len(unknown)} of the {len(words)} words"


def _align_batch(
    aligner: Aligner,
    batch: list[tuple[Utterance, list[Piece]]],
    features: list[FeatureSet],
    model_of: Callable[[str], AcousticModel],
) -> Iterator[Transcript]:
    """Short recordings are aligned side by side. Then each long one has all the workers to itself."""

    def work(place: int) -> Transcript:
        (utterance, pieces), words = batch[place], batch[place][0].words or ()
        for part in (piece.utterance for piece in pieces):
            if cause := next(filter(None, (each.failed.get(part.name) for each in features)), None):
                return Transcript(utterance.name, problem=cause.replace(str(part.path), str(utterance.path)))
        try:
            if pieces:
                segments = aligner.align(words, pieces, features, model_of(utterance.speaker))
            else:  # The recording has no speech.
                segments = tuple(with_unspoken([], words, [], 0))
        except WfstAsrError as error:
            return Transcript(utterance.name, problem=str(error))
        return Transcript(utterance.name, segments, "; ".join(_mismatches(segments)) or None)

    short = [place for place, (_, pieces) in enumerate(batch) if len(pieces) < 2]
    yield from parallel_map(work, short, progress="aligning", processes=True)
    yield from (work(place) for place, (_, pieces) in enumerate(batch) if len(pieces) > 1)


def _mismatches(segments: Sequence[Segment]) -> Iterator[str]:
    for flag, group in groupby(segments, lambda segment: segment.flag):
        run = list(group)
        start, end = ((time or 0) / TICKS_PER_SECOND for time in (run[0].start, run[-1].end))
        if flag == "unspoken":
            yield f"at {start:.2f} s, not spoken: {_listed([segment.text for segment in run])}"
        elif flag == "untranscribed":
            yield f"from {start:.2f} to {end:.2f} s, speech that is not in the transcript"


def _listed(words: Sequence[str]) -> str:
    more, half = len(words) - _SHOWN_WORDS, _SHOWN_WORDS // 2
    return " ".join([*words[:half], f"({more} more)", *words[-half:]] if more > 2 else words)
