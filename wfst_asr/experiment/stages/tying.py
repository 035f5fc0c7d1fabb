"""The stage that builds streams, tied mixtures and shared parameters."""

from dataclasses import replace
from typing import Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.experiment.job import Job
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.experiment.stages.training import align_or_fail, training_speech
from wfst_asr.training.tying import Level, share, split_streams, tie_mixtures


class TyingStage(Stage):
    """Changes what the model shares, in the order of the options below. Follow it with an `ml` stage."""

    type = "tying"
    needs = ("features", "system")
    makes = ("system",)

    streams: list[PositiveInt] = []
    """Cut the feature vector into streams of these widths."""
    stream_weights: list[PositiveFloat] = []
    """The weight of each stream's log likelihood; 1 by default."""
    codebook: PositiveInt | list[PositiveInt] | None = None
    """Tie the mixtures to a codebook of this size: one for all streams, or one for each."""
    codebook_level: Literal["phone", "global"] = "global"
    """Whether each phone has a codebook of its own."""
    means: Level | None = None
    """Share one mean within each state, each phone or the whole model."""
    variances: Level | None = None
    """Share one variance within each state, each phone or the whole model."""
    phones: list[str] = []
    """Share means and variances only in these phones."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.streams or self.codebook or self.means or self.variances):
            raise ValueError("give at least one of `streams`, `codebook`, `means` and `variances`")
        if self.stream_weights and len(self.stream_weights) != len(self.streams):
            raise ValueError("`stream_weights` needs one weight for each of `streams`")
        if self.codebook_level != "global" and not self.codebook:
            raise ValueError("`codebook_level` needs `codebook`")
        if self.phones and not (self.means or self.variances):
            raise ValueError("`phones` needs `means` or `variances`")
        return self

    def run(self, job: Job) -> Figures:
        system = job.system()
        if system.transforms:
            raise WfstAsrError("the speakers' transforms wouldn't fit the new tying; tie before adapting")
        speech, model = training_speech(job, system), system.model
        if self.streams:
            model = split_streams(model, self.streams, self.stream_weights)
        alignments = (
            align_or_fail(speech, system.model) if self.codebook or self.means or self.variances else {}
        )
        if self.codebook:
            statistics = speech.statistics(model, alignments)
            model = tie_mixtures(model, statistics, self.codebook, level=self.codebook_level)
        for parameter in ("means", "variances"):
            if level := getattr(self, parameter):
                model = share(
                    model, speech.statistics(model, alignments), parameter, level, phones=self.phones
                )
        replace(system, model=model).save(job.folder)
        return {"states": model.state_count, "gaussians": model.gaussian_count, "failed": speech.failed}
