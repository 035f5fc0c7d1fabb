"""The `model` commands."""

import logging
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from wfst_asr.cli.common import Json, new_app, print_figures

log = logging.getLogger(__name__)

app = new_app("Open HTK model sets, write models for HTK, and describe models.")

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]


class ContextChoice(Enum):
    MONOPHONE = "monophone"
    WORD_INTERNAL = "word-internal"
    CROSS_WORD = "cross-word"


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
    context: Annotated[ContextChoice | None, typer.Option(help="[default: from the list and config]")] = None,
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
    from wfst_asr.acoustic.htk.importing import import_model
    from wfst_asr.language.lexicon.dictionary import read_dictionary

    entries = read_dictionary(dictionary).pronunciations() if dictionary else ()
    model = import_model(
        mmf,
        tied_list=tied_list,
        configs=config or (),
        trees=trees,
        transform_dirs=transforms or (),
        pronunciations=[entry.phones for entry in entries],
        context=context.value if context else None,
        pause=pause,
        short_pause=short_pause,
        sample_rate=sample_rate,
    )
    model.save(out)
    silence = model.context.silence
    sizes = f"{len(model.hmm_names)} HMMs, {model.state_count} states, {model.gaussian_count} Gaussians"
    pauses = f"pause {silence.phone or 'none'}, short pause {silence.short_pause or 'none'}"
    log.info("%s; %s; %s", sizes, model.context.kind, pauses)
    if not model.front_end.from_audio:
        log.info("note: the model reads feature files only; for audio, pass the HCopy config with --config")
    elif model.front_end.highest_rate:
        log.info(
            "note: the config has no SOURCERATE, so audio above %g Hz will be resampled to that; "
            "if the model was trained at another rate, give --sample-rate",
            model.front_end.highest_rate,
        )


@app.command()
def export(
    path: ModelFile,
    out: Annotated[Path, typer.Option("-o", "--out", help="The folder for MMF, tiedlist and config.")],
    binary: Annotated[bool, typer.Option("--binary", help="Write HTK's binary form.")] = False,
    dictionary: Annotated[
        Path | None, typer.Option("--dict", help="Also write this dictionary, as HVite needs it for the set.")
    ] = None,
) -> None:
    """Write a model for HTK, and name whatever HTK can't express."""
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.acoustic.htk.exporting import PhoneNames, export_model
    from wfst_asr.language.lexicon.dictionary import read_dictionary, write_dictionary
    from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

    model = Model.load(path)
    lexicon = read_dictionary(dictionary) if dictionary else None
    if dictionary and (out / "dict").exists() and dictionary.samefile(out / "dict"):
        raise typer.BadParameter(
            f"{dictionary} would be overwritten; give another folder", param_hint="--out"
        )
    for note in export_model(model, out, binary=binary):
        print(f"note: {note}")
    if lexicon:
        names, pause = PhoneNames(model.context), model.context.silence.phone
        entries = [
            e._replace(phones=form) for e in lexicon.pronunciations() for form in names.variants(e.phones)
        ]
        entries += [Pronunciation(word, (pause,), output="") for word in ("<s>", "</s>") if pause]
        write_dictionary(Lexicon(entries), out / "dict")


@app.command()
def info(path: ModelFile, as_json: Json = False) -> None:
    """Print a model's sizes, features and context."""
    from wfst_asr.acoustic.gaussian.model import Model
    from wfst_asr.acoustic.gaussian.summary import summarize

    print_figures(summarize(Model.load(path)), as_json)
