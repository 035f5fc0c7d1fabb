import math

import pytest

from tests.language.sentences import sentences
from wfst_asr.base.errors import InputError
from wfst_asr.language.grammar.files import read_grammar
from wfst_asr.language.grammar.grammar import Grammar


def test_tokens_comments_and_tags():
    grammar = Grammar.from_jsgf(
        r"""#JSGF V1.0 UTF-8 en;
        grammar a.b; // <no> = rule;
        /** public <nor> = this; */
        public <go> = fly {act = fly} ("New York" {city=NYC} | "a\"+b" | and/or) {a \} b}/* c */ <b.end>;
        <end> = <NULL> | <VOID> never;"""
    )
    assert sentences(grammar) == {"fly New York": 0, 'fly a"+b': 0, "fly and/or": 0}
    parse = grammar.parse("fly New York")
    assert parse.tags == ("act = fly", "city=NYC", "a } b")
    assert parse.slots == {"act": "fly", "city": "NYC"}


def test_weights_stay_on_their_words():
    grammar = Grammar.from_jsgf("public <a> = go (/1e0/ <b> | /3f/ right) now; <b> = [far] left;")
    assert grammar.parse("go far left now").scores == pytest.approx((0, math.log(0.25), 0, 0, 0))


def test_the_choice_of_rule():
    text = "public <a> = one; public <b> = two; <c> = three;"
    assert sentences(Grammar.from_jsgf(text)).keys() == {"one", "two"}
    assert sentences(Grammar.from_jsgf(text, rule="<b>")).keys() == {"two"}
    with pytest.raises(InputError, match="public rules are: <a>, <b>"):
        Grammar.from_jsgf(text, rule="d")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("public <a> = x\n<b> = y;", "2: expected ';'"),
        ("public <a> = (x\n| y;", r"2: expected '\)' to close the '\(' of line 1"),
        ("public <a> = x | ;", "expected a word"),
        ("public <a> = x {tag;", "not closed"),
        ("public <a> = x; /* ", "not closed"),
        ("public <a> = /1/ x | y;", "all of them need one"),
        ("public <a> = /-1/ x | /2/ y;", "not negative"),
        ("public <a> = /nan/ x | /2/ y;", "finite"),
        ("public <a> = x;\n<a> = y;", "2: <a> is already defined on line 1"),
        ("<a> = x;", "no rule is public"),
        ("public <a> = x <a>;", "accepts nothing"),
        ("public <a> = " + "(" * 5000 + "x" + ")" * 5000 + ";", "nested more than 100"),
        ("import <../up.a>; public <a> = x;", "not of the form"),
    ],
    ids=lambda value: value[:24],
)
def test_errors_name_the_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        Grammar.from_jsgf(text)


def test_imports(tmp_path):
    folder = tmp_path / "com" / "acme"
    folder.mkdir(parents=True)
    (folder / "one.gram").write_text("grammar com.acme.one; public <x> = a [<com.acme.main.top>]; <p> = p;")
    (folder / "two.jsgf").write_text("grammar com.acme.two; public <x> = b; public <y> = <p>; <p> = q;")

    def read(body):
        head = "grammar com.acme.main; import <com.acme.one.x>; import <com.acme.two.*>;"
        (folder / "main.gram").write_text(f"{head} public <top> = {body};")
        return read_grammar(folder / "main.gram")

    assert sentences(read("<y> (<one.x> | <two.x>)"), 4).keys() == {"q a", "q b", "q a q a", "q a q b"}
    for body, message in [("<x>", "several"), ("<one.p>", "no public rule"), ("<three.x>", "not found")]:
        with pytest.raises(InputError, match=message):
            read(body)


def test_the_header_may_name_the_encoding(tmp_path):
    (tmp_path / "a.gram").write_bytes("#JSGF V1.0 ISO8859-1 fr;\npublic <a> = été;".encode("latin-1"))
    assert read_grammar(tmp_path / "a.gram").accepts("été")


def test_inputs_that_trip_other_toolkits(shared):
    route = read_grammar(shared / "inputs/right-recursion.jsgf")
    assert route.accepts("left then right then ahead stop")
    assert not route.accepts("left then stop") and not route.accepts("left ahead stop")
    assert math.exp(-sentences(read_grammar(shared / "inputs/weights.jsgf"))["ring"]) == pytest.approx(0.25)
    with pytest.raises(InputError, match=r"centre-recursion.jsgf:3: .*<nest>.*not finite-state"):
        read_grammar(shared / "inputs/centre-recursion.jsgf")


def test_grammars_from_sphinx(shared):
    def read(name, rule=None):
        return read_grammar(shared / "formats/jsgf" / name, rule=rule)

    assert sentences(read("test.gram", "nestedRightRecursion")).keys() == {"something", "another"}
    assert len(sentences(read("test.gram", "rightRecursion"), 5)) == 2 + 4 + 8
    assert len(sentences(read("test.gram", "nulltest"), 9)) == 8
    assert all(map(read("test.gram").accepts, ["could you go go thanks", "", "please kindly don't crash"]))
    assert read("polite.gram", "allPolite").accepts("thanks could you please")
    units = read("right_recursion_53.gram")
    assert units.accepts("ONE HUNDRED METER EQUAL TO MILE") and not units.accepts("ONE WHAT IS YOUR NAME")
    assert sentences(read("weights.gram"))["one zero one"] == pytest.approx(math.log(8))
