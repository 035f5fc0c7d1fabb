"""Merging the chains that leave a node and start with the same states.

This is prefix sharing, and it is all that determinizing H o C o L o G would do, since L o G is deterministic
already. The triphones of a fan-out mostly differ only in their last state, so the search holds far fewer
tokens afterwards.

Each chain is coded as one integer, with a field for each step. In each round, the chains out of a node that
have the same first step are replaced by one arc for their common prefix. That arc leads to a new node,
and what is left of the chains leaves from there.
"""

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst import ArrayFst
from wfst_asr.graph.labels import Labels

CHAIN_LENGTH = 3

# A chain is coded as one integer, so that its prefixes are masks and its suffixes are shifts.
_STEP_BITS = 20
_CLOSES = 1 << CHAIN_LENGTH * _STEP_BITS
_PREFIX = np.array([0, *((1 << length * _STEP_BITS) - 1 for length in (1, 2, 3)), 2 * _CLOSES - 1])


def share_prefixes(fst: ArrayFst, labels: Labels) -> tuple[ArrayFst, Labels]:
    """An equivalent acceptor in which the chains out of each node start with different states.

    The shared part takes the least of the weights, so LM look-ahead loses nothing.
    """
    steps, codes = _encode(labels)
    source, target, weight, code = fst.sources(), fst.target.copy(), fst.weight.copy(), codes[fst.ilabel]
    chains = np.flatnonzero(labels.emits[fst.ilabel] & (np.diff(fst.offsets) > 1)[source]).astype(np.int32)
    nodes, added = fst.state_count, []
    while len(chains):
        chains, starts = _groups(
            chains, source[chains].astype(np.int64) << _STEP_BITS | code[chains] & _PREFIX[1]
        )
        if not len(chains):
            break
        group = np.repeat(np.arange(len(starts), dtype=np.int32), np.diff(starts, append=len(chains)))
        leader = code[chains[starts]]
        differences = np.bitwise_or.reduceat(code[chains] ^ leader[group], starts)
        common = (differences[:, None] & _PREFIX == 0).sum(axis=1) - 1
        least = np.minimum.reduceat(weight[chains], starts)
        added.append((source[chains[starts]], nodes + group[starts], least, leader & _PREFIX[common]))
        rest = code[chains] & ~_PREFIX[common[group]]
        code[chains] = (
            rest & _CLOSES | (rest & ~_CLOSES) >> np.minimum(common, CHAIN_LENGTH)[group] * _STEP_BITS
        )
        source[chains] = nodes + group
        weight[chains] -= least[group]
        nodes += len(starts)
        chains = chains[code[chains] & _PREFIX[1] != 0]
    source, target, weight, code = (
        np.concatenate(p) for p in zip((source, target, weight, code), *added, strict=True)
    )
    ilabel, shared = _decode(code, steps, labels)
    final = np.append(fst.final, np.full(nodes - fst.state_count, np.inf, np.float32))
    return ArrayFst.from_arcs(fst.start, final, source, target, ilabel, None, weight), shared


def _groups(arcs: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arcs whose key is not theirs alone, sorted by key, and where each key's run starts."""
    order = np.argsort(keys, kind="stable")
    repeats = np.diff(keys[order]) == 0
    follows, leads = np.append(False, repeats), np.append(repeats, False)
    return arcs[order[follows | leads]], np.flatnonzero(~follows[follows | leads])


def _encode(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The distinct steps, of which the first is no step, and each label's code: negated if not a piece."""
    rows = np.concatenate([np.full((1, 3), -1, np.int32), labels.steps.reshape(-1, 3)]) + 1
    shape = tuple(rows.max(axis=0) + 1)
    _, first, numbers = np.unique(
        np.ravel_multi_index(tuple(rows.T), shape), return_index=True, return_inverse=True
    )
    if len(first) > _PREFIX[1]:
        raise WfstAsrError(f"the model has more than {_PREFIX[1]:,} distinct states; tie them first")
    pieces = numbers[1:].reshape(-1, CHAIN_LENGTH) @ (_PREFIX[:CHAIN_LENGTH] + 1)
    return rows[first] - 1, np.append(
        -np.arange(labels.first_piece), (pieces[:, None] + [0, _CLOSES]).ravel()
    )


def _decode(codes: np.ndarray, steps: np.ndarray, labels: Labels) -> tuple[np.ndarray, Labels]:
    is_piece = codes > 0
    chains = codes[is_piece] & ~_CLOSES
    distinct = np.unique(chains)
    ilabel = (-codes).astype(np.int32)
    ilabel[is_piece] = (
        labels.first_piece + 2 * np.searchsorted(distinct, chains) + (codes[is_piece] >= _CLOSES)
    )
    numbers = distinct[:, None] >> np.arange(CHAIN_LENGTH) * _STEP_BITS & _PREFIX[1]
    return ilabel, Labels(labels.word_ends, steps[numbers])
