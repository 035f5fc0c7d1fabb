import math
from collections import Counter

import numpy as np
import pytest
from rapidfuzz.distance.Levenshtein import distance

from tests.lattice.cases import probabilities, random_lattice
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.lattice import Lattice, combine, combine_networks, normalized_cross_entropy, union


def sentences(chances):
    return union([Lattice.from_words(words) for words in chances], list(chances.values()))


def risk(lattice, words):
    return sum(p * distance(route.words, words) for route, p in probabilities(lattice))


def table(network):
    return [{entry.word: round(entry.posterior, 6) for entry in slot} for slot in network.slots]


def test_the_consensus_need_not_be_a_path():
    lattice = sentences({"A B C": 0.4, "A D X": 0.3, "A D Y": 0.3})
    assert lattice.best().words == ("A", "B", "C")
    assert lattice.mbr().words == ("A", "D", "C")
    assert table(lattice.consensus()) == [{"A": 1}, {"D": 0.6, "B": 0.4}, {"C": 0.4, "X": 0.3, "Y": 0.3}]


@pytest.mark.parametrize("floor", [math.nan, math.inf, -1])
def test_a_floor_that_is_no_probability_is_refused(floor):
    with pytest.raises(WfstAsrError, match="floor"):
        sentences({"A B": 1}).consensus(floor=floor)


def test_words_are_inserted_and_deleted():
    assert sentences({"A E C": 0.4, "A E B C": 0.35, "D E B C": 0.25}).mbr().words == tuple("AEBC")
    assert sentences({"A B C": 0.4, "A C": 0.35, "A D": 0.25}).mbr().words == ("A", "C")
    assert sentences({"": 1}).mbr().words == ()


def test_slots_of_separate_paths_give_the_exact_risk():
    """Paths that share no node are each aligned at their best, so the bound is tight."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        chances = {" ".join(rng.choice(list("ABCDEF"), rng.integers(5, 7))): rng.random() for _ in range(4)}
        lattice = sentences(chances)
        network = lattice.consensus()
        in_slots = sum(1 - slot[0].posterior for slot in network.slots)
        words = sum(p * len(route.words) for route, p in probabilities(lattice))
        outside = words - network.posterior[network.word != 0].sum()
        assert in_slots + outside == pytest.approx(risk(lattice, network.words))


def test_risk_falls_and_exact_risk_beats_every_path():
    totals = Counter()
    for lattice in map(random_lattice, range(40)):
        network = lattice.consensus()
        np.testing.assert_allclose(np.bincount(network.slot, network.posterior), 1)
        assert network.to_lattice().best().words == network.words
        times = [time for word in network.best().segments for time in (word.start, word.end)]
        assert times == sorted(times)
        totals.update(best=risk(lattice, lattice.best().words), mbr=risk(lattice, network.words))
        least = min(risk(lattice, path.words) for path in lattice.nbest(5))
        assert risk(lattice, lattice.mbr(exact=5).words) <= least + 1e-9
    assert totals["mbr"] < totals["best"]


def test_exact_alignment_decides_in_a_large_lattice_too():
    """Each slot of the consensus has its likeliest word, and yet a path has less risk."""
    changed = 0
    for lattice in map(random_lattice, range(60)):
        tail = 100  # Links that all paths share.
        nodes = lattice.node_count - 1 + np.arange(tail)
        large = Lattice(
            words=lattice.words,
            times=np.pad(lattice.times, (0, tail), "edge"),
            source=np.append(lattice.source, nodes),
            target=np.append(lattice.target, nodes + 1),
            word=np.pad(lattice.word, (0, tail)),
            acoustic=np.pad(lattice.scores / 2, (0, tail)),
        )
        gain = risk(lattice, large.consensus().words) - risk(lattice, large.mbr().words)
        assert gain > -0.01
        changed += gain > 0.01
    assert changed


def test_words_that_share_an_output_symbol_are_one_word():
    for seed in range(20):
        shared = random_lattice(seed).replace(outputs={"A": "X", "C": "X"})
        merged = random_lattice(seed).map_words({"A": "X", "C": "X"})
        assert table(shared.consensus()) == table(merged.consensus())
        assert shared.mbr(exact=5) == merged.mbr(exact=5)
        assert shared.confidences() == merged.confidences()
        assert shared.nbest(5) == merged.nbest(5)


def test_a_union_weighs_normalised_systems():
    first, second = random_lattice(1), random_lattice(2).rescale(lm=5, acoustic=3)
    expected, found = Counter(), Counter()
    for lattice, weight in ((first, 0.75), (second, 0.25)):
        for route, p in probabilities(lattice):
            expected[route.words] += weight * p
    for route, _ in probabilities(union([first, second], [3, 1])):
        found[route.words] += math.exp(route.score)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("method", ["mbr", "cnc"])
def test_systems_vote(method):
    systems = [Lattice.from_words(words) for words in ("A B G X D F", "A G C D F E", "Y B G C D F")]
    assert combine(systems, [1.2, 1, 1], method=method).words == tuple("ABGCDF")
    assert combine(systems, [1, 5, 0], method=method).words == tuple("AGCDFE")


def test_networks_are_averaged_slot_by_slot():
    networks = [sentences({"A B": 0.6, "A C": 0.4}).consensus(), sentences({"X A C": 1}).consensus()]
    assert table(combine_networks(networks, [3, 1])) == [
        {"": 0.75, "X": 0.25},
        {"A": 1},
        {"C": 0.55, "B": 0.45},
    ]


def test_confidences_follow_posteriors():
    path = sentences({"A B C": 0.4, "A D X": 0.3, "A D C": 0.3}).confidences()
    a, b, c = (segment.confidence for segment in path.segments if not segment.silent)
    assert 0 < b < c < a < 1


def test_normalized_cross_entropy():
    def measure(right, wrong):
        hypothesis = Transcript("u", (Segment("A", confidence=right), Segment("X", confidence=wrong)))
        return normalized_cross_entropy([Transcript("u", (Segment("A"), Segment("B")))], [hypothesis])

    assert (measure(1, 0), measure(0.5, 0.5), measure(0.25, 0.75)) == pytest.approx((1, 0, -1))
