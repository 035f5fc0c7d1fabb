"""Minimum Bayes risk decoding, and the consensus networks and confidences that it gives.

Starting from the best path, each slot of the hypothesis takes its likeliest word, which can only
lower the bound on the expected edit distance, until none changes.
"""

import dataclasses

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.lattice import paths
from wfst_asr.lattice.nbest import best_routes
from wfst_asr.lattice.risk.alignment import align
from wfst_asr.lattice.risk.confidence import calibrated
from wfst_asr.lattice.risk.confusion import Slots
from wfst_asr.lattice.risk.slot_posteriors import LikelyLinks, likely_links, slot_posteriors, winners
from wfst_asr.lattice.structure import BaseLattice

_ITERATIONS = 20
FLOOR = 1e-3
_MOST_LEFT_OUT = 0.02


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


def mbr(lattice: BaseLattice, *, scale: float | None = None, exact: int = 0) -> Transcript:
    """The words with the least expected word error, with times and confidences.

    They are the consensus, and need not form a path. With `exact`, they also compete with that many
    of the best paths, and `align` gives each one's true expected error in place of the bound.
    """
    result = consensus(lattice, scale).best()
    if not exact:
        return result
    tree, routes = best_routes(lattice, exact)
    rivals = [result, *(paths.transcript(tree, route) for route in routes)]
    rivals = list({rival.words: rival for rival in reversed(rivals)}.values())[::-1]
    risks = [align(lattice, rival, determinize=False).expected_errors(scale=scale) for rival in rivals]
    winner = rivals[int(np.argmin(risks))]
    return result if winner is result else confidences(lattice, winner, scale=scale)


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
    """The links whose posterior reaches the floor, and those of the best path."""
    if not 0 <= floor <= 1:
        raise WfstAsrError(f"the floor is a probability, so it can't be {floor}")
    posterior = paths.posteriors(lattice, scale=scale)
    # Links that tie all over can each lie below any fixed floor, and still hold the mass together.
    while (kept := posterior * (posterior >= floor)).sum() < (1 - _MOST_LEFT_OUT) * posterior.sum():
        floor /= 10
    kept[best] = posterior[best] + 1e-300
    arrays = likely_links(lattice.source, lattice.target, lattice.text_label, lattice.times, kept)
    return LikelyLinks(*arrays, len(lattice.words) + 1)  # The last label stands for words that it lacks.
