"""The units of time and score that all packages share."""

from dataclasses import dataclass, replace

TICKS_PER_SECOND = 10_000_000
"""Times are whole numbers of 100 ns ticks, as in HTK."""


@dataclass(frozen=True)
class Scales:
    """How natural-log scores add up.

    total = acoustic x acoustic score + lm x LM score + pronunciation x pronunciation score
    + word_penalty for each word
    """

    lm: float = 1.0
    word_penalty: float = 0.0
    pronunciation: float = 1.0
    acoustic: float = 1.0

    def changed(self, **values: float | None) -> "Scales":
        """With those of the values that aren't None."""
        return replace(self, **{name: value for name, value in values.items() if value is not None})
