"""Small random lattices, and the enumeration of their paths."""

import math
from typing import NamedTuple

import numpy as np

from wfst_asr.base.units import Scales
from wfst_asr.lattice import Lattice, Marks

WORDS = ("!NULL", "</s>", "A", "B", "C")
PHONES = ("p", "q", "r", "sil")


def random_lattice(seed, *, nodes=7, extra=9, ties=False):
    """Nodes are shuffled. Scores are exact in floating point; with `ties`, many paths score the same."""
    rng = np.random.default_rng(seed)
    source = np.append(np.arange(nodes - 1), rng.integers(0, nodes - 1, extra))
    target = np.minimum(source + np.append(np.ones(nodes - 1, int), rng.integers(1, 4, extra)), nodes - 1)
    count, shuffled = len(source), rng.permutation(nodes)
    marks = [
        [(f"x-{phone}+y", 100_000, -1.5) for phone in rng.choice(PHONES, rng.integers(1, 4))] for _ in source
    ]
    return Lattice(
        name=f"u{seed}",
        words=WORDS,
        times=np.argsort(shuffled) * 1_000_000,
        source=shuffled[source],
        target=shuffled[target],
        word=rng.integers(0, len(WORDS), count),
        acoustic=-rng.integers(0, 2, count) if ties else -rng.integers(0, 512, count) / 64,
        lm=0 if ties else -rng.integers(0, 64, count) / 32,
        pronunciation=0 if ties else -rng.integers(0, 4, count) / 4,
        variant=rng.integers(1, 3, count),
        scales=Scales(lm=2, word_penalty=0 if ties else -0.5, pronunciation=0.5),
        marks=Marks.of(marks),
        link_fields={"id": np.array([f"link {link}" for link in range(count)], object)},
    )


class Route(NamedTuple):
    links: list
    words: tuple
    score: float
    ids: tuple


def routes(lattice):
    """Every path, best first."""
    found, stack, scales = [], [(0, [])], lattice.scales
    while stack:
        node, links = stack.pop()
        if node == lattice.node_count - 1:
            words = [lattice.words[word] for word in lattice.word[links]]
            score = scales.acoustic * lattice.acoustic[links].sum() + scales.lm * lattice.lm[links].sum()
            score += scales.pronunciation * lattice.pronunciation[links].sum()
            score += scales.word_penalty * sum(word != "!NULL" for word in words)
            spoken = tuple(word for word in words if word not in ("!NULL", "<s>", "</s>"))
            ids = tuple(lattice.link_fields["id"][links]) if "id" in lattice.link_fields else ()
            found.append(Route(links, spoken, score, ids))
        stack += [(lattice.target[link], [*links, link]) for link in np.flatnonzero(lattice.source == node)]
    return sorted(found, key=lambda route: -route.score)


def best_scores(lattice):
    """The best score of each word sequence, best first."""
    scores = {}
    for route in routes(lattice):
        scores.setdefault(route.words, route.score)
    return scores


def probabilities(lattice):
    """Each path with its posterior, at the default scale."""
    every = routes(lattice)
    weights = [math.exp((route.score - every[0].score) / lattice.scales.lm) for route in every]
    return [(route, weight / sum(weights)) for route, weight in zip(every, weights, strict=True)]


def assert_same(one, other):
    """The same links in the same order, to the precision of text formats."""
    assert (one.scales, one.outputs, one.cyclic) == (other.scales, other.outputs, other.cyclic)
    assert [one.words[word] for word in one.word] == [other.words[word] for word in other.word]
    for part in ("times", "source", "target", "variant", "acoustic", "lm", "pronunciation"):
        np.testing.assert_allclose(getattr(one, part), getattr(other, part), rtol=0, atol=1e-6)
    fields = [{k: list(v) for k, v in lattice.link_fields.items() if any(v)} for lattice in (one, other)]
    assert fields[0] == fields[1]
    assert (one.marks is None) == (other.marks is None)
    for link in range(one.link_count if one.marks else 0):
        assert repr(one.marks.row(link)) == repr(other.marks.row(link))
