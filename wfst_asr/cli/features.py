"""The `features` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wfst_asr.cli.common import Jobs, Speakers, new_app, workers

app = new_app()


@app.command()
def features(
    inputs: Annotated[
        list[Path], typer.Argument(help="Audio or HTK feature files, folders, lists or corpora.")
    ],
    out: Annotated[Path, typer.Option("-o", "--out", help="The folder for the HTK feature files.")],
    config: Annotated[
        list[Path] | None,
        typer.Option("-C", "--config", help="An HCopy config; may be repeated.  [default: MFCC_0_D_A_Z]"),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(help="Write the features that this model takes in HTK, after `model export`."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a front-end setting, as in kind=plp."),
    ] = None,
    extension: Annotated[str, typer.Option(help="The extension of the files written.")] = "htk",
    speakers: Speakers = None,
    jobs: Jobs = None,
) -> None:
    """Compute MFCC, PLP or filter bank features, or convert feature files."""
    from wfst_asr.corpus.feature_files import write_features
    from wfst_asr.corpus.inputs import read_inputs
    from wfst_asr.features.front_end import FrontEnd
    from wfst_asr.features.htk_config import front_end_from_config, htk_kind, read_config

    settings = read_config(*config) if config else None
    if model:
        from wfst_asr.recognizer.htk_export import gaussian_model

        if config or changes:
            raise typer.BadParameter("a model has its own front end; leave out --config and --set")
        front_end = gaussian_model(model)[0].front_end
    else:
        front_end = FrontEnd() if settings is None else front_end_from_config(settings)
    front_end = front_end.replace(**dict(map(_change, changes or [])))
    utterances = read_inputs(inputs, speakers=speakers)
    kind = htk_kind(front_end) if model else None
    with workers(jobs):
        failed = write_features(utterances, front_end, out, extension=extension, settings=settings, kind=kind)
    raise typer.Exit(1 if failed else 0)


def _change(text: str) -> tuple[str, Any]:
    import json

    key, equals, value = text.partition("=")
    if not equals:
        raise typer.BadParameter(f"expected KEY=VALUE, not {text!r}", param_hint="--set")
    try:
        return key.strip(), json.loads(value.lower())
    except ValueError, RecursionError:
        return key.strip(), value.strip()
