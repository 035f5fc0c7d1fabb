import numpy as np
import pynini
import pytest

from wfst_asr.fst import ArrayFst, symbol_table


def transducer():
    return ArrayFst.from_arcs(
        1, [np.inf, 2, 0.5], [2, 1, 1, 0], [0, 2, 0, 2], [0, 4, 3, 5], [7, 0, 3, 6], [1, 2, 3, 4]
    )


@pytest.mark.parametrize("arc_type", ["standard", "log"])
def test_pynini_sees_the_same_arcs(arc_type):
    fst = transducer().to_pynini(arc_type)
    arcs = [(s, a.ilabel, a.olabel, float(a.weight), a.nextstate) for s in fst.states() for a in fst.arcs(s)]
    assert arcs == [(0, 5, 6, 4, 2), (1, 4, 0, 2, 2), (1, 3, 3, 3, 0), (2, 0, 7, 1, 0)]
    assert (fst.start(), fst.arc_type(), float(fst.final(2))) == (1, arc_type, 0.5)
    assert (fst.num_input_epsilons(2), fst.num_output_epsilons(1)) == (1, 1)
    assert fst.verify()


def test_round_trips_keep_every_array():
    fst, symbols = transducer(), symbol_table("abcdefgh")
    with_symbols = fst.to_pynini().set_input_symbols(symbols).set_output_symbols(symbols)
    for copy in (ArrayFst.from_pynini(with_symbols), ArrayFst.from_tree(fst.to_tree())):
        assert copy.start == fst.start
        for ours, theirs in zip(fst[1:], copy[1:], strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_empty_and_linear():
    empty = ArrayFst.from_pynini(pynini.Fst())
    assert (empty.start, empty.state_count, empty.to_pynini().num_states()) == (-1, 0, 0)
    assert ArrayFst.linear(list(b"abc")).to_pynini().string() == "abc"


@pytest.mark.parametrize(
    "damage",
    [
        {"start": 3},
        {"target": np.array([0, 1, 2, 3], np.int32)},
        {"offsets": np.array([0, 3, 1, 4], np.int32)},
        {"weight": np.zeros(3, np.float32)},
        {"final": np.zeros(3)},
    ],
)
def test_damaged_trees_are_refused(damage):
    with pytest.raises(ValueError):
        ArrayFst.from_tree(transducer().to_tree() | damage)
