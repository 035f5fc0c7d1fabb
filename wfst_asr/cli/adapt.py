"""The `adapt` command."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wfst_asr.cli.common import Jobs, LmScale, Speakers, new_app, workers
from wfst_asr.cli.train import Dictionary, load_speech

if TYPE_CHECKING:
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.adaptation.options import TransformOptions
    from wfst_asr.adaptation.supervision import Supervision

app = new_app()

Kind = Literal["cmllr", "mllr", "mllrmean", "mllrvar", "mllrcov"]


@app.command()
def adapt(
    corpus: Annotated[Path, typer.Argument(help="The speech: a corpus, folder or list.")],
    model: Annotated[Path, typer.Option(help="The model to adapt.")],
    dictionary: Dictionary,
    out: Annotated[Path, typer.Option("-o", "--out", help="A folder, for a transform for each speaker.")],
    kind: Annotated[
        Kind | None,
        typer.Option(case_sensitive=False, help="mllr is mllrmean.  [default: the config's, or cmllr]"),
    ] = None,
    transcripts: Annotated[
        Path | None, typer.Option(help="The words, or a first pass's: an MLF, trn or text file.")
    ] = None,
    labels: Annotated[bool, typer.Option("--labels", help="The transcripts name HMMs, not words.")] = False,
    lattices: Annotated[Path | None, typer.Option(help="Adapt from these lattices' posteriors.")] = None,
    lm_scale: LmScale = None,
    classes: Annotated[
        str | None,
        typer.Option(
            help="A number of leaves for a regression tree, or HTK's tree or base class file; "
            "with --config, the folder of those.  [default: one transform]"
        ),
    ] = None,
    blocks: Annotated[str | None, typer.Option(help="full, diagonal, or sizes such as 13,13,13.")] = None,
    silence_weight: Annotated[float | None, typer.Option(min=0, help="How much silence counts.")] = None,
    prior_count: Annotated[
        float | None, typer.Option(min=0, help="Frames' worth of pull toward no change; 0 for none.")
    ] = None,
    class_count: Annotated[
        float | None, typer.Option(min=0, help="The fewest frames for a class's own transform.")
    ] = None,
    iterations: Annotated[
        int | None, typer.Option(min=1, help="Times to align and estimate.  [default: 2; 1 with --config]")
    ] = None,
    transforms: Annotated[
        list[Path] | None, typer.Option(help="A folder of parents for the new transforms; may be repeated.")
    ] = None,
    unadapted: Annotated[
        Path | None, typer.Option(help="A speaker-adaptive model's twin, for the first alignment.")
    ] = None,
    config: Annotated[
        list[Path] | None, typer.Option("-C", "--config", help="HTK's HADAPT settings; may be repeated.")
    ] = None,
    htk: Annotated[bool, typer.Option("--htk", help="Write HTK's transform files.")] = False,
    subset: Annotated[str | None, typer.Option(help="The part of the corpus, such as test.")] = None,
    speakers: Speakers = None,
    jobs: Jobs = None,
) -> None:
    """Estimate an MLLR or CMLLR transform for each speaker, from transcripts or lattices."""
    import logging
    from dataclasses import replace

    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.acoustic.transform_folders import write_transforms
    from wfst_asr.adaptation import speakers as estimation
    from wfst_asr.base.errors import WfstAsrError
    from wfst_asr.corpus.inputs import read_corpus

    if lattices and (labels or transcripts):
        raise typer.BadParameter("give either --lattices or transcripts")
    if lm_scale is not None and not lattices:
        raise typer.BadParameter("--lm-scale has no effect without --lattices")
    if class_count is not None and not (classes or config):
        raise typer.BadParameter("--class-count has no effect without --classes")
    if blocks and kind == "mllrvar" and not config:
        raise typer.BadParameter("--blocks has no effect on mllrvar, which is diagonal")
    if config and classes and not Path(classes).is_dir():
        raise typer.BadParameter("with --config, --classes is the folder of the files that it names")
    start, twin = Model.load(model), Model.load(unadapted) if unadapted else None
    counts = {"silence_weight": silence_weight, "prior_count": prior_count, "class_count": class_count}
    steps = _steps(start, kind, config, classes, blocks, counts)
    steps = [
        replace(step, cascade=turn == 0)
        for step in steps
        for turn in range(iterations or (1 if config else 2))
    ]
    utterances = read_corpus(corpus, subset=subset, transcripts=transcripts, speakers=speakers)
    if not lattices and all(utterance.words is None for utterance in utterances):
        raise WfstAsrError("the speech has no transcripts; decode it, and give --transcripts or --lattices")
    with workers(jobs), TemporaryDirectory(prefix="wfst-asr-") as scratch:
        supervision = _supervision(lattices, lm_scale, labels)
        speech = load_speech(utterances, start, dictionary, transforms, Path(scratch))
        if not (labels or lattices):
            speech.check_words()
        if labels:
            speech = replace(speech, transcripts={each.name: each.words or () for each in utterances})
        found = estimation.adapt(speech, start, supervision, steps, unadapted=twin)
    names = dict.fromkeys(utterance.speaker for utterance in speech.utterances)
    if lacking := [name for name in names if found.get(name) is speech.transforms.get(name)]:
        logging.getLogger(__name__).warning("too little speech for a transform: %s", ", ".join(lacking))
    if not found:
        raise WfstAsrError("no speaker got a transform")
    write_transforms(found, out, htk=htk, model=start)
    raise typer.Exit(1 if speech.features.failed or supervision.failed else 0)


def _steps(
    model: "Model",
    kind: Any,
    config: list[Path] | None,
    classes: str | None,
    blocks: str | None,
    counts: dict[str, float | None],
) -> list["TransformOptions"]:
    from dataclasses import replace

    from wfst_asr.adaptation.htk_config import hadapt_steps, read_classes
    from wfst_asr.adaptation.options import TransformOptions
    from wfst_asr.adaptation.regression_classes import regression_tree
    from wfst_asr.features.htk_config import read_config

    kind = "mllrmean" if kind == "mllr" else kind
    given: dict[str, Any] = {name: value for name, value in counts.items() if value is not None}
    if blocks:
        sizes = blocks.replace(",", " ").split()
        given["blocks"] = tuple(map(int, sizes)) if all(map(str.isdecimal, sizes)) else blocks.lower()
    if config:
        folders = [*([Path(classes)] if classes else []), *(path.parent for path in config)]
        return [
            replace(step, **given) for step in hadapt_steps(read_config(*config), model, folders, kind=kind)
        ]
    if classes:
        given["classes"] = (
            regression_tree(model, int(classes)) if classes.isdecimal() else read_classes(classes, model)
        )
    return [TransformOptions(kind or "cmllr", **given)]


def _supervision(lattices: Path | None, lm_scale: float | None, labels: bool) -> "Supervision":
    from wfst_asr.adaptation.supervision import LabelSupervision, LatticeSupervision, Supervision

    if lattices:
        return LatticeSupervision.from_files(lattices, lm_scale=lm_scale)
    return LabelSupervision() if labels else Supervision()
