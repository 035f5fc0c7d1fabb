"""Picking the LM scale and word penalty on lattices."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.units import Scales
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.paths import best_words

_LM_FACTORS = 1.1 ** np.arange(-4, 5)
_PENALTY_STEPS = 0.5 * np.arange(-4, 5)
"""The changes to the word penalty that are tried, in units of the LM scale."""
_LEAST_GAIN = 0.005
_LEAST_WORDS_GAINED = 2


def tune_scales(
    lattices: Mapping[str, Lattice], errors: Callable[[dict[str, tuple[str, ...]]], int], start: Scales
) -> Scales:
    """The scales near `start` whose best paths have the fewest `errors`, or `start` if the gain is slight.

    Error counts are smoothed over the grid first, since on a small set the lowest count is mostly luck.
    The pronunciation scale moves with the LM scale.
    """
    digits = 1 if start.lm >= 5 else 2  # The scales of CTC networks are about 0.5.
    grid = [
        replace(
            start,
            lm=round(start.lm * factor, digits),
            pronunciation=round(start.pronunciation * factor, digits),
            word_penalty=round(start.word_penalty + step * start.lm, digits),
        )
        for factor in _LM_FACTORS.tolist()
        for step in _PENALTY_STEPS.tolist()
    ]
    best = dict(parallel_map(lambda name: (name, best_words(lattices[name], grid)), list(lattices)))
    counts = np.array(
        [errors({name: words[point] for name, words in best.items()}) for point in range(len(grid))], float
    )
    smooth = gaussian_filter(counts.reshape(len(_LM_FACTORS), -1), 1.0, mode="nearest").ravel()
    at_start = smooth[len(grid) // 2]
    is_clear_gain = at_start - smooth.min() > max(_LEAST_GAIN * at_start, _LEAST_WORDS_GAINED)
    return grid[smooth.argmin()] if is_clear_gain else start
