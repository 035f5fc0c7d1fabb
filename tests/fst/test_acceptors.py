import numpy as np
import pytest

from tests.fst.machines import is_deterministic, random_acceptor, strings
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst import ArrayFst
from wfst_asr.fst.acceptors import Body, is_weighted, optimize, replace, trim
from wfst_asr.fst.subsets import determinize, remove_epsilons


def test_optimizing_keeps_strings_and_costs():
    random, checked = np.random.default_rng(0), 0
    for _ in range(200):
        fst = random_acceptor(random)
        trimmed = trim(fst)
        if trimmed.state_count == 0:
            assert not strings(fst, 5)
            continue
        result = optimize(trimmed)
        assert strings(result, 5) == strings(remove_epsilons(trimmed), 5) == strings(fst, 5)
        assert result.ilabel.all()
        if not is_weighted(fst):
            assert is_deterministic(result)
            assert result.state_count == trimmed.to_pynini().optimize().num_states()
            checked += 1
    assert checked > 10


def test_an_acceptor_without_the_twins_property_stays_nondeterministic():
    fst = ArrayFst.from_arcs(
        0,
        [np.inf] * 3 + [0],
        [0, 0, 1, 2, 1, 2],
        [1, 2, 1, 2, 3, 3],
        [1, 1, 2, 2, 3, 4],
        weight=[0, 0, 1, 2, 0, 0],
    )
    assert determinize(fst) is None
    assert strings(optimize(fst), 6) == strings(fst, 6)


def test_a_negative_epsilon_cycle_is_refused():
    with pytest.raises(WfstAsrError, match="probability above 1"):
        optimize(ArrayFst.from_arcs(0, [0, 0], [0, 1], [1, 0], [0, 0], weight=[1, -2]))


def test_replace_shares_a_copy_between_arcs_with_one_target():
    outer = ArrayFst.from_arcs(0, [np.inf, np.inf, 0], [0, 0, 1], [1, 2, 2], [1, 9, 9], weight=[1, 2, 4])
    filled = replace(outer, {9: Body(ArrayFst.linear([5, 6]))}, max_arcs=100)
    assert strings(filled, 4) == {(5, 6): 2, (1, 5, 6): 5}
    assert np.count_nonzero(filled.ilabel == 5) == 1
    with pytest.raises(WfstAsrError, match="more than 4 arcs"):
        replace(outer, {9: Body(ArrayFst.linear([5, 6]))}, max_arcs=4)
