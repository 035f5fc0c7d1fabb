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
from wfst_asr.base.kernels.jit import inline, signed
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.composition import ENDED, Product, add_arc, composer
from wfst_asr.graph.lexicon import END, FIRST_WORD_END

# A state of C is twice one of these or twice (_UNIT + the last unit), plus 1 at the start of a word.
_FREE = 0  # Any unit may follow at once.
_OWING = 1  # A word has ended, and the delimiter has yet to come.
_UNIT = 2


def apply_ctc(phones: ArrayFst, context: Context, first_phone: int) -> ArrayFst:
    """Like `apply_context`, for a CTC model."""
    pause = context.phones.index(context.silence.phone or "")
    return _compose(phones, (first_phone, pause, context.kind == "ctc-delimited"), 2 * _FREE + 1)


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


@inline
def _add_arcs(
    product: Product, phones: ArrayFst, rule: tuple[int, int, bool], state: int, context: int
) -> None:
    """A phone's arc gives an arc for each of its two HMMs that may stand here. Other arcs pass through."""
    first_phone, pause, delimited = rule
    arcs_before = product.arc_count[0]
    for arc in range(phones.offsets[state], phones.offsets[state + 1]):
        phone = phones.ilabel[arc] - first_phone
        for second in range(2 if phone >= 0 else 1):
            label, following = signed(phones.ilabel[arc]), context
            if phone >= 0:
                label = first_phone + 2 * (2 * phone + second)
                following = _read(context, phone, second, pause, delimited)
            elif label >= FIRST_WORD_END:
                following = 2 * _OWING + 1 if delimited and context >> 1 != _FREE else context | 1
            if following >= 0:
                add_arc(product, label, phones.olabel[arc], phones.weight[arc], phones.target[arc], following)
    # A dead end gets an arc that can't be taken, since a search takes a node without arcs for the end.
    is_final = phones.final[state] < np.inf
    if is_final or product.arc_count[0] == arcs_before:
        add_arc(product, END if is_final else 0, 0, phones.final[state], ENDED, 0)


_compose = composer(_add_arcs)
