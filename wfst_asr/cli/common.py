"""Options and output that several commands share. Importing this must stay cheap."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

MAX_NUMBER = 1e9
"""The largest size of an option's value, beams aside. Larger scales overflow sums of scores."""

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


class _App(typer.Typer):
    """Its commands refuse, before any work, the mistakes that can be made with every one."""

    def command(self, name: str | None = None, **settings: Any) -> Any:
        register = super().command(name, **settings)

        def decorate(function: Callable[..., None]) -> Callable[..., None]:
            @wraps(function)
            def checked(**options: Any) -> None:
                _check(options)
                function(**options)

            return register(checked)

        return decorate


def _check(options: dict[str, Any]) -> None:
    out = options.get("out")
    for name, given in options.items():
        limit = float("inf") if name.endswith("beam") or name == "seed" else MAX_NUMBER
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, int | float) and not abs(value) <= limit:
                hint = f"--{name.replace('_', '-')}"
                raise typer.BadParameter(f"{value} is not a usable number", param_hint=hint)
            is_input = name != "out" and isinstance(value, Path) and value.is_file()
            if is_input and out and out.is_file() and out.samefile(value):
                raise typer.BadParameter(f"{out} is also an input", param_hint="--out")


def check_file_path(out: Path) -> None:
    """Refuse a folder in the place of an output file, before long work is done."""
    if out.is_dir():
        raise typer.BadParameter(f"{out} is a folder; give a file's name", param_hint="--out")


def new_app(help: str | None = None) -> typer.Typer:
    """A group of commands with plain, quick help."""
    return _App(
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
