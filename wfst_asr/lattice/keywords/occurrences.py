"""One lattice's share of a keyword index: the occurrences of its words, and what may follow each.

A word that was spoken once stands on many links, with slightly different times and histories. As in Can and
Saraclar (2011), the links of one word that overlap in time are clustered into an *occurrence*.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus.normalize import fold, normalize, split_characters
from wfst_asr.lattice import paths
from wfst_asr.lattice.structure import BaseLattice

_FLOOR = 1e-4
"""Links with a lower posterior are not indexed."""
_LONGEST_PAUSE = TICKS_PER_SECOND
"""A phrase doesn't go on after a silent link that is longer than this."""


class Occurrences(NamedTuple):
    """The columns from `word` to `end` have a row for each occurrence, and the others one for each link."""

    name: str
    words: list[str]
    node_count: int
    word: np.ndarray
    """An index into `words`."""
    posterior: np.ndarray
    start: np.ndarray
    end: np.ndarray
    source: np.ndarray
    target: np.ndarray
    occurrence: np.ndarray
    """-1 for a silent link."""
    link_posterior: np.ndarray
    link_probability: np.ndarray
    """The probability of taking the link, given its source node."""


@lru_cache(maxsize=1 << 17)
def search_form(text: str) -> tuple[str, ...]:
    """The pieces by which terms and words are matched, without letter case or punctuation.

    They are words, or characters in a script without spaces.
    """
    return tuple(map(fold, split_characters(normalize(text)) or text.split()))


def occurrences_of(lattice: BaseLattice, scale: float | None = None) -> Occurrences:
    """What the index needs of a lattice. `scale` is that of `Lattice.posteriors`."""
    if not paths.has_posteriors(lattice, scale):
        raise WfstAsrError("the lattice has only total scores; give the posterior scale")
    posterior = paths.posteriors(lattice, scale=scale)
    leaving = np.bincount(lattice.source, posterior)
    spans = lattice.times[lattice.target] - lattice.times[lattice.source]
    links = np.flatnonzero((posterior >= _FLOOR) & ((lattice.label != 0) | (spans <= _LONGEST_PAUSE)))
    source, target, posterior = lattice.source[links], lattice.target[links], posterior[links]
    first: dict[tuple[str, ...], int] = {}
    numbers = [first.setdefault(search_form(text), number) for number, text in enumerate(lattice.text)]
    word = np.array(numbers)[lattice.label[links]]
    spoken = np.flatnonzero(word)
    start, end, weight = lattice.times[source[spoken]], lattice.times[target[spoken]], posterior[spoken]
    heads, members = np.unique(cluster(word[spoken], start, end, weight), return_inverse=True)
    occurrence, mass = np.full(len(links), -1), np.bincount(members, weight)
    occurrence[spoken] = members
    start, end = (
        np.rint(np.bincount(members, weight * times) / mass).astype(np.int64) for times in (start, end)
    )
    used, word = np.unique(word[spoken[heads]], return_inverse=True)
    words = [lattice.text[number] for number in used.tolist()]
    columns = word, mass, start, end, source, target, occurrence, posterior, posterior / leaving[source]
    return Occurrences(lattice.name, words, lattice.node_count, *columns)


def cluster(kind: np.ndarray, start: np.ndarray, end: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each span of time, the index of the span that heads its cluster.

    Spans are taken from the heaviest down. Each joins the first head of its kind that covers at least half of
    the shorter of the two, or else becomes a head. So a repeated word stays two occurrences.
    """
    if not len(kind):
        return np.zeros(0, np.int64)
    # Only spans within one run of overlapping ones need comparing, which keeps long recordings quick.
    shift = kind * float(max(end.max(), start.max()) - start.min() + TICKS_PER_SECOND)
    order = np.argsort(start + shift, kind="stable")
    reach = np.maximum.accumulate((end + shift)[order])
    run = np.empty(len(kind), np.int64)
    run[order] = np.append(0, np.cumsum((start + shift)[order][1:] > reach[:-1]))
    head = np.empty(len(kind), np.int64)
    _find_heads(np.lexsort((-weight, run)), run, start, end, np.empty(len(kind), np.int64), head)
    return head


@hot
def _find_heads(
    order: np.ndarray,
    run: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    heads: np.ndarray,
    head: np.ndarray,
) -> None:
    """Fill in `head`. The first `count` entries of `heads` are those of the current run."""
    count = 0
    for span in order:
        if count and run[heads[0]] != run[span]:
            count = 0
        head[span] = span
        for other in heads[:count]:
            overlap = min(end[span], end[other]) - max(start[span], start[other])
            if 2 * overlap >= min(end[span] - start[span], end[other] - start[other]):
                head[span] = other
                break
        if head[span] == span:
            heads[count] = span
            count += 1
