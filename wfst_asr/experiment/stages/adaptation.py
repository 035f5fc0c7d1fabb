"""The stages that adapt to the speakers of the evaluation sets."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.adaptation.groups import group_models, two_groups
from wfst_asr.adaptation.methods import Method
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.regression_classes import MAX_LEAVES, regression_tree
from wfst_asr.adaptation.supervision import LatticeSupervision
from wfst_asr.corpus.speakers import read_speaker_table
from wfst_asr.experiment.evaluation import PassStage
from wfst_asr.experiment.job import Job
from wfst_asr.experiment.stages.decoding import DecodeStage
from wfst_asr.experiment.stages.options import fields_of, options_from
from wfst_asr.experiment.stages.speaker_training import load_method
from wfst_asr.experiment.stages.training import align_or_fail, training_speech
from wfst_asr.recognizer.passes.adaptive import Adapt
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.groups import GroupDecode
from wfst_asr.recognizer.passes.incremental import IncrementalDecode
from wfst_asr.recognizer.passes.interface import Pass


class AdaptationStep(fields_of(TransformOptions, but=["classes"])):  # type: ignore[misc]
    """One estimate of the transforms: the fields of `TransformOptions`, or a trained method."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    classes: int = Field(default=1, ge=1, le=MAX_LEAVES)
    """The leaves of the regression tree."""
    trained: str | None = None
    """In place of the other options: the `vtln` or `cat` stage whose warps or clusters to use."""

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if self.trained and self.model_dump(exclude_defaults=True).keys() != {"trained"}:
            raise ValueError("a step with `trained` takes no other option")
        return self

    def method(self, job: Job, model: Model) -> Method:
        if self.trained:
            return load_method(job.sources[f"[{self.trained}]"])
        tree = regression_tree(model, self.classes) if self.classes > 1 else None
        return options_from(self, TransformOptions, classes=tree)


class AdaptStage(PassStage):
    """Estimates transforms of the latest model from the pass before. `decode` with `adapted` uses them."""

    type = "adapt"
    needs = ("corpus", "system", "output")

    steps: list[AdaptationStep] = Field([AdaptationStep(iterations=2), AdaptationStep()], min_length=1)
    """The estimates, in order. A step of the same kind as the last refines it, and any other adds a child."""
    supervision: Literal["lattices", "words"] = "lattices"
    """Learn from the lattices of the pass before, or from its best words."""
    lattice_beam: float = Field(LatticeSupervision.BEAM, ge=0)
    """Drop the paths whose log posterior is this much below the best one's."""
    sharpness: float = Field(LatticeSupervision.SHARPNESS, gt=0)
    """The scale of the lattices' scores, times the LM scale. Lower spreads the posteriors."""
    keep: bool = False
    """Go on from the transforms of the pass before, which must be for this model's features."""
    lattices: bool = True
    """Hand the lattices on, for a later pass to rescore."""

    def named_stages(self) -> tuple[str, ...]:
        return tuple(step.trained for step in self.steps if step.trained)

    def keeps_lattices(self) -> bool:
        return self.lattices

    def is_scored(self) -> bool:
        return False

    def build(self, job: Job) -> Pass:
        system = job.system()
        return Adapt(
            system.model,
            system.lexicon,
            tuple(step.method(job, system.model) for step in self.steps),
            system.unadapted,
            from_lattices=self.supervision == "lattices",
            lattice_beam=self.lattice_beam,
            sharpness=self.sharpness,
            keep=self.keep,
            hands_on_lattices=self.lattices,
        )


class IncrementalStage(DecodeStage):
    """Decodes in one pass, adapting to each speaker from one utterance to the next."""

    type = "incremental"

    step: AdaptationStep = AdaptationStep()
    """The transform to estimate."""

    @model_validator(mode="after")
    def _passes_once(self) -> Self:
        if self.step.iterations > 1:
            raise ValueError("incremental adaptation sees each utterance once, so it has no `iterations`")
        return self

    def named_stages(self) -> tuple[str, ...]:
        return (self.step.trained,) if self.step.trained else ()

    def build(self, job: Job) -> Pass:
        plain, system = super().build(job), job.system()
        assert isinstance(plain, Decode)
        recognizer = replace(plain.recognizer, model=system.model)
        return IncrementalDecode(recognizer, self.step.method(job, system.model), system.unadapted)


class GroupStage(DecodeStage):
    """Makes a model for each gender or other group by MAP, and decodes each speaker with the likeliest.

    The words of the pass before decide, under its transforms if the system is speaker-adaptive.
    """

    type = "groups"

    adapted: Literal[True] = True
    table: Path | None = None
    """Lines of `speaker group`. By default, the speakers are split in two where they differ most."""
    tau: float = Field(20.0, ge=0, le=1_000_000)
    """Frames' worth of pull toward the common model."""

    def roles(self) -> tuple[str, ...]:
        return (*super().roles(), "features")

    def build(self, job: Job) -> Pass:
        plain, system = super().build(job), job.system()
        assert isinstance(plain, Decode)
        speech = training_speech(job, system)
        alignments = align_or_fail(speech, system.model)
        groups = (
            read_speaker_table(job.find(self.table))
            if self.table
            else two_groups(speech, system.model, alignments)
        )
        models = group_models(speech, system.model, alignments, groups, tau=self.tau)
        for number, model in enumerate(models.values(), 1):
            model.save(job.folder / f"model-{number}")
        return GroupDecode(plain.recognizer, tuple(models.values()))
