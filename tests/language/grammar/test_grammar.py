import math
from collections import Counter

import numpy as np
import pynini
import pytest

from tests.fst.machines import is_deterministic
from tests.language.sentences import sentences
from wfst_asr.base.errors import InputError
from wfst_asr.language.grammar.grammar import Grammar


def test_phrases_cost_nothing_unless_weighted():
    grammar = Grammar.from_phrases(["a b", ["a", "c"], "", "d b", "d c"])
    assert sentences(grammar) == dict.fromkeys(["a b", "a c", "", "d b", "d c"], 0)
    assert is_deterministic(grammar.acceptor.fst) and grammar.acceptor.fst.state_count == 3
    costs = {"a": math.log(4), "a b": math.log(4 / 3)}
    assert sentences(Grammar.from_phrases({"a": 1, "a b": 3, "c": 0})) == pytest.approx(costs, abs=1e-5)
    with pytest.raises(InputError, match="accepts nothing"):
        Grammar.from_phrases([])


def test_pynini_acceptors_of_text():
    name = pynini.accep("zoë", weight=1) | pynini.accep("al  bo", weight=2)
    grammar = Grammar.from_pynini("call" + (" " + name).plus)
    assert sentences(grammar, 3) == {"call zoë": 1, "call al bo": 2, "call zoë zoë": 2}


def test_pynini_acceptors_of_words():
    symbols = pynini.SymbolTable()
    for label, word in [(0, "<epsilon>"), (700, "yes"), (5, "no")]:
        symbols.add_symbol(word, label)
    fst = pynini.accep("yes no", weight=1, token_type=symbols).closure(0, 2)
    grammar = Grammar.from_pynini(fst, symbols=symbols)
    assert sentences(grammar) == {"": 0, "yes no": 1, "yes no yes no": 2}
    assert sentences(Grammar.from_pynini(grammar.to_pynini())) == sentences(grammar)


@pytest.mark.parametrize(
    ("fst", "message"),
    [
        (pynini.cross("a", "b"), "transducer"),
        (pynini.accep("a").star, "endless"),
        (pynini.accep("[1][2]"), "no symbol table"),
        (pynini.Fst(), "empty"),
    ],
    ids=range(4),
)
def test_unfit_pynini_machines(fst, message):
    with pytest.raises(InputError, match=message):
        Grammar.from_pynini(fst)


def test_samples_follow_the_weights_and_end():
    grammar = Grammar.from_jsgf("public <a> = /3/ knock+ | /1/ ring;")
    samples = grammar.sample(2000, seed=0)
    assert Counter(samples)["ring",] == pytest.approx(500, abs=60)
    assert all(map(grammar.accepts, set(samples))) and samples == grammar.sample(2000, seed=0)
    endless = Grammar.from_jsgf("public <a> = /1e12/ on <a> | /1/ the end;")
    assert endless.sample(wind_up_after=3) == [("on", "on", "on", "the", "end")]


def test_why_not():
    grammar = Grammar.from_phrases(["go left", "go right"])
    assert grammar.why_not("go up") == "after 'go', expected left | right, but found 'up'"
    assert grammar.why_not("") == "at the start, expected go, but the words end"
    assert grammar.why_not("go left go") == "after 'go left', expected the end, but found 'go'"


def test_storage_keeps_tags_and_checks_labels(tmp_path):
    grammar = Grammar.from_jsgf("public <a> = a {x=1} | b <later> | c;")
    grammar.save(tmp_path / "g")
    loaded = Grammar.load(tmp_path / "g")
    assert loaded.parse("a").slots == {"x": "1"} and loaded.undefined == grammar.undefined
    tree = grammar.to_tree()
    labels = tree["marked"]["ilabel"]
    for damage in (
        {"ilabel": labels + 50},
        {"ilabel": np.roll(labels, 1)},
        {"weight": np.float32("nan") * labels},
    ):
        with pytest.raises(ValueError):
            Grammar.from_tree(tree | {"marked": tree["marked"] | damage})
