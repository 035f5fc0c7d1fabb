"""The best path of a word string through a grammar, with its scores, tags and slots."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import RESERVED
from wfst_asr.language.grammar.network import SLOT_END, SLOT_START, Annotation

_ASSIGNMENT = re.compile(r"([\w.$-]+)\s*=\s*(.*)", re.DOTALL)
_TOLERANCE = 1e-5
"""A smaller gain in cost is a rounding error, which must not send the search round a cycle again."""


class Parse(NamedTuple):
    """How a grammar accepts a word string."""

    scores: tuple[float, ...]
    """The natural-log weight of each word, and then the final weight."""
    tags: tuple[str, ...]
    fillings: tuple[tuple[str, str], ...]
    """Each slot's name with its words, and each `{name=value}` tag's two parts, in order."""

    @property
    def slots(self) -> dict[str, str]:
        """The value of each slot: its words joined by spaces. If filled twice, it has the later one."""
        return dict(self.fillings)


class _Path(NamedTuple):
    cost: float
    arc: int
    previous: _Path | None


def best_parse(
    fst: ArrayFst,
    word_count: int,
    annotations: Sequence[Annotation],
    words: Sequence[str],
    labels: Sequence[int],
) -> Parse | None:
    """Viterbi search over an acceptor with sorted arcs, whose label `word_count + i` is `annotations[i]`.

    Arcs are found by bisection, so the time depends on the states reached, not on the acceptor's size.
    """
    paths = _close(fst, word_count, {fst.start: _Path(0.0, -1, None)})
    for label in labels:
        paths = _advance(fst, word_count, paths, label)
    totals = {state: path.cost + float(fst.final[state]) for state, path in paths.items()}
    end = min(totals, key=totals.__getitem__, default=None)
    if end is None or totals[end] == math.inf:
        return None
    arcs, path = [], paths[end]
    while path.previous is not None:
        arcs.append(path.arc)
        path = path.previous
    scores, tags, fillings, starts = [0.0], [], [], []
    for arc in reversed(arcs):
        scores[-1] -= float(fst.weight[arc])
        label, position = fst.ilabel[arc], len(scores) - 1
        if label >= word_count:
            kind, text = annotations[label - word_count]
            if kind == SLOT_START:
                starts.append(position)
            elif kind == SLOT_END:
                fillings.append((text, " ".join(words[starts.pop() if starts else 0 : position])))
            else:
                tags.append(text)
                if assignment := _ASSIGNMENT.fullmatch(text):
                    fillings.append((assignment[1], assignment[2]))
        elif label >= len(RESERVED):
            scores.append(0.0)
    scores[-1] -= float(fst.final[end])
    return Parse(tuple(scores), tuple(tags), tuple(fillings))


def viable_prefix(fst: ArrayFst, word_count: int, labels: Sequence[int]) -> tuple[int, list[int]]:
    """How many of the labels can start a sentence, and the labels that could follow those."""
    paths, length = _close(fst, word_count, {fst.start: _Path(0.0, -1, None)}), 0
    while length < len(labels) and (reached := _advance(fst, word_count, paths, labels[length])):
        paths, length = reached, length + 1
    following = np.concatenate([fst.ilabel[fst.offsets[state] : fst.offsets[state + 1]] for state in paths])
    return length, np.unique(following[(following >= len(RESERVED)) & (following < word_count)]).tolist()


def _advance(fst: ArrayFst, word_count: int, paths: dict[int, _Path], label: int) -> dict[int, _Path]:
    reached: dict[int, _Path] = {}
    for state, path in paths.items():
        for arc in _arcs(fst, state, label, label + 1):
            _extend(fst, path, arc, reached)
    return _close(fst, word_count, reached)


def _arcs(fst: ArrayFst, state: int, lowest: int, beyond: int) -> range:
    begin, end = fst.offsets[state : state + 2].tolist()
    first, last = fst.ilabel[begin:end].searchsorted(np.array((lowest, beyond), np.int32)).tolist()
    return range(begin + first, begin + last)


def _wordless_arcs(fst: ArrayFst, state: int, word_count: int) -> Iterator[int]:
    yield from _arcs(fst, state, word_count, 2**31 - 1)
    yield from _arcs(fst, state, 0, len(RESERVED))


def _extend(fst: ArrayFst, path: _Path, arc: int, paths: dict[int, _Path]) -> bool:
    target, cost = int(fst.target[arc]), path.cost + float(fst.weight[arc])
    better = target not in paths or cost < paths[target].cost - _TOLERANCE
    if better:
        paths[target] = _Path(cost, arc, path)
    return better


def _close(fst: ArrayFst, word_count: int, paths: dict[int, _Path]) -> dict[int, _Path]:
    """Extend the paths over wordless arcs (Bellman-Ford)."""
    queue = deque((state, path, 0) for state, path in paths.items())
    while queue:
        state, path, depth = queue.popleft()
        if depth > len(paths):
            raise WfstAsrError("a cycle without words has a probability above 1, so no path is the best")
        if paths[state] is path:
            for arc in _wordless_arcs(fst, state, word_count):
                if _extend(fst, path, arc, paths):
                    target = int(fst.target[arc])
                    queue.append((target, paths[target], depth + 1))
    return paths
