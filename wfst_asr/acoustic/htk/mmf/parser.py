"""The grammar of HTK's model sets.

The parser copies no numbers. It refers to each mean, variance or matrix by its place in the list of items.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.htk.mmf.items import Cursor, Item, ItemFile
from wfst_asr.acoustic.htk.mmf.macros import (
    LinearTransform,
    MacroLibrary,
    is_definition,
    read_input_transform,
)
from wfst_asr.base.errors import InputError
from wfst_asr.features.parameter_kind import ParameterKind

MAX_STREAMS = 64

_PARTS = {
    "~u": "MEAN",
    "~v": "VARIANCE",
    "~i": "INVCOVAR",
    "~c": "LLTCOVAR",
    "~x": "XFORM",
    "~t": "TRANSP",
    "~w": "SWEIGHTS",
    "~d": "DURATION",
}
_COVARIANCES = ("~v", "~i", "~c", "~x")
_VALUES = ("NUMSTATES", "STREAMINFO", "VECSIZE", "PROJSIZE", "KIND", "HMMSETID", "USE")
_FLAGS = ("NULLD", "POISSOND", "GAMMAD", "RELD", "GEND", "DIAGC", "FULLC", "XFORMC", "LLTC", "INVDIAGC")


class Gaussian(NamedTuple):
    """The items that hold a Gaussian's parts. `constant` is -1 if it has no <GCONST>."""

    mean: int
    covariance: int
    constant: int


class HmmItems(NamedTuple):
    states: tuple[int, ...]
    transitions: int
    """The number of its <TRANSP> item."""


@dataclass
class MixtureItems:
    """One stream's mixture components, state after state."""

    sizes: list[int] = field(default_factory=list)
    gaussians: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    weight_items: list[int] = field(default_factory=list)
    """The <MIXTURE> or <TMIX> item that holds each weight, or -1 for a state's only Gaussian."""
    numbers: list[int] = field(default_factory=list)
    """HTK's number of each component in its state. It has gaps where HTK has dropped a component."""

    def append(
        self, numbers: Sequence[int], gaussians: Iterable[int], weights: Iterable[float], items: Iterable[int]
    ) -> None:
        """Add the next state's components."""
        self.sizes.append(len(numbers))
        self.numbers += numbers
        self.gaussians += gaussians
        self.weights += weights
        self.weight_items += items


