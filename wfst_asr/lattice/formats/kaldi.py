"""Kaldi's lattice archives. Both the text and the binary form are read, and text is written.

In text, an entry is a name, a line for each arc and final state, and an empty line. An arc is
`from to word graph,acoustic,alignment`, or `from to transition word graph,acoustic` if the lattice
is not compact. Costs are negated scores, and an alignment has one transition number for each frame.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from wfst_asr.base import files, guard
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.text.columns import choices, numbers, render
from wfst_asr.fst import files as fst_files
from wfst_asr.lattice import paths
from wfst_asr.lattice.formats.format import Entry, Format, KaldiOptions, LatticeFile, distinct, write_pieces
from wfst_asr.lattice.formats.kaldi_binary import FST_MAGIC, KaldiRows, split_binary
from wfst_asr.lattice.structure import BaseLattice
from wfst_asr.lattice.vocabulary import NULL

log = logging.getLogger(__name__)

ALIGNMENT_FIELD = "transitions"

_COST = r"(?:[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|Infinity)"
_LINE = re.compile(
    rf"^[ \t]*+(\d{{1,9}}+)(?:[ \t]++(\d{{1,9}}+)[ \t]++(?:(\d++)[ \t]++(?!{_COST},))?(\S++))?"
    rf"(?:[ \t]++({_COST}),({_COST})(?:,([\d_]*+))?)?[ \t]*+$",
    re.MULTILINE | re.ASCII,
)
_ENTRY = re.compile(
    r"^[ \t]*+(\S[^\n]*+)((?:\s*?\n[ \t]*+\d++(?![^ \t\n])[^\n]*+)?(?:\n[ \t]*+\S[^\n]*+)*+)", re.MULTILINE
)
_WORD_NUMBER = re.compile(r"[1-9][0-9]{0,8}")
_END_STATE = 1 << 31
"""The state that we add, to which each final weight leads."""


def read_symbols(path: files.StrPath) -> dict[str, str]:
    """The word for each number of an OpenFst symbol table, such as Kaldi's `words.txt`."""
    return {str(number): word for number, word in fst_files.read_symbols(path).items()}


def _table_beside(path: Path) -> Path:
    return Path(f"{files.plain_name(path)}.words")


def _is_binary(file: LatticeFile) -> bool:
    return FST_MAGIC in file.head or bool(re.match(rb"\S+ \0B", file.head))


def _recognizes(file: LatticeFile) -> bool:
    """Text starts with a name, and then an arc or a final state."""
    text = file.head.decode(errors="replace")
    lines = [line for line in text.splitlines() if line.strip()]
    is_slf = re.search(r"\s(?:[LN]|NODES|LINKS)[=~]", text)
    return not is_slf and (_is_binary(file) or any(_LINE.match(line) for line in lines[1:3]))


def _entries(file: LatticeFile, options: KaldiOptions) -> Iterator[Entry]:
    if options.symbols is None and _table_beside(file.path).is_file():
        options = replace(options, symbols=read_symbols(_table_beside(file.path)))
    if _is_binary(file):
        for name, rows in split_binary(file.read(), file.path):
            yield name, partial(_lattice, name, rows, options, file.path, None)
        return
    text = files.decode(file.read(), file.path).replace("\r\n", "\n").replace("\r", "\n")
    line, counted = 1, 0
    for entry in _ENTRY.finditer(text):
        line += text.count("\n", counted, entry.start())
        counted, name = entry.start(), entry[1].strip()
        rows = partial(_text_rows, entry[2], file.path, line)
        yield name, partial(_lattice, name, rows, options, file.path, line)


def _text_rows(text: str, path: Path, first_line: int) -> KaldiRows:
    rows = _LINE.findall(text)
    if len(rows) != text.strip().count("\n") + 1:
        for line, content in enumerate(text.split("\n"), first_line):
            if content.strip() and not _LINE.match(content):
                cause = "expected `from to word graph,acoustic,alignment` or a final state"
                raise InputError(cause, path, line)
        raise WfstAsrError("the lattice is empty")
    source, target, transition, label, graph, acoustic, alignment = np.array(rows, object).T
    moves = (transition != "") & (transition != "0")
    alignment[moves] = transition[moves]
    graph, acoustic = (np.where(cost == "", 0, cost).astype(float) for cost in (graph, acoustic))
    target = np.where(target == "", -1, target).astype(int)
    return KaldiRows(int(source[0]), source.astype(int), target, label, graph, acoustic, alignment)


