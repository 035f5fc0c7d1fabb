"""The costly part of the front end: windowing, the Fourier transform and the filter bank.

The transform is one Cooley-Tukey step, done as two stacks of small matrix products over many frames
at once. The same work through `scipy.fft` takes a third longer, and importing that, or loading a
compiled kernel, costs as much as twenty minutes of audio. With N = P Q, n = a P + b and k = j + Q m,

    X[k] = sum_b exp(-2 pi i b k / N) Y[j, b],    Y[j, b] = sum_a exp(-2 pi i a j / Q) w[n] x[n].

Since x is real, j need only go up to Q / 2: the other bins mirror these.
"""

import math
import threading
from dataclasses import dataclass

import numpy as np

_BLOCK_VALUES = 1 << 17  # Frames are taken in blocks that stay in the processor's cache.
_SILENCE = 0.5  # A frame with less energy about its mean has not even one step of 16-bit audio.

_buffers = threading.local()


class FilterBank:
    """A window of L samples and (filters, N / 2) weights of the bins of an N-point spectrum."""

    def __init__(self, window: np.ndarray, weights: np.ndarray, *, power: bool) -> None:
        size = 2 * weights.shape[1]
        p = 1 << (size.bit_length() - 1) // 2
        q = size // p
        windowed = np.pad(window, (0, -len(window) % p)).reshape(-1, p).T
        j, a, b = np.arange(q // 2 + 1), np.arange(windowed.shape[1]), np.arange(p)
        first = np.exp(-2j * np.pi * np.outer(j, a) / q) * windowed[:, None, :]
        bins = j[:, None] + q * np.arange(p)
        second = np.exp(-2j * np.pi * bins[:, :, None] * b / size)
        # For j = 0 and j = Q / 2, a bin and its mirror image are both present; only one may count.
        counted = (bins < size // 2) | (j % (q // 2) != 0)[:, None]
        folded = np.minimum(bins, size - bins) * counted
        self.length = len(window)
        self.padded_length = windowed.size
        self.filters = len(weights)
        self._first = np.stack([first.real, first.imag], axis=2).reshape(p, -1, len(a)).astype(np.float32)
        self._second = np.block([[second.real, -second.imag], [second.imag, second.real]]).astype(np.float32)
        self._weights = np.ascontiguousarray((weights[:, folded] * counted).reshape(len(weights), -1))
        self._power = power

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """The (filters, T) outputs for (padded_length, T) float32 frames."""
        p, rows, _ = self._first.shape
        count = frames.shape[1]
        inner = _scratch("inner", rows, p, count)
        np.matmul(self._first, frames.reshape(-1, p, count).swapaxes(0, 1), out=inner.swapaxes(0, 1))
        parts = _scratch("parts", rows // 2, 2 * p, count)
        np.matmul(self._second, inner.reshape(parts.shape), out=parts)
        np.square(parts, out=parts)
        spectrum = np.add(parts[:, :p], parts[:, p:], out=inner[: rows // 2]).reshape(-1, count)
        return self._weights @ (spectrum if self._power else np.sqrt(spectrum, out=spectrum))


@dataclass(frozen=True)
class Framing:
    """How a signal is cut into frames, `shift` samples apart, and shaped for the filter bank."""

    bank: FilterBank
    shift: int
    preemphasis: float
    remove_dc: bool
    energy_window: np.ndarray | None
    """The window under which energy is measured after pre-emphasis; None to measure it before both."""

    def frame_count(self, samples: int) -> int:
        """The number of whole frames in so many samples."""
        return max((samples - self.bank.length) // self.shift + 1, 0)

    def analyse(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (filters, T) filter outputs, the (T,) energies, and which frames are digital silence."""
        frames = np.lib.stride_tricks.sliding_window_view(samples, self.bank.length)[:: self.shift]
        step = max(_BLOCK_VALUES // self.bank.length // 32, 1) * 32
        blocks = [self._block(frames[first : first + step]) for first in range(0, len(frames), step)]
        outputs, energy, variation = (np.concatenate(parts, axis=-1) for parts in zip(*blocks, strict=True))
        return outputs, energy, variation < _SILENCE

    def _block(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, length = rows.shape
        frames = _scratch("frames", length, count)
        frames[:] = rows.T
        shaped = _scratch("shaped", self.bank.padded_length, count)
        shaped[length:] = 0
        mean = np.ones(length, np.float32) @ frames / length
        centred = np.subtract(frames, mean, out=frames if self.remove_dc else shaped[:length])
        variation = np.einsum("nt,nt->t", centred, centred)
        np.multiply(frames[:-1], -self.preemphasis, out=shaped[1:length])
        shaped[0] = -self.preemphasis * frames[0]
        shaped[:length] += frames
        if self.energy_window is not None:
            energy = self.energy_window**2 @ shaped[:length] ** 2
        else:
            energy = variation if self.remove_dc else variation + length * mean**2
        return self.bank(shaped), energy, variation


def _scratch(name: str, *shape: int) -> np.ndarray:
    """This thread's float32 buffer of that name. New arrays would cost a third more time, in page faults."""
    size = math.prod(shape)
    if len(getattr(_buffers, name, ())) < size:
        setattr(_buffers, name, np.empty(size, np.float32))
    return getattr(_buffers, name)[:size].reshape(shape)
