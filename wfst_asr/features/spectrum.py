"""The costly part of the front end: windowing, the FFT and the filter bank."""

from typing import NamedTuple

import numpy as np


class Framing(NamedTuple):
    window: np.ndarray
    weights: np.ndarray
    shift: int
    preemphasis: float
    remove_dc: bool
    power: bool
    raw_energy: bool

    @classmethod
    def of(cls, window, weights, **options):
        return cls(window.astype(np.float32), weights, **options)


def filter_outputs(samples, count, framing):
    frames = np.lib.stride_tricks.sliding_window_view(samples, len(framing.window))[:: framing.shift][:count]
    silent = np.ptp(frames, axis=1) < 0.1
    if framing.remove_dc:
        frames = frames - frames.mean(axis=1, keepdims=True)
    shaped = np.empty(frames.shape, np.float32)
    shaped[:, 1:] = frames[:, 1:] - framing.preemphasis * frames[:, :-1]
    shaped[:, 0] = frames[:, 0] * (1 - framing.preemphasis)
    shaped *= framing.window
    source = frames if framing.raw_energy else shaped
    spectrum = np.abs(np.fft.rfft(shaped, 2 * framing.weights.shape[1])[:, :-1])
    spectrum = spectrum**2 if framing.power else spectrum
    return framing.weights @ spectrum.T, np.einsum("tn,tn->t", source, source), silent
