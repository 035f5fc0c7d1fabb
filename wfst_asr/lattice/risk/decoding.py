"""Minimum Bayes risk decoding, and the consensus networks and confidences that it gives.

The risk of a hypothesis is its expected edit distance from the lattice's paths. `consensus` lowers an upper
bound on it: starting from the best path, each slot of the hypothesis takes its likeliest word, until none
changes. `mbr` then lets that result compete with the best paths on their true risks, which it gets by
composing the lattice with an edit transducer.
"""

import dataclasses

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.lattice import paths
from wfst_asr.lattice.defaults import RIVALS
from wfst_asr.lattice.nbest import best_routes, best_sequences
from wfst_asr.lattice.risk.alignment import exact_risk
from wfst_asr.lattice.risk.confidence import calibrated
from wfst_asr.lattice.risk.confusion import Slots
from wfst_asr.lattice.risk.slot_posteriors import (
    LikelyLinks,
    likely_links,
    risk_bound,
    slot_posteriors,
    winners,
)
from wfst_asr.lattice.structure import BaseLattice

FLOOR = 1e-3
"""Links with a lower posterior take no part, by default."""

_ITERATIONS = 20
_MOST_LEFT_OUT = 0.02
_MARGIN = 0.05
"""A rival whose bound lies this many errors above the least is not aligned. On the LibriSpeech development
set, the rival with the least true risk always had the least bound."""
_FEW_LINKS = 100
"""Up to this size every rival is aligned, which costs little. The bound is at its loosest where a few words
repeat, as they do in the small lattices of a grammar."""


def consensus(lattice: BaseLattice, scale: float | None, floor: float = FLOOR) -> Slots:
    """The slots of `Lattice.consensus`."""
    best = paths.best_links(lattice)
    likely, labels = _likely(lattice, best, scale, floor), lattice.text_label[best]
    labels = labels[labels != 0]
    for _ in range(_ITERATIONS):
        votes = slot_posteriors(likely, labels)
        labels, gain = winners(votes, labels)
        if gain < 1e-9:
            break
    slot, word, gamma = votes["slot"], votes["word"], votes["gamma"]
    spoken = np.bincount(slot) > 1
    votes = votes[spoken[slot] & ((word != 0) | (gamma > 1e-12))]
    gamma = votes["gamma"]
    times = votes["start"] / gamma, votes["end"] / gamma
    confident = paths.has_posteriors(lattice, scale)
    return Slots.of(
        lattice.name, lattice.text, votes["slot"], votes["word"], gamma, *times, confident=confident
    )


def mbr(lattice: BaseLattice, *, scale: float | None = None, exact: int = RIVALS) -> Transcript:
    """The words with the least expected word error, with times and confidences. They need not form a path.

    The consensus competes with the `exact` best word sequences, and exact alignment decides among them.
    In a lattice of over 100 links, a quick bound first rules out those that are clearly worse, and the
    links that the consensus leaves out take no part. With `exact=0` the result is the consensus.
    """
    network = consensus(lattice, scale)
    if not exact:
        return network.best()
    rivals = list(dict.fromkeys([tuple(network.labels.tolist()), *best_sequences(lattice, exact)]))
    margin, floor = (_MARGIN, FLOOR) if lattice.link_count > _FEW_LINKS else (np.inf, 0)
    likely = _likely(lattice, paths.best_links(lattice), scale, floor)
    bounds = {rival: risk_bound(likely, np.array(rival, np.int32)) for rival in rivals}
    least = min(bounds.values())
    contenders = [rival for rival in rivals if bounds[rival] <= least + margin]
    risks = _exact_risks(lattice, contenders, scale, floor) if len(contenders) > 1 else None
    winner = contenders[int(np.argmin(risks or [bounds[rival] for rival in contenders]))]
    if winner == rivals[0]:
        return network.best()
    tree, (route,) = best_routes(lattice, [winner])
    return confidences(lattice, paths.transcript(tree, route), scale=scale)


def _exact_risks(
    lattice: BaseLattice, rivals: list[tuple[int, ...]], scale: float | None, floor: float
) -> list[float] | None:
    """The rivals' expected edit distances from the lattice's likely links; None if those are too tangled."""
    kept = _kept_posteriors(lattice, paths.best_links(lattice), scale, floor) > 0
    # Selecting links renumbers the words, so the labels that the rivals use go along as a field.
    likely = lattice.replace(link_fields={"label": lattice.text_label}, marks=None).select(kept)
    risks = []
    for rival in rivals:
        if (risk := exact_risk(likely, likely.link_fields["label"], rival, scale)) is None:
            return None
        risks.append(round(risk, 9))  # Rounding errors must not break a tie against the consensus.
    return risks


def confidences(
    lattice: BaseLattice, transcript: Transcript | None = None, *, scale: float | None = None
) -> Transcript:
    """A transcript (default: the best path) with the probability that each word is right."""
    transcript = paths.best(lattice) if transcript is None else transcript
    if not paths.has_posteriors(lattice, scale):
        return transcript
    numbers = {text: label for label, text in reversed(list(enumerate(lattice.text))) if text}
    labels = np.array([numbers.get(word, len(lattice.words)) for word in transcript.words], np.int32)
    votes = slot_posteriors(_likely(lattice, paths.best_links(lattice), scale, FLOOR), labels)
    votes = votes[votes["slot"] & 1 == 1]
    agreeing = votes["gamma"] * (votes["word"] == labels[votes["slot"] // 2])
    values = iter(calibrated(np.bincount(votes["slot"] // 2, agreeing, len(labels))).tolist())
    segments = [
        segment if segment.silent else dataclasses.replace(segment, confidence=next(values))
        for segment in transcript.segments
    ]
    return dataclasses.replace(transcript, segments=tuple(segments))


def _likely(lattice: BaseLattice, best: np.ndarray, scale: float | None, floor: float) -> LikelyLinks:
    kept = _kept_posteriors(lattice, best, scale, floor)
    arrays = likely_links(lattice.source, lattice.target, lattice.text_label, lattice.times, kept)
    return LikelyLinks(*arrays, len(lattice.words) + 1)  # The last label stands for words that it lacks.


def _kept_posteriors(lattice: BaseLattice, best: np.ndarray, scale: float | None, floor: float) -> np.ndarray:
    """Each link's posterior, or 0 if it is below the floor and the link is not on the best path."""
    if not 0 <= floor <= 1:
        raise WfstAsrError(f"the floor is a probability, so it can't be {floor}")
    posterior = paths.posteriors(lattice, scale=scale)
    # Links that tie all over can each lie below any fixed floor, and still hold the mass together.
    while (kept := posterior * (posterior >= floor)).sum() < (1 - _MOST_LEFT_OUT) * posterior.sum():
        floor /= 10
    kept[best] = posterior[best] + 1e-300
    return kept
