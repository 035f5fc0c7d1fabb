"""OpenFst's binary and text files.

They are read here, not by OpenFst, which trusts a file's counts and state numbers.
"""

import struct
from collections.abc import Mapping, Sequence

import numpy as np
import pynini

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.kernels.jit import kernel
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.base.storage import require, require_indices, require_offsets
from wfst_asr.fst.arrays import _ARC, _HEADER, _MAGIC, _STATE, ArrayFst

MAGIC = struct.pack("<i", _MAGIC)
"""The first bytes of a binary FST."""

Symbols = Mapping[int, str]

_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _ALIGNED = 1, 2, 4
_EPSILON_NAMES = ("<eps>", "<epsilon>", "@0@")


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, len(MAGIC)

    def take(self, size: int) -> bytes:
        require(0 <= size <= len(self.data) - self.position, "it ends early")
        self.position += size
        return self.data[self.position - size : self.position]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little", signed=True)

    def text(self) -> str:
        return self.take(self.number(4)).decode()

    def symbols(self) -> Symbols:
        self.take(4), self.text(), self.take(8)  # A magic number, a name and the next free label.
        entries = [(self.text(), self.number(8)) for _ in range(self.number(8))]
        return {label: name for name, label in entries}

    def array(self, dtype: np.dtype, count: int, aligned: bool) -> np.ndarray:
        self.take(-self.position % 16 if aligned else 0)
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)


def parse_binary(data: bytes, path: StrPath | None = None) -> tuple[ArrayFst, Symbols | None]:
    """A `vector` or `const` FST with `standard` or `log` arcs, and its symbols if it has any."""
    cursor = _Cursor(data)
    try:
        kind, arc_type = cursor.text(), cursor.text()
        if kind not in ("vector", "const") or arc_type not in ("standard", "log"):
            cause = f"this is a {kind[:30]!r} FST with {arc_type[:30]!r} arcs"
            raise InputError(f"{cause}; convert it to a vector or const FST with standard or log arcs", path)
        version, flags, _, start, state_count, arc_count = _HEADER.unpack(cursor.take(_HEADER.size))
        tables = [cursor.symbols() for flag in (_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS) if flags & flag]
        if kind == "const":
            aligned = version == 1 or bool(flags & _ALIGNED)
            states, arcs = cursor.array(_STATE, state_count, aligned), cursor.array(_ARC, arc_count, aligned)
            final, offsets = states["final"].copy(), np.append(states["first"], arc_count)
        else:
            final, offsets, arcs = _vector_states(cursor, state_count)
        require(-1 <= start < len(final), "its start state is out of range")
        require_offsets(offsets, len(final), len(arcs), "its arcs")
        require_indices(arcs["target"], len(final), "its arcs' targets")
    except ValueError as error:
        raise InputError(f"the FST is damaged: {error}", path) from None
    columns = (arcs[name].copy() for name in _ARC.names or ())
    return ArrayFst(start, final, offsets.astype(np.int32), *columns), next(iter(tables), None)


def drain(fst: pynini.Fst) -> ArrayFst:
    """Move a large mutable FST into arrays through a file, so that the two are never in memory at once."""
    with scratch_folder() as folder:
        fst.write(str(folder / "fst"))
        fst.delete_states()
        return parse_binary((folder / "fst").read_bytes())[0]


