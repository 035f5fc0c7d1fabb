import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.linalg import solve_toeplitz

from tests.features.signals import babble
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features import FrontEnd, Moments, front_end_from_config, read_audio, read_config, read_htk
from wfst_asr.features.cepstra import plp_cepstra


def by_the_formulas(front_end, statics):
    """Each step with numpy's padding."""
    blocks = [(statics - statics.mean(axis=0)) / statics.std(axis=0)]
    for window in front_end.windows:
        padded = np.pad(blocks[-1], ((window, window), (0, 0)), "edge")
        lags = [window] if front_end.simple_differences else range(1, window + 1)
        slopes = sum(w * (np.roll(padded, -w, 0) - np.roll(padded, w, 0)) for w in lags)
        blocks.append(slopes[window:-window] / (2 * sum(w * w for w in lags)))
    reach = front_end.splice
    padded = np.pad(np.hstack(blocks), ((reach, reach), (0, 0)), "edge")
    return np.hstack([padded[lag : lag + len(statics)] for lag in range(2 * reach + 1)])


@given(
    st.lists(st.integers(3, 14), min_size=1, max_size=4),
    st.integers(0, 3),
    st.integers(1, 5),
    st.booleans(),
    st.integers(0, 4),
)
@settings(deadline=None, derandomize=True)
def test_utterances_finished_together_follow_the_formulas(lengths, deltas, window, simple, splice):
    front_end = FrontEnd(deltas=deltas, delta_window=window, simple_differences=simple, splice=splice)
    front_end = front_end.replace(mean_norm="utterance", variance_norm="utterance")
    rng = np.random.default_rng(lengths)
    parts = [rng.normal(3, 2, (length, front_end.static_dimension)) for length in lengths]
    shapes, moments = np.array([part.shape for part in parts]), [Moments.of(part) for part in parts]
    expected = np.concatenate([by_the_formulas(front_end, part) for part in parts])
    found = front_end.finish_all(np.concatenate(parts).ravel(), shapes, moments)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["mfcc_0_d_a_z", "mfcc_0_d_a_z_c_k", "mfcc_e_d_a", "plp_0_d_a_z", "fbank"])
def test_audio_gives_the_features_that_hcopy_wrote(shared, name):
    front_end = front_end_from_config(read_config(shared / f"htk/config/hcopy.{name}.cfg"))
    paths = sorted((shared / "htk/features" / name).iterdir())
    assert len(paths) == 5
    for path in paths:
        audio = next(shared.glob(f"corpora/an4/wav/*/*/{path.stem}.*"))
        expected = read_htk(path)
        assert front_end.parameter_kind == expected.kind
        ours = front_end.finish(front_end.statics(*read_audio(audio)))
        np.testing.assert_allclose(ours, expected.frames, atol=1e-3, rtol=0)


