from dataclasses import replace

import numpy as np
import pynini
import pytest

from tests.graph.brute_force import acceptor_of, totals_by_spelling, totals_in
from tests.graph.cases import random_case, random_language, random_lexicon, random_model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.graph import Compiler, Transducers, graph_to_pynini
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation

SEEDS = range(28)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_graph_holds_what_spelling_each_sentence_out_gives(seed):
    recognizer, frames = random_case(seed, frames=9)
    found = {
        words: total for words, total in totals_in(recognizer.to_pynini(), frames).items() if len(words) < 3
    }
    assert found == pytest.approx(totals_by_spelling(recognizer, frames, 2), abs=2e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_graph_is_equivalent_to_the_plain_composition(seed):
    recognizer, frames = random_case(seed)
    model, parts = recognizer.model, recognizer.transducers()
    plain = pynini.compose(parts.H, pynini.compose(parts.C, pynini.compose(parts.L, parts.G)))
    unoptimized = Compiler(model, recognizer.lexicon).graph(acceptor_of(recognizer), optimize=False)
    expected = totals_in(plain, frames)
    for fst in (graph_to_pynini(recognizer.graph, model), graph_to_pynini(unoptimized, model), parts.HCLG):
        assert totals_in(fst, frames) == pytest.approx(expected, abs=2e-3)


def test_l_and_g_can_be_determinized_despite_homophones():
    parts = Transducers(random_model(0), random_lexicon(0), random_language(4).to_acceptor())
    assert parts.LG.properties(pynini.I_DETERMINISTIC, True) == pynini.I_DETERMINISTIC
    assert {"#0", "#1", "#2", "a"} <= {symbol for _, symbol in parts.L.input_symbols()}


def without_a_context(model):
    """The model with no HMM for a between two b's."""
    table = model.context.full_table.copy()
    table[:, 1, 0, 1] = -1
    return replace(model, context=replace(model.context, table=table))


def test_a_context_without_an_hmm_is_named_and_c_leaves_it_out():
    model = without_a_context(random_model(0))
    lexicon = Lexicon([Pronunciation("BAB", ("b", "a", "b")), Pronunciation("AB", ("a", "b"))])
    with pytest.raises(WfstAsrError, match=r"no HMM for b-a\+b"):
        Compiler(model, lexicon).graph(WordAcceptor.of_sentence(["BAB"]))
    sizes = [Transducers(model, lexicon, WordAcceptor.of_sentence([w])).CLG.num_states() for w in lexicon]
    assert sizes[0] == 0 < sizes[1]


def test_a_loop_of_words_that_take_no_frame_is_refused():
    model = next(
        m for m in map(random_model, SEEDS) if m.context.silence.short_pause and m.transitions[4][0, -1]
    )
    grammar = Grammar.from_jsgf("#JSGF V1.0; grammar g; public <all> = NOTHING* W;")
    lexicon = random_lexicon(0) | Lexicon([Pronunciation("NOTHING", ("sp",))])
    with pytest.raises(WfstAsrError, match="without taking a frame"):
        Compiler(model, lexicon).graph(grammar.acceptor)


def test_missing_words_and_phones_are_named():
    model, lexicon = random_model(0), random_lexicon(0)
    with pytest.raises(WfstAsrError, match="UNHEARD"):
        Compiler(model, lexicon).graph(WordAcceptor.of_sentence(["W", "UNHEARD"]))
    with pytest.raises(WfstAsrError, match="zh"):
        Compiler(model, Lexicon([Pronunciation("W", ("a", "zh"))]))


@pytest.mark.parametrize("seed", range(8))
def test_a_dictionary_that_spells_its_pauses_out_gives_the_same_graph(seed):
    model, lexicon = random_model(seed), random_lexicon(2 * seed)
    silence, acceptor = model.context.silence, random_language(1).acceptor
    endings = [(silence.phone,), (silence.short_pause,)] if silence.short_pause else [()]
    spelled = Lexicon(e._replace(phones=e.phones + end) for e in lexicon.pronunciations() for end in endings)
    frames = np.random.default_rng(seed).uniform(-8, 0, (14, model.state_count))
    first, second = (
        graph_to_pynini(Compiler(model, each).graph(acceptor), model) for each in (lexicon, spelled)
    )
    assert totals_in(second, frames) == pytest.approx(totals_in(first, frames), abs=2e-3)
