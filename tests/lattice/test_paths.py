import itertools
import math
import pickle
from xml.etree import ElementTree

import numpy as np
import pynini
import pytest

from tests.lattice.cases import assert_same, best_scores, probabilities, random_lattice, routes
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.lattice import EmptyLatticeError, Lattice, combine, read

SEEDS = range(60)


def test_best_posteriors_and_statistics_equal_enumeration():
    for lattice in map(random_lattice, SEEDS):
        every = probabilities(lattice)
        assert lattice.best().score == every[0][0].score
        assert best_scores(lattice)[lattice.best().words] == every[0][0].score
        expected = np.zeros(lattice.link_count)
        for route, probability in every:
            expected[route.links] += probability
        np.testing.assert_allclose(lattice.posteriors(), expected)
        assert 10 ** lattice.info()["log10_paths"] == pytest.approx(len(every))


def test_a_selection_keeps_just_the_links_that_are_still_on_a_path():
    for lattice, dropped in itertools.product(map(random_lattice, range(10)), range(15)):
        expected = {route.ids for route in routes(lattice) if dropped not in route.links}
        if expected:
            part = lattice.select(np.arange(15) != dropped)
            assert {route.ids for route in routes(part)} == expected
            assert set(part.link_fields["id"]) == {link for ids in expected for link in ids}


def test_a_grid_of_scales_gives_each_best_path():
    grid = [Scales(lm, penalty) for lm in (0.5, 4) for penalty in (-3, 2)]
    for lattice in map(random_lattice, range(20)):
        for scales, words in zip(grid, lattice.best_words(grid), strict=True):
            scores = best_scores(lattice.replace(scales=scales))
            assert scores[words] == max(scores.values())


def test_pruning_keeps_exactly_the_links_of_good_paths():
    for lattice in map(random_lattice, SEEDS):
        every = routes(lattice)
        good = {link for route in every if route.score >= every[0].score - 4 for link in route.ids}
        assert set(lattice.prune(4).link_fields["id"]) == good
        for smaller in (lattice.prune(max_links=8), lattice.prune(density=8 / lattice.seconds)):
            assert smaller.link_count <= 8
            assert smaller.best().score == every[0].score


@pytest.mark.parametrize("ties", [False, True])
def test_determinizing_leaves_the_best_original_path_of_each_sequence(ties):
    for seed in range(150):
        lattice = random_lattice(seed, ties=ties)
        originals = {route.ids: route for route in routes(lattice)}
        result = lattice.determinize()
        kept = routes(result)
        assert sorted((r.words, r.score) for r in kept) == sorted(best_scores(lattice).items())
        for route in kept:
            old = originals[route.ids].links
            assert result.transcript(route.links) == lattice.transcript(old)


def test_determinizing_under_a_beam_keeps_all_within_it():
    for lattice in map(random_lattice, SEEDS):
        scores, kept = best_scores(lattice), routes(lattice.determinize(3))
        assert len({route.words for route in kept}) == len(kept)
        good = {words: score for words, score in scores.items() if score >= max(scores.values()) - 3}
        assert good.items() <= {(route.words, route.score) for route in kept}


@pytest.mark.parametrize("ties", [False, True])
def test_a_state_limit_tightens_the_beam_and_says_so(ties, caplog):
    lattice = random_lattice(1, nodes=60, extra=400, ties=ties)
    result = lattice.determinize(max_states=40)
    assert "tightened the beam" in caplog.text
    assert result.best().score == lattice.best().score


def test_nbest_lists_distinct_sequences_in_order():
    for lattice in map(random_lattice, SEEDS):
        scores, found = best_scores(lattice), lattice.nbest(6)
        assert [entry.score for entry in found] == list(scores.values())[:6]
        assert len({entry.words for entry in found}) == len(found)
        assert all(scores[entry.words] == entry.score for entry in found)


def test_fsts_hold_the_same_sequences():
    for lattice in map(random_lattice, range(20)):
        assert best_scores(Lattice.from_pynini(lattice.to_pynini())) == best_scores(lattice)
        fst = lattice.to_acceptor().to_pynini()
        assert fst.properties(pynini.NO_EPSILONS, True) == pynini.NO_EPSILONS
        only_lm = lattice.replace(scales=Scales(lm=1, pronunciation=0, acoustic=0))
        assert best_scores(Lattice.from_pynini(fst)) == pytest.approx(best_scores(only_lm))


def test_links_get_their_times_and_scores_back_from_pynini():
    for lattice in map(random_lattice, range(20)):
        fst = lattice.to_pynini(links=True)
        assert (
            Lattice.from_pynini(pynini.shortestpath(fst), original=lattice).best().score
            == lattice.best().score
        )
        restored = Lattice.from_pynini(fst, original=lattice)
        expected = {route.ids: lattice.transcript(route.links) for route in routes(lattice)}
        assert {route.ids: restored.transcript(route.links) for route in routes(restored)} == expected


