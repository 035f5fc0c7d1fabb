import gzip
import math

import numpy as np
import pynini
import pytest
import pywrapfst

from tests.fst.machines import mutations
from tests.language.sentences import sentences
from wfst_asr.base.errors import InputError
from wfst_asr.language.grammar.files import read_grammar, write_grammar
from wfst_asr.language.grammar.grammar import Grammar

LANGUAGE = {"go left": 0, "go right": 0, "stop": 0}
NOTATIONS = {
    "jsgf": "#JSGF V1.0;\ngrammar g;\npublic <a> = go <b> {t} | stop;\n<b> = /1/ left | /0/ <a>;\n"
    'public <c> = "go" (right) [<VOID>*];\n',
    "hparse": "/* sides */\n$side = left%L | ri\\ght;\n( go $side | stop !NULL )\n",
    "phrases": "# commands\ngo left\ngo  right\nstop\nstop\n",
    "vosk": '["go left", "go right", "stop", "[unk]"]',
    "att": "0 1 go\n1 2 left\n1 2 right 0\n0 3 <eps>\n3 2 stop\n2\n",
    "att twice": "5\t1\tgo\tgo\n1\t2\tleft\tleft\t0\n1\t2\tright\tright\n5\t2\tstop\tstop\n2\t0\n",
    "slf links": "N=3 L=4\nI=0\nI=1\nI=2\nJ=0 S=0 E=1 W=go\nJ=1 S=1 E=2 W=left\nJ=2 S=1 E=2 W=right\n"
    "J=3 S=0 E=2 W=stop\n",
    "slf nodes": "VERSION=1.0\nSUBLAT=side\nN=4 L=4\nI=0 W=go\nI=1 W=left s=L\nI=2 W=right\nI=3 W=!NULL\n"
    "J=0 S=0 E=1\nJ=1 S=0 E=2\nJ=2 S=1 E=3\nJ=3 S=2 E=3\n.\n"
    "N=4 L=4\nI=0 W=!NULL\nI=1 L=side\nI=2 W=stop\nI=3 W=!NULL\n"
    "J=0 S=0 E=1\nJ=1 S=0 E=2\nJ=2 S=1 E=3\nJ=3 S=2 E=3\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="grammar", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_grammar(tmp_path / name, **options)

    return read


def weighted():
    return Grammar.from_jsgf("public <a> = (/1/ é {tag} | /3/ b 7)+;")


@pytest.mark.parametrize("notation", NOTATIONS)
def test_each_notation_is_told_by_its_content(read, notation):
    text = NOTATIONS[notation]
    from_windows = "\ufeff\r\n" + text.replace("\n", " \r\n\r\n").replace(
        " ", " " if notation == "vosk" else " \t"
    )
    assert sentences(read(text)) == sentences(read(from_windows)) == LANGUAGE
    assert sentences(read(gzip.compress(text.encode()), "grammar.txt.gz")) == LANGUAGE


@pytest.mark.parametrize("notation", [*NOTATIONS, "vector", "const"])
def test_mutated_files_compile_or_are_refused(read, notation):
    if notation in NOTATIONS:
        data, alphabet = NOTATIONS[notation].encode(), b'<>()[]{}|*+/;=$"\\#%.-019e \n\xff'
    else:
        data, alphabet = (
            pywrapfst.convert(weighted().to_pynini(), notation).write_to_string(),
            b"\0\1\x7f\xff",
        )
    for mutant in mutations(data, 150, alphabet):
        try:
            grammar = read(mutant)
        except InputError as error:
            assert error.path
        else:
            assert grammar.acceptor.fst.state_count > 0


def test_hparse_brackets_and_variables(read):
    assert sentences(read("( [a] <b> {c} )"), 2).keys() == {"b", "a b", "b b", "b c"}
    assert sentences(read("$x = a; $y = $x b; $x = c; ( < <$y> d> )"), 3).keys() == {"c b d"}
    assert sentences(read("$x = a | b; ( $x $x )", rule="x")).keys() == {"a", "b"}
    with pytest.raises(InputError, match=r"grammar:2: \$nmae is not defined"):
        read("$name = a;\n( call $nmae )").require_filled()


def test_hparse_gives_the_network_that_htk_gives(shared):
    ours, theirs = (read_grammar(shared / "htk/grammar" / name) for name in ("an4.gram", "an4.wdnet"))
    pairs = [(label, ours.acceptor.words.index(word)) for label, word in enumerate(theirs.acceptor.words)]
    relabelled = theirs.acceptor.fst.to_pynini().relabel_pairs(pairs, pairs)
    assert pynini.equivalent(ours.acceptor.fst.to_pynini(), relabelled)
    assert ours.acceptor.fst.state_count == theirs.acceptor.fst.state_count


def test_word_network_scores_loops_and_tags(read):
    grammar = read(
        "base=10\nN=4 L=4\nI=0 W=!NULL\nI=1 W=a s=n=1\nI=2 W=!NULL\nI=3 W=!NULL\n"
        "J=0 S=0 E=1 l=-1\nJ=1 S=1 E=2\nJ=2 S=2 E=1 l=-2\nJ=3 S=2 E=3 l=-3\n"
    )
    parse = grammar.parse("a a")
    assert np.array(parse.scores) / math.log(10) == pytest.approx([-1, -2, -3])
    assert parse.tags == ("n=1", "n=1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no phrases"),
        ("yes | no", "one to a line"),
        ("open the door /1e-20/\n", "a keyword list"),
        ("GO G OW\nLEFT L EH F T\n", "a pronouncing dictionary"),
        ('// commands\n["go", "stop"]', "other text around it"),
        ("<eps> 0\ngo 1\n", "a symbol table"),
        ("yes\t3\nno\t1\n", "phrases and numbers"),
        ('{"phrases": ["go"]}', "not a list of phrases"),
        ('["go",\n"stop"', "2: this seems to be JSON, but is damaged"),
        ("dial #0", "reserved"),
        ("(555) 12\n(555) 34", "nothing after the parentheses"),
        ("\\data\\\nngram 1=2\n", "--lm"),
        ("go".encode("utf-16-le"), "UTF-8"),
        ("0 1 a b\n1\n", "transducer"),
        ("0 1 a nan\n1\n", "not a number"),
        ("0\t1\t5\t5\n1\n", "--symbols"),
        ("0 1 <eps> -1\n1 0 <eps>\n1\n", "probability above 1"),
        ("( << a-b+c >> )", "not supported"),
        ("$a = x\n$b = y;\n( $a )", "2: expected ';'"),
        ("N=1 L=0\nI=0 L=lost\n", "lost is not defined"),
        ("SUBLAT=a\nN=1 L=0\nI=0 L=a\n.\nN=1 L=0\nI=0 L=a\n", "contains itself"),
    ],
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_digit_strings_are_phrases(read):
    assert sentences(read("1 2 3\n4\n")).keys() == {"1 2 3", "4"}


