"""A lattice's arrays, and the ways to make changed copies of them. The operations build on this."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot, kernel
from wfst_asr.base.storage import require
from wfst_asr.base.units import TICKS_PER_SECOND, Scales
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice import topology
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.vocabulary import NULL, is_silent

LINK_ARRAYS = ("source", "target", "word", "acoustic", "lm", "pronunciation", "variant")
TOTALS_ONLY = {"scores": "total"}
"""The header of a lattice that has total scores on an unknown scale, so that it gives no confidences."""
OPEN_VOCABULARY = {"vocabulary": "open"}
"""The header of a lattice whose words may be spelled out, so that no n-gram can be expected to have them."""
_FIELDS = ("header", "node_fields", "link_fields")
_PARTS = ("name", "words", "times", *LINK_ARRAYS, "scales", "marks", "outputs", *_FIELDS)


class BaseLattice:
    """The data of a `Lattice`, without its operations, which take this type so as not to import that one."""

    name: str
    words: tuple[str, ...]
    """`!NULL`, then the words in use."""
    times: np.ndarray
    """(nodes,) int64 ticks of 100 ns"""
    source: np.ndarray
    """(links,) int32 node"""
    target: np.ndarray
    """(links,) int32 node"""
    word: np.ndarray
    """(links,) int32 index into `words`"""
    acoustic: np.ndarray
    """(links,) float64"""
    lm: np.ndarray
    """(links,) float64"""
    pronunciation: np.ndarray
    """(links,) float64"""
    variant: np.ndarray
    """(links,) int32, counted from 1; 0 if unknown"""
    scales: Scales
    marks: Marks | None
    outputs: Mapping[str, str]
    """What results show in place of a word; a word that shows as nothing is silent."""
    header: Mapping[str, str]
    """Further fields of an SLF header."""
    node_fields: Mapping[str, np.ndarray]
    link_fields: Mapping[str, np.ndarray]
    """Further columns, which follow their links through each operation: numbers, or str objects."""
    cyclic: bool

    def __init__(
        self,
        *,
        name: str = "",
        words: Sequence[str],
        times: ArrayLike,
        source: ArrayLike,
        target: ArrayLike,
        word: ArrayLike,
        acoustic: ArrayLike = 0.0,
        lm: ArrayLike = 0.0,
        pronunciation: ArrayLike = 0.0,
        variant: ArrayLike = 0,
        scales: Scales = Scales(),  # noqa: B008
        marks: Marks | None = None,
        outputs: Mapping[str, str] | None = None,
        header: Mapping[str, str] | None = None,
        node_fields: Mapping[str, np.ndarray] | None = None,
        link_fields: Mapping[str, np.ndarray] | None = None,
        start: int | None = None,
        end: int | None = None,
    ) -> None:
        try:
            nodes, links = np.size(times), np.size(source)
            source, target = _column(source, links, np.int32), _column(target, links, np.int32)
            word = _column(word, links, np.int32)
            require(_all_between(source, -1, nodes), "source nodes are out of range")
            require(_all_between(target, -1, nodes), "target nodes are out of range")
            require(_all_between(word, -1, len(words)), "word numbers are out of range")
            require(len(words) and words[0] == NULL, f"word 0 must be {NULL}")
            start = topology.only_end(nodes, source, target) if start is None else int(start)
            end = topology.only_end(nodes, target, source) if end is None else int(end)
            require(0 <= start < nodes and 0 <= end < nodes, "its start or end is no node")
            order = topology.sort(nodes, source, target, start, end)
            parts: dict[str, Any] = {
                "times": _column(times, nodes, np.int64)[order.nodes],
                "source": order.source,
                "target": order.target,
                "variant": _column(variant, links, np.int32)[order.links],
                "marks": marks and marks.checked(links).take(np.arange(links)[order.links]),
                "node_fields": {k: _column(v, nodes)[order.nodes] for k, v in (node_fields or {}).items()},
                "link_fields": {k: _column(v, links)[order.links] for k, v in (link_fields or {}).items()},
            }
            for kind, scores in (("acoustic", acoustic), ("lm", lm), ("pronunciation", pronunciation)):
                parts[kind] = _column(scores, links, np.float64)[order.links]
                require(_all_between(parts[kind], -1e30, 1e30), f"its {kind} scores must be finite")
            _check_scales(scales)
        except ValueError as error:
            raise WfstAsrError(f"the lattice is not valid: {error}") from None
        parts["words"], parts["word"] = _used_words(words, word[order.links])
        parts["outputs"] = {w: outputs[w] for w in parts["words"] if w in outputs} if outputs else {}
        parts |= {"name": name, "scales": scales, "header": dict(header or {}), "cyclic": order.cyclic}
        self.__setstate__(parts)

    @classmethod
    def of(cls, lattice: BaseLattice) -> Self:
        """The same lattice as an instance of this class. It shares the arrays."""
        copy = object.__new__(cls)
        vars(copy).update(vars(lattice))
        return copy

    @property
    def node_count(self) -> int:
        return len(self.times)

    @property
    def link_count(self) -> int:
        return len(self.source)

    @property
    def seconds(self) -> float:
        """The time from the start node to the end node."""
        return float(self.times[-1] - self.times[0]) / TICKS_PER_SECOND

    @property
    def timed(self) -> bool:
        """Whether the nodes have times. A lattice made of bare words, or of an FST, has only zeros."""
        return bool(self.times[-1] or self.times.any())

    @cached_property
    def offsets(self) -> np.ndarray:
        """(nodes + 1,) int32: node n is the source of the links `offsets[n]:offsets[n + 1]`."""
        return _frozen(_offsets(self.source, self.node_count))

    @cached_property
    def text(self) -> tuple[str, ...]:
        """What results show for each of `words`; empty if it is silent."""
        shown = dict.fromkeys(filter(is_silent, self.words), "")
        shown.update(self.outputs)
        return tuple(map(shown.get, self.words, self.words, strict=True))

    @cached_property
    def label(self) -> np.ndarray:
        """(links,) int32: `word`, with 0 (epsilon) for silent words."""
        numbers, silent = np.arange(len(self.words), dtype=np.int32), -1
        for _ in range(self.text.count("")):  # Few words are silent, so this beats a test of each.
            silent = self.text.index("", silent + 1)
            numbers[silent] = 0
        return _frozen(numbers.take(self.word))

    @cached_property
    def text_label(self) -> np.ndarray:
        """(links,) int32: as `label`, but words that share an output symbol have the first one's number."""
        if not any(self.outputs.values()):
            return self.label
        first: dict[str, int] = {}
        numbers = [first.setdefault(text, number) for number, text in enumerate(self.text)]
        return _frozen(np.array(numbers, np.int32).take(self.label))

    @cached_property
    def scores(self) -> np.ndarray:
        """(links,) float64: each link's total under the lattice's scales."""
        scales = self.scales
        weights = tuple(map(float, (scales.acoustic, scales.lm, scales.pronunciation, scales.word_penalty)))
        return _frozen(_totals(self.acoustic, self.lm, self.pronunciation, self.word, weights))

    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed: `replace(lm=0.5 * lattice.lm)`."""
        parts = {part: getattr(self, part) for part in _PARTS}
        if changes.keys() <= {"name", "header"}:
            return self._with(**changes)
        if not changes.keys() & {"source", "target"}:
            parts |= {"start": 0, "end": self.node_count - 1}
        return type(self)(**parts | changes)

    def rescale(
        self,
        *,
        lm: float | None = None,
        word_penalty: float | None = None,
        pronunciation: float | None = None,
        acoustic: float | None = None,
    ) -> Self:
        """The same links under other scales. Those that are None stay as they are."""
        given = {"lm": lm, "word_penalty": word_penalty, "pronunciation": pronunciation, "acoustic": acoustic}
        changes = {name: float(value) for name, value in given.items() if value is not None}
        scales = dataclasses.replace(self.scales, **changes)
        _check_scales(scales)
        return self if scales == self.scales else self._with(scales=scales)

    def select(self, links: np.ndarray) -> Self:
        """The paths that use only these links, given as a mask or as numbers."""
        links = np.arange(self.link_count)[links]
        nodes = np.arange(self.node_count)
        return self.expand(nodes, links, self.source[links], self.target[links])

    def expand(
        self, nodes: np.ndarray, links: np.ndarray, source: np.ndarray, target: np.ndarray, **changes: Any
    ) -> Self:
        """A lattice made of copies of these `nodes` and `links`, joined by new `source` and `target`.

        The first node is the start and the last the end. `changes` go to the constructor, but any
        `link_fields` among them are added to the lattice's own.
        """
        parts = {part: getattr(self, part) for part in _PARTS}
        parts |= {part: parts[part][links] for part in LINK_ARRAYS[2:]}
        parts |= {"times": self.times[nodes], "marks": self.marks and self.marks.take(links)}
        parts["node_fields"] = {name: column[nodes] for name, column in self.node_fields.items()}
        parts["link_fields"] = {name: column[links] for name, column in self.link_fields.items()}
        parts["link_fields"] |= changes.pop("link_fields", {})
        parts |= {"source": source, "target": target, "start": 0, "end": len(nodes) - 1}
        return type(self)(**parts | changes)

    def map_words(self, mapping: Mapping[str, str] | Callable[[str], str]) -> Self:
        """Rename words by a table, or the spoken ones by a function. An empty name gives `!NULL`."""
        if callable(mapping):
            mapping = {word: mapping(word) for word, text in zip(self.words, self.text, strict=True) if text}
        return self.replace(words=[NULL, *(mapping.get(word, word) or NULL for word in self.words[1:])])

    def with_outputs(self, lexicon: Lexicon) -> Self:
        """Take each word's output symbol from its first pronunciation in a lexicon."""
        shown = {word: lexicon[word][0].output for word in self.words if word in lexicon}
        outputs = {word: output for word, output in shown.items() if output is not None}
        return self.replace(outputs={**self.outputs, **outputs})

    def _with(self, **changes: Any) -> Self:
        """A copy with changes that leave its structure as it is."""
        copy = object.__new__(type(self))
        copy.__setstate__(self.__getstate__() | changes)
        return copy

    def __getstate__(self) -> dict[str, Any]:
        return {part: getattr(self, part) for part in (*_PARTS, "cyclic")}

    def __setstate__(self, parts: dict[str, Any]) -> None:
        columns = [*parts["node_fields"].values(), *parts["link_fields"].values()]
        for value in [*parts.values(), *columns, *(parts["marks"] or ())]:
            if isinstance(value, np.ndarray):
                _frozen(value)
        self.__dict__.update(parts)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a lattice can't be changed; make a new one with replace({name}=...)")

    def __repr__(self) -> str:
        return (
            f"<Lattice {self.name!r}: {self.node_count} nodes, {self.link_count} links, {self.seconds:g} s>"
        )


