"""Triangular filters on the mel scale, placed as HTK places them."""

import numpy as np


def mel(hz: np.ndarray | float) -> np.ndarray:
    """Frequencies on the mel scale."""
    return 1127 * np.log1p(np.asarray(hz) / 700)


def filter_edges(count: int, low: float, high: float) -> np.ndarray:
    """(count + 2,) frequencies in Hz, evenly spaced in mels. Filter i peaks at i + 1 and ends at i + 2."""
    return 700 * np.expm1(np.linspace(mel(low), mel(high), count + 2) / 1127)


def warp_edges(edges: np.ndarray, factor: float, low_cut: float, high_cut: float) -> np.ndarray:
    """Vocal tract length normalisation: divide frequencies between the two cut-offs by `factor`.

    Straight lines join that part to the first and last edge, which stay where they are. A factor
    below 1 suits a short vocal tract, whose formants are high.
    """
    knees = np.array([low_cut, high_cut]) * 2 / (1 + 1 / factor)
    knees = knees[(knees > edges[0]) & (np.maximum(knees, knees / factor) < edges[-1])]
    return np.interp(edges, [edges[0], *knees, edges[-1]], [edges[0], *knees / factor, edges[-1]])


def filter_weights(edges: np.ndarray, rate: float, fft_size: int) -> np.ndarray:
    """(filters, fft_size / 2) weights of the FFT bins. Bins within half a bin of either end get none."""
    bins = np.arange(fft_size // 2)
    spacing = rate / fft_size
    used = (bins >= int(edges[0] / spacing + 1.5)) & (bins < int(edges[-1] / spacing + 0.5))
    place = np.interp(mel(bins * spacing), mel(edges), np.arange(len(edges)))
    peaks = np.arange(1, len(edges) - 1)[:, None]
    return (np.maximum(1 - np.abs(place - peaks), 0) * used).astype(np.float32)
