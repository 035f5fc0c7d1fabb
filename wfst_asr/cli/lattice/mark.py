"""The `lattice mark` command."""

from pathlib import Path
from typing import Annotated

import typer

from wfst_asr.base.scratch import scratch_folder
from wfst_asr.cli.common import Jobs, Speakers, new_app
from wfst_asr.cli.lattice.options import LatticeFlags, Lattices, Out, Suffix
from wfst_asr.cli.outcome import script_files
from wfst_asr.cli.train import Dictionary, Transforms

app = new_app()


@app.command()
def mark(
    lattices: Lattices,
    out: Out,
    model: Annotated[Path, typer.Option(help="The acoustic model.")],
    dictionary: Dictionary,
    inputs: Annotated[
        list[Path],
        typer.Option(
            "--input", "--corpus", help="The speech: a file, folder, list or corpus; may be repeated."
        ),
    ],
    speakers: Speakers = None,
    transforms: Transforms = None,
    suffix: Suffix = ".lat",
    jobs: Jobs = None,
) -> None:
    """Add model alignments, and their acoustic scores, within the times of the nodes.

    A lattice without usable times gets them by decoding within it.
    """
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.corpus.inputs import read_inputs
    from wfst_asr.lattice.formats.llf import named_as_listed
    from wfst_asr.lattice.formats.table import format_named
    from wfst_asr.recognizer.training_lattices import speech_marker
    from wfst_asr.statistics.loading import load_speech

    acoustic, utterances = Model.load(model), read_inputs(inputs, speakers=speakers)
    with LatticeFlags(jobs=jobs).batch(lattices, dictionary) as batch, scratch_folder() as scratch:
        if not format_named(out):
            batch.will_save(out, suffix)
        # A speaker's other utterances count in the normalisation of features.
        names = {source.name for source in batch.sources}
        wanted = {utterance.speaker for utterance in utterances if utterance.name in names}
        if not wanted:
            raise typer.BadParameter("no utterance has the name of a lattice", param_hint="--input")
        utterances = [utterance for utterance in utterances if utterance.speaker in wanted]
        speech = load_speech(utterances, acoustic, dictionary, transforms, scratch)
        marker, named = speech_marker(speech, acoustic), named_as_listed(script_files(inputs))
        batch.write(lambda lattice: named(marker(lattice)), out, suffix=suffix)
