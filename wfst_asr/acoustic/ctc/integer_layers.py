"""Running a network's matrix products in 8-bit integers, which is twice as fast as bfloat16 on a CPU.

The method is LLM.int8 (Dettmers and others, 2022). Each row of weights and each frame of activations has its
own scale. A few channels of the activations are many times larger than the rest, and would leave those only
a few levels, so they are multiplied apart, in floating point.
"""

import torch

_SMALLEST = 256
"""A layer with fewer inputs or outputs stays as it is, since quantizing would cost more than it saves."""
_OUTLIER_SHARE = 1 / 32


def use_integers(module: torch.nn.Module) -> None:
    """Replace the large linear layers and one-frame convolutions within a module."""
    for name, layer in module.named_children():
        if type(layer) is torch.nn.Linear and min(layer.weight.shape) >= _SMALLEST:
            setattr(module, name, _IntegerLayer(layer.weight, layer.bias, frames_last=False))
        elif type(layer) is torch.nn.Conv1d and _is_pointwise(layer):
            setattr(module, name, _IntegerLayer(layer.weight[:, :, 0], layer.bias, frames_last=True))
        else:
            use_integers(layer)


def _is_pointwise(layer: torch.nn.Conv1d) -> bool:
    plain = (layer.kernel_size, layer.stride, layer.padding, layer.groups) == ((1,), (1,), (0,), 1)
    return plain and min(layer.weight.shape[:2]) >= _SMALLEST


class _IntegerLayer(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, *, frames_last: bool) -> None:
        super().__init__()
        self.integers, scales = _quantized(weight)
        self.scales, self.frames_last = scales.T, frames_last
        self.bias, self.dtype = bias, weight.dtype
        self.offsets = torch.zeros(1) if bias is None else bias.float()

    @property
    def weight(self) -> torch.Tensor:
        """For a network that takes a layer's weights and does not call it, as WavLM's attention does."""
        return (self.integers * self.scales.T).to(self.dtype)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        values = values.transpose(1, 2) if self.frames_last else values
        rows = values.reshape(-1, values.shape[-1])
        outliers = rows.abs().amax(dim=0).topk(int(_OUTLIER_SHARE * rows.shape[1])).indices
        integers, scales = _quantized(rows.index_fill(1, outliers, 0))
        sums = torch._int_mm(integers, self.integers.T).float().mul_(scales)
        sums += rows[:, outliers] @ self.integers[:, outliers].to(rows.dtype).T
        result = torch.addcmul(self.offsets, sums, self.scales, out=sums).to(values.dtype)
        result = result.view(*values.shape[:-1], -1)
        return result.transpose(1, 2) if self.frames_last else result


def _quantized(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """(N, D) int8, and the (N, 1) factors that restore them."""
    rows = rows.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    scales = rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-8).div_(127)
    return rows.div_(scales).round_().to(torch.int8), scales
