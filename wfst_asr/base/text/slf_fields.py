"""HTK's Standard Lattice Format as a header and columns of node and link fields.

This layer knows the syntax alone, so it serves lattices and word networks with cycles alike.
Fields go by their short names (`W`, `a`), whichever form the file uses.
"""

import codecs
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.htk_strings import unquote
from wfst_asr.base.text.slf_tokens import FieldSpans, parse_numbers, tokenize
from wfst_asr.base.text.token_table import intern

MAX_SLF_BYTES = (1 << 31) - 8
MAX_FIELD_NAMES = 256
MAX_HEADER_FIELDS = 10_000

_SHORT_NAMES = {
    "time": "t",
    "word": "W",
    "var": "v",
    "div": "d",
    "start": "S",
    "end": "E",
    "acoustic": "a",
    "ngram": "n",
    "language": "l",
}
_HEADER_NAMES = {"V": "VERSION", "U": "UTTERANCE", "S": "SUBLAT", "nodes": "N", "links": "L"}
_HEADER_NAMES |= {name.lower(): name for name in ("VERSION", "UTTERANCE", "SUBLAT")}
_HEADER_NAMES |= {
    name: name for name in ("base", "start", "end", "tscale", "lmscale", "wdpenalty", "prscale", "acscale")
}


class _File(NamedTuple):
    path: StrPath | None
    data: bytes
    array: np.ndarray
    tokens: FieldSpans
    names: list[str]
    name_numbers: np.ndarray
    """For each token, its place in `names`."""

    def error(self, cause: str, token: int) -> InputError:
        return InputError(cause, self.path, int(self.tokens.line[token]))

    def text(self, token: int) -> str:
        start = self.tokens.value[token]
        raw = self.data[start : self.tokens.end[token]]
        if self.data[start - 1 : start] == b"~":
            return f"{np.frombuffer(raw.ljust(4), '>f4')[0]:.8g}"
        try:
            return unquote(raw.decode())
        except UnicodeDecodeError:
            raise self.error("this is not UTF-8 text; save the file as UTF-8", token) from None
        except InputError as error:
            raise self.error(error.cause, token) from None

    def numbers(self, tokens: np.ndarray, limit: int | None) -> np.ndarray:
        starts, ends = self.tokens.value[tokens], self.tokens.end[tokens]
        values = parse_numbers(self.array, starts, ends, whole=limit is not None)
        if limit is None:
            good = np.abs(values) < 1e30
        else:
            good = (values >= 0) & (values < limit) & (values == np.floor(values))
        if not good.all():
            token = tokens[good.argmin()]
            field = self.data[self.tokens.name[token] : self.tokens.end[token]][:60].decode(errors="replace")
            wanted = "a finite number" if limit is None else f"a whole number from 0 to {limit - 1}"
            raise self.error(f"{field!r} should give {wanted}", token)
        return values


