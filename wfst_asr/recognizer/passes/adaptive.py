"""Unsupervised adaptation between recognition passes."""

from collections.abc import Sequence
from dataclasses import dataclass

from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.adaptation.methods import Method, StoredMethod, estimator_for
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.regression_classes import regression_tree
from wfst_asr.adaptation.speakers import adapt
from wfst_asr.adaptation.supervision import LatticeSupervision, Supervision
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.incremental import IncrementalDecode
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.system import Step, System
from wfst_asr.statistics.speech import Speech

DEFAULT_STEPS = (TransformOptions(iterations=2), TransformOptions())


@dataclass(frozen=True)
class Adapt(Pass):
    """Estimates speakers' transforms of a model from its input's lattices or words, which it hands on."""

    kind = "adapt"
    model: Model
    lexicon: Lexicon
    steps: tuple[StoredMethod, ...] = DEFAULT_STEPS
    unadapted: Model | None = None
    """The twin of a speaker-adaptive model, for the first step's evidence."""
    from_lattices: bool = True
    """Otherwise from the best words alone."""
    lattice_beam: float = LatticeSupervision.BEAM
    sharpness: float = LatticeSupervision.SHARPNESS
    keep: bool = False
    """Go on from the input's transforms, which must be for this model's features."""
    hands_on_lattices: bool = True

    def __post_init__(self) -> None:
        require(
            self.steps and self.lattice_beam >= 0 and self.sharpness > 0, "adaptation's settings are invalid"
        )
        require(
            not self.unadapted or self.unadapted.tying == self.model.tying, "the two models' tyings differ"
        )

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        source, features = inputs[0], audio.features(self.model.front_end)
        audible = features.subset(
            each for each in features.utterances if features.moments(each, self.model.front_end).frames
        )
        speech = Speech(audible, self.lexicon, source.transforms if self.keep else {}, source.words())
        supervision = (
            LatticeSupervision(source.lattices.get, beam=self.lattice_beam, sharpness=self.sharpness)
            if self.from_lattices
            else Supervision()
        )
        steps = [estimator_for(step, self.model) for step in self.steps]
        transforms = adapt(speech, self.model, supervision, steps, unadapted=self.unadapted)
        return Output(source.transcripts, source.lattices if lattices else {}, transforms)

    @property
    def reads_lattices(self) -> bool:
        return self.from_lattices or self.hands_on_lattices


def with_adaptation(
    system: System,
    *,
    second_pass: bool = True,
    incremental: bool = False,
    steps: Sequence[Method] | None = None,
) -> System:
    """A system of one decoding pass, made to adapt to each speaker.

    With `incremental` that pass adapts as it goes. With `second_pass`, transforms are then estimated
    from all of a speaker's lattices, for decoding again: by default CMLLR, and then MLLR of the means
    with a small regression tree.
    """
    only = system.steps[0].work
    if len(system.steps) > 1 or type(only) is not Decode:
        raise WfstAsrError(
            "only a recognizer of one plain pass can be made to adapt; this one has its own passes"
        )
    recognizer, model = only.recognizer, require_gaussians(only.recognizer.model, "adaptation")
    passes = [Step("first", IncrementalDecode(recognizer) if incremental else only)]
    if second_pass:
        if steps is None:
            tree = regression_tree(model, 8)
            steps = (
                *DEFAULT_STEPS,
                TransformOptions("mllrmean", classes=tree, silence_weight=1, prior_count=500),
            )
        adaptation = Adapt(model, recognizer.lexicon, tuple(steps), keep=True)
        passes += [Step("adapt", adaptation, ("first",)), Step("second", only, ("adapt",))]
    return System(tuple(passes))
