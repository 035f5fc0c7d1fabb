"""The items of an HTK model set for any model, with a macro for each part that is shared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.stream import GaussianStream
from wfst_asr.acoustic.gaussian.transform import distinct_pairs
from wfst_asr.acoustic.htk.mmf.items import Item
from wfst_asr.acoustic.htk.mmf.macros import linear_transform_items
from wfst_asr.acoustic.htk.mmf.streams import full_gaussian, gaussian_constants, stream_columns
from wfst_asr.acoustic.htk.naming import physical_names, used_hmms
from wfst_asr.features.parameter_kind import ParameterKind

SEMI_TIED = "SEMITIED"
"""The name of the transform that holds a model's spaces."""

_SHORT_PAUSE_ENTRY = 1e-5


def has_full_covariances(model: Model) -> bool:
    """Whether the model's spaces are written as full covariances rather than a semi-tied transform."""
    spaces = sum(len(stream.spaces) for stream in model.streams)
    return bool(model.macros.get("full_covariances")) or spaces > max(
        model.gaussian_count / 2, len(model.streams)
    )


def space_biases(model: Model, stream: GaussianStream) -> np.ndarray:
    """(R + 1, D) the constant that the projection and then each of the R spaces add to the features.

    The last row is for Gaussians that have no space.
    HTK's input and semi-tied transforms have no bias, so export takes it off the means instead.
    """
    bias = np.zeros(stream.dimension) if model.projection is None else model.projection[stream.columns, -1]
    return np.vstack([stream.spaces @ np.append(bias, 1.0), bias])


def model_items(model: Model, kind: ParameterKind) -> Iterator[Item]:
    """The set's definition, for features of this kind. HMMs that no phone uses are left out."""
    full = has_full_covariances(model)
    widths = tuple(stream.dimension for stream in model.streams)
    yield from (Item("~o"), Item("STREAMINFO", (len(widths), *widths)), Item("VECSIZE", (sum(widths),)))
    yield from (Item("NULLD"), Item("KIND", (str(kind),)), Item("FULLC" if full else "DIAGC"))
    if (matrix := _input_transform(model, kind, widths)) is not None:
        yield from (
            Item("INPUTXFORM"),
            Item("MMFIDMASK", ("*",)),
            Item("KIND", (str(kind),)),
            Item("LINXFORM"),
        )
        yield from linear_transform_items(matrix)
    if not full and model.has_spaces:
        yield from (Item("PARENTXFORM"), Item("~a", (SEMI_TIED,)))
    hmms = used_hmms(model)
    for number in np.unique(model.hmm_transitions[hmms]):
        matrix = model.transitions[number]
        yield from (Item("~t", (f"T_{number}",)), Item("TRANSP", (len(matrix),), matrix.ravel()))
    tied = model.state_count > 1 and all(map(_is_codebook, model.streams))
    writers = [_StreamWriter(model, index, full=full, tied=tied) for index in range(len(widths))]
    states = np.setdiff1d(model.hmm_states[hmms], [-1])
    for writer in writers:
        yield from writer.macros(states)
    for state in states.tolist():
        yield Item("~s", (f"S_{state}",))
        sizes = tuple(int(s.offsets[state + 1] - s.offsets[state]) for s in model.streams)
        if max(sizes) > 1:
            yield Item("NUMMIXES", sizes)
        if len(sizes) > 1 or model.stream_weights[state, 0] != 1:
            yield Item("SWEIGHTS", (len(sizes),), model.stream_weights[state])
        for number, writer in enumerate(writers, 1):
            if len(sizes) > 1:
                yield Item("STREAM", (number,))
            yield from writer.mixture(state)
    names = physical_names(model)
    for hmm in hmms.tolist():
        own = [f"S_{state}" for state in model.hmm_states[hmm].tolist() if state >= 0]
        yield from hmm_items(names[hmm], own, Item("~t", (f"T_{model.hmm_transitions[hmm]}",)))


def hmm_items(name: str, states: Sequence[str], transitions: Item) -> Iterator[Item]:
    """The definition of an HMM whose states are the macros of these names."""
    yield from (Item("~h", (name,)), Item("BEGINHMM"), Item("NUMSTATES", (len(states) + 2,)))
    for place, state in enumerate(states, 2):
        yield from (Item("STATE", (place,)), Item("~s", (state,)))
    yield from (transitions, Item("ENDHMM"))


def skipped_short_pause(model: Model) -> Iterator[Item]:
    """An `sp` for HDecode, which demands one. It is nearly always skipped, so it changes no result."""
    pause = model.context.table[0, 0, model.context.phones.index("sil"), 0]
    states = model.hmm_states[pause][model.hmm_states[pause] >= 0]
    matrix = np.array([[0, _SHORT_PAUSE_ENTRY, 1 - _SHORT_PAUSE_ENTRY], [0, 0.5, 0.5], [0, 0, 0]])
    yield from hmm_items("sp", [f"S_{states[len(states) // 2]}"], Item("TRANSP", (3,), matrix.ravel()))


