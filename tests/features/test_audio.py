import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from tests.features.signals import babble, write_wav
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.corpus import read_inputs
from wfst_asr.features import (
    FeatureStream,
    FrontEnd,
    HtkFeatures,
    ParameterKind,
    duration,
    read_audio,
    write_htk,
)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        ("WAV", "PCM_16"),
        ("WAVEX", "PCM_24"),
        ("FLAC", "PCM_16"),
        ("NIST", "PCM_16"),
        ("AIFF", "PCM_32"),
        ("AU", "PCM_16"),
    ],
)
def test_formats_give_the_same_samples_whatever_the_name(tmp_path, container, subtype):
    path = write_wav(tmp_path / "a.sound", babble(), format=container, subtype=subtype)
    samples, rate = read_audio(path)
    np.testing.assert_array_equal(samples * 32768, babble())
    assert (rate, duration(path)) == (16000, 1)


@pytest.mark.parametrize("options", [{}, {"checksum": True}, {"little_endian": True}])
def test_htk_waveform(tmp_path, options):
    write_htk(tmp_path / "a", HtkFeatures(babble()[:, None], ParameterKind("WAVEFORM"), 625), **options)
    samples, rate = read_audio(tmp_path / "a", 0.25, 0.5)
    np.testing.assert_array_equal(samples * 32768, babble()[4000:8000])
    assert rate == 16000


def test_channels_and_segments(tmp_path):
    both = np.stack([babble(), babble(seed=1)], axis=1)
    path = write_wav(tmp_path / "a.wav", both)
    np.testing.assert_array_equal(read_audio(path)[0] * 32768, both.mean(axis=1))
    np.testing.assert_array_equal(read_audio(path, 0.5, 7, 1)[0] * 32768, both[8000:, 1])
    assert duration(path, 0.5, 7) == 0.5
    with pytest.raises(InputError, match="no channel 2"):
        read_audio(path, channel=2)
    with pytest.raises(InputError, match="starts at 3"):
        read_audio(path, 3)


