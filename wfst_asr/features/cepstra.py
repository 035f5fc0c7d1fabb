"""Cepstra from filter outputs: by a cosine transform (MFCC) or by linear prediction (PLP)."""

import numpy as np


def lifter_weights(count: int, lifter: int) -> np.ndarray:
    """(count + 1,) weights 1 + L/2 sin(pi n / L) for c1 .. c_count and, last, C0."""
    orders = np.roll(np.arange(count + 1), -1)
    return 1 + lifter / 2 * np.sin(np.pi * orders / lifter) if lifter else np.ones(count + 1)


def cosine_transform(filters: int, count: int) -> np.ndarray:
    """The (count + 1, filters) matrix that takes log filter outputs to c1 .. c_count and, last, C0."""
    orders = np.roll(np.arange(count + 1), -1)[:, None]
    return np.sqrt(2 / filters) * np.cos(np.pi * orders * (np.arange(filters) + 0.5) / filters)


def plp_cepstra(
    outputs: np.ndarray, centres: np.ndarray, compression: float, order: int, count: int
) -> np.ndarray:
    """(count + 1, T) cepstra, C0 last, from the (filters, T) outputs of filters at `centres` Hz.

    The outputs are weighted for equal loudness and compressed; an all-pole model of that spectrum
    gives the cepstra, and its log gain is C0 (Hermansky, 1990).
    """
    squares = centres[:, None] ** 2
    loudness = (squares / (squares + 1.6e5)) ** 2 * (squares + 1.44e6) / (squares + 9.61e6)
    spectrum = (outputs * loudness) ** compression
    spectrum = np.concatenate([spectrum[:1], spectrum, spectrum[-1:]])
    last = len(spectrum) - 1
    inverse_dft = np.cos(np.pi * np.outer(np.arange(order + 1), np.arange(last + 1)) / last) / last
    inverse_dft[:, [0, last]] /= 2
    predictor, gain = _levinson(inverse_dft @ spectrum, max(order, count))
    cepstra = np.empty((count + 1, outputs.shape[1]))
    for n in range(1, count + 1):
        earlier = (np.arange(1, n) / n) @ (cepstra[: n - 1] * predictor[: n - 1][::-1])
        cepstra[n - 1] = predictor[n - 1] + earlier
    cepstra[count] = np.log(gain)
    return cepstra


def _levinson(correlation: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, T) weights that predict a sample from those before it, and the (T,) squared error."""
    predictor = np.zeros((rows, correlation.shape[1]))
    error = correlation[0].copy()
    for n in range(len(correlation) - 1):
        reflection = (correlation[n + 1] - (predictor[:n] * correlation[n:0:-1]).sum(axis=0)) / error
        reflection = reflection.clip(-1 + 1e-9, 1 - 1e-9)
        predictor[:n] -= reflection * predictor[:n][::-1]
        predictor[n] = reflection
        error *= 1 - reflection**2
    return predictor, error
