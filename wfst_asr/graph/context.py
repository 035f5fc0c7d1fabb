"""C: phones become the HMMs that their contexts call for.

C is applied without being built: its states are made only as an acceptor of phones reaches them.
A phone's HMM comes out when the next phone is read, so a word's end label comes before its last HMM,
and that HMM's label says that it closes the word. Words that back off to one LM state then share
the fan-out of their last phone.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.context_rule import ContextRule, is_skipped, neighbour
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import grown, inline, kernel
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.lexicon import END, FIRST_WORD_END

MAX_ARCS = 400_000_000

# A state of C is a row number times _FLAGS, plus these bits.
_CLOSED = 1  # The waiting phone has been followed by its word's end label.
_PAUSED = 2  # It has been followed by the short pause, which waits too.
_OWING = 4  # The short pause comes out next.
_OWING_LAST = 8  # And it closes its word.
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
    """(row,) at the end of a word, the right context makes no difference."""
    idle: int
    rule: ContextRule
    short_pause_hmm: int

    @classmethod
    def of(cls, context: Context) -> "ContextTable":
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
    arcs, weights, states, final, missing = _expand(phones, table, first_phone)
    if missing[0] >= 0:
        initial, left = np.argwhere(table.row_of == missing[0])[0][:2]
        left = left if table.row_of.shape[1] > 1 else len(names)
        parts = [(*names, "")[index] for index in (left, table.phone_of[missing[0]], missing[1])]
        name = f"{parts[0]}-{parts[1]}+{parts[2]}".strip("-+") + (
            " at the start of a word" if initial else ""
        )
        raise WfstAsrError(
            f"the model has no HMM for {name}; import it with its trees, to cover all contexts"
        )
    return expanded_fst(phones, arcs, weights, states, final)


def expanded_fst(
    phones: ArrayFst, arcs: np.ndarray, weights: np.ndarray, states: int, final: int
) -> ArrayFst:
    """The machine of these (source, input, output, target) rows, which are sorted by their source."""
    if len(arcs) > MAX_ARCS:
        raise WfstAsrError(f"the graph has more than {MAX_ARCS:,} arcs; prune the LM or shrink the grammar")
    finals = np.full(states, np.inf, np.float32)
    finals[final] = 0
    offsets = np.searchsorted(arcs[:, 0], np.arange(states + 1, dtype=np.int32)).astype(np.int32)
    ilabel, target = arcs[:, 1].copy(), arcs[:, 3].copy()
    olabel = ilabel if phones.olabel is phones.ilabel else arcs[:, 2].copy()
    return ArrayFst(0, finals, offsets, ilabel, olabel, weights.copy(), target)


@inline
def _release(table: ContextTable, context: int, right: int) -> tuple[int, int, int]:
    """Let the waiting phone go, given the next: its HMM's label, the left context and the flags after it.

    The label is relative to that of HMM 0: -1 if no phone waits, and below that if there is no HMM.
    """
    row, closed = context // _FLAGS, context & _CLOSED
    if row >= table.idle:
        return -1, row - table.idle, 0
    # An axis of size 1 serves every context.
    left = min(neighbour(table.rule, table.phone_of[row], closed != 0), table.row_of.shape[1] - 1)
    hmm = table.hmm_of[row, closed, min(neighbour(table.rule, right, closed != 0), table.hmm_of.shape[2] - 1)]
    if context & _PAUSED:
        return 2 * hmm, left, _OWING + _OWING_LAST * closed
    return 2 * hmm + (closed if hmm >= 0 else 0), left, 0


@inline
def _read(table: ContextTable, context: int, label: int, first_phone: int) -> tuple[int, int]:
    """One arc of C: the label that comes out (-1 for a missing HMM) and the next state."""
    row, phone = context // _FLAGS, label - first_phone
    if label < FIRST_WORD_END:
        return label, context
    if phone < 0:
        return label, context | _CLOSED
    initial = row >= table.idle or context & _CLOSED != 0
    if is_skipped(table.rule, phone, initial, context & _PAUSED != 0):
        return 0, context | _PAUSED
    hmm, left, flags = _release(table, context, phone)
    return _label(hmm, first_phone), table.row_of[int(initial), left, phone] * _FLAGS + flags


@inline
def _label(hmm: int, first_phone: int) -> int:
    return first_phone + hmm if hmm >= 0 else 0 if hmm == -1 else -1


@inline
def number_pair(
    buckets: np.ndarray, pairs: np.ndarray, count: int, state: int, context: int
) -> tuple[int, int]:
    """The number of a (state, context) pair, which is added if new, and the new count of pairs."""
    bucket = (4 * state + context * 40503) % len(buckets)
    found = buckets[bucket]
    while found >= 0 and (pairs[found, 0] != state or pairs[found, 1] != context):
        found = pairs[found, 2]
    if found >= 0:
        return np.int64(found), count
    pairs[count, 0], pairs[count, 1], pairs[count, 2] = state, context, buckets[bucket]
    buckets[bucket] = count
    return count, count + 1


@kernel
def _expand(
    fst: ArrayFst, table: ContextTable, first_phone: int
) -> tuple[np.ndarray, np.ndarray, int, int, tuple[int, int]]:
    """Gives (source, input, output, target) rows, weights, state count, final state and a missing HMM."""
    no_phone, ending, ended = len(table.rule.counts_as) - 1, len(fst.final), len(fst.final) + 1
    buckets = np.full(4 * len(fst.final) + 251, -1, np.int32)
    pairs = np.empty((2 * len(fst.final) + 2, 3), np.int32)
    arcs = np.empty((3 * len(fst.target), 4), np.int32)
    weights = np.empty(len(arcs), np.float32)
    at_rest = (table.idle + table.row_of.shape[1] - 1) * _FLAGS
    pairs[0, 0], pairs[0, 1] = fst.start, at_rest  # In no bucket, so that no arc leads back to the start.
    final, count = number_pair(buckets, pairs, np.int64(1), ended, at_rest)
    source = used = 0
    while source < count and used <= MAX_ARCS:
        state, context = np.int64(pairs[source, 0]), np.int64(pairs[source, 1])
        row = context // _FLAGS
        eager = context & _CLOSED != 0 and row < table.idle and table.settled[row]
        forced = context & _OWING != 0 or eager or state >= ending
        first, last = (0, 0) if forced else (fst.offsets[state], fst.offsets[state + 1])
        # The turn after the last arc is for the final weight, or for the one move that is forced.
        turns = last - first + int(state != ended and (forced or fst.final[state] < np.inf))
        if count + turns > len(pairs) or used + turns > len(arcs):
            pairs, arcs, weights = (
                grown(pairs, count + turns),
                grown(arcs, used + turns),
                grown(weights, used + turns),
            )
        for arc in range(first, first + turns):
            output, weight, right, target = 0, np.float32(0), no_phone, state
            if arc < last:
                label, following = _read(table, context, fst.ilabel[arc], first_phone)
                output, weight, target = fst.olabel[arc], fst.weight[arc], fst.target[arc]
                right = fst.ilabel[arc] - first_phone
            elif context & _OWING:
                label = first_phone + 2 * table.short_pause_hmm + int(context & _OWING_LAST != 0)
                following = context & ~(_OWING | _OWING_LAST)
            elif state == ending:
                label, following, target = END, at_rest, ended
            else:
                hmm, left, flags = _release(table, context, no_phone)
                label, following = _label(hmm, first_phone), (table.idle + left) * _FLAGS + flags
                if not eager:
                    weight, target, following = fst.final[state], ending, at_rest + flags
            if label < 0:
                return arcs[:0], weights[:0], 0, 0, (row, np.int64(right))
            number, count = number_pair(buckets, pairs, count, target, following)
            arcs[used, 0], arcs[used, 1], arcs[used, 2], arcs[used, 3] = source, label, output, number
            weights[used] = weight
            used += 1
        source += 1
    return arcs[:used], weights[:used], count, final, (-1, -1)
