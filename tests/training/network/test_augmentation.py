"""Augmentation works on spectra, so each kind is compared with the same change made to the samples."""

from dataclasses import fields

import numpy as np
import pytest
import soxr

from tests.experiment.small import DEMO
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.features.audio import read_audio
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.training.network.augmentation import Augmenter, network_front_end, spectrum_front_end
from wfst_asr.training.network.options import Augmentation

RATE = 16000
FRONT_END = network_front_end(FrontEnd(), 40)
NONE = {each.name: 0.0 for each in fields(Augmentation)}


@pytest.fixture(scope="module")
def samples():
    utterance = read_corpus(DEMO / "dev")[0]
    speech, rate = read_audio(utterance.path, utterance.start, utterance.end)
    speech = np.pad(soxr.resample(speech, rate, RATE), (0, RATE // 2))
    return speech + np.random.default_rng(0).normal(0, 3e-4, len(speech)).astype(np.float32)


def versions(samples, count, **amounts):
    """Augmented features less their own mean, and the frames that they were made of."""
    spectra = spectrum_front_end(FRONT_END).statics(samples, RATE)
    augmenter, random = Augmenter(FRONT_END, Augmentation(**NONE | amounts)), np.random.default_rng(0)
    for _ in range(count):
        rows = augmenter.retimed(len(spectra), random)
        features = augmenter.features(spectra, rows, spectra.mean(axis=0), spectra, random)
        assert features.dtype == np.float32
        yield features - features.mean(axis=0), rows


def analysed(samples, rate=RATE):
    return FRONT_END.finish(FRONT_END.statics(samples.astype(np.float32), rate))


def distance(a, b):
    length = min(len(a), len(b))
    return np.sqrt(np.mean((a[:length] - b[:length]) ** 2))


def test_without_augmentation_the_features_are_those_of_recognition(samples):
    ((features, rows),) = versions(samples, 1)
    assert rows.tolist() == list(range(len(features)))
    np.testing.assert_allclose(features, analysed(samples), atol=0.15)  # Each filter bank has its floor.


def test_speed_changes_the_tempo_as_a_whole_and_in_parts_and_keeps_the_order(samples):
    plain, made = analysed(samples), list(versions(samples, 20, speed=0.2))
    for features, rows in made:
        assert set(np.diff(rows)) <= {0, 1, 2, 3} and rows[0] <= 1 and rows[-1] >= len(plain) - 3
        assert distance(features, plain[rows] - plain[rows].mean(axis=0)) < 0.1
    speeds = [len(plain) / len(rows) for _, rows in made]
    assert min(speeds) < 0.9 < 1.1 < max(speeds)
    assert any({0, 2} <= set(np.diff(rows)) for _, rows in made)


def test_timbre_changes_the_contrast_but_not_which_frames_are_loud(samples):
    plain, made = analysed(samples), [features for features, _ in versions(samples, 20, timbre=0.2)]
    contrasts = [features.std(axis=1).mean() / plain.std(axis=1).mean() for features in made]
    assert min(contrasts) < 0.9 < 1.1 < max(contrasts)
    assert all(np.corrcoef(features.mean(axis=1), plain.mean(axis=1))[0, 1] > 0.999 for features in made)


def test_a_warp_moves_a_tone():
    tone = np.sin(2 * np.pi * 2000 * np.arange(RATE) / RATE) * (np.arange(RATE) > RATE / 2) * 0.1
    noisy = (tone + np.random.default_rng(0).normal(0, 0.01, RATE)).astype(np.float32)
    peak = analysed(noisy)[-20:].mean(axis=0).argmax()
    peaks = {features[-20:].mean(axis=0).argmax() - peak for features, _ in versions(noisy, 30, warp=0.12)}
    assert {-1, 0, 1} <= peaks <= set(range(-3, 4))


def with_white_noise(samples):
    return analysed(samples + np.random.default_rng(1).normal(0, samples.std() / 10**0.5, len(samples)))


def in_a_room(samples):
    tail = np.random.default_rng(1).normal(size=RATE // 2) * 10 ** (-3 * np.arange(RATE // 2) / (RATE / 2))
    response = np.append(1, 0.6 * tail / np.linalg.norm(tail))
    return analysed(np.convolve(samples, response)[: len(samples)])


def at_8_khz(samples):
    return analysed(soxr.resample(samples, RATE, 8000), 8000)


@pytest.mark.parametrize(
    ("kind", "real"), [("noise", with_white_noise), ("reverberation", in_a_room), ("telephone", at_8_khz)]
)
def test_some_version_is_much_like_the_real_thing(samples, kind, real):
    wanted = real(samples)
    nearest = min(distance(features, wanted) for features, _ in versions(samples, 100, **{kind: 1.0}))
    assert nearest < 0.8 * distance(analysed(samples), wanted)


def test_masks_cover_the_share_that_is_asked_for():
    augmenter, random = Augmenter(FRONT_END, Augmentation(masking=0.1)), np.random.default_rng(0)
    segments = np.ones((300, 400, 40), np.float32)
    for segment in segments:
        augmenter.mask(segment, random)
    assert (~segments.any(axis=2)).mean() == pytest.approx(0.1, abs=0.015)
    assert (~segments.any(axis=1)).mean() == pytest.approx(0.2, abs=0.03)
