import math

import numpy as np
import pytest

from tests.language.sentences import sentences
from wfst_asr.base.errors import InputError
from wfst_asr.fst import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, RESERVED, WordAcceptor
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.grammar.slots import fill_slots

NAMES = Grammar.from_phrases(["al", "bo li"])


def trigram():
    """The states are the histories: none, `call`, `$C`, and `call $C`."""
    call, slot, now = 2, 3, 4
    arcs = [
        (0, 1, call, 1),
        (0, 2, slot, 3),
        (0, 0, now, 2),
        (1, 3, slot, 0.5),
        (2, 0, now, 1),
        (3, 0, now, 0.25),
    ]
    arcs += [(1, 0, BACK_OFF, 1), (2, 0, BACK_OFF, 1), (3, 2, BACK_OFF, 1)]
    source, target, label, weight = zip(*arcs, strict=True)
    fst = ArrayFst.from_arcs(0, [1, np.inf, 0.5, np.inf], source, target, label, weight=weight)
    return WordAcceptor(fst, (*RESERVED, "call", "$C", "now"))


def test_an_ngram_scores_a_name_as_its_class_and_its_share():
    filled = fill_slots(trigram(), {"C": NAMES})
    expected = {}
    for sentence, cost in sentences(fill_slots(trigram(), {}), 4).items():
        texts = [sentence]
        for _ in range(sentence.count("$C")):
            texts = [text.replace("$C", name, 1) for text in texts for name in ("al", "bo li")]
        expected |= {text: cost + math.log(len(texts)) for text in texts if len(text.split()) <= 4}
    assert sentences(filled, 4) == pytest.approx(expected)
    assert {text: -sum(filled.parse(text).scores) for text in expected} == pytest.approx(expected)
    labels = filled.acceptor.fst.ilabel
    assert np.count_nonzero(labels == BACK_OFF) == 3 and "$C" not in filled.words
    assert np.count_nonzero(labels == filled.acceptor.words.index("al")) == 2


def test_a_filled_ngram_reports_its_slots_also_after_storage():
    filled = Grammar.from_tree(fill_slots(trigram(), {"$C": NAMES}).to_tree())
    parse = filled.parse("call bo li now al")
    assert parse.fillings == (("C", "bo li"), ("C", "al")) and parse.slots == {"C": "al"}
    assert parse.scores[:4] == pytest.approx((-1, -0.5 - math.log(2), 0, -0.25))


def test_several_slots_leave_one_arc_for_each_label():
    filled = fill_slots(trigram(), {"C": NAMES, "now": Grammar.from_jsgf("public <a> = x {a} [y] | x {b};")})
    fst = filled.acceptor.fst
    assert len(set(zip(fst.sources(), fst.ilabel, strict=True))) == fst.arc_count
    parse = filled.parse("call al x y")
    assert parse.slots == {"C": "al", "now": "x y"}
    assert sum(parse.scores) == pytest.approx(-2.75 - math.log(2))


def test_histories_back_off_when_copies_would_be_too_many(caplog):
    filled = fill_slots(trigram(), {"C": NAMES}, max_copied_arcs=1)
    assert np.count_nonzero(filled.acceptor.fst.ilabel == filled.acceptor.words.index("al")) == 1
    assert filled.parse("call al now").scores[2] == -1
    assert "back off" in caplog.text


def test_undefined_rules_are_slots_and_may_nest():
    base = Grammar.from_jsgf("public <a> = call {do=call} <Who>;")
    who = Grammar.from_jsgf("public <a> = <name> [at home {place=home}];")
    with pytest.raises(InputError, match="<name> is not defined"):
        fill_slots(base, {"who": who}).require_filled()
    filled = fill_slots(base, {"who": who, "name": NAMES})
    filled.require_filled()
    assert filled.acceptor.fst.ilabel.min() >= len(RESERVED)
    assert sentences(filled, 2) == pytest.approx({"call al": math.log(2)})
    slots = {"do": "call", "name": "bo li", "place": "home", "who": "bo li at home"}
    assert filled.parse("call bo li at home").slots == slots


def test_an_ngram_may_fill_a_slot():
    filled = fill_slots(Grammar.from_phrases(["note $TEXT"]), {"TEXT": fill_slots(trigram(), {"C": NAMES})})
    assert filled.parse("note now call al").slots == {"C": "al", "TEXT": "now call al"}


@pytest.mark.parametrize(
    ("slots", "message"),
    [
        ({"D": ["a"]}, r"no class token \$D to fill; the class tokens are \$C"),
        ({"C": ["a", ""]}, "at least one word"),
        ({"C": ["a $C"]}, "contain itself"),
        ({"C": ["a"], "c": ["b"]}, "same class token"),
    ],
)
def test_errors_name_the_cause(slots, message):
    with pytest.raises(InputError, match=message):
        fill_slots(trigram(), {name: Grammar.from_phrases(phrases) for name, phrases in slots.items()})
