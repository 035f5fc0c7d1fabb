"""The stage of discriminative training, which makes its own lattices."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.evaluation import load_output
from wfst_asr.experiment.job import Job, TrainedSystem
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.experiment.stages.options import fields_of, options_from
from wfst_asr.experiment.stages.training import frames_in, training_speech
from wfst_asr.lattice import paths
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.recognizer.training_lattices import recognize_lattices, search_settings
from wfst_asr.search.lattice.forward_backward import Hmms, LatticeTrellis
from wfst_asr.search.lattice.marking import Marker
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.lattice_store import LatticeStore
from wfst_asr.statistics.options import Criterion, Kind
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.discriminative import train_discriminatively
from wfst_asr.training.lattices import weak_lm
from wfst_asr.training.options import DISCRIMINATIVE_ITERATIONS, LatticeSearch, Smoothing

log = logging.getLogger(__name__)


class DiscriminativeStage(
    Stage,
    fields_of(LatticeSearch),  # type: ignore[misc]
    fields_of(Smoothing),  # type: ignore[misc]
    fields_of(Criterion, but=["kind"]),  # type: ignore[misc]
):
    """Makes lattices of the training set, and trains the latest model on them by MMI, MPE or the like."""

    type = "discriminative"
    needs = ("features", "system")
    makes = ("system",)

    criterion: Kind = Criterion.kind
    """The objective function; "bmmi" is boosted MMI."""
    iterations: int = Field(DISCRIMINATIVE_ITERATIONS, ge=1)
    """How many times to update the model."""
    select: bool = True
    """Keep the iteration that does best on the development lattices of the latest pass, not the last one."""
    tau: float | None = Field(None, ge=0)
    """I-smoothing: the frames that a Gaussian gains from the centre. The default suits the criterion."""
    speakers: list[str] | None = Field(None, min_length=1)
    """Train on only these, as for a gender-dependent model."""
    prior: str | None = None
    """The stage whose model is the prior, for MMI-MAP or MPE-MAP."""

    lattices: str | None = None
    """An earlier stage of this type and the same tying, whose lattices to use in place of new ones."""
    lm_order: int = Field(1, ge=1, le=3)
    """The order of the weak LM, which is trained on the transcripts."""
    hours: float | None = Field(None, gt=0)
    """Train on only this much of the data, spread over all the speakers."""

    @model_validator(mode="after")
    def _valid(self) -> Self:
        if self.lattices:
            search = "lm_order", *vars(LatticeSearch())
            self.refuse_changes(*search, reason="has no effect on the lattices of an earlier stage")
        self.settings()
        return self

    def settings(self) -> tuple[Criterion, Smoothing]:
        tau = Smoothing.usual(self.criterion).tau if self.tau is None else self.tau
        return options_from(self, Criterion, kind=self.criterion), options_from(self, Smoothing, tau=tau)

    def deciding_options(self) -> dict[str, Any]:
        criterion, smoothing = self.settings()
        return super().deciding_options() | {"error": criterion.error, "tau": smoothing.tau}

    def as_recorded(self, recorded: Mapping[str, Any]) -> Self:
        """Version 0.1, which had no `insertion`, counted errors approximately unless told otherwise."""
        unset = self.error is None and "insertion" not in recorded and recorded.get("error") == "approximate"
        return self.model_copy(update={"error": "approximate"}) if unset else self

    def roles(self) -> tuple[str, ...]:
        return (*self.needs, "corpus", "output") if self.select else self.needs

    def named_stages(self) -> tuple[str, ...]:
        return tuple(name for name in (self.lattices, self.prior) if name)

    def run(self, job: Job) -> Figures:
        system = job.system()
        speech = training_speech(job, system)
        if self.speakers is not None:
            if unknown := set(self.speakers) - {one.speaker for one in speech.utterances}:
                raise WfstAsrError(f"the training set has no speaker {min(unknown)}")
            speech = speech.subset(one for one in speech.utterances if one.speaker in self.speakers)
        speech = speech.sample(frames_in(self.hours, speech)) if self.hours else speech
        development = _Development(job, system) if self.select else None
        lattices = self.training_lattices(job, speech, system.model)
        prior = TrainedSystem.load(job.sources[f"[{self.prior}]"]).model if self.prior else None
        iterations = train_discriminatively(
            speech,
            system.model,
            lattices,
            *self.settings(),
            iterations=self.iterations,
            prior=prior,
            scratch=job.folder,
        )
        values, errors = [], [development.errors(system.model)] if development else []
        for number, (model, figures, failed) in enumerate(iterations, 1):  # noqa: B007
            values.append(figures.criterion)
            if development:
                errors.append(development.errors(model))
                log.info("development errors: %d, from %d at the start", errors[-1], errors[0])
            if not development or errors[-1] == min(errors[1:]):
                best, kept = model, number
        replace(system, model=best).save(job.folder)
        curve = {f"{self.criterion.upper()} criterion": values} | (
            {"development errors": errors} if errors else {}
        )
        sizes = {"states": best.state_count, "gaussians": best.gaussian_count}
        return sizes | {"curve": curve, "iteration": kept, "failed": failed}

    def training_lattices(self, job: Job, speech: Speech, model: Model) -> LatticeStore:
        if not self.lattices:
            lm, search = weak_lm(speech, order=self.lm_order), options_from(self, LatticeSearch)
            return recognize_lattices(
                speech, model, job.folder / "lattices", lm=lm, **search_settings(search)
            )
        earlier = job.sources[f"[{self.lattices}]"]
        if not LatticeStore.is_in(earlier / "lattices"):
            raise WfstAsrError(f"{self.lattices} made no lattices")
        if TrainedSystem.load(earlier).model.tying != model.tying:
            raise WfstAsrError(f"the lattices of {self.lattices} are for a model with another tying")
        return LatticeStore.open(earlier / "lattices")


class _Development:
    """The latest pass's development lattices, marked once, so that any model can rescore them cheaply."""

    def __init__(self, job: Job, system: TrainedSystem) -> None:
        output, model = load_output(job.sources["output"], "dev"), system.model
        if not output.lattices or (system.transforms and not output.transforms):
            kind = "an adapted pass" if system.transforms else "a pass"
            raise WfstAsrError(
                f"picking an iteration needs the lattices of {kind} before it, or `select = false`"
            )
        self.sets, self.words = job.sets(), output.words()
        features = job.audio("dev").features(model.front_end).subset(output.lattices)
        self.speech = Speech(features, system.lexicon, output.transforms)
        marker = Marker(model, system.lexicon)

        def marked(utterance: Utterance, scores: Scores) -> Lattice:
            return marker.mark(output.lattices[utterance.name].prune(density=LatticeSearch.density), scores)

        self.lattices = LatticeStore.make(self.speech, model, marked, job.folder / "dev-lattices")

    def errors(self, model: Model) -> int:
        """The word errors of the best paths, when the model rescores the lattices."""
        words = dict(self.words)
        for more in self.speech.map(model, partial(_best_words, Hmms(model), self.lattices)):
            words |= more
        return self.sets.score("dev", words).errors


def _best_words(hmms: Hmms, lattices: LatticeStore, batch: SpeechBatch) -> dict[str, tuple[str, ...]]:
    read = lattices.reader()

    def best(utterance: Utterance, scores: Scores) -> tuple[str, ...]:
        lattice = read(utterance.name)
        links = paths.best_links(lattice, LatticeTrellis(lattice, hmms, scores).link_scores())
        return tuple(lattice.text[label] for label in lattice.label[links].tolist() if label)

    return batch.attempt_each(best)[0]
