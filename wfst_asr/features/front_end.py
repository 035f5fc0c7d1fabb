"""The front end: how speech becomes the vectors that a model scores."""

from collections.abc import Sequence

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.analysis import Analyser, normalise_energy
from wfst_asr.features.audio.samples import as_floats
from wfst_asr.features.moments import Moments
from wfst_asr.features.settings import FILTER_KINDS, FrontEndSettings

_MIN_VARIANCE = 1e-6


class FrontEnd(FrontEndSettings):
    """Feature extraction with some settings. `statics` analyses audio, and `finish` does the rest."""

    def statics(self, samples: np.ndarray, rate: float, warp: float = 1.0) -> np.ndarray:
        """(T, static_dimension) float32 features of (N,) samples at `rate` Hz.

        Samples are floats from -1 to 1, or 16-bit integers.
        `warp` is the speaker's VTLN factor. Frames of digital silence are rows of zeros.
        """
        return normalise_energy(Analyser(self, rate, warp=warp).feed(as_floats(samples), last=True), self)

    def moments(self, statics: np.ndarray) -> Moments:
        """The moments of one utterance, digital silence aside. `Moments.pool` makes a speaker's."""
        live = statics[statics.any(axis=1), : self.static_dimension]
        if self.c0 or self.energy:
            return Moments.of(live, live[:, -1])
        # With no measure of loudness, the start of the utterance stands for the background.
        return Moments.of(live, live.sum(axis=1) if self.kind in FILTER_KINDS else np.arange(len(live)))

    def finish(self, statics: np.ndarray, moments: Moments | None = None) -> np.ndarray:
        """(T, dimension) float32 features: statics normalised, with differentials, and spliced.

        `moments` default to those of `statics`. As in HTK, log energy keeps its mean. Differentials
        that follow the statics in their rows, as in a feature file, are used rather than recomputed.
        """
        self._require_shape(statics.shape)
        moments = self.moments(statics) if moments is None else moments
        return self.finish_all(np.ravel(statics), np.array([statics.shape]), [moments])

    def finish_all(self, values: np.ndarray, shapes: np.ndarray, moments: Sequence[Moments]) -> np.ndarray:
        """`finish` of several utterances, end to end. `values` fill matrices of these shapes."""
        from wfst_asr.features import finishing  # Late, since extraction alone needs no kernel.

        size = self.static_dimension
        for shape in shapes.tolist():
            self._require_shape(tuple(shape))
        if shapes.min() < 0 or shapes.prod(axis=1).sum() != len(values) or len(moments) != len(shapes):
            raise WfstAsrError("the shapes don't fit the values and moments")
        if any(np.shape(vector) != (size,) for each in moments for vector in each[1:]):
            raise WfstAsrError(f"the front end takes moments of {size} values")
        means, variances, backgrounds = (
            np.array([each[field] for each in moments], np.float32) for field in (1, 2, 3)
        )
        means[:, 0 if self.mean_norm == "none" else size - self.energy :] = 0
        deviations = np.sqrt(np.maximum(variances, _MIN_VARIANCE)) ** (self.variance_norm != "none")
        settings = np.array(self.windows, np.int64), self.simple_differences, self.drop_energy, self.splice
        work = np.empty((1 + self.deltas, shapes[:, 0].max() * size), np.float32)
        out = np.empty((shapes[:, 0].sum(), self.dimension), np.float32)
        how = finishing.Finishing(*settings, means, deviations, backgrounds)
        finishing.finish(how, np.require(values, np.float32, ["C", "W"]), shapes.astype(np.int64), work, out)
        return out

    def _require_shape(self, shape: tuple[int, ...]) -> None:
        size = self.static_dimension
        if len(shape) != 2 or shape[1] == 0 or shape[1] % size:
            raise WfstAsrError(f"the front end takes frames of {size} values, not an array of {shape}")
