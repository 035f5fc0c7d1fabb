"""What goes into a keyword search and what comes out: lists of terms, and hits."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.normalize import normalize


class Hit(NamedTuple):
    """A place where a term may have been spoken. Times are ticks, or None if the lattice had none."""

    term: str
    utterance: str
    start: int | None
    end: int | None
    posterior: float
    by_sound: bool
    """Whether it was found by pronunciation. `posterior` is then a rough estimate."""


def term_words(term: str) -> list[str]:
    """The words that a search by sound has to pronounce."""
    return normalize(term) or term.split()


def read_terms(path: files.StrPath) -> list[str]:
    """The terms of a file that has one on each line."""
    text = files.read_text(path)
    check_kind(path, "a list of search terms, one to a line", text=text)
    terms = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    if not terms:
        raise InputError("the list has no term", path)
    return terms


def format_hits(hits: Iterable[Hit], *, as_json: bool = False) -> str:
    """A JSON list, or a table with a header and tabs between its columns. Times are in seconds."""
    rows = [
        hit._asdict()
        | {
            key: None if ticks is None else round(ticks / TICKS_PER_SECOND, 2)
            for key, ticks in (("start", hit.start), ("end", hit.end))
        }
        | {"posterior": round(hit.posterior, 4)}
        for hit in hits
    ]
    if as_json:
        return json.dumps(rows, ensure_ascii=False) + "\n"
    lines = [Hit._fields, *(row.values() for row in rows)]
    return "".join("\t".join(map(_cell, line)) + "\n" for line in lines)


def _cell(value: object) -> str:
    return (
        ""
        if value is None
        else str(value).lower()
        if isinstance(value, bool)
        else " ".join(str(value).split())
    )
