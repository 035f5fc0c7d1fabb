import pickle
import random
import tracemalloc

import numpy as np
import pytest

from tests.features.signals import babble, write_wav
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.parallel import workers
from wfst_asr.corpus.feature_set import FeatureSet, read_statics
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.corpus.validation import validate
from wfst_asr.features import FrontEnd, HtkFeatures, ParameterKind, front_end_from_config, read_htk, write_htk

FRONT_END = FrontEnd()


@pytest.fixture
def utterances(tmp_path):
    return [
        Utterance(
            f"u{seed}",
            write_wav(tmp_path / f"{seed}.wav", babble(1 + seed / 4, seed=seed)),
            "ab"[seed % 2],
            ("w",),
        )
        for seed in range(4)
    ]


@pytest.fixture
def features(utterances, tmp_path):
    return FeatureSet.extract(utterances, FRONT_END, tmp_path / "set")


def test_normalisation_by_speaker_or_utterance(features, utterances):
    statics = [FRONT_END.statics(babble(1 + seed / 4, seed=seed), 16000) for seed in (0, 2)]
    own, mean = statics[0], np.vstack(statics).mean(axis=0)
    np.testing.assert_allclose(features.load(utterances[0])[:, :13], own - mean, atol=1e-3)
    mixed = FrontEnd(mean_norm="utterance", variance_norm="speaker", deltas=0)
    expected = (own - own.mean(axis=0)) / np.vstack(statics).std(axis=0)
    np.testing.assert_allclose(features.load("u0", mixed), expected, atol=1e-3)
    assert features.frame_count("u0") == 98
    with pytest.raises(WfstAsrError, match="another front end"):
        features.load("u0", FrontEnd(kind="plp"))


def test_subsets_pickles_and_moved_folders_give_the_same_features(features, utterances, tmp_path):
    expected = features.load("u2")
    data = pickle.dumps(features.subset(utterances[2:0:-1]))
    assert len(data) < 1000
    assert pickle.loads(data).utterances == (utterances[2], utterances[1])
    np.testing.assert_array_equal(pickle.loads(data).load("u2"), expected)
    moved = FeatureSet.open(features.folder.rename(tmp_path / "moved"))
    assert moved.utterances == tuple(utterances)
    np.testing.assert_array_equal(moved.load("u2"), expected)


def test_results_do_not_depend_on_the_worker_count(utterances, tmp_path):
    def fingerprint(jobs):
        with workers(jobs):
            return FeatureSet.extract(utterances, FRONT_END, tmp_path / "set").fingerprint

    assert fingerprint(1) == fingerprint(3)


def test_speeds_and_warps(features, utterances, tmp_path):
    more = FeatureSet.extract(
        utterances, FRONT_END, tmp_path / "more", speeds=(0.9, 1, 1.1), warps={"b": 0.9}
    )
    assert [(u.name, u.speaker, u.words, more.frame_count(u)) for u in more.utterances[:3]] == [
        ("sp0.9-u0", "sp0.9-a", ("w",), 109),
        ("u0", "a", ("w",), 98),
        ("sp1.1-u0", "sp1.1-a", ("w",), 89),
    ]
    np.testing.assert_array_equal(more.load("u0"), features.load("u0"))
    warped = FRONT_END.statics(babble(1.25, seed=1), 16000 * 1.1, 0.9)
    np.testing.assert_allclose(more.load("sp1.1-u1", FrontEnd(mean_norm="none", deltas=0)), warped, atol=1e-2)


def test_bad_inputs_are_named_and_the_rest_go_on(utterances, tmp_path):
    write_wav(tmp_path / "empty", np.zeros(0), format="WAV")
    write_wav(tmp_path / "shorter", babble(0.01), format="WAV")
    (tmp_path / "unreadable").write_text("This is no sound at all.")
    bad = [Utterance(cause, tmp_path / cause, "a") for cause in ("missing", "empty", "shorter", "unreadable")]
    features = FeatureSet.extract(bad + utterances, FRONT_END, tmp_path / "set")
    assert features.utterances == tuple(utterances)
    assert all(u.name in features.failed[u.name].removeprefix(str(u.path)) for u in bad)
    assert list(features.subset([bad[0], utterances[0]]).failed) == ["missing"]
    FeatureSet.extract(bad, FRONT_END, tmp_path / "none")
    assert FeatureSet.open(tmp_path / "none").failed == features.failed
    with pytest.raises(WfstAsrError, match="named u0"):
        FeatureSet.extract(utterances * 2, FRONT_END, tmp_path / "set")


