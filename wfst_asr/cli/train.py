"""The `train` command."""

import logging
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wfst_asr.cli.common import (
    Jobs,
    Json,
    Speakers,
    WordPenalty,
    check_file_path,
    new_app,
    print_figures,
    workers,
)

if TYPE_CHECKING:
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.statistics.criteria import Criterion
    from wfst_asr.statistics.lattice_store import LatticeStore
    from wfst_asr.statistics.speech import Speech
    from wfst_asr.training.ebw import Smoothing
    from wfst_asr.training.maximum_likelihood import Parameter

log = logging.getLogger(__name__)

app = new_app()

Dictionary = Annotated[Path, typer.Option("--dict", help="The pronunciation dictionary.")]
Transforms = Annotated[
    list[Path] | None, typer.Option(help="A folder with a transform for each speaker; may be repeated.")
]
Amount = float | None


@app.command()
def train(
    corpus: Annotated[Path, typer.Argument(help="Transcribed speech: a corpus, folder or list.")],
    model: Annotated[Path, typer.Option(help="The model to start from.")],
    dictionary: Dictionary,
    out: Annotated[Path, typer.Option("-o", "--out", help="The new model.")],
    criterion: Annotated[
        Literal["ml", "map", "mmi", "bmmi", "mpe", "mwe"] | None,
        typer.Option(help="ml is Baum-Welch, and bmmi boosted MMI.  [default: the config's]"),
    ] = None,
    iterations: Annotated[int | None, typer.Option(min=1, help="[default: 1 for ml and map, else 4]")] = None,
    update: Annotated[
        str, typer.Option("-u", "--update", help="Which of transitions, means, variances and weights.")
    ] = "tmvw",
    tau: Annotated[Amount, typer.Option(min=0, help="The prior's weight in MAP, or in I-smoothing.")] = None,
    config: Annotated[
        list[Path] | None, typer.Option("-C", "--config", help="An HMMIRest config; may be repeated.")
    ] = None,
    error: Annotated[
        Literal["approximate", "exact", "frame"] | None,
        typer.Option(help="How accuracy is counted.  [default: approximate]"),
    ] = None,
    scale: Annotated[
        Amount, typer.Option(help="The factor on the lattices' total scores.  [default: 1 / LM scale]")
    ] = None,
    boost: Annotated[
        Amount, typer.Option(min=0, help="The margin per error.  [default: 0.5 for bmmi, else 0]")
    ] = None,
    prior: Annotated[Path | None, typer.Option(help="A prior model, for MMI-MAP and MPE-MAP.")] = None,
    lattices: Annotated[
        Path | None,
        typer.Option(help="Denominator lattices, or what --save-lattices wrote.  [default: make them]"),
    ] = None,
    numerators: Annotated[
        Path | None, typer.Option(help="Numerator lattices.  [default: align the transcripts]")
    ] = None,
    save_lattices: Annotated[Path | None, typer.Option(help="A folder to keep the lattices in.")] = None,
    lm: Annotated[
        Path | None,
        typer.Option(help="The weak LM; it rescores given lattices.  [default: the transcripts' unigram]"),
    ] = None,
    lm_scale: Annotated[Amount, typer.Option(min=0.001, help="[default: given lattices' own, or 15]")] = None,
    word_penalty: WordPenalty = None,
    beam: Annotated[
        Amount, typer.Option(min=1, help="Of the search; lower is faster and loses more.")
    ] = None,
    lattice_beam: Annotated[Amount, typer.Option(min=1, help="Higher keeps more competitors.")] = None,
    transcripts: Annotated[Path | None, typer.Option(help="An MLF, trn or text file of the words.")] = None,
    subset: Annotated[str | None, typer.Option(help="The part of the corpus, such as train.")] = None,
    speakers: Speakers = None,
    transforms: Transforms = None,
    as_json: Json = False,
    jobs: Jobs = None,
) -> None:
    """Re-estimate a model by maximum likelihood, MAP or a discriminative criterion."""
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.corpus.inputs import read_corpus
    from wfst_asr.training.discriminative import train_discriminatively

    check_file_path(out)
    parameters, discriminative = _parameters(update), criterion not in ("ml", "map")
    sources: dict[str, Any] = {"lattices": lattices, "numerators": numerators, "lm": lm, "lm_scale": lm_scale}
    sources |= {"word_penalty": word_penalty, "lattice_beam": lattice_beam, "save_lattices": save_lattices}
    if discriminative:
        settings = _settings(
            config, criterion, bool(prior), parameters, tau, error=error, scale=scale, boost=boost
        )
        if config:
            from wfst_asr.features.htk_config import read_config
            from wfst_asr.training.hmmirest_config import lattice_scales

            sources |= lattice_scales(read_config(*config)) | _given(**sources)
    else:
        unused = {"config": config, "error": error, "scale": scale, "boost": boost, "prior": prior}
        _refuse(f"with --criterion {criterion}", **sources, **unused, tau=tau if criterion == "ml" else None)
    start, prior_model = Model.load(model), Model.load(prior) if prior else None
    utterances = read_corpus(corpus, subset=subset, transcripts=transcripts, speakers=speakers)
    with workers(jobs), TemporaryDirectory(prefix="wfst-asr-") as scratch:
        speech = load_speech(utterances, start, dictionary, transforms, Path(scratch, "features"))
        speech.check_words()
        steps: Iterator[tuple[Model, float, int]]
        if discriminative:
            store = _lattices(speech, start, Path(scratch, "lattices"), beam=beam, **sources)
            run = train_discriminatively(
                speech, start, store, *settings, iterations=iterations or 4, prior=prior_model
            )
            steps = ((step.model, step.figures.criterion, step.figures.frames) for step in run)
        else:
            steps = _baum_welch(speech, start, criterion == "map", iterations or 1, parameters, tau, beam)
        values = []
        for trained, value, frames in steps:  # noqa: B007
            values.append(value)
    trained.save(out)
    if as_json:
        print_figures({"criterion": values, "frames": frames}, as_json)
    raise typer.Exit(1 if speech.features.failed or speech.failed else 0)


