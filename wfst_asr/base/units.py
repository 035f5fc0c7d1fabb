"""The units of time and score that all packages share, and the settings that are given in them."""

from dataclasses import dataclass, replace
from math import inf

from wfst_asr.base.errors import WfstAsrError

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

    def changed(self, **values: float | None) -> Scales:
        """With those of the values that aren't None."""
        return replace(self, **{name: value for name, value in values.items() if value is not None})


@dataclass(frozen=True)
class Beams:
    """What the search may drop, in units of the total score. Wider is slower and more exact."""

    beam: float = 230.0
    """How far behind the best a token may be."""
    word_end: float = inf
    """The same at the end of a word, where the fan-out to the next words makes tokens costly."""
    back_off: float = inf
    """The same on the LM's back-off arcs, which open the whole vocabulary."""
    max_active: int = 2000
    """The most HMMs to keep at a frame. With n active, the beam is divided by sqrt(1 + n / max_active)."""
    lattice: float = 90.0
    """How far behind the best path a lattice's word sequences may be."""
    look_ahead: float = 1.0
    """The weight of the next frames' acoustic scores in pruning; 0 prunes on the past alone."""
    blank: float = inf
    """With CTC, a run of frames in which the blank leads all other units by this much is searched as one."""
    exact_scores: bool = False
    """Whether all of a large Gaussian model is scored in float32, which is slower than rounded scores."""

    def __post_init__(self) -> None:
        limits = self.beam, self.word_end, self.back_off, self.max_active, self.lattice, self.blank
        if not (all(limit > 0 for limit in limits) and 0 <= self.look_ahead < inf):
            raise WfstAsrError(
                "beams and the number of active HMMs must be above 0, and look-ahead 0 or more"
            )