def _lattice(
    name: str, read_rows: Callable[[], KaldiRows], options: KaldiOptions, path: Path, line: int | None
) -> BaseLattice:
    """Graph costs become LM scores, and final weights `!NULL` links."""
    try:
        start, *columns = rows = read_rows()
        # An infinite cost is how Kaldi says that a state is not final.
        possible = (rows.graph_cost != np.inf) & (rows.acoustic_cost != np.inf)
        source, target, label, graph, acoustic, alignment = (column[possible] for column in columns)
        if not (target < 0).any():
            raise WfstAsrError("the lattice has no final state; it is empty or cut short")
        ends = np.concatenate([source, np.where(target < 0, _END_STATE, target), [start]])
        states, nodes = np.unique(ends, return_inverse=True)
        labels, word = distinct(label)
        lattice = BaseLattice(
            name=name,
            words=[NULL, *(_word(label, options) for label in labels)],
            times=np.zeros(len(states)),
            source=nodes[: len(source)],
            target=nodes[len(source) : -1],
            word=word + 1,
            acoustic=0 - acoustic,
            lm=0 - graph,
            link_fields={ALIGNMENT_FIELD: alignment},
            start=nodes[-1],
            end=len(states) - 1,
        )
    except InputError:
        raise
    except WfstAsrError as error:
        raise InputError(f"{name}: {error}", path, line) from None
    if lattice.cyclic:
        return lattice
    texts, places = distinct(lattice.link_fields[ALIGNMENT_FIELD])
    frames = np.array([text.count("_") + 1 if text else 0 for text in texts], np.float64)[places]
    return lattice.replace(times=paths.forward(lattice, frames) * options.ticks)


def _word(label: str, options: KaldiOptions) -> str:
    if label in ("", "0", "<eps>"):
        return NULL
    if options.symbols is not None and label not in options.symbols:
        raise WfstAsrError(f"the symbol table has no word number {label}")
    return label if options.symbols is None else options.symbols[label]


def _encode(lattice: BaseLattice, options: KaldiOptions) -> bytes | BaseLattice:
    """An entry's text. Without a table, that must wait until the words of all the lattices are known."""
    name = lattice.name
    if not name.isprintable() or name.split() != [name]:
        raise WfstAsrError(f"Kaldi's format can't hold the name {name!r}; a name is one word, without spaces")
    if spaced := [word for word in _spoken(lattice) if word.split() != [word]]:
        raise WfstAsrError(f"Kaldi's format can't hold the word {spaced[0]!r}")
    return lattice if options.symbols is None else _format_entry(lattice, options)


def _write(entries: Iterable, path: Path, options: KaldiOptions) -> None:
    """Kaldi takes only numbers for words. If no table is given, one is made beside the archive."""
    table = _table_beside(path)
    is_new = False
    if options.symbols is None:
        lattices = list(entries)
        words = sorted({word for lattice in lattices for word in _spoken(lattice)})
        # A lattice that was read without its table has Kaldi's numbers for words, and keeps them.
        is_new = not all(map(_WORD_NUMBER.fullmatch, words))
        labels = map(str, range(1, len(words) + 1)) if is_new else words
        options = replace(options, symbols={"0": "<eps>"} | dict(zip(labels, words, strict=True)))
        entries = (_format_entry(lattice, options) for lattice in lattices)
    with guard.guarded(False):  # A table from an earlier run must not stay to be misread.
        needs_table = read_symbols(table) != options.symbols if table.is_file() else is_new
    if needs_table:
        guard.will_write(table)
    write_pieces(entries, path)
    if needs_table:
        files.write_text(table, "".join(f"{word} {number}\n" for word, number in options.numbers.items()))
        log.info("the numbers of the words are in %s", table)


def _spoken(lattice: BaseLattice) -> list[str]:
    return [word for word, text in zip(lattice.words, lattice.text, strict=True) if text]


def _format_entry(lattice: BaseLattice, options: KaldiOptions) -> bytes:
    """One compact entry. Pronunciation scores and the word penalty join the graph cost.

    Silent words become epsilon. Unless the lattice came from Kaldi, each frame gets transition 1, which
    keeps word times but names no model.
    """
    if lacking := [word for word in _spoken(lattice) if word not in options.numbers]:
        raise WfstAsrError(f"the symbol table lacks {lacking[0]}")
    shown = zip(lattice.words, lattice.text, strict=True)
    labels = [options.numbers[word] if text else "0" for word, text in shown]
    if ALIGNMENT_FIELD in lattice.link_fields:
        alignments, places = distinct(lattice.link_fields[ALIGNMENT_FIELD])
    else:
        frames = np.rint(lattice.times / options.ticks).astype(np.int64)
        spans = np.maximum(frames[lattice.target] - frames[lattice.source], 0)
        lengths, places = np.unique(spans, return_inverse=True)
        if spans.sum() > 1 << 29:
            raise WfstAsrError("the links span too many frames to be written in Kaldi's format")
        alignments = [("_1" * length)[1:] for length in lengths.tolist()]
    scales = lattice.scales
    extra = scales.pronunciation * lattice.pronunciation + scales.word_penalty * (lattice.word != 0)
    columns = [numbers("", lattice.source), numbers(" ", lattice.target), choices(" ", labels, lattice.word)]
    columns += [numbers(" ", -lattice.lm - extra / (scales.lm or 1), 6), numbers(",", -lattice.acoustic, 6)]
    arcs = render([*columns, choices("", [f",{alignment}" for alignment in alignments], places)]).data
    return b"".join([f"{lattice.name} \n".encode(), arcs.data, f"{lattice.node_count - 1}\n\n".encode()])


FORMAT = Format((".ark", ".txt"), r".*\.ark(\.txt)?|lat\.\d+", _recognizes, _entries, _encode, _write)
