"""The combination of several systems' lattices of one utterance."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.lattice import paths
from wfst_asr.lattice.lattice import ConfusionNetwork, Lattice
from wfst_asr.lattice.structure import TOTALS_ONLY
from wfst_asr.lattice.vocabulary import NULL

MAX_CELLS = 50_000_000


def combine(
    lattices: Sequence[Lattice],
    weights: Sequence[float] | None = None,
    *,
    method: Literal["mbr", "cnc"] = "mbr",
    scale: float | None = None,
) -> ConfusionNetwork:
    """The consensus of several systems: by MBR on their `union`, or by `combine_networks`."""
    if method == "mbr":
        return union(lattices, weights, scale=scale).consensus()
    if method == "cnc":
        return combine_networks([lattice.consensus(scale=scale) for lattice in lattices], weights)
    raise WfstAsrError(f"the method must be mbr or cnc, not {method!r}")


def union(
    lattices: Sequence[Lattice], weights: Sequence[float] | None = None, *, scale: float | None = None
) -> Lattice:
    """All the lattices' paths, with P(path) = its lattice's weight x its posterior there.

    Systems' scores are not comparable, so each is scaled (default: by 1 / its LM scale) and
    normalised. The result holds these log probabilities as acoustic scores, and words as they show.
    """
    shares = normalized_weights(weights, len(lattices))
    end = 1 + sum(lattice.node_count for lattice in lattices)
    words, times, columns = [NULL], [np.array([min(lattice.times[0] for lattice in lattices)])], []
    first = 1
    for lattice, share in zip(lattices, shares, strict=True):
        if share > 0:
            entry = np.log(share) - lattice.log_total(scale=scale)
            source = np.append(first + lattice.source, [0, first + lattice.node_count - 1])
            target = np.append(first + lattice.target, [first, end])
            scores = np.append(paths.posterior_scale(lattice, scale) * lattice.scores, [entry, 0])
            columns.append((source, target, np.append(len(words) + lattice.word, [0, 0]), scores))
            words += [text or NULL for text in lattice.text]
        times.append(lattice.times)
        first += lattice.node_count
    times.append(np.array([max(lattice.times[-1] for lattice in lattices)]))
    source, target, word, scores = map(np.concatenate, zip(*columns, strict=True))
    return Lattice(
        name=lattices[0].name,
        words=words,
        times=np.concatenate(times) * all(lattice.timed for lattice in lattices),
        source=source,
        target=target,
        word=word,
        acoustic=scores,
        header=None if all(paths.has_posteriors(lattice, scale) for lattice in lattices) else TOTALS_ONLY,
    )


def combine_networks(
    networks: Sequence[ConfusionNetwork], weights: Sequence[float] | None = None
) -> ConfusionNetwork:
    """Confusion network combination: align the networks, heaviest first, and average their posteriors.

    To pair two slots costs the probability that they give different words.
    """
    shares = normalized_weights(weights, len(networks))
    vocabulary = list(dict.fromkeys(["", *(word for network in networks for word in network.vocabulary)]))
    slots = sum(map(len, networks))
    if slots * max(slots, 3 * len(vocabulary)) > MAX_CELLS:
        raise WfstAsrError(f"{slots} slots are too many to combine; cut the recording into utterances")
    numbers = {word: number for number, word in enumerate(vocabulary)}
    total, weight = np.zeros((3, 0, len(vocabulary))), 0.0
    for index in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]:
        sums, share = _dense(networks[index], numbers), shares[index]
        left, right = _pair_slots(total[0] / (weight or 1), sums[0])
        total = _padded(total, weight)[:, left] + share * _padded(sums, 1)[:, right]
        weight += share
    slot, word = np.nonzero(total[0])
    mass, start, end = total[:, slot, word]
    # Averaging with the zeros of a system that has no times would give wrong ones.
    timed = all(network.end.any() for network in networks if len(network))
    times = timed * start / mass, timed * end / mass
    confident = all(network.confident for network in networks)
    return ConfusionNetwork.of(networks[0].name, vocabulary, slot, word, mass, *times, confident=confident)


def normalized_weights(weights: Sequence[float] | None, count: int) -> np.ndarray:
    """The systems' weights as shares of 1; equal by default."""
    shares = np.ones(count) if weights is None else np.array(weights, np.float64)
    if shares.shape != (count,) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise WfstAsrError(f"give one weight of 0 or more to each of the {count} systems, and not all 0")
    return shares / shares.sum()


def _dense(network: ConfusionNetwork, numbers: dict[str, int]) -> np.ndarray:
    """(3, slots, words): posteriors, and posteriors x start and end times."""
    sums = np.zeros((3, len(network), len(numbers)))
    words = np.array([numbers[word] for word in network.vocabulary])[network.word]
    for layer, factor in zip(sums, (1, network.start, network.end), strict=True):
        np.add.at(layer, (network.slot, words), network.posterior * factor)
    return sums


def _padded(sums: np.ndarray, mass: float) -> np.ndarray:
    """With an empty slot at index -1."""
    padded = np.pad(sums, ((0, 0), (0, 1), (0, 0)))
    padded[0, -1, 0] = mass
    return padded


def _pair_slots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(2, pairs) slot numbers of the cheapest alignment; -1 where a slot has no partner."""
    # The gain of a pair over leaving both alone, where each would meet the empty word.
    gain = left @ right.T + 1 - left[:, :1] - right[:, 0]
    best = np.zeros((len(left) + 1, len(right) + 1))
    for i, gains in enumerate(gain):
        best[i + 1, 1:] = np.maximum.accumulate(np.maximum(best[i, 1:], best[i, :-1] + gains))
    pairs, i, j = [], len(left), len(right)
    while i or j:
        if i and best[i, j] == best[i - 1, j]:
            i -= 1
            pairs.append((i, -1))
        elif j and best[i, j] == best[i, j - 1]:
            j -= 1
            pairs.append((-1, j))
        else:
            i, j = i - 1, j - 1
            pairs.append((i, j))
    return np.array(pairs[::-1], np.int64).reshape(-1, 2).T
