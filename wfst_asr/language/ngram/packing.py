"""A small stored form of an n-gram model, with rounded scores: under 3 bytes an n-gram for few words."""

import zlib

import numpy as np

from wfst_asr.base.storage import Tree, require
from wfst_asr.language.ngram.model import NgramModel

STEPS_PER_NAT = 8
MAX_PACKED_NGRAMS = 100_000_000


def rounded(model: NgramModel) -> NgramModel:
    """The model with the scores that `unpack` would give it."""
    tables = model.tables
    score, back_off = (
        np.round(array * STEPS_PER_NAT) / STEPS_PER_NAT for array in (tables.score, tables.back_off)
    )
    return NgramModel(model.words, tables._replace(score=score, back_off=back_off))


def pack(model: NgramModel) -> Tree:
    """For `storage.save`."""
    tables = model.tables
    return {
        "words": model.words,
        "word": _deflate(tables.word),
        "children": _deflate(np.diff(tables.first)),
        "score": _deflate(np.round(-tables.score * STEPS_PER_NAT)),
        "back_off": _deflate(np.round(-tables.back_off * STEPS_PER_NAT)),
    }


def unpack(tree: Tree) -> NgramModel:
    """For `storage.load`."""
    word, children, score, back_off = (
        _inflate(tree[name]) for name in ("word", "children", "score", "back_off")
    )
    step = np.float32(-1 / STEPS_PER_NAT)
    return NgramModel.from_nodes(tree["words"], word, score * step, children, back_off * step, check=True)


def _deflate(values: np.ndarray) -> np.ndarray:
    """Compress whole numbers, their lowest bytes first: the higher ones are mostly zero."""
    planes = values.astype("<i4").view(np.uint8).reshape(-1, 4).T
    return np.frombuffer(zlib.compress(planes.tobytes()), np.uint8)


def _inflate(packed: np.ndarray) -> np.ndarray:
    stream = zlib.decompressobj()
    try:
        data = stream.decompress(packed.tobytes(), 4 * MAX_PACKED_NGRAMS)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    require(stream.eof, "its n-grams are cut short or too many")
    return np.frombuffer(data, np.uint8).reshape(4, -1).T.copy().view("<i4")[:, 0]