def test_words_and_weights_that_pynini_changed_are_kept():
    lattice = Lattice.from_words(Transcript("u", (Segment("A", 10, 20), Segment("B", 20, 40)))).rescale(lm=4)
    a, b = map(lattice.words.index, "AB")
    edit = pynini.Fst()
    edit.set_start(edit.add_state()).set_final(0)
    edit.add_arc(0, pynini.Arc(a, 1, 6, 0)).add_arc(0, pynini.Arc(b, 2, 0, 0))
    fst = pynini.compose(lattice.to_pynini(links=True), edit)
    best = Lattice.from_pynini(fst, ["", "X", "B"], original=lattice).best()
    spoken = [(s.label, s.start, s.end, s.lm) for s in best.segments if not s.silent]
    assert spoken == [("X", 10, 20, -1.5), ("B", 20, 40, 0)]
    for other in (lattice.to_pynini(), random_lattice(0).to_pynini(links=True)):
        with pytest.raises(WfstAsrError, match="links=True"):
            Lattice.from_pynini(other, original=lattice)


def test_a_bare_fst_gives_neither_times_nor_confidences(tmp_path):
    Lattice.from_pynini(random_lattice(1).to_pynini(), name="u").write(tmp_path / "u.lat")
    lattice = read(tmp_path / "u.lat")
    results = [lattice.confidences(), lattice.mbr(), lattice.consensus().best()]
    results += [combine([lattice, random_lattice(1)], method=method).best() for method in ("mbr", "cnc")]
    for result in results:
        assert {(s.start, s.end, s.confidence) for s in result.segments} == {(None, None, None)}
    assert all(s.confidence for s in lattice.mbr(scale=0.5).segments if not s.silent)


def test_a_word_network_is_deterministic_and_keeps_each_lm_score():
    for lattice in map(random_lattice, range(30)):
        network, unique = lattice.word_network(), lattice.determinize()
        assert len(set(zip(network.source, network.word, strict=True))) == network.link_count
        assert len(set(zip(network.target, network.word, strict=True))) == network.node_count - 1
        for route in routes(network):
            assert [network.words[word] for word in network.word[route.links]] == [
                "<s>",
                *route.words,
                "</s>",
            ]
        found = {route.words: network.lm[route.links].sum() for route in routes(network)}
        assert found == pytest.approx({r.words: unique.lm[r.links].sum() for r in routes(unique)}, abs=2e-3)


def test_a_picture_is_not_written_under_the_name_of_another_format(tmp_path):
    with pytest.raises(WfstAsrError, match="SVG"):
        random_lattice(0).draw(tmp_path / "x.png")
    assert not list(tmp_path.iterdir())


def test_a_lattice_is_immutable_and_edited_by_copying():
    lattice = random_lattice(3)
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(lattice)).lm[0] = 1
    with pytest.raises(AttributeError, match="replace"):
        lattice.name = "other"
    assert_same(lattice.replace(lm=2 * lattice.lm).replace(lm=lattice.lm), lattice)
    without = lattice.select(lattice.word != lattice.words.index("A"))
    assert {r.ids for r in routes(without)} == {r.ids for r in routes(lattice) if "A" not in r.words}
    with pytest.raises(EmptyLatticeError):
        lattice.select(lattice.source != 0)


@pytest.mark.parametrize(
    "change",
    [{"word": 99}, {"source": -1}, {"lm": math.nan}, {"acoustic": [1.0]}, {"scales": Scales(lm=math.nan)}],
)
def test_bad_arrays_are_refused(change):
    with pytest.raises(WfstAsrError):
        random_lattice(0).replace(**change)


def test_words_are_mapped_merged_and_hidden():
    lattice = Lattice.from_words("A B C D")
    assert lattice.map_words({"A": "B", "C": ""}).best().words == ("B", "B", "D")
    assert lattice.map_words(str.lower).words == ("!NULL", "<s>", "a", "b", "c", "d", "</s>")
    assert lattice.replace(outputs={"A": "", "B": "bee"}).best().words == ("bee", "C", "D")


def test_a_transcript_keeps_its_times():
    spoken = (Segment("A", 10, 20), Segment("B", 25, 40))
    best = Lattice.from_words(Transcript("u", spoken)).best()
    assert [(s.label, s.start, s.end) for s in best.segments if not s.silent] == [
        ("A", 10, 20),
        ("B", 25, 40),
    ]
    assert Lattice.from_words(["<s>", "A", "</s>"]).link_count == 3


def test_words_stay_text_in_a_picture():
    word = '<script>&"\x01'
    lattice = random_lattice(0).map_words({"A": word}).replace(name="</text>")
    texts = [node.text for node in ElementTree.fromstring(lattice._repr_svg_()).iter()]
    assert '<script>&"\ufffd' in texts
    assert "B" in Lattice.from_words("B").draw()
