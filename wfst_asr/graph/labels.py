"""What the labels of a compiled graph mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.storage import require, require_indices
from wfst_asr.base.stored import Stored
from wfst_asr.base.units import Scales
from wfst_asr.graph.lexicon import FIRST_WORD_END, WordEnds


@dataclass(frozen=True, eq=False)
class Labels(Stored):
    """Epsilon, back-off and END come first, then the word ends, then chains and bare transitions.

    Piece p has the label `first_piece + 2 p`, plus 1 if a word ends with it.
    """

    stored_names = {"word_ends": "marks"}

    word_ends: WordEnds
    steps: np.ndarray
    """(pieces, chain length, 3) as in `Topology`."""

    @property
    def first_piece(self) -> int:
        return FIRST_WORD_END + len(self.word_ends)

    def __len__(self) -> int:
        return self.first_piece + 2 * len(self.steps)

    @cached_property
    def emits(self) -> np.ndarray:
        """(labels,) whether each takes at least one frame."""
        return np.append(np.zeros(self.first_piece, bool), np.repeat(self.steps[:, 0, 0] >= 0, 2))

    def word_end_scores(self, labels: np.ndarray, scales: Scales) -> np.ndarray:
        """What passing each of these labels adds to a path's total, if it is a word end."""
        is_word_end = (labels >= FIRST_WORD_END) & (labels < self.first_piece)
        return self.word_ends.totals((labels - FIRST_WORD_END) * is_word_end, scales) * is_word_end

    def check(self, model: HmmSet) -> None:
        """Raise ValueError unless the labels fit the model."""
        require(self.steps.ndim == 3 and self.steps.shape[2] == 3, "the graph's labels have the wrong shape")
        require_indices(self.steps[:, :, 0], model.state_count, "the graph's states", lowest=-1)
        require_indices(
            self.steps[:, :, 1:], len(model.transition_scores), "the graph's transitions", lowest=-1
        )
