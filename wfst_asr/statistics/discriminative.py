"""One pass over a corpus's training lattices: the criterion, and the statistics that EBW needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.search.lattice.forward_backward import Hmms, LatticeTrellis
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.accumulator import Statistics, StreamStatistics, accumulate
from wfst_asr.statistics.accuracy import with_exact_errors
from wfst_asr.statistics.batch import SpeechBatch
from wfst_asr.statistics.criteria import Figures, evidence
from wfst_asr.statistics.lattice_store import LatticeStore
from wfst_asr.statistics.options import Criterion
from wfst_asr.statistics.speech import Speech

type Collector[S] = Callable[[SpeechBatch, Occupancies], S]
"""Turns a batch's occupancies into statistics that add."""


class DiscriminativeStatistics[S](NamedTuple):
    """The statistics of each set of occupancies that `criteria.evidence` names."""

    numerator: S
    denominator: S
    likelihood: S
    competing: S | None
    figures: Figures
    failed: dict[str, str]


@dataclass(frozen=True)
class Canonical:
    """Collects statistics for the canonical (unadapted) model from speech that may have speakers' transforms.

    Feature transforms need nothing more. Where a transform moves means or variances, the statistics are
    moved back so that they give the criterion's gradient by the unadapted ones.
    """

    model: Model
    speech: Speech

    def __call__(self, batch: SpeechBatch, occupancies: Occupancies) -> Statistics:
        statistics = accumulate(batch.model, batch.scores, occupancies)
        transform = self.speech.transforms.get(batch.utterances[0].speaker)
        if transform is None or all(part.kind in ("cmllr", "semit") for part in transform.chain()):
            return statistics
        streams = (self._moved_back(batch.model, transform, *pair) for pair in enumerate(statistics.streams))
        return replace(statistics, streams=tuple(streams))

    def _moved_back(
        self, adapted: Model, transform: Transform, number: int, sums: StreamStatistics
    ) -> StreamStatistics:
        pair = self.model.streams[number], adapted.streams[number]
        means, moved = (stream.means[stream.mean_of].astype(np.float64) for stream in pair)
        variances, scaled = (stream.variances[stream.variance_of] for stream in pair)
        counts = sums.counts[:, None]
        first = sums.sums - counts * moved
        second = (sums.squares - moved * (sums.sums + first)) * variances / scaled
        gradient = first / scaled
        for part in reversed(transform.chain()):
            if part.kind in ("mllrmean", "mllrcov"):
                chosen = np.append(part.assignment[number], -1)[part.classes.of(self.model)[number]]
                for place, matrix in enumerate(part.matrices[number]):
                    gradient[chosen == place] = gradient[chosen == place] @ matrix[:, :-1]
        first = gradient * variances
        return replace(
            sums, sums=first + counts * means, squares=second + means * (2 * first + counts * means)
        )


@dataclass(frozen=True)
class Retrained:
    """Collects for single-pass retraining: sums of another model's features, with the same posteriors.

    That model has the same mixtures, and `speech` its features and feature transforms.
    """

    model: Model
    speech: Speech

    def __call__(self, batch: SpeechBatch, occupancies: Occupancies) -> Statistics:
        model = self.model
        if transform := self.speech.transforms.get(batch.utterances[0].speaker):
            model = transform.apply(model)
        mixtures = [
            [(s.offsets.tobytes(), len(s.gaussians)) for s in m.streams] for m in (model, batch.model)
        ]
        if mixtures[0] != mixtures[1]:
            raise WfstAsrError("single-pass retraining needs two models with the same mixtures")
        parts = [model.project(self.speech.features.load(u.name, model.front_end)) for u in batch.utterances]
        if not np.array_equal(list(map(len, parts)), np.diff(batch.starts)):
            raise WfstAsrError("single-pass retraining needs as many frames from both front ends")
        return accumulate(
            batch.model, batch.scores, occupancies, target=(model.streams, np.concatenate(parts))
        )


def discriminative_statistics(
    speech: Speech,
    model: Model,
    lattices: LatticeStore,
    criterion: Criterion,
    *,
    competing: bool = False,
    collect: Collector[Any] | None = None,
) -> DiscriminativeStatistics[Any]:
    """Sum over the utterances. One whose lattice is bad is logged and skipped.

    `collect` is `Canonical` by default. With exact errors, it pays to store those first by `exact_lattices`.
    """
    work = partial(
        _on_batch, Hmms(model), lattices, criterion, competing, collect or Canonical(model, speech)
    )
    totals: dict[str, Any] = {}
    figures, failed = Figures(), dict[str, str]()
    for sums, more, failures in speech.map(model, work, progress=criterion.kind.upper()):
        totals |= {
            name: _added(totals[name], part) if name in totals else part for name, part in sums.items()
        }
        figures = figures.plus(more)
        failed |= failures
        speech.skip(failures)
    if not totals:
        raise WfstAsrError("no utterance has a usable lattice")
    totals = {"numerator": totals["likelihood"], "competing": None} | totals
    return DiscriminativeStatistics(**totals, figures=figures, failed=failed)


def exact_lattices(
    speech: Speech, model: Model, lattices: LatticeStore, criterion: Criterion, folder: StrPath
) -> LatticeStore:
    """A store of the same lattices with the exact errors at the criterion's level."""
    change = partial(with_exact_errors, hmms=Hmms(model), level=criterion.level)
    return lattices.changed(speech, change, folder)


def _added(total: Any, part: Any) -> Any:
    return total.absorb(part) if isinstance(total, Statistics) else total + part


def _on_batch[S](
    hmms: Hmms,
    lattices: LatticeStore,
    criterion: Criterion,
    competing: bool,
    collect: Collector[S],
    batch: SpeechBatch,
) -> tuple[dict[str, S], Figures, dict[str, str]]:
    read = lattices.reader()

    def one(utterance: Utterance, scores: Scores) -> tuple[Figures, dict[str, Occupancies]]:
        lattice, ticks = read(utterance.name), batch.model.frame_ticks
        if (frames := round(lattice.times[-1] / ticks)) != scores.frame_count:
            raise WfstAsrError(f"the lattice has {frames} frames, but the speech has {scores.frame_count}")
        if criterion.error == "exact":
            lattice = with_exact_errors(lattice, hmms, criterion.level)
        return evidence(LatticeTrellis(lattice, hmms, scores), criterion, competing=competing)

    results, failures = batch.attempt_each(one)
    figures, sets = Figures(), dict[str, dict[str, Occupancies]]()
    for name, (more, occupancies) in results.items():
        figures = figures.plus(more)
        for kind, part in occupancies.items():
            sets.setdefault(kind, {})[name] = part
    return {kind: collect(batch, batch.aligned(parts)) for kind, parts in sets.items()}, figures, failures
