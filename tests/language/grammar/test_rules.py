"""Random JSGF grammars against their expansion as context-free grammars."""

import itertools
import math
import random

import pytest

from tests.fst.machines import is_deterministic
from tests.language.sentences import sentences
from wfst_asr.base.errors import InputError
from wfst_asr.language.grammar.grammar import Grammar

LONGEST = 4


def random_tree(rng, depth, anywhere, at_edge, side):
    """`anywhere` and `at_edge` list the rules that may be called, the latter only first or last."""
    if depth == 0 or rng.random() < 0.15:
        leaves = [("word", word) for word in "abcab"] + [("rule", rule) for rule in anywhere + 2 * at_edge]
        return rng.choice([("null",), ("void",)] if rng.random() < 0.1 else leaves)
    kind = rng.choice(["series"] * 3 + ["choice"] * 3 + ["optional", "+", "*", "tag"])
    edge, inner = (random_tree(rng, depth - 1, anywhere, rules, side) for rules in (at_edge, []))
    if kind == "series":
        return (kind, edge, inner) if side == "left" else (kind, inner, edge)
    if kind == "choice":
        weights = rng.choice([None, (1, 3), (2, 2), (5, 1), (0, 1)])
        return (kind, edge, random_tree(rng, depth - 1, anywhere, at_edge, side), weights)
    return (kind, inner if kind in "+*" else edge, rng.choice("xy"))


def as_jsgf(tree):
    match tree:
        case ("word", word):
            return word
        case ("rule", rule):
            return f"<r{rule}>"
        case ("series", first, second):
            return f"({as_jsgf(first)} {as_jsgf(second)})"
        case ("choice", first, second, None):
            return f"({as_jsgf(first)} | {as_jsgf(second)})"
        case ("choice", first, second, (one, two)):
            return f"(/{one}/ {as_jsgf(first)} | /{two}/ {as_jsgf(second)})"
        case ("optional", item, _):
            return f"[{as_jsgf(item)}]"
        case ("tag", item, tag):
            return f"{as_jsgf(item)} {{{tag}}}"
        case (operator, item, _):
            return f"({as_jsgf(item)}){operator}"
    return f"<{tree[0].upper()}>"


def least(pairs):
    costs = {}
    for string, cost in pairs:
        if len(string) <= LONGEST and cost < costs.get(string, math.inf):
            costs[string] = cost
    return costs


def product(first, second):
    return least((a + b, x + y) for a, x in first.items() for b, y in second.items())


def language(tree, rules):
    match tree:
        case ("word", word):
            return {word: 0.0}
        case ("rule", rule):
            return rules[rule]
        case ("series", first, second):
            return product(language(first, rules), language(second, rules))
        case ("choice", first, second, weights):
            costs = [math.log(sum(weights) / w) if w else math.inf for w in weights] if weights else (0, 0)
            both = zip((first, second), costs, strict=True)
            return least((s, own + cost) for item, own in both for s, cost in language(item, rules).items())
        case ("optional", item, _):
            return language(item, rules) | {"": 0.0}
        case ("tag", item, _):
            return language(item, rules)
        case (operator, item, _):
            once = total = language(item, rules)
            for _ in range(LONGEST):
                total = least([*total.items(), *product(total, once).items()])
            return total | {"": 0.0} if operator == "*" else total
    return {"": 0.0} if tree == ("null",) else {}


def expansion(trees):
    rules, before = [{} for _ in trees], None
    while rules != before:
        before, rules = rules, [language(tree, rules) for tree in trees]
    return {" ".join(string): cost for string, cost in rules[0].items()}