@pytest.mark.parametrize("claim", [b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff"])
def test_a_header_written_to_a_pipe(tmp_path, claim):
    path = write_wav(tmp_path / "a.wav", babble())
    data = path.read_bytes()
    path.write_bytes(data[:4] + claim + data[8:40] + claim + data[44:])
    np.testing.assert_array_equal(read_audio(path)[0] * 32768, babble())


def test_samples_that_are_not_numbers(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(500, np.nan), 16000, "FLOAT")
    with pytest.raises(InputError, match="not numbers"):
        read_audio(tmp_path / "a.wav")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_need_not_be_utf8(tmp_path):
    path = write_wav(tmp_path / "a.wav", babble()).rename(tmp_path / "caf\udce9.wav")
    np.testing.assert_array_equal(read_audio(path)[0] * 32768, babble())


@pytest.mark.parametrize(("name", "length"), [("a.wav", slice(40, 44)), ("a.flac", slice(22, 26))])
def test_a_header_without_a_length(tmp_path, name, length):
    data = bytearray(write_wav(tmp_path / name, babble()).read_bytes())
    data[length] = bytes(4)
    (tmp_path / name).write_bytes(data)
    np.testing.assert_array_equal(read_audio(tmp_path / name)[0] * 32768, babble())


def test_timit(tmp_path):
    (tmp_path / "sa1.adc").write_bytes(
        struct.pack("<4hi", 6, 1, 1, 250, 16000) + babble().astype("<i2").tobytes()
    )
    samples, rate = read_audio(tmp_path / "sa1.adc", 0.5)
    np.testing.assert_array_equal(samples * 32768, babble()[8000:])
    assert rate == 16000


def encoded(path, *options, piped=False):
    """Three seconds of `babble`, as FFmpeg's command writes them."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg, to write the file")
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-f",
        "s16le",
        "-ar",
        "16000",
        "-i",
        "-",
        *options,
        "-" if piped else path,
    ]
    data = subprocess.run(
        command, input=babble(3).astype("<i2").tobytes(), capture_output=True, check=True
    ).stdout
    if piped:
        path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.m4a", ""),
        ("a.aac", ""),
        ("a.webm", ""),
        ("a.mp4", "-f mp4 -movflags frag_keyframe+empty_moov"),
        ("b.webm", "-f webm"),
        ("a.mp3", "-f mp3 -q:a 4"),
    ],
)
def test_what_phones_and_browsers_record(tmp_path, name, options):
    encoded(tmp_path / name, *options.split(), piped=bool(options))
    [utterance] = read_inputs([tmp_path])
    samples, rate = read_audio(utterance.path)
    assert duration(utterance.path) == len(samples) / rate == pytest.approx(3.05, abs=0.1)
    likeness = correlate(samples[:: round(rate / 16000)], babble(3)).max()
    assert likeness * 32768 / (babble(3) ** 2).sum() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg"])
def test_joined_files_are_read_to_the_end(tmp_path, name):
    parts = []
    for seconds in (2, 1):
        parts.append(write_wav(tmp_path / name, babble(seconds)).read_bytes())
    (tmp_path / name).write_bytes(b"".join(parts))
    assert duration(tmp_path / name) == pytest.approx(3.05, abs=0.1)


@pytest.mark.parametrize(("name", "subtype"), [("a.mp3", None), ("a.wav", "GSM610"), ("a.ogg", "VORBIS")])
def test_a_segment_has_the_samples_of_the_whole(tmp_path, name, subtype):
    path = write_wav(tmp_path / name, babble(10), subtype=subtype)
    whole = read_audio(path)[0]
    for start in (0.25, 5, 9.5, 9.875):
        part = whole[int(start * 16000) :][:1000]
        np.testing.assert_allclose(read_audio(path, start, start + 1 / 16)[0], part, atol=2e-5)


@pytest.mark.parametrize(
    "kind", ["wav", "aiff", "au", "nist", "w64", "rf64", "flac", "ogg", "mp3", "webm", "m4a"]
)
def test_a_file_that_was_cut_off_is_named(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    data = (encoded(path) if kind in ("webm", "m4a") else write_wav(path, babble(3))).read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(InputError, match=rf"a\.{kind}: .*cut off"):
        read_audio(path)
    if kind == "wav":
        np.testing.assert_array_equal(read_audio(path, 1, 2)[0] * 32768, babble(3)[16000:32000])


@pytest.mark.parametrize("segments", ["", "a a 0 1"])
def test_a_kaldi_folder_uses_channel_0(tmp_path, segments):
    write_wav(tmp_path / "a.wav", np.c_[babble(), babble(seed=1)])
    (tmp_path / "wav.scp").write_text("a a.wav")
    if segments:
        (tmp_path / "segments").write_text(segments)
    [each] = read_inputs([tmp_path])
    np.testing.assert_array_equal(read_audio(each.path, *each.times(), each.channel)[0] * 32768, babble())


def test_floats_and_16_bit_samples_give_the_same_features():
    front_end, whole = FrontEnd(), babble()
    expected = front_end.statics(whole.astype(np.int16), 16000)
    for samples in (whole / 32768, whole, (whole / 32768)[:, None], whole.astype(int).tolist()):
        np.testing.assert_array_equal(front_end.statics(samples, 16000), expected)


@pytest.mark.parametrize(
    "samples",
    [babble() + 0.5, babble().astype(np.int32) << 16, np.full(500, 128, np.uint8), np.zeros((500, 2))],
)
def test_other_scales_are_refused(samples):
    for take in (
        lambda: FrontEnd().statics(samples, 16000),
        lambda: FeatureStream(FrontEnd(), 16000).feed(samples),
    ):
        with pytest.raises(WfstAsrError, match=r"16-bit integers|channels"):
            take()
