"""Lattices as FSTs, and FSTs as lattices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst.arrays import ArrayFst, symbol_table
from wfst_asr.language.acceptor import RESERVED, WordAcceptor
from wfst_asr.lattice import paths
from wfst_asr.lattice.structure import TOTALS_ONLY, AnyLattice, BaseLattice
from wfst_asr.lattice.vocabulary import NULL


class Copies(NamedTuple):
    """The arguments of `Lattice.expand`."""

    nodes: np.ndarray
    links: np.ndarray
    source: np.ndarray
    target: np.ndarray


def link_fst(
    lattice: BaseLattice, ilabel: np.ndarray, olabel: np.ndarray, costs: np.ndarray | None
) -> ArrayFst:
    """The transducer whose states are the lattice's nodes, and whose arcs are its links."""
    final = np.full(lattice.node_count, np.inf, np.float32)
    final[-1] = 0
    weight = np.zeros(lattice.link_count, np.float32) if costs is None else costs.astype(np.float32)
    return ArrayFst(0, final, lattice.offsets, ilabel, olabel, weight, lattice.target)


def word_fst(lattice: BaseLattice, costs: np.ndarray) -> pynini.Fst:
    """The epsilon-free acceptor of the spoken words, given a cost for each link."""
    return link_fst(lattice, lattice.label, lattice.label, costs).to_pynini().rmepsilon()


def bounded_determinize(
    acceptor: pynini.Fst, states: int, *, delta: float = 1e-5, beam: float | None = None
) -> pynini.Fst:
    """Determinize best first, and stop at a number of states; a result with that many is incomplete."""
    # OpenFst prunes as it goes only if it already knows that it has an acceptor, and otherwise afterwards.
    acceptor.properties(pynini.ACCEPTOR, True)
    return pynini.determinize(acceptor, delta=delta, weight=beam, nstate=states)


def unfold(lattice: BaseLattice, fst: ArrayFst) -> tuple[Copies, np.ndarray]:
    """Read an FST that starts in state 0, and whose input labels are link numbers + 1, as copies of links.

    Also gives each arc's weight. Final states become one end, and their weights move to the last arcs.
    """
    links = fst.ilabel - 1
    nodes = np.zeros(fst.state_count + 1, np.int32)
    nodes[fst.target], nodes[-1] = lattice.target[links], lattice.node_count - 1
    final = fst.final[fst.target]
    last = np.isfinite(final)
    costs = fst.weight.astype(np.float64) + np.where(last, final, 0)
    return Copies(nodes, links, fst.sources(), np.where(last, fst.state_count, fst.target)), costs


def link_labels(lattice: BaseLattice) -> np.ndarray:
    """The labels by which `unfold` knows the links."""
    return np.arange(1, lattice.link_count + 1, dtype=np.int32)


def to_pynini(
    lattice: BaseLattice, *, links: bool = False, silent: bool = False, arc_type: str = "standard"
) -> pynini.Fst:
    """An acceptor with a state for each node and an arc for each link, and with symbol tables.

    Weights are negated total scores. Silent words become epsilon, unless `silent`. With `links` it is a
    transducer from link numbers + 1 to words, so that `Lattice.from_pynini(fst, original=lattice)` can
    give back times and separate scores.
    """
    labels = lattice.word if silent else lattice.label
    symbols = symbol_table([RESERVED[0], *lattice.words[1:]])
    fst = link_fst(lattice, link_labels(lattice) if links else labels, labels, -lattice.scores)
    return fst.to_pynini(arc_type).set_input_symbols(None if links else symbols).set_output_symbols(symbols)


def restore_links(lattice: AnyLattice, fst: pynini.Fst, words: Sequence[str] | None) -> AnyLattice:
    """The lattice of an FST whose input side has paths of `lattice`, as `to_pynini` numbers their links."""
    paths.require_acyclic(lattice)
    arrays = ArrayFst.from_pynini(pynini.rmepsilon(fst).topsort())
    names, word = _output_words(fst, arrays, words)
    if fst.input_symbols() is not None or not _follows_links(lattice, arrays):
        raise WfstAsrError(
            "the FST's input labels are not paths of the original lattice; "
            "start from to_pynini(links=True), and insert no words"
        )
    copies, costs = unfold(lattice, arrays)
    stays_silent = (word == 0) & (lattice.label[copies.links] == 0)
    word = np.where(stays_silent, lattice.word[copies.links], len(lattice.words) + word)
    result = lattice.expand(*copies, words=[*lattice.words, *names], word=word, link_fields={"": costs})
    change = -result.link_fields[""] - result.scores.astype(np.float32)  # The FST's weights are float32.
    if change.any() and not lattice.scales.lm:
        raise WfstAsrError(
            "the FST's weights have changed, which LM scores can't express at an LM scale of 0"
        )
    fields = {name: result.link_fields[name] for name in lattice.link_fields}
    return result.replace(lm=result.lm + change / (lattice.scales.lm or 1), link_fields=fields)


