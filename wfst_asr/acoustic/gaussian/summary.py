"""The figures that describe a model."""

from typing import Any

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model


def summarize(model: Model) -> dict[str, Any]:
    """Named sizes and settings, as JSON values."""
    context, front_end = model.context, model.front_end
    tee = np.array([matrix[0, -1] > 0 for matrix in model.transitions])[model.hmm_transitions]
    return {
        "features": str(front_end.parameter_kind),
        "feature_dimension": front_end.dimension,
        "reads_audio": front_end.from_audio,
        "dimension": model.dimension,
        "stream_widths": [stream.dimension for stream in model.streams],
        "context": context.kind,
        "word_positions": len(context.table) > 1,
        "phones": len(context.phones),
        "pause": context.silence.phone,
        "short_pause": context.silence.short_pause,
        "contexts_without_a_model": int(np.count_nonzero(context.table < 0)),
        "hmms": len(model.hmm_names),
        "tee_models": int(tee.sum()),
        "states": model.state_count,
        "gaussians": model.gaussian_count,
        "mixture_components": sum(len(stream.gaussians) for stream in model.streams),
        "covariance_transforms": sum(len(stream.spaces) for stream in model.streams),
    }
