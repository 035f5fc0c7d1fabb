import numpy as np
import pytest

from tests.acoustic.small_sets import random_model
from tests.features.signals import babble, write_wav
from wfst_asr.features import FrontEnd, HtkFeatures, ParameterKind, read_htk, write_htk


def test_a_config_gives_hcopys_file(cli, shared, tmp_path):
    audio = next(shared.glob("corpora/an4/wav/*/*/cen8-fcaw-b.*"))
    config = shared / "htk/config/hcopy.mfcc_0_d_a_z_c_k.cfg"
    assert cli("features", audio, "--config", config, "-o", tmp_path).status == 0
    ours, theirs = (
        folder / "cen8-fcaw-b.htk" for folder in (tmp_path, shared / "htk/features/mfcc_0_d_a_z_c_k")
    )
    assert ours.read_bytes()[:12] == theirs.read_bytes()[:12]
    np.testing.assert_allclose(read_htk(ours).frames, read_htk(theirs).frames, atol=1e-3)


def test_a_bad_file_is_named_and_the_rest_are_written(cli, tmp_path):
    good, short = write_wav(tmp_path / "good.wav", babble()), write_wav(tmp_path / "short.wav", babble(0.01))
    changes = "--set", "kind=fbank", "--set", "deltas=0", "--extension", "fb"
    outcome = cli("features", short, good, *changes, "-o", tmp_path / "out")
    assert outcome.status == 1 and "short.wav: the audio is shorter" in outcome.err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.fb"]
    assert read_htk(tmp_path / "out/good.fb").frames.shape == (98, 26)
    assert "no setting 'delta'" in cli("features", good, "--set", "delta=1", "-o", tmp_path).err


def test_feature_files_are_converted_but_not_overwritten(cli, tmp_path):
    ramp = np.arange(40, dtype=np.float32).reshape(8, 5)
    write_htk(tmp_path / "a.htk", HtkFeatures(ramp, ParameterKind("USER"), 50000))
    (tmp_path / "cfg").write_text("TARGETKIND = USER_D\n")
    arguments = "features", tmp_path / "a.htk", "--config", tmp_path / "cfg", "-o"
    assert cli(*arguments, tmp_path / "out").status == 0
    frames, kind, period = read_htk(tmp_path / "out/a.htk")
    assert (str(kind), period) == ("USER_D", 50000)
    np.testing.assert_allclose(frames[3], [*ramp[3], 5, 5, 5, 5, 5])
    assert "is also an input" in cli(*arguments, tmp_path).err
    np.testing.assert_array_equal(read_htk(tmp_path / "a.htk").frames, ramp)


def test_audio_needs_the_coding_config(cli, tmp_path):
    (tmp_path / "cfg").write_text("TARGETKIND = MFCC_0_D_A_Z\n")
    outcome = cli(
        "features", write_wav(tmp_path / "a.wav", babble()), "--config", tmp_path / "cfg", "-o", tmp_path
    )
    assert outcome.status == 1 and "HCopy config" in outcome.err


def test_files_keep_the_energy_that_htk_drops_on_loading(cli, tmp_path):
    audio = write_wav(tmp_path / "a.wav", babble())
    (tmp_path / "cfg").write_text("TARGETKIND = MFCC_E_N_D\nTARGETRATE = 100000\n")
    assert cli("features", audio, "--config", tmp_path / "cfg", "-o", tmp_path).status == 0
    frames, kind, _ = read_htk(tmp_path / "a.htk")
    assert (str(kind), frames.shape[1]) == ("MFCC_E_D", 26)


@pytest.mark.parametrize(("settings", "width"), [({"splice": 1}, 117), ({"variance_norm": "utterance"}, 39)])
def test_a_model_that_htk_cant_make_features_for_gets_user_files(cli, tmp_path, settings, width):
    random_model(front_end=FrontEnd(**settings), projected=True).save(tmp_path / "model")
    audio = write_wav(tmp_path / "a.wav", babble())
    assert cli("features", audio, "--model", tmp_path / "model", "-o", tmp_path).status == 0
    frames, kind, _ = read_htk(tmp_path / "a.htk")
    assert (str(kind), frames.shape[1]) == ("USER", width)
