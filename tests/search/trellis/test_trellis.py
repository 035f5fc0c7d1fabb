import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from tests.graph.brute_force import best_acoustic, hmms_of, spellings, state_paths
from tests.graph.cases import STATES, WORDS, random_lexicon, random_model
from wfst_asr.acoustic.scores import Scores
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.search.trellis.trellis import NoPathError, Trellis
from wfst_asr.statistics.speech import best_alignment

SEEDS = range(32)


def system(seed, words, frames):
    rng = np.random.default_rng(seed)
    model, lexicon, sentence = random_model(seed), random_lexicon(seed), rng.choice(WORDS, words).tolist()
    graph = Compiler(model, lexicon).state_graph(WordAcceptor.of_sentence(sentence))
    return model, lexicon, sentence, graph, rng.uniform(-4, 0, (frames, STATES)).astype(np.float32)


def dense(occupancies, frames):
    matrix = np.zeros((frames, STATES))
    np.add.at(matrix, (occupancies.frames, occupancies.states), occupancies.weights)
    return matrix


@pytest.mark.parametrize("seed", SEEDS)
def test_both_searches_equal_the_enumeration_of_paths(seed):
    model, lexicon, words, graph, frames = system(seed, seed % 3, 8)
    times = np.arange(len(frames))
    paths = [
        (states, moves, sum(unit.score for unit in units))
        for units in spellings(model, lexicon, words)
        for states, moves in state_paths(model, [*itertools.chain(*hmms_of(model, units))], len(frames))
    ]
    trellis = Trellis(graph, model, Scores.given(frames), beam=np.inf)
    if not paths:
        with pytest.raises(NoPathError):
            trellis.viterbi()
        return
    scores = np.array([frames[times, s].sum() + model.transition_scores[[*m]].sum() + p for s, m, p in paths])
    expected, counts = np.zeros(frames.shape), np.zeros(len(model.transition_scores))
    for (states, moves, _), weight in zip(paths, np.exp(scores - logsumexp(scores)), strict=True):
        expected[times, states] += weight
        np.add.at(counts, [*moves], weight)
    occupancies, total = trellis.forward_backward()
    assert (total, trellis.viterbi().score) == pytest.approx((logsumexp(scores), scores.max()), abs=1e-4)
    assert dense(occupancies, len(frames)) == pytest.approx(expected, abs=2e-4)
    assert without_entries(model, occupancies.transitions) == pytest.approx(
        without_entries(model, counts), abs=2e-4
    )


def without_entries(model, counts):
    """A graph has no arc for an entry that is certain, so forward-backward doesn't count those."""
    counts = counts.copy()
    for first, matrix in zip(model.transition_offsets, model.transitions, strict=False):
        counts[first : first + len(matrix)] *= np.count_nonzero(matrix[0]) > 1
    return counts


@pytest.mark.parametrize("seed", SEEDS)
def test_no_context_reaches_from_one_alignment_into_the_next(seed):
    model, _, _, graph, frames = system(seed, 6, 150)
    parts = [frames, frames[::-1][:140], frames[5:]]
    alignments = [best_alignment(Trellis(graph, model, Scores.given(part), beam=np.inf)) for part in parts]
    starts = [0, 200, 340]
    expected = Occupancies.join([alignment.occupancies(model) for alignment in alignments], starts)
    for found, wanted in zip(Alignment.join(alignments, starts).occupancies(model), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_alignment_names_the_hmms_states_and_transitions_of_its_path(seed):
    model, _, words, graph, frames = system(seed, 6, 150)
    path = Trellis(graph, model, Scores.given(frames), beam=np.inf).viterbi()
    alignment = Alignment.of(graph, path, len(frames))
    pieces = (graph.fst.ilabel[path.arcs] - graph.labels.first_piece) >> 1
    pieces = pieces[pieces >= 0]
    assert (
        alignment.hmms(model).tolist() == graph.topology.hmm[pieces[graph.topology.ends_hmm(pieces)]].tolist()
    )

    segments, (times, states, _, counts) = alignment.segments(model), alignment.occupancies(model)
    acoustic = frames[times, states].sum() + counts[counts > 0] @ model.transition_scores[counts > 0]
    assert [segment.label for segment in segments if not segment.silent] == words
    assert sum(segment.acoustic for segment in segments) == pytest.approx(acoustic, abs=1e-2)
    assert sum(segment.score for segment in segments) == pytest.approx(path.score, abs=1e-2)
    for phone in (phone for word in segments for phone in word.parts):
        own = frames[phone.start // 100_000 : phone.end // 100_000]
        assert phone.score == pytest.approx(
            best_acoustic(model, [model.hmm_named(phone.model)], own), abs=1e-3
        )


@pytest.mark.parametrize("seed", range(12))
def test_pruned_posteriors_still_sum_to_one_at_each_frame(seed):
    model, _, _, graph, frames = system(seed, 12, 300)
    exact = Trellis(graph, model, Scores.given(frames), beam=np.inf).forward_backward()[1]
    occupancies, total = Trellis(graph, model, Scores.given(frames), beam=6).forward_backward()
    assert total <= exact + 1e-6
    assert dense(occupancies, len(frames)).sum(axis=1) == pytest.approx(1, abs=2e-3)


def test_a_transcript_too_long_for_its_audio_says_so():
    model, _, _, graph, frames = system(0, 20, 10)
    with pytest.raises(NoPathError, match=r"needs at least .* the audio has 10"):
        Trellis(graph, model, Scores.given(frames)).viterbi()
