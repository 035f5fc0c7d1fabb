"""The groups of flags that several commands take. Importing this must stay cheap."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.cli.common import Speakers
from wfst_asr.cli.flags import Given, refuse

if TYPE_CHECKING:
    from wfst_asr.acoustic.model import AcousticModel
    from wfst_asr.corpus.utterance import Utterance
    from wfst_asr.recognizer.language import Language

LmScale = Annotated[float | None, typer.Option(min=0, help="The weight of LM scores.")]
Subset = Annotated[str | None, typer.Option(help="A part of the corpus, such as train, test or a subfolder.")]
ModelPath = Annotated[
    Path | None,
    typer.Option(help="A trained or imported model, or a Hugging Face CTC network by its name or folder."),
]


@dataclass(frozen=True)
class ModelChoice:
    """The flags that name an acoustic model."""

    model: ModelPath = None
    units: Annotated[
        Path | None,
        typer.Option(help="In place of --model: the units of a CTC network whose outputs are the inputs."),
    ] = None
    given_scores: Annotated[
        bool,
        typer.Option("--given-scores", help="The inputs are another network's scores for --model's states."),
    ] = False
    frame_ms: Annotated[
        float | None, typer.Option(min=0.1, max=1000, help="The time between the frames of given scores.")
    ] = None

    def open(self) -> AcousticModel | None:
        """The model, or None if no flag names one."""
        from wfst_asr import acoustic

        ticks = self.frame_ms and round(self.frame_ms * TICKS_PER_SECOND / 1000)
        if self.units:
            refuse("with --units", model=self.model, given_scores=self.given_scores or None)
            if not ticks:
                raise typer.BadParameter("it needs --frame-ms", param_hint="--units")
            return acoustic.CtcModel(acoustic.read_units(self.units), int(ticks))
        if not self.given_scores:
            refuse("without --units or --given-scores", frame_ms=self.frame_ms)
            return acoustic.load_model(self.model) if self.model else None
        if not self.model:
            raise typer.BadParameter("it needs --model", param_hint="--given-scores")
        model = acoustic.load_model(self.model)
        if model.units is not None:
            raise typer.BadParameter(
                "a CTC model takes files of scores as it is", param_hint="--given-scores"
            )
        return acoustic.GivenScores.like(model.hmms, int(ticks) if ticks else None)


@dataclass(frozen=True)
class CorpusPart:
    """The flags that choose the utterances, their words and their speakers."""

    transcripts: Annotated[
        Path | None,
        typer.Option(help="A file or a folder with the corpus's transcripts, in any format of results."),
    ] = None
    subset: Subset = None
    speakers: Speakers = None

    def read(self, corpus: Path) -> list[Utterance]:
        from wfst_asr.corpus.inputs import read_corpus

        return read_corpus(corpus, **vars(self))


@dataclass(frozen=True)
class GrammarFlags:
    """The flags that say how to read a grammar."""

    rule: Annotated[str | None, typer.Option(help="The rule to use.  [default: all public rules]")] = None
    slot: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="Fill $NAME from a grammar or word list. Repeatable."),
    ] = None
    symbols: Annotated[
        Path | None, typer.Option(help="The symbol table of an OpenFst file that has none.")
    ] = None

    def options(self) -> Given:
        """The arguments of `read_grammar` and `read_language`."""
        found = {}
        for slot in self.slot or ():
            name, _, path = slot.partition("=")
            if not (name and path) or name in found:
                raise typer.BadParameter(
                    f"give each slot once, as NAME=FILE, not {slot!r}", param_hint="--slot"
                )
            found[name] = Path(path)
        return {"rule": self.rule, "slots": found, "symbols": self.symbols}


@dataclass(frozen=True)
class LanguageFlags(GrammarFlags):
    """The flags that name the LM or grammar to recognize with."""

    lm: Annotated[Path | None, typer.Option(help="An ARPA or binary n-gram model.")] = None
    grammar: Annotated[
        Path | None, typer.Option(help="JSGF, HParse, SLF, phrases or an OpenFst acceptor.")
    ] = None

    def read(self, words: Collection[str] = (), *, required: bool = False) -> Language | None:
        """The language, with `words` added to an LM. It is None if nothing asks for one."""
        from wfst_asr.recognizer.language import read_language

        if not (required or words or any(vars(self).values())):
            return None
        return read_language(lm=self.lm, grammar=self.grammar, words=words, **self.options())


@dataclass(frozen=True)
class ScaleFlags:
    """The flags that weigh scores. Their names are those of `with_settings`."""

    lm_scale: LmScale = None
    word_penalty: Annotated[
        float | None, typer.Option(help="Added for each word; lower gives fewer words.")
    ] = None
    pron_scale: Annotated[float | None, typer.Option(min=0, help="The weight of pronunciation scores.")] = (
        None
    )


@dataclass(frozen=True)
class RejectFlags:
    """The flags that ask for speech outside the grammar to be rejected."""

    reject: Annotated[
        bool, typer.Option("--reject", help="Give no words for speech outside the grammar.")
    ] = False
    reject_threshold: Annotated[
        float | None, typer.Option(help="Reject at this misfit instead of the usual one; lower rejects more.")
    ] = None

    def threshold(self, usual: float) -> float | None:
        return usual if self.reject and self.reject_threshold is None else self.reject_threshold
