"""The bundled recipes and the types of stage, described from their own files and classes."""

import inspect
import json
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import read_text
from wfst_asr.experiment.recipe import bundled_recipes
from wfst_asr.experiment.stage import STAGE_TYPES, Stage

_NOUNS = {int: "integer", float: "number", str: "text", bool: "true or false", Path: "path", dict: "table"}
_BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


class Option(NamedTuple):
    name: str
    takes: str
    default: str
    """The default as TOML, or "required", or "none" for an option that is unset by default."""
    description: str


def recipe_summaries() -> dict[str, str]:
    """Each bundled recipe's first line of comment."""
    lines = {name: read_text(path).partition("\n")[0] for name, path in bundled_recipes().items()}
    return {name: line.lstrip("# ") if line.startswith("#") else "" for name, line in lines.items()}


def stage_type(name: str) -> type[Stage]:
    if name not in STAGE_TYPES:
        raise WfstAsrError(f"{name} is no type of stage; there are {', '.join(sorted(STAGE_TYPES))}")
    return STAGE_TYPES[name]


def summary(kind: type[Stage]) -> str:
    """The first paragraph of its docstring, on one line."""
    return " ".join((inspect.getdoc(kind) or "").split("\n\n")[0].split())


def options(kind: type[BaseModel]) -> list[Option]:
    """A type's own options, each followed by those within it. `Stage`'s are the ones that every stage has."""
    common = Stage.model_fields if issubclass(kind, Stage) and kind is not Stage else {}
    found = []
    for name, field in kind.model_fields.items():
        if name not in common:
            found.append(Option(name, _takes(field), _default(field), _description(kind, name)))
            for part in (field.annotation, *get_args(field.annotation)):
                if inspect.isclass(part) and issubclass(part, BaseModel):
                    found += [inner._replace(name=f"{name}.{inner.name}") for inner in options(part)]
    return found


def toml_value(value: Any) -> str:
    """A number, truth value, text, path, list or table, as TOML has it."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        pairs = ", ".join(f"{key} = {toml_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def _description(kind: type[BaseModel], name: str) -> str:
    """A subclass that only changes an option's default keeps its description."""
    fields = (
        base.model_fields.get(name)
        for base in kind.__mro__
        if issubclass(base, BaseModel) and base is not BaseModel
    )
    return " ".join(next((field.description for field in fields if field and field.description), "").split())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "none" if value is None else toml_value(value)


def _takes(field: FieldInfo) -> str:
    bounds = [
        f"{sign} {getattr(rule, key)}"
        for rule in field.metadata
        for key, sign in _BOUNDS.items()
        if hasattr(rule, key)
    ]
    return f"{_noun(field.annotation)} {', '.join(bounds)}".strip()


def _noun(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(map(toml_value, parts))
    if origin in (Union, UnionType):
        return " or ".join(_noun(part) for part in parts if part is not NoneType)
    if origin is Annotated:
        return _noun(parts[0])
    if origin in (list, tuple):
        return f"[{_noun(parts[0])}, ...]"
    return _NOUNS.get(origin or annotation, "table")
