"""Writing HTK's Standard Lattice Format."""

from collections.abc import Mapping

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.text.columns import Column, Strings, choices, numbers, render
from wfst_asr.base.text.htk_strings import octal, quote
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.lattice.formats.format import distinct
from wfst_asr.lattice.formats.htk_form import PAUSE_SECONDS, has_words_on_nodes
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.structure import BaseLattice

OUTPUT_FIELD = "out"
"""Our own link field, for a word's output symbol."""

NO_LM_NAME = "wfst-asr"
"""Stands for an unknown `lmname`. Without one, HTK multiplies the scales into the `l=` that it writes."""


def format_slf(lattice: BaseLattice, order: np.ndarray | None = None) -> bytes:
    """A lattice as SLF text. Words stand on nodes if all links into each node agree, else on links.

    The links are written in their own order, or else in this `order`.
    """
    scales = lattice.scales
    header = {"VERSION": "1.0", "UTTERANCE": lattice.name, "lmname": NO_LM_NAME, **lattice.header}
    lines = [f"{key}={quote(value)}" for key, value in header.items() if value and key.isidentifier()]
    lines += [f"lmscale={scales.lm:.10g} wdpenalty={scales.word_penalty:.10g}"]
    lines += [f"prscale={scales.pronunciation:.10g}", f"acscale={scales.acoustic:.10g}"]
    if lattice.target.min() == 0 or lattice.source[-1] == lattice.node_count - 1:
        lines.append(f"start=0 end={lattice.node_count - 1}")
    lines.append(f"N={lattice.node_count} L={lattice.link_count}\n")

    nodes = [
        numbers("I=", np.arange(lattice.node_count)),
        numbers(" t=", lattice.times / TICKS_PER_SECOND, 7),
    ]
    links = [numbers(" S=", lattice.source), numbers(" E=", lattice.target)]
    word, variant = lattice.word, lattice.variant
    if on_nodes := has_words_on_nodes(lattice):
        word, variant = np.zeros((2, lattice.node_count), np.int32)
        word[lattice.target], variant[lattice.target] = lattice.word, lattice.variant
    (nodes if on_nodes else links).extend(
        [choices(" W=", map(quote, lattice.words), word), numbers(" v=", np.where(variant, variant, np.nan))]
    )
    links += [numbers(" a=", lattice.acoustic, 6), numbers(" l=", lattice.lm, 6)]
    if lattice.pronunciation.any():
        links.append(numbers(" r=", lattice.pronunciation, 6))
    if lattice.marks is not None:
        links.append(choices(" d=:", _marks(lattice.marks), np.arange(lattice.link_count)))
    if lattice.outputs:
        symbols = [quote(lattice.outputs[word]) if word in lattice.outputs else "" for word in lattice.words]
        links.append(choices(f" {OUTPUT_FIELD}=", symbols, lattice.word))
    nodes += _other_fields(lattice.node_fields)
    links += _other_fields(lattice.link_fields)
    if order is not None:
        links = [column._replace(values=column.values[order]) for column in links]
    links.insert(0, numbers("J=", np.arange(lattice.link_count)))
    return b"".join(["\n".join(lines).encode(), render(nodes).data.data, render(links).data.data])


def _marks(marks: Marks) -> Strings:
    used, model = np.unique(marks.model, return_inverse=True)
    names = [marks.names[number] for number in used.tolist()]
    if bad := [name for name in names if "," in name or not name]:
        raise WfstAsrError(f"SLF's model marks can't hold the name {bad[0]!r}")
    escaped = ["".join(c if c.isprintable() and c not in " \\" else octal(c) for c in name) for name in names]
    columns = [choices("", escaped, model), numbers(",", marks.duration / TICKS_PER_SECOND, 7)]
    text = render([*columns, numbers(",", marks.score, 6)], end=":")
    return Strings(text.data, text.offsets[marks.offsets])


def _other_fields(fields: Mapping[str, np.ndarray]) -> list[Column]:
    columns = []
    for name, values in fields.items():
        if not name.isidentifier():
            raise WfstAsrError(f"{name!r} can't be the name of an SLF field")
        if values.dtype.kind in "biuf":
            decimals = 7 if name == PAUSE_SECONDS else 6
            columns.append(numbers(f" {name}=", values, decimals if values.dtype.kind == "f" else 0))
        else:
            texts, places = distinct(values)
            columns.append(choices(f" {name}=", [text and quote(text) for text in texts], places))
    return columns
