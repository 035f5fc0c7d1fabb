"""The stages of speaker-independent maximum-likelihood training."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wfst_asr.acoustic.context import Silence
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.questions import read_questions
from wfst_asr.adaptation.semi_tied import global_semi_tied
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.experiment.job import Job, TrainedSystem
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.experiment.stages.options import fields_of, options_from
from wfst_asr.statistics.options import DEFAULT_BEAM
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.flat_start import flat_start
from wfst_asr.training.lda import lda
from wfst_asr.training.options import Schedule, Shapes
from wfst_asr.training.pronunciations import estimate_pronunciations
from wfst_asr.training.schedule import Alignments, Interlude, Trained, train
from wfst_asr.training.trees import tie_states

_ROTATION_FRAMES = 720_000


def frames_in(hours: float, speech: Speech) -> int:
    """So many hours as frames of the speech's front end, but no more than it has."""
    per_hour = 3600 * TICKS_PER_SECOND / speech.features.front_end.frame_ticks
    return round(min(max(hours * per_hour, 1), speech.frame_count))


def training_speech(job: Job, system: TrainedSystem, hours: float | None = None) -> Speech:
    """The training set, or `hours` of it, under the system's lexicon and transforms."""
    speech = job.speech(system.lexicon, system.transforms)
    speech.check_words()
    return speech.sample(frames_in(hours, speech)) if hours else speech


def align_or_fail(speech: Speech, model: Model, beam: float = DEFAULT_BEAM) -> Alignments:
    """The alignments of the utterances that have one. It is an error if most have none."""
    alignments = speech.align(model, beam=beam)
    speech.usable()
    return alignments


class MlStage(Stage, fields_of(Schedule)):  # type: ignore[misc]
    """Re-estimates the model as it is tied, and may add Gaussians."""

    type = "ml"
    needs: ClassVar[tuple[str, ...]] = ("features", "system")
    makes = ("system",)

    iterations: int = Field(10, ge=1)
    hours: float | None = Field(None, gt=0)
    """Train on only this much of the data, spread over all the speakers."""

    def run(self, job: Job) -> Figures:
        system = job.system()
        return self.finish(job, system, self.train(self.speech(job, system), system.model))

    def speech(self, job: Job, system: TrainedSystem) -> Speech:
        return training_speech(job, system, self.hours)

    def train(
        self,
        speech: Speech,
        model: Model,
        alignments: Alignments | None = None,
        interlude: Interlude | None = None,
    ) -> Trained:
        schedule = options_from(self, Schedule)
        return train(speech, model, schedule, alignments=alignments, interlude=interlude)

    def finish(self, job: Job, system: TrainedSystem, trained: Trained) -> Figures:
        """Store the system with its new model."""
        model, unadapted = trained.model, system.unadapted
        unadapted = unadapted if unadapted and unadapted.tying == model.tying else None
        replace(system, model=model, unadapted=unadapted).save(job.folder)
        return {
            "states": model.state_count,
            "gaussians": model.gaussian_count,
            "curve": {"log likelihood": trained.curve},
            "failed": trained.speech.failed,
        }


