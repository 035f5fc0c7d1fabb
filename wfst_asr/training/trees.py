"""Decision-tree state tying: one tree for each state of each phone, grown best split first."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from wfst_asr.acoustic.context import FINAL, INITIAL, Context
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.questions import Question
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.search.alignment import Alignment
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.contexts import (
    LEFT,
    PHONE,
    POSITION,
    RIGHT,
    SLOT,
    ContextStatistics,
    context_statistics,
    log_likelihood,
    mean_and_variance,
)
from wfst_asr.training.maximum_likelihood import LEAST_VARIANCE
from wfst_asr.training.questions import cluster_questions

MAX_PHONES = 300
"""The context table grows with the cube of this."""

_AXES = (POSITION, LEFT, RIGHT)
_POSITION_SUFFIXES = ("", "_B", "_E", "_S")


class _Leaf(NamedTuple):
    phone: int
    slot: int
    rows: np.ndarray
    """Its rows of the statistics."""
    allowed: dict[int, np.ndarray]
    """For each axis, the values that lead to it."""


def tie_states(
    speech: Speech,
    model: Model,
    alignments: Mapping[str, Alignment],
    *,
    states: int,
    kind: Literal["cross-word", "word-internal"] = "cross-word",
    questions: Sequence[Question] | None = None,
    word_position: bool = True,
    right_context: bool = True,
    min_count: float = 100.0,
    min_gain: float = 0.0,
    variance_floor: float = 0.01,
) -> Model:
    """A triphone model with at most `states` tied states of one Gaussian each, for all contexts.

    It keeps `model`'s front end, projection and transitions, and ignores its Gaussians. Without
    `questions`, they are clustered from the data. With `word_position`, trees may also ask whether
    the phone starts or ends its word. A split must gain `min_gain` in log likelihood and leave
    `min_count` frames on each side. Silence and garbage models stay free of context. Without
    `right_context`, the units are left biphones.
    """
    context, silence = model.context, model.context.silence
    if len(context.phones) > MAX_PHONES:
        raise WfstAsrError(f"triphones are limited to {MAX_PHONES} phones; there are {len(context.phones)}")
    statistics = context_statistics(speech, model, alignments, kind)
    everything = statistics.moments.sum(axis=0)
    spread = mean_and_variance(everything, np.full(model.dimension, LEAST_VARIANCE))[1]
    floor = np.maximum(variance_floor * spread, LEAST_VARIANCE)
    if questions is None:
        questions = cluster_questions(statistics, context.phones, floor)
    asked = _question_sets(questions, context, kind, word_position)
    if not right_context:
        asked[RIGHT] = np.zeros((0, 1), bool)
    hmm_of_phone = context.table.max(axis=(0, 1, 3))
    roots = _roots(statistics, model, hmm_of_phone, asked)
    fixed = [
        root
        for root in roots
        if context.phones[root.phone] in (silence.phone, silence.garbage, silence.short_pause)
    ]
    free = [root for root in roots if all(root is not other for other in fixed)]
    leaves = _grow(free, statistics, asked, floor, states - len(fixed), min_count, min_gain)
    # States that the silence models shared stay shared.
    shared = [model.hmm_states[hmm_of_phone[root.phone], root.slot] for root in fixed]
    state_of = np.append(
        np.arange(len(leaves)), len(leaves) + np.unique(shared, return_inverse=True)[1]
    ).astype(int)
    total = state_of.max() + 1
    moments = np.tile(everything / everything[0], (total, 1))  # One average frame keeps unseen states finite.
    np.add.at(moments, state_of, [statistics.moments[leaf.rows].sum(axis=0) for leaf in leaves + fixed])
    table, hmm_states, phone_of, names = _hmms(leaves + fixed, state_of, model)
    return replace(
        model,
        streams=(GaussianStream.unmixed(*mean_and_variance(moments, floor), floor),),
        stream_weights=np.ones((total, 1)),
        hmm_states=hmm_states,
        hmm_transitions=model.hmm_transitions[hmm_of_phone[phone_of]],
        hmm_names=names,
        context=Context(kind, context.phones, table, silence),
        macros={},
    )


def _question_sets(
    questions: Sequence[Question], context: Context, kind: str, word_position: bool
) -> dict[int, np.ndarray]:
    """For each axis, a (questions, values) matrix of which values answer yes."""
    positions = np.arange(4)
    by_position = np.array([positions & INITIAL, positions & FINAL, positions == 0]) > 0
    asked = {POSITION: by_position if word_position else np.zeros((0, 1), bool)}
    for axis, side in zip((LEFT, RIGHT), ("left", "right"), strict=True):
        # No context counts as a pause across words, and is a thing of its own within them.
        names = (*context.phones, context.silence.phone if kind == "cross-word" else None)
        sets: list[set] = [set(each.phones_on(side, context.phones)) for each in questions]  # type: ignore[arg-type]
        sets.append({names[-1]})
        rows = [[name in members for name in names] for members in sets]
        asked[axis] = np.unique(rows, axis=0)
    return asked


def _roots(
    statistics: ContextStatistics, model: Model, hmm_of_phone: np.ndarray, asked: dict[int, np.ndarray]
) -> list[_Leaf]:
    anything = {axis: np.ones(asked[axis].shape[1], bool) for axis in _AXES}
    phones, slots = statistics.keys[:, PHONE], statistics.keys[:, SLOT]
    return [
        _Leaf(phone, slot, np.flatnonzero((phones == phone) & (slots == slot)), anything)
        for phone, slot in np.argwhere(model.hmm_states[hmm_of_phone] >= 0).tolist()
    ]


def _grow(
    roots: list[_Leaf],
    statistics: ContextStatistics,
    asked: dict[int, np.ndarray],
    floor: np.ndarray,
    most: int,
    min_count: float,
    min_gain: float,
) -> list[_Leaf]:
    heap: list[tuple[float, int, _Leaf, int, np.ndarray]] = []
    serial = count()

    def offer(leaf: _Leaf) -> None:
        gain, axis, answers = _best_split(leaf, statistics, asked, floor, min_count)
        heapq.heappush(heap, (-gain, next(serial), leaf, axis, answers))

    for root in roots:
        offer(root)
    while 0 < len(heap) < most and -heap[0][0] > min_gain:
        *_, leaf, axis, answers = heapq.heappop(heap)
        for side in (answers, ~answers):
            rows = leaf.rows[side[statistics.keys[leaf.rows, axis]]]
            offer(leaf._replace(rows=rows, allowed=leaf.allowed | {axis: leaf.allowed[axis] & side}))
    return sorted((entry[2] for entry in heap), key=lambda leaf: leaf[:2])


def _best_split(
    leaf: _Leaf,
    statistics: ContextStatistics,
    asked: dict[int, np.ndarray],
    floor: np.ndarray,
    min_count: float,
) -> tuple[float, int, np.ndarray]:
    """The gain in log likelihood, the axis, and the values that answer yes."""
    moments = statistics.moments[leaf.rows]
    whole, best = moments.sum(axis=0), (-np.inf, LEFT, asked[LEFT][0])
    for axis in _AXES:
        sets = asked[axis]
        if whole[0] < 2 * min_count or not len(sets):
            continue
        by_value = (statistics.keys[leaf.rows, axis] == np.arange(sets.shape[1])[:, None]) @ moments
        counts = sets @ by_value[:, 0]
        sets = sets[np.minimum(counts, whole[0] - counts) >= max(min_count, 0.5)]
        yes = sets @ by_value
        gains = log_likelihood(yes, floor) + log_likelihood(whole - yes, floor) - log_likelihood(whole, floor)
        if len(gains) and gains.max() > best[0]:
            best = (gains.max(), axis, sets[gains.argmax()])
    return best


def _hmms(
    leaves: list[_Leaf], state_of: np.ndarray, model: Model
) -> tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, ...]]:
    """The context table, and the states, phone and name of each distinct HMM."""
    phones, longest = model.context.phones, model.hmm_states.shape[1]
    shape = tuple(len(leaves[0].allowed[axis]) for axis in _AXES)
    table = np.empty((shape[0], shape[1], len(phones), shape[2]), np.int32)
    hmm_states, phone_of, names = [], [], list[str]()
    for phone, name in enumerate(phones):
        cells = np.full((*shape, longest), -1, np.int32)
        for leaf, state in zip(leaves, state_of, strict=True):
            if leaf.phone == phone:
                cells[..., leaf.slot][np.ix_(*(leaf.allowed[axis] for axis in _AXES))] = state
        cells = cells.reshape(-1, longest)
        _, first, numbers = np.unique(
            cells.view(f"V{4 * longest}").ravel(), return_index=True, return_inverse=True
        )
        table[:, :, phone] = len(names) + numbers.reshape(shape)
        hmm_states.append(cells[first])
        phone_of += [phone] * len(first)
        for position, left, right in zip(*np.unravel_index(first, shape), strict=True):
            before = phones[left] + "-" if left < len(phones) else ""
            after = "+" + phones[right] if shape[2] > 1 and right < len(phones) else ""
            names.append(name if len(first) == 1 else before + name + _POSITION_SUFFIXES[position] + after)
    return table, np.concatenate(hmm_states), np.array(phone_of), tuple(names)
