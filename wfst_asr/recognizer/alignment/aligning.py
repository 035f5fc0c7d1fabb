"""Forced alignment of utterances to their transcripts."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.acoustic.gaussian.transform import Transform, load_for_speakers
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.normalize import respell
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.recognizer.alignment.loose_alignment import LooseAligner, Recording
from wfst_asr.recognizer.recordings import cut_all, whole
from wfst_asr.statistics.speech import Batch, Speech, best_alignment, search_batch

DEFAULT_BEAM = 600.0
"""Wider than in training, where a lost path now and then does no harm."""


def align(
    utterances: Iterable[Utterance],
    model: Model,
    lexicon: Lexicon,
    *,
    transforms: Mapping[str, Transform] | None = None,
    beam: float | None = None,
    force: bool = False,
) -> Iterator[Transcript]:
    """Each utterance's words, with phones and states as their parts: a speaker at a time, and long ones last.

    Words that weren't spoken, and speech that has no words, become silent segments (see `loose_alignment`)
    and the `problem`. With `force`, or a model without a pause, each transcript is taken to be right, and is
    aligned in one piece. An utterance that can't be aligned has no segments, and a `problem`.
    """
    if beam is not None and not beam > 0:
        raise WfstAsrError("the beam must be above 0")
    given, beam, transforms = respell(utterances, lexicon), beam or DEFAULT_BEAM, transforms or {}
    transforms, unreadable = load_for_speakers(transforms, (utterance.speaker for utterance in given))
    yield from (Transcript(u.name, problem=unreadable[u.speaker]) for u in given if u.speaker in unreadable)
    given = [utterance for utterance in given if utterance.speaker not in unreadable]
    if not given:
        return
    words = sorted({word for utterance in given for word in utterance.words or ()})
    compiler = Compiler.for_transcripts(model, lexicon, words)
    loose = None if force or model.context.silence.phone is None else LooseAligner(compiler, beam)
    wholes = cut_all(given, model.front_end) if loose else {each.name: whole(each) for each in given}
    with scratch_folder() as folder:
        pieces = [piece.utterance for utterance in given for piece in wholes[utterance.name]]
        features = FeatureSet.extract(pieces, model.front_end, folder, log_failures=False)
        short = features.subset(each for each in given if len(wholes[each.name]) == 1)
        speech = Speech(short, lexicon, transforms)
        work = partial(_transcripts, speech, compiler, beam, loose)
        for transcripts in speech.map(model, work, progress="aligning", processes=True):
            yield from transcripts
        for utterance in given:
            names = [piece.utterance.name for piece in wholes[utterance.name]]
            if loose and len(names) > 1:
                scorer = Scorer(model).adapted(transforms.get(utterance.speaker))
                yield _loosely(loose, utterance, features, names, scorer)
        yield from (Transcript(name, problem=cause) for name, cause in short.failed.items())


def _transcripts(
    speech: Speech, compiler: Compiler, beam: float, loose: LooseAligner | None, batch: Batch
) -> list[Transcript]:
    alignments, failures = search_batch(speech, compiler, beam, best_alignment, batch)
    results, scorer = [], None
    for utterance, scores in batch.each():
        name, alignment = utterance.name, alignments.get(utterance.name)
        if loose and (alignment is None or loose.listener.suspects(alignment, scores)):
            scorer = scorer or Scorer(batch.model)
            results.append(_loosely(loose, utterance, speech.features, [name], scorer))
        else:
            segments = alignment.segments(batch.model) if alignment else ()
            results.append(Transcript(name, segments, failures.get(name)))
    return results


def _loosely(
    aligner: LooseAligner, utterance: Utterance, features: FeatureSet, names: list[str], scorer: Scorer
) -> Transcript:
    if utterance.words is None:
        return Transcript(utterance.name, problem="it has no transcript")
    try:
        return aligner.align(utterance.name, Recording(features, names, scorer), utterance.words)
    except WfstAsrError as error:
        return Transcript(utterance.name, problem=str(error))
