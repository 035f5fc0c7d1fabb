"""CTC through the compiler and the searches, against every string of frames."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import log_softmax, logsumexp

from wfst_asr.acoustic import Alphabet, CtcModel, GivenScores, load_model, read_units
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.units import Scales
from wfst_asr.graph import Compiler
from wfst_asr.language import read_grammar, train_lm
from wfst_asr.language.acceptor import WordAcceptor
from wfst_asr.recognizer import Recognizer
from wfst_asr.recognizer.open_vocabulary import written_lexicon
from wfst_asr.search import NO_PRUNING, Alignment, Search, Trellis

LETTERS, PIECES = ("<pad>", "|", "a", "b"), ("▁a", "▁b", "a", "▁aa", "<blk>")


def collapse(units, blank, frames):
    text = "".join(units[unit] for unit, _ in itertools.groupby(frames) if unit != blank)
    starts_well = "|" in units or text[:1] in "▁"
    return tuple(text.replace("▁", " ").replace("|", " ").split()) if starts_well else None


def by_sentence(model, matrix):
    """The scores of all strings of frames, by the words that they spell."""
    units, found = model.alphabet.units, {}
    for frames in itertools.product(range(len(units)), repeat=len(matrix)):
        score = matrix[np.arange(len(matrix)), frames].sum()
        found.setdefault(collapse(units, model.alphabet.blank, frames), []).append(score)
    found.pop(None, None)
    return found


def random_outputs(seed, frames, units):
    return log_softmax(2 * np.random.default_rng(seed).normal(size=(frames, len(units))), axis=1)


def spoken(units, text, sure=0.9999):
    """Outputs that give one of the units to each frame; `_` is the blank."""
    blank = Alphabet.of(units).blank
    numbers = [blank if unit == "_" else units.index(unit) for unit in text.split()]
    matrix = np.full((len(numbers), len(units)), (1 - sure) / (len(units) - 1))
    matrix[np.arange(len(numbers)), numbers] = sure
    return np.log(matrix)


def phrases(tmp_path, *lines):
    (tmp_path / "phrases.txt").write_text("\n".join(lines))
    return read_grammar(tmp_path / "phrases.txt")


@pytest.mark.parametrize("units", [LETTERS, PIECES])
@given(seed=st.integers(0, 10**6))
@settings(max_examples=4, deadline=None, derandomize=True)
def test_viterbi_and_forward_backward_equal_brute_force(units, seed):
    model, matrix = CtcModel.of_units(units, 0.02), random_outputs(seed, 5, units)
    expected = by_sentence(model, matrix)
    for words in (each for each in expected if len("".join(each)) <= 3):
        compiler = Compiler(model.hmms, written_lexicon(words, model))
        trellis = Trellis(
            compiler.state_graph(WordAcceptor.of_sentence(words)), model.hmms, model.scores(matrix)
        )
        assert trellis.viterbi().score == pytest.approx(max(expected[words]), abs=1e-3)
        assert trellis.forward_backward()[1] == pytest.approx(logsumexp(expected[words]), abs=1e-3)


@pytest.mark.parametrize("units", [LETTERS, PIECES])
@pytest.mark.parametrize("seed", range(3))
def test_the_lattice_has_each_sentence_with_its_best_score(units, seed, tmp_path):
    sentences = ["a", "aa", "a a", "b a", "aa a", "ba", "b b a"]
    model, matrix = CtcModel.of_units(units, 0.02), random_outputs(seed, 6, units)
    recognizer = Recognizer.compile(
        model, None, phrases(tmp_path, *sentences), scales=Scales(0), beams=NO_PRUNING
    )
    expected = by_sentence(model, matrix)
    found = {
        path.words: path.score for path in recognizer.decode_features(matrix, lattice=True).lattice.nbest(20)
    }
    assert found == pytest.approx(
        {tuple(s.split()): max(expected[tuple(s.split())]) for s in sentences}, abs=1e-3
    )


@pytest.mark.parametrize("units", [LETTERS, PIECES])
def test_without_an_lm_the_words_are_those_of_greedy_decoding(units):
    model = CtcModel.of_units(units, 0.02)
    recognizer = Recognizer.compile(model)
    for seed in range(40):
        matrix = random_outputs(seed, 12, units)
        if (greedy := collapse(units, model.alphabet.blank, matrix.argmax(axis=1))) is not None:
            assert recognizer.decode_features(matrix).transcript.words == greedy


def test_words_end_with_their_last_unit_whether_or_not_blanks_are_skipped(tmp_path):
    model, matrix = (
        CtcModel.of_units(LETTERS, 0.02),
        spoken(LETTERS, "_ _ _ a _ _ _ a _ _ | _ _ b b _ _ _", 0.99999),
    )
    recognizer = Recognizer.compile(model, None, phrases(tmp_path, "aa b", "a b"))
    results = [
        recognizer.with_settings(blank=lead).decode_features(matrix).transcript for lead in (5, np.inf)
    ]
    graph = Compiler(model.hmms, recognizer.lexicon).state_graph(WordAcceptor.of_sentence(["aa", "b"]))
    aligned = Alignment.of(graph, Trellis(graph, model.hmms, model.scores(matrix)).viterbi(), len(matrix))
    for segments in (results[0].segments, results[1].segments, aligned.segments(model.hmms)):
        times = [
            (each.label, each.start // 200_000, each.end // 200_000) for each in segments if not each.silent
        ]
        assert times == [("aa", 3, 8), ("b", 13, 15)]
    assert results[0].score == pytest.approx(results[1].score, abs=1e-4)


@pytest.fixture
def lm(tmp_path):
    (tmp_path / "text").write_text("A B\nB A\nA A B\n")
    return train_lm(tmp_path / "text", order=2)


def test_a_word_that_the_lm_lacks_is_spelled_in_its_letter_case(lm, tmp_path):
    model, matrix = CtcModel.of_units(LETTERS, 0.02), spoken(LETTERS, "a | b a _ a b _ | b", 0.99999)
    transcript, lattice = Recognizer.compile(model, None, lm).decode_features(matrix, lattice=True)
    assert transcript.words == lattice.best().words == lattice.rescore(lm).mbr().words == ("A", "BAAB", "B")
    assert lattice.best().segments[2].score == pytest.approx(transcript.segments[2].score, abs=1e-3)
    (tmp_path / "more").write_text("A BAAB B\n")
    known = lattice.rescore(train_lm(tmp_path / "more", order=2, smoothing="witten-bell")).best().segments[2]
    assert (known.label, known.acoustic) == ("BAAB", pytest.approx(0, abs=1e-2))
    assert known.lm > -2
    closed = Recognizer.compile(model, None, lm, open_vocabulary=False)
    assert set(closed.decode_features(matrix).transcript.words) == {"A", "B"}


def test_a_partial_result_spells_its_words_too():
    recognizer = Recognizer.compile(CtcModel.of_units(LETTERS, 0.02))
    scores = recognizer.model.scores(spoken(LETTERS, "a b | b a | _ _ _ _ _ _ _"))
    search = Search(recognizer.decoder, recognizer.beams)
    search.feed(scores.matrix())
    search.catch_up()
    assert recognizer.partial(search, scores=scores).words == ("ab", "ba")


def test_logits_and_probabilities_give_the_same_scores():
    model, matrix = CtcModel.of_units(PIECES, 0.08), random_outputs(0, 9, PIECES)
    expected = model.scores(matrix).matrix()
    for other in (np.exp(matrix), matrix + np.arange(9)[:, None] + 3):
        assert model.scores(other).matrix() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(WfstAsrError, match="frames of 5 scores"):
        model.scores(matrix[:, 1:])


def test_thousands_of_units_need_no_table_of_their_pairs(tmp_path):
    units = ("<blank>", *map(chr, range(0x4E00, 0x4E00 + 6000)))
    model = CtcModel.of_units(units, 0.04)
    recognizer = Recognizer.compile(model, None, phrases(tmp_path, "一一 丁", "一 丁"))
    assert model.hmms.context.table.nbytes < 200_000
    assert recognizer.decode_features(spoken(units, "一 _ 一 丁")).transcript.words == ("一一", "丁")
    assert recognizer.decode_features(spoken(units, "一 一 丁")).transcript.words == ("一", "丁")


def test_a_grammar_may_hold_digits(tmp_path):
    units = ("<pad>", "|", *"abcdefghijklmnopqrstuvwxyz")
    recognizer = Recognizer.compile(
        CtcModel.of_units(units, 0.02), None, phrases(tmp_path, "Room 21", "Room 20")
    )
    text = "r o _ o m | t w e n t y | o n e"
    assert [word.lower() for word in recognizer.decode_features(spoken(units, text)).transcript.words] == [
        "room",
        "21",
    ]


def test_splits_start_with_byte_pair_encoding():
    alphabet = Alphabet.of(["<blk>", "bc", "▁a", "▁ab", "cd", "▁", "a", "b", "c", "d"])
    assert alphabet.splits("ABCD", 2) == [("▁a", "bc", "d"), ("▁ab", "cd")]
    assert len(alphabet.splits("abcd", 99)) == 8
    assert alphabet.splits("abe", 2) == []
    assert Alphabet.of(["[PAD]", "a", "##b", "b"]).splits("ab", 9) == [("a", "##b")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("units.txt", "\ufeff<pad>\r\n|\r\na\r\n  \r\nb\r\n\r\n"),
        ("tokens.txt", "a 2\n<pad>\t0\n| 1\n \nb 3\n#0 4\n"),
        ("vocab.json", json.dumps({"b": 3, "<pad>": 0, "|": 1, "a": 2})),
        ("labels.json", json.dumps(LETTERS)),
    ],
)
def test_lists_of_units(name, text, tmp_path):
    (tmp_path / name).write_text(text, newline="")
    assert read_units(tmp_path / name).units == LETTERS


@pytest.mark.parametrize(
    ("text", "cause"), [("a\nb\n", "no unit is the blank"), ("<blk> 0\na 2\n", "without gaps")]
)
def test_bad_lists_of_units(text, cause, tmp_path):
    (tmp_path / "units.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_units(tmp_path / "units.txt")


def test_models_and_their_recognizers_are_stored(lm, tmp_path):
    model, matrix = CtcModel.of_units(LETTERS, 0.02), spoken(LETTERS, "a | b _ b a")
    for each in (model, GivenScores.like(model.hmms, 300_000)):
        each.save(tmp_path / "model")
        loaded = load_model(tmp_path / "model")
        assert (loaded.hmms.tying, loaded.hmms.frame_ticks) == (each.hmms.tying, each.hmms.frame_ticks)
    (recognizer := Recognizer.compile(model, None, lm)).save(tmp_path / "recognizer")
    assert Recognizer.load(tmp_path / "recognizer").decode_features(matrix) == recognizer.decode_features(
        matrix
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_beam_finds_the_best_of_many_first_units(seed, tmp_path):
    """The start node has so many arcs that the search skips those that don't fit."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    model = CtcModel.of_units(["<blk>", *(f"▁{letter}" for letter in letters)], 0.04)
    recognizer = Recognizer.compile(model, None, phrases(tmp_path, *letters)).with_settings(beam=0.01)
    matrix = random_outputs(seed, 1, model.alphabet.units)
    matrix[0, 0] = -50
    assert recognizer.decode_features(matrix).transcript.words == (letters[matrix[0, 1:].argmax()],)
