"""The `model` commands."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from wfst_asr.cli.common import Json, new_app, print_figures

log = logging.getLogger(__name__)

app = new_app("Open HTK model sets, write models for HTK, and describe models.")


@app.command("import")
def import_(
    mmf: Annotated[
        list[Path],
        typer.Argument(metavar="MMF...", help="Model files in the order of HTK's -H, or folders of HMMs."),
    ],
    out: Annotated[Path, typer.Option("-o", "--out", help="The model file to write.")],
    tied_list: Annotated[
        Path | None, typer.Option("--list", help="The model list or tied list.  [default: every HMM]")
    ] = None,
    config: Annotated[
        list[Path] | None, typer.Option(help="An HTK config, such as HCopy's; may be repeated.")
    ] = None,
    trees: Annotated[
        Path | None, typer.Option(help="HHEd's trees, for the contexts that the list lacks.")
    ] = None,
    transforms: Annotated[
        list[Path] | None,
        typer.Option(help="A folder with the set's semi-tied or input transform, as HTK's -J."),
    ] = None,
    dictionary: Annotated[
        Path | None, typer.Option("--dict", help="A dictionary, to help tell which models are pauses.")
    ] = None,
    context: Annotated[
        Literal["monophone", "word-internal", "cross-word"] | None,
        typer.Option(help="[default: from the list and config]"),
    ] = None,
    pause: Annotated[
        str | None, typer.Option(help="The pause model, or none.  [default: worked out]")
    ] = None,
    short_pause: Annotated[
        str | None,
        typer.Option(help="The model that ends words without a pause, or none.  [default: worked out]"),
    ] = None,
    sample_rate: Annotated[
        float | None, typer.Option(help="That of the training audio, in Hz; other audio is resampled to it.")
    ] = None,
) -> None:
    """Turn an HTK model set, text or binary, into a model file."""
    from wfst_asr.acoustic.htk.importing import describe_import, import_model
    from wfst_asr.language.lexicon.dictionary import read_dictionary

    entries = read_dictionary(dictionary).pronunciations() if dictionary else ()
    model = import_model(
        mmf,
        tied_list=tied_list,
        configs=config or (),
        trees=trees,
        transform_dirs=transforms or (),
        pronunciations=[entry.phones for entry in entries],
        context=context,
        pause=pause,
        short_pause=short_pause,
        sample_rate=sample_rate,
    )
    model.save(out)
    for line in describe_import(model):
        log.info("%s", line)


@app.command()
def export(
    path: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model file, a recognizer, or the name `english`.")
    ],
    out: Annotated[Path, typer.Option("-o", "--out", help="The folder for MMF, tiedlist and the configs.")],
    binary: Annotated[bool, typer.Option("--binary", help="Write HTK's binary form.")] = False,
    dictionary: Annotated[
        Path | None, typer.Option("--dict", help="Also write this dictionary, for HVite and for HDecode.")
    ] = None,
) -> None:
    """Write a model for HTK, and name whatever HTK can't express."""
    from wfst_asr.recognizer.htk_export import export_system

    for note in export_system(path, out, dictionary=dictionary, binary=binary):
        print(f"note: {note}")


@app.command()
def info(
    path: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")], as_json: Json = False
) -> None:
    """Print a model's sizes, features and context."""
    from wfst_asr.acoustic.kinds import load_model
    from wfst_asr.acoustic.summary import summarize

    print_figures(summarize(load_model(path)), as_json)
