"""The ways to spell a lattice's words as HMMs, with the contexts at their edges left open."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import FINAL, INITIAL, Context
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.graph.lexicon import is_silence
from wfst_asr.language.acceptor import UNKNOWN
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

OPEN = -1
"""A context that the neighbouring word gives."""


class Reading(NamedTuple):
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
        self.context, self.lexicon = context, lexicon
        self._numbers = {phone: number for number, phone in enumerate(context.phones)}
        self.none = len(context.phones)
        self.pause = self._numbers.get(context.silence.phone or "", -1)
        self._spelled: dict[tuple, tuple[np.ndarray, tuple[int, int, int, bool]]] = {}

    def readings(self, word: str, variant: int, *, silent: bool, trailing_pauses: bool) -> list[Reading]:
        """Those of one variant, or of all if it is 0. A silent word without a pronunciation is a pause."""
        silence, entries = self.context.silence, self.lexicon.get(word)
        if not entries and silent:
            return [Reading(variant, (silence.phone,))] if silence.phone else []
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
                readings.append(Reading(number, entry.phones))
            elif entry.phones[-1] == silence.phone:
                readings.append(Reading(number, entry.phones[:-1], pause=trailing_pauses))
            else:
                readings.append(Reading(number, entry.phones, short_pause=bool(silence.short_pause)))
                readings += [Reading(number, entry.phones, pause=True)] * trailing_pauses
        return readings

    def spellings(self, readings: Sequence[Reading]) -> Spellings:
        """The arrays of at least one reading."""
        for reading in readings:
            if reading[1:] not in self._spelled:
                self._spelled[reading[1:]] = self._spell(reading)
        contexts, edges = zip(*(self._spelled[reading[1:]] for reading in readings), strict=True)
        offsets = np.cumsum([0, *map(len, contexts)])
        opening, closing, tail, short_pause = np.array(edges).T
        return Spellings(
            offsets, np.concatenate(contexts), opening, closing, offsets[:-1] + tail, short_pause
        )

    def _spell(self, reading: Reading) -> tuple[np.ndarray, tuple[int, int, int, bool]]:
        """The same contexts as the graph compiler gives."""
        kind, silence, none = self.context.kind, self.context.silence, self.none
        if lacking := [phone for phone in reading.phones if phone not in self._numbers]:
            raise WfstAsrError(f"the model has no phone named {lacking[0]}")
        short = self._numbers.get(silence.short_pause or "", -1)
        phones = [self._numbers[phone] for phone in reading.phones] + [short] * reading.short_pause
        crosses = kind == "cross-word"
        seen = [n for n, phone in enumerate(phones) if not (crosses and phone == short and n > 0)]
        hidden = (short, self.pause) if kind == "word-internal" else ()
        edge = OPEN if crosses else none
        around = [edge, *(none if phones[n] in hidden else phones[n] for n in seen), edge]
        if reading.pause and crosses:
            around[-1] = self.pause
        rows = [(0, none, phone, none) for phone in phones] + [(0, none, self.pause, none)] * reading.pause
        for rank, place in enumerate(seen):
            position = INITIAL * (rank == 0) + FINAL * (place == seen[-1])
            rows[place] = position, around[rank], phones[place], around[rank + 2]
        opening = phones[0] if crosses or phones[0] == self.pause else none
        closing = none if not crosses else self.pause if reading.pause else phones[seen[-1]]
        return np.array(rows), (opening, closing, min(seen[-1], len(reading.phones) - 1), reading.short_pause)
