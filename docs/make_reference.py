"""Write stages.md, commands.md and api-index.md from the code: `python docs/make_reference.py`."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import typer

from wfst_asr.cli.main import app
from wfst_asr.experiment import catalogue
from wfst_asr.experiment.stage import STAGE_TYPES, Stage

NOTE = "`python docs/make_reference.py` writes this page from the code."
PACKAGES = (
    *("features", "corpus", "acoustic", "language", "fst", "graph", "search"),
    *("recognizer", "lattice", "statistics", "training", "adaptation", "experiment"),
)


def pages() -> dict[str, str]:
    parts = {"stages.md": _stages(), "commands.md": _commands(), "api-index.md": _api()}
    return {file: "\n\n".join(paragraphs) + "\n" for file, paragraphs in parts.items()}


def _api() -> Iterator[str]:
    yield f"# Index of the Python API\n\n[api.md](api.md) has examples. {NOTE}"
    yield "A parameter that ends in `=` has a default, and those after `*` are given by name."
    for name in PACKAGES:
        package = import_module(f"wfst_asr.{name}")
        yield f"## wfst_asr.{name}"
        yield _table(("Name", "Job"), [_entry(each, getattr(package, each)) for each in package.__all__])


def _entry(name: str, value: Any) -> tuple[str, str]:
    if not (inspect.isfunction(value) or inspect.isclass(value)) or get_origin(value):
        return f"`{name}`", ""
    summary = (value.__doc__ or "").split("\n\n")[0]
    if inspect.isclass(value):
        members = [
            f"`{key}`"
            for base in reversed(value.__mro__)
            if base.__module__.startswith("wfst_asr.")
            for key, member in vars(base).items()
            if not (key.startswith("_") or key.endswith("_tree"))
            and (inspect.isfunction(member) or isinstance(member, classmethod))
        ]
        summary = "" if summary.startswith(f"{name}(") else summary  # What Python writes for a record.
        return f"`{name}`", summary + (f" Methods: {', '.join(dict.fromkeys(members))}." if members else "")
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(value).parameters.values()
    ]
    return f"`{name}{inspect.Signature(bare)}`".replace("=Ellipsis", "="), summary


def _stages() -> Iterator[str]:
    kinds = {
        name: kind for name, kind in sorted(STAGE_TYPES.items()) if kind.__module__.startswith("wfst_asr.")
    }
    yield f"# Stages\n\n[recipes.md](recipes.md) explains recipes and roles. {NOTE}"
    rows = [
        (f"[{name}](#{name})", ", ".join(kind.makes), catalogue.summary(kind)) for name, kind in kinds.items()
    ]
    yield _table(("Type", "Makes", "Job"), rows)
    yield "Every stage takes these options:"
    yield _options(Stage)
    for name, kind in kinds.items():
        yield f"## {name}"
        yield catalogue.summary(kind)
        if catalogue.options(kind):
            yield _options(kind)


def _options(kind: Any) -> str:
    rows = [(f"`{o.name}`", o.takes, f"`{o.default}`", o.description) for o in catalogue.options(kind)]
    return _table(("Option", "Takes", "Default", "Meaning"), rows)


def _commands() -> Iterator[str]:
    commands = dict(_leaves(typer.main.get_command(app), ()))
    yield f"# Commands\n\n{NOTE}"
    yield "The exit status is 0 if all went well, 1 if some input failed, and 2 for bad usage."
    rows = [(f"[{name}](#{name.replace(' ', '-')})", _paragraphs(each)[0]) for name, each in commands.items()]
    yield _table(("Command", "Job"), rows)
    for name, command in commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        required = [each for each in command.params if each.required and each not in arguments]
        usage = [*map(_argument, arguments), *(f"{each.opts[0]} {each.name.upper()}" for each in required)]
        types = get_type_hints(inspect.unwrap(command.callback))
        yield f"## {name}"
        yield f"```\n{' '.join(['wfst-asr', name, *usage])}\n```"
        yield from _paragraphs(command)
        yield _table(
            ("Parameter", "Default", "Meaning"), [_parameter(each, types) for each in command.params]
        )


def _leaves(command: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield " ".join(path), command
    for name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from _leaves(inner, (*path, name))


def _paragraphs(command: Any) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in (command.help or "").split("\n\n")]


def _argument(parameter: Any) -> str:
    name = parameter.name.upper() + "..." * (parameter.nargs == -1)
    return name if parameter.required else f"[{name}]"


def _parameter(parameter: Any, types: dict[str, Any]) -> tuple[str, str, str]:
    meaning, _, stated = (parameter.help or "").partition("[default: ")
    if choices := _choices(types[parameter.name]):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    if parameter.param_type_name == "argument":
        return f"`{_argument(parameter)}`", "", meaning
    name = ", ".join(f"`{flag}`" for flag in parameter.opts + parameter.secondary_opts)
    unset = parameter.default is None or parameter.default is False
    default = (
        "required" if parameter.required else stated.rstrip("]") or ("" if unset else str(parameter.default))
    )
    return name + (f" `{parameter.metavar}`" if parameter.metavar else ""), default, meaning


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    def cell(text: str) -> str:
        parts = " ".join(text.split()).replace("|", "\\|").split("`")
        parts[::2] = [part.replace("<", "&lt;").replace("*", "\\*") for part in parts[::2]]
        return "`".join(parts)

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    for file, text in pages().items():
        Path(__file__).with_name(file).write_text(text, encoding="utf-8")
