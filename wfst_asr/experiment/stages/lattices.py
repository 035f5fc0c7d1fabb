"""The stages that work on the lattices of earlier passes."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import fingerprint
from wfst_asr.base.units import Scales
from wfst_asr.corpus.results import read_transcripts
from wfst_asr.corpus.transcripts.labels import untimed
from wfst_asr.experiment.evaluation import PassStage, TunedStage, load_output, load_pass
from wfst_asr.experiment.job import Job, read_record
from wfst_asr.experiment.stage import Figures
from wfst_asr.experiment.stages.decoding import beams_of, folder_files
from wfst_asr.language.causal import CausalLm
from wfst_asr.lattice.defaults import NEURAL_WEIGHT, RIVALS, SENTENCES
from wfst_asr.lattice.nbest import MAX_HYPOTHESES
from wfst_asr.lattice.risk.confidence import normalized_cross_entropy
from wfst_asr.recognizer.passes.acoustic_rescoring import AcousticRescore, lattice_beams
from wfst_asr.recognizer.passes.interface import Output, Pass
from wfst_asr.recognizer.passes.lattice_passes import Consensus, NeuralRescore, Rescore
from wfst_asr.recognizer.system import speaker_groups

_STEPS = {
    "sharpness": (0.4, 0.55, 0.75, 1.0, 1.3),
    "word_bonus": (-1.0, -0.5, 0.0, 0.5, 1.0),
    "weight": (-0.3, -0.15, 0.0, 0.15, 0.3),
}
_LEAST_WORDS_GAINED = 2


BEAMS = lattice_beams(Model.defaults)


class _RescoringStage(TunedStage):
    lm_scale: float | None = Field(None, ge=0)
    """By default, like the other scales, that of the lattices."""
    word_penalty: float | None = None
    """Added for each word; lower gives fewer words."""
    pron_scale: float | None = Field(None, ge=0)
    """The weight of pronunciation scores."""

    def scales(self, job: Job) -> Scales:
        return _lattice_scales(self.inputs(job)[0]).changed(
            lm=self.lm_scale, word_penalty=self.word_penalty, pronunciation=self.pron_scale
        )


class RescoreStage(_RescoringStage):
    """Gives the lattices of the pass before the scores of the latest LM."""

    type = "rescore"
    needs = ("corpus", "lm", "output")

    beam: float = Field(150.0, gt=0)
    """How far behind the best the new lattices' paths may be."""
    weight: float = Field(1.0, ge=0, le=1)
    """The new LM's share of the LM score."""

    def build(self, job: Job) -> Pass:
        return Rescore(job.language(), self.scales(job), self.beam, self.weight)


class _RememberingLm(CausalLm):
    """Tuning asks for the same sentences many times over, so their scores are kept."""

    @cached_property
    def _known(self) -> dict[str, np.ndarray]:
        return {}

    def __call__(self, sentences: Sequence[Sequence[str]]) -> np.ndarray:
        key = fingerprint(sentences)
        if key not in self._known:
            self._known[key] = super().__call__(sentences)
        return self._known[key]


class NeuralRescoreStage(_RescoringStage):
    """Interpolates the LM scores of the lattices before with those of a Hugging Face causal LM."""

    type = "neural-rescore"
    needs = ("corpus", "output")

    model: str
    """A Hugging Face name, such as `distilbert/distilgpt2`, or a folder."""
    weight: float = Field(NEURAL_WEIGHT, ge=0, le=1)
    """The neural LM's share of the LM score. It is tuned with the scales."""
    sentences: int = Field(SENTENCES, ge=1, le=MAX_HYPOTHESES)
    """How many sentences of each lattice to score. More are slower, and keep more of the lattice."""

    def files(self, job: Job) -> Iterator[Path]:
        return folder_files(job, self.model)

    def build(self, job: Job) -> Pass:
        folder = job.find(Path(self.model))
        lm = _RememberingLm(str(folder) if folder.is_dir() else self.model)
        return NeuralRescore(lm, self.scales(job), self.weight, self.sentences)

    def tuned(self, job: Job, work: Pass, output: Output) -> Pass:
        if not self.tune:
            return work
        assert isinstance(work, NeuralRescore)
        weights = sorted({round(min(max(self.weight + step, 0), 1), 3) for step in _STEPS["weight"]})
        weighted = _least_errors(self, job, work, "weight", weights)
        if weighted is not work:
            output = weighted.run(job.audio("dev"), [load_output(self.inputs(job)[0], "dev")])
        return super().tuned(job, weighted, output)


class AcousticRescoreStage(_RescoringStage):
    """Decodes with the latest model within earlier lattices, whose LM scores it keeps."""

    type = "acoustic-rescore"
    needs = ("corpus", "system")

    lattices: str | None = None
    """The stage that made the lattices; by default the pass before."""
    transforms: str | None = None
    """The pass that adapted this model. Without one, a speaker-adaptive system uses its unadapted model."""
    prune: float | None = Field(None, gt=0)
    """A beam to prune the lattices with first."""
    beam: float = Field(BEAMS.beam, gt=0)
    """How far behind the best a token may be. Wider is slower and more exact."""
    lattice_beam: float = Field(BEAMS.lattice, gt=0)
    """How far behind the best path a lattice's paths may be."""
    max_active: int = Field(BEAMS.max_active, ge=1)
    """The most HMMs to keep at a frame. The more are active, the narrower the beam."""

    def roles(self) -> tuple[str, ...]:
        return self.needs if self.lattices else (*self.needs, "output")

    def named_stages(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.lattices, self.transforms)))

    def inputs(self, job: Job) -> list[Path]:
        source = _pass_named(job, self.lattices) if self.lattices else job.sources["output"]
        return [source, _pass_named(job, self.transforms)] if self.transforms else [source]

    def build(self, job: Job) -> Pass:
        model, lexicon = job.recognizing(adapted=bool(self.transforms))
        if self.transforms:
            require_gaussians(model, "`transforms`")
        beams = beams_of(self, lattice_beams(model.defaults))
        return AcousticRescore(model, lexicon, self.scales(job), beams, self.prune)


