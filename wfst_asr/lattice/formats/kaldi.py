"""Kaldi's text lattices, as `lattice-copy ark:- ark,t:-` writes them.

An entry is a name, a line for each arc and final state, and an empty line. An arc is
`from to word graph,acoustic,alignment`, or `from to transition word graph,acoustic` if the lattice
is not compact. Costs are negated scores, and an alignment has one transition number for each frame.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.text.columns import choices, numbers, render
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.fst import files as fst_files
from wfst_asr.lattice import paths
from wfst_asr.lattice.formats.slf_writer import distinct
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.vocabulary import NULL

ALIGNMENT_FIELD = "transitions"

_COST = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_LINE = re.compile(
    r"^[ \t]*+(\d{1,9}+)(?:[ \t]++(\d{1,9}+)[ \t]++(?:(\d++)[ \t]++(?![-+.\deE]*,))?(\S++))?"
    rf"(?:[ \t]++({_COST}),({_COST})(?:,([\d_]*+))?)?[ \t]*+$",
    re.MULTILINE | re.ASCII,
)
_ENTRY = re.compile(
    r"^[ \t]*+(\S[^\n]*+)((?:\s*?\n[ \t]*+\d++(?![^ \t\n])[^\n]*+)?(?:\n[ \t]*+\S[^\n]*+)*+)", re.MULTILINE
)


@dataclass(frozen=True)
class KaldiOptions:
    """What Kaldi's lattices leave out."""

    symbols: Mapping[str, str] | None = None
    """The word for each number, from `words.txt`. Without it, labels are the words themselves."""
    frame_shift: float = 0.01
    """Seconds."""

    @cached_property
    def numbers(self) -> dict[str, str]:
        return {word: number for number, word in (self.symbols or {}).items()}

    @property
    def ticks(self) -> int:
        if not 1e-6 <= self.frame_shift <= 10:
            raise WfstAsrError("the frame shift must be given in seconds, such as 0.01")
        return round(self.frame_shift * TICKS_PER_SECOND)


def read_symbols(path: files.StrPath) -> dict[str, str]:
    """The word for each number of an OpenFst symbol table, such as Kaldi's `words.txt`."""
    return {str(number): word for number, word in fst_files.read_symbols(path).items()}


def looks_like_kaldi(text: str) -> bool:
    """Whether the start of a file has a name, and then an arc or a final state."""
    lines = [line for line in text.splitlines() if line.strip()]
    return any(_LINE.match(line) for line in lines[1:3]) and not re.search(r"\s[LN]=", text)


def split_kaldi(text: str) -> Iterator[tuple[str, str, int]]:
    """Each entry's name, its further lines, and the number of its first line."""
    line, counted = 1, 0
    for entry in _ENTRY.finditer(text):
        line += text.count("\n", counted, entry.start())
        counted = entry.start()
        yield entry[1].strip(), entry[2], line


def parse_kaldi(text: str, name: str, options: KaldiOptions, path: files.StrPath, first_line: int) -> Lattice:
    """One entry of `split_kaldi`. Graph costs become LM scores, and final weights `!NULL` links."""
    rows = _LINE.findall(text)
    if len(rows) != text.strip().count("\n") + 1:
        for line, content in enumerate(text.split("\n"), first_line):
            if content.strip() and not _LINE.match(content):
                raise InputError(
                    "expected `from to word graph,acoustic,alignment` or a final state", path, line
                )
        raise InputError(f"the lattice of {name} is empty", path, first_line)
    source, target, transition, label, graph, acoustic, alignment = np.array(rows, object).T
    final = target == ""
    moves = (transition != "") & (transition != "0")
    alignment[moves] = transition[moves]
    states, nodes = np.unique(
        np.append(source, np.where(final, 10**9, target)).astype(int), return_inverse=True
    )
    labels, word = distinct(label)
    if not final.any():
        raise InputError(f"the lattice of {name} has no final state; it may be cut short", path, first_line)
    try:
        lattice = Lattice(
            name=name,
            words=[NULL, *(_word(label, options) for label in labels)],
            times=np.zeros(len(states)),
            source=nodes[: len(rows)],
            target=nodes[len(rows) :],
            word=word + 1,
            acoustic=0 - np.where(acoustic == "", 0, acoustic).astype(float),
            lm=0 - np.where(graph == "", 0, graph).astype(float),
            link_fields={ALIGNMENT_FIELD: alignment},
            start=nodes[0],
            end=len(states) - 1,
        )
    except WfstAsrError as error:
        raise InputError(f"{name}: {error}", path, first_line) from None
    if lattice.cyclic:
        return lattice
    frames = _frame_counts(lattice.link_fields[ALIGNMENT_FIELD])
    return lattice.replace(times=paths.forward(lattice, frames) * options.ticks)


def format_kaldi(lattice: Lattice, options: KaldiOptions) -> bytes:
    """One compact entry. Pronunciation scores and the word penalty join the graph cost.

    Silent words become epsilon. Unless the lattice came from Kaldi, each frame gets transition 1, which
    keeps word times but names no model.
    """
    labels = [
        _label(word, options) if text else "0" for word, text in zip(lattice.words, lattice.text, strict=True)
    ]
    name = lattice.name
    if not (name and name.isprintable() and name == name.strip()):
        raise WfstAsrError(f"Kaldi's format can't hold the name {name!r}")
    if spaced := [label for label in labels if label.split() != [label]]:
        raise WfstAsrError(f"Kaldi's format can't hold the word {spaced[0]!r}")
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
    return b"".join([f"{name}\n".encode(), arcs.data, f"{lattice.node_count - 1}\n\n".encode()])


def _frame_counts(alignments: np.ndarray) -> np.ndarray:
    texts, places = distinct(alignments)
    return np.array([text.count("_") + 1 if text else 0 for text in texts], np.float64)[places]


def _word(label: str, options: KaldiOptions) -> str:
    if label in ("", "0", "<eps>"):
        return NULL
    if options.symbols is not None and label not in options.symbols:
        raise WfstAsrError(f"the symbol table has no word number {label}")
    return label if options.symbols is None else options.symbols[label]


def _label(word: str, options: KaldiOptions) -> str:
    if options.symbols is not None and word not in options.numbers:
        raise WfstAsrError(f"the symbol table lacks {word}")
    if options.symbols is None and word == "0":
        raise WfstAsrError("the word 0 would read as epsilon in Kaldi's format; give a symbol table")
    return options.numbers.get(word, word)
