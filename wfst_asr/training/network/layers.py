"""The network: three convolutions over time and frequency, then residual blocks of convolutions over time.

The first three share their weights across frequency, which helps with voices unlike those trained on. Each
block mixes neighbouring frames channel by channel, and then mixes each frame's channels, as ConvNeXt's do.

The blocks work on (1, channels, frames, segments) tensors with the channels last in memory, a layout in
which a CPU does every layer without copying.
"""

import torch
from torch import nn

_REACH = 2
"""How many frames a block sees on each side."""
_EXPANSION = 3
_INPUT_SCALE = 0.3


class ConvNetwork(nn.Module):
    """Takes (segments, stride x frames, filters) features, and gives (1, width, frames, segments) values."""

    def __init__(self, filters: int, stride: int, width: int, blocks: int, dropout: float) -> None:
        super().__init__()
        self.filters, self.stride = filters, stride
        self.reach = 3 + blocks * _REACH
        """How many frames before and after it can change a frame's output."""
        first, second = -(-width // 4), 16 * -(-5 * width // 256)
        self.spectral = nn.Sequential(
            _rectified(nn.Conv2d(3 * stride, first, (1, 5), stride=(1, 2), padding=(0, 2), bias=False)),
            _rectified(nn.Conv2d(first, second, 3, stride=(1, 2), padding=1, bias=False)),
        )
        self.refining = _rectified(nn.Conv2d(second, second, 3, padding=1, bias=False))
        self.temporal = nn.Sequential(
            nn.Conv2d(second * -(-filters // 4), width, 1, bias=False),
            nn.BatchNorm2d(width),
            *(_Block(width, dropout) for _ in range(blocks)),
            nn.BatchNorm2d(width),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        segments, _, filters = features.shape
        # The feature frames of a frame and of its two neighbours are the first layer's input planes.
        frames = (_INPUT_SCALE * features).reshape(segments, -1, self.stride, filters).transpose(2, 3)
        padded = nn.functional.pad(frames, (0, 0, 0, 0, 1, 1))
        planes = torch.cat([padded[:, :-2], frames, padded[:, 2:]], dim=3).permute(0, 3, 1, 2)
        planes = self.spectral(planes)
        hidden = (planes + self.refining(planes)).permute(2, 0, 3, 1).flatten(2)
        return self.temporal(hidden[None].permute(0, 3, 1, 2))


def _rectified(layer: nn.Conv2d) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


class _Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.over_time = nn.Conv2d(
            width, width, (2 * _REACH + 1, 1), padding=(_REACH, 0), groups=width, bias=False
        )
        self.over_channels = nn.Sequential(
            nn.BatchNorm2d(width),
            nn.Conv2d(width, _EXPANSION * width, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(_EXPANSION * width, width, 1, bias=False),
        )
        self.dropout = dropout

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        change = self.over_channels(self.over_time(hidden))
        if not (self.training and self.dropout):
            return hidden + change
        # A channel is dropped for a whole segment, or the neighbouring frames would stand in for it.
        kept = nn.functional.dropout(torch.ones_like(change[:, :, :1]), self.dropout)
        return torch.addcmul(hidden, change, kept)
