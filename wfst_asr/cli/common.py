"""Options and output that several commands share. Importing this must stay cheap."""

import inspect
import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from wfst_asr.base import guard
from wfst_asr.base.errors import InputError
from wfst_asr.cli.flags import with_flags

MAX_NUMBER = 1e9
"""The largest size of an option's value, beams aside. Larger scales overflow sums of scores."""

Jobs = Annotated[int | None, typer.Option(min=1, help="Cores to use; 1 means one thread.  [default: all]")]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
DetectSpeech = Annotated[
    bool, typer.Option(help="Leave out long pauses, noise and music; turn it off to decode all the audio.")
]
Speakers = Annotated[
    str | None,
    typer.Option(help="A file of `utterance speaker` lines, or an HTK mask such as '*-%%%%*'."),
]
Results = Annotated[
    Path | None,
    typer.Option(
        "-o",
        "--out",
        dir_okay=False,
        help="A .mlf, .ctm, .trn, .txt, .json, .TextGrid, .srt or .vtt file.  [default: print]",
    ),
]


class _App(typer.Typer):
    """Its commands refuse, before any work, the mistakes that can be made with every one.

    A parameter is an output if it is called `out`, or declared with `typer.Option(writable=True)`. Every
    other path is an input. `dir_okay=False` or `file_okay=False` says that it must be a file or a folder.
    A parameter may also stand for a group of flags; see `with_flags`.
    """

    def command(self, name: str | None = None, **settings: Any) -> Any:
        register = super().command(name, **settings)

        def decorate(command: Callable[..., None]) -> Callable[..., None]:
            function = with_flags(command)

            @wraps(function)
            def checked(**options: Any) -> None:
                _check_numbers(options)
                with guard.guarded():
                    _announce_paths(options, output_parameters(function))
                    function(**options)

            return register(checked)

        return decorate


def output_parameters(command: Callable[..., None]) -> list[str]:
    """The names of the parameters that say where a command writes."""
    return [
        name
        for name, parameter in inspect.signature(command, eval_str=True).parameters.items()
        if name == "out"
        or any(getattr(info, "writable", False) for info in getattr(parameter.annotation, "__metadata__", ()))
    ]


def _values(options: dict[str, Any]) -> list[tuple[str, Any]]:
    """Each value after its option's name. An option that is repeated has several."""
    return [
        (name, value)
        for name, given in options.items()
        for value in (given if isinstance(given, list) else [given])
    ]


def _usage_error(name: str, cause: object) -> typer.BadParameter:
    return typer.BadParameter(str(cause), param_hint=f"--{name.replace('_', '-')}")


def _check_numbers(options: dict[str, Any]) -> None:
    for name, value in _values(options):
        limit = float("inf") if name.endswith("beam") or name == "seed" else MAX_NUMBER
        if isinstance(value, int | float) and not abs(value) <= limit:
            raise _usage_error(name, f"{value} is not a usable number")


def _announce_paths(options: dict[str, Any], outputs: list[str]) -> None:
    paths = [(name, value) for name, value in _values(options) if isinstance(value, Path)]
    guard.will_read(*(path for name, path in paths if name not in outputs))
    taken = set()
    for name, path in paths:
        if name in outputs:
            place = os.path.realpath(path)
            if place in taken and not (path.is_dir() or path.is_char_device()):
                raise _usage_error(name, f"{path} is given for two outputs")
            taken.add(place)
            try:
                guard.will_write(path)
            except InputError as error:
                raise _usage_error(name, error) from None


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
