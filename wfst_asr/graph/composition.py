"""Composing C with an acceptor of phones, where C is given as a rule and is never built.

This is on-demand composition, as Kaldi does it for its context transducer. A state of the result is a pair of
a state of the acceptor and a context, which is a state of C. Pairs are numbered as they are reached, and
expanded in that order, so the arcs come out sorted by their source.

`context.py` has the rule for phones in context, and `ctc.py` the rule for the units of a CTC network.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.hashing import KeyTable, number_key
from wfst_asr.base.kernels.jit import grown, hot, inline, signed
from wfst_asr.fst import ArrayFst

MAX_ARCS = 400_000_000

ENDED = -1
"""With context 0, this stands for the acceptor's state in the result's one final state."""

_START = 1 << 31
"""Added to the context in the start state's key, so that no arc leads back to that state."""

_SPARE = 1000
"""Room for so many more states and arcs lets a transcript's small graph be built in one call."""


class Product(NamedTuple):
    """The result while it is being built. Its arrays have room to spare."""

    pairs: KeyTable
    """A pair's key is its state times 2^32, plus its context."""
    arc_count: np.ndarray
    """(1,)"""
    offsets: np.ndarray
    labels: np.ndarray
    """(arcs, 3) each arc's input label, output label and target."""
    weights: np.ndarray


@inline
def add_arc(product: Product, label: int, output: int, weight: float, state: int, context: int) -> None:
    """Add an arc from the pair that is being expanded to the pair (state, context)."""
    arc, target = product.arc_count[0], number_key(product.pairs, signed(state) << 32 | context)[0]
    product.labels[arc, 0], product.labels[arc, 1], product.labels[arc, 2] = label, output, target
    product.weights[arc], product.arc_count[0] = weight, arc + 1


def composer(add_arcs: Callable[..., None]) -> Callable[[ArrayFst, Any, int], ArrayFst]:
    """A function of (phones, rule, first context) that composes C with `phones`.

    The kernel `add_arcs(product, phones, rule, state, context)` calls `add_arc` for each arc out of a pair.
    It may add two arcs for each of the state's own, and one more.
    """

    @hot
    def expand(product: Product, phones: ArrayFst, rule: Any, pair: int, margin: int) -> int:
        """Expand the pairs from `pair` on, while there is room. Returns the first that is not done."""
        while pair < product.pairs.size[0]:
            free_pairs = len(product.pairs.keys) - product.pairs.size[0]
            if min(free_pairs, len(product.weights) - product.arc_count[0]) < margin:
                break
            key = product.pairs.keys[pair]
            if key >> 32 != ENDED:
                add_arcs(product, phones, rule, key >> 32, key & _START - 1)
            pair += 1
            product.offsets[pair] = product.arc_count[0]
        return pair

    def compose(phones: ArrayFst, rule: Any, context: int) -> ArrayFst:
        margin = 2 * int(np.diff(phones.offsets).max()) + 1
        first_keys = np.array([int(phones.start) << 32 | _START | context, ENDED << 32])
        pairs = KeyTable.of(first_keys, 2 * phones.state_count + margin + _SPARE)
        offsets, labels, weights = np.zeros(1, np.int32), np.empty((0, 3), np.int32), np.empty(0, np.float32)
        done, arc_count = 0, np.zeros(1, np.int64)
        while done < pairs.size[0] and arc_count[0] <= MAX_ARCS:
            room = max(arc_count[0], 3 * phones.arc_count + _SPARE) + margin
            if pairs.size[0] + margin > len(pairs.keys):
                pairs = KeyTable.of(pairs.used(), 2 * len(pairs.keys))
            offsets, labels, weights = (
                grown(offsets, len(pairs.keys) + 1),
                grown(labels, room),
                grown(weights, room),
            )
            done = expand(Product(pairs, arc_count, offsets, labels, weights), phones, rule, done, margin)
        if arc_count[0] > MAX_ARCS:
            raise WfstAsrError(
                f"the graph has more than {MAX_ARCS:,} arcs; prune the LM or shrink the grammar"
            )
        final = np.full(done, np.inf, np.float32)
        final[1] = 0
        ilabel, olabel, target = (column.copy() for column in labels[: arc_count[0]].T)
        olabel = ilabel if phones.olabel is phones.ilabel else olabel
        return ArrayFst(
            0, final, offsets[: done + 1].copy(), ilabel, olabel, weights[: len(target)].copy(), target
        )

    return compose
