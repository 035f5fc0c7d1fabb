"""A new version of an utterance for every pass: other speed, voice, room, noise, bandwidth and volume.

All of it is done to stored power spectra, not to samples, which makes it cost a few percent of a pass. The
spectra are the outputs of a filter bank twice as fine as the network's. Each of the network's triangular
filters is exactly a weighted sum of three of those, and a warped filter is nearly one.
"""

import numpy as np
from scipy.signal import lfilter

from wfst_asr.features.filterbank import filter_edges, mel, warp_edges
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.training.network.options import Augmentation

_NOISE_SECONDS = 20
_TEMPO_SECONDS = 0.3
"""The tempo takes a new turn so often."""
_NATS_PER_DECIBEL = 0.2303
_TELEPHONE_BANDS = ((0.0, 3800.0), (0.0, 3800.0), (300.0, 3400.0))
"""Audio sampled at 8 kHz is twice as common as audio that has really been down a line."""


def network_front_end(aligning: FrontEnd, filters: int) -> FrontEnd:
    """Log filter outputs less their mean, of the same audio and at the same frame rate as `aligning`."""
    aligning.require_audio()
    return FrontEnd(
        kind="fbank",
        filters=filters,
        deltas=0,
        sample_rate=aligning.sample_rate or FrontEnd.sample_rate,
        channel=aligning.channel,
        raw_byte_order=aligning.raw_byte_order,
        shift_ms=aligning.shift_ms,
        window_ms=aligning.window_ms,
    )


def spectrum_front_end(front_end: FrontEnd) -> FrontEnd:
    """The front end of the stored spectra, for a network that reads the log filter outputs of `front_end`."""
    return front_end.replace(filters=2 * front_end.filters + 1, mean_norm="none")


