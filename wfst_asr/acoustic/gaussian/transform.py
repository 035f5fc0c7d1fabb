"""Linear transforms as data. Applying one to a model gives another model, which every tool can use."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require, require_indices
from wfst_asr.base.stored import StoredFile

log = logging.getLogger(__name__)

MAX_DEPTH = 32
"""The longest chain of parents."""

TransformKind = Literal["mllrmean", "mllrvar", "mllrcov", "cmllr", "semit"]


@dataclass(frozen=True, eq=False)
class Transform(StoredFile):
    """Matrices [A b], and the Gaussians that each one is for.

    With x, m and v the features, mean and variance as the parent leaves them, a density becomes

    - mllrmean: N(x; A m + b, v)
    - mllrvar: N(x; m, diag(A) v)
    - mllrcov: |det A| N(A x + b; A m + b, v)
    - cmllr: |det A| N(A x + b; m, v)
    - semit: as cmllr, for a model whose means and variances were estimated in that space.
    """

    file_format = "transform", 1

    kind: TransformKind
    matrices: tuple[np.ndarray, ...]
    """For each stream, (T, D, D + 1), where T may be 0."""
    assignment: np.ndarray
    """(streams, classes) the matrix that each base class uses, or -1 for none."""
    classes: BaseClasses = field(default_factory=BaseClasses)
    blocks: tuple[tuple[int, ...], ...] = ()
    """For each stream, the sizes of A's diagonal blocks. The default is one full block."""
    parent: Transform | None = None

    def __post_init__(self) -> None:
        matrices = tuple(np.ascontiguousarray(array, np.float32) for array in self.matrices)
        require(all(m.ndim == 3 and m.shape[2] == m.shape[1] + 1 for m in matrices), "matrices must be [A b]")
        blocks = self.blocks or [[array.shape[1]] for array in matrices]
        object.__setattr__(self, "matrices", matrices)
        object.__setattr__(self, "assignment", np.ascontiguousarray(self.assignment, np.int32))
        object.__setattr__(self, "blocks", tuple(tuple(map(int, sizes)) for sizes in blocks))
        require(self.kind in get_args(TransformKind), f"{self.kind} is no kind of transform")
        require(self.assignment.shape == (len(matrices), self.classes.count), "each class needs a transform")
        require(len(self.blocks) == len(matrices), "each stream needs block sizes")
        require(len(self.chain()) <= MAX_DEPTH, f"a transform has more than {MAX_DEPTH} parents")
        for array, chosen, sizes in zip(matrices, self.assignment, self.blocks, strict=True):
            require_indices(chosen, len(array), "transform numbers", lowest=-1)
            require(np.isfinite(array).all(), "a transform holds something that is not a finite number")
            require(sum(sizes) == array.shape[1] and min(sizes) > 0, "the block sizes don't fit the matrices")
            block = np.repeat(np.arange(len(sizes)), sizes)
            square = array[:, :, :-1]
            require(not square[:, block != block[:, None]].any(), "a matrix has values outside its blocks")
            if self.kind == "mllrvar":
                require((np.diagonal(square, 0, 1, 2) > 0).all(), "a variance scale is not positive")
            elif self.kind != "mllrmean":
                require(
                    np.linalg.slogdet(square.astype(np.float64))[0].all(), "a feature transform is singular"
                )

    @classmethod
    def shared(cls, kind: TransformKind, *matrices: np.ndarray, parent: Transform | None = None) -> Transform:
        """A global transform, from one (D, D + 1) matrix for each stream."""
        return cls(kind, tuple(m[None] for m in matrices), np.zeros((len(matrices), 1)), parent=parent)

    def chain(self) -> list[Transform]:
        """The ancestors and then this transform, in the order in which they apply."""
        return [*(self.parent.chain() if self.parent else []), self]

    def check(self, model: Model) -> None:
        """Raise an error unless the transform and its parents fit the model."""
        theirs = [stream.dimension for stream in model.streams]
        for part in self.chain():
            if (ours := [matrices.shape[1] for matrices in part.matrices]) != theirs:
                raise WfstAsrError(
                    f"the transform is for streams of size {ours}, but the model's are {theirs}"
                )
            part.classes.of(model)

    def apply(self, model: Model) -> Model:
        """The adapted model. Its states, components and Gaussians keep their numbers."""
        self.check(model)
        if self.parent:
            model = self.parent.apply(model)
        parts = zip(model.streams, self.matrices, self.assignment, self.classes.of(model), strict=True)
        try:
            with np.errstate(all="ignore"):
                # The appended -1 serves the Gaussians of class -1.
                streams = [
                    self._adapt(s, m, np.append(chosen, -1)[classes]) for s, m, chosen, classes in parts
                ]
        except ValueError as error:
            raise WfstAsrError(f"the transform leaves no valid model: {error}") from None
        return replace(model, streams=tuple(streams))

    def _adapt(self, stream: GaussianStream, matrices: np.ndarray, chosen: np.ndarray) -> GaussianStream:
        changes = {}
        identity = np.eye(stream.dimension, stream.dimension + 1, dtype=np.float32)[None]
        matrices = np.concatenate([matrices, identity])
        if self.kind in ("mllrmean", "mllrcov"):
            rows, used, changes["mean_of"] = distinct_pairs(stream.mean_of, chosen)
            changes["means"] = means = stream.means[rows]
            for number in np.unique(used[used >= 0]):
                run = slice(*np.searchsorted(used, [number, number + 1]))
                means[run] = means[run] @ matrices[number, :, :-1].T + matrices[number, :, -1]
        if self.kind == "mllrvar":
            rows, used, changes["variance_of"] = distinct_pairs(stream.variance_of, chosen)
            changes["variances"] = stream.variances[rows] * np.diagonal(matrices, 0, 1, 2)[used]
        if self.kind in ("mllrcov", "cmllr", "semit"):
            rows, used, space_of = distinct_pairs(stream.space_of, chosen)
            spaces = (
                matrices[used, :, :-1].astype(np.float64) @ np.concatenate([stream.spaces, identity])[rows]
            )
            spaces[:, :, -1] += matrices[used, :, -1]
            untouched = int(rows[0] < 0 and used[0] < 0)
            changes["spaces"], changes["space_of"] = spaces[untouched:], space_of - untouched
        return replace(stream, **changes)


