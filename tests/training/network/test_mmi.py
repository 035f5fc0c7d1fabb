"""The graphs and the objective of lattice-free MMI, against dense recursions and brute force."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.sparse import csr_array

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.kernels.simd import WIDTH
from wfst_asr.search import hmm
from wfst_asr.training.network.forward_backward import FrameGraph, forward_backward
from wfst_asr.training.network.graphs import PhoneLm, denominator_graph
from wfst_asr.training.network.mmi import TOLERANCE, ChunkSupervision, LatticeFreeMmi
from wfst_asr.training.network.topology import TRANSITIONS

NAMES = ("a", "b", "sil")
FRAMES = 7
STATES = 2 * 4 * 3


@pytest.fixture(scope="module")
def biphones():
    """Each phone has an HMM of its own after each phone, and after none."""
    table = np.arange(12).reshape(1, 4, 3, 1)
    states, names = np.arange(STATES).reshape(12, 2), tuple(map(str, range(12)))
    return HmmSet(Context("cross-word", NAMES, table), (TRANSITIONS,), states, np.zeros(12), names, STATES, 1)


@pytest.fixture(scope="module")
def denominator(biphones):
    sentences = list(np.random.default_rng(0).integers(3, size=(10, 20)))
    return denominator_graph(biphones, PhoneLm.train(sentences, NAMES).acceptor)


def random_supervision(random):
    count = ChunkSupervision.phone_count(FRAMES)
    starts = np.cumsum(random.integers(1, 4, (count + 1, WIDTH)), axis=0)
    states = 2 * random.integers(12, size=(count, 1, WIDTH)) + np.arange(2)[:, None]
    probabilities = random.uniform(0.1, 1, (count, WIDTH)).astype(np.float32)
    return ChunkSupervision(states, (starts - starts[1] - 1).astype(np.int32), probabilities)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from([0.0, 0.1]))
def test_the_recursions_agree_with_dense_ones(seed, frames, leak):
    random = np.random.default_rng(seed)
    moves = random.random((5, 5)) * (random.random((5, 5)) < 0.4) + 0.1 * np.eye(5)
    states, initial = random.integers(3, size=5), random.dirichlet(np.ones(5))
    scores = random.normal(0, 3, (frames, 3, WIDTH))
    totals, occupancies = forward_backward(
        FrameGraph.of(states, initial, csr_array(moves), leak), np.exp(scores)
    )
    dense = hmm.Hmm.from_probabilities(initial, moves + leak * initial)
    for lane in (0, 17, WIDTH - 1):
        own = scores[:, states, lane]
        assert totals[lane] == pytest.approx(hmm.forward(dense, own).log_likelihood, abs=1e-4)
        expected = hmm.state_posteriors(dense, own) @ np.eye(3)[states]
        np.testing.assert_allclose(occupancies[:, :, lane], expected, atol=1e-5)


def test_the_denominator_gives_phones_their_trigram_probabilities(biphones):
    phones = np.random.default_rng(1).integers(3, size=60)
    lm = PhoneLm.train([phones[:25], phones[25:]], NAMES)
    triples = Counter(zip(np.roll(phones, 2), np.roll(phones, 1), phones, strict=True))
    counted = [
        triples[a, b, c] / sum(triples[a, b, other] for other in range(3))
        for a, b, c in zip(np.roll(phones, 2), np.roll(phones, 1), phones, strict=True)
    ]
    np.testing.assert_allclose(np.concatenate(lm.probabilities), counted, rtol=1e-6)

    # Each lane has one path: the phones from the third on, with the one at `lane` three frames long.
    graph = denominator_graph(biphones, lm.acceptor)._replace(leak=0.0)
    likelihoods = np.zeros((12, STATES, WIDTH))
    for lane in range(WIDTH):
        path = [2 * (3 * phones[n - 1] + phones[n]) for n in range(2, 12)]
        path[lane % 10 + 1 : lane % 10 + 1] = [path[lane % 10] + 1] * 2
        likelihoods[np.arange(12), path, lane] = 1
    whole, start = (forward_backward(graph, part)[0] for part in (likelihoods, likelihoods[:1]))
    np.testing.assert_allclose(whole - start, np.log(counted[3:12]).sum() + 11 * np.log(0.5), atol=1e-4)


def test_common_histories_are_remembered_for_longer():
    # After "a b", the next phone is known only from the one before them.
    phones = np.tile([2, 0, 1, 0, 0, 1, 1], 100)
    common = np.concatenate([phones, [1, 2, 2]])  # The rarest history is always left out.
    assert np.median(PhoneLm.train([common], NAMES).probabilities[0][3::7]) == 1
    assert np.median(PhoneLm.train([phones[:70]], NAMES).probabilities[0][3::7]) == 0.5


def paths_within_tolerance(starts):
    """Each path as its first phone, whether it starts within that, and where the next ones start."""
    for first in range(len(starts) - 1):
        for count in range(min(FRAMES, len(starts) - 1 - first)):
            for entries in combinations(range(1, FRAMES), count):
                near = all(abs(frame - starts[first + 1 + n]) <= TOLERANCE for n, frame in enumerate(entries))
                if near and starts[first + count + 1] + TOLERANCE >= FRAMES:
                    if abs(starts[first]) <= TOLERANCE:
                        yield first, False, entries
                    if starts[first] < TOLERANCE and starts[first + 1] + TOLERANCE > 0:
                        yield first, True, entries


def test_the_numerator_sums_all_timings_within_the_tolerance(denominator):
    random = np.random.default_rng(2)
    supervision, scores = random_supervision(random), random.normal(0, 1, (FRAMES, STATES, WIDTH)).astype("f")
    found = LatticeFreeMmi(denominator, FRAMES)(scores, supervision)
    expected, total = np.zeros_like(scores), -forward_backward(denominator, np.exp(scores))[0].sum()
    for lane in range(WIDTH):
        for first, within, entries in paths_within_tolerance(supervision.starts[:, lane]):
            enters = np.isin(np.arange(FRAMES), [*entries, *[0] * (not within)])
            phones = first + np.cumsum(np.isin(np.arange(FRAMES), entries))
            path = np.arange(FRAMES), supervision.states[phones, 1 - enters, lane], lane
            lm = supervision.probabilities[phones[enters], lane].prod()
            expected[path] += np.exp(scores[path].sum()) * lm * 0.5 ** (FRAMES - 1)
    sums = expected[0].sum(axis=0)
    np.testing.assert_allclose(found.occupancies, expected / sums, atol=1e-5)
    assert found.value == pytest.approx(total + np.log(sums).sum(), abs=1e-2)


def test_the_gradient_agrees_with_finite_differences(denominator):
    random, mmi = np.random.default_rng(3), LatticeFreeMmi(denominator, FRAMES)
    supervision, scores = random_supervision(random), random.normal(0, 2, (FRAMES, STATES, WIDTH)).astype("f")
    gradient, step = mmi(scores, supervision).gradient, 0.02
    largest = np.argsort(-np.abs(gradient), axis=None)[::40][:30]
    for place in [*largest, *random.integers(scores.size, size=30)]:
        change = np.zeros_like(scores)
        change.flat[place] = step
        slope = (mmi(scores + change, supervision).value - mmi(scores - change, supervision).value) / (
            2 * step
        )
        assert slope == pytest.approx(gradient.flat[place], abs=3e-4)


def test_a_chunk_without_a_path_counts_for_nothing(denominator):
    random, mmi = np.random.default_rng(4), LatticeFreeMmi(denominator, FRAMES)
    supervision, scores = (
        random_supervision(random),
        random.normal(0, 40, (FRAMES, STATES, WIDTH)).astype("f"),
    )
    supervision.starts[:, 5] += 100
    found = mmi(scores, supervision)
    assert np.isfinite(found.value) and np.isfinite(found.gradient).all()
    assert not found.gradient[:, :, 5].any() and found.gradient[:, :, 6].any()
