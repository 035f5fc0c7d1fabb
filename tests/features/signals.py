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
