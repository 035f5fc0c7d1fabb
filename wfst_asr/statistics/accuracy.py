"""How right each link of a training lattice is: by its overlap with the reference in time, or exactly."""

from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.lattice import paths
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.risk.alignment import Level
from wfst_asr.search.lattice.forward_backward import Hmms, LatticeTrellis
from wfst_asr.statistics.competitors import REFERENCE, reference_links


class Accuracies(NamedTuple):
    """A path's accuracy is the sum of its links'. The reference's is `length`."""

    links: np.ndarray
    length: int
    """The number of phones, words or frames in the reference."""


class _Units(NamedTuple):
    """Phones or words in time. All pauses have the label -1."""

    label: np.ndarray
    first: np.ndarray
    last: np.ndarray

    def take(self, chosen: np.ndarray) -> _Units:
        return _Units(*(column[chosen] for column in self))


def approximate_accuracies(trellis: LatticeTrellis, level: Level, *, insertion: float = -1.0) -> Accuracies:
    """Povey's approximate accuracy of each link, which sums that of its phones, or is that of its word.

    A phone or word takes its best score against any unit z of the numerator. If it overlaps the share e
    of z, it scores i + e (1 - i) when it is the same as z, and i (1 - e) otherwise, where i is
    `insertion`. Pauses score 0.
    """
    lattice, reference = trellis.lattice, reference_links(trellis.lattice)
    if level == "phone":
        units = _phones(trellis)
        right = units.take(np.unique(trellis.span_of[reference[trellis.link_of]]))
    else:
        label = np.where(lattice.label == 0, -1, lattice.label)
        units = _Units(label, lattice.times[lattice.source], lattice.times[lattice.target])
        right = units.take(reference)
    unit, other, overlap = _overlaps(units, right)
    share = overlap / (other.last - other.first)
    values = np.full(len(units.label), insertion)
    np.maximum.at(values, unit, insertion + share * ((units.label[unit] == other.label) - insertion))
    spoken = np.column_stack([values, np.ones(len(values))]).T * (units.label >= 0)
    values, counts = map(trellis.per_link, spoken) if level == "phone" else spoken
    return Accuracies(values, round(counts[_reference_path(lattice)].sum()))


def frame_accuracies(trellis: LatticeTrellis) -> Accuracies:
    """The number of frames in which a link has the phone that the numerator's best path has."""
    units, path = _phones(trellis), _reference_path(trellis.lattice)
    right = units.take(trellis.span_of[np.isin(trellis.link_of, path)])
    unit, other, overlap = _overlaps(units, right)
    values = np.bincount(unit, overlap * (units.label[unit] == other.label), len(units.label))
    return Accuracies(trellis.per_link(values), int((right.last - right.first).sum()))


def with_exact_errors(lattice: Lattice, hmms: Hmms, level: Level) -> Lattice:
    """The same paths, split so that `exact_accuracies` can read each one's edit distance off its links.

    The reference is the numerator's best path. A lattice that already has its errors is left as it is,
    and one that would split too far loses its least likely links.
    """
    field, reference, marks = f"{level} errors", reference_links(lattice), lattice.marks
    if field in lattice.link_fields:
        return lattice
    if marks is None:
        raise WfstAsrError("the lattice has no model marks; add them with `wfst-asr lattice mark`")
    # For the alignment, marks are named by their phones' numbers, so that no phone's name can mislead.
    spans, span_of = hmms.spans(lattice)
    names = ("sil", *map(str, range(len(hmms.model.context.phones))))
    phones = marks._replace(names=names, model=1 + _spoken_phones(hmms, spans.hmm)[span_of])
    # Pruning spares the best path, so the reference is made that for the time being.
    path, acoustic = _reference_path(lattice), lattice.acoustic.copy()
    behind = lattice.scores[paths.best_links(lattice)].sum() - lattice.scores[path].sum()
    acoustic[reference & (lattice.source == 0)] += (behind + 1) / (lattice.scales.acoustic or 1)
    plain = lattice.replace(
        marks=phones, acoustic=acoustic, link_fields={"link": np.arange(lattice.link_count)}
    )
    if level == "phone":
        truth = [names[phone] for phone in phones.take(path[lattice.label[path] != 0]).model]
    else:
        truth = list(lattice.transcript(path).words)
    split, errors, length = plain.align(truth, level=level, determinize=False)
    link = split.link_fields["link"]
    fields = {field: errors - length * (split.source == 0), REFERENCE: reference[link]}
    return split.replace(marks=marks.take(link), acoustic=lattice.acoustic[link], link_fields=fields)


def exact_accuracies(lattice: Lattice, level: Level) -> Accuracies:
    """The reference's length less the edit distance, from a lattice that `with_exact_errors` gave."""
    errors = lattice.link_fields.get(f"{level} errors")
    if errors is None or errors.dtype.kind != "i":
        raise WfstAsrError(f"the lattice has no exact {level} errors; add them by `with_exact_errors`")
    return Accuracies(-errors.astype(np.float64), -int(errors[_reference_path(lattice)].sum()))


def _reference_path(lattice: Lattice) -> np.ndarray:
    """The numerator's best path by the stored scores, so that it stays the same while the model changes."""
    return paths.best_links(lattice, np.where(reference_links(lattice), lattice.scores, -np.inf))


def _spoken_phones(hmms: Hmms, numbers: np.ndarray) -> np.ndarray:
    context = hmms.model.context
    silent = np.isin(context.phones, [context.silence.phone or "", context.silence.short_pause or ""])
    phones = hmms.phones[numbers]
    return np.where(silent[phones], -1, phones)


def _phones(trellis: LatticeTrellis) -> _Units:
    return _Units(_spoken_phones(trellis.hmms, trellis.spans.hmm), trellis.spans.first, trellis.spans.last)


def _overlaps(units: _Units, right: _Units) -> tuple[np.ndarray, _Units, np.ndarray]:
    """For each overlap with a unit of the reference: the unit's number, the reference unit and the length."""
    right = right.take(np.argsort(right.first, kind="stable"))
    low = np.searchsorted(np.maximum.accumulate(right.last), units.first, side="right")
    counts = np.maximum(np.searchsorted(right.first, units.last) - low, 0)
    unit = np.repeat(np.arange(len(low)), counts)
    other = right.take(np.arange(len(unit)) + (low - np.cumsum(counts) + counts)[unit])
    overlap = np.minimum(units.last[unit], other.last) - np.maximum(units.first[unit], other.first)
    return unit[overlap > 0], other.take(overlap > 0), overlap[overlap > 0]
