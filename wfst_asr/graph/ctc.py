"""C for a CTC network: where blanks may stand between units, and where they must.

Two equal units need a blank between them, and in some alphabets two words need a delimiter. So the only
context is the unit before, and a state of C is that unit with a flag for the start of a word. As with
triphones, C is applied without being built, so thousands of units need no table of their pairs. Each string
of frames has one path for each way to read it as words, so sums over paths are right.

No phone waits for its successor, so a word's end label comes after its last HMM, and itself closes the word.
`acoustic/ctc/topology.py` describes the two HMMs of each phone.
"""

import numpy as np

from wfst_asr.acoustic.context import Context
from wfst_asr.base.kernels.jit import grown, inline, kernel
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.context import MAX_ARCS, expanded_fst, number_pair
from wfst_asr.graph.lexicon import END, FIRST_WORD_END

# A state of C is twice one of these or twice (_UNIT + the last unit), plus 1 at the start of a word.
_FREE = 0  # Any unit may follow at once.
_OWING = 1  # A word has ended, and the delimiter has yet to come.
_UNIT = 2


def apply_ctc(phones: ArrayFst, context: Context, first_phone: int) -> ArrayFst:
    """Like `apply_context`, for a CTC model."""
    pause = context.phones.index(context.silence.phone or "")
    return expanded_fst(phones, *_expand(phones, first_phone, pause, context.kind == "ctc-delimited"))


@inline
def _read(context: int, phone: int, second: int, pause: int, delimited: bool) -> int:
    """The state after a phone's first or `second` HMM, or -1 if that HMM may not stand here."""
    last, opens_word = context >> 1, context & 1
    if phone == pause:
        if second and not delimited:
            return -1
        return 2 * (_OWING if delimited and not second and last != _FREE else _FREE) + opens_word
    is_garbage = phone > pause
    if last == _OWING or (opens_word or is_garbage if second else last == _UNIT + phone and not is_garbage):
        return -1
    return 2 * (_UNIT + phone)


@kernel
def _expand(
    fst: ArrayFst, first_phone: int, pause: int, delimited: bool
) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Gives (source, input, output, target) rows, their weights, the number of states and the final state."""
    buckets = np.full(4 * len(fst.final) + 251, -1, np.int32)
    pairs = np.empty((2 * len(fst.final) + 2, 3), np.int32)
    arcs = np.empty((3 * len(fst.target), 4), np.int32)
    weights = np.empty(len(arcs), np.float32)
    pairs[0, 0], pairs[0, 1] = (
        fst.start,
        2 * _FREE + 1,
    )  # In no bucket, so that no arc leads back to the start.
    final, count = number_pair(buckets, pairs, np.int64(1), len(fst.final), np.int64(0))
    source = used = 0
    while source < count and used <= MAX_ARCS:
        if source == final:
            source += 1
            continue
        state, context, first_used = np.int64(pairs[source, 0]), np.int64(pairs[source, 1]), used
        room = 2 * (fst.offsets[state + 1] - fst.offsets[state]) + 1
        if count + room > len(pairs) or used + room > len(arcs):
            pairs, arcs, weights = (
                grown(pairs, count + room),
                grown(arcs, used + room),
                grown(weights, used + room),
            )
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            phone = fst.ilabel[arc] - first_phone
            for second in range(2 if phone >= 0 else 1):
                label, following = np.int64(fst.ilabel[arc]), context
                if phone >= 0:
                    label = first_phone + 2 * (2 * phone + second)
                    following = _read(context, phone, second, pause, delimited)
                elif label >= FIRST_WORD_END:
                    following = 2 * _OWING + 1 if delimited and context >> 1 != _FREE else context | 1
                if following >= 0:
                    target, count = number_pair(buckets, pairs, count, np.int64(fst.target[arc]), following)
                    arcs[used, 0], arcs[used, 1], arcs[used, 2], arcs[used, 3] = (
                        source,
                        label,
                        fst.olabel[arc],
                        target,
                    )
                    weights[used] = fst.weight[arc]
                    used += 1
        # A dead end gets an arc that can't be taken, since a search takes a node without arcs for the end.
        if fst.final[state] < np.inf or used == first_used:
            label = END if fst.final[state] < np.inf else 0
            arcs[used, 0], arcs[used, 1], arcs[used, 2], arcs[used, 3] = source, label, 0, final
            weights[used] = fst.final[state]
            used += 1
        source += 1
    return arcs[:used], weights[:used], count, final
