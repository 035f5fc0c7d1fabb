"""Settings from the command line, and sweeps over lists of them."""

import itertools
import json
import math
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.experiment.recipe import Recipe, read_recipe, stage_types
from wfst_asr.experiment.stage import Stage
from wfst_asr.features.front_end import FrontEnd

MAX_COMBINATIONS = 1000
MAX_SETTING_LENGTH = 100_000

_ITEM = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|\{[^{}]*\}|[^\s,\[\]](?:[^,\[\]]*[^\s,\[\]])?""")


def sweep(recipe: Recipe | StrPath, values: Mapping[str, Sequence[Any]]) -> list[Recipe]:
    """The recipe with every combination of the values, such as `{"tri.states": [300, 600]}`.

    Pass the list to `run_recipe`, which runs the stages that they have in common once.
    """
    if not 1 <= (count := math.prod(map(len, values.values()))) <= MAX_COMBINATIONS:
        raise WfstAsrError(f"a sweep has from 1 to {MAX_COMBINATIONS} combinations, not {count}")
    recipes = []
    for combination in itertools.product(*values.values()):
        settings = dict(zip(values, combination, strict=True))
        one = recipe.with_settings(settings) if isinstance(recipe, Recipe) else read_recipe(recipe, settings)
        recipes.append(replace(one, varied={key: settings[key] for key in values if len(values[key]) > 1}))
    return recipes


def read_sweep(name: StrPath, settings: Iterable[str]) -> list[Recipe]:
    """A recipe file with `STAGE.OPTION=VALUE` settings, as `--set` takes them; several if any is a list."""
    types = stage_types(name)
    return sweep(name, dict(parse_setting(text, types) for text in settings))


def parse_setting(text: str, types: Mapping[str, type[Stage] | None]) -> tuple[str, list[Any]]:
    """The key of `STAGE.OPTION=VALUE`, and its one or more values.

    Values are as in TOML, but text needs no quotes, and `none` unsets an option that may be unset or empty.
    A list sweeps if it is nested one level deeper than the option takes. An option that takes no
    list also sweeps over `a,b,c`.
    """
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals or len(text) > MAX_SETTING_LENGTH:
        raise WfstAsrError(f"--set takes STAGE.OPTION=VALUE, not {text[:80]}")
    stage, *options = key.split(".")
    annotation, default = _declaration(types.get(stage), options)
    depth, items = _type_depth(annotation), _items(written)
    if len(items) > 1 and depth:
        raise WfstAsrError(
            f"{key} takes a list: write [a,b] for that one list, or [[a],[b]] to sweep over two lists"
        )
    values = items[0] if len(items) == 1 and _depth(items[0]) > depth else items
    if not values:
        raise WfstAsrError(f"{key} needs at least one value")
    if "none" not in _literals(annotation) and (
        NoneType in get_args(annotation) or default in ([], (), {}, "")
    ):
        unset = None if NoneType in get_args(annotation) else default
        values = [unset if value == "none" else value for value in values]
    return key, values


def _declaration(kind: type[Stage] | None, options: list[str]) -> tuple[Any, Any]:
    """The type and the default of a stage's option, or of an option within that one."""
    if len(options) == 2 and options[0] == "front_end":  # To a stage, this is a plain table.
        return get_type_hints(FrontEnd).get(options[1], Any), None
    annotation: Any = kind
    default = None
    for option in options:
        tables = [each for each in (annotation, *get_args(annotation)) if hasattr(each, "model_fields")]
        if not tables or not (field := tables[0].model_fields.get(option)):
            return Any, None
        annotation, default = field.annotation, field.get_default(call_default_factory=True)
    return annotation, default


def _items(written: str) -> list[Any]:
    """The values between the outermost commas, or else the whole as text."""
    quoted = _ITEM.sub(
        lambda item: item[0] if _toml(item[0]) else json.dumps(item[0], ensure_ascii=False), written
    )
    return _toml(written) or _toml(quoted) or [written]


def _toml(text: str) -> list[Any]:
    try:
        return tomllib.loads(f"items = [{text}]")["items"]
    except ValueError, RecursionError:
        return []


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def _type_depth(annotation: Any) -> int:
    origin, inner = get_origin(annotation), max(map(_type_depth, get_args(annotation)), default=0)
    if origin in (Union, UnionType, Annotated):
        return inner
    return 1 + inner if (origin or annotation) in (list, tuple, set, Sequence) else 0


def _literals(annotation: Any) -> list[Any]:
    return [value for part in get_args(annotation) if get_origin(part) is Literal for value in get_args(part)]
