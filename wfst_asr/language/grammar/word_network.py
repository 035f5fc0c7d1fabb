"""HTK's word networks: SLF files whose links may form cycles."""

from graphlib import CycleError, TopologicalSorter

import numpy as np

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.slf_fields import Block, FieldTable, read_blocks
from wfst_asr.fst.acceptors import Body, replace
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import EPSILON
from wfst_asr.language.grammar.network import (
    MAX_ARCS,
    TAG,
    Annotation,
    GrammarNetwork,
    LabelTable,
    without_reserved_word,
)

_CALL = "sub-lattice"


def slf_network(text: str, path: StrPath | None = None) -> GrammarNetwork:
    """The network of the file's main lattice, with its sub-lattices filled in.

    Words may be on nodes or links; `l=` gives the scores, and a node's `s=` a tag.
    """
    labels, blocks = LabelTable(), dict[str | None, Block]()
    for block in read_blocks(text.encode(), path):
        name = block.header.get("SUBLAT")
        if name in blocks:
            raise InputError(f"the file defines {name or 'a main lattice'} twice", path)
        blocks[name] = block
    if None not in blocks:
        raise InputError("the file has only sub-lattices, and no main lattice", path)
    callees = {name: list(filter(None, block.nodes.strings("L")[0])) for name, block in blocks.items()}
    built: dict[str | None, ArrayFst] = {}
    room = 4 * MAX_ARCS
    try:
        for name in TopologicalSorter[str | None](callees).static_order():
            if name not in blocks:
                raise InputError(f"the sub-lattice {name} is not defined", path)
            bodies = {labels[Annotation(_CALL, callee)]: Body(built[callee]) for callee in callees[name]}
            built[name] = replace(_acceptor(blocks[name], labels), bodies, max_arcs=MAX_ARCS)
            room -= built[name].arc_count
            if room < 0:
                raise InputError(f"the sub-lattices expand to more than {4 * MAX_ARCS:,} arcs", path)
    except CycleError as error:
        raise InputError(f"the sub-lattice {error.args[1][0]} contains itself", path) from None
    return GrammarNetwork(without_reserved_word(built[None]), list(labels))


def _acceptor(block: Block, labels: LabelTable) -> ArrayFst:
    """A state for each node. A link takes its own word or else its end node's, so scores stay with words."""
    start, end = block.ends()
    node_word, link_word = (_column(table, "W", labels) for table in (block.nodes, block.links))
    scores = block.links.numbers("l", np.nan)
    costs = -np.nan_to_num(block.log_scores(scores), nan=0.0)
    exit_of, state_count = np.arange(block.nodes.size), block.nodes.size
    parts = []
    for field, kind in (("L", _CALL), ("s", TAG)):
        label = _column(block.nodes, field, labels, kind)
        nodes = np.flatnonzero(label)
        added = state_count + np.arange(len(nodes))
        parts.append((exit_of[nodes], added, label[nodes], np.zeros(len(nodes))))
        exit_of[nodes], state_count = added, state_count + len(nodes)
    words = np.where(link_word != EPSILON, link_word, node_word[block.target])
    parts.append((exit_of[block.source], block.target, words, costs))
    parts.append((np.array([state_count]), np.array([start]), node_word[[start]], np.zeros(1)))
    source, target, label, weight = map(np.concatenate, zip(*parts, strict=True))
    final = np.full(state_count + 1, np.inf)
    final[exit_of[end]] = 0
    return ArrayFst.from_arcs(state_count, final, source, target, label, weight=weight)


def _column(table: FieldTable, field: str, labels: LabelTable, kind: str | None = None) -> np.ndarray:
    """Each row's label for a field: a word, an annotation of some kind, or epsilon if there is none."""
    texts, places = table.strings(field)
    found = [
        EPSILON if text in ("!NULL", "") else labels[Annotation(kind, text) if kind else text]
        for text in texts
    ]
    return np.array([*found, EPSILON], np.int32)[places]
