"""`wfst-asr align`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from wfst_asr.cli.common import Jobs, new_app, workers
from wfst_asr.cli.flags import refuse
from wfst_asr.cli.groups import CorpusPart, ModelChoice
from wfst_asr.cli.language.lm import VerbalizerFile, verbalizer_of
from wfst_asr.cli.outcome import ResultFlags
from wfst_asr.cli.recognize import Beam, G2pModel, Transforms
from wfst_asr.cli.train import Labels

app = new_app()
log = logging.getLogger(__name__)


@app.command()
def align(
    corpus: Annotated[Path, typer.Argument(help="Audio with transcripts.")],
    choice: ModelChoice,
    dictionaries: Annotated[
        list[Path] | None,
        typer.Option("--dict", help="A pronouncing dictionary; repeat for more.  [default: English]"),
    ] = None,
    g2p: G2pModel = None,
    verbalizer: VerbalizerFile = None,
    *,
    output: ResultFlags,
    level: Annotated[
        Literal["word", "phone", "state"] | None,
        typer.Option(help="The smallest unit to show.  [default: word, or phone in a TextGrid]"),
    ] = None,
    beam: Beam = None,
    force: Annotated[
        bool, typer.Option("--force", help="Take the transcripts to be right, and seek no mismatches.")
    ] = False,
    labels: Labels = False,
    part: CorpusPart,
    transforms: Transforms = None,
    jobs: Jobs = None,
) -> None:
    """Find the times of a transcript's words, phones or states. The model is English unless you give one."""
    from wfst_asr import recognizer
    from wfst_asr.acoustic.gaussian.model import require_gaussians
    from wfst_asr.acoustic.transform_folders import read_transforms
    from wfst_asr.language.lexicon.dictionary import read_dictionary

    if output.out is None:
        log.info(
            "note: times are not printed; give -o with a .ctm, .mlf, .json, .TextGrid, .srt or .vtt file"
        )
    with workers(jobs):
        own, aligning_model = choice.open(), None
        if own:
            model = own
        elif labels or transforms:
            model = recognizer.Bundle.english().gaussian_model
        else:
            english = recognizer.Bundle.english()
            model, aligning_model = english.model, english.aligning_model
        utterances = part.read(corpus)
        if labels:
            refuse("with --labels", dict=dictionaries, g2p=g2p, verbalizer=verbalizer)
            gaussians = require_gaussians(model, "--labels")
            aligned = recognizer.align_labels(utterances, gaussians, transforms=transforms, beam=beam)
        else:
            lexicon, reader = read_dictionary(*dictionaries or ()), verbalizer_of(verbalizer)
            if model.units is None:
                bundle = None if own and dictionaries else recognizer.Bundle.english()
                lexicon = recognizer.transcript_lexicon(
                    utterances, model, lexicon, g2p=g2p, bundle=bundle, verbalizer=reader
                )
            else:
                refuse("with a CTC network, which spells its words", g2p=g2p)
            by_speaker = (
                read_transforms(transforms, require_gaussians(model, "--transforms")) if transforms else None
            )
            aligned = recognizer.align(
                utterances,
                model,
                lexicon,
                aligning_model=aligning_model,
                verbalizer=reader,
                transforms=by_speaker,
                beam=beam,
                force=force,
            )
        output.write(map(recognizer.Result, aligned), utterances, level=level)