@pytest.mark.parametrize("side", ["left", "right", "none", "any"])
def test_random_grammars_match_their_expansion(side):
    compiled = 0
    for seed in range(60):
        rng = random.Random(seed)
        trees = []
        for rule in range(3):
            anywhere = {"none": list(range(rule + 1, 3)), "any": [0, 1, 2]}.get(side, [])
            trees.append(random_tree(rng, 3, anywhere, [0, 1, 2] if side in ("left", "right") else [], side))
        text = "public " + "\n".join(f"<r{rule}> = {as_jsgf(tree)};" for rule, tree in enumerate(trees))
        expected = expansion(trees)
        try:
            grammar = Grammar.from_jsgf(text)
        except InputError as error:
            refused = side == "any" and "not finite-state" in str(error)
            assert refused or (not expected and "accepts nothing" in str(error)), text
            continue
        compiled += 1
        assert sentences(grammar, LONGEST) == pytest.approx(expected, abs=1e-4), text
        assert grammar.acceptor.fst.ilabel.min(initial=2) >= 2
        for words in itertools.chain(*(itertools.product("abc", repeat=n) for n in range(4))):
            parse = grammar.parse(words)
            cost = -sum(parse.scores) if parse else math.inf
            assert cost == pytest.approx(expected.get(" ".join(words), math.inf), abs=1e-4), text
    assert compiled >= 20


def test_one_rule_may_recur_on_both_sides():
    grammar = Grammar.from_jsgf("public <r0> = /1/ <r0> a | /1/ b <r0> | /1/ <r0> b <r0> | /1/ c;")
    call, a, b = ("rule", 0), ("word", "a"), ("word", "b")
    one = ("choice", ("series", call, a), ("series", b, call), (1, 1))
    two = ("choice", ("series", call, ("series", b, call)), ("word", "c"), (1, 1))
    assert sentences(grammar, LONGEST) == pytest.approx(expansion([("choice", one, two, (1, 1))]), abs=1e-4)


@pytest.mark.parametrize("text", ["<a> = x <b> | z; <b> = <a> y;", "<a> = [x] <a> [y] | z;"])
def test_centre_recursion_names_the_rule(text):
    with pytest.raises(InputError, match=r"<a> can recur .* not finite-state"):
        Grammar.from_jsgf("public " + text)


def test_tags_and_empty_rules_may_follow_a_recursive_call():
    grammar = Grammar.from_jsgf("public <a> = x <a> {more} <e> <e> | y {last}; <e> = <NULL>;")
    assert sorted(grammar.parse("x x y").tags) == ["last", "more", "more"]


def test_long_chains_of_rules_need_no_stack():
    rules = "".join(f"<r{i}> = w{i % 7} <r{i + 1}> | stop;" for i in range(3000))
    assert Grammar.from_jsgf(f"public {rules} <r3000> = <r0>;").accepts("w0 w1 w2 stop")


def test_exponential_expansion_is_refused(monkeypatch):
    monkeypatch.setattr("wfst_asr.language.grammar.rules.MAX_ARCS", 10_000)
    rules = "".join(f"<r{i}> = <r{i + 1}> <r{i + 1}>;" for i in range(60))
    with pytest.raises(InputError, match=r"<r\d+>: it expands to more than 10,000 arcs"):
        Grammar.from_jsgf(f"public {rules} <r60> = a;")


def test_rules_that_only_seem_exponential_compile():
    rules = "".join(f"<r{i}> = <r{i + 1}> a | <r{i + 1}> b;" for i in range(40))
    assert Grammar.from_jsgf(f"public {rules} <r40> = a {{t}};").acceptor.fst.state_count == 42


def test_exponential_determinization_falls_back():
    grammar = Grammar.from_jsgf("public <a> = (a | b)* a" + " (a | b)" * 30 + ";")
    assert not is_deterministic(grammar.acceptor.fst)
    assert grammar.acceptor.fst.state_count < 40
    assert grammar.accepts("b a" + " b" * 30) and not grammar.accepts("a b" + " b" * 30)


def test_a_quadratic_closure_keeps_its_epsilons(caplog):
    grammar = Grammar.from_jsgf("public <a> = " + "".join(f"[w{i}]" for i in range(2500)) + ";")
    assert grammar.accepts("w5 w2000") and not grammar.accepts("w2000 w5")
    assert "keeps its wordless arcs" in caplog.text


def test_a_loop_of_tagged_words_stays_small():
    grammar = Grammar.from_jsgf("public <a> = (" + "|".join(f"w{i} {{{i}}}" for i in range(3000)) + ")+;")
    assert grammar.acceptor.fst.state_count == 2
    assert grammar.parse("w7 w2999").tags == ("7", "2999")
