"""The pass that decodes each speaker with the most likely of several models, such as one for each gender."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.adaptation.groups import select_models
from wfst_asr.base.storage import require
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Audio, Output
from wfst_asr.recognizer.recognizer import Result
from wfst_asr.statistics.speech import Speech


@dataclass(frozen=True)
class GroupDecode(Decode):
    """Selects by the likelihood of its input's words. Without those, the recognizer's own model decodes."""

    kind = "group-decode"
    models: tuple[Model, ...] = ()

    def __post_init__(self) -> None:
        tyings = {model.tying for model in self.models}
        require(tyings == {self.recognizer.model.hmms.tying}, "the groups' models don't fit the graph")

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        general, source = require_gaussians(self.recognizer.model, "selecting a group's model"), inputs[0]
        features = audio.features(general.front_end)
        speech = Speech(features, self.recognizer.lexicon, source.transforms, source.words())
        chosen = select_models(speech, self.models, speech.align(general))
        results: list[Result] = []
        for number, model in enumerate((general, *self.models), -1):
            if own := [each for each in features.utterances if chosen.get(each.speaker, -1) == number]:
                recognizer = replace(self.recognizer, model=model)
                results += recognizer.decode(
                    features.subset(own), transforms=source.transforms, lattices=lattices
                )
        return Output.of(results, features, source.transforms)