def load_speech(
    utterances: list, model: "Model", dictionary: Path, transforms: list[Path] | None, folder: Path
) -> "Speech":
    """Utterances with the model's features, kept in `folder`, and words spelled as in the dictionary."""
    from wfst_asr.acoustic.gaussian.transform import load_for_speakers
    from wfst_asr.acoustic.transform_folders import read_transforms
    from wfst_asr.base.errors import WfstAsrError
    from wfst_asr.corpus.feature_set import FeatureSet
    from wfst_asr.corpus.normalize import respell
    from wfst_asr.language.lexicon.dictionary import read_dictionary
    from wfst_asr.statistics.speech import Speech

    lexicon, adapted = read_dictionary(dictionary), read_transforms(transforms, model) if transforms else {}
    adapted, causes = load_for_speakers(adapted, (utterance.speaker for utterance in utterances))
    failed = {each.name: causes[each.speaker] for each in utterances if each.speaker in causes}
    usable = [utterance for utterance in utterances if utterance.name not in failed]
    if failed and not usable:
        raise WfstAsrError(next(iter(failed.values())))
    for name, cause in failed.items():
        log.warning("%s: %s", name, cause)
    features = FeatureSet.extract(respell(usable, lexicon), model.front_end, folder)
    features.failed.update(failed)
    return Speech(features, lexicon, adapted)