def test_a_grammar_of_numbers_reads_back(read, tmp_path):
    write_grammar(read("1 2\n0\n"), tmp_path / "g.att")
    assert sentences(read_grammar(tmp_path / "g.att")).keys() == {"1 2", "0"}


def test_unicode_forms_are_one_word(read):
    for grammar in (read("cafe\u0301\ncafé noir\n"), read("public <a> = cafe\u0301 | café noir;")):
        assert grammar.words == ("café", "noir") and grammar.accepts("cafe\u0301 noir")


def test_numeric_labels_take_a_symbol_table(read, tmp_path):
    (tmp_path / "words").write_text("<eps> 0\ngo 1\nnow 2\n")
    text = read("0 1 1 1\n1 2 2 2\n1 2 0 0\n2\n", "g.att", symbols=tmp_path / "words")
    binary = read(pynini.accep("[1][2]").write_to_string(), symbols=tmp_path / "words")
    assert (sentences(text).keys(), sentences(binary).keys()) == ({"go", "go now"}, {"go now"})


@pytest.mark.parametrize("name", ["g.fst", "g.fst.gz", "g.att", "g.txt", "g.grammar"])
def test_written_grammars_read_back(tmp_path, name):
    write_grammar(weighted(), tmp_path / name)
    assert sentences(read_grammar(tmp_path / name)) == pytest.approx(sentences(weighted()))


@pytest.mark.parametrize("kind", ["vector", "const"])
@pytest.mark.parametrize("arc_type", ["to_std", "to_log"])
def test_files_that_openfst_wrote(read, kind, arc_type):
    fst = weighted().to_pynini()
    fst = pynini.arcmap(fst, map_type=arc_type) if arc_type == "to_log" else fst
    assert sentences(read(pywrapfst.convert(fst, kind).write_to_string())) == sentences(weighted())
