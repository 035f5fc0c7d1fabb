import struct

import numpy as np
import pytest

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.features import (
    FrontEnd,
    HtkFeatures,
    ParameterKind,
    conform,
    front_end_from_config,
    read_htk,
    write_htk,
)

STATICS = np.random.default_rng(0).normal(3, 5, (30, 14)).astype(np.float32)


def front_end_of(kind):
    return front_end_from_config({}, kind)


def stored(kind):
    front_end = front_end_of(kind)
    return HtkFeatures(front_end.finish(conform(RAW, front_end)[0]), ParameterKind.parse(kind), 100000)


RAW = HtkFeatures(STATICS, ParameterKind.parse("MFCC_E_0"), 100000)


def test_kinds_and_codes():
    assert ParameterKind.parse("<mfcc_D_A_Z_0>").code == 0o25406
    assert str(ParameterKind.from_code(0o125406)) == "MFCC_0_D_A_T_Z"
    with pytest.raises(WfstAsrError, match="MFCC_Q"):
        ParameterKind.parse("MFCC_Q")


def test_files_are_written_as_hcopy_writes_them(shared, tmp_path):
    plain, packed = (
        shared / "htk/features" / name / "cen8-fcaw-b.htk" for name in ("mfcc_0_d_a_z", "mfcc_0_d_a_z_c_k")
    )
    write_htk(tmp_path / "plain", read_htk(plain))
    assert (tmp_path / "plain").read_bytes() == plain.read_bytes()
    write_htk(tmp_path / "packed", read_htk(plain), compressed=True, checksum=True)
    assert (tmp_path / "packed").read_bytes()[:12] == packed.read_bytes()[:12]
    np.testing.assert_allclose(read_htk(tmp_path / "packed").frames, read_htk(packed).frames, atol=1e-3)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("checksum", [False, True])
@pytest.mark.parametrize("little_endian", [False, True])
def test_round_trip(tmp_path, compressed, checksum, little_endian):
    frames = np.c_[STATICS, np.full(30, 1234.5), np.zeros(30)].astype(np.float32)
    features = HtkFeatures(frames, ParameterKind.parse("PLP_0_D_A_T"), 50000)
    write_htk(tmp_path / "a", features, compressed=compressed, checksum=checksum, little_endian=little_endian)
    back = read_htk(tmp_path / "a")
    assert back[1:] == features[1:]
    np.testing.assert_allclose(back.frames, frames, atol=1e-3 * compressed)
    np.testing.assert_array_equal(read_htk(tmp_path / "a", range(3, 9)).frames, back.frames[3:9])


def test_damage_is_named(tmp_path):
    path = tmp_path / "a"
    write_htk(path, RAW, checksum=True)
    data = path.read_bytes()
    for damaged, cause in [
        (data[:-40], "cut short"),
        (data[:50] + b"?" + data[51:], "checksum"),
        (struct.pack(">iihh", 1, 100000, 4, 9) + b"\xff" * 4, "not numbers"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=cause):
            read_htk(path)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *[("MFCC_0", "MFCC_0_D_A_Z"), ("MFCC_0_D_A_Z", "MFCC_0_D_A_T_Z"), ("MFCC_E_D_A", "MFCC_D")],
        *[("MFCC_E_D", "MFCC_E_N_D_A"), ("MFCC_E_N_D", "MFCC_E_N_D_A_Z"), ("MFCC_E_0_D", "MFCC_0_D_A")],
    ],
)
def test_qualifiers_are_added_and_removed_on_loading(source, target):
    front_end = front_end_of(target)
    np.testing.assert_allclose(
        front_end.finish(*conform(stored(source), front_end)), stored(target).frames, atol=1e-5
    )


def test_part_of_a_finished_file_is_used_as_it_is():
    whole, front_end = stored("MFCC_0_D_A_Z"), front_end_of("MFCC_0_D_A_Z")
    part = whole._replace(frames=whole.frames[5:12].copy())
    part.frames[2] = 0
    np.testing.assert_array_equal(front_end.finish(*conform(part, front_end)), part.frames)


@pytest.mark.parametrize(
    ("source", "target"),
    [("MFCC_0", "PLP_0"), ("MFCC_0", "MFCC_E"), ("MFCC_Z", "MFCC"), ("MFCC_E_N_D", "MFCC_E_D")],
)
def test_impossible_conversions(source, target):
    with pytest.raises(WfstAsrError, match=f"{source} features.*{target}"):
        conform(stored(source), front_end_of(target))


def test_wrong_size_or_period():
    with pytest.raises(WfstAsrError, match="14 values"):
        conform(RAW, FrontEnd(coefficients=9))
    with pytest.raises(WfstAsrError, match="10 ms apart"):
        conform(RAW, FrontEnd(shift_ms=5))