class Augmenter:
    """Makes the network's features from the spectra. Threads can share one."""

    def __init__(self, front_end: FrontEnd, amounts: Augmentation) -> None:
        self._amounts, self._seconds = amounts, front_end.shift_ms / 1000
        fine, rate = spectrum_front_end(front_end), front_end.sample_rate or 0.0
        band = front_end.low_hz, front_end.high_hz or rate / 2
        self._edges = filter_edges(front_end.filters, *band)
        self._hertz = filter_edges(fine.filters, *band)[1:-1]
        # Real white noise, analysed as speech is, shows how noise flickers from frame to frame.
        samples = np.random.default_rng(0).normal(0, 3000, round(_NOISE_SECONDS * rate)).astype(np.int16)
        white = np.exp(fine.statics(samples, rate))
        self._white = white.mean(axis=0)
        self._flicker = white / self._white
        angle, factor = 2 * np.pi * self._hertz / rate, front_end.preemphasis
        self._deemphasis = (1 / (1 + factor**2 - 2 * factor * np.cos(angle))).astype(np.float32)

    def retimed(self, frames: int, random: np.random.Generator) -> np.ndarray:
        """Which of an utterance's frames to hear, in order. Its tempo changes, and varies along it."""
        speed, knots = self._amounts.speed, 2 + int(frames * self._seconds / _TEMPO_SECONDS)
        ends = np.cumsum(_wandering(frames, knots, speed, random) / (1 + random.uniform(-1, 1) * speed))
        return np.searchsorted(ends, np.arange(0.5, ends[-1]))

    def features(
        self,
        spectra: np.ndarray,
        rows: np.ndarray,
        speaker_mean: np.ndarray,
        other: np.ndarray,
        random: np.random.Generator,
    ) -> np.ndarray:
        """Normalised features of the `rows` of (frames, fine filters) log spectra.

        `other` is the log spectra of another utterance, to make babble from.
        """
        amounts, power = self._amounts, np.exp(spectra[rows])
        if random.random() < amounts.reverberation:
            power += self._reverberation(power, random)
        if random.random() < amounts.noise:
            power += self._noise(power, other, random)
        if random.random() < amounts.telephone:
            power = self._telephone(power, random)
        filters = self._filters(random)
        features = np.log(np.maximum(power @ filters, 1))
        to_speaker = (speaker_mean - spectra.mean(axis=0)) @ (filters / filters.sum(axis=0))
        features -= self._mean(features, to_speaker, random)
        return self._timbre(features, random) + random.normal(0, amounts.volume * _NATS_PER_DECIBEL)

    def mask(self, features: np.ndarray, random: np.random.Generator) -> None:
        """SpecAugment, in place: two bands of filters, and a run of frames a second, become the mean."""
        frames, filters = features.shape
        runs = max(round(frames * self._seconds), 1)
        for axis, size, count, share in (1, filters, 2, 2), (0, frames, runs, 2 / runs):
            for width in (random.uniform(0, share * self._amounts.masking, count) * size).round().astype(int):
                first = random.integers(size - width + 1)
                features.swapaxes(0, axis)[first : first + width] = 0

    def _filters(self, random: np.random.Generator) -> np.ndarray:
        """(fine filters, filters) the weights of the network's filters, with frequencies warped.

        One factor stands for the length of the vocal tract, and a bend moves each formant a little more.
        """
        warp, last = self._amounts.warp, len(self._edges) - 1
        factor, bends = 1 + random.uniform(-1, 1) * warp, np.pad(random.normal(0, warp / 10 * last, 5), 1)
        edges = warp_edges(self._edges, factor, self._edges[0] + 80, 0.8 * self._edges[-1])
        place = np.interp(mel(self._hertz), mel(edges), np.arange(len(edges)))
        place += np.interp(place, np.linspace(0, last, len(bends)), bends)
        return np.maximum(1 - np.abs(place[:, None] - np.arange(1, len(edges) - 1)), 0).astype(np.float32)

    def _mean(self, features: np.ndarray, to_speaker: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A mean as recognition may have it: the speaker's, the utterance's, or that of a stream's start."""
        kind = random.random()
        if kind < 0.2:
            length = min(round(random.uniform(1, 4) / self._seconds), len(features))
            first = random.integers(len(features) - length + 1)
            return features[first : first + length].mean(axis=0)
        return features.mean(axis=0) + to_speaker * (kind < 0.7)

    def _timbre(self, features: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Stretch the range within each frame and that of the frames' levels, and add a smooth colouring."""
        timbre, level = self._amounts.timbre, features.mean(axis=1, keepdims=True)
        within, between = np.exp(random.normal(0, timbre, 2)).tolist()
        colour = _wandering(features.shape[1], int(random.integers(3, 10)), 3.3 * timbre, random)
        return (features - level) * within + level * between + np.log(colour)

    def _flickering(self, frames: int, random: np.random.Generator) -> np.ndarray:
        return self._flicker.take(
            random.integers(len(self._flicker)) + np.arange(frames), axis=0, mode="wrap"
        )

    def _reverberation(self, power: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The power of a tail that decays exponentially, at 0 to 15 dB below the direct sound."""
        decay = 10 ** (-6 * self._seconds / random.uniform(0.2, 0.8))
        gain = 10 ** (-random.uniform(0, 1.5)) * (1 - decay)
        tail = lfilter(np.array([0, gain], np.float32), np.array([1, -decay], np.float32), power, axis=0)
        return tail * self._flickering(len(power), random)

    def _noise(self, power: np.ndarray, other: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Babble, or noise of any colour from white to brown, which may have peaks and may swell and fade."""
        frames, size = power.shape
        if random.random() < 0.2:
            voices = random.integers(len(other), size=(random.integers(3, 7), 1))
            noise = np.exp(other).take(voices - np.arange(frames), axis=0, mode="wrap").sum(axis=0)
        else:
            colour = np.maximum(self._hertz, 100) ** -np.clip(random.uniform(-0.5, 2), 0, None)
            colour *= _wandering(size, int(random.integers(3, size)), random.uniform(0, 1.2), random)
            noise = self._flickering(frames, random) * (self._white * colour).astype(np.float32)
            if random.random() < 0.4:
                changes = 2 + round(frames * self._seconds * random.uniform(0.3, 4))
                noise *= _wandering(frames, changes, 1.0, random)[:, None]
        ratio = (power.mean(axis=0) @ self._deemphasis) / (noise.mean(axis=0) @ self._deemphasis)
        return noise * np.float32(ratio * 10 ** (-random.uniform(0.5, 3)))

    def _telephone(self, power: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Outside the band, all that is left is what the analysis window leaks from within it."""
        low, high = _TELEPHONE_BANDS[random.integers(len(_TELEPHONE_BANDS))]
        high *= random.uniform(0.97, 1.03)
        passed = np.clip((high - self._hertz) / 200 + 0.5, 0, 1) / (1 + (low / self._hertz) ** 8)
        power = power * passed.astype(np.float32)
        leaked = power.sum(axis=1) * random.exponential(10 ** random.uniform(-6.6, -5.5), len(power))
        rounding = self._flickering(len(power), random) * self._white * np.float32(random.integers(2) * 1e-8)
        return power + leaked[:, None].astype(np.float32) + rounding


def _wandering(length: int, knots: int, deviation: float, random: np.random.Generator) -> np.ndarray:
    """(length,) positive factors, whose logs run straight from one random value to the next."""
    logs = np.interp(np.linspace(0, knots - 1, length), np.arange(knots), random.normal(0, deviation, knots))
    return np.exp(logs).astype(np.float32)