class FieldTable:
    """The fields of a block's nodes (row i is node i) or links (in the file's order)."""

    def __init__(self, file: _File, size: int, tokens: np.ndarray, rows: np.ndarray) -> None:
        self.size = size
        self._file, self._tokens, self._rows = file, tokens, rows
        self._name_numbers = file.name_numbers[tokens]
        self._spellings: dict[str, list[int]] = {}
        for number in np.flatnonzero(np.bincount(self._name_numbers)).tolist():
            name = file.names[number]
            self._spellings.setdefault(_SHORT_NAMES.get(name.lower(), name), []).append(number)

    def __iter__(self) -> Iterator[str]:
        """The names of the fields that any row has."""
        return iter(self._spellings)

    def __contains__(self, name: str) -> bool:
        return name in self._spellings

    def numbers(self, name: str, default: float | np.ndarray = 0.0) -> np.ndarray:
        """(rows,) float64, with `default` where the field is absent."""
        return self._fill(np.full(self.size, default, np.float64), name, None)

    def integers(self, name: str, default: int | np.ndarray = 0, *, limit: int = 1 << 30) -> np.ndarray:
        """(rows,) int32, checked to lie from 0 to below `limit`; `default` where the field is absent."""
        return self._fill(np.full(self.size, default, np.int32), name, limit)

    def strings(self, name: str) -> tuple[list[str], np.ndarray]:
        """The field's unquoted values, and each row's place among them (-1 where it is absent).

        A value is listed once for each way that the file spells it.
        """
        places = np.full(self.size, -1, np.int32)
        if name not in self:
            return [], places
        file = self._file
        tokens, rows = self._column(name)
        places[rows], firsts = intern(file.array, file.tokens.value[tokens], file.tokens.end[tokens])
        return [file.text(token) for token in tokens[firsts].tolist()], places

    def error(self, cause: str, row: int) -> InputError:
        """An error that names the line of a row."""
        tokens = self._tokens[self._rows == row]
        return self._file.error(cause, tokens[0]) if len(tokens) else InputError(cause, self._file.path)

    def _fill(self, values: np.ndarray, name: str, limit: int | None) -> np.ndarray:
        if name in self:
            tokens, rows = self._column(name)
            values[rows] = self._file.numbers(tokens, limit)
        return values

    def _column(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        first, *others = self._spellings[name]
        chosen = self._name_numbers == first
        for number in others:
            chosen |= self._name_numbers == number
        places = np.flatnonzero(chosen)
        return self._tokens[places], self._rows[places]


@dataclass(frozen=True, eq=False)
class Block:
    """One lattice of a file. Nodes name sub-lattices in their `L` field."""

    path: StrPath | None
    header: dict[str, str]
    """`VERSION`, `UTTERANCE`, `SUBLAT`, `N`, `L`, `lmscale` and so on, in the file's order."""
    nodes: FieldTable
    links: FieldTable
    source: np.ndarray
    """(links,) int32, checked against the node count"""
    target: np.ndarray

    def number(self, name: str, default: float) -> float:
        """A header field's value."""
        return _header_number(self.header, name, default, self.path)

    def ends(self) -> tuple[int, int]:
        """The start and end nodes: those in the header, else the only ones without links in, and out."""
        return self._end("start", self.source, self.target), self._end("end", self.target, self.source)

    def _end(self, name: str, near: np.ndarray, far: np.ndarray) -> int:
        size = self.nodes.size
        if name in self.header:
            node = self.number(name, 0)
            if node != int(node) or not 0 <= node < size:
                raise InputError(f"{name}={self.header[name]} is not one of the {size} nodes", self.path)
            return int(node)
        linked = (np.bincount(near, minlength=size) > 0) | (size == 1)
        nodes = np.flatnonzero(linked & (np.bincount(far, minlength=size) == 0))
        if len(nodes) != 1:
            side = "enters" if name == "start" else "leaves"
            cause = f"there must be one {name} node, which no link {side}, but there are {len(nodes)}"
            raise InputError(f"{cause}; name it with {name}= in the header", self.path)
        return int(nodes[0])

    def log_scores(self, values: np.ndarray) -> np.ndarray:
        """Scores in the header's `base` (0 for plain probabilities) as natural logs."""
        base = self.number("base", math.e)
        if base < 0 or base == 1:
            raise InputError(f"base={base:g} is no base of a logarithm", self.path)
        return values * math.log(base) if base else np.log(np.maximum(values, 1e-300))


def read_blocks(data: bytes, path: StrPath | None = None, *, first_line: int = 1) -> list[Block]:
    """The sub-lattices of a file's bytes and then its main lattice. `path` is for messages."""
    file = _scan(data.removeprefix(codecs.BOM_UTF8), path, first_line)
    tokens = file.tokens
    plain = tokens.value == tokens.name
    if plain.all():
        raise InputError("this is not an SLF file: it has no fields such as N= and L=", path)
    first = int(plain.argmin())  # What stands above the first field is a title.
    blocks = []
    for stop in [*(first + np.flatnonzero(plain[first:])).tolist(), len(plain)]:
        if stop < len(plain) and (text := file.data[tokens.name[stop] : tokens.end[stop]].strip()) != b".":
            raise file.error(f"expected name=value, not {text[:40].decode(errors='replace')!r}", stop)
        if stop > first:
            blocks.append(_block(file, first, stop))
        first = stop + 1
    return blocks


def _scan(data: bytes, path: StrPath | None, first_line: int) -> _File:
    if len(data) > MAX_SLF_BYTES:
        raise InputError("an SLF lattice may take at most 2 GB", path)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("this is not UTF-8 text; save the file as UTF-8", path, first_line)
    array = np.frombuffer(data, np.uint8)
    tokens = tokenize(array)
    tokens.line[:] += first_line - 1
    name_ends = np.maximum(tokens.value - 1, tokens.name)
    numbers, firsts = intern(array, tokens.name, name_ends)
    if len(firsts) > MAX_FIELD_NAMES:
        raise InputError(f"this is not an SLF file: it has over {MAX_FIELD_NAMES} kinds of field", path)
    names = [data[tokens.name[token] : name_ends[token]].decode(errors="replace") for token in firsts]
    return _File(path, data, array, tokens, names, numbers)


def _block(file: _File, first: int, stop: int) -> Block:
    lines = file.tokens.line[first:stop]
    leaders = np.flatnonzero(np.diff(lines, prepend=0))
    widths = np.diff(leaders, append=len(lines))
    leaders += first
    line_kinds = np.array([{"I": 1, "J": 2}.get(name.upper(), 0) for name in file.names], np.int8)
    line_kinds = line_kinds[file.name_numbers[leaders]]
    kinds = np.repeat(line_kinds, widths)
    header_tokens, node_tokens, link_tokens = (first + np.flatnonzero(kinds == kind) for kind in range(3))
    header = _header(file, header_tokens)

    is_node, is_link = line_kinds == 1, line_kinds == 2
    node_count, link_count = (_header_number(header, name, -1, file.path) for name in "NL")
    if node_count < 1 or link_count < 0:
        raise file.error("the header must give the numbers of nodes and links as N= and L=", first)
    if link_count != (found := np.count_nonzero(is_link)):
        cut = "; the file may be cut short" if found < link_count else ""
        raise file.error(f"the header promises {link_count:.0f} links, but {found} follow{cut}", stop - 1)
    if node_count > (listed := np.count_nonzero(is_node)) + 2 * link_count + 1:
        raise file.error(f"the header promises {node_count:.0f} nodes, but {listed} follow", first)

    size = int(node_count)
    numbers = file.numbers(leaders[is_node], size).astype(np.int32)
    if len(twice := np.flatnonzero(np.bincount(numbers) > 1)):
        raise file.error(f"node {twice[0]} is defined twice", leaders[is_node][numbers == twice[0]][1])
    nodes = FieldTable(file, size, node_tokens, np.repeat(numbers, widths[is_node]))
    links = FieldTable(
        file, int(found), link_tokens, np.repeat(np.arange(found, dtype=np.int32), widths[is_link])
    )
    source, target = (links.integers(name, -1, limit=size) for name in "SE")
    if (loose := (source < 0) | (target < 0)).any():
        raise links.error("a link needs a start node S= and an end node E=", int(loose.argmax()))
    return Block(file.path, header, nodes, links, source, target)


def _header(file: _File, tokens: np.ndarray) -> dict[str, str]:
    if len(tokens) > MAX_HEADER_FIELDS:
        raise file.error(f"the header has more than {MAX_HEADER_FIELDS} fields", tokens[MAX_HEADER_FIELDS])
    header = {}
    for token in tokens.tolist():
        name = file.names[file.name_numbers[token]]
        name = _HEADER_NAMES.get(name if len(name) == 1 else name.lower(), name)
        if name in ("N", "L", "start", "end"):
            if name in header:
                raise file.error(f"{name}= stands twice; an SLF file holds one lattice", token)
            header[name] = f"{file.numbers(np.array([token]), 1 << 30)[0]:.0f}"
        else:
            header[name] = file.text(token)
    return header


def _header_number(header: dict[str, str], name: str, default: float, path: StrPath | None) -> float:
    try:
        value = float(header.get(name, default))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e30:
        raise InputError(f"{name}={header[name]} should give a finite number", path)
    return value