def adapted(model: AcousticModel, transform: Transform | None) -> AcousticModel:
    """A model of any kind under a speaker's transform, if there is one."""
    return transform.apply(require_gaussians(model, "a speaker's transform")) if transform else model


def distinct_pairs(rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (row, group) pairs of indices from -1 up, sorted by group, and each entry's pair."""
    span = int(rows.max()) + 2
    keys, pair_of = np.unique((groups.astype(np.int64) + 1) * span + rows + 1, return_inverse=True)
    return keys % span - 1, keys // span - 1, pair_of


def check_speakers(transforms: Mapping[str, Transform] | None, speakers: Iterable[str]) -> None:
    """If there are transforms, log the speakers who have none. It is an error if nobody has one."""
    names = sorted(set(speakers))
    if not transforms or not (lacking := [name for name in names if name not in transforms]):
        return
    if lacking == names:
        raise WfstAsrError(
            f"the transforms are for speakers such as {next(iter(transforms))}, but the speech is by "
            f"speakers such as {names[0]}; see --speakers"
        )
    log.warning("these speakers have no transform: %s", ", ".join(lacking))


def load_for_speakers(
    transforms: Mapping[str, Transform], speakers: Iterable[str]
) -> tuple[dict[str, Transform], dict[str, str]]:
    """After `check_speakers`, the speakers' transforms, and the cause for each whose file can't be used."""
    names = sorted(set(speakers))
    check_speakers(transforms, names)
    loaded, causes = {}, {}
    for name in (name for name in names if name in transforms):
        try:
            loaded[name] = transforms[name]
        except WfstAsrError as error:
            causes[name] = str(error)
    return loaded, causes
