"""Base classes, the groups of Gaussians that share a transform, and regression trees over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require, require_indices
from wfst_asr.base.stored import Stored


@dataclass(frozen=True, eq=False)
class BaseClasses(Stored):
    """The class of each Gaussian. `BaseClasses()` is the one global class, which fits any model."""

    count: int = 1
    members: tuple[np.ndarray, ...] | None = None
    """For each stream, (G,) each Gaussian's class, or -1 for none."""
    layout: str = ""
    """The `gaussian_layout` of the models that these classes fit."""

    def __post_init__(self) -> None:
        require(isinstance(self.count, int) and self.count >= 1, "there must be at least one class")
        require(self.members is not None or self.count == 1, "the members of the classes are missing")
        if self.members is not None:
            object.__setattr__(self, "members", tuple(np.asarray(m, np.int32) for m in self.members))
            for classes in self.members:
                require_indices(classes, self.count, "class numbers", lowest=-1)

    @classmethod
    def for_model(cls, model: Model, members: Sequence[np.ndarray], count: int | None = None) -> BaseClasses:
        """Classes from each stream's (G,) class numbers."""
        count = count or max(int(np.max(classes)) for classes in members) + 1
        return cls(count, tuple(members), gaussian_layout(model))

    def of(self, model: Model) -> tuple[np.ndarray, ...]:
        """For each of the model's streams, (G,) each Gaussian's class. Refuses any other model."""
        if self.members is None:
            return tuple(np.zeros(stream.gaussian_count, np.int32) for stream in model.streams)
        sizes = [(stream.gaussian_count,) for stream in model.streams]
        if [classes.shape for classes in self.members] != sizes or self.layout != gaussian_layout(model):
            raise WfstAsrError("the transform's classes were made for a model with other states or Gaussians")
        return self.members


@dataclass(frozen=True, eq=False)
class RegressionTree(Stored):
    """A hierarchy of base classes. Node 0 is the root, and every node comes after its parent."""

    classes: BaseClasses
    parents: np.ndarray
    """(nodes,) with -1 for the root."""
    leaves: np.ndarray
    """(classes,) the node that holds each class."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "parents", np.asarray(self.parents, np.int32))
        object.__setattr__(self, "leaves", np.asarray(self.leaves, np.int32))
        require(
            self.parents.ndim == 1 and self.parents[:1].tolist() == [-1], "a regression tree needs a root"
        )
        below = self.parents[1:]
        require(((below >= 0) & (below <= np.arange(len(below)))).all(), "a node comes before its parent")
        require(self.leaves.shape == (self.classes.count,), "each class needs a node")
        require_indices(self.leaves, len(self.parents), "node numbers")

    def coverage(self) -> np.ndarray:
        """(nodes, classes) whether a class lies at or below a node."""
        covered = self.leaves == np.arange(len(self.parents))[:, None]
        for node in range(len(self.parents) - 1, 0, -1):
            covered[self.parents[node]] |= covered[node]
        return covered


def gaussian_layout(model: Model) -> str:
    """A hash of which Gaussians each HMM uses. Re-estimation and adaptation leave it as it is."""
    return storage.fingerprint([model.hmm_states, *([s.offsets, s.gaussians] for s in model.streams)])
