"""`wfst-asr run`."""

from pathlib import Path
from typing import Annotated

import typer

from wfst_asr.cli.common import Jobs, new_app, workers

app = new_app()


@app.command()
def run(
    recipe: Annotated[str, typer.Argument(help="demo, an4, digits, librispeech, or a TOML file.")],
    corpus: Annotated[Path | None, typer.Option(help="The corpus's folder.")] = None,
    out: Annotated[Path | None, typer.Option(help="The experiment's folder.  [default: exp/RECIPE]")] = None,
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="STAGE.OPTION=VALUE", help="Change an option.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run a recipe: train, decode and score. Finished stages aren't run again."""
    from wfst_asr.experiment.recipe import parse_setting, read_recipe
    from wfst_asr.experiment.runner import run_recipe

    with workers(jobs):
        results = run_recipe(
            read_recipe(recipe, dict(map(parse_setting, settings or []))), corpus=corpus, out=out, until=until
        )
    width = max((len(system["name"]) for system in results["systems"]), default=0)
    for system in results["systems"]:
        print(
            "{name:{width}}  {set} WER {wer:5.2f}%  ({errors} errors in {words} words)".format(
                width=width, **system
            )
        )