class ConsensusStage(PassStage):
    """Takes the consensus of the lattices before, with confidences: a quick approximation of `mbr`."""

    type = "consensus"
    needs: ClassVar[tuple[str, ...]] = ("corpus", "output")

    tune: bool = True
    """Pick the two options below on the development set."""
    sharpness: float = Field(Consensus.sharpness, ge=0.01, le=100)
    """The posterior scale, as a multiple of 1 / LM scale."""
    word_bonus: float = Field(0.0, gt=-100, lt=100)
    """Added to the word penalty, in units of the LM scale."""

    def build(self, job: Job) -> Consensus:
        for folder in self.inputs(job):
            _lattice_scales(folder)
        return Consensus(self.sharpness, self.word_bonus)

    def tuned(self, job: Job, work: Pass, output: Output) -> Pass:
        """The trials take the consensus, which is much quicker than exact alignment and differs little."""
        if not self.tune:
            return work
        assert isinstance(work, Consensus)
        sharpnesses = [round(work.sharpness * step, 3) for step in _STEPS["sharpness"]]
        bonuses = [round(work.word_bonus + step, 3) for step in _STEPS["word_bonus"]]
        quick = replace(work, exact=0)
        best = _least_errors(
            self, job, _least_errors(self, job, quick, "sharpness", sharpnesses), "word_bonus", bonuses
        )
        return work if best is quick else replace(best, exact=work.exact)

    def run(self, job: Job) -> Figures:
        figures, sets = super().run(job), job.sets()
        for name in sets.evaluated:
            references = [
                untimed(each.name, [word.casefold() for word in each.words or ()])
                for each in getattr(sets, name)
            ]
            hypotheses = [
                replace(each, segments=tuple(replace(s, label=s.label.casefold()) for s in each.segments))
                for each in read_transcripts(job.folder / f"{name}.json")
            ]
            entropy = normalized_cross_entropy(references, hypotheses)
            figures[name]["normalized_cross_entropy"] = None if math.isnan(entropy) else round(entropy, 4)
        return figures | {"posteriors": load_pass(job.folder)[0].to_tree()}


class MbrStage(ConsensusStage):
    """Takes the words with the least expected error from the lattices before, and gives them confidences."""

    type = "mbr"

    exact: int = Field(RIVALS, ge=0, le=MAX_HYPOTHESES)
    """How many of the best paths compete with the consensus, by exact alignment."""

    def build(self, job: Job) -> Consensus:
        return replace(super().build(job), exact=self.exact)


class CombineStage(MbrStage):
    """The words with the least expected error in the lattices of several earlier stages."""

    type = "combine"
    needs = ("corpus",)

    systems: list[str] = Field(min_length=2)
    """The stages whose lattices to combine."""
    weights: list[float] | None = None
    """One for each system; equal by default."""
    method: Literal["mbr", "cnc"] = "mbr"
    """MBR on the lattices' weighted union, or confusion network combination."""

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.weights is not None and (len(self.weights) != len(self.systems) or min(self.weights) <= 0):
            raise ValueError("give each of the systems one weight above 0")
        if self.method == "cnc" and self.exact and "exact" in self.model_fields_set:
            raise ValueError("exact alignment needs the method mbr")
        return self

    def named_stages(self) -> tuple[str, ...]:
        return tuple(self.systems)

    def content(self, job: Job) -> str | None:
        """Results from before the option `exact` must not pass for results with its default."""
        return "exact" if self.exact and self.method == "mbr" else None

    def inputs(self, job: Job) -> list[Path]:
        return [_pass_named(job, name) for name in self.systems]

    def build(self, job: Job) -> Consensus:
        weights, exact = tuple(self.weights or ()) or None, self.exact if self.method == "mbr" else 0
        return replace(super().build(job), weights=weights, method=self.method, exact=exact)


def _least_errors[Tuned: (Consensus, NeuralRescore)](
    stage: PassStage, job: Job, work: Tuned, option: str, values: list[Any]
) -> Tuned:
    """The pass with the best of some values for an option, or the pass itself if the gain is slight.

    Error counts on the development set are noisy, so a parabola is fitted to them.
    """
    sets, audio = job.sets(), job.audio("dev")
    inputs = [load_output(folder, "dev") for folder in stage.inputs(job)]
    groups = [audio.subset(group) for group in speaker_groups(audio.utterances)]
    trials, counts = [replace(work, **{option: value}) for value in values], []
    for trial in trials:
        parts = (trial.run(group, inputs, lattices=False).words() for group in groups)
        counts.append(sets.score("dev", dict(ChainMap(*parts))).errors)
    places = np.arange(len(trials))
    smooth = np.polyval(np.polyfit(places, counts, 2), places)
    gain = smooth[values.index(round(getattr(work, option), 3))] - smooth.min()
    return trials[smooth.argmin()] if gain > _LEAST_WORDS_GAINED else work


def _pass_named(job: Job, name: str) -> Path:
    if "output" not in read_record(job.sources[f"[{name}]"])["makes"]:
        raise WfstAsrError(f"{name} is no recognition pass")
    return job.sources[f"[{name}]"]


def _lattice_scales(folder: Path) -> Scales:
    """Those of a pass stage's development lattices, which it must have."""
    for lattice in load_output(folder, "dev").lattices.values():
        return lattice.scales
    raise WfstAsrError(f"{read_record(folder)['name']} kept no lattices; name a stage that does")
