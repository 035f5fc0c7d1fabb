"""The `train` command."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wfst_asr.base.guard import will_read
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.cli.common import Jobs, Json, new_app, print_figures, workers
from wfst_asr.cli.flags import Flags, Given, given, refuse
from wfst_asr.cli.groups import CorpusPart
from wfst_asr.statistics.options import Criterion
from wfst_asr.training.options import (
    DISCRIMINATIVE_ITERATIONS,
    EVERYTHING,
    LatticeSearch,
    Parameter,
    Smoothing,
)

if TYPE_CHECKING:
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.statistics.lattice_store import LatticeStore
    from wfst_asr.statistics.speech import Speech
    from wfst_asr.training.schedule import Iteration

app = new_app()

Dictionary = Annotated[Path, typer.Option("--dict", help="The pronunciation dictionary.")]
WordDictionary = Annotated[
    Path | None,
    typer.Option("--dict", help="The pronunciation dictionary. It is needed unless --labels is given."),
]
Labels = Annotated[
    bool, typer.Option("--labels", help="The transcripts name phones or HMMs, as for HERest, and not words.")
]
Transforms = Annotated[
    list[Path] | None, typer.Option(help="A folder with a transform for each speaker; may be repeated.")
]


@dataclass(frozen=True)
class LatticeFiles:
    """The flags that say where training lattices come from and go."""

    lattices: Annotated[
        Path | None,
        typer.Option(
            help="Denominator lattices, which keep their scales unless you give others; or what "
            "--save-lattices wrote.  [default: make them]"
        ),
    ] = None
    numerators: Annotated[
        Path | None, typer.Option(help="Numerator lattices.  [default: align the transcripts]")
    ] = None
    save_lattices: Annotated[
        Path | None, typer.Option(writable=True, file_okay=False, help="A folder to keep the lattices in.")
    ] = None
    lm: Annotated[
        Path | None,
        typer.Option(help="The weak LM; it rescores given lattices.  [default: the transcripts' unigram]"),
    ] = None

    def announce(self) -> None:
        """Report the lattices' files to the guard, since they are read and written only after other work."""
        from wfst_asr.lattice.formats.files import find
        from wfst_asr.statistics.lattice_store import LatticeStore

        if self.save_lattices:
            LatticeStore.will_make(self.save_lattices)
        will_read(*{source.path for source in find(filter(None, (self.lattices, self.numerators)))})

    def store(self, speech: Speech, model: Model, scratch: Path, search: Given) -> LatticeStore:
        """The lattices, opened, read or made. `search` has the fields of `LatticeSearch` that were given."""
        from wfst_asr.language.ngram.arpa import read_lm
        from wfst_asr.recognizer.training_lattices import read_lattices, recognize_lattices, search_settings
        from wfst_asr.statistics.lattice_store import LatticeStore

        if self.lattices and LatticeStore.is_in(self.lattices):
            refuse("on saved lattices", **vars(replace(self, lattices=None)), **search)
            return LatticeStore.open(self.lattices)
        folder, lm = self.save_lattices or scratch, read_lm(self.lm) if self.lm else None
        if self.lattices:
            refuse("on given lattices", beam=search.get("beam"))
            changes = {name.removeprefix("lattice_"): value for name, value in search.items()}
            return read_lattices(
                speech, model, folder, self.lattices, numerators=self.numerators, lm=lm, **changes
            )
        refuse("without --lattices", numerators=self.numerators)
        return recognize_lattices(speech, model, folder, lm=lm, **search_settings(LatticeSearch(**search)))


