"""The settings of a speaker transform's estimation."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import Tree

SpeakerKind = Literal["cmllr", "mllrmean", "mllrvar", "mllrcov"]


@dataclass(frozen=True)
class TransformOptions:
    """What to estimate, and how far to trust a little data. Counts are frames, after weighting."""

    kind: SpeakerKind = "cmllr"
    blocks: Literal["full", "diagonal"] | tuple[int, ...] = "full"
    """The shape of A, or the sizes of its diagonal blocks, running through the streams in order."""
    bias: bool = True
    classes: BaseClasses | RegressionTree | None = None
    """None gives one global transform. Base classes back off straight to that."""
    silence_weight: float = 0.0
    """How much a frame of silence counts."""
    prior_count: float = 100.0
    """Frames' worth of pull toward no change (or the parent transform). 0 is maximum likelihood."""
    class_prior_count: float = 500.0
    """Frames' worth of pull on a node of the tree toward the node above it."""
    class_count: float = 700.0
    """A node with less uses the transform of the node above it."""
    full_count: float = 150.0
    """A speaker with less gets a diagonal matrix."""
    least_count: float = 20.0
    """A speaker with less gets no transform."""
    iterations: int = 1
    """Passes over the speech. Each takes the Gaussians' posteriors from the last one's transform."""
    cascade: bool = False
    """Keep a present transform of the same kind as the parent, instead of replacing it."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(SpeakerKind):
            raise WfstAsrError(f"{self.kind} is no kind of transform: use {', '.join(get_args(SpeakerKind))}")
        if isinstance(self.blocks, str):
            if self.blocks not in ("full", "diagonal"):
                raise WfstAsrError(f"blocks must be full, diagonal or a list of sizes, not {self.blocks}")
        elif min(self.blocks, default=0) < 1:
            raise WfstAsrError("each block needs a size of at least 1")
        for name, value in vars(self).items():
            if name.endswith(("_count", "_weight")) and not 0 <= value < np.inf:
                raise WfstAsrError(f"the {name.replace('_', ' ')} must be 0 or more, not {value}")
        if self.iterations < 1:
            raise WfstAsrError("adaptation takes at least one iteration")

    @property
    def tree(self) -> RegressionTree:
        if self.classes is None:
            return RegressionTree(BaseClasses(), np.array([-1]), np.array([0]))
        if isinstance(self.classes, RegressionTree):
            return self.classes
        count = self.classes.count
        return RegressionTree(self.classes, np.array([-1] + [0] * count), np.arange(count) + 1)

    def block_sizes(self, dimensions: list[int]) -> tuple[tuple[int, ...], ...]:
        """The sizes of A's blocks, for streams of these sizes."""
        if self.kind == "mllrvar" or self.blocks == "diagonal":
            return tuple((1,) * size for size in dimensions)
        if self.blocks == "full":
            return tuple((size,) for size in dimensions)
        ends, stream_ends = np.cumsum(self.blocks), np.cumsum(dimensions)
        if ends[-1] != stream_ends[-1] or not np.isin(stream_ends, ends).all():
            raise WfstAsrError(f"blocks of sizes {list(self.blocks)} don't fit streams of sizes {dimensions}")
        parts = np.split(self.blocks, np.searchsorted(ends, stream_ends[:-1]) + 1)
        return tuple(tuple(part.tolist()) for part in parts)

    def to_tree(self) -> Tree:
        return vars(self) | {"classes": self.classes and self.tree.to_tree()}

    @classmethod
    def from_tree(cls, tree: Tree) -> "TransformOptions":
        blocks = tree["blocks"] if isinstance(tree["blocks"], str) else tuple(tree["blocks"])
        parts: Tree = {
            "blocks": blocks,
            "classes": tree["classes"] and RegressionTree.from_tree(tree["classes"]),
        }
        return cls(**tree | parts)
