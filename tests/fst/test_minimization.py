import numpy as np
import pytest

from tests.fst.machines import strings
from wfst_asr.fst import ArrayFst
from wfst_asr.fst.acceptors import optimize, sort_arcs, trim
from wfst_asr.fst.minimization import minimize_shallow
from wfst_asr.fst.subsets import determinize
from wfst_asr.language.grammar.network import phrase_network


@pytest.mark.parametrize("weighted", [False, True])
def test_it_merges_the_states_that_openfst_merges(weighted):
    random = np.random.default_rng(0)
    for _ in range(50):
        phrases = [" ".join(random.choice(list("abc"), random.integers(1, 5))) for _ in range(20)]
        weights = {phrase: 2.0 ** random.integers(2) for phrase in phrases}
        fst = trim(phrase_network(weights if weighted else phrases).fst)
        ours, theirs = minimize_shallow(sort_arcs(determinize(fst))), optimize(fst)
        assert strings(ours, 5) == strings(theirs, 5)
        assert (ours.state_count, ours.arc_count) == (theirs.state_count, theirs.arc_count)


def test_cycles_and_long_paths_are_left_to_openfst():
    assert minimize_shallow(ArrayFst.from_arcs(0, [0], [0], [0], [2])) is None
    assert minimize_shallow(ArrayFst.linear([2] * 100)) is None
