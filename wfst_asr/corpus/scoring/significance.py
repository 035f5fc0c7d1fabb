"""How far a word error rate can be trusted: bootstrap intervals, and a paired test of two systems.

Utterances, or whole speakers, are drawn with replacement, and each draw's rate is its errors over
its words. Errors of one speaker go together, so drawing speakers gives the wider, safer interval.
"""

from typing import Literal, NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.scoring.error_rates import Score

Unit = Literal["utterance", "speaker"]

_BLOCK_DRAWS = 1 << 20


class Interval(NamedTuple):
    """Bounds in percentage points."""

    low: float
    high: float


class Comparison(NamedTuple):
    """A second system against a first, on the same utterances."""

    difference: float
    """The second's WER minus the first's: negative if the second is better."""
    interval: Interval
    p_value: float
    """Two-sided: twice the share of draws that don't favour the better system."""
    probability_of_improvement: float
    """The share of draws in which the second system makes fewer errors."""


def wer_interval(
    result: Score, *, confidence: float = 0.95, samples: int = 10_000, unit: Unit = "utterance", seed: int = 0
) -> Interval:
    """The percentile interval of a word error rate."""
    errors = {name: utterance.errors for name, utterance in result.utterances.items()}
    return _interval(_draw_rates(result, errors, samples, unit, seed), confidence)


def compare(
    first: Score,
    second: Score,
    *,
    confidence: float = 0.95,
    samples: int = 10_000,
    unit: Unit = "utterance",
    seed: int = 0,
) -> Comparison:
    """Test whether two systems differ, by scoring both on the same draws."""
    first_words, second_words = ({n: u.words for n, u in each.utterances.items()} for each in (first, second))
    if first_words != second_words:
        raise WfstAsrError("a paired test needs two systems scored on the same references")
    extra = {name: second.utterances[name].errors - u.errors for name, u in first.utterances.items()}
    rates = _draw_rates(first, extra, samples, unit, seed)
    tail = min(np.count_nonzero(rates >= 0), np.count_nonzero(rates <= 0))
    p_value = min(1.0, float(2 * (tail + 1) / (samples + 1)))
    return Comparison(
        second.wer - first.wer, _interval(rates, confidence), p_value, float(np.mean(rates < 0))
    )


def _draw_rates(result: Score, errors: dict[str, int], samples: int, unit: Unit, seed: int) -> np.ndarray:
    if not result.utterances or samples < 1 or unit not in ("utterance", "speaker"):
        raise WfstAsrError("a bootstrap needs an utterance, a sample, and the unit utterance or speaker")
    names = sorted(result.utterances)
    keys = [result.utterances[name].speaker for name in names] if unit == "speaker" else names
    groups = np.unique(keys, return_inverse=True)[1]
    unit_errors = np.bincount(groups, [errors[name] for name in names])
    unit_words = np.bincount(groups, [result.utterances[name].words for name in names])
    size, generator = len(unit_words), np.random.default_rng(seed)
    step = max(1, _BLOCK_DRAWS // size)
    rates = []
    for done in range(0, samples, step):
        drawn = generator.integers(size, size=(min(step, samples - done), size))
        rates.append(100 * unit_errors[drawn].sum(axis=1) / np.maximum(unit_words[drawn].sum(axis=1), 1))
    return np.concatenate(rates)


def _interval(rates: np.ndarray, confidence: float) -> Interval:
    if not 0 < confidence < 1:
        raise WfstAsrError(f"the confidence must lie between 0 and 1, not {confidence}")
    return Interval(*np.quantile(rates, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist())
