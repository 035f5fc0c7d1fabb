"""A network that the `network` stage has trained, which ONNX Runtime runs without PyTorch."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.model import AcousticModel, Defaults, ScoreStream
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require
from wfst_asr.base.units import Beams, Scales
from wfst_asr.features.front_end import FrontEnd

SCORE_SCALE = 15.0
"""Multiplies the network's outputs, so that the scales and beams of Gaussian models suit it too."""

_BLOCK_FRAMES = 1024
"""A long utterance is scored so many frames at a time, which bounds the network's working memory."""


@dataclass(frozen=True, eq=False)
class NetworkModel(AcousticModel):
    """Each of its frames stands for `stride` frames of features. Those that are left over get no score."""

    file_format = "network", 1
    defaults = Defaults(
        Scales(lm=SCORE_SCALE, pronunciation=SCORE_SCALE), Beams(max_active=5000), reject=24.0
    )

    hmms: HmmSet
    front_end: FrontEnd
    onnx: np.ndarray
    """The bytes of an ONNX model from (stride x frames, dimension) features to (frames, states) outputs."""
    frames_back: int
    frames_ahead: int
    """How many frames before and after a frame can change its scores."""

    def __post_init__(self) -> None:
        require(self.hmms.frame_ticks % self.front_end.frame_ticks == 0, "the frame periods don't fit")
        require(min(self.frames_back, self.frames_ahead) >= 0, "the network's context is negative")

    @property
    def stride(self) -> int:
        return self.hmms.frame_ticks // self.front_end.frame_ticks

    def scores(self, features: np.ndarray) -> Scores:
        if np.shape(features)[1:] != (self.front_end.dimension,):
            raise WfstAsrError(f"the network takes frames of {self.front_end.dimension} values")
        return Scores.given(self._between(features, 0, len(features) // self.stride))

    def score_stream(self) -> ScoreStream:
        """It gives the scores that the whole utterance would get, `frames_ahead` frames late."""
        kept, given = np.empty((0, self.front_end.dimension), np.float32), 0

        def advance(features: np.ndarray, last: bool) -> np.ndarray:
            nonlocal kept, given
            kept = np.concatenate([kept, features])
            ready = max(len(kept) // self.stride - (0 if last else self.frames_ahead), given)
            scores, given = self._between(kept, given, ready), min(ready, self.frames_back)
            kept = kept[(ready - given) * self.stride :]
            return scores

        return advance

    def __getstate__(self) -> dict[str, Any]:
        """A worker on another machine opens a session of its own."""
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def _between(self, features: np.ndarray, first: int, last: int) -> np.ndarray:
        """The scores of the frames `first:last`."""
        scores = np.empty((last - first, self.hmms.state_count), np.float32)
        for start in range(first, last, _BLOCK_FRAMES):
            end = min(start + _BLOCK_FRAMES, last)
            low = max(start - self.frames_back, 0)
            high = min(end + self.frames_ahead, len(features) // self.stride)
            outputs = self._run(features[low * self.stride : high * self.stride])
            np.multiply(
                outputs[start - low : end - low], SCORE_SCALE, out=scores[start - first : end - first]
            )
        return scores

    def _run(self, features: np.ndarray) -> np.ndarray:
        try:
            (outputs,) = self._session.run(None, {"features": np.ascontiguousarray(features, np.float32)})
            require(
                outputs.shape == (len(features) // self.stride, self.hmms.state_count), "its shape is wrong"
            )
        except Exception as error:  # The runtime's errors have no other base in common.
            raise WfstAsrError(f"the network can't be run: {error}") from None
        return outputs

    @cached_property
    def _session(self) -> Any:
        """It has one thread, since utterances are scored side by side, and so it also survives a fork."""
        # Otherwise its import stores an identifier of the machine, and starts sending reports to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It would keep a plan for each length of utterance.
        return onnxruntime.InferenceSession(self.onnx.tobytes(), options, ["CPUExecutionProvider"])
