"""What `Model.macros` holds for an imported set: its items without their parameters, and its model list.

Export fills the model's present parameters in again, so the files come out as they went in.
"""

import zlib

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.gaussian.transform import distinct_pairs
from wfst_asr.acoustic.htk.mmf.items import NO_NUMBERS, Item
from wfst_asr.acoustic.htk.mmf.streams import full_gaussian, gaussian_constants
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import Tree

MAX_LIST_BYTES = 1 << 30


def pack_items(items: list[Item], held: np.ndarray | None = None) -> Tree:
    """Items as a tree, without the numbers of those that are `held` by the model."""
    heads: dict[tuple, int] = {}
    order = np.array([heads.setdefault((key, *args), len(heads)) for key, args, _ in items], np.int32)
    sizes = np.array([len(item.numbers) for item in items], np.int32)
    if held is not None:
        sizes[held[held >= 0]] = 0
    kept = np.flatnonzero(sizes).astype(np.int32)
    numbers = np.concatenate([NO_NUMBERS, *(items[at].numbers for at in kept.tolist())])
    order = order.astype(np.min_scalar_type(len(heads)))
    return {"heads": list(heads), "order": order, "kept": kept, "sizes": sizes[kept], "numbers": numbers}


def unpack_items(tree: Tree) -> list[Item]:
    """The reverse of `pack_items`."""
    heads = [Item(key, tuple(args)) for key, *args in tree["heads"]]
    items = [heads[head] for head in tree["order"].tolist()]
    for at, numbers in zip(tree["kept"], np.split(tree["numbers"], np.cumsum(tree["sizes"])), strict=False):
        items[at] = items[at]._replace(numbers=numbers)
    return items


def pack_text(text: str) -> np.ndarray:
    """A model list as a small array."""
    return np.frombuffer(zlib.compress(text.encode(), 1), np.uint8)


def unpack_text(array: np.ndarray) -> str:
    """The reverse of `pack_text`."""
    try:
        return zlib.decompressobj().decompress(array.tobytes(), MAX_LIST_BYTES).decode()
    except zlib.error, UnicodeDecodeError:
        raise WfstAsrError("the model's record of its HTK model list is damaged") from None


def structure_of(model: Model) -> str:
    """A hash of all that re-estimation leaves alone."""
    streams = [
        [s.columns, s.mean_of, s.variance_of, s.spaces, s.space_of, s.offsets, s.gaussians]
        for s in model.streams
    ]
    hmms = [model.hmm_names, model.hmm_states, model.hmm_transitions, model.stream_weights]
    kind = str(model.front_end.parameter_kind)
    return storage.fingerprint([streams, hmms, model.context.table, model.projection, kind])


def restored_items(model: Model) -> list[Item] | None:
    """The imported items with the model's parameters, or None if those no longer fit them."""
    if not model.macros or model.macros.get("structure") != structure_of(model):
        return None
    items = unpack_items(model.macros["items"])
    values = [
        (at, matrix.ravel())
        for at, matrix in zip(model.macros["transitions"], model.transitions, strict=True)
    ]
    for stream, origins in zip(model.streams, model.macros["streams"], strict=True):
        values += _stream_values(stream, origins, items)
    filled: dict[int, np.ndarray] = {}
    for at, numbers in values:
        # A macro that two streams or covariances share is copied on import, and the copies may have parted.
        earlier = filled.setdefault(at, numbers)
        if earlier is not numbers and not np.allclose(earlier, numbers, 1e-4, 1e-5 * np.abs(numbers).max()):
            return None
    return [Item(item.key, item.args, filled[at]) if at in filled else item for at, item in enumerate(items)]


def _stream_values(stream: GaussianStream, origins: Tree, items: list[Item]) -> list[tuple[int, np.ndarray]]:
    values = [(origins["floor"], stream.variance_floor)]
    keys = [items[at].key for at in origins["covariances"].tolist()]
    diagonal = np.array(keys) == "VARIANCE"
    if diagonal.any():
        for name, rows, pool in (
            ("means", stream.mean_of, stream.means),
            ("covariances", stream.variance_of, stream.variances),
        ):
            sources, used, _ = distinct_pairs(origins[name][diagonal], rows[diagonal])
            values += zip(sources.tolist(), pool[used], strict=True)
    for g in np.flatnonzero(~diagonal).tolist():
        mean, covariance = full_gaussian(stream, g, keys[g])
        values += [(int(origins["means"][g]), mean), (int(origins["covariances"][g]), covariance)]
    # The determinant of a semi-tied transform is stored with that transform.
    constants = gaussian_constants(stream, with_spaces=not diagonal.all())
    values += zip(origins["constants"].tolist(), constants[:, None], strict=True)
    starts = np.flatnonzero(np.diff(origins["weights"], prepend=-2))
    values += zip(origins["weights"][starts].tolist(), np.split(stream.weights, starts[1:]), strict=True)
    return [value for value in values if value[0] >= 0]
