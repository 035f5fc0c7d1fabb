"""Options that are declared once, as the fields of a dataclass, with their defaults, limits and help.

A stage takes such fields by `experiment.stages.options.fields_of`, and a command by `cli.flags.Flags`.
Every command imports the modules that declare its options, so those must not import numpy.
"""

import operator
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args, get_origin

from wfst_asr.base.errors import WfstAsrError

_LIMITS = {"ge": (operator.ge, "at least"), "gt": (operator.gt, "above"), "le": (operator.le, "at most")}
_LARGEST = 1e9
"""Larger numbers overflow sums of scores. Only a beam may be larger."""


def option[T](default: T, help: str, **limits: float) -> T:
    """A field of an `Options` class. Its limits are given as `ge`, `gt` and `le`."""
    value: Any = {"default_factory": default.copy} if isinstance(default, dict) else {"default": default}
    return field(**value, metadata={"help": help, "limits": limits})


@dataclass(frozen=True)
class Options:
    """The base of a frozen dataclass of `option` fields. It checks their limits and choices."""

    def __post_init__(self) -> None:
        for each in fields(self):
            name, value = each.name, getattr(self, each.name)
            if get_origin(each.type) is Literal and value not in get_args(each.type):
                raise WfstAsrError(f"{name} must be one of {', '.join(get_args(each.type))}, not {value}")
            if value is not None and (limits := each.metadata.get("limits")):
                for key, limit in (({} if name.endswith("beam") else {"le": _LARGEST}) | limits).items():
                    holds, relation = _LIMITS[key]
                    if not holds(value, limit):
                        raise WfstAsrError(f"{name} must be {relation} {limit:g}, not {value}")
