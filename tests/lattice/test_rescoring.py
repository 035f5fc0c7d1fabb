import itertools
import math
from unittest.mock import Mock

import numpy as np
import pynini
import pytest

from tests.lattice.cases import best_scores, random_lattice, routes
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.results import read_transcripts
from wfst_asr.fst.arrays import symbol_table
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.language.ngram.arpa import read_lm
from wfst_asr.lattice import Lattice, read
from wfst_asr.lattice.structure import OPEN_VOCABULARY


@pytest.fixture(scope="module")
def fourgram(tmp_path_factory):
    """A model whose back-off often scores better than the n-gram itself, and its plain definition."""
    rng = np.random.default_rng(0)
    table = {(word,): (-rng.random(), rng.random() - 0.5) for word in ("<s>", "</s>", "A", "B", "C")}
    for order in (2, 3, 4):
        for history, word in itertools.product([h for h in table if len(h) == order - 1], ("</s>", *"ABC")):
            if history[-1] != "</s>" and rng.random() < 0.6:
                table[*history, word] = (-3 * rng.random(), rng.random() - 0.5 if order < 4 else 0)
    orders = [[gram for gram in table if len(gram) == order] for order in (1, 2, 3, 4)]
    lines = ["\\data\\", *(f"ngram {n}={len(grams)}" for n, grams in enumerate(orders, 1))]
    for n, grams in enumerate(orders, 1):
        lines.append(f"\\{n}-grams:")
        lines += [f"{table[g][0]} {' '.join(g)} {table[g][1] if n < 4 else ''}" for g in grams]
    path = tmp_path_factory.mktemp("lm") / "lm.arpa"
    path.write_text("\n".join([*lines, "\\end\\"]))

    def log10(gram):
        return table[gram][0] if gram in table else table.get(gram[:-1], (0, 0))[1] + log10(gram[1:])

    def score(words):
        words = ("<s>", *words, "</s>")
        return math.log(10) * sum(log10(words[max(0, end - 4) : end]) for end in range(2, len(words) + 1))

    return read_lm(path), score


@pytest.mark.parametrize("weight", [1, 0.25])
def test_each_path_gets_its_exact_ngram_score(fourgram, weight):
    lm, score = fourgram
    for lattice in map(random_lattice, range(40)):
        result = lattice.rescore(lm, weight=weight)
        found = [(route.ids, result.lm[route.links].sum()) for route in routes(result)]
        expected = {
            route.ids: weight * score(route.words) + (1 - weight) * lattice.lm[route.links].sum()
            for route in routes(lattice)
        }
        assert len(found) == len(expected)
        assert dict(found) == pytest.approx(expected, abs=1e-4)


def test_a_beam_gives_a_smaller_lattice_with_the_same_best_path(fourgram):
    lattice = random_lattice(0, nodes=40, extra=200)
    full, pruned = lattice.rescore(fourgram[0]), lattice.rescore(fourgram[0], beam=12)
    assert pruned.link_count < full.link_count
    assert pruned.best().score == pytest.approx(full.best().score)


def test_unknown_words_are_named(fourgram, caplog):
    assert "Z" not in random_lattice(3).map_words({"A": "Z"}).rescore(fourgram[0]).words
    assert "lacks Z" in caplog.text
    with pytest.raises(WfstAsrError, match="lacks Z"):
        Lattice.from_words("A Z").rescore(fourgram[0])


@pytest.mark.parametrize("has_unknown", [True, False])
def test_spelled_words_keep_their_scores(tmp_path, has_unknown):
    grams = ["-99 <s>", "-1 </s>", "-2 A", "-3 B", *["-1.5 <unk>"] * has_unknown]
    lines = ["\\data\\", f"ngram 1={len(grams)}", "\\1-grams:", *grams, "\\end\\"]
    (tmp_path / "lm.arpa").write_text("\n".join(lines))
    lattice = Lattice(
        words=["!NULL", "A", "XQZ", "Y", "</s>"],
        times=[0, 1, 2],
        source=[0, 0, 0, 1],
        target=[1, 1, 1, 2],
        word=[1, 2, 3, 4],
        lm=[-30, -20, -1, 0],
        header=OPEN_VOCABULARY,
    )
    log10 = math.log(10)
    expected = {("A",): -3 * log10, ("XQZ",): -20 - log10, ("Y",): -1 - log10}
    assert best_scores(lattice.rescore(read_lm(tmp_path / "lm.arpa"))) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 3, 1000])
