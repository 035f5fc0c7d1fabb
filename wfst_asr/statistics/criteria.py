"""The discriminative criteria of one training lattice: their values, and their gradients as occupancies.

With k the scale, p(s) = exp(k x total score) and A(s) the accuracy of a path s:

- MMI: log of sum p(s) over the numerator's paths, less the same over all paths
- boosted MMI: the same with p(s) exp(-boost A(s))
- MPE and MWE: sum p(s) A(s) / sum p(s), with A in phones or in words, and p(s) boosted on request

The derivative by a state's log likelihood at a frame is k (numerator - denominator occupancy).
For MPE and MWE it takes a second forward-backward pass, over mean accuracies (Povey, 2003).
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.search.lattice.forward_backward import LatticeTrellis
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics import accuracy
from wfst_asr.statistics.competitors import reference_links
from wfst_asr.statistics.options import Criterion


class Figures(NamedTuple):
    """A criterion's value and its parts, summed over utterances."""

    value: float = 0.0
    """The criterion."""
    length: int = 0
    """What the value is divided by: frames in ML and MMI, else the references' phones, words or frames."""
    numerator: float = 0.0
    """The log of the sum over the numerator's paths."""
    denominator: float = 0.0
    frames: int = 0

    def plus(self, other: Figures) -> Figures:
        return Figures(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[arg-type]

    @property
    def criterion(self) -> float:
        return self.value / max(self.length, 1)


def evidence(
    trellis: LatticeTrellis, criterion: Criterion, *, competing: bool = False
) -> tuple[Figures, dict[str, Occupancies]]:
    """The criterion's value, and the occupancies named `likelihood`, `numerator` and `denominator`.

    `likelihood` holds the posteriors within the reference, as in ML training. In plain MMI those are the
    numerator too, so no `numerator` is given. In the other criteria, numerator and denominator cancel
    within each frame and state. With `competing`, an entry of that name holds the denominator of MMI.
    """
    scores, frames = trellis.link_scores(criterion.scale), int(trellis.spans.last.max())
    if criterion.kind != "mmi":
        accuracies = link_accuracies(trellis, criterion)
        scores -= criterion.margin * accuracies.links
    reference, above = trellis.posteriors(np.where(reference_links(trellis.lattice), scores, -np.inf))
    everything, below = trellis.posteriors(scores)
    figures = Figures(above - below, frames, above, below, frames)
    weights = {"likelihood": reference} | ({"competing": everything} if competing else {})
    if criterion.kind == "mmi":
        names, signed = [*weights, "denominator"], None
        weights["denominator"] = everything
    else:
        names, signed = [*weights, "numerator", "denominator"], reference - everything
    if criterion.kind in ("mpe", "mwe"):
        through, mean = expected_accuracies(trellis.lattice, everything, accuracies.links)
        figures = figures._replace(value=mean, length=accuracies.length)
        signed = everything * (through - mean)
    return figures, dict(zip(names, trellis.occupancies(*weights.values(), signed=signed), strict=True))


def link_accuracies(trellis: LatticeTrellis, criterion: Criterion) -> accuracy.Accuracies:
    """Each link's accuracy, as the criterion counts it."""
    if criterion.error == "exact":
        return accuracy.exact_accuracies(trellis.lattice, criterion.level)
    if criterion.error == "frame":
        return accuracy.frame_accuracies(trellis)
    return accuracy.approximate_accuracies(trellis, criterion.level, insertion=criterion.insertion)


def expected_accuracies(
    lattice: Lattice, posteriors: np.ndarray, accuracies: np.ndarray
) -> tuple[np.ndarray, float]:
    """The mean accuracy of the paths through each link, and that of all paths."""
    behind, ahead = np.zeros((2, lattice.node_count))
    masses = np.maximum(np.bincount(lattice.target, posteriors), 1e-300)
    masses[0] = 1
    _average(lattice.source, lattice.target, posteriors, masses, accuracies, behind, ahead)
    return behind[lattice.source] + accuracies + ahead[lattice.target], float(behind[-1])


@hot
def _average(
    source: np.ndarray,
    target: np.ndarray,
    posteriors: np.ndarray,
    masses: np.ndarray,
    accuracies: np.ndarray,
    behind: np.ndarray,
    ahead: np.ndarray,
) -> None:
    """Fill in the mean accuracy of the partial paths up to each node, and of those on from it.

    `masses` holds the nodes' posteriors, and the links are in topological order.
    """
    for link in range(len(source)):
        share = posteriors[link] / masses[target[link]]
        behind[target[link]] += share * (behind[source[link]] + accuracies[link])
    for link in range(len(source) - 1, -1, -1):
        share = min(posteriors[link] / masses[source[link]], 1.0)
        ahead[source[link]] += share * (ahead[target[link]] + accuracies[link])
