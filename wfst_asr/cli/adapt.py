"""The `adapt` command."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.base import guard
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.cli.common import Jobs, new_app, workers
from wfst_asr.cli.flags import Flags, Given, refuse
from wfst_asr.cli.groups import CorpusPart, LmScale
from wfst_asr.cli.train import Labels, WordDictionary, check_dictionary

if TYPE_CHECKING:
    from wfst_asr.acoustic.gaussian.model import Model

app = new_app()

Kind = Literal["cmllr", "mllr", "mllrmean", "mllrvar", "mllrcov"]


@app.command()
def adapt(
    corpus: Annotated[Path, typer.Argument(help="The speech: a corpus, folder or list.")],
    *,
    model: Annotated[Path, typer.Option(help="The model to adapt.")],
    dictionary: WordDictionary = None,
    out: Annotated[
        Path, typer.Option("-o", "--out", file_okay=False, help="A folder, for a transform for each speaker.")
    ],
    kind: Annotated[
        Kind | None,
        typer.Option(case_sensitive=False, help="mllr is mllrmean.  [default: the config's, or cmllr]"),
    ] = None,
    part: CorpusPart,
    labels: Labels = False,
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
    counts: Annotated[Given, Flags(TransformOptions, "silence_weight", "prior_count", "class_count")],
    iterations: Annotated[
        int | None, typer.Option(min=1, help="Times to align and estimate.  [default: 2; 1 with --config]")
    ] = None,
    transforms: Annotated[
        list[Path] | None, typer.Option(help="A folder of parents for the new transforms; may be repeated.")
    ] = None,
    unadapted: Annotated[
        Path | None, typer.Option(help="For a speaker-adaptive model, the unadapted one that aligns first.")
    ] = None,
    config: Annotated[
        list[Path] | None, typer.Option("-C", "--config", help="HTK's HADAPT settings; may be repeated.")
    ] = None,
    htk: Annotated[bool, typer.Option("--htk", help="Write HTK's transform files.")] = False,
    jobs: Jobs = None,
) -> None:
    """Estimate an MLLR or CMLLR transform for each speaker, from transcripts or lattices."""
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.acoustic.transform_folders import SUFFIX, write_transforms
    from wfst_asr.adaptation import speakers as estimation
    from wfst_asr.adaptation.supervision import LatticeSupervision, Supervision
    from wfst_asr.base.files import file_name
    from wfst_asr.statistics.loading import load_speech

    check_dictionary(dictionary, labels)
    if lattices and (labels or part.transcripts):
        raise typer.BadParameter("give either --lattices or transcripts")
    if not lattices:
        refuse("without --lattices", lm_scale=lm_scale)
    if not (classes or config):
        refuse("without --classes", class_count=counts.get("class_count"))
    if kind == "mllrvar" and not config:
        refuse("on mllrvar, which is diagonal", blocks=blocks)
    if config and classes and not Path(classes).is_dir():
        raise typer.BadParameter("with --config, --classes is the folder of the files that it names")
    start, twin = Model.load(model), Model.load(unadapted) if unadapted else None
    steps = _steps(start, kind, config, classes, blocks, counts)
    steps, utterances = estimation.repeated(steps, iterations or (1 if config else 2)), part.read(corpus)
    if not lattices and all(utterance.words is None for utterance in utterances):
        raise WfstAsrError("the speech has no transcripts; decode it, and give --transcripts or --lattices")
    endings = [f".{step.kind}" for step in steps] if htk else [SUFFIX]
    guard.will_write(*{out / f"{file_name(one.speaker)}{end}" for one in utterances for end in endings})
    with workers(jobs), scratch_folder() as scratch:
        supervision = (
            LatticeSupervision.from_files(lattices, lm_scale=lm_scale) if lattices else Supervision()
        )
        speech = load_speech(utterances, start, None if labels else dictionary, transforms, scratch)
        if not lattices:
            speech.check_words()
        found = estimation.adapt(speech, start, supervision, steps, unadapted=twin)
    names = dict.fromkeys(utterance.speaker for utterance in speech.utterances)
    if lacking := [name for name in names if found.get(name) is speech.transforms.get(name)]:
        logging.getLogger(__name__).warning("too little speech for a transform: %s", ", ".join(lacking))
    if not found:
        raise WfstAsrError("no speaker got a transform")
    write_transforms(found, out, htk=htk, model=start)
    raise typer.Exit(1 if speech.failed or supervision.failed else 0)


def _steps(
    model: Model,
    kind: Any,
    config: list[Path] | None,
    classes: str | None,
    blocks: str | None,
    counts: Given,
) -> list[TransformOptions]:
    from wfst_asr.adaptation.htk_config import hadapt_steps, read_classes
    from wfst_asr.adaptation.regression_classes import regression_tree
    from wfst_asr.features.htk_config import read_config

    kind = "mllrmean" if kind == "mllr" else kind
    given: Given = dict(counts)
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
    return [TransformOptions(kind or TransformOptions.kind, **given)]
