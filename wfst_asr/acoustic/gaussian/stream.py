"""The Gaussians of one feature stream, and the mixtures that states make of them."""

from dataclasses import dataclass, fields

import numpy as np

from wfst_asr.base.storage import require, require_indices, require_offsets
from wfst_asr.base.stored import Stored

_INDEX_FIELDS = ("columns", "mean_of", "variance_of", "space_of", "offsets", "gaussians")


@dataclass(frozen=True, eq=False)
class GaussianStream(Stored):
    """A pool of diagonal Gaussians over some columns of the features.

    Every kind of tying is an index array. Gaussian g has the mean `means[mean_of[g]]` and the
    variance `variances[variance_of[g]]`. State s mixes the components `offsets[s]:offsets[s + 1]`,
    and component c is Gaussian `gaussians[c]` with the weight `weights[c]`.

    A Gaussian may live in a space of its own: with `[A b] = spaces[space_of[g]]` its density is
    |det A| N(A x + b; mean, variance). Constrained MLLR, semi-tied and full covariances are all
    such spaces.
    """

    columns: np.ndarray
    """(D,) the columns of the model's feature vector that this stream takes."""
    means: np.ndarray
    """(M, D)"""
    variances: np.ndarray
    """(V, D)"""
    mean_of: np.ndarray
    """(G,)"""
    variance_of: np.ndarray
    """(G,)"""
    spaces: np.ndarray
    """(R, D, D + 1), where R may be 0."""
    space_of: np.ndarray
    """(G,), with -1 for a Gaussian over the features as they are."""
    offsets: np.ndarray
    """(S + 1,)"""
    gaussians: np.ndarray
    """(C,)"""
    weights: np.ndarray
    """(C,)"""
    variance_floor: np.ndarray
    """(D,) what re-estimation keeps variances above."""

    def __post_init__(self) -> None:
        for field in fields(self):
            kind = np.int32 if field.name in _INDEX_FIELDS else np.float32
            object.__setattr__(self, field.name, np.ascontiguousarray(getattr(self, field.name), kind))
        self._check()

    @classmethod
    def untied(
        cls,
        columns: np.ndarray,
        means: np.ndarray,
        variances: np.ndarray,
        offsets: np.ndarray,
        weights: np.ndarray,
        variance_floor: np.ndarray,
    ) -> GaussianStream:
        """A stream in which each component has its own Gaussian, mean and variance."""
        own = np.arange(len(means))
        spaces = np.zeros((0, len(columns), len(columns) + 1))
        space_of = np.full(len(means), -1)
        return cls(
            columns, means, variances, own, own, spaces, space_of, offsets, own, weights, variance_floor
        )

    @classmethod
    def unmixed(cls, means: np.ndarray, variances: np.ndarray, floor: np.ndarray) -> GaussianStream:
        """A stream over all the columns, in which each state has one Gaussian of its own."""
        states, size = means.shape
        return cls.untied(np.arange(size), means, variances, np.arange(states + 1), np.ones(states), floor)

    @property
    def dimension(self) -> int:
        return len(self.columns)

    @property
    def gaussian_count(self) -> int:
        return len(self.mean_of)

    @property
    def state_count(self) -> int:
        return len(self.offsets) - 1

    def component_states(self) -> np.ndarray:
        """(C,) the state that each component belongs to."""
        return np.repeat(np.arange(self.state_count), np.diff(self.offsets))

    def _check(self) -> None:
        size = self.dimension
        widths = [
            self.columns.shape,
            self.variance_floor.shape,
            self.means.shape[1:],
            self.variances.shape[1:],
        ]
        require(size > 0 and set(widths) == {(size,)}, "a stream's vectors differ in size")
        require(self.spaces.shape[1:] == (size, size + 1), "a stream's transforms have the wrong size")
        per_gaussian = {self.mean_of.shape, self.variance_of.shape, self.space_of.shape}
        require(per_gaussian == {(self.gaussian_count,)}, "a stream's Gaussian indices differ in size")
        require(
            self.gaussians.ndim == 1 and self.weights.shape == self.gaussians.shape, "weights are missing"
        )
        require_indices(self.mean_of, len(self.means), "mean indices")
        require_indices(self.variance_of, len(self.variances), "variance indices")
        require_indices(self.space_of, len(self.spaces), "transform indices", lowest=-1)
        require_indices(self.gaussians, self.gaussian_count, "Gaussian indices")
        require_offsets(self.offsets, self.state_count, len(self.gaussians), "mixture offsets")
        require((np.diff(self.offsets) > 0).all(), "a state has no Gaussians")
        numbers = (self.means, self.variances, self.spaces, self.weights, self.variance_floor)
        require(all(np.isfinite(array).all() for array in numbers), "a parameter is not a finite number")
        require((self.variances > 0).all() and (self.weights >= 0).all(), "a variance or weight is negative")


Stream = GaussianStream
"""The name that version 0.1 documented."""
