import json
import shutil

import pynini
import pytest


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls.jsgf").write_text(r'public <a> = call {do=call} <who> | "a\"&lt;\\N";')
    (tmp_path / "names.txt").write_text("al\nbo li\n")
    return tmp_path / "calls.jsgf", "--slot", f"who={tmp_path / 'names.txt'}"


def test_accepts(cli, calls):
    outcome = cli("grammar", "accepts", *calls, "call bo li", "--json")
    assert outcome.status == 0 and json.loads(outcome.out)["slots"] == {"do": "call", "who": "bo li"}
    outcome = cli("grammar", "accepts", *calls, "call", "bo")
    assert outcome.status == 1 and "expected li" in outcome.out
    assert "calls.jsgf:1: <who> is not defined" in cli("grammar", "accepts", calls[0], "call").err
    assert cli("grammar", "accepts", calls[0], "call", "--slot", "who").status == 2


def test_compile_and_sample(cli, calls, tmp_path):
    figures = json.loads(cli("grammar", "compile", *calls, "-o", tmp_path / "G.fst", "--json").out)
    fst = pynini.Fst.read(str(tmp_path / "G.fst"))
    assert fst.num_states() == figures["states"] and fst.input_symbols().member("li")
    lines = cli("grammar", "sample", tmp_path / "G.fst", "-n", 50, "--seed", 1).out.splitlines()
    assert len(lines) == 50 and set(lines) == {"call al", "call bo li", r'a"&lt;\N'}


def test_draw_keeps_words_as_text(cli, calls):
    dot = cli("grammar", "draw", calls[0]).out
    assert r'label="a\"&amp;lt;\\N"' in dot and "{do=call}" in dot and "$who" in dot


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
def test_draw_renders(cli, calls, tmp_path):
    assert cli("grammar", "draw", *calls, "-o", tmp_path / "g.svg").status == 0
    assert r"a&quot;&amp;lt;\N" in (tmp_path / "g.svg").read_text()
