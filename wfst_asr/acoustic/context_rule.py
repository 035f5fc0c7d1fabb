"""The one rule for a phone's context: which phones are its neighbours, and where it stands in its word.

`contexts` applies it to whole strings of phones, as alignments and lattices need. The graph compiler
applies the same two decisions, `is_skipped` and `neighbour`, one phone at a time.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import FINAL, INITIAL, Context
from wfst_asr.base.kernels.jit import inline, kernel


class ContextRule(NamedTuple):
    """A `Context`'s kind and silence models, in the form that kernels read."""

    counts_as: np.ndarray
    """(P + 1,) the context that each phone is to its neighbours. Context P is no phone."""
    skipped: int
    """The short pause if contexts reach across it, or else -1."""
    crosses_words: bool

    @classmethod
    def of(cls, context: Context) -> ContextRule:
        none, silence = len(context.phones), context.silence
        counts_as, crosses = np.arange(none + 1), context.kind == "cross-word"
        if context.kind == "word-internal":
            counts_as[np.isin([*context.phones, ""], [silence.phone or "", silence.short_pause or ""])] = none
        skipped = context.phones.index(silence.short_pause) if crosses and silence.short_pause else -1
        return cls(counts_as, skipped, crosses)


@inline
def is_skipped(rule: ContextRule, phone: int, opens_word: bool, follows_skipped: bool) -> bool:
    """Whether contexts reach across this phone, as they do across the short pause that ends a word."""
    return phone == rule.skipped and not opens_word and not follows_skipped


@inline
def neighbour(rule: ContextRule, phone: int, across_words: bool) -> int:
    """The context that a phone is to the one beside it, which may be in another word."""
    return rule.counts_as[-1 if across_words and not rule.crosses_words else phone]


@kernel
def contexts(
    rule: ContextRule, phones: np.ndarray, opens_word: np.ndarray, opens_utterance: np.ndarray
) -> np.ndarray:
    """(4, phones) each phone's position, left context, identity and right context.

    They are indices into `Context.full_table`. A skipped phone has no context and no position.
    """
    found = np.full((4, len(phones)), rule.counts_as[-1])
    before, skipped = -1, False
    for place, phone in enumerate(phones):
        found[0, place], found[2, place] = 0, phone
        skipped = is_skipped(rule, phone, opens_word[place], skipped)
        if skipped:
            continue
        found[0, place] = INITIAL * opens_word[place] + FINAL
        if not opens_utterance[place]:
            found[1, place] = neighbour(rule, phones[before], opens_word[place])
            found[3, before] = neighbour(rule, phone, opens_word[place])
            found[0, before] -= FINAL * (not opens_word[place])
        before = place
    return found
