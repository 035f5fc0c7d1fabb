"""The stage that decodes with the whole graph, and the one that brings in a pretrained network for it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from wfst_asr.acoustic.ctc.model import CtcModel
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.experiment.evaluation import TunedStage
from wfst_asr.experiment.job import Job, save_lexicon
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.recognizer.language import words_of
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Pass
from wfst_asr.recognizer.recognizer import Recognizer
from wfst_asr.search.beam.decoder import Beams

_BEAMS = {"beam": "beam", "max_active": "max_active"}
_BEAMS |= {f"{name}_beam": name for name in ("lattice", "word_end", "back_off")}


def beams_of(stage: Stage, usual: Beams) -> Beams:
    """The usual beams, but for those that a stage's options set."""
    given = stage.model_dump(include=set(_BEAMS), exclude_unset=True, exclude_none=True)
    return replace(usual, **{_BEAMS[option]: value for option, value in given.items()})


class PretrainedStage(Stage):
    """Takes one of transformers' CTC networks as the system that later passes decode with.

    It needs no dictionary, so an `lm` stage after it keeps all the words of its text.
    """

    type = "pretrained"
    makes = ("system", "lexicon")

    model: str
    """A Hugging Face name, such as `nvidia/parakeet-ctc-0.6b`, or a folder."""
    letter_cost: float | None = Field(None, ge=0)
    """What each letter takes off the score of a word that the LM lacks. By default it suits the LM."""

    def files(self, job: Job) -> Iterator[Path]:
        return folder_files(job, self.model)

    def run(self, job: Job) -> Figures:
        folder = job.find(Path(self.model))
        model = CtcModel.pretrained(folder if folder.is_dir() else self.model)
        replace(model, letter_cost=self.letter_cost).save(job.folder / "model")
        save_lexicon(Lexicon(), job.folder)
        return {"states": len(model.alphabet.units)}


def folder_files(job: Job, model: str) -> Iterator[Path]:
    """The files of a Hugging Face model that is named by its folder."""
    return (path for path in sorted(job.find(Path(model)).glob("*")) if path.is_file())


class DecodeStage(TunedStage):
    """Compiles the latest model, lexicon and LM, unless that graph is cached, and decodes.

    The scales and beams that aren't set are the model's own. The defaults here are a Gaussian model's.
    """

    type = "decode"
    needs = ("corpus", "system", "lm")

    adapted: bool = False
    """Use the speaker transforms of the pass before, and not a speaker-adaptive system's unadapted model."""
    lattices: bool = True
    """Keep lattices, which tuning and most later passes need."""
    on_the_fly: bool | None = None
    """Apply the LM during the search, over a graph of its bigrams. By default, above 2 million n-grams."""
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
    """The most HMMs to keep at a frame. The more are active, the narrower the beam."""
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
        language, given = job.language(), self.model_dump(exclude_unset=True, exclude_none=True)
        model = model.for_vocabulary(len(words_of(language)))
        scales = model.defaults.scales.changed(
            lm=given.get("lm_scale"),
            word_penalty=given.get("word_penalty"),
            pronunciation=given.get("pron_scale", given.get("lm_scale")),
        )
        beams = beams_of(self, model.defaults.beams)
        return Decode(
            Recognizer.compile(
                model,
                lexicon,
                language,
                scales=scales,
                beams=beams,
                cache=job.cache,
                on_the_fly=self.on_the_fly,
            )
        )
