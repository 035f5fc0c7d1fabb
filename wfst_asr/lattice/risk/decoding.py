"""Minimum Bayes risk decoding, and the consensus networks and confidences that it gives.

The risk of a hypothesis is its expected edit distance from the lattice's paths. `consensus` lowers an upper
bound on it: starting from the best path, each slot of the hypothesis takes its likeliest word, until none
changes. `mbr` then lets that result compete with the best paths on their true risks, which it gets by
composing the lattice with an edit transducer.
"""

import dataclasses

import numpy as np

from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.lattice import paths
from wfst_asr.lattice.defaults import RIVALS
from wfst_asr.lattice.nbest import best_routes, best_sequences
from wfst_asr.lattice.risk.alignment import exact_risk
from wfst_asr.lattice.risk.confidence import calibrated
from wfst_asr.lattice.risk.confusion import Slots
from wfst_asr.lattice.risk.slot_posteriors import consensus_slots, likely_links, risk_bound, slot_posteriors
from wfst_asr.lattice.structure import BaseLattice

FLOOR = 1e-3
"""Links with a lower posterior take no part, by default."""

_MARGIN = 0.05
"""A rival whose bound lies this many errors above the least is not aligned. On the LibriSpeech development
set, the rival with the least true risk always had the least bound."""
_FEW_LINKS = 100
"""Up to this size every rival is aligned, which costs little. The bound is at its loosest where a few words
repeat, as they do in the small lattices of a grammar."""


def consensus(lattice: BaseLattice, scale: float | None, floor: float = FLOOR) -> Slots:
    """The slots of `Lattice.consensus`."""
    slot, word, posterior, start, end = consensus_slots(lattice, scale, floor)
    return Slots(
        lattice.name, lattice.text, slot, word, posterior, start, end, paths.has_posteriors(lattice, scale)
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
    likely, kept = likely_links(lattice, scale, floor)
    bounds = {rival: risk_bound(likely, np.array(rival, np.int32)) for rival in rivals}
    least = min(bounds.values())
    contenders = [rival for rival in rivals if bounds[rival] <= least + margin]
    risks = _exact_risks(lattice, kept, contenders, scale) if len(contenders) > 1 else None
    winner = contenders[int(np.argmin(risks or [bounds[rival] for rival in contenders]))]
    if winner == rivals[0]:
        return network.best()
    tree, (route,) = best_routes(lattice, [winner])
    return confidences(lattice, paths.transcript(tree, route), scale=scale)


def _exact_risks(
    lattice: BaseLattice, kept: np.ndarray, rivals: list[tuple[int, ...]], scale: float | None
) -> list[float] | None:
    """The rivals' expected edit distances from the paths of the kept links; None if those are too tangled."""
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
    votes = slot_posteriors(likely_links(lattice, scale, FLOOR)[0], labels)
    votes = votes[votes["slot"] & 1 == 1]
    agreeing = votes["gamma"] * (votes["word"] == labels[votes["slot"] // 2])
    values = iter(calibrated(np.bincount(votes["slot"] // 2, agreeing, len(labels))).tolist())
    segments = [
        segment if segment.silent else dataclasses.replace(segment, confidence=next(values))
        for segment in transcript.segments
    ]
    return dataclasses.replace(transcript, segments=tuple(segments))
