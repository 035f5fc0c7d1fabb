"""Giving a stage the options that an `Options` class declares."""

from collections.abc import Collection
from dataclasses import MISSING, fields
from typing import Any

from pydantic import BaseModel, Field, create_model

from wfst_asr.base.options import Options


def fields_of(kind: type[Options], *only: str, but: Collection[str] = ()) -> Any:
    """A further base class for a stage, which gives it the fields of `kind`, or `only` some."""
    chosen: dict[str, Any] = {}
    for each in fields(kind):
        if each.name in (only or (each.name,)) and each.name not in but:
            rules = {"description": each.metadata["help"], **each.metadata["limits"]}
            default = each.default if each.default_factory is MISSING else each.default_factory()
            chosen[each.name] = each.type, Field(default, **rules)
    return create_model(f"{kind.__name__}Fields", __module__=__name__, **chosen)


def options_from[Kind: Options](stage: BaseModel, kind: type[Kind], /, **changes: Any) -> Kind:
    """A `kind` with the values of the stage's options of the same names, except for `changes`."""
    names = {each.name for each in fields(kind)}
    return kind(**{name: value for name, value in stage if name in names} | changes)
