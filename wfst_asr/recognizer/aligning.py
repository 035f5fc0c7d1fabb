"""Forced alignment of utterances to their transcripts."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from wfst_asr.acoustic.model import Model
from wfst_asr.acoustic.transform import Transform
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.normalize import respell
from wfst_asr.corpus.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.lexicon import Lexicon
from wfst_asr.statistics.speech import DEFAULT_BEAM, Batch, Speech, best_alignment, search_batch


def align(
    utterances: Iterable[Utterance],
    model: Model,
    lexicon: Lexicon,
    *,
    transforms: Mapping[str, Transform] | None = None,
    beam: float | None = None,
) -> Iterator[Transcript]:
    """Each utterance's words, with phones and states as their parts, a speaker at a time.

    One that can't be aligned has no segments, and a `problem`.
    """
    if beam is not None and not beam > 0:
        raise WfstAsrError("the beam must be above 0")
    with tempfile.TemporaryDirectory(prefix="wfst-asr-") as folder:
        features = FeatureSet.extract(respell(list(utterances), lexicon), model.front_end, folder)
        speech = Speech(features, lexicon, transforms or {})
        work = partial(_transcripts, speech, speech.compiler(model), beam or DEFAULT_BEAM)
        for transcripts in speech.map(model, work, progress="aligning", processes=True):
            yield from transcripts
        yield from (Transcript(name, problem=cause) for name, cause in features.failed.items())


def _transcripts(speech: Speech, compiler: Compiler, beam: float, batch: Batch) -> list[Transcript]:
    alignments, failures = search_batch(speech, compiler, beam, best_alignment, batch)
    return [
        Transcript(
            name, alignments[name].segments(batch.model) if name in alignments else (), failures.get(name)
        )
        for name in (utterance.name for utterance in batch.utterances)
    ]
