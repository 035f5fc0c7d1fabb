"""Training lattices: an utterance's reference paths (the numerator) beside their competitors.

One lattice holds both, and is the denominator. Its link field `reference` is true on the numerator's
paths. They share only the start and the end with the others, so the reference counts exactly once.
"""

from collections.abc import Sequence

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.ragged import gather_runs
from wfst_asr.lattice import paths
from wfst_asr.lattice.lattice import LINK_ARRAYS, Lattice
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.topology import EmptyLatticeError

REFERENCE = "reference"
MAX_CELLS = 200_000_000
"""The limit on the number of nodes times the number of words in the reference."""


def training_lattice(numerator: Lattice, denominator: Lattice) -> Lattice:
    """The numerator's paths, and those of the denominator that have other words. Both have marks, or neither.

    The denominator's scales hold for all.
    """
    words = numerator.best_words([numerator.scales])[0]
    numerator = numerator.rescale(**vars(denominator.scales)).replace(name=denominator.name)
    return side_by_side(numerator, without_sentence(denominator, words))


def without_sentence(lattice: Lattice, words: Sequence[str]) -> Lattice | None:
    """The paths that show other words than these, or None if there are none.

    This is the composition with the complement of the sentence. A node on a path of the sentence gets a
    copy for each number of its words that a path may have matched on reaching it.
    """
    paths.require_acyclic(lattice)
    count, length = lattice.node_count, len(words)
    if count * (length + 1) > MAX_CELLS:
        raise WfstAsrError(f"{count} nodes are too many for a transcript of {length} words")
    numbers = {"": 0}
    wanted = np.array([*(numbers.setdefault(word, len(numbers)) for word in words), -2])
    label = np.array([numbers.get(text, -1) for text in lattice.text])[lattice.word]
    behind, ahead = np.zeros((2, count, length + 2), bool)
    behind[0, 0] = ahead[-1, length] = True
    _follow(lattice.source, lattice.target, label, wanted, behind, ahead)
    nodes, done = np.nonzero(behind & ahead)
    if not len(nodes):
        return lattice
    copy = np.broadcast_to(len(nodes) + np.arange(count, dtype=np.int32)[:, None], behind.shape).copy()
    copy[nodes, done] = np.arange(len(nodes))
    offsets, links = gather_runs(lattice.offsets, nodes)
    origin = np.repeat(np.arange(len(nodes)), np.diff(offsets))
    done = done[origin]
    done = np.where(label[links] == 0, done, np.where(label[links] == wanted[done], done + 1, -1))
    source = np.concatenate([origin, len(nodes) + lattice.source])
    target = np.concatenate([copy[lattice.target[links], done], len(nodes) + lattice.target])
    try:
        every = np.append(nodes, np.arange(count)), np.append(links, np.arange(lattice.link_count))
        return lattice.expand(*every, source, target)
    except EmptyLatticeError:
        return None


def side_by_side(numerator: Lattice, others: Lattice | None) -> Lattice:
    """The paths of both, with the numerator's flagged. Link fields that both have are kept."""
    parts = [numerator] if others is None else [numerator, others]
    fields = {
        name: np.concatenate([part.link_fields[name] for part in parts])
        for name in numerator.link_fields
        if name in parts[-1].link_fields
    }
    fields[REFERENCE] = np.arange(sum(part.link_count for part in parts)) < numerator.link_count
    if others is None:
        return numerator.replace(link_fields=fields)
    if (numerator.times[[0, -1]] != others.times[[0, -1]]).any():
        raise WfstAsrError(
            f"the numerator lasts {numerator.seconds:g} s, but the denominator {others.seconds:g} s"
        )
    shift, end = numerator.node_count - 2, numerator.node_count + others.node_count - 3
    own = {part: getattr(numerator, part) for part in LINK_ARRAYS}
    own["target"] = np.where(numerator.target == numerator.node_count - 1, end, numerator.target)
    theirs = {part: getattr(others, part) for part in LINK_ARRAYS}
    theirs["source"], theirs["target"] = others.source + shift * (others.source > 0), others.target + shift
    theirs["word"] = others.word + len(numerator.words)
    return numerator.replace(
        words=numerator.words + others.words,
        times=np.append(numerator.times[:-1], others.times[1:]),
        **{part: np.append(own[part], theirs[part]) for part in LINK_ARRAYS},
        marks=numerator.marks and others.marks and _joined(numerator.marks, others.marks),
        outputs={**numerator.outputs, **others.outputs},
        node_fields=None,
        link_fields=fields,
    )


def reference_links(lattice: Lattice) -> np.ndarray:
    """(links,) whether each lies on the numerator's paths."""
    flags = lattice.link_fields.get(REFERENCE)
    if flags is None or flags.dtype != bool or not flags.any():
        raise WfstAsrError("the lattice has no numerator paths; join it with them by `training_lattice`")
    return flags


def _joined(first: Marks, second: Marks) -> Marks:
    return Marks(
        first.names + second.names,
        np.append(first.offsets, second.offsets[1:] + len(first.model)),
        np.append(first.model, second.model + len(first.names)),
        np.append(first.duration, second.duration),
        np.append(first.score, second.score),
    )


@hot
def _follow(
    source: np.ndarray,
    target: np.ndarray,
    label: np.ndarray,
    wanted: np.ndarray,
    behind: np.ndarray,
    ahead: np.ndarray,
) -> None:
    """Set `behind[n, j]` if a path to node n has the first j words of the sentence `wanted`.

    Likewise set `ahead[n, j]` if a path from that node to the end has the rest of them.
    """
    for link in range(len(source)):
        back = len(source) - 1 - link
        for done in range(len(wanted)):
            if label[link] == 0 or label[link] == wanted[done]:
                behind[target[link], done + (label[link] != 0)] |= behind[source[link], done]
            if label[back] == 0 or label[back] == wanted[done]:
                ahead[source[back], done] |= ahead[target[back], done + (label[back] != 0)]
