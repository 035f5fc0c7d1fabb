"""Word confidences from lattice posteriors, and their normalised cross entropy."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from wfst_asr.corpus.transcripts.transcript import Transcript

_CERTAINTY, _SLOPE = 0.999, 0.5


def calibrated(posteriors: np.ndarray) -> np.ndarray:
    """The probability that a word is right, given its posterior p: sigmoid(slope x logit(p)).

    Posteriors are too sure of themselves, since a lattice lacks most rivals of a word, and one wrong
    word with p = 1 would make the cross entropy infinite.
    """
    p = np.minimum(np.maximum(posteriors, 1 - _CERTAINTY), _CERTAINTY)
    return 1 / (1 + ((1 - p) / p) ** _SLOPE)


def normalized_cross_entropy(
    references: Mapping[str, Transcript] | Iterable[Transcript], hypotheses: Iterable[Transcript]
) -> float:
    """NIST's measure of confidences: 1 if perfect, 0 if no better than the overall rate of correct words.

    It is 1 - H(correctness | confidence) / H(correctness); NaN if all words are right, or all wrong.
    Hypotheses without a reference, and words without a confidence, are left out.
    """
    from rapidfuzz.distance import Levenshtein

    if not isinstance(references, Mapping):
        references = {reference.name: reference for reference in references}
    pairs = []
    for hypothesis in hypotheses:
        if hypothesis.name in references:
            spoken = [segment for segment in hypothesis.segments if not segment.silent]
            edits = Levenshtein.editops(hypothesis.words, references[hypothesis.name].words)
            wrong = {edit.src_pos for edit in edits if edit.tag != "insert"}
            pairs += [
                (s.confidence, i not in wrong) for i, s in enumerate(spoken) if s.confidence is not None
            ]
    confidence, correct = np.array(pairs, np.float64).reshape(-1, 2).T
    if len(set(correct)) < 2:
        return math.nan

    def entropy(p: np.ndarray | float) -> float:
        return -float(np.log(np.maximum(np.where(correct, p, 1 - p), 1e-10)).sum())

    return 1 - entropy(confidence) / entropy(correct.mean())
