"""Which HMM stands for a phone in each context, and how silence is treated."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from wfst_asr.base.storage import require
from wfst_asr.base.stored import Stored

ContextKind = Literal["monophone", "word-internal", "cross-word", "ctc", "ctc-delimited"]

INITIAL, FINAL = 1, 2
"""The bits of a phone's position in its word. A word of one phone has both, an inner phone neither."""


@dataclass(frozen=True)
class Silence:
    """The models that the graph compiler puts around and between words."""

    phone: str | None = "sil"
    """A pause. It has one HMM in all contexts, and is the context of its neighbours."""
    short_pause: str | None = None
    """Ends each word that no pause follows, as HTK's `sp` does. Contexts reach across it."""
    required_at_ends: bool = False
    """An utterance must start and end with a pause, as in HDecode; otherwise it may."""
    garbage: str | None = None
    """The phone that stands for any word without a pronunciation."""


@dataclass(frozen=True, eq=False)
class Context(Stored):
    """A table from a phone in context to its HMM."""

    kind: ContextKind
    phones: tuple[str, ...]
    table: np.ndarray
    """`table[position, left, phone, right]` is an HMM's number, or -1 where there is none.

    With P phones its shape is (4, P + 1, P, P + 1), but an axis that makes no difference has
    size 1. Context P is "none": the edge of the utterance or, with word-internal context, the edge
    of the word or a pause.
    """
    silence: Silence = Silence()

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", np.ascontiguousarray(self.table, np.int32))
        require(all(isinstance(phone, str) for phone in self.phones), "a phone's name is not text")
        count = len(self.phones)
        positions, lefts, phones, rights = self.table.shape
        fits = positions in (1, 4) and phones == count and {lefts, rights} <= {1, count + 1}
        require(fits and len(set(self.phones)) == count, "the context table doesn't fit the phones")
        require(self.kind in get_args(ContextKind), f"{self.kind} is no kind of context")
        for name in (self.silence.phone, self.silence.short_pause, self.silence.garbage):
            require(name is None or name in self.phones, f"there is no model named {name}")

    @property
    def is_ctc(self) -> bool:
        """Whether the phones are a CTC network's units, whose HMMs depend on where the blanks are."""
        return self.kind.startswith("ctc")

    @property
    def full_table(self) -> np.ndarray:
        """A view of the table with every axis at its full size."""
        count = len(self.phones)
        return np.broadcast_to(self.table, (4, count + 1, count, count + 1))