class ModelSet:
    """What one or more files define, with every macro reference followed."""

    def __init__(self, library: MacroLibrary) -> None:
        self.library = library
        self.items: list[Item] = []
        self.options: dict[str, tuple] = {}
        self.input_transform: LinearTransform | None = None
        self.parent_transform: str | None = None
        self.macros: dict[tuple[str, str], int] = {}
        self.gaussians: list[Gaussian] = []
        self.mixtures: list[MixtureItems] = []
        self.stream_weights: list[np.ndarray] = []
        self.hmms: dict[str, HmmItems] = {}
        self._codebooks: dict[tuple[str, int, int], list[int]] = {}
        self._files: list[tuple[int, ItemFile]] = []

    @property
    def widths(self) -> tuple[int, ...]:
        """The size of each stream."""
        return self.options.get("STREAMINFO", ())[1:] or self.options.get("VECSIZE", ())

    def error(self, cause: str, item: int) -> InputError:
        """An error at the place of an item."""
        start, file = next(entry for entry in reversed(self._files) if entry[0] <= item)
        return file.error(cause, item - start)

    def add(self, file: ItemFile) -> None:
        """Parse a file, which may refer to the macros of those before it."""
        self._files.append((len(self.items), file))
        self.items += file.items
        self.library.add(file)
        self._cursor = cursor = Cursor(file)
        while key := cursor.key:
            if key == "~h":
                title = cursor.take(key).args[0]
                cursor.require(title not in self.hmms, f"the HMM {title} is defined twice")
                self.hmms[title] = self._hmm()
            elif cursor.accept("~o"):
                self._options()
            elif key in _PARTS or key in ("~s", "~m"):
                title = cursor.take(key).args[0]
                cursor.require((key, title) not in self.macros, f'{key} "{title}" is defined twice')
                value = self._state() if key == "~s" else self._gaussian() if key == "~m" else self._part(key)
                self.macros[key, title] = value
            elif is_definition(file.items, cursor.at):
                self._skip_transform()
            else:
                cursor.take("~o", "~h", "~s")

    @property
    def _last(self) -> int:
        """The number of the item last taken."""
        return self._files[-1][0] + self._cursor.at - 1

    def _skip_transform(self) -> None:
        """Transforms and classes are parsed by the library, if anything refers to them."""
        cursor = self._cursor
        cursor.at += 1
        while cursor.key and not is_definition(cursor.file.items, cursor.at):
            if cursor.key[0] == "~" and cursor.key[1] in "ohsmuvictwd":
                break
            cursor.at += 1

    def _options(self) -> None:
        cursor = self._cursor
        while cursor.key in (*_VALUES, *_FLAGS, "INPUTXFORM", "PARENTXFORM"):
            key, args, _ = cursor.take(cursor.key)
            cursor.require(key != "INVDIAGC", "<INVDIAGC> is internal to HTK; save the set with <DIAGC>")
            if key == "INPUTXFORM":
                self.input_transform = read_input_transform(cursor, self.library)
            elif key == "PARENTXFORM":
                self.parent_transform = cursor.take("~a").args[0]
            elif key in ("STREAMINFO", "VECSIZE", "KIND"):
                value = (ParameterKind.parse(args[0]),) if key == "KIND" else args
                cursor.require(self.options.setdefault(key, value) == value, f"the set's {key} changes")
                if key == "STREAMINFO":
                    valid = 0 < args[0] == len(args) - 1 <= MAX_STREAMS and min(args) > 0
                    cursor.require(valid, "<STREAMINFO> needs the number of streams and the width of each")
                    cursor.require(len(self.mixtures) in (0, args[0]), "the number of streams changes")
            else:
                self.options[key] = args
        size = self.options.get("VECSIZE", (sum(self.widths),))[0]
        cursor.require(sum(self.widths) == size, f"the stream widths don't add up to <VECSIZE> {size}")

    def _hmm(self) -> HmmItems:
        cursor = self._cursor
        cursor.take("BEGINHMM")
        self._options()
        size = self.options.get("NUMSTATES", (0,))[0]
        cursor.require(size >= 3, "an HMM needs <NUMSTATES> of 3 or more")
        states: dict[int, int] = {}
        while item := cursor.accept("STATE"):
            number = item.args[0]
            cursor.require(1 < number < size and number not in states, f"<STATE> {number} is out of place")
            states[number] = self._state()
        transitions = self._part("~t")
        cursor.require(len(states) == size - 2, f"an HMM of {size} states has {len(states)} <STATE>s")
        cursor.require(self.items[transitions].args[0] == size, f"<TRANSP> doesn't fit {size} states")
        if cursor.key in ("~d", "DURATION"):
            self._duration()
        cursor.take("ENDHMM")
        return HmmItems(tuple(states[number] for number in sorted(states)), transitions)

    def _state(self) -> int:
        cursor, widths = self._cursor, self.widths
        if cursor.key == "~s":
            return self._reference()
        cursor.require(
            widths and "KIND" in self.options, "no ~o macro has given <VECSIZE> and the parameter kind"
        )
        self.mixtures = self.mixtures or [MixtureItems() for _ in widths]
        sizes = (cursor.accept("NUMMIXES") or Item("", (1,) * len(widths))).args
        cursor.require(len(sizes) == len(widths), "<NUMMIXES> needs a number for each stream")
        weights = np.ones(len(widths), np.float32)
        if cursor.key in ("~w", "SWEIGHTS"):
            weights = self.items[self._part("~w")].numbers
            cursor.require(len(weights) == len(widths), "<SWEIGHTS> needs a weight for each stream")
        missing = set(range(len(widths)))
        while missing:
            stream = (
                0
                if len(missing) == len(widths) and cursor.key != "STREAM"
                else cursor.take("STREAM").args[0] - 1
            )
            cursor.require(stream in missing, f"<STREAM> {stream + 1} is out of place")
            missing.remove(stream)
            self._mixture(self.mixtures[stream], sizes[stream], widths[stream])
        if cursor.key in ("~d", "DURATION"):
            self._duration()
        self.stream_weights.append(weights)
        return len(self.stream_weights) - 1

    def _mixture(self, mixtures: MixtureItems, size: int, width: int) -> None:
        cursor = self._cursor
        if item := cursor.accept("TMIX"):
            cursor.require(
                item.numbers.min() >= 0 and item.numbers.max() < np.inf, "a weight is out of range"
            )
            gaussians = self._codebook(item.args[0], len(item.numbers), width)
            items = [self._last] * len(gaussians)
            mixtures.append(range(1, len(gaussians) + 1), gaussians, item.numbers.tolist(), items)
            return
        components: dict[int, tuple[int, float, int]] = {}
        if cursor.key != "MIXTURE":
            components[1] = (self._fitting(self._gaussian(), width), 1.0, -1)
        while item := cursor.accept("MIXTURE"):
            number, weight, at = item.args[0], item.numbers.item(), self._last
            cursor.require(
                0 < number <= size and number not in components, f"<MIXTURE> {number} is out of place"
            )
            cursor.require(0 <= weight < np.inf, "a weight is out of range")
            components[number] = (self._fitting(self._gaussian(), width), weight, at)
        numbers = sorted(components)
        mixtures.append(numbers, *zip(*(components[number] for number in numbers), strict=True))

    def _codebook(self, prefix: str, size: int, width: int) -> list[int]:
        if (prefix, size, width) not in self._codebooks:
            gaussians = self._codebooks[prefix, size, width] = []
            for name in (f"{prefix}{number}" for number in range(1, size + 1)):
                self._cursor.require(
                    ("~m", name) in self.macros, f'<TMIX> needs ~m "{name}", which is not defined'
                )
                gaussians.append(self._fitting(self.macros["~m", name], width))
        return self._codebooks[prefix, size, width]

    def _fitting(self, gaussian: int, width: int) -> int:
        if self.items[mean := self.gaussians[gaussian].mean].args[0] != width:
            raise self.error(f"this mean is used in a stream of width {width}", mean)
        return gaussian

    def _gaussian(self) -> int:
        cursor = self._cursor
        if cursor.key == "~m":
            return self._reference()
        cursor.accept("RCLASS")
        mean = self._part("~u")
        covariance = self._part(next((m for m in _COVARIANCES if cursor.key in (m, _PARTS[m])), "~v"))
        sizes = {*self.items[mean].args, *self.items[covariance].args}
        cursor.require(len(sizes) == 1, "the covariance must be square, and of the size of the mean")
        constant = self._last if cursor.accept("GCONST") else -1
        self.gaussians.append(Gaussian(mean, covariance, constant))
        return len(self.gaussians) - 1

    def _duration(self) -> None:
        """Durations score nothing in HTK either. After a ~s macro, a ~d may also start a definition."""
        cursor = self._cursor
        following = Cursor(cursor.file, cursor.at + 1).key
        if cursor.key == "DURATION" or following != "DURATION":
            self._part("~d")

    def _part(self, macro: str) -> int:
        """The number of the item that holds a vector or matrix, which may be given by reference."""
        if self._cursor.key == macro:
            return self._reference()
        self._cursor.take(_PARTS[macro])
        return self._last

    def _reference(self) -> int:
        key, (name,), _ = self._cursor.take(self._cursor.key)
        self._cursor.require((key, name) in self.macros, f'{key} "{name}" is not defined before it is used')
        return self.macros[key, name]
