"""Discriminative training: iterations of lattice forward-backward and extended Baum-Welch."""

import logging
from collections.abc import Iterator
from pathlib import Path

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.scratch import scratch_folder, scratch_path
from wfst_asr.statistics.discriminative import Retrained, discriminative_statistics, exact_lattices
from wfst_asr.statistics.lattice_store import LatticeStore
from wfst_asr.statistics.options import Criterion
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.ebw import check_prior, discriminative_update
from wfst_asr.training.options import DISCRIMINATIVE_ITERATIONS, Smoothing
from wfst_asr.training.schedule import Iteration

log = logging.getLogger(__name__)


def train_discriminatively(
    speech: Speech,
    model: Model,
    lattices: LatticeStore,
    criterion: Criterion,
    smoothing: Smoothing | None = None,
    *,
    iterations: int = DISCRIMINATIVE_ITERATIONS,
    prior: Model | None = None,
    scratch: Path | None = None,
) -> Iterator[Iteration]:
    """Each iteration's model. A `prior` model makes it discriminative MAP.

    With transforms in `speech` it is speaker-adaptive training. An utterance whose lattice is bad is logged
    once and skipped. Lattices with exact errors are kept in a temporary folder within `scratch`.
    """
    if prior:
        check_prior(model, prior)
    speech.failed.update(
        (one.name, lattices.failed[one.name]) for one in speech.utterances if one.name in lattices.failed
    )
    with scratch_path(scratch / "exact-lattices") if scratch else scratch_folder() as folder:
        if criterion.error == "exact":
            lattices = exact_lattices(speech.usable(), model, lattices, criterion, folder)
        for number in range(1, iterations + 1):
            model, figures, _ = iterate(speech.usable(), model, lattices, criterion, smoothing, prior=prior)
            speech.usable()  # This raises an error if the iteration lost most of the speech.
            log.info("%s iteration %d: criterion %.5f", criterion.kind.upper(), number, figures.criterion)
            yield Iteration(model, figures, dict(speech.failed))


def iterate(
    speech: Speech,
    model: Model,
    lattices: LatticeStore,
    criterion: Criterion,
    smoothing: Smoothing | None = None,
    *,
    prior: Model | None = None,
    target: Retrained | None = None,
) -> Iteration:
    """One iteration. With a `target` it is single-pass retraining: that model is the one updated."""
    smoothing = smoothing or Smoothing.usual(criterion.kind)
    competing = smoothing.centre == "mmi"
    if competing and criterion.kind not in ("mpe", "mwe"):
        raise WfstAsrError("only MPE and MWE can be smoothed toward the MMI estimate")
    sums = discriminative_statistics(speech, model, lattices, criterion, competing=competing, collect=target)
    model = discriminative_update(
        target.model if target else model, *sums[:3], smoothing, competing=sums.competing, prior=prior
    )
    return Iteration(model, sums.figures, sums.failed)
