"""C: phones become the HMMs that their contexts call for.

This is the context-dependency transducer of Mohri, Pereira and Riley, given as a rule for `composition.py`.
A phone's HMM depends on the next phone, so each phone waits in C's state until that one has been read.
A state of C is the waiting phone with its left context, as a row of `ContextTable`, and a few flags.

Because of the wait, a word's end label comes out before its last HMM, and that HMM's label says that it
closes the word. Words that back off to one LM state then share the fan-out of their last phone.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.context_rule import ContextRule, is_skipped, neighbour
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import inline
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.composition import ENDED, Product, add_arc, composer
from wfst_asr.graph.lexicon import END, FIRST_WORD_END

# A state of C is a row number times _FLAGS, plus these bits.
_CLOSED = 1  # The waiting phone has been followed by its word's end label.
_PAUSED = 2  # It has been followed by the short pause, which waits too.
_OWING = 4  # The short pause comes out next.
_OWING_LAST = 8  # The short pause that comes out next closes its word.
_FLAGS = 16


class ContextTable(NamedTuple):
    """A model's context table, with the left contexts that make no difference merged into rows.

    A row is a phone that waits for its right context. Row `idle + l` has no phone waiting, and
    remembers only the left context l.
    """

    row_of: np.ndarray
    """(word-initial or not, left context, phone)"""
    hmm_of: np.ndarray
    """(row, word-final or not, right context)"""
    phone_of: np.ndarray
    settled: np.ndarray
    """(row,) whether the phone need not wait at the end of a word, since all right contexts give one HMM."""
    idle: int
    rule: ContextRule
    short_pause_hmm: int

    @classmethod
    def of(cls, context: Context) -> ContextTable:
        count = len(context.phones)
        _, lefts, _, rights = context.table.shape
        table = np.broadcast_to(context.table, (4, lefts, count, rights)).reshape(2, 2, lefts, count, rights)
        slices = table.transpose(1, 2, 3, 0, 4).reshape(-1, 2 * rights)
        phones = np.arange(len(slices), dtype=np.int32) % count
        keys = np.column_stack([phones, slices])
        _, first, row_of = np.unique(keys.view(f"V{keys[0].nbytes}"), return_index=True, return_inverse=True)
        hmm_of = slices[first].reshape(-1, 2, rights)
        rule = ContextRule.of(context)
        return cls(
            row_of=row_of.reshape(2, lefts, count),
            hmm_of=hmm_of,
            phone_of=phones[first],
            settled=(hmm_of[:, 1] == hmm_of[:, 1, :1]).all(axis=1) | (not rule.crosses_words),
            idle=len(first),
            rule=rule,
            short_pause_hmm=int(context.table[0, -1, rule.skipped, -1]),
        )


def apply_context(
    phones: ArrayFst, table: ContextTable, first_phone: int, names: tuple[str, ...]
) -> ArrayFst:
    """C composed with a machine whose input labels are phones (from `first_phone`) and word ends.

    In the result, HMM h has the input label `first_phone + 2 h`, plus 1 if it closes a word. The
    output labels are the machine's own. Its one final state is reached through an END arc.
    """
    at_rest = (table.idle + table.row_of.shape[1] - 1) * _FLAGS
    hmms = _compose(phones, (table, first_phone, at_rest), at_rest)
    if hmms.ilabel.min() < 0:
        missing = divmod(-1 - hmms.ilabel[(hmms.ilabel < 0).argmax()], len(table.rule.counts_as))
        initial, left = np.argwhere(table.row_of == missing[0])[0][:2]
        left = left if table.row_of.shape[1] > 1 else len(names)
        parts = [(*names, "")[index] for index in (left, table.phone_of[missing[0]], missing[1])]
        name = f"{parts[0]}-{parts[1]}+{parts[2]}".strip("-+") + (
            " at the start of a word" if initial else ""
        )
        raise WfstAsrError(
            f"the model has no HMM for {name}; import it with its trees, to cover all contexts"
        )
    return hmms


@inline
def _release(table: ContextTable, context: int, right: int, first_phone: int) -> tuple[int, int, int]:
    """Let the waiting phone go, given the next one. Returns its label, and the new left context and flags.

    The label is epsilon if no phone waits. If the model has no HMM for the phone, the label is negative, and
    holds the row and the right context for the error message.
    """
    row, closed = context // _FLAGS, context & _CLOSED
    if row >= table.idle:
        return 0, row - table.idle, 0
    # An axis of size 1 serves every context.
    left = min(neighbour(table.rule, table.phone_of[row], closed != 0), table.row_of.shape[1] - 1)
    hmm = table.hmm_of[row, closed, min(neighbour(table.rule, right, closed != 0), table.hmm_of.shape[2] - 1)]
    if hmm < 0:
        return -1 - row * len(table.rule.counts_as) - right, left, 0
    if context & _PAUSED:
        return first_phone + 2 * hmm, left, _OWING + _OWING_LAST * closed
    return first_phone + 2 * hmm + closed, left, 0


@inline
def _read(table: ContextTable, context: int, label: int, first_phone: int) -> tuple[int, int]:
    """One arc of C: the label that comes out, and the next state."""
    row, phone = context // _FLAGS, label - first_phone
    if label < FIRST_WORD_END:
        return label, context
    if phone < 0:
        return label, context | _CLOSED
    initial = row >= table.idle or context & _CLOSED != 0
    if is_skipped(table.rule, phone, initial, context & _PAUSED != 0):
        return 0, context | _PAUSED
    released, left, flags = _release(table, context, phone, first_phone)
    return released, table.row_of[int(initial), left, phone] * _FLAGS + flags


@inline
def _add_arcs(
    product: Product, phones: ArrayFst, rule: tuple[ContextTable, int, int], state: int, context: int
) -> None:
    """Either C has something to put out before it reads on, or it follows the state's arcs."""
    table, first_phone, at_rest = rule
    row, no_phone = context // _FLAGS, len(table.rule.counts_as) - 1
    ending = len(phones.final)  # An extra state, between a final weight and the END label.
    if context & _OWING:
        label = first_phone + 2 * table.short_pause_hmm + int(context & _OWING_LAST != 0)
        add_arc(product, label, 0, 0.0, state, context & ~(_OWING | _OWING_LAST))
    elif state == ending:
        add_arc(product, END, 0, 0.0, ENDED, 0)
    elif context & _CLOSED and row < table.idle and table.settled[row]:
        label, left, flags = _release(table, context, no_phone, first_phone)
        add_arc(product, label, 0, 0.0, state, (table.idle + left) * _FLAGS + flags)
    else:
        for arc in range(phones.offsets[state], phones.offsets[state + 1]):
            label, following = _read(table, context, phones.ilabel[arc], first_phone)
            add_arc(product, label, phones.olabel[arc], phones.weight[arc], phones.target[arc], following)
        if phones.final[state] < np.inf:
            label, _, flags = _release(table, context, no_phone, first_phone)
            add_arc(product, label, 0, phones.final[state], ending, at_rest + flags)


_compose = composer(_add_arcs)
