from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.lattice.cases import routes
from tests.search.marked_cases import (
    LEXICON,
    PHONES,
    STATES,
    TICKS,
    best_score,
    hmm_score,
    marked_spans,
    random_model,
    word_lattice,
)
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.graph.compiler import Compiler
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.lattice import Lattice, Marks
from wfst_asr.search.alignment import Alignment
from wfst_asr.search.lattice.forward_backward import Hmms, LatticeTrellis
from wfst_asr.search.lattice.marking import distinct_rows, mark
from wfst_asr.search.trellis.trellis import Trellis
from wfst_asr.training.lattices import reference_lattice


def forward_backward(lattice, model, scores, scale=None):
    trellis = LatticeTrellis(lattice, Hmms(model), scores)
    posteriors, total = trellis.posteriors(trellis.link_scores(scale))
    return trellis.occupancies(posteriors)[0], total


def random_scores(seed, frames=16):
    return np.random.default_rng(seed).normal(-5, 2, (frames, STATES)).astype(np.float32)


def cross_word_hmms(model, lattice, links):
    """For each link of a path that takes frames: the link, and its HMMs by the definition of the table."""
    links = [n for n in links if lattice.times[lattice.target[n]] > lattice.times[lattice.source[n]]]
    words = [
        LEXICON[lattice.words[lattice.word[n]]][lattice.variant[n] - 1].phones if lattice.word[n] else ["sil"]
        for n in links
    ]
    chain, place = [5, *(PHONES.index(phone) for word in words for phone in word), 5], 1
    for link, word in zip(links, words, strict=True):
        hmms = []
        for n in range(len(word)):
            hmms.append(
                model.context.table[(n == 0) + 2 * (n == len(word) - 1), *chain[place - 1 : place + 2]]
            )
            place += 1
        goes_on = model.context.silence.short_pause and lattice.word[link] and chain[place] != 3
        yield link, hmms + [10] * bool(goes_on)


@pytest.mark.parametrize("seed", range(12))
def test_each_path_gets_its_contexts_and_best_durations(seed):
    model, scores = random_model(seed, short_pause=seed % 2), random_scores(seed)
    lattice = word_lattice(seed, variants=seed % 3 > 0)
    marked = mark(lattice, model, LEXICON, Scores.given(scores), trailing_pauses=False)
    assert Counter(route.ids for route in routes(marked)) == Counter(route.ids for route in routes(lattice))
    checked = set()
    for route in routes(marked):
        for link, hmms in cross_word_hmms(model, marked, route.links):
            spans = marked_spans(model, marked, link)
            assert [span[0] for span in spans] == hmms
            if link not in checked:
                first, last = marked.times[[marked.source[link], marked.target[link]]] // TICKS
                assert marked.acoustic[link] == pytest.approx(best_score(model, scores, hmms, first, last))
                parts = [hmm_score(model, scores, *span, best=True) for span in spans]
                assert [row[2] for row in marked.marks.row(link)] == pytest.approx(parts)
                checked.add(link)


@pytest.mark.parametrize("kind", ["cross-word", "word-internal", "monophone"])
@pytest.mark.parametrize("short_pause", [False, True])
def test_an_aligned_sentence_is_marked_as_the_aligner_has_it(kind, short_pause):
    """Without variants or links for its pauses, too, as in HTK's lattices."""
    for seed in range(5):
        model = random_model(seed, kind=kind, short_pause=short_pause)
        scores = Scores.given(random_scores(seed, 150))
        graph = Compiler(model, LEXICON).state_graph(WordAcceptor.of_sentence(tuple("BACAABC")))
        alignment = Alignment.of(graph, Trellis(graph, model, scores, beam=1e4).viterbi(), 150)
        words = alignment.segments(model)
        expected = [(phone.model, phone.end) for word in words for phone in word.parts]
        kept = [word for n, word in enumerate(words) if n == 0 or not word.silent]
        merged = Lattice(
            words=("!NULL", *("<s>" if word.silent else word.label for word in kept)),
            times=[*(word.start for word in kept), words[-1].end],
            source=np.arange(len(kept)),
            target=np.arange(len(kept)) + 1,
            word=np.arange(len(kept)) + 1,
        )
        own = reference_lattice(alignment, model)
        for lattice, trailing in ((own, False), (merged, None)):
            best = mark(lattice, model, LEXICON, scores, trailing_pauses=trailing).best()
            assert [(phone.model, phone.end) for word in best.segments for phone in word.parts] == expected
            assert sum(word.acoustic for word in best.segments) == pytest.approx(alignment.phone_scores.sum())


@pytest.mark.parametrize("seed", range(5))
def test_contexts_that_change_nothing_split_no_node(seed):
    model = random_model(seed, short_pause=False)
    table = np.broadcast_to(model.context.table[:1, :1, :, :1], model.context.table.shape)
    model = replace(model, context=replace(model.context, table=table))
    lattice = word_lattice(seed, nodes=12, extra=40)
    marked = mark(lattice, model, LEXICON, Scores.given(random_scores(seed, 44)), trailing_pauses=False)
    assert (marked.node_count, marked.link_count) == (lattice.node_count, lattice.link_count)


