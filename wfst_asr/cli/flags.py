"""Giving a command a group of flags through one parameter."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import Annotated, Any, Optional, get_args

import typer

from wfst_asr.base.options import Options

Given = dict[str, Any]
"""The flags that the user gave, by the names of their fields."""


class Flags:
    """`Annotated[Given, Flags(Kind, "a", "b")]` stands for the flags `--a` and `--b` of an `Options` class.

    The command gets only those that were given, so they can override a config or stored settings.
    """

    def __init__(self, kind: type[Options], *names: str) -> None:
        self.kind, self.names = kind, names

    def parameters(self) -> Iterator[inspect.Parameter]:
        for each in fields(self.kind):
            if each.name in self.names:
                limits, text = each.metadata["limits"], each.metadata["help"].replace("`", "")
                default = f"{each.default:g}" if isinstance(each.default, float) else each.default
                flag = typer.Option(
                    help=text if default is None else f"{text}  [default: {default}]",
                    min=limits.get("ge", limits.get("gt")),
                    max=limits.get("le"),
                )
                yield _keyword(each.name, Annotated[Optional[each.type], flag], None)  # noqa: UP045


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Expand a command's groups into flags. `@app.command()` does this to every command.

    A group is a parameter annotated with `Flags`, or one whose type is a dataclass with fields that are
    written as typer's parameters are. For that kind the command gets an instance.
    """
    parameters: list[inspect.Parameter] = []
    groups: dict[str, tuple[Callable[..., Any], list[str]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        kind = parameter.annotation
        if is_dataclass(kind):
            own = [_keyword(each.name, each.type, each.default) for each in fields(kind)]
            groups[name] = parameter.annotation, [each.name for each in own]
        elif flags := next((part for part in get_args(kind) if isinstance(part, Flags)), None):
            own = list(flags.parameters())
            groups[name] = given, [each.name for each in own]
        else:
            own = [_keyword(name, kind, parameter.default)]
        parameters += own

    def expanded(**values: Any) -> None:
        for name, (make, members) in groups.items():
            values[name] = make(**{member: values.pop(member) for member in members})
        command(**values)

    expanded.__name__, expanded.__doc__ = command.__name__, command.__doc__
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(expanded)["__signature__"] = inspect.Signature(parameters)
    return expanded


def given(**values: Any) -> Given:
    """The values that aren't None."""
    return {name: value for name, value in values.items() if value is not None}


def refuse(reason: str, **values: Any) -> None:
    """Raise a usage error if any of these flags was given, since it has no effect for that `reason`."""
    for name in given(**values):
        raise typer.BadParameter(f"--{name.replace('_', '-')} has no effect {reason}")


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
