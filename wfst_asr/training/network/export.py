"""Turning a trained network into an ONNX model, by tracing the same layers that were trained."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from wfst_asr.training.network.layers import ConvNetwork

_OPSET = 17
_FEWEST_ROUNDED = 10_000
"""Smaller weights take little room, and suffer most from rounding."""


class _Scoring(nn.Module):
    """One utterance's features to its log posteriors, less the log priors."""

    def __init__(self, network: ConvNetwork, output: nn.Module, log_priors: np.ndarray) -> None:
        super().__init__()
        self.network, self.output, self.log_priors = network, output, torch.from_numpy(log_priors).float()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.output(self.network(features[None]))[0, :, :, 0].T.log_softmax(1) - self.log_priors


def to_onnx(network: ConvNetwork, output: nn.Module, log_priors: np.ndarray) -> np.ndarray:
    """The bytes of the model, with its larger weights rounded to 8 bits."""
    example, stream = torch.zeros(16 * network.stride, network.filters), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch prefers its newer exporter, which takes far longer.
        torch.onnx.export(
            _Scoring(network, output, log_priors).cpu().eval(),
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=["features"],
            output_names=["scores"],
            dynamic_axes={"features": {0: "feature frames"}, "scores": {0: "frames"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    _round_weights(model.graph)
    return np.frombuffer(model.SerializeToString(), np.uint8)


def _round_weights(graph: onnx.GraphProto) -> None:
    """Store each large weight as 8-bit integers, with a step size for each output channel.

    The runtime multiplies them out when it loads the model. Computing in 8 bits too would make a frame's
    scores depend on the processor, and on the frames that are scored with it.
    """
    for weight in list(graph.initializer):
        values, name = numpy_helper.to_array(weight), weight.name
        if values.size >= _FEWEST_ROUNDED:
            largest = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True)
            steps = np.maximum(largest, 1e-10) / 127
            weight.CopyFrom(
                numpy_helper.from_array((values / steps).round().astype(np.int8), f"{name}.whole")
            )
            graph.initializer.append(numpy_helper.from_array(steps, f"{name}.steps"))
            widen = helper.make_node("Cast", [f"{name}.whole"], [f"{name}.wide"], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, helper.make_node("Mul", [f"{name}.wide", f"{name}.steps"], [name]))
            graph.node.insert(0, widen)
