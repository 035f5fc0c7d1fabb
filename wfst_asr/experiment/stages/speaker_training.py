"""The stages that train a model together with its speakers' transforms: SAT, VTLN and CAT."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.adaptation.clusters import estimate_clusters
from wfst_asr.adaptation.methods import Method, method_from_tree, method_to_tree
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.regression_classes import regression_tree
from wfst_asr.adaptation.single_pass import unadapted_model
from wfst_asr.adaptation.speakers import estimate_transforms
from wfst_asr.adaptation.vtln import FACTORS, WarpEstimator, Warps
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.job import FORMAT_VERSION, Job
from wfst_asr.experiment.stage import Figures
from wfst_asr.experiment.stages.options import fields_of
from wfst_asr.experiment.stages.training import TriphoneStage, align_or_fail
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.schedule import Alignments

_WARP_FRAMES = 30_000


class SatStage(TriphoneStage, fields_of(TransformOptions, "silence_weight", "prior_count")):  # type: ignore[misc]
    """Speaker-adaptive training with a global CMLLR transform for each speaker.

    It also makes the unadapted model for first passes, by single-pass retraining.
    """

    type = "sat"

    states: int | None = Field(None, ge=1)  # type: ignore[assignment]
    """Tie the states anew, in the adapted space. By default the tying and the mixtures stay."""
    adapt_at: list[int] = [2, 4, 6, 12]
    """The iterations, counted from 0, before which the transforms are estimated again."""
    blocks: list[int] | None = None
    """The sizes of the matrix's diagonal blocks. By default it is full."""

    @model_validator(mode="after")
    def _has_no_idle_options(self) -> Self:
        self.refuse_changes("lda", "splice", "semi_tied", reason="belongs in a stage before this one")
        if not self.states:
            trees = "context", "questions", "word_position", "state_count", "variance_floor"
            self.refuse_changes(*trees, reason="has no effect unless `states` ties the states anew")
        return self

    def run(self, job: Job) -> Figures:
        system = job.system()
        speech, model = self.speech(job, system), system.model
        alignments = align_or_fail(speech, model, self.beam)
        speech = speech.subset(alignments)

        def interlude(
            iteration: int, speech: Speech, model: Model, aligned: Alignments
        ) -> tuple[Speech, Model]:
            if iteration in self.adapt_at:
                speech = replace(speech, transforms=self.transforms(job, speech, model, aligned))
            return speech, model

        speech = replace(speech, transforms=self.transforms(job, speech, model, alignments))
        if self.states:
            model = self.tie(job, speech, model, alignments)
        trained = self.train(speech, model, alignments, interlude)
        unadapted = unadapted_model(trained.speech, trained.model, trained.alignments)
        return self.finish(
            job, replace(system, transforms=trained.speech.transforms, unadapted=unadapted), trained
        )

    def transforms(
        self, job: Job, speech: Speech, model: Model, alignments: Alignments
    ) -> dict[str, Transform]:
        options = TransformOptions(
            blocks=tuple(self.blocks) if self.blocks else "full",
            silence_weight=self.silence_weight,
            prior_count=self.prior_count,
        )
        return estimate_transforms(speech, model, alignments, options)


class _TrainedMethodStage(SatStage):
    """Training with a method that an `adapt` stage takes from this one's folder."""

    @model_validator(mode="after")
    def _has_no_cmllr_options(self) -> Self:
        self.refuse_changes(
            "silence_weight", "prior_count", "blocks", reason="is an option of the sat stage only"
        )
        return self

    def keep(self, job: Job, method: Method) -> None:
        storage.save(job.folder / "method", "adaptation method", FORMAT_VERSION, method_to_tree(method))


class VtlnStage(_TrainedMethodStage):
    """Training with each speaker's frequency axis warped."""

    type = "vtln"
    needs = (*SatStage.needs, "corpus")

    warps: list[float] = list(FACTORS)
    """The factors to try for each speaker."""

    def transforms(
        self, job: Job, speech: Speech, model: Model, alignments: Alignments
    ) -> dict[str, Transform]:
        if not (job.folder / "method").exists():
            self.keep(job, Warps.fit(_recordings(job, speech.sample(_WARP_FRAMES)), model, self.warps))
        warps = load_method(job.folder)
        assert isinstance(warps, Warps)
        return estimate_transforms(speech, model, alignments, WarpEstimator(model, warps))


class CatStage(_TrainedMethodStage):
    """Cluster adaptive training. The tying and the mixtures stay."""

    type = "cat"

    iterations: int = Field(6, ge=1)
    adapt_at: list[int] = [2, 4]
    clusters: int = Field(8, ge=1, le=1000)
    """The number of clusters, not counting the bias cluster."""
    classes: int = Field(32, ge=1)
    """The regression classes, within which a cluster moves all means alike."""

    @model_validator(mode="after")
    def _keeps_the_gaussians(self) -> Self:
        if self.states or self.gaussians:
            raise ValueError("clusters need fixed Gaussians: set `states` and `gaussians` in a stage before")
        return self

    def transforms(
        self, job: Job, speech: Speech, model: Model, alignments: Alignments
    ) -> dict[str, Transform]:
        # The classes are those of the first model throughout.
        classes = regression_tree(job.system().model, self.classes).classes
        clusters, transforms, _ = estimate_clusters(speech, model, alignments, classes, self.clusters)
        self.keep(job, clusters)
        return transforms


def _recordings(job: Job, speech: Speech) -> list[Utterance]:
    """The utterances with their files' present paths, since the corpus may have moved."""
    paths = {each.name: each.path for each in job.sets().train}
    # A copy at another speed has its original's name after a prefix.
    return [
        replace(each, path=paths.get(each.name) or paths.get(each.name.partition("-")[2], each.path))
        for each in speech.utterances
    ]


def load_method(folder: Path) -> Method:
    """The warps or clusters that a stage trained."""
    if not (folder / "method").exists():
        raise WfstAsrError(f"{folder.name.rpartition('-')[0]} is not a vtln or cat stage")
    return storage.load(folder / "method", "adaptation method", FORMAT_VERSION, method_from_tree)
