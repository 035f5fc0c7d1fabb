"""The stages that make an n-gram model or a grammar."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from wfst_asr.base import storage
from wfst_asr.experiment.job import Job
from wfst_asr.experiment.stage import Figures, Stage
from wfst_asr.experiment.stages.options import fields_of
from wfst_asr.language.grammar.files import read_grammar
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.ngram.arpa import read_lm
from wfst_asr.language.ngram.estimation import train_lm
from wfst_asr.language.ngram.pruning import prune_lm
from wfst_asr.language.options import LmOptions
from wfst_asr.language.written.verbalizer import Verbalizer


class LmStage(Stage, fields_of(LmOptions)):  # type: ignore[misc]
    """Reads an n-gram model, or trains one over the lexicon's words, on `text` or else the transcripts."""

    type = "lm"
    makes = ("lm",)

    file: Path | None = None
    """An ARPA or binary LM. It takes the place of `text`."""
    text: Path | list[Path] = []
    """Files with a sentence on each line."""
    cutoffs: list[int] = []
    """Drop n-grams seen this often or less: a number for each order."""
    size: int | None = Field(None, ge=1)
    """Prune to this many n-grams."""
    verbalizer: Path | None = None
    """An OpenFst transducer that spells out the text's numbers. The default is English, if the lexicon is."""

    def roles(self) -> tuple[str, ...]:
        return () if self.file else ("lexicon",) if self.text else ("lexicon", "corpus")

    def run(self, job: Job) -> Figures:
        if self.file:
            lm = read_lm(job.find(self.file))
        else:
            lexicon = job.lexicon()
            text: list = job.find_all(self.text) or [each.words or () for each in job.sets().train]
            verbalizer = Verbalizer.read(job.find(self.verbalizer)) if self.verbalizer else None
            lm = train_lm(
                text,
                order=self.order,
                smoothing=self.smoothing,
                cutoffs=self.cutoffs,
                vocabulary=lexicon or None,  # A pretrained network has no lexicon, and spells every word.
                verbalizer=verbalizer,
            )
        lm = prune_lm(lm, size=self.size) if self.size and self.size < sum(lm.sizes) else lm
        lm.save(job.folder / "lm")
        return {"ngrams": lm.sizes}


class GrammarStage(Stage):
    """Reads a grammar from `file`, or from the JSGF text `jsgf`."""

    type = "grammar"
    makes = ("lm",)

    file: Path | None = None
    """A grammar in any format that `compile` reads."""
    jsgf: str | None = None
    """The grammar itself."""
    rule: str | None = None
    """The rule to start from."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.file is None) == (self.jsgf is None):
            raise ValueError("give either `file` or `jsgf`")
        return self

    def deciding_options(self) -> dict[str, Any]:
        return {}

    def content(self, job: Job) -> str:
        return storage.fingerprint(self._read(job).to_tree())  # This covers the files that it imports.

    def run(self, job: Job) -> Figures:
        grammar = self._read(job)
        grammar.save(job.folder / "lm")
        return {"words": len(grammar.words)}

    def _read(self, job: Job) -> Grammar:
        if self.file:
            return read_grammar(job.find(self.file), rule=self.rule)
        return Grammar.from_jsgf(self.jsgf or "", rule=self.rule)
