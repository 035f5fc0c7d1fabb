"""The stage that decodes with the whole graph."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.base.units import Scales
from wfst_asr.experiment.evaluation import TunedStage
from wfst_asr.experiment.job import Job
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Pass
from wfst_asr.recognizer.recognizer import Recognizer
from wfst_asr.search.beam.decoder import Beams


class DecodeStage(TunedStage):
    """Compiles the latest model, lexicon and LM, unless that graph is cached, and decodes."""

    type = "decode"
    needs = ("corpus", "system", "lm")

    adapted: bool = False
    """Use the speaker transforms of the pass before, and not a speaker-adaptive system's unadapted model."""
    lattices: bool = True
    """Keep lattices, which tuning and most later passes need."""
    lm_scale: float = Field(Model.defaults.scales.lm, ge=0)
    """The weight of LM scores."""
    word_penalty: float = 0.0
    """Added for each word; lower gives fewer words."""
    pron_scale: float | None = Field(None, ge=0)
    """By default, the LM scale."""
    beam: float = Field(Beams.beam, gt=0)
    """How far behind the best a token may be. Wider is slower and more exact."""
    lattice_beam: float = Field(Beams.lattice, gt=0)
    """How far behind the best path a lattice's paths may be."""
    max_active: int = Field(Beams.max_active, ge=1)
    """The most HMMs to keep at a frame."""
    word_end_beam: float | None = Field(None, gt=0)
    """A tighter beam at the ends of words."""
    back_off_beam: float | None = Field(None, gt=0)
    """A tighter beam on the LM's back-off arcs."""

    @model_validator(mode="after")
    def _can_tune(self) -> Self:
        if self.tune and not self.lattices:
            raise ValueError("tuning needs lattices; set `tune = false` too")
        return self

    def roles(self) -> tuple[str, ...]:
        return (*self.needs, "output") if self.adapted else self.needs

    def keeps_lattices(self) -> bool:
        return self.lattices

    def build(self, job: Job) -> Pass:
        model, lexicon = job.recognizing(adapted=self.adapted)
        scales = Scales(
            self.lm_scale, self.word_penalty, self.lm_scale if self.pron_scale is None else self.pron_scale
        )
        beams = Beams(
            self.beam,
            self.word_end_beam or np.inf,
            self.back_off_beam or np.inf,
            self.max_active,
            self.lattice_beam,
        )
        return Decode(
            Recognizer.compile(model, lexicon, job.language(), scales=scales, beams=beams, cache=job.cache)
        )
