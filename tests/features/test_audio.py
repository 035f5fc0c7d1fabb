import sys

import numpy as np
import pytest
import soundfile

from tests.features.signals import babble, write_wav
from wfst_asr.base.errors import InputError
from wfst_asr.features import HtkFeatures, ParameterKind, duration, read_audio, write_htk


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
    np.testing.assert_array_equal(samples, babble())
    assert (rate, duration(path)) == (16000, 1)


@pytest.mark.parametrize("options", [{}, {"checksum": True}, {"little_endian": True}])
def test_htk_waveform(tmp_path, options):
    write_htk(tmp_path / "a", HtkFeatures(babble()[:, None], ParameterKind("WAVEFORM"), 625), **options)
    samples, rate = read_audio(tmp_path / "a", 0.25, 0.5)
    np.testing.assert_array_equal(samples, babble()[4000:8000])
    assert rate == 16000


def test_channels_and_segments(tmp_path):
    both = np.stack([babble(), babble(seed=1)], axis=1)
    path = write_wav(tmp_path / "a.wav", both)
    np.testing.assert_array_equal(read_audio(path)[0], both.mean(axis=1))
    np.testing.assert_array_equal(read_audio(path, 0.5, 7, 1)[0], both[8000:, 1])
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
    np.testing.assert_array_equal(read_audio(path)[0], babble())


def test_samples_that_are_not_numbers(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(500, np.nan), 16000, "FLOAT")
    with pytest.raises(InputError, match="not numbers"):
        read_audio(tmp_path / "a.wav")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_need_not_be_utf8(tmp_path):
    path = write_wav(tmp_path / "a.wav", babble()).rename(tmp_path / "caf\udce9.wav")
    np.testing.assert_array_equal(read_audio(path)[0], babble())


@pytest.mark.parametrize(("name", "length"), [("a.wav", slice(40, 44)), ("a.flac", slice(22, 26))])
def test_a_header_without_a_length_is_named_as_the_cause(tmp_path, name, length):
    soundfile.write(tmp_path / name, babble().astype(np.int16), 16000)
    data = bytearray((tmp_path / name).read_bytes())
    data[length] = bytes(4)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match="gives no length"):
        duration(tmp_path / name)
