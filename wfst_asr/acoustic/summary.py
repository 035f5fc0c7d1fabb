"""The figures that describe a model."""

from typing import Any

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base.units import TICKS_PER_SECOND


def summarize(model: AcousticModel) -> dict[str, Any]:
    """Named sizes and settings, as JSON values."""
    hmms, context, front_end = model.hmms, model.hmms.context, model.front_end
    tee = np.array([matrix[0, -1] > 0 for matrix in hmms.transitions])[hmms.hmm_transitions]
    figures = {
        "features": str(front_end.parameter_kind),
        "feature_dimension": front_end.dimension,
        "reads_audio": front_end.from_audio,
        "context": context.kind,
        "word_positions": len(context.table) > 1,
        "phones": len(context.phones),
        "pause": context.silence.phone,
        "short_pause": context.silence.short_pause,
        "contexts_without_a_model": int(np.count_nonzero(context.table < 0)),
        "hmms": len(hmms.hmm_names),
        "tee_models": int(tee.sum()),
        "states": hmms.state_count,
    }
    if not isinstance(model, Model):
        return {
            "kind": model.file_format[0],
            "frame_ms": 1000 * hmms.frame_ticks / TICKS_PER_SECOND,
        } | figures
    return figures | {
        "dimension": model.dimension,
        "stream_widths": [stream.dimension for stream in model.streams],
        "gaussians": model.gaussian_count,
        "mixture_components": sum(len(stream.gaussians) for stream in model.streams),
        "covariance_transforms": sum(len(stream.spaces) for stream in model.streams),
    }