def _refuse(reason: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise typer.BadParameter(f"--{name.replace('_', '-')} has no effect {reason}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _parameters(letters: str) -> tuple["Parameter", ...]:
    from wfst_asr.training.maximum_likelihood import EVERYTHING

    if not letters or not set(letters.lower()) <= set("tmvw"):
        raise typer.BadParameter("give some of the letters tmvw", param_hint="--update")
    return tuple(name for name in EVERYTHING if name[0] in letters.lower())


def _settings(
    config: list[Path] | None,
    kind: Any,
    prior: bool,
    parameters: tuple["Parameter", ...],
    tau: Amount,
    **options: Any,
) -> tuple["Criterion", "Smoothing"]:
    from dataclasses import replace

    from wfst_asr.features.htk_config import read_config
    from wfst_asr.statistics.criteria import Criterion
    from wfst_asr.training.discriminative import usual_smoothing
    from wfst_asr.training.hmmirest_config import hmmirest_settings, wants_prior

    if config:
        settings = read_config(*config)
        if wants_prior(settings) and not prior:
            raise typer.BadParameter("the config smooths toward a prior model; give it with --prior")
        criterion, smoothing = hmmirest_settings(settings, kind)
        criterion = replace(criterion, **_given(**options))
    elif kind:
        criterion = Criterion(kind, **_given(**options))
        smoothing = usual_smoothing(criterion)
    else:
        raise typer.BadParameter("give --criterion, or an HMMIRest config")
    return criterion, replace(smoothing, parameters=parameters, **_given(tau=tau))


def _lattices(
    speech: "Speech",
    model: "Model",
    folder: Path,
    *,
    lattices: Path | None,
    numerators: Path | None,
    save_lattices: Path | None,
    lm: Path | None,
    lm_scale: Amount,
    word_penalty: Amount,
    beam: Amount,
    lattice_beam: Amount,
) -> "LatticeStore":
    from dataclasses import replace

    from wfst_asr.base.units import Scales
    from wfst_asr.language.ngram.arpa import read_lm
    from wfst_asr.recognizer.training_lattices import BEAMS, SCALES, read_lattices, recognize_lattices
    from wfst_asr.statistics.lattice_store import LatticeStore

    if lattices and LatticeStore.is_in(lattices):
        scales = {
            "lm": lm,
            "lm_scale": lm_scale,
            "word_penalty": word_penalty,
            "save_lattices": save_lattices,
        }
        _refuse("on saved lattices", numerators=numerators, beam=beam, lattice_beam=lattice_beam, **scales)
        return LatticeStore.open(lattices)
    folder, weak = save_lattices or folder, read_lm(lm) if lm else None
    if lattices:
        _refuse("on given lattices", beam=beam)
        changes = {"beam": lattice_beam, "lm_scale": lm_scale, "word_penalty": word_penalty}
        return read_lattices(speech, model, folder, lattices, numerators=numerators, lm=weak, **changes)
    _refuse("without --lattices", numerators=numerators)
    beams = replace(BEAMS, **_given(beam=beam, lattice=lattice_beam))
    weights = Scales(lm_scale or SCALES.lm, word_penalty or 0.0, lm_scale or SCALES.lm)
    return recognize_lattices(speech, model, folder, lm=weak, scales=weights, beams=beams)


def _baum_welch(
    speech: "Speech",
    start: "Model",
    is_map: bool,
    iterations: int,
    parameters: tuple["Parameter", ...],
    tau: Amount,
    beam: Amount,
) -> Iterator[tuple["Model", float, int]]:
    """Each iteration's model, and the log likelihood per frame and the frames that it was made from."""
    from wfst_asr.adaptation.map import map_update
    from wfst_asr.training.maximum_likelihood import update

    model = start
    for number in range(1, iterations + 1):
        statistics = speech.baum_welch(model, **_given(beam=beam))
        speech = speech.usable()
        value = statistics.log_likelihood / statistics.frames
        log.info("iteration %d: log likelihood %.5f a frame", number, value)
        if is_map:
            model = map_update(start, statistics, parameters=parameters, **_given(tau=tau))
        else:
            model = update(model, statistics, parameters=parameters)
        yield model, value, round(statistics.frames)
