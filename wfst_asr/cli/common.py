"""Options and output that several commands share. Importing this must stay cheap."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import typer

Jobs = Annotated[int | None, typer.Option(min=1, help="Cores to use; 1 means one thread.  [default: all]")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Speakers = Annotated[
    str | None,
    typer.Option(help="A file of `utterance speaker` lines, or an HTK mask such as '*-%%%%*'."),
]
Results = Annotated[
    Path | None,
    typer.Option("-o", "--out", help="A .mlf, .ctm, .trn, .txt, .json or .TextGrid file.  [default: print]"),
]
LmScale = Annotated[float | None, typer.Option(min=0, help="The weight of LM scores.")]
PronScale = Annotated[float | None, typer.Option(min=0, help="The weight of pronunciation scores.")]
WordPenalty = Annotated[float | None, typer.Option(help="Added for each word; lower gives fewer words.")]


def new_app(help: str | None = None) -> typer.Typer:
    """A group of commands with plain, quick help."""
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def workers(jobs: int | None) -> AbstractContextManager[None]:
    """`base.parallel.workers`, imported late."""
    from wfst_asr.base import parallel

    return parallel.workers(jobs)


def print_figures(figures: dict[str, Any], as_json: bool) -> None:
    """Print named figures as one JSON object, or one to a line."""
    if as_json:
        print(json.dumps(figures, ensure_ascii=False))
        return
    for name, value in figures.items():
        print(f"{name.replace('_', ' ')}: {f'{value:.6g}' if isinstance(value, float) else value}")
