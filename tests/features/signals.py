"""Sounds for the front end's tests."""

import numpy as np


def babble(seconds=1.0, rate=16000, seed=0):
    """Gliding tones of changing loudness over noise, as whole numbers on the 16-bit scale."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    tones = sum(
        np.sin(2 * np.pi * hz * (time + 0.01 * np.sin(9 * time))) for hz in random.uniform(200, 3000, 5)
    )
    return np.rint(1500 * tones * np.sin(5 * time) ** 4 + 40 * random.standard_normal(len(time)) + 25)


def write_wav(path, samples, rate=16000, **options):
    import soundfile

    soundfile.write(path, samples.astype(np.int16), rate, **options)
    return path


def tune(seconds, seed=0):
    """Plucked notes at 16 kHz, from -1 to 1."""
    time = np.arange(8000) / 16000
    pitches = 220 * 2 ** (np.random.default_rng(seed).integers(0, 12, round(2 * seconds)) / 12)
    notes = [sum(np.sin(2 * np.pi * pitch * k * time) / k for k in range(1, 8)) for pitch in pitches]
    return 0.15 * np.concatenate(notes * np.exp(-4 * time))


def hiss(seconds, level=0.01):
    return np.random.default_rng(0).normal(0, level, round(16000 * seconds))


def hum(seconds):
    time = np.arange(round(16000 * seconds)) / 16000
    return 0.05 * sum(np.sin(2 * np.pi * 60 * k * time) / k for k in range(1, 15))
