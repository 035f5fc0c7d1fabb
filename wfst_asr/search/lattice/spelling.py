"""The ways to spell a lattice's words as HMMs, with the contexts at their edges left open."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import FINAL, Context
from wfst_asr.acoustic.context_rule import ContextRule, contexts
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.graph.lexicon import is_silence
from wfst_asr.language.acceptor import UNKNOWN
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

OPEN = -1
"""A context that the neighbouring word gives."""


class WordReading(NamedTuple):
    """One way to say a word."""

    variant: int
    phones: tuple[str, ...]
    pause: bool = False
    """A pause follows within the link."""
    short_pause: bool = False
    """The short pause follows, unless the next link is a pause."""


class Spellings(NamedTuple):
    """Readings as arrays. Reading i has the phones `offsets[i]:offsets[i + 1]`."""

    offsets: np.ndarray
    contexts: np.ndarray
    """(phones, 4) indices into `Context.full_table`, or OPEN."""
    opening: np.ndarray
    """(readings,) the right context that each gives the word before it."""
    closing: np.ndarray
    """(readings,) the left context that each gives the word after it."""
    tail: np.ndarray
    """(readings,) the last phone before any pause or short pause."""
    short_pause: np.ndarray
    """(readings,) whether the last phone is left out before a pause."""


class Speller:
    """Spells words for one context table and lexicon, and remembers them. Threads can share one."""

    def __init__(self, context: Context, lexicon: Lexicon) -> None:
        if context.is_ctc:
            raise WfstAsrError("model marks need HMMs of phones, and a CTC network has none")
        self.context, self.lexicon = context, lexicon
        self._numbers = {phone: number for number, phone in enumerate(context.phones)}
        self._rule = ContextRule.of(context)
        self.none = len(context.phones)
        self.pause = self._numbers.get(context.silence.phone or "", -1)
        self._spelled: dict[tuple, tuple[np.ndarray, tuple[int, int, int, bool]]] = {}

    def readings(self, word: str, variant: int, *, silent: bool, trailing_pauses: bool) -> list[WordReading]:
        """Those of one variant, or of all if it is 0. A silent word without a pronunciation is a pause."""
        silence, entries = self.context.silence, self.lexicon.get(word)
        if not entries and silent:
            return [WordReading(variant, (silence.phone,))] if silence.phone else []
        if not entries:
            garbage = (Pronunciation(word, (silence.garbage,)),) if silence.garbage else ()
            entries, variant = self.lexicon.get(UNKNOWN, garbage)[:1], 1
        if not entries or not 0 <= variant <= len(entries):
            raise WfstAsrError(
                f"the dictionary has no pronunciation {f'{variant} ' * bool(entries)}of {word}"
            )
        readings = []
        for number, entry in enumerate(entries, 1):
            if variant not in (0, number):
                continue
            if silence.phone is None or is_silence(entry, silence) or entry.phones[-1] == silence.short_pause:
                readings.append(WordReading(number, entry.phones))
            elif entry.phones[-1] == silence.phone:
                readings.append(WordReading(number, entry.phones[:-1], pause=trailing_pauses))
            else:
                readings.append(WordReading(number, entry.phones, short_pause=bool(silence.short_pause)))
                readings += [WordReading(number, entry.phones, pause=True)] * trailing_pauses
        return readings

    def spellings(self, readings: Sequence[WordReading]) -> Spellings:
        """The arrays of at least one reading."""
        for reading in readings:
            if reading[1:] not in self._spelled:
                self._spelled[reading[1:]] = self._spell(reading)
        rows, edges = zip(*(self._spelled[reading[1:]] for reading in readings), strict=True)
        offsets = np.cumsum([0, *map(len, rows)])
        opening, closing, tail, short_pause = np.array(edges).T
        return Spellings(offsets, np.concatenate(rows), opening, closing, offsets[:-1] + tail, short_pause)

    def _spell(self, reading: WordReading) -> tuple[np.ndarray, tuple[int, int, int, bool]]:
        """The contexts of the word as an utterance of its own, with its edges then opened."""
        if lacking := [phone for phone in reading.phones if phone not in self._numbers]:
            raise WfstAsrError(f"the model has no phone named {lacking[0]}")
        names = [*reading.phones, *[self.context.silence.short_pause or ""] * reading.short_pause]
        phones = np.array([self._numbers[name] for name in names] + [self.pause] * reading.pause)
        place = np.arange(len(phones))
        rows = contexts(self._rule, phones, (place == 0) | (place == len(names)), place == 0).T
        last = int(np.flatnonzero(rows[: len(names), 0] & FINAL)[0])
        opening, closing = phones[0] if phones[0] == self.pause else self.none, self.none
        if self._rule.crosses_words:
            opening, closing = phones[0], self.pause if reading.pause else phones[last]
            rows[0, 1] = OPEN
            rows[last, 3] = self.pause if reading.pause else OPEN
        return rows, (opening, closing, min(last, len(reading.phones) - 1), reading.short_pause)
