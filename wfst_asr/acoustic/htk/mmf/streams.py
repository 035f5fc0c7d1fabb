"""Turning a parsed model set's Gaussians into streams, and their parameters back into HTK's forms."""

import logging

import numpy as np

from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.gaussian.transform import distinct_pairs
from wfst_asr.acoustic.htk.mmf.items import Item
from wfst_asr.acoustic.htk.mmf.parser import ModelSet
from wfst_asr.base.storage import Tree
from wfst_asr.features.parameter_kind import ParameterKind

log = logging.getLogger(__name__)

_DEFAULT_FLOOR = 1e-3
"""Without a varFloor macro, the floor is this share of each dimension's least variance."""


def stream_columns(kind: ParameterKind, widths: tuple[int, ...]) -> list[np.ndarray]:
    """The columns of each stream, by HTK's rule.

    Streams take consecutive columns, unless the widths are those of the standard split with energy
    apart: the last stream then takes the last column of the statics and of each differential.
    """
    columns = np.arange(sum(widths))
    orders, dropped = 1 + kind.deltas, int(kind.has("N"))
    size, remainder = divmod(len(columns) + dropped, orders)
    rest = (orders * (size - 1),) if len(widths) == 2 else (size - 1,) * orders
    if (kind.has("E") or kind.has("0")) and not remainder and widths == (*rest, orders - dropped):
        energy = (np.arange(1, orders + 1) * size - 1 - dropped)[dropped:]
        columns = np.concatenate([np.delete(columns, energy), energy])
    return np.split(columns, np.cumsum(widths[:-1]).astype(int))


def build_stream(model_set: ModelSet, index: int, columns: np.ndarray) -> tuple[GaussianStream, Tree]:
    """A stream, and the items that its parameters came from."""
    mixtures, items, size = model_set.mixtures[index], model_set.items, len(columns)
    pool, gaussians = np.unique(mixtures.gaussians, return_inverse=True)
    mean_items, covariance_items, constants = np.array(model_set.gaussians, np.int32)[pool].T
    sources, covariance_of = np.unique(covariance_items, return_inverse=True)
    diagonal = np.array([items[at].key == "VARIANCE" for at in sources.tolist()])
    variances = np.ones((len(sources), size), np.float32)
    variances[diagonal] = _vectors(model_set, sources[diagonal], size, positive=True)
    spaces = np.zeros((np.count_nonzero(~diagonal), size, size + 1), np.float32)
    for space, at in zip(spaces, sources[~diagonal].tolist(), strict=True):
        space[:, :-1] = _whitener(model_set, at)
    space_of = np.where(diagonal, -1, np.cumsum(~diagonal) - 1)[covariance_of]
    rows, mean_spaces, mean_of = distinct_pairs(mean_items, space_of)
    means = _vectors(model_set, rows, size)
    for row in np.flatnonzero(mean_spaces >= 0):
        means[row] = spaces[mean_spaces[row], :, :-1].astype(np.float64) @ means[row]
    floor_item = model_set.macros.get(("~v", f"varFloor{index + 1}"), -1)
    if floor_item < 0 or items[floor_item].args != (size,) or len(spaces):
        floor_item = -1
    floor = items[floor_item].numbers if floor_item >= 0 else _DEFAULT_FLOOR * variances.min(axis=0)
    offsets = np.cumsum([0, *mixtures.sizes])
    weights = np.array(mixtures.weights)
    stream = GaussianStream(
        columns,
        means,
        variances,
        mean_of,
        covariance_of,
        spaces,
        space_of,
        offsets,
        gaussians,
        weights,
        floor,
    )
    _check_constants(model_set, stream, covariance_items, constants)
    origins = {
        "means": mean_items,
        "covariances": covariance_items,
        "constants": constants,
        "weights": np.array(mixtures.weight_items, np.int32),
        "numbers": np.array(mixtures.numbers, np.int32),
        "floor": floor_item,
    }
    return stream, origins


def gaussian_constants(stream: GaussianStream, *, with_spaces: bool) -> np.ndarray:
    """(G,) HTK's <GCONST>: log((2 pi)^D det covariance)."""
    constants = np.log(2 * np.pi * stream.variances.astype(np.float64)).sum(axis=1)[stream.variance_of]
    if with_spaces:
        determinants = np.linalg.slogdet(stream.spaces[:, :, :-1].astype(np.float64))[1]
        constants -= 2 * np.append(determinants, 0)[stream.space_of]
    return constants


def full_gaussian(stream: GaussianStream, gaussian: int, key: str) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian's mean over the features as they are, and the numbers of its covariance item."""
    size, space = stream.dimension, stream.space_of[gaussian]
    matrix = stream.spaces[space].astype(np.float64) if space >= 0 else np.eye(size, size + 1)
    mean = np.linalg.solve(matrix[:, :-1], stream.means[stream.mean_of[gaussian]] - matrix[:, -1])
    whitener = matrix[:, :-1] / np.sqrt(stream.variances[stream.variance_of[gaussian]])[:, None]
    if key == "XFORM":
        return mean, whitener.ravel()
    return mean, (whitener.T @ whitener if key == "INVCOVAR" else whitener)[np.triu_indices(size)]


def _vectors(model_set: ModelSet, sources: np.ndarray, size: int, *, positive: bool = False) -> np.ndarray:
    vectors = np.array([model_set.items[at].numbers for at in sources.tolist()], np.float32).reshape(-1, size)
    valid = (np.isfinite(vectors) & ((vectors > 0) | (not positive))).all(axis=1)
    if not valid.all():
        cause = "a variance is not a positive number" if positive else "a mean is not a finite number"
        raise model_set.error(cause, int(sources[valid.argmin()]))
    return vectors


def _whitener(model_set: ModelSet, at: int) -> np.ndarray:
    """The A whose A'A is the inverse covariance."""
    item: Item = model_set.items[at]
    size = item.args[0]
    matrix = np.zeros((size, size))
    matrix[np.ones((size, size), bool) if item.key == "XFORM" else np.triu_indices(size)] = item.numbers
    try:
        if np.isfinite(matrix).all() and np.linalg.slogdet(matrix)[0]:
            return np.linalg.cholesky(matrix.T).T if item.key == "INVCOVAR" else matrix
    except np.linalg.LinAlgError:
        pass
    raise model_set.error(f"<{item.key}> doesn't give a positive definite covariance", at)


def _check_constants(
    model_set: ModelSet, stream: GaussianStream, covariances: np.ndarray, constants: np.ndarray
) -> None:
    """HVite takes a stored <GCONST> on trust, while we work it out. So name any that differs."""
    stated = np.flatnonzero(constants >= 0)
    stored = np.array([model_set.items[at].numbers[0] for at in constants[stated].tolist()])
    expected = gaussian_constants(stream, with_spaces=True)[stated]
    wrong = np.flatnonzero(~(np.abs(stored - expected) < 0.01))
    for place in wrong.tolist():
        # The <GCONST> of an <XFORM> covariance may stand for any factor, on purpose.
        if model_set.items[covariances[stated[place]]].key == "XFORM":
            cause = f"only normalised <XFORM> Gaussians are supported; <GCONST> would be {expected[place]:e}"
            raise model_set.error(cause, int(constants[stated[place]]))
    if len(wrong):
        cause = (
            f"<GCONST> is {stored[wrong[0]]:g} where the variances give {expected[wrong[0]]:g} "
            f"({len(wrong)} of {len(stated)} disagree); the variances are used, so scores differ from HVite's"
        )
        log.warning("%s", model_set.error(cause, int(constants[stated[wrong[0]]])))
