"""Operations on weighted acceptors held as arrays. None of them can diverge."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pynini

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.fst.minimization import minimize_shallow

_MANY_STATES = 2000


def relabel(fst: ArrayFst, labels: np.ndarray) -> ArrayFst:
    """The acceptor in which label i has become `labels[i]`."""
    new = labels.astype(np.int32)[fst.ilabel]
    return fst._replace(ilabel=new, olabel=new)


def select_arcs(fst: ArrayFst, keep: np.ndarray) -> ArrayFst:
    """The acceptor with only those arcs for which `keep` is true."""
    columns = (fst.sources(), fst.target, fst.ilabel)
    source, target, label = (column[keep] for column in columns)
    return ArrayFst.from_arcs(fst.start, fst.final, source, target, label, weight=fst.weight[keep])


def sort_arcs(fst: ArrayFst) -> ArrayFst:
    """The acceptor with each state's arcs in the order of their labels."""
    order = np.argsort(fst.sources().astype(np.int64) << 32 | fst.ilabel, kind="stable")
    label = fst.ilabel[order]
    return fst._replace(ilabel=label, olabel=label, weight=fst.weight[order], target=fst.target[order])


def trim(fst: ArrayFst) -> ArrayFst:
    """Only the states and arcs on paths of finite cost; no states if there is no such path."""
    if np.isinf(fst.weight).any():
        fst = select_arcs(fst, np.isfinite(fst.weight))
    return ArrayFst.from_pynini(fst.to_pynini().connect())


def is_weighted(fst: ArrayFst) -> bool:
    """Whether any arc or final state has a cost."""
    return bool(fst.weight.any() or fst.final[np.isfinite(fst.final)].any())


def is_cyclic(fst: ArrayFst) -> bool:
    """Whether any state, reachable or not, leads back to itself."""
    return bool(fst.to_pynini().properties(pynini.CYCLIC, True) == pynini.CYCLIC)


def optimize(fst: ArrayFst) -> ArrayFst | None:
    """A trimmed acceptor's equivalent without epsilons, or None if that would be too large.

    It is deterministic and minimal if `subsets.determinize` succeeds. Weights are not pushed, so
    they stay with their labels, and states merge only if their weights agree too.
    """
    from wfst_asr.fst.subsets import determinize, remove_epsilons  # numba is slow to import.

    fst = _skip_lone_epsilons(fst)
    result = determinize(fst)
    if result and result.state_count > _MANY_STATES and (minimal := minimize_shallow(sort_arcs(result))):
        return minimal
    if (result := result or remove_epsilons(fst)) is None:
        return None
    mapper = pynini.EncodeMapper("standard", encode_labels=True, encode_weights=True)
    machine = result.to_pynini()
    if is_weighted(result):
        machine.encode(mapper)
    machine.arcsort().minimize(allow_nondet=True)  # It misses equal states whose arcs differ in order.
    return ArrayFst.from_pynini(machine.decode(mapper) if is_weighted(result) else machine)


def _skip_lone_epsilons(fst: ArrayFst) -> ArrayFst:
    """Lead arcs past states that only have one free epsilon, or a loop of n words would get n² arcs."""
    lone = np.flatnonzero((np.diff(fst.offsets) == 1) & np.isinf(fst.final))
    lone = lone[(fst.ilabel[fst.offsets[lone]] == 0) & (fst.weight[fst.offsets[lone]] == 0)]
    onward = np.arange(fst.state_count, dtype=np.int32)
    onward[lone] = fst.target[fst.offsets[lone]]
    for _ in range(len(lone).bit_length()):
        onward = onward[onward]
    return fst._replace(target=onward[fst.target])


class Body(NamedTuple):
    """An acceptor to put in the place of arcs, and the arcs that enter and leave it."""

    fst: ArrayFst
    entry_label: int = 0
    exit_label: int = 0
    entry_cost: float = 0.0


def replace(fst: ArrayFst, bodies: Mapping[int, Body], *, max_arcs: int) -> ArrayFst:
    """Put `bodies[label]` in the place of each arc with that label.

    Arcs with the same label and target share one copy. Labels within the bodies stay as they are.
    """
    if not bodies:
        return fst
    label, target, weight = fst.ilabel.copy(), fst.target.copy(), fst.weight.copy()
    finals = [fst.final]
    parts: list[tuple[np.ndarray, ...]] = [(fst.sources(), target, label, weight)]
    state_count, arc_count = fst.state_count, fst.arc_count
    calls = np.flatnonzero(np.isin(label, list(bodies)))
    calls = calls[np.argsort(label[calls], kind="stable")]
    called, firsts = np.unique(label[calls], return_index=True)
    for name, arcs in zip(called.tolist(), np.split(calls, firsts[1:]), strict=False):
        body, entry_label, exit_label, entry_cost = bodies[name]
        exits = np.flatnonzero(np.isfinite(body.final))
        returns, copy_of_arc = np.unique(target[arcs], return_inverse=True)
        arc_count += len(returns) * max(body.arc_count + len(exits), body.state_count)
        if arc_count > max_arcs:
            raise WfstAsrError(f"it expands to more than {max_arcs:,} arcs")
        shifts = state_count + body.state_count * np.arange(len(returns), dtype=np.int32)[:, None]
        label[arcs], target[arcs] = entry_label, shifts[copy_of_arc, 0] + body.start
        weight[arcs] += entry_cost
        inner = (shifts + body.sources(), shifts + body.target, body.ilabel, body.weight)
        leaving = (shifts + exits, returns[:, None], exit_label, body.final[exits])
        parts += [tuple(column.ravel() for column in np.broadcast_arrays(*part)) for part in (inner, leaving)]
        finals.append(np.full(len(returns) * body.state_count, np.inf, np.float32))
        state_count += len(finals[-1])
    source, target, label, weight = map(np.concatenate, zip(*parts, strict=True))
    return ArrayFst.from_arcs(fst.start, np.concatenate(finals), source, target, label, weight=weight)
