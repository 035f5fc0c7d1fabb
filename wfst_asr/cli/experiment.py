"""`wfst-asr run`, and the commands around it."""

import logging
import signal
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from wfst_asr.cli.common import Jobs, Speakers, new_app, workers

log = logging.getLogger(__name__)
app = new_app()

_FAILURES_SHOWN = 10

Experiment = Annotated[Path, typer.Argument(help="The folder that `run` wrote.")]


@app.command()
def run(
    recipe: Annotated[
        str, typer.Argument(help="A TOML file, or a bundled recipe such as demo; `recipes` lists them.")
    ],
    corpus: Annotated[Path | None, typer.Option(help="The corpus's folder.")] = None,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="The experiment's folder.  [default: exp/RECIPE]")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="STAGE", help="Stop after this stage.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="STAGE.OPTION=VALUE",
            help="Change an option. Several values, as a,b,c or [a,b,c], run a sweep.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, which shares the file system."),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run a recipe: train, decode and score. Finished stages aren't run again."""
    with _stopping_at_once():
        from wfst_asr.experiment.runner import run_recipe
        from wfst_asr.experiment.sweeps import read_sweep

        with workers(jobs):
            recipes = read_sweep(recipe, settings or [])
            results = run_recipe(recipes, corpus=corpus, out=out, until=until, scheduler=scheduler)
    _print_systems(results["systems"])
    if results["unreadable"] or results["failed"]:
        _log_failures("without usable audio", results["unreadable"])
        for stage, causes in results["failed"].items():
            _log_failures(f"that [{stage}] couldn't align or decode", causes)
        log.error("results.json has them all; mend them, or list them under `exclude` in the corpus stage")
        raise typer.Exit(1)


@app.command()
def init(
    corpus: Annotated[Path, typer.Argument(help="Your recordings with their transcripts, in any layout.")],
    out: Annotated[
        Path, typer.Option("-o", "--out", metavar="RECIPE", dir_okay=False, help="The TOML file to write.")
    ],
    dictionary: Annotated[
        Path | None,
        typer.Option("--dict", help="Pronunciations; missing ones are guessed.  [default: use letters]"),
    ] = None,
    transcripts: Annotated[
        Path | None, typer.Option(help="An MLF, trn or text file, where the layout has no transcripts.")
    ] = None,
    speakers: Speakers = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a recipe that is already there.")] = False,
) -> None:
    """Write an editable recipe that fits your own recordings."""
    from wfst_asr.experiment.starter.writing import write_recipe

    write_recipe(corpus, out, dictionary=dictionary, transcripts=transcripts, speakers=speakers, force=force)


@app.command()
def recipes(name: Annotated[str | None, typer.Argument(help="A bundled recipe to print.")] = None) -> None:
    """List the bundled recipes, or print one."""
    from wfst_asr.base.files import read_text
    from wfst_asr.experiment.catalogue import recipe_summaries
    from wfst_asr.experiment.recipe import find_recipe

    if name:
        print(read_text(find_recipe(name)), end="")
    else:
        _print_table(recipe_summaries())


@app.command()
def stages(
    kind: Annotated[str | None, typer.Argument(metavar="[TYPE]", help="A type to describe.")] = None,
) -> None:
    """List the types of stage, or one type's options with their defaults."""
    from wfst_asr.experiment import catalogue
    from wfst_asr.experiment.stage import STAGE_TYPES, Stage

    if not kind:
        _print_table({name: catalogue.summary(STAGE_TYPES[name]) for name in sorted(STAGE_TYPES)})
        return
    stage = catalogue.stage_type(kind)
    print(textwrap.fill(catalogue.summary(stage), 100), end="\n\n")
    options = catalogue.options(stage) + catalogue.options(Stage)
    _print_table({f"{each.name} = {each.default}": f"{each.description} ({each.takes})" for each in options})


@app.command()
def report(
    experiment: Experiment,
    out: Annotated[Path, typer.Option("-o", "--out", dir_okay=False, help="The HTML file to write.")],
) -> None:
    """Write an experiment's report again. This needs neither its recipe nor its corpus."""
    from wfst_asr.base.files import write_text
    from wfst_asr.experiment.folder import read_results
    from wfst_asr.experiment.report.page import render_report

    write_text(out, render_report(experiment, read_results(experiment)))


@app.command()
def clean(
    experiment: Experiment,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be deleted.")] = False,
) -> None:
    """Delete the stages that an experiment's last finished run didn't use, and its cached graphs."""
    from wfst_asr.experiment import folder

    sizes = folder.clean(experiment, dry_run=dry_run)
    for path, size in sizes.items():
        print(f"{size / 1e6:9.1f} MB  {path}")
    log.info("%s %.1f MB", "this would free" if dry_run else "freed", sum(sizes.values()) / 1e6)


@contextmanager
def _stopping_at_once() -> Iterator[None]:
    """Let Ctrl-C end the process, even within a long call to OpenFst. A run survives any kill."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if changed := usual and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if changed:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _print_systems(systems: list[dict[str, Any]]) -> None:
    width = max((len(system["name"]) for system in systems), default=0)
    for system in systems:
        shown = ("dev", "test") if system["set"] == "dev" and "test" in system else (system["set"],)
        print(system["name"].ljust(width), *(_error_rate(name, system[name]) for name in shown), sep="  ")


def _error_rate(name: str, figures: dict[str, Any]) -> str:
    label = f"  [{count} of its utterances were trained on]" if (count := figures.get("trained_on")) else ""
    return "{} WER {wer:5.2f}%  ({errors} errors in {words} words)".format(name, **figures) + label


def _log_failures(kind: str, causes: dict[str, str]) -> None:
    if causes:
        log.error("utterances %s (%d):", kind, len(causes))
    for name, cause in list(causes.items())[:_FAILURES_SHOWN]:
        log.error("  %s: %s", name, cause)


def _print_table(rows: dict[str, str]) -> None:
    width = min(max(map(len, rows), default=0), 32) + 2
    for name, text in rows.items():
        print(textwrap.fill(f"{name + ' ':{width}}{text.strip()}", 100, subsequent_indent=" " * width))
