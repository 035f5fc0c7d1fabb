"""Writing HTK's Standard Lattice Format."""

from collections.abc import Mapping

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.text.columns import Column, Strings, choices, numbers, render
from wfst_asr.base.text.htk_strings import octal, quote
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.lattice.formats.slf import OUTPUT_FIELD
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.marks import Marks


def format_slf(lattice: Lattice) -> bytes:
    """A lattice as SLF text. Words stand on nodes if all links into each node agree, else on links."""
    scales = lattice.scales
    header = {"VERSION": "1.0", "UTTERANCE": lattice.name, **lattice.header}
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
    links = [numbers("J=", np.arange(lattice.link_count))]
    links += [numbers(" S=", lattice.source), numbers(" E=", lattice.target)]
    word, variant = np.zeros((2, lattice.node_count), np.int32)
    word[lattice.target], variant[lattice.target] = lattice.word, lattice.variant
    agree = (word[lattice.target] == lattice.word) & (variant[lattice.target] == lattice.variant)
    on_nodes = agree.all() and word[0] == 0
    if not on_nodes:
        word, variant = lattice.word, lattice.variant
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
    return b"".join(["\n".join(lines).encode(), render(nodes).data.data, render(links).data.data])


def words_on_nodes(lattice: Lattice) -> Lattice:
    """The same paths, with one word for all links into each node, which HTK's own tools need.

    Where different words end at a node, each gets a node of its own, and a `!NULL` link from there.
    """
    ends = np.column_stack([lattice.target, lattice.word, lattice.variant])
    kinds, kind = np.unique(ends, axis=0, return_inverse=True)
    shared = (np.bincount(kinds[:, 0])[kinds[:, 0]] > 1) | (kinds[:, 0] == 0)
    moved = shared & (kinds[:, 1:] != 0).any(axis=1)
    joined = kinds[moved, 0]
    number = np.where(moved, lattice.node_count + np.cumsum(moved) - 1, kinds[:, 0])

    def longer(column: np.ndarray) -> np.ndarray:
        return np.append(column, np.full(len(joined), "" if column.dtype == object else 0, column.dtype))

    marks = lattice.marks
    return lattice.replace(
        times=np.append(lattice.times, lattice.times[joined]),
        source=np.append(lattice.source, number[moved]),
        target=np.append(number[kind], joined),
        **{
            part: longer(getattr(lattice, part))
            for part in ("word", "variant", "acoustic", "lm", "pronunciation")
        },
        marks=marks and marks._replace(offsets=np.pad(marks.offsets, (0, len(joined)), "edge")),
        node_fields={name: longer(column) for name, column in lattice.node_fields.items()},
        link_fields={name: longer(column) for name, column in lattice.link_fields.items()},
        start=0,
        end=lattice.node_count - 1,
    )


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
            columns.append(numbers(f" {name}=", values, 6 if values.dtype.kind == "f" else 0))
        else:
            texts, places = distinct(values)
            columns.append(choices(f" {name}=", [text and quote(text) for text in texts], places))
    return columns


def distinct(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A column's different values as text, and each row's place among them."""
    rows = values.tolist()
    places = {value: place for place, value in enumerate(dict.fromkeys(rows))}
    return list(map(str, places)), np.fromiter(map(places.__getitem__, rows), np.int32, len(rows))