AnyLattice = TypeVar("AnyLattice", bound=BaseLattice)
"""An operation gives a lattice of the class that it was given."""


def _frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def _column(values: ArrayLike, size: int, dtype: type | None = None) -> np.ndarray:
    """A writable array, since kernels would be compiled again for a read-only one."""
    array = np.array(values, dtype)
    if array.shape not in ((), (size,)):
        raise ValueError(f"an array has the shape {array.shape} where ({size},) is due")
    return array if array.ndim else np.full(size, array)


def _check_scales(scales: Scales) -> None:
    if not all(abs(scale) <= 1e6 for scale in vars(scales).values()):
        raise WfstAsrError(f"scales must be numbers of at most a million: {scales}")


def _used_words(words: Sequence[str], word: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """`!NULL` and the distinct words in use, and the links' new numbers for them."""
    used, word = _renumbered(word, len(words))
    names = tuple(map(words.__getitem__, used.tolist()))
    if len(set(names)) == len(names):
        return names, word
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return tuple(numbers), np.array([numbers[name] for name in names], np.int32).take(word)


# Most lattices have under a thousand links, so a numpy call costs more than the work that it does. Each of
# these kernels stands for several such calls.


@hot
def _all_between(values: np.ndarray, low: float, high: float) -> bool:
    inside = True
    for index in range(len(values)):
        inside &= (values[index] > low) & (values[index] < high)
    return inside


@kernel
def _renumbered(word: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """0 and the other numbers that are in use, in order, and each link's place among them."""
    place, used, size = np.zeros(count, np.int32), np.zeros(min(count, len(word) + 1), np.int32), 1
    for number in word:
        place[number] = number > 0
    for number in range(count):
        if place[number]:
            place[number], used[size] = size, number
            size += 1
    renumbered = np.empty(len(word), np.int32)
    for link in range(len(word)):
        renumbered[link] = place[word[link]]
    return used[:size], renumbered


@kernel
def _offsets(source: np.ndarray, node_count: int) -> np.ndarray:
    offsets = np.zeros(node_count + 1, np.int32)
    for node in source:
        offsets[node + 1] += 1
    for node in range(node_count):
        offsets[node + 1] += offsets[node]
    return offsets


@kernel
def _totals(
    acoustic: np.ndarray,
    lm: np.ndarray,
    pronunciation: np.ndarray,
    word: np.ndarray,
    scales: tuple[float, ...],
) -> np.ndarray:
    totals = np.empty(len(word))
    for link in range(len(word)):
        total = scales[0] * acoustic[link] + scales[1] * lm[link] + scales[2] * pronunciation[link]
        totals[link] = total + scales[3] * (word[link] != 0)
    return totals
