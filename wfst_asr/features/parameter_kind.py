"""HTK's names for kinds of features, such as MFCC_0_D_A_Z, and their 16-bit codes."""

from typing import NamedTuple

from wfst_asr.base.errors import WfstAsrError

BASES = "WAVEFORM LPC LPREFC LPCEPSTRA LPDELCEP IREFC MFCC FBANK MELSPEC USER DISCRETE PLP ANON".split()  # noqa: SIM905
QUALIFIERS = "ENDACZK0VT"

_BITS = {letter: 64 << place for place, letter in enumerate(QUALIFIERS)}


class ParameterKind(NamedTuple):
    """A base kind and the letters of its qualifiers.

    E: log energy; 0: C0; N: no static energy; D, A, T: differentials; Z: zero mean;
    C: compressed; K: checksummed; V: with VQ indices.
    """

    base: str
    qualifiers: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> ParameterKind:
        """The kind that a name stands for; qualifiers come in any order and either case."""
        base, *letters = text.strip().strip("<>").upper().split("_")
        if base not in BASES or not set(letters) <= _BITS.keys():
            raise WfstAsrError(f"{text!r} is not an HTK parameter kind, such as MFCC_0_D_A_Z")
        return cls(base, frozenset(letters))

    @classmethod
    def from_code(cls, code: int) -> ParameterKind:
        """The kind that a binary file's code stands for."""
        if code & 63 >= len(BASES):
            raise WfstAsrError(f"{code} is not the code of an HTK parameter kind")
        return cls(BASES[code & 63], frozenset(letter for letter, bit in _BITS.items() if code & bit))

    @property
    def code(self) -> int:
        """The unsigned 16-bit code."""
        return BASES.index(self.base) + sum(_BITS[letter] for letter in self.qualifiers)

    @property
    def deltas(self) -> int:
        """The number of orders of differentials."""
        return len(self.qualifiers & set("DAT"))

    def coefficients(self, width: int) -> int:
        """The static values, besides energy and the C0 of MFCC or PLP, in a frame of `width` values."""
        c0 = self.has("0") and self.base in ("MFCC", "PLP")
        return (width + self.has("N")) // (1 + self.deltas) - self.has("E") - c0

    def has(self, letter: str) -> bool:
        """Whether the kind has this qualifier."""
        return letter in self.qualifiers

    def __str__(self) -> str:
        return "_".join([self.base, *(letter for letter in "E0NDATZVCK" if self.has(letter))])