def test_the_sentences_that_cover_a_lattice_get_their_scores(fourgram, count):
    _, score = fourgram
    for lattice in map(random_lattice, range(30)):
        scorer = Mock(side_effect=lambda batch: list(map(score, batch)))
        unique = {route.words: route for route in routes(lattice.determinize())}
        result = lattice.rescore(scorer, sentences=count, weight=0.75)
        scorer.assert_called_once()
        (batch,) = scorer.call_args.args
        assert len(set(batch)) == len(batch) <= count and batch[0] == lattice.best().words
        found, old = (
            {route.words: result.lm[route.links].sum() for route in routes(result)},
            lattice.determinize().lm,
        )
        for words in batch:
            assert found[words] == pytest.approx(0.75 * score(words) + 0.25 * old[unique[words].links].sum())
        assert found.keys() == unique.keys() or count < 1000


def test_alternatives_that_were_scored_apart_are_combined():
    lattice = Lattice(
        words=["!NULL", *"ABCD"],
        times=[0, 1, 2],
        source=[0, 0, 1, 1],
        target=[1, 1, 2, 2],
        word=[1, 2, 3, 4],
        acoustic=[0, -1, 0, -1],
    )
    result = lattice.rescore(
        lambda batch: [2.0 * len({"B", "D"} & set(words)) - 9 for words in batch], sentences=3
    )
    assert (result.best().words, result.best().score) == (("B", "D"), -7)
    with pytest.raises(WfstAsrError, match="for each of 3 sentences"):
        lattice.rescore(lambda batch: [0.0])


def test_an_acceptor_filters_and_weighs():
    no_c = pynini.Fst()
    no_c.set_start(no_c.add_state()).set_final(0, 0.5).set_input_symbols(symbol_table(["<eps>", "B", "A"]))
    no_c.add_arc(0, pynini.Arc(1, 1, 1, 0)).add_arc(0, pynini.Arc(2, 2, 2, 0))
    lattice = random_lattice(3)
    result = lattice.rescore(no_c)
    assert {route.ids: -result.lm[route.links].sum() for route in routes(result)} == {
        route.ids: 0.5 + route.words.count("B") + 2 * route.words.count("A")
        for route in routes(lattice)
        if "C" not in route.words
    }
    words = routes(lattice)[-1].words
    assert set(best_scores(lattice.rescore(WordAcceptor.of_sentence(words)))) == {words}


def test_nbest_rescoring_by_a_function(fourgram):
    lm, score = fourgram
    for lattice in map(random_lattice, range(15)):
        expected = best_scores(lattice.determinize().rescore(lm))
        assert best_scores(lattice.rescore_nbest(score, 1000)) == pytest.approx(expected, abs=1e-4)
    batched = lattice.rescore_nbest(lambda batch: list(map(score, batch)), 1000, batch=True)
    assert best_scores(batched) == pytest.approx(expected, abs=1e-4)
    only_short = lattice.rescore_nbest(lambda words: 0 if len(words) < 3 else -math.inf, 1000)
    assert set(best_scores(only_short)) == {words for words in expected if len(words) < 3}


@pytest.mark.parametrize(
    ("folder", "result"), [("raw", "raw"), ("pruned", "pruned"), ("trigram", "trigram"), ("raw", "trigram")]
)
def test_best_paths_equal_hlrescores(shared, folder, result):
    lm = read_lm(shared / "htk/lm/trigram.arpa.gz")
    for expected in read_transcripts(next((shared / "htk/results/rescore").glob(f"{result}.mlf*"))):
        lattice = read(shared / "htk/lattices" / folder, expected.name)
        lattice = lattice if folder == result else lattice.rescore(lm)
        for best in (lattice.best(), lattice.determinize().best()):
            spoken = [segment for segment in best.segments if not segment.silent]
            assert [(s.label, s.start, s.end) for s in spoken] == [
                (s.label, s.start, s.end) for s in expected.segments
            ]
            assert [s.score for s in spoken] == pytest.approx([s.score for s in expected.segments], abs=0.02)


def test_pruning_and_statistics_equal_hlrescores(shared):
    report = (shared / "htk/results/rescore/raw.stats.txt").read_text()
    for entry in report.split("File: ")[1:]:
        name, *fields = entry.split()
        expected = dict(zip(fields[::2], fields[1::2], strict=True))
        lattice = read(shared / "htk/lattices/raw" / f"{name}.gz")
        info = lattice.info()
        keys = {"nodes": "nodes", "links": "arcs:", "max_in_degree": "max_inDegree"}
        assert all(info[ours] == int(expected[theirs]) for ours, theirs in keys.items())
        assert 10 ** info["log10_paths"] == pytest.approx(float(expected["nPaths"][:-2]), rel=1e-5)
        assert lattice.prune(100).link_count == read(shared / "htk/lattices/pruned", lattice.name).link_count