def _follows_links(lattice: BaseLattice, fst: ArrayFst) -> bool:
    """Whether the input labels along every path of an FST number the links of a path of the lattice."""
    links = fst.ilabel - 1
    if not (len(links) and links.min() >= 0 and links.max() < lattice.link_count):
        return False
    nodes = np.zeros(fst.state_count, np.int32)
    nodes[fst.target] = lattice.target[links]
    joined = (nodes[fst.sources()] == lattice.source[links]) & (nodes[fst.target] == lattice.target[links])
    return bool(joined.all() and (nodes[np.isfinite(fst.final)] == lattice.node_count - 1).all())


def _output_words(
    fst: pynini.Fst, arrays: ArrayFst, words: Sequence[str] | None
) -> tuple[list[str], np.ndarray]:
    """`!NULL` and the words of an FST's output labels, and each arc's number among them."""
    if arrays.start < 0 or not np.isfinite(arrays.final).any():
        raise WfstAsrError("the FST accepts nothing")
    if words is None and fst.output_symbols() is None:
        raise WfstAsrError("the FST has no output symbols; give its words")
    names = dict(fst.output_symbols() if words is None else enumerate(words)) | {0: NULL}
    labels, word = np.unique(np.append(0, arrays.olabel), return_inverse=True)
    if missing := [label for label in labels.tolist() if label not in names]:
        raise WfstAsrError(f"the FST's label {missing[0]} has no word")
    return [names[label] for label in labels.tolist()], word[1:]


def parts_from_pynini(fst: pynini.Fst, words: Sequence[str] | None) -> dict[str, Any]:
    """The constructor's arguments for an FST's output labels, with its negated weights as LM scores."""
    arrays = ArrayFst.from_pynini(fst)
    names, word = _output_words(fst, arrays, words)
    finals = np.flatnonzero(np.isfinite(arrays.final))
    source = np.concatenate([arrays.sources(), finals])
    plain_end = len(finals) == 1 and arrays.final[finals[0]] == 0 and finals[0] != arrays.start
    plain_end = plain_end and np.count_nonzero(source == finals[0]) == 1
    return {
        "words": names,
        "times": np.zeros(arrays.state_count + 1),
        "source": source,
        "target": np.concatenate([arrays.target, np.full(len(finals), arrays.state_count)]),
        "word": np.append(word, np.zeros_like(finals)),
        "lm": -np.concatenate([arrays.weight, arrays.final[finals]]),
        "header": TOTALS_ONLY,
        "start": arrays.start,
        "end": finals[0] if plain_end else arrays.state_count,
    }


def to_acceptor(lattice: BaseLattice) -> WordAcceptor:
    """G for decoding within the lattice: its spoken words, weighted by their unscaled LM scores alone.

    It is epsilon-free, and deterministic unless the lattice has cycles or would grow much by that.
    """
    labels = np.where(lattice.label > 0, lattice.label + len(RESERVED) - 1, 0).astype(np.int32)
    costs = -lattice.lm
    if lattice.cyclic:  # Removing epsilons would never leave a silent cycle that gains score.
        costs = np.where(labels == 0, np.maximum(costs, 0), costs)
    fst = link_fst(lattice, labels, labels, costs).to_pynini().rmepsilon()
    if not lattice.cyclic:
        limit = 2 * fst.num_states() + 100
        deterministic = bounded_determinize(fst, limit)
        fst = deterministic if deterministic.num_states() < limit else fst
    arrays = ArrayFst.from_pynini(fst.arcsort("ilabel"))
    return WordAcceptor(arrays._replace(olabel=arrays.ilabel), (*RESERVED, *lattice.words[1:]))