def slow_frame(frame, front_end, rate):
    """Log filter outputs and log energy, by a plain FFT and a loop over its bins."""
    frame = frame - frame.mean() * front_end.remove_dc
    shaped = frame - front_end.preemphasis * np.r_[frame[0], frame[:-1]]
    shaped *= np.hamming(len(frame)) if front_end.hamming else 1
    size = 2 ** int(np.ceil(np.log2(len(frame))) + front_end.double_fft)
    spectrum = np.abs(np.fft.fft(shaped, size)) ** (1 + front_end.power)
    low, high = front_end.low_hz, front_end.high_hz or rate / 2
    peaks = np.linspace(np.log1p(low / 700), np.log1p(high / 700), front_end.filters + 2)
    sums = np.zeros(len(peaks))
    for index in range(size // 2):
        hz = index * rate / size
        if low + rate / size / 2 < hz <= high - rate / size / 2:
            above = np.searchsorted(peaks, np.log1p(hz / 700))
            share = (peaks[above] - np.log1p(hz / 700)) / (peaks[1] - peaks[0])
            sums[above - 1] += share * spectrum[index]
            sums[above] += (1 - share) * spectrum[index]
    energy = np.sum((frame if front_end.raw_energy else shaped) ** 2)
    return np.log(np.r_[np.maximum(sums[1:-1], 1), energy])


@settings(max_examples=40)
@given(
    rate=st.sampled_from([8000, 16000, 20000]),
    options=st.fixed_dictionaries(
        {
            **dict.fromkeys(["remove_dc", "hamming", "double_fft", "power", "raw_energy"], st.booleans()),
            "window_ms": st.sampled_from([10, 16, 20, 25.6, 32, 70]),
            "shift_ms": st.sampled_from([5, 8, 10]),
            "preemphasis": st.sampled_from([0, 0.97]),
            "filters": st.integers(4, 30),
            "low_hz": st.sampled_from([0, 64, 301]),
            "high_hz": st.sampled_from([None, 3403]),
        }
    ),
)
def test_filter_bank_matches_a_plain_fft(rate, options):
    front_end = FrontEnd(kind="fbank", sample_rate=rate, energy=True, normalise_energy=False, **options)
    samples = babble(0.3, rate)
    length, shift = (int(ms * rate / 1000 + 1e-6) for ms in (front_end.window_ms, front_end.shift_ms))
    statics = front_end.statics(samples, rate)
    assert len(statics) == (len(samples) - length) // shift + 1
    for frame in (0, 7, len(statics) - 1):
        expected = slow_frame(samples[frame * shift :][:length], front_end, rate)
        np.testing.assert_allclose(statics[frame], expected, atol=2e-3)


@pytest.mark.parametrize(("order", "count"), [(12, 12), (5, 12), (14, 8)])
def test_plp_is_the_cepstrum_of_the_all_pole_spectrum(order, count):
    outputs, hz = np.random.default_rng(0).uniform(1e3, 1e6, 20), np.linspace(100, 7000, 20)
    loudness = (hz**2 / (hz**2 + 1.6e5)) ** 2 * (hz**2 + 1.44e6) / (hz**2 + 9.61e6)
    correlation = np.fft.irfft(np.pad((outputs * loudness) ** 0.33, 1, "edge"))[: order + 1]
    predictor = solve_toeplitz(correlation[:-1], correlation[1:])
    spectrum = (correlation[0] - predictor @ correlation[1:]) / abs(np.fft.rfft([1, *-predictor], 4096)) ** 2
    expected = np.roll(np.fft.irfft(np.log(spectrum))[: count + 1], -1)
    np.testing.assert_allclose(
        plp_cepstra(outputs[:, None], hz, 0.33, order, count)[:, 0], expected, atol=1e-8
    )


@given(st.integers(1, 12), st.integers(0, 3), st.integers(1, 4), st.integers(0, 3), st.booleans())
def test_differentials_and_splicing_match_their_formulas(count, deltas, window, splice, simple):
    options = {"acceleration_window": window, "simple_differences": simple, "variance_norm": "utterance"}
    front_end = FrontEnd(kind="user", coefficients=2, deltas=deltas, splice=splice, **options)
    statics = np.random.default_rng(count).normal(3, 2, (count, 2)).astype(np.float32)

    def at(frames, lag):
        return frames[np.clip(np.arange(count) + lag, 0, count - 1)]

    blocks = [(statics - statics.mean(axis=0)) / np.maximum(statics.std(axis=0), 1e-3)]
    for width in (2, window, 2)[:deltas]:
        lags, last = range(-width, width + 1), blocks[-1]
        slope = sum(lag * at(last, lag) for lag in lags) / sum(lag**2 for lag in lags)
        blocks.append((at(last, width) - at(last, -width)) / (2 * width) if simple else slope)
    finished = front_end.finish(statics)
    assert finished.shape == (count, front_end.dimension) and finished.dtype == np.float32
    assert finished.flags.c_contiguous and finished.flags.writeable
    expected = np.hstack([at(np.hstack(blocks), lag) for lag in range(-splice, splice + 1)])
    np.testing.assert_allclose(finished, expected, atol=1e-4)


def test_energy_keeps_its_mean_and_can_be_dropped():
    front_end = FrontEnd(c0=False, energy=True)
    statics = front_end.statics(babble(), 16000)
    finished = front_end.finish(statics)
    assert finished[:, 12].max() == 1
    np.testing.assert_array_equal(
        front_end.replace(drop_energy=True).finish(statics), np.delete(finished, 12, 1)
    )


@pytest.mark.parametrize("options", [{}, {"kind": "plp"}, {"kind": "fbank"}, {"energy": True, "c0": False}])
@pytest.mark.parametrize("level", [0, -3])
def test_the_length_of_digital_silence_does_not_matter(options, level):
    front_end = FrontEnd(variance_norm="utterance", **options)
    plain, short, long = (
        front_end.finish(front_end.statics(np.pad(babble(3), 160 * frames, constant_values=level), 16000))
        for frames in (0, 20, 500)
    )
    np.testing.assert_allclose(long[480:-480], short, atol=1e-3)
    np.testing.assert_allclose(short[24:-24], plain[4:-4], atol=1e-3)
    assert np.abs(long[:400]).max() < np.abs(plain).max()


@pytest.mark.parametrize("samples", [0, 399, 400, 16000])
def test_nothing_but_silence_is_finite(samples):
    front_end = FrontEnd(variance_norm="speaker", energy=True, splice=2)
    finished = front_end.finish(front_end.statics(np.zeros(samples), 16000))
    assert finished.shape == (max(0, (samples - 240) // 160), front_end.dimension)
    assert np.isfinite(finished).all()


@pytest.mark.parametrize("warp", [0.8, 0.9, 1.1, 1.2])
def test_a_warp_undoes_a_scaling_of_frequency(warp):
    front_end = FrontEnd(kind="fbank", filters=40)

    def loudest(hz, factor):
        tone = 0.03 * np.sin(2 * np.pi * hz * np.arange(2000) / 16000)
        return front_end.statics(tone, 16000, factor).mean(axis=0).argmax()

    assert loudest(2000 / warp, warp) == loudest(2000, 1) != loudest(2000 / warp, 1)


def test_other_rates_are_resampled():
    front_end, time = FrontEnd(kind="melspec", filters=8), np.arange(48000) / 48000
    samples = sum(0.03 * np.sin(2 * np.pi * hz * time) for hz in range(200, 7000, 310))
    np.testing.assert_allclose(
        front_end.statics(samples, 48000)[2:-2], front_end.statics(samples[::3], 16000)[2:-2], rtol=1e-2
    )


def test_pooled_moments_are_those_of_all_frames():
    frames = np.random.default_rng(0).normal(5, 3, (50, 4))
    pooled = Moments.pool([Moments.of(part) for part in np.split(frames, [0, 1, 20])])
    np.testing.assert_allclose([pooled.mean, pooled.variance], [frames.mean(axis=0), frames.var(axis=0)])


def test_settings_survive_json():
    front_end = FrontEnd(kind="PLP", sample_rate=None, shift_ms=8, splice=3)
    assert FrontEnd.from_tree(json.loads(json.dumps(front_end.to_tree()))) == front_end
    assert front_end.frame_ticks == 80000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            ("kind", "mfc"),
            ("deltas", 4),
            ("deltas", 1.5),
            ("deltas", True),
            ("c0", "yes"),
            ("filters", None),
        ],
        *[
            ("shift_ms", float("nan")),
            ("high_hz", 9000),
            ("coefficients", 40),
            ("filtres", 2),
            ("splice", 10**30),
        ],
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(WfstAsrError, match=name):
        FrontEnd.from_tree({name: value})


@pytest.mark.parametrize("mean", [0.0, np.zeros(12), np.zeros((13, 2))])
def test_moments_of_another_shape_are_refused(mean):
    statics = np.ones((5, 13))
    with pytest.raises(WfstAsrError, match="moments of 13 values"):
        FrontEnd().finish(statics, Moments.of(statics)._replace(mean=mean))
