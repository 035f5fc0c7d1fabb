"""Finished features of audio that arrives in pieces."""

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.analysis import Analyser
from wfst_asr.features.audio.samples import as_floats
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.moments import Moments

_WARM_UP_MS = 2000


class FeatureStream:
    """Takes one recording in pieces of any size, and gives each frame once its neighbours are known.

    With `moments`, the frames are those of `front_end.finish(statics, moments)`, to rounding. Without
    them, or with `adapt`, normalisation follows all that has been heard so far, and `moments` count as
    heard. A stream that must normalise from nothing holds back its first two seconds until it has them.
    Memory doesn't grow with the recording.
    """

    def __init__(
        self,
        front_end: FrontEnd,
        rate: float,
        moments: Moments | None = None,
        *,
        adapt: bool = False,
        warp: float = 1.0,
    ) -> None:
        if front_end.energy and front_end.normalise_energy:
            raise WfstAsrError(
                "normalise_energy (ENORMALISE) needs a whole recording, so it can't be streamed"
            )
        self.front_end = front_end
        self._analyser = Analyser(front_end, rate, warp=warp)
        self._statics = np.empty((0, front_end.static_dimension), np.float32)
        self.moments = front_end.moments(self._statics) if moments is None else moments
        """Those in use. After a recording they can start the same speaker's next."""
        self._adapt = adapt or moments is None
        normalises = front_end.mean_norm != "none" or front_end.variance_norm != "none"
        self._warm_up = _WARM_UP_MS / front_end.shift_ms if moments is None and normalises else 0
        self._reach = sum(front_end.windows) + front_end.splice
        self._given = 0  # The leading rows of `_statics` that were given out, and are kept as context.
        self._ended = False

    def feed(self, samples: np.ndarray) -> np.ndarray:
        """The (T, dimension) frames that these samples complete: floats from -1 to 1, or 16-bit integers."""
        return self._advance(as_floats(samples), last=False)

    def flush(self) -> np.ndarray:
        """End the recording, and give its remaining frames."""
        return self._advance(np.empty(0), last=True)

    def _advance(self, samples: np.ndarray, last: bool) -> np.ndarray:
        if self._ended:
            raise WfstAsrError("the stream has ended; start another for the next recording")
        self._ended = last
        new = self._analyser.feed(samples, last=last)
        if self._adapt and len(new):
            self.moments = Moments.pool([self.moments, self.front_end.moments(new)])
        statics = self._statics = np.concatenate([self._statics, new])
        ready = len(statics) if last else len(statics) - self._reach
        if ready <= self._given or (len(statics) < self._warm_up and not last):
            return np.empty((0, self.front_end.dimension), np.float32)
        frames = self.front_end.finish(statics, self.moments)[self._given : ready]
        self._warm_up, self._given = 0, min(ready, self._reach)
        self._statics = statics[ready - self._given :].copy()
        return frames