class MonophoneStage(MlStage, fields_of(Shapes)):  # type: ignore[misc]
    """Trains monophones, or whole-word models, from a flat start."""

    type = "monophones"
    needs = ("features", "lexicon")

    iterations: int = Field(16, ge=1)
    realign: int = Field(2, ge=1)
    flat_iterations: int = Field(5, ge=1)
    """Baum-Welch passes over the shortest utterances, to begin with."""
    flat_hours: float = Field(0.25, gt=0)
    """How much speech those passes use."""
    silence: str = "sil"
    """The name of the pause model; "" for none."""
    short_pause: str = ""
    """The name of a tee model after each word, as HTK's `sp`; "" for none."""
    garbage: str = "spn"
    """The name of the model for unknown words; "" for none."""
    variance_floor: float = Field(0.01, gt=0, le=1)
    """The least variance, as a share of the global one."""

    @model_validator(mode="after")
    def _has_usable_shapes(self) -> Self:
        options_from(self, Shapes)
        return self

    def run(self, job: Job) -> Figures:
        lexicon = job.lexicon()
        if unknown := self.states_of.keys() - {*lexicon.phones, self.garbage}:
            raise WfstAsrError(f"states_of: the lexicon has no phone {min(unknown)}")
        speech = job.speech(lexicon)
        speech.check_words()
        silence = Silence(self.silence or None, self.short_pause or None, garbage=self.garbage or None)
        model = flat_start(
            speech.features,
            lexicon.phones,
            silence=silence,
            shapes=options_from(self, Shapes),
            variance_floor=self.variance_floor,
        )
        by_length = sorted(speech.utterances, key=speech.features.frame_count)
        frames = np.cumsum([speech.features.frame_count(utterance) for utterance in by_length])
        # The shortest alone may lack some phones, so every other one is taken from twice as many.
        shortest = by_length[: np.searchsorted(frames, frames_in(2 * self.flat_hours, speech)) + 1]
        first = speech.subset(shortest).sample(frames_in(self.flat_hours, speech))
        flat = train(first, model, Schedule(self.flat_iterations, method="baum-welch", beam=self.beam))
        system = TrainedSystem(flat.model, lexicon)
        return self.finish(job, system, self.train(self.speech(job, system), flat.model))


class TriphoneStage(MlStage):
    """Ties the states of triphones with decision trees, from the last model's alignments, and trains them."""

    type = "triphones"

    iterations: int = Field(20, ge=1)
    states: int = Field(ge=1)
    """The most tied states."""
    context: Literal["cross-word", "word-internal"] = "cross-word"
    """Whether contexts reach across words."""
    questions: Path | None = None
    """A file of HTK's QS lines. By default, questions are clustered from the data."""
    word_position: bool = True
    """Let the trees ask whether a phone starts or ends its word."""
    state_count: float = Field(100.0, gt=0)
    """The fewest frames for a tied state."""
    variance_floor: float = Field(0.01, gt=0, le=1)
    """The least variance, as a share of the global one."""
    lda: int | None = Field(None, ge=1)
    """Project spliced frames to this many dimensions."""
    splice: int = Field(4, ge=0, le=20)
    """With `lda`, the frames to take on each side."""
    semi_tied: int = Field(0, ge=0)
    """How many times to re-estimate a global semi-tied transform, on every other iteration."""

    def run(self, job: Job) -> Figures:
        system = job.system()
        speech = self.speech(job, system)
        alignments = align_or_fail(speech, system.model, self.beam)
        speech, model = speech.subset(alignments), system.model
        if self.lda:
            system, speech = replace(system, transforms={}), replace(speech, transforms={})
            model = lda(
                speech,
                model,
                alignments,
                speech.features.front_end.replace(deltas=0, splice=self.splice),
                self.lda,
            )
        model = self.tie(job, speech, model, alignments)
        return self.finish(
            job, system, self.train(speech, model, alignments, self.rotate if self.semi_tied else None)
        )

    def tie(self, job: Job, speech: Speech, model: Model, alignments: Alignments) -> Model:
        return tie_states(
            speech,
            model,
            alignments,
            states=self.states,
            kind=self.context,
            questions=read_questions(job.find(self.questions)) if self.questions else None,
            word_position=self.word_position,
            min_count=self.state_count,
            variance_floor=self.variance_floor,
        )

    def rotate(
        self, iteration: int, speech: Speech, model: Model, alignments: Alignments
    ) -> tuple[Speech, Model]:
        if iteration % 2 == 1 and iteration < 2 * self.semi_tied:
            model = global_semi_tied(speech.sample(_ROTATION_FRAMES), model, alignments)
        return speech, model


class PronunciationStage(Stage):
    """Estimates the probabilities of pronunciations, and of a pause after each word."""

    type = "pronunciations"
    needs = ("features", "system")
    makes = ("system",)

    def run(self, job: Job) -> Figures:
        system = job.system()
        speech = training_speech(job, system)
        alignments = align_or_fail(speech, system.model)
        replace(system, lexicon=estimate_pronunciations(system.lexicon, alignments)).save(job.folder)
        return {"failed": speech.failed}
