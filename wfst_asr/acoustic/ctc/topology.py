"""CTC's rules as a set of HMMs, whose transitions all weigh 1.

A blank belongs to the unit after it, or between words to the pause, so a word ends with its last unit. Phone
p has two HMMs, 2 p and 2 p + 1, and `graph/ctc.py` says where each may stand:

- A unit has the unit alone, and the unit after a blank.
- The pause has blanks alone, and blanks with at least one word delimiter among them.
- The garbage phone spells any word. Its two states stand for the likeliest unit that opens a word and for
  the likeliest that continues one, and the model adds a column of scores for each.
"""

import numpy as np

from wfst_asr.acoustic.alphabet import Alphabet
from wfst_asr.acoustic.context import Context, Silence
from wfst_asr.acoustic.hmm_set import HmmSet

PAUSE, GARBAGE = "<blank>", "<unk>"

_ALONE, _AFTER_BLANK, _DELIMITED, _ANY_WORD = range(4)
_MOVES = (
    {0: [1], 1: [1, 2]},
    {0: [1], 1: [1, 2], 2: [2, 3]},
    {0: [1, 2], 1: [1, 2], 2: [2, 3, 4], 3: [3, 2, 4]},  # Blank, delimiter, blank.
    {0: [1], 1: [2, 3, 4], 2: [2, 3], 3: [3, 2, 4]},  # Opening unit, blank, continuing unit.
)
"""For each transition matrix, the states that may follow each state. The first and last emit nothing."""


def ctc_hmms(alphabet: Alphabet, frame_ticks: int) -> HmmSet:
    """The HMMs over a network's outputs, followed by the garbage phone's two states."""
    blank, delimiter, count = alphabet.blank, alphabet.delimiter, len(alphabet.units)
    units = np.flatnonzero(alphabet.roles.opens | alphabet.roles.continues).tolist()
    hmms: list[tuple[str, int, list[int]]] = []
    for unit in units:
        name = alphabet.units[unit]
        hmms += [(name, _ALONE, [unit]), (f"{PAUSE}{name}", _AFTER_BLANK, [blank, unit])]
    delimited = (_ALONE, [blank]) if delimiter is None else (_DELIMITED, [blank, delimiter, blank])
    hmms += [(PAUSE, _ALONE, [blank]), (f"{PAUSE}|", *delimited)]
    hmms += [(name, _ANY_WORD, [count, blank, count + 1]) for name in (GARBAGE, f"{PAUSE}{GARBAGE}")]
    phones = (*(alphabet.units[unit] for unit in units), PAUSE, GARBAGE)
    # The table has a phone's first HMM at the start of a word, and its second elsewhere.
    table = 2 * np.arange(len(phones)) + np.array([1, 0, 1, 0])[:, None]
    kind = "ctc" if delimiter is None else "ctc-delimited"
    context = Context(kind, phones, table[:, None, :, None], Silence(PAUSE, garbage=GARBAGE))  # type: ignore[arg-type]
    names, matrices, states = zip(*hmms, strict=True)
    padded = np.array([own + [-1] * (3 - len(own)) for own in states])
    return HmmSet(
        context, tuple(map(_matrix, _MOVES)), padded, np.array(matrices), names, count + 2, frame_ticks
    )


def _matrix(moves: dict[int, list[int]]) -> np.ndarray:
    matrix = np.zeros((len(moves) + 1, len(moves) + 1))
    for state, following in moves.items():
        matrix[state, following] = 1
    return matrix