@app.command()
def train(
    corpus: Annotated[Path, typer.Argument(help="Transcribed speech: a corpus, folder or list.")],
    *,
    model: Annotated[Path, typer.Option(help="The model to start from.")],
    dictionary: WordDictionary = None,
    labels: Labels = False,
    out: Annotated[Path, typer.Option("-o", "--out", dir_okay=False, help="The new model.")],
    criterion: Annotated[
        Literal["ml", "map", "mmi", "bmmi", "mpe", "mwe"] | None,
        typer.Option(help="ml is Baum-Welch, and bmmi boosted MMI.  [default: the config's]"),
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(min=1, help=f"[default: 1 for ml and map, else {DISCRIMINATIVE_ITERATIONS}]")
    ] = None,
    update: Annotated[
        str, typer.Option("-u", "--update", help="Which of transitions, means, variances and weights.")
    ] = "tmvw",
    tau: Annotated[
        float | None, typer.Option(min=0, help="The prior's weight in MAP, or in I-smoothing.")
    ] = None,
    beam: Annotated[
        float | None,
        typer.Option(min=1, help="Of alignment, or of the search for lattices; lower is faster."),
    ] = None,
    config: Annotated[
        list[Path] | None, typer.Option("-C", "--config", help="An HMMIRest config; may be repeated.")
    ] = None,
    prior: Annotated[Path | None, typer.Option(help="A prior model, for MMI-MAP and MPE-MAP.")] = None,
    counting: Annotated[Given, Flags(Criterion, "error", "scale", "boost")],
    files: LatticeFiles,
    search: Annotated[Given, Flags(LatticeSearch, "lm_scale", "word_penalty", "lattice_beam")],
    part: CorpusPart,
    transforms: Transforms = None,
    as_json: Json = False,
    jobs: Jobs = None,
) -> None:
    """Re-estimate a model by maximum likelihood, MAP or a discriminative criterion."""
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.statistics.loading import load_speech

    changes, discriminative = given(parameters=_parameters(update), tau=tau), criterion not in ("ml", "map")
    check_dictionary(dictionary, labels)
    if labels:
        refuse("with --labels", dict=dictionary)
    if discriminative:
        if labels:
            raise typer.BadParameter("--labels needs --criterion ml or map; the others need words and --dict")
        objective, smoothing, scales = _settings(config, criterion, counting, has_prior=bool(prior))
        smoothing, search = replace(smoothing, **changes), scales | search | given(beam=beam)
    else:
        unused = {"config": config, "prior": prior, "tau": tau if criterion == "ml" else None}
        refuse(f"with --criterion {criterion}", **vars(files), **search, **counting, **unused)
    start = Model.load(model)
    prior_model = Model.load(prior) if prior else None
    utterances = part.read(corpus)
    if discriminative:
        files.announce()
    with workers(jobs), scratch_folder() as scratch:
        speech = load_speech(utterances, start, dictionary, transforms, scratch / "features")
        speech.check_words()
        if discriminative:
            from wfst_asr.training.discriminative import train_discriminatively

            lattices = files.store(speech, start, scratch / "lattices", search)
            more = given(iterations=iterations, prior=prior_model)
            steps = train_discriminatively(speech, start, lattices, objective, smoothing, **more)
        else:
            steps = _baum_welch(speech, start, criterion == "map", changes, iterations=iterations, beam=beam)
        values = []
        for step in steps:
            values.append(step.figures.criterion)
    step.model.save(out)
    if as_json:
        print_figures({"criterion": values, "frames": step.figures.frames}, as_json)
    raise typer.Exit(1 if step.failed else 0)


def check_dictionary(dictionary: Path | None, labels: bool) -> None:
    """Words need a dictionary, and labels don't."""
    if not (dictionary or labels):
        raise typer.BadParameter("give --dict, or --labels if the transcripts name phones or HMMs")


def _parameters(letters: str) -> tuple[Parameter, ...]:
    if not letters or not set(letters.lower()) <= set("tmvw"):
        raise typer.BadParameter("give some of the letters tmvw", param_hint="--update")
    return tuple(name for name in EVERYTHING if name[0] in letters.lower())


def _settings(
    config: list[Path] | None, kind: Any, counting: Given, *, has_prior: bool
) -> tuple[Criterion, Smoothing, Given]:
    """The criterion, its smoothing and the scales of the lattices, from the flags and any config."""
    from wfst_asr.features.htk_config import read_config
    from wfst_asr.training.hmmirest_config import hmmirest_settings, lattice_scales, wants_prior

    if not config:
        if not kind:
            raise typer.BadParameter("give --criterion, or an HMMIRest config")
        return Criterion(kind, **counting), Smoothing.usual(kind), {}
    settings = read_config(*config)
    if wants_prior(settings) and not has_prior:
        raise typer.BadParameter("the config smooths toward a prior model; give it with --prior")
    criterion, smoothing = hmmirest_settings(settings, kind)
    return replace(criterion, **counting), smoothing, lattice_scales(settings)


def _baum_welch(
    speech: Speech, start: Model, is_map: bool, changes: Given, **course: Any
) -> Iterator[Iteration]:
    from wfst_asr.adaptation.map import map_update
    from wfst_asr.training.maximum_likelihood import update
    from wfst_asr.training.schedule import reestimate

    def updated(model: Model, statistics: Any) -> Model:
        return map_update(start, statistics, **changes) if is_map else update(model, statistics, **changes)

    return reestimate(speech, start, updated, **given(**course))