def _vector_states(cursor: _Cursor, state_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state is a final weight, a 64-bit count and that many arcs."""
    words = np.frombuffer(cursor.data, "<i4", (len(cursor.data) - cursor.position) // 4, cursor.position)
    starts = _state_starts(words, state_count)
    # An FST that was written to a pipe may not know its number of states, and says -1.
    require(len(starts) > state_count and starts[-1] <= len(words), "it ends early")
    in_arcs = np.ones(starts[-1], bool)
    in_arcs[starts[:-1]] = in_arcs[starts[:-1] + 1] = in_arcs[starts[:-1] + 2] = False
    offsets = (starts - 3 * np.arange(len(starts))) // 4
    return words[starts[:-1]].view("<f4"), offsets, words[: starts[-1]][in_arcs].view(_ARC)


@kernel
def _state_starts(words: np.ndarray, state_count: int) -> np.ndarray:
    starts, count = np.zeros(len(words) // 3 + 2, np.int64), 0
    while count != state_count and starts[count] + 3 <= len(words):
        arcs, high = words[starts[count] + 1], words[starts[count] + 2]
        starts[count + 1] = starts[count] + 3 + 4 * (arcs if arcs >= 0 and high == 0 else len(words))
        count += 1
    return starts[: count + 1]


def read_symbols(path: StrPath) -> Symbols:
    """A symbol table of `name label` lines."""
    symbols = {}
    for number, line in files.read_lines(path):
        fields = line.split()
        if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > 10:
            raise InputError("expected a symbol and its number", path, number)
        symbols[int(fields[1])] = fields[0]
    return symbols


def parse_text(
    text: str, path: StrPath | None = None, symbols: Symbols | None = None
) -> tuple[ArrayFst, Symbols]:
    """An acceptor in AT&T text form, with each label written once or twice, and its symbols.

    Labels are words. If `symbols` is given and they are all whole numbers, they are looked up there.
    """
    rows = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1)]
    rows = [(number, fields) for number, fields in rows if fields and not fields[0].startswith("#")]
    arc_rows = [fields for _, fields in rows if len(fields) > 2]
    twice = all(len(row) == 5 or (len(row) == 4 and _is_label(row[3], row[2])) for row in arc_rows)
    numeric = all(row[2].isdecimal() and len(row[2]) < 10 for row in arc_rows)
    if numeric and arc_rows and symbols is None:
        raise InputError("the labels are numbers; give their symbol table with --symbols", path)
    names = {str(label): name for label, name in symbols.items()} if numeric and symbols else None
    epsilons = {*_EPSILON_NAMES, symbols.get(0) if symbols else None}
    states, labels, finals, arcs = dict[int, int](), {"<eps>": 0}, {}, []
    for number, fields in rows:
        size = 1 if len(fields) <= 2 else 4 if twice else 3
        try:
            require(len(fields) <= size + 1, "too many fields")
            ends = [states.setdefault(int(field), len(states)) for field in fields[: min(size, 2)]]
            cost = float(fields[size]) if len(fields) > size else 0.0
        except ValueError:
            raise InputError("expected `from to word [cost]` or `state [cost]`", path, number) from None
        if size == 1:
            finals[ends[0]] = cost
            continue
        words = fields[2:size]
        if names is not None:
            if not all(word in names for word in words):
                raise InputError("the label is not in the symbol table", path, number)
            words = [names[word] for word in words]
        pair = [0 if word in epsilons else labels.setdefault(word, len(labels)) for word in words]
        arcs.append((*ends, pair[0], pair[-1], cost))
    final = np.full(len(states), np.inf)
    final[list(finals)] = list(finals.values())
    with np.errstate(over="ignore"):
        fst = ArrayFst.from_arcs(0 if states else -1, final, *np.array(arcs).reshape(-1, 5).T)
    return fst, dict(enumerate(labels))


def _is_label(field: str, before: str) -> bool:
    """Whether an arc's fourth field is an output label rather than a cost."""
    try:
        float(field)
    except ValueError:
        return True
    return field == before or (field == "0" and before.isdecimal())


def format_text(fst: ArrayFst, symbols: Sequence[str]) -> str:
    """An acceptor in AT&T text form, with each label written twice, as `fstprint` does.

    If every word is a number, the words could be taken for the labels of a missing symbol table. The text
    then starts with an `<eps>` arc from a new start state, which shows that its labels are names.
    """
    if spaced := [symbol for symbol in symbols if symbol.split() != [symbol]]:
        raise InputError(f"AT&T text can't hold the word {spaced[0]!r}; write a binary FST")
    lines = []
    if all(symbols[label].isdecimal() for label in np.unique(fst.ilabel)):
        lines.append(f"{fst.state_count}\t{fst.start}\t<eps>\t<eps>\t0\n")
    for state in sorted(range(fst.state_count), key=lambda state: state != fst.start):
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            word = symbols[fst.ilabel[arc]]
            lines.append(f"{state}\t{fst.target[arc]}\t{word}\t{word}\t{fst.weight[arc]:.9g}\n")
        if np.isfinite(fst.final[state]):
            lines.append(f"{state}\t{fst.final[state]:.9g}\n")
    return "".join(lines)