@pytest.mark.parametrize("seed", range(6))
def test_forward_backward_is_the_sum_over_paths_and_its_derivative(seed):
    model, scores = random_model(seed), random_scores(seed).astype(float)
    lattice = mark(word_lattice(seed), model, LEXICON, Scores.given(random_scores(seed + 1)))

    def total(model, scores):
        links = range(lattice.link_count)
        acoustic = [
            sum(hmm_score(model, scores, *span) for span in marked_spans(model, lattice, n)) for n in links
        ]
        return np.logaddexp.reduce(
            [0.2 * route.score for route in routes(lattice.replace(acoustic=acoustic))]
        )

    occupancies, found = forward_backward(lattice, model, Scores.given(scores), scale=0.2)
    assert found == pytest.approx(total(model, scores), abs=1e-5)
    assert len(set(zip(occupancies.frames, occupancies.states, strict=True))) == len(occupancies.frames)
    np.testing.assert_allclose(np.bincount(occupancies.frames, occupancies.weights), 1, atol=1e-4)
    rng, step = np.random.default_rng(seed), 1e-5
    change = rng.normal(size=scores.shape)
    slope = (total(model, scores + step * change) - total(model, scores)) / step / 0.2
    assert occupancies.weights @ change[occupancies.frames, occupancies.states] == pytest.approx(
        slope, abs=1e-3
    )
    changes = [rng.normal(size=matrix.shape) for matrix in model.transitions]
    moved = replace(
        model, transitions=[m * np.exp(step * c) for m, c in zip(model.transitions, changes, strict=True)]
    )
    slope = (total(moved, scores) - total(model, scores)) / step / 0.2
    assert occupancies.transitions @ np.concatenate(changes, axis=None) == pytest.approx(slope, abs=1e-3)


def test_a_word_too_short_for_its_phones_is_dropped():
    parts = {"words": ("!NULL", "C"), "times": [0, 2 * TICKS], "source": [0, 0], "target": [1, 1], "word": 1}
    scores = Scores.given(random_scores(0, 2))
    assert mark(Lattice(**parts, variant=[1, 2]), random_model(0), LEXICON, scores).variant.tolist() == [1]
    with pytest.raises(WfstAsrError, match="fit between the times"):
        mark(Lattice(**parts, variant=2), random_model(0), LEXICON, scores)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lattice: lattice.replace(times=0 * lattice.times), "no times"),
        (lambda lattice: lattice.replace(times=lattice.times[::-1]), "run backwards"),
        (lambda lattice: lattice.replace(times=lattice.times * 10**6), "the speech only 16"),
        (lambda lattice: lattice.replace(variant=7), "no pronunciation 7 of"),
        (lambda lattice: lattice.replace(variant=-1), "no pronunciation"),
        (lambda lattice: lattice.map_words(str.lower), "no pronunciation of"),
    ],
)
def test_a_lattice_that_does_not_fit_is_refused(change, cause):
    with pytest.raises(WfstAsrError, match=cause):
        mark(change(word_lattice(1)), random_model(0), LEXICON, Scores.given(random_scores(0)))


def test_marks_that_do_not_fit_are_refused():
    model, scores = random_model(0), Scores.given(random_scores(0))
    lattice = mark(word_lattice(1), model, LEXICON, scores)
    marks = lattice.marks
    cases = {
        "no model marks": lattice.replace(marks=None),
        "no HMM named": lattice.replace(marks=marks._replace(names=("z",) * len(marks.names))),
        "add up": lattice.replace(marks=marks._replace(duration=marks.duration + TICKS)),
        "the speech has 16": lattice.replace(
            times=2 * lattice.times, marks=marks._replace(duration=2 * marks.duration)
        ),
        "no path": Lattice(
            words=("!NULL",),
            times=[0, 0],
            source=[0],
            target=[1],
            word=0,
            marks=Marks.of([[("sil", 0, 0.0)]]),
        ),
    }
    for cause, case in cases.items():
        with pytest.raises(WfstAsrError, match=cause):
            forward_backward(case, model, scores)


def test_marks_may_name_phones_in_context():
    model = random_model(0)
    assert Hmms(model).number("p-q+sil") == model.context.table[0, 0, 1, 3]


def test_rows_too_wide_for_one_integer_are_told_apart():
    columns = np.random.default_rng(0).integers(-1, 2, (4, 300)) ** 2 * 10**9
    places, ranks = distinct_rows(*columns)
    np.testing.assert_array_equal(columns.T[places], np.unique(columns.T, axis=0))
    np.testing.assert_array_equal(columns.T[places[ranks]], columns.T)
