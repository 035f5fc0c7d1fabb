"""Fitting the frames of a feature file to a front end, as HTK does when it loads them."""

import logging
from functools import cache

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_file import HtkFeatures
from wfst_asr.features.moments import Moments
from wfst_asr.features.settings import CEPSTRAL_KINDS

log = logging.getLogger(__name__)


def conform(features: HtkFeatures, front_end: FrontEnd) -> tuple[np.ndarray, Moments]:
    """The frames and moments from which `front_end.finish` makes the features that HTK would.

    The frames are (T, k x static_dimension): the statics and whichever differentials the file holds,
    less any C0 or energy that isn't wanted. A mean that was removed already is not removed again.
    """
    frames, kind, period = features
    wanted = front_end.replace(splice=0).parameter_kind
    lacks = [letter for letter in "E0" if wanted.has(letter) and not kind.has(letter)]
    lost = [letter for letter in "NZ" if kind.has(letter) and not wanted.has(letter)]
    if kind.base != wanted.base or lacks or lost:
        raise WfstAsrError(f"the file holds {kind} features, which can't be turned into {wanted}")
    size, spare = divmod(frames.shape[1] + kind.has("N"), 1 + kind.deltas)
    # Only cepstra have a C0 apart from their other coefficients.
    extras = [letter for letter in ("0E" if front_end.kind in CEPSTRAL_KINDS else "E") if kind.has(letter)]
    keep = [True] * (size - len(extras)) + [wanted.has(letter) for letter in extras]
    if spare or len(keep) != size or sum(keep) != front_end.static_dimension:
        raise WfstAsrError(
            f"the file holds {kind} frames of {frames.shape[1]} values, "
            f"but the front end needs {front_end.static_dimension} static values in each"
        )
    if abs(period - front_end.frame_ticks) > 0.01 * period:
        if front_end.from_audio:
            raise WfstAsrError(f"the frames are {period / 1e4:g} ms apart, not {front_end.shift_ms:g} ms")
        _note_period(period, front_end.frame_ticks)
    if kind.has("N"):
        frames = np.insert(frames, size - 1, 0, axis=1)
    frames = frames.compress(keep * (1 + kind.deltas), axis=1)
    moments = Moments.of(frames[:, : front_end.static_dimension])
    return frames, moments._replace(mean=0 * moments.mean) if kind.has("Z") else moments


@cache
def _note_period(found: int, assumed: int) -> None:
    log.warning(
        "note: times assume TARGETRATE = %d, but feature files have %d; set it in the config", assumed, found
    )