def _input_transform(model: Model, kind: ParameterKind, widths: tuple[int, ...]) -> np.ndarray | None:
    """The projection, with its rows in the order in which HTK deals columns to streams."""
    ours = np.concatenate([stream.columns for stream in model.streams])
    theirs = np.concatenate(stream_columns(kind, widths))
    if model.projection is None and len(ours) == model.dimension and np.array_equal(ours, theirs):
        return None
    projection = np.eye(model.dimension) if model.projection is None else model.projection[:, :-1]
    matrix = np.zeros((len(ours), projection.shape[1] + 1))
    matrix[theirs, :-1] = projection[ours]
    return matrix


def _is_codebook(stream: GaussianStream) -> bool:
    """Whether every state mixes the same Gaussians."""
    first = stream.gaussians[: stream.offsets[1]]
    if len(first) < 2 or len(np.unique(first)) < len(first) or (np.diff(stream.offsets) != len(first)).any():
        return False
    return bool((stream.gaussians.reshape(-1, len(first)) == first).all())


class _StreamWriter:
    def __init__(self, model: Model, index: int, *, full: bool, tied: bool) -> None:
        stream = model.streams[index]
        rows, spaces, mean_of = distinct_pairs(stream.mean_of, stream.space_of)
        means = stream.means[rows] - space_biases(model, stream)[spaces]
        linear = stream.spaces * np.append(np.ones(stream.dimension), 0)
        self.stream = replace(stream, means=means, mean_of=mean_of, spaces=linear)
        self.number, self.full, self.tied = index + 1, full, tied
        self.covariance_of = (
            distinct_pairs(stream.variance_of, stream.space_of)[2] if full else stream.variance_of
        )
        self.constants = gaussian_constants(stream, with_spaces=full)
        self.names: dict[tuple[str, int], str] = {}

    def macros(self, states: np.ndarray) -> Iterator[Item]:
        """The variance floor, and all that these states share."""
        stream = self.stream
        if not self.full:
            yield Item("~v", (f"varFloor{self.number}",))
            yield Item("VARIANCE", (stream.dimension,), stream.variance_floor)
        uses = stream.gaussians[np.isin(stream.component_states(), states)]
        gaussians, counts = np.unique(uses, return_counts=True)
        for part, rows in enumerate((stream.mean_of, self.covariance_of)):
            distinct, firsts, shares = np.unique(rows[gaussians], return_index=True, return_counts=True)
            for row, gaussian in zip(
                distinct[shares > 1].tolist(), gaussians[firsts[shares > 1]], strict=True
            ):
                macro, _, item = self._parts(gaussian)[part]
                self.names[macro, row] = f"{macro[1].upper()}_{self.number}_{row}"
                yield from (Item(macro, (self.names[macro, row],)), item)
        shared = stream.gaussians[: stream.offsets[1]] if self.tied else gaussians[counts > 1]
        for place, gaussian in enumerate(shared.tolist(), 1):
            name = f"M_{self.number}_{place}"
            yield from (Item("~m", (name,)), *self._gaussian(gaussian))
            self.names["~m", gaussian] = name

    def mixture(self, state: int) -> Iterator[Item]:
        """One state's mixture in this stream."""
        start, end = self.stream.offsets[state : state + 2].tolist()
        weights = self.stream.weights[start:end]
        if self.tied:
            yield Item("TMIX", (f"M_{self.number}_",), weights)
            return
        for place, gaussian in enumerate(self.stream.gaussians[start:end].tolist()):
            if len(weights) > 1 or weights[0] != 1:
                yield Item("MIXTURE", (place + 1,), weights[place : place + 1])
            yield from self._gaussian(gaussian)

    def _gaussian(self, gaussian: int) -> Iterator[Item]:
        if name := self.names.get(("~m", gaussian)):
            yield Item("~m", (name,))
            return
        for macro, row, item in self._parts(gaussian):
            yield Item(macro, (name,)) if (name := self.names.get((macro, row))) else item
        yield Item("GCONST", (), self.constants[gaussian : gaussian + 1])

    def _parts(self, gaussian: int) -> list[tuple[str, int, Item]]:
        """The macro type, the row and the item of a Gaussian's mean and of its covariance."""
        stream, size = self.stream, (self.stream.dimension,)
        row, other = int(stream.mean_of[gaussian]), int(self.covariance_of[gaussian])
        if self.full:
            mean, inverse = full_gaussian(stream, gaussian, "INVCOVAR")
            return [("~u", row, Item("MEAN", size, mean)), ("~i", other, Item("INVCOVAR", size, inverse))]
        variance = Item("VARIANCE", size, stream.variances[other])
        return [("~u", row, Item("MEAN", size, stream.means[row])), ("~v", other, variance)]
