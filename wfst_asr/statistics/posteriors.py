"""From the occupancies of states to those of their mixture components: the E step within each mixture.

Occupancies are sparse entries of (frame, state, weight). They are sorted by state, so that up to GROUP
frames of one state fill the lanes of a vector, and its mixture is scored once for all of them. Each entry
then becomes one entry for every component that has more than a negligible share of it.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.scores import Scores, load_frame, score_mixture
from wfst_asr.base.kernels.jit import grown, hot, kernel
from wfst_asr.base.kernels.simd import GROUP, prefetch_row
from wfst_asr.base.storage import require_indices
from wfst_asr.search.occupancies import Occupancies

AHEAD = 16
"""Entries that are sorted by state read frames in no order, so kernels prefetch this many entries ahead."""

_LEAST_SHARE = 1e-4


class Posteriors(NamedTuple):
    """One stream's sparse weights: `weights[i]` for the component `components[i]` at `frames[i]`.

    Entries are grouped by state. A component with a negligible share of its state has none.
    """

    frames: np.ndarray
    components: np.ndarray
    weights: np.ndarray


def component_posteriors(scores: Scores, occupancies: Occupancies) -> tuple[tuple[Posteriors, ...], float]:
    """Each stream's posteriors, and the sum of the states' log likelihoods times their occupancies."""
    require_indices(occupancies.frames, scores.frame_count, "the occupancies' frames")
    require_indices(occupancies.states, scores.state_count, "the occupancies' states")
    small = scores.state_count < 1 << 16  # numpy sorts 16-bit keys in linear time.
    order = np.argsort(occupancies.states.astype(np.uint16 if small else np.int32), kind="stable")
    frames, states, weights = (array[order] for array in occupancies[:3])
    by_state = Occupancies(
        frames.astype(np.int32), states.astype(np.int32), weights.astype(np.float32), np.zeros(0)
    )
    shares = [_share(scores, stream, by_state) for stream in range(len(scores.mixtures.offsets))]
    return tuple(Posteriors(*share[:3]) for share in shares), sum(share[3] for share in shares)


@kernel
def _share(
    scores: Scores, stream: int, by_state: Occupancies
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The arrays of one stream's `Posteriors`, and the weighted sum of its log likelihoods."""
    size, most = len(by_state.frames), GROUP * len(scores.components)
    frames, components = np.empty(3 * size + most, np.int32), np.empty(3 * size + most, np.int32)
    weights, likelihoods = np.empty(3 * size + most, np.float32), np.empty(GROUP, np.float32)
    first, count, total = 0, 0, 0.0
    while first < size:
        if count + most > len(frames):
            frames, components = grown(frames, count + most), grown(components, count + most)
            weights = grown(weights, count + most)
        out = Posteriors(frames, components, weights)
        first, count, part = _share_run(scores, stream, by_state, first, likelihoods, out, count)
        total += part
    return frames[:count], components[:count], weights[:count], total


@hot
def _share_run(
    scores: Scores,
    stream: int,
    by_state: Occupancies,
    first: int,
    likelihoods: np.ndarray,
    out: Posteriors,
    count: int,
) -> tuple[int, int, float]:
    """Score up to GROUP entries of one state at once, from `first` on, and append them to `out`.

    Gives the next entry to score, the new number of entries in `out`, and the weighted log likelihood.
    """
    state, lanes, total = np.int64(by_state.states[first]), 0, 0.0
    while lanes < GROUP and first + lanes < len(by_state.states) and by_state.states[first + lanes] == state:
        prefetch_row(scores.inputs, by_state.frames[min(first + lanes + AHEAD, len(by_state.frames) - 1)])
        load_frame(scores, lanes, np.int64(by_state.frames[first + lanes]))  # type: ignore[arg-type]
        likelihoods[lanes] = 0
        lanes += 1
    score_mixture(scores, stream, state, likelihoods, 0)  # type: ignore[arg-type]
    offsets = scores.mixtures.offsets[stream]
    for row in range(offsets[state + 1] - offsets[state]):
        for lane in range(lanes):
            share = scores.components[row, lane]
            out.frames[count] = by_state.frames[first + lane]
            out.components[count] = offsets[state] - offsets[0] + row
            out.weights[count] = share * by_state.weights[first + lane]
            count += share > _LEAST_SHARE  # A negligible entry is overwritten, which saves a branch.
    for lane in range(lanes):
        total += np.float64(likelihoods[lane]) * by_state.weights[first + lane]
    return first + lanes, count, total
