"""Running a network's matrix products in 8-bit integers, which is twice as fast as bfloat16 on a CPU.

The method is LLM.int8 (Dettmers and others, 2022). Each output's weights and each frame of activations have
their own scale. A few channels of the activations are many times larger than the rest, and would leave those
only a few levels, so they are multiplied apart, in floating point.

PyTorch does the products. Kernels go to and from integers, since a dozen of PyTorch's passes over the
activations would take as long as the product does.
"""

import numpy as np
import torch

from wfst_asr.base.kernels import simd
from wfst_asr.base.kernels.jit import hot, single
from wfst_asr.base.kernels.simd import WIDTH

_SMALLEST = 256
"""A layer with fewer inputs or outputs stays as it is, since quantizing would cost more than it saves."""
_OUTLIER_SHARE = 1 / 64


def use_integers(module: torch.nn.Module) -> None:
    """Replace the large linear layers and one-frame convolutions within a module of float32 weights."""
    for name, layer in module.named_children():
        if type(layer) is torch.nn.Linear and _is_large(layer.weight):
            setattr(module, name, _IntegerLayer(layer.weight, layer.bias, frames_last=False))
        elif type(layer) is torch.nn.Conv1d and _is_pointwise(layer) and _is_large(layer.weight):
            setattr(module, name, _IntegerLayer(layer.weight[:, :, 0], layer.bias, frames_last=True))
        else:
            use_integers(layer)


def _is_large(weight: torch.Tensor) -> bool:
    return min(weight.shape[:2]) >= _SMALLEST and weight.shape[1] % WIDTH == 0


def _is_pointwise(layer: torch.nn.Conv1d) -> bool:
    return (layer.kernel_size, layer.stride, layer.padding, layer.groups) == ((1,), (1,), (0,), 1)


class _IntegerLayer(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, *, frames_last: bool) -> None:
        super().__init__()
        self.steps = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1)).clamp_(min=1e-8).div_(127)
        rounded = (weight / self.steps[:, None]).round_()
        self.sums, self.integers = rounded.sum(dim=1), rounded.to(torch.int8).T.contiguous()
        self.bias, self.frames_last = bias, frames_last
        self.offsets = torch.zeros(len(weight)) if bias is None else bias.detach()

    @property
    def weight(self) -> torch.Tensor:
        """For a network that takes a layer's weights and does not call it, as WavLM's attention does."""
        return (self.integers * self.steps).T

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        values = values.transpose(1, 2) if self.frames_last else values
        # A conformer projects the same positions for each utterance of a batch.
        distinct = values[:1] if all(torch.equal(values[0], other) for other in values[1:]) else values
        rows = distinct.reshape(-1, values.shape[-1]).float().contiguous()
        result = (
            self._product(rows).view(*distinct.shape[:-1], -1).expand(*values.shape[:-1], -1).contiguous()
        )
        return result.transpose(1, 2) if self.frames_last else result

    def _product(self, rows: torch.Tensor) -> torch.Tensor:
        matrix = rows.detach().numpy()
        peaks = np.zeros(matrix.shape[1], np.float32)
        _find_peaks(matrix, peaks)
        outliers = torch.from_numpy(peaks).topk(int(_OUTLIER_SHARE * len(peaks))).indices
        kept = torch.ones(len(peaks)).index_fill_(0, outliers, 0).numpy()
        integers, grids = torch.empty(rows.shape, dtype=torch.int8), np.empty((len(matrix), 2), np.float32)
        _quantize(matrix, kept, integers.numpy(), grids, np.empty(2 * WIDTH, np.float32))
        products = torch._int_mm(integers, self.integers)
        _restore(products.numpy(), grids, self.sums.numpy(), self.steps.numpy(), self.offsets.numpy())
        apart = torch.from_numpy(matrix.take(outliers.numpy(), axis=1))
        return products.view(torch.float32).addmm_(
            apart, self.integers.index_select(0, outliers) * self.steps
        )


@hot
def _find_peaks(matrix: np.ndarray, peaks: np.ndarray) -> None:
    """The largest magnitude in each column."""
    for row in range(len(matrix)):
        for first in range(0, len(peaks), WIDTH):
            values = simd.load(matrix[row], first)
            simd.store(
                peaks, first, simd.maximum(simd.load(peaks, first), simd.maximum(values, 0.0 - values))
            )


@hot
def _quantize(
    matrix: np.ndarray, kept: np.ndarray, integers: np.ndarray, grids: np.ndarray, lanes: np.ndarray
) -> None:
    """Round each row's `kept` columns to a grid of its own, on which a value is step x (integer + zero)."""
    for row in range(len(matrix)):
        above = below = simd.repeat(0.0)
        for first in range(0, len(kept), WIDTH):
            values = simd.load(matrix[row], first) * simd.load(kept, first)
            above, below = simd.maximum(above, values), simd.maximum(below, 0.0 - values)
        simd.store(lanes, 0, above)
        simd.store(lanes, WIDTH, below)
        highest, lowest = single(1e-8), single(0)
        for lane in range(WIDTH):
            highest, lowest = max(highest, lanes[lane]), min(lowest, -lanes[WIDTH + lane])
        step = (highest - lowest) / single(253)
        zero, inverse = np.rint((highest + lowest) / (single(2) * step)), single(1) / step
        grids[row, 0], grids[row, 1] = step, zero
        for column in range(len(kept)):
            integers[row, column] = np.int32(np.rint(matrix[row, column] * kept[column] * inverse) - zero)


@hot
def _restore(
    products: np.ndarray, grids: np.ndarray, sums: np.ndarray, steps: np.ndarray, offsets: np.ndarray
) -> None:
    """Put in the place of each int32 product the bits of the float32 output that it stands for."""
    for row in range(len(products)):
        step, zero = grids[row, 0], grids[row, 1]
        for column in range(len(steps)):
            value = (single(products[row, column]) + zero * sums[column]) * step * steps[column]
            products[row, column] = np.float32(value + offsets[column]).view(np.int32)
