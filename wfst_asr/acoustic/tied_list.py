"""HTK's model lists, which map logical names such as `l-p+r` to physical HMMs."""

import re
from collections.abc import Container, Mapping

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import quote, split_fields

_NAME = re.compile(r"(?:([^-+]+)-)?([^-+]+)(?:\+([^-+]+))?")


def split_name(name: str) -> tuple[str, str, str]:
    """The left context, phone and right context of a model's name; a missing context is empty."""
    match = _NAME.fullmatch(name)
    return (match[1] or "", match[2], match[3] or "") if match else ("", name, "")


def join_name(left: str, phone: str, right: str) -> str:
    """The reverse of `split_name`."""
    return (f"{left}-" if left else "") + phone + (f"+{right}" if right else "")


def read_tied_list(path: StrPath, defined: Container[str] | None = None) -> dict[str, str]:
    """Each logical model's physical name, which must be among the `defined` ones if those are given."""
    listing: dict[str, str] = {}
    for number, line in files.read_lines(path):
        names = split_fields(line, path, number)
        if len(names) not in (1, 2):
            raise InputError(
                "expected a model's name, and perhaps the model that it is tied to", path, number
            )
        if defined is not None and names[-1] not in defined:
            raise InputError(f"no model file defines the HMM {names[-1]}", path, number)
        if listing.setdefault(names[0], names[-1]) != names[-1]:
            raise InputError(f"{names[0]} is tied to two different models", path, number)
    if not listing:
        raise InputError("the model list is empty", path)
    return listing


def format_tied_list(listing: Mapping[str, str]) -> str:
    """The text of a model list."""
    tails = {name: f" {quote(name)}" for name in set(listing.values())}
    return "".join(f"{quote(name)}{tails[tie] if tie != name else ''}\n" for name, tie in listing.items())
