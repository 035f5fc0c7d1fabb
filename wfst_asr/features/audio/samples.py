"""The scale of samples. Every function that takes or gives audio uses floats from -1 to 1."""

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.base.errors import WfstAsrError

FULL_SCALE = 32768
"""What a sample of 1 is on the scale of 16-bit integers."""

_HEADROOM = 8.0
"""Mixing and lossy codecs overshoot 1, but not by this much."""


def as_floats(samples: ArrayLike) -> np.ndarray:
    """A caller's mono samples as (N,) float32 from -1 to 1.

    Whole numbers, of any signed type, are 16-bit samples. Other floats run from -1 to 1. Anything else is
    an error, since a wrong scale gives wrong words.
    """
    given = np.asarray(samples)
    if given.ndim == 2 and 1 in given.shape and given.shape != (1, 2):
        given = given.ravel()
    if given.ndim != 1:
        raise WfstAsrError("samples must be a one-dimensional array; average or pick the channels")
    if given.dtype.kind not in "if" or given.dtype.itemsize < 2:
        raise WfstAsrError(f"samples must be floats from -1 to 1 or 16-bit integers, not {given.dtype}")
    floats = given.astype(np.float32, copy=False)
    peak = max(floats.max(initial=0), -floats.min(initial=0))
    if not np.isfinite(peak):
        raise WfstAsrError("the audio holds samples that are not numbers, or far too large")
    # The first few samples nearly always settle it. A lone 1 among floats is a clipped sample.
    whole = given.dtype.kind == "i" or (
        (peak > 1 or len(floats) > 16) and _are_whole(floats[:16]) and _are_whole(floats)
    )
    if peak > (FULL_SCALE if whole else _HEADROOM):
        raise WfstAsrError(
            f"a sample of {peak:g} is too large: give floats from -1 to 1, or 16-bit integers "
            f"(divide {'32-bit samples by 2**31' if peak > 2 * FULL_SCALE else 'these by 32768'})"
        )
    return floats * np.float32(1 / FULL_SCALE) if whole else floats


def to_int16(samples: np.ndarray) -> np.ndarray:
    """Floats from -1 to 1 as 16-bit integers, rounded and clipped."""
    return np.rint(samples * FULL_SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)


def _are_whole(floats: np.ndarray) -> bool:
    return bool((floats == np.rint(floats)).all())
