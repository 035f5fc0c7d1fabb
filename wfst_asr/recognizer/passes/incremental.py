"""Incremental adaptation: one pass, in which each utterance improves its speaker's transform."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.acoustic.gaussian.transform import Transform, adapted
from wfst_asr.adaptation.estimator import SpeakerStatistics, added
from wfst_asr.adaptation.methods import Method, StoredMethod, estimator_for
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.supervision import LatticeSupervision
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import parallel_map
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance, by_speaker
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Audio, Output
from wfst_asr.recognizer.recognizer import Recognizer, Result
from wfst_asr.search.lattice.forward_backward import Hmms
from wfst_asr.search.lattice.marking import Marker
from wfst_asr.statistics.evidence import with_silence_weight

log = logging.getLogger(__name__)


class AdaptingRecognizer:
    """Recognizes one speaker's utterances in turn. `transform` is the estimate from all so far.

    Until there is one, a speaker-adaptive model's `unadapted` twin decodes.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        method: Method | None = None,
        *,
        unadapted: Model | None = None,
        transform: Transform | None = None,
    ) -> None:
        self._model = model = require_gaussians(recognizer.model, "adaptation")
        self.recognizer, self.transform = recognizer, transform
        self._estimator = estimator_for(method or TransformOptions(), model)
        self._parent = self._estimator.parent(transform)
        first = recognizer.with_model(unadapted) if unadapted and not transform else recognizer
        self._adapted = adapted(first.model, transform)
        self._marker, self._hmms = Marker(model, recognizer.lexicon), Hmms(model)
        self._supervision = LatticeSupervision(lambda name: None)
        self._statistics: SpeakerStatistics = ()

    def decode_features(self, features: np.ndarray, *, name: str = "") -> Result:
        """Recognize the front end's (frames, dimension) output, and learn from its lattice."""
        scores = self._adapted.scores(features)
        result = self.recognizer.decode_scores(scores, name=name, lattice=True)
        if result.lattice is None:  # Too short for a word to end.
            return result
        try:
            marked = self._supervision.marked(result.lattice, self._marker, scores)
            occupancies = self._supervision.occupancies(marked, self._hmms, scores)
        except WfstAsrError as error:
            log.warning("%s is left out of adaptation: %s", name, error)
            return result
        model, estimator = self._model, self._estimator
        occupancies = with_silence_weight(occupancies, model, estimator.options.silence_weight)
        new = estimator.statistics(
            scores if self.transform else model.scores(features), occupancies, self._parent
        )
        self._statistics = added(self._statistics, new) if self._statistics else new
        if transform := estimator.transform(self._statistics, self._parent, self.transform):
            self.transform, self._adapted = transform, transform.apply(model)
        return result


@dataclass(frozen=True)
class IncrementalDecode(Decode):
    """Decodes each speaker's utterances in their order, adapting on the way."""

    kind = "incremental"
    method: StoredMethod = field(default_factory=TransformOptions)
    unadapted: Model | None = None

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        front_end, given = self.recognizer.model.front_end, inputs[0].transforms if inputs else {}
        features, _ = audio.features(front_end), self.recognizer.decoder

        def work(utterances: list[Utterance]) -> tuple[list[Result], Transform | None]:
            start, results = given.get(utterances[0].speaker), []
            speaker = AdaptingRecognizer(
                self.recognizer, self.method, unadapted=self.unadapted, transform=start
            )
            for utterance in utterances:
                try:
                    result = speaker.decode_features(features.load(utterance, front_end), name=utterance.name)
                except WfstAsrError as error:
                    result = Result(Transcript(utterance.name, problem=str(error)))
                results.append(result if lattices else Result(result.transcript))
            return results, speaker.transform

        speakers = by_speaker(features.utterances)
        done = list(parallel_map(work, list(speakers.values()), progress="decoding", processes=True))
        transforms = {speaker: last for speaker, (_, last) in zip(speakers, done, strict=True) if last}
        return Output.of((result for results, _ in done for result in results), features, transforms)
