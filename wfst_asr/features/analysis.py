"""From samples to static features, piece by piece."""

import logging
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.features import cepstra, filterbank
from wfst_asr.features.audio.samples import FULL_SCALE
from wfst_asr.features.settings import FrontEndSettings
from wfst_asr.features.spectrum import FilterBank, Framing

log = logging.getLogger(__name__)

MAX_WINDOW = 1 << 14
"""The most samples in a frame."""

_BLOCK = 1 << 19
_FLOOR = 1.0  # Filter outputs are floored as in HTK, well below the rounding noise of 16-bit audio.


class _Plan(NamedTuple):
    framing: Framing
    centres: np.ndarray
    lifter: np.ndarray
    cosines: np.ndarray


class Analyser:
    """Turns one recording, fed in pieces of any size, into (T, d) static features.

    `speed` plays the audio that much faster. Frames of digital silence, and those that overlap them,
    come out as rows of zeros; a frame therefore waits for the frames that overlap it.
    Log energy is not normalised here, since that takes the whole recording: see `normalise_energy`.
    """

    def __init__(
        self, front_end: FrontEndSettings, rate: float, *, warp: float = 1.0, speed: float = 1.0
    ) -> None:
        front_end.require_audio()
        if not (0.5 <= warp <= 2 and 0.5 <= speed <= 2 and rate > 0):
            raise WfstAsrError("warp and speed factors must be from 0.5 to 2, and the rate above 0")
        own_rate = front_end.sample_rate or min(rate, front_end.highest_rate or rate)
        if own_rate % 1 and abs(rate - own_rate) < 0.005 * rate:
            rate = own_rate  # A config's SOURCERATE of 227 means 44.1 kHz, and HTK doesn't resample.
        self._front_end = front_end
        self._plan = _plan(front_end, own_rate, warp * front_end.warp)
        self._pending = np.empty(0, np.float32)
        self._overlap = (self._plan.framing.bank.length - 1) // self._plan.framing.shift
        self._waiting = np.empty((0, front_end.static_dimension), np.float32)
        self._silent = np.zeros(self._overlap, bool)  # Of the frames just given out, then the waiting ones.
        self._resampler = None
        if rate * speed != own_rate:
            import soxr

            self._resampler = soxr.ResampleStream(rate * speed, own_rate, 1)

    def feed(self, samples: np.ndarray, *, last: bool = False) -> np.ndarray:
        """The frames that these (N,) samples, from -1 to 1, complete. The `last` piece may be empty."""
        starts = range(0, max(len(samples), 1), _BLOCK)
        parts = [self._block(samples[at : at + _BLOCK], last and at == starts[-1]) for at in starts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _block(self, samples: np.ndarray, last: bool) -> np.ndarray:
        samples = np.multiply(samples, FULL_SCALE, dtype=np.float32)  # HTK's features assume this scale.
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        if len(self._pending):
            samples = np.concatenate([self._pending, samples])
        framing = self._plan.framing
        count = framing.frame_count(len(samples))
        self._pending = samples[count * framing.shift :].copy()
        if count:
            with np.errstate(all="ignore"):
                outputs, energy, silent = framing.analyse(samples)
                statics = self._statics(outputs, energy)
            if not np.isfinite(statics).all():
                raise WfstAsrError("the audio holds samples that are not numbers, or far too large")
            self._waiting = np.concatenate([self._waiting, statics])
            self._silent = np.concatenate([self._silent, silent])
        return self._release(len(self._waiting) if last else max(len(self._waiting) - self._overlap, 0))

    def _release(self, count: int) -> np.ndarray:
        statics, self._waiting = self._waiting[:count], self._waiting[count:].copy()
        if self._silent.any():
            nearby = np.convolve(self._silent, np.ones(2 * self._overlap + 1))[2 * self._overlap :]
            statics[nearby[:count] > 0] = 0
        self._silent = self._silent[count:]
        return statics

    def _statics(self, outputs: np.ndarray, energy: np.ndarray) -> np.ndarray:
        front_end, plan = self._front_end, self._plan
        if front_end.kind != "melspec":
            outputs = np.maximum(outputs, _FLOOR)
        if front_end.kind == "fbank":
            outputs = np.log(outputs)
        elif front_end.kind == "mfcc":
            outputs = plan.cosines @ np.log(outputs)
        elif front_end.kind == "plp":
            settings = front_end.compression, front_end.lpc_order, front_end.coefficients
            outputs = plan.lifter * cepstra.plp_cepstra(outputs, plan.centres, *settings)
        statics = np.empty((len(energy), front_end.static_dimension), np.float32)
        spectral = front_end.static_dimension - front_end.energy
        statics[:, :spectral] = outputs[:spectral].T
        if front_end.energy:
            statics[:, -1] = np.log(np.maximum(energy, 1e-10))
        return statics


def normalise_energy(statics: np.ndarray, front_end: FrontEndSettings) -> np.ndarray:
    """If the front end says so, floor a whole recording's log energy and scale it to peak at 1, in place."""
    if front_end.energy and front_end.normalise_energy and (live := statics.any(axis=1)).any():
        below_peak = statics[live, -1].max() - statics[live, -1]
        floor = front_end.energy_floor_db * np.log(10) / 10
        statics[live, -1] = 1 - front_end.energy_scale * np.minimum(below_peak, floor)
    return statics


@lru_cache(maxsize=64)
def _plan(front_end: FrontEndSettings, rate: float, warp: float) -> _Plan:
    length, shift = (int(ms * rate / 1000 + 1e-6) for ms in (front_end.window_ms, front_end.shift_ms))
    fft_size = (2 if front_end.double_fft else 1) << (length - 1).bit_length()
    # HTK places its filters with the sample period cut to whole ticks, and its models expect that.
    filter_rate = TICKS_PER_SECOND / int(TICKS_PER_SECOND / rate + 1e-6)
    low, high = front_end.low_hz, front_end.high_hz or filter_rate / 2
    if not 8 <= length <= MAX_WINDOW or shift < 1:
        raise WfstAsrError(f"at {rate:g} Hz a frame has {length} samples; it must have 8 to {MAX_WINDOW}")
    if not low < high <= filter_rate / 2:
        raise WfstAsrError(f"audio at {rate:g} Hz lacks the band of {low:g} to {high:g} Hz; set SOURCERATE")
    if front_end.sample_rate is None and rate > 16000:
        log.warning(
            "note: the config has no SOURCERATE, so audio is analysed at its own %g Hz; for a model "
            "trained at 16 kHz, add SOURCERATE = 625",
            rate,
        )
    edges = filterbank.filter_edges(front_end.filters, low, high)
    if warp != 1:
        cut_offs = front_end.warp_low_hz or low + 80, front_end.warp_high_hz or 0.85 * high
        edges = filterbank.warp_edges(edges, warp, *cut_offs)
    window = np.hamming(length) if front_end.hamming else np.ones(length)
    bank = FilterBank(
        window, filterbank.filter_weights(edges, low, high, filter_rate, fft_size), power=front_end.power
    )
    energy_window = None if front_end.raw_energy else window
    framing = Framing(bank, shift, front_end.preemphasis, front_end.remove_dc, energy_window)
    lifter = (
        front_end.cepstral_scale * cepstra.lifter_weights(front_end.coefficients, front_end.lifter)[:, None]
    )
    cosines = lifter * cepstra.cosine_transform(front_end.filters, front_end.coefficients)
    return _Plan(framing, edges[1:-1], lifter, cosines)