def test_a_damaged_folder_is_refused(features):
    (features.folder / "statics.f32").write_bytes(b"1234")
    with pytest.raises(InputError, match="wrong size"):
        FeatureSet.open(features.folder)
    with pytest.raises(InputError, match="cut short"):
        features.load("u1")


def test_frame_ranges_of_feature_files(shared, tmp_path):
    path = shared / "htk/features/mfcc_0_d_a_z_c_k/cen8-fcaw-b.htk"
    parts = [Utterance(str(last), path, "s", first_frame=10, last_frame=last) for last in (19, 9999)]
    features = FeatureSet.extract(parts, front_end_from_config({}, "MFCC_0_D_A_Z"), tmp_path)
    np.testing.assert_array_equal(features.load("19"), read_htk(path).frames[10:20])
    assert "outside" in features.failed["9999"]


def test_awkward_audio_gives_the_features_of_clean_audio(shared, tmp_path):
    names = ["clean.wav", "piped.wav", "extensible-24bit.wav", "stereo-44k.flac", "padded-with-zeros.flac"]
    features = FeatureSet.extract(
        [Utterance(n, shared / "inputs" / n, n) for n in names], FRONT_END, tmp_path
    )
    clean, piped, wide, stereo, padded = map(features.load, names)
    np.testing.assert_array_equal([piped, wide], [clean, clean])
    assert max(np.abs(stereo - clean).mean(), np.abs(padded[100:-100] - clean).mean()) < 0.3


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("be.raw", {"SOURCEFORMAT": "NOHEAD", "BYTEORDER": "NONVAX"}),
        ("le.pcm", {"SOURCEFORMAT": "NOHEAD"}),
        ("two.wav", {"STEREOMODE": "RIGHT"}),
    ],
)
def test_a_config_says_how_audio_is_read(tmp_path, name, settings):
    babble().astype(">i2").tofile(tmp_path / "be.raw")
    babble().astype("<i2").tofile(tmp_path / "le.pcm")
    write_wav(tmp_path / "two.wav", np.c_[babble(seed=1), babble()])
    front_end = front_end_from_config({"TARGETRATE": 1e5, "SOURCERATE": 625, **settings}, "MFCC_0")
    [(statics, _)] = read_statics(Utterance("u", tmp_path / name, "s"), front_end)
    np.testing.assert_array_equal(statics, front_end.statics(babble(), 16000))


def test_a_long_file_is_never_held_whole(tmp_path):
    samples = np.tile(babble().astype(np.int16), 600)
    utterance = Utterance("long", write_wav(tmp_path / "long.wav", samples), "s")
    tracemalloc.start()
    [(statics, _)] = read_statics(utterance, FRONT_END)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * 4 * len(samples)
    np.testing.assert_allclose(statics[100:], statics[:-100], atol=1e-2)


@pytest.mark.parametrize("form", ["plain", "compressed", "waveform", "WAV", "FLAC", "NIST"])
def test_mutated_files_give_finite_features_or_a_cause(tmp_path, form):
    path, samples, generator = tmp_path / "original", babble(0.1), random.Random(0)
    if form.isupper():
        write_wav(path, samples, format=form)
    elif form == "waveform":
        write_htk(path, HtkFeatures(samples[:, None], ParameterKind("WAVEFORM"), 625))
    else:
        statics = HtkFeatures(FRONT_END.statics(samples, 16000), ParameterKind.parse("MFCC_0"), 100000)
        write_htk(path, statics, compressed=form == "compressed")
    mutants = [Utterance(str(number), tmp_path / str(number), str(number)) for number in range(150)]
    for mutant in mutants:
        data = bytearray(path.read_bytes())
        for _ in range(2):
            data[generator.randrange(generator.choice([12, 60, len(data)]))] = generator.randrange(256)
        mutant.path.write_bytes(data[: generator.choice([None, None, generator.randrange(len(data))])])
    features = FeatureSet.extract(mutants, FRONT_END, tmp_path / "set")
    assert features.failed and features.utterances
    assert all(np.isfinite(features.load(utterance)).all() for utterance in features.utterances)


def test_a_range_of_audio_counts_samples_as_in_htk(tmp_path):
    path = write_wav(tmp_path / "a.wav", babble())
    parts = [Utterance(str(last), path, "s", (), first_frame=1001, last_frame=last) for last in (9000, 16000)]
    np.testing.assert_array_equal(
        read_statics(parts[0], FRONT_END)[0][0], FRONT_END.statics(babble()[1001:9001], 16000)
    )
    report = validate(parts)
    assert report.seconds == 0.5
    assert [problem.detail for problem in report.problems] == [
        f"{path}: the segment lies outside the file's 16000 samples"
    ]
