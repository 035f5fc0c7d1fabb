"""The stages that move a trained model into another space: semi-tying, HLDA, or a new front end."""

from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.adaptation.heteroscedastic_lda import hlda
from wfst_asr.adaptation.regression_classes import MAX_LEAVES, regression_tree
from wfst_asr.adaptation.semi_tied import class_semi_tied, global_semi_tied
from wfst_asr.adaptation.single_pass import retrain
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.experiment.job import Job, TrainedSystem
from wfst_asr.experiment.stage import Figures
from wfst_asr.experiment.stages.training import MlStage, align_or_fail
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.schedule import Alignments

_HLDA_FRAMES = 720_000


class SemiTiedStage(MlStage):
    """Semi-tied covariances, estimated in turn with the Gaussians."""

    type = "semi-tied"

    iterations: int = Field(6, ge=1)
    rotations: int = Field(3, ge=1)
    """How many of the iterations begin by estimating the matrices."""
    classes: int = Field(1, ge=1, le=MAX_LEAVES)
    """The regression classes, each with a matrix of its own."""

    @model_validator(mode="after")
    def _keeps_the_gaussians(self) -> Self:
        if self.classes > 1 and self.gaussians:
            raise ValueError("classes need fixed Gaussians: set `gaussians` in another stage")
        return self

    def run(self, job: Job) -> Figures:
        system = job.system()
        tree = regression_tree(system.model, self.classes) if self.classes > 1 else None

        def rotate(iteration: int, speech: Speech, model: Model, aligned: Alignments) -> tuple[Speech, Model]:
            if iteration >= self.rotations:
                return speech, model
            if tree:
                return speech, class_semi_tied(speech, model, aligned, tree)
            return speech, global_semi_tied(speech, model, aligned)

        return self.finish(job, system, self.train(self.speech(job, system), system.model, None, rotate))


class HldaStage(MlStage):
    """Retrains the model on longer vectors in a single pass, and projects those by HLDA."""

    type = "hlda"

    iterations: int = Field(4, ge=1)
    dimension: int | list[int] = 39
    """The size of the projected vectors. A list gives each stream's."""
    deltas: int = Field(3, ge=0, le=3)
    """The orders of differentials before the projection."""
    splice: int = Field(0, ge=0, le=20)
    """The frames on each side that are spliced before the projection."""
    columns: list[list[int]] | None = None
    """For a model of several streams, each one's columns of those vectors."""
    rotations: int = Field(4, ge=1)
    """How many times to re-estimate the projection."""

    def run(self, job: Job) -> Figures:
        system = job.system()
        speech = self.speech(job, system)
        alignments = align_or_fail(speech, system.model, self.beam)
        speech, front_end = speech.subset(alignments), system.model.front_end
        front_end = front_end.replace(deltas=self.deltas, splice=self.splice)
        columns = self.columns or (
            [list(range(front_end.dimension))] if len(system.model.streams) == 1 else None
        )
        wide = retrain(
            speech, system.model, alignments, speech.features, front_end=front_end, columns=columns
        )
        speech = replace(speech, transforms={})
        dimensions = [self.dimension] if isinstance(self.dimension, int) else self.dimension
        model = hlda(speech.sample(_HLDA_FRAMES), wide, alignments, dimensions, iterations=self.rotations)
        return self.finish(job, TrainedSystem(model, system.lexicon), self.train(speech, model, alignments))


class RetrainStage(MlStage):
    """Single-pass retraining to the latest features, as for 8 kHz speech from a model for 16 kHz."""

    type = "retrain"

    source: str
    """The `features` stage that the model was trained on."""
    iterations: int = Field(2, ge=1)
    """How many iterations of ordinary training follow the single pass."""
    columns: list[list[int]] | None = None
    """For a model of several streams, each one's columns of the new features, if their size differs."""

    def named_stages(self) -> tuple[str, ...]:
        return (self.source,)

    def run(self, job: Job) -> Figures:
        system, source = job.system(), job.sources[f"[{self.source}]"]
        if not FeatureSet.exists(source):
            raise WfstAsrError(f"{self.source} is not a features stage")
        old = self.speech(job.reading(features=source), system)
        new = job.speech(system.lexicon)
        # A model that splices frames for its projection goes on doing so.
        finish = {name: getattr(system.model.front_end, name) for name in ("deltas", "splice")}
        front_end = new.features.front_end.replace(**finish) if system.model.projection is not None else None
        alignments = align_or_fail(old, system.model, self.beam)
        model = retrain(
            old, system.model, alignments, new.features, front_end=front_end, columns=self.columns
        )
        result = TrainedSystem(model, system.lexicon)
        return self.finish(job, result, self.train(self.speech(job, result), model))
