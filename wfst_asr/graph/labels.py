"""What the labels of a compiled graph mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.base.storage import Tree, require, require_indices
from wfst_asr.base.units import Scales
from wfst_asr.graph.lexicon import FIRST_MARK, Marks


@dataclass(frozen=True, eq=False)
class Labels:
    """Epsilon, back-off and END come first, then the marks, then chains and bare transitions.

    Piece p has the label `first_piece + 2 p`, plus 1 if a word ends with it.
    """

    marks: Marks
    steps: np.ndarray
    """(pieces, chain length, 3) as in `Topology`."""

    @property
    def first_piece(self) -> int:
        return FIRST_MARK + len(self.marks)

    def __len__(self) -> int:
        return self.first_piece + 2 * len(self.steps)

    @cached_property
    def emits(self) -> np.ndarray:
        """(labels,) whether each takes at least one frame."""
        return np.append(np.zeros(self.first_piece, bool), np.repeat(self.steps[:, 0, 0] >= 0, 2))

    def mark_scores(self, labels: np.ndarray, scales: Scales) -> np.ndarray:
        """What passing each of these labels adds to a path's total, if it is a mark."""
        is_mark = (labels >= FIRST_MARK) & (labels < self.first_piece)
        return self.marks.totals((labels - FIRST_MARK) * is_mark, scales) * is_mark

    def check(self, model: Model) -> None:
        """Raise ValueError unless the labels fit the model."""
        require(self.steps.ndim == 3 and self.steps.shape[2] == 3, "the graph's labels have the wrong shape")
        require_indices(self.steps[:, :, 0], model.state_count, "the graph's states", lowest=-1)
        require_indices(
            self.steps[:, :, 1:], len(model.transition_scores), "the graph's transitions", lowest=-1
        )

    def to_tree(self) -> Tree:
        return {"marks": self.marks.to_tree(), "steps": self.steps}

    @classmethod
    def from_tree(cls, tree: Tree) -> "Labels":
        return cls(Marks.from_tree(tree["marks"]), tree["steps"])
