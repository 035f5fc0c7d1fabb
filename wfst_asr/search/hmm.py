"""The basic algorithms of hidden Markov models, for any topology, on dense arrays of natural logs.

With N states and T frames, `scores[t, j]` is log b_j(o_t). Each algorithm takes O(T N^2) time and
O(T N) memory. Log 0 is `-inf`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import hot


@dataclass(frozen=True, init=False, eq=False)
class Hmm:
    """Log probabilities of starting in, moving between and leaving the states. They need not sum to 1."""

    initial: np.ndarray
    """(N,) log pi_j."""
    transitions: np.ndarray
    """(N, N) log a_ij, from row to column."""
    exits: np.ndarray
    """(N,) log eta_i, added after the last frame; if not given, a path may end anywhere at no cost."""

    def __init__(self, initial: ArrayLike, transitions: ArrayLike, exits: ArrayLike | None = None) -> None:
        size = np.size(initial)
        if size == 0:
            raise WfstAsrError("an HMM needs at least one state")
        object.__setattr__(self, "initial", _checked(initial, (size,), "initial"))
        object.__setattr__(self, "transitions", _checked(transitions, (size, size), "transitions"))
        object.__setattr__(
            self, "exits", _checked(np.zeros(size) if exits is None else exits, (size,), "exits")
        )

    @classmethod
    def from_probabilities(
        cls, initial: ArrayLike, transitions: ArrayLike, exits: ArrayLike | None = None
    ) -> Hmm:
        """The same from probabilities rather than their logs."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return cls(np.log(initial), np.log(transitions), None if exits is None else np.log(exits))


class LogProbabilities(NamedTuple):
    """(T, N) log forward or backward probabilities, and log p(O), which is `-inf` if no path fits."""

    values: np.ndarray
    log_likelihood: float


class BestPath(NamedTuple):
    """The (T,) states of the best path, and log p(O, states)."""

    states: np.ndarray
    log_likelihood: float


def forward(hmm: Hmm, scores: ArrayLike) -> LogProbabilities:
    """alpha_t(j) = p(o_1..o_t, q_t = j) = b_j(o_t) sum_i alpha_{t-1}(i) a_ij."""
    scores = _checked_scores(hmm, scores)
    alpha = _arrivals(hmm.initial, hmm.transitions.T, scores, best_only=False) + scores
    return LogProbabilities(alpha, float(np.logaddexp.reduce(alpha[-1] + hmm.exits)))


def backward(hmm: Hmm, scores: ArrayLike) -> LogProbabilities:
    """beta_t(i) = p(o_{t+1}..o_T, exit | q_t = i) = sum_j a_ij b_j(o_{t+1}) beta_{t+1}(j)."""
    scores = _checked_scores(hmm, scores)
    beta = _arrivals(hmm.exits, hmm.transitions, scores[::-1], best_only=False)[::-1]
    return LogProbabilities(beta, float(np.logaddexp.reduce(hmm.initial + scores[0] + beta[0])))


def state_posteriors(hmm: Hmm, scores: ArrayLike) -> np.ndarray:
    """(T, N) gamma_t(j) = P(q_t = j | O) = alpha_t(j) beta_t(j) / p(O), as probabilities, not logs."""
    alpha, total = forward(hmm, scores)
    _require_path(total, len(alpha))
    joint = alpha + backward(hmm, scores).values
    # Each frame is divided by its own sum, since rounding makes those drift from p(O) on long input.
    gamma = np.exp(joint - joint.max(axis=1, keepdims=True))
    return gamma / gamma.sum(axis=1, keepdims=True)


def most_likely_states(hmm: Hmm, scores: ArrayLike) -> np.ndarray:
    """(T,) argmax_j gamma_t(j): the most frames right on average, though perhaps not a possible path."""
    return state_posteriors(hmm, scores).argmax(axis=1)


def viterbi(hmm: Hmm, scores: ArrayLike) -> BestPath:
    """The most likely path: delta_t(j) = b_j(o_t) max_i delta_{t-1}(i) a_ij. Ties go to the lower state."""
    scores = _checked_scores(hmm, scores)
    delta = _arrivals(hmm.initial, hmm.transitions.T, scores, best_only=True) + scores
    ends = delta[-1] + hmm.exits
    _require_path(ends.max(), len(delta))
    states = np.full(len(delta), ends.argmax(), np.int64)
    _trace_back(delta, hmm.transitions, states)
    return BestPath(states, float(ends.max()))


def _checked(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.array(values, np.float64, order="C")
    if array.shape != shape:
        raise WfstAsrError(f"{name} must have the shape {shape}, not {array.shape}")
    if not (array < np.inf).all():
        raise WfstAsrError(f"{name} must hold logs of probabilities, without NaN or +inf")
    return array


def _checked_scores(hmm: Hmm, scores: ArrayLike) -> np.ndarray:
    frames = max((*np.shape(scores)[:1], 1))
    return _checked(scores, (frames, len(hmm.initial)), "scores")


def _require_path(log_likelihood: float, frames: int) -> None:
    if log_likelihood == -np.inf:
        raise WfstAsrError(f"no path through the HMM can give these {frames} frames")


def _arrivals(first: np.ndarray, weights: np.ndarray, scores: np.ndarray, *, best_only: bool) -> np.ndarray:
    """x_0 = first; x_t(j) = sum or max over i of x_{t-1}(i) scores_{t-1}(i) weights_ji, all in logs.

    This is the forward recursion before frame t's own score, and with time reversed the backward one.
    """
    values = np.empty(scores.shape)
    values[0] = first
    _recurse(np.ascontiguousarray(weights), np.ascontiguousarray(scores), best_only, values)
    return values


@hot
def _recurse(weights: np.ndarray, scores: np.ndarray, best_only: bool, values: np.ndarray) -> None:
    frames, size = scores.shape
    for frame in range(frames - 1):
        for state in range(size):
            best = -math.inf
            for other in range(size):
                best = max(best, values[frame, other] + scores[frame, other] + weights[state, other])
            if not best_only and best > -math.inf:
                total = 0.0
                for other in range(size):
                    if weights[state, other] > -math.inf:
                        total += math.exp(
                            values[frame, other] + scores[frame, other] + weights[state, other] - best
                        )
                best += math.log(total)
            values[frame + 1, state] = best


@hot
def _trace_back(delta: np.ndarray, transitions: np.ndarray, states: np.ndarray) -> None:
    for frame in range(len(states) - 2, -1, -1):
        best = -math.inf
        for state in range(len(transitions)):
            value = delta[frame, state] + transitions[state, states[frame + 1]]
            if value > best:
                best, states[frame] = value, state
