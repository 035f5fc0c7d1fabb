"""Triangular filters on the mel scale, placed as HTK places them."""

import numpy as np

from wfst_asr.base.errors import WfstAsrError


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
    low, high = np.array([low_cut, high_cut]) * 2 / (1 + 1 / factor)
    warped = edges / factor
    below, above = edges < low, edges > high
    warped[below] = np.interp(edges[below], [edges[0], low], [edges[0], low / factor])
    warped[above] = np.interp(edges[above], [high, edges[-1]], [high / factor, edges[-1]])
    warped[0] = edges[0]
    if (np.diff(warped) <= 0).any():
        raise WfstAsrError(f"a warp of {factor:g} needs cut-offs further inside the filter bank's band")
    return warped


def filter_weights(edges: np.ndarray, low: float, high: float, rate: float, fft_size: int) -> np.ndarray:
    """(filters, fft_size / 2) weights of the FFT bins that lie over half a bin inside `low` to `high` Hz."""
    bins = np.arange(fft_size // 2)
    spacing = rate / fft_size
    used = (bins >= int(low / spacing + 1.5)) & (bins < int(high / spacing + 0.5))
    place = np.interp(mel(bins * spacing), mel(edges), np.arange(len(edges)))
    peaks = np.arange(1, len(edges) - 1)[:, None]
    return (np.maximum(1 - np.abs(place - peaks), 0) * used).astype(np.float32)
