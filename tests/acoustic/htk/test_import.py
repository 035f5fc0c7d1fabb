import contextlib
import gzip

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tests.acoustic.htk_reference import content, load, state_scores, worst_error
from tests.acoustic.small_sets import EVERY_MACRO, TRANSP, from_text, mutations
from wfst_asr.acoustic.htk.exporting import export_model
from wfst_asr.acoustic.htk.importing import import_model
from wfst_asr.acoustic.htk.mmf.streams import stream_columns
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.features.parameter_kind import ParameterKind

FRAMES = np.random.default_rng(0).normal(size=(5, 4))


def one_hmm(options, gaussian):
    return f"~o {options}\n<BEGINHMM> <NUMSTATES> 3\n<STATE> 2\n{gaussian}\n{TRANSP}\n<ENDHMM>\n"


@pytest.mark.parametrize("name", ["ml", "mono", "streams", "tmix", "tee", "stc", "hlda"])
def test_state_scores_are_hvites(shared, name):
    model = load(shared, name)
    assert worst_error(shared, name, lambda speaker: model) < 1e-5
    assert (model.context.silence.phone, model.context.silence.short_pause) == ("sil", "sp")


@pytest.mark.parametrize("name", ["ml", "streams"])
def test_binary_and_text_agree(shared, name):
    text, binary = load(shared, name), load(shared, name, "MMF.bin")
    assert text.hmm_names == binary.hmm_names
    for ours, theirs in zip(text.streams, binary.streams, strict=True):
        for key, array in ours.to_tree().items():
            np.testing.assert_allclose(array, getattr(theirs, key), rtol=1e-6, atol=2e-7)


def test_binary_tied_weights(shared, tmp_path):
    """HHEd left the codebooks out of the binary file, so they come from the text one."""
    binary, text = shared / "htk/models/tmix/MMF.bin", content(shared / "htk/models/tmix/MMF.gz")
    with pytest.raises(InputError, match='needs ~m "TM_1_1"'):
        import_model(binary)
    (tmp_path / "codebooks").write_bytes(
        text[: text.index(b"~v")] + text[text.index(b"~m") : text.index(b"~s")]
    )
    model, expected = import_model([tmp_path / "codebooks", binary]), load(shared, "tmix")
    for ours, theirs in zip(model.streams, expected.streams, strict=True):
        np.testing.assert_allclose(ours.weights, theirs.weights, atol=2e-7)


def test_another_system_in_two_files(shared):
    folder = shared / "formats/mmf/prosodylab"
    model = import_model([folder / "macros", folder / "hmmdefs"])
    assert model.context.table.shape == (1, 1, len(model.hmm_names), 1)
    assert model.context.silence.phone == "sil"
    assert model.streams[0].variance_floor[0] == pytest.approx(0.7614123)


def test_every_macro(tmp_path):
    model = from_text(tmp_path, EVERY_MACRO)
    first = multivariate_normal([0.5, -0.5], [1, 4]).pdf(FRAMES[:, :2])
    second = multivariate_normal([0.5, -0.5], [2, 3]).pdf(FRAMES[:, :2])
    a = np.log(0.25 * first + 0.75 * second) + 0.5 * multivariate_normal([1, 2], [5, 6]).logpdf(FRAMES[:, 2:])
    b = np.log(first) + multivariate_normal([3, 4], [2, 3]).logpdf(FRAMES[:, 2:])
    np.testing.assert_allclose([state_scores(model, s, FRAMES) for s in model.hmm_states[:, 0]], [a, b], 1e-6)
    assert (model.streams[0].gaussian_count, len(model.streams[0].means)) == (2, 1)


@pytest.mark.parametrize(
    ("kind", "covariance"),
    [("FULLC", "<INVCOVAR> 2 4 2 10"), ("LLTC", "<LLTCOVAR> 2 2 1 3"), ("XFORMC", "<XFORM> 2 2 0 3 2 1")],
)
def test_full_covariances(tmp_path, kind, covariance):
    model = from_text(tmp_path, one_hmm(f"<VECSIZE> 2 <USER><{kind}>", f"<MEAN> 2 1 -2 {covariance}"))
    expected = multivariate_normal([1, -2], np.linalg.inv([[4, 2], [2, 10]])).logpdf(FRAMES[:, :2])
    np.testing.assert_allclose(state_scores(model, 0, FRAMES[:, :2]), expected, 1e-6)


def test_input_transform_before_differentials(tmp_path):
    (tmp_path / "lda").write_text(
        '~j "lda" <MMFIDMASK> * <USER> <PREQUAL> <LINXFORM> <VECSIZE> 2 '
        "<BLOCKINFO> 1 2 <BLOCK> 1 <XFORM> 1 2 3 4"
    )
    text = one_hmm('<VECSIZE> 2 <USER_D> <INPUTXFORM> ~j "lda"', "<MEAN> 2 0 0 <VARIANCE> 2 1 1")
    assert from_text(tmp_path, text).projection.tolist() == [[3, 4, 0, 0, 0], [0, 0, 3, 4, 0]]


@pytest.mark.parametrize(
    ("kind", "widths", "expected"),
    [
        ("MFCC_E_D_A", (2, 2, 2, 3), [[0, 1], [3, 4], [6, 7], [2, 5, 8]]),
        ("MFCC_E_D_A", (3, 3, 3), [[0, 1, 2], [3, 4, 5], [6, 7, 8]]),
        ("MFCC_0_D", (4, 2), [[0, 1, 3, 4], [2, 5]]),
        ("MFCC_E_N_D", (2, 2, 1), [[0, 1], [2, 3], [4]]),
        ("MFCC_E_N_D_A", (6, 2), [[0, 1, 2, 3, 5, 6], [4, 7]]),
        ("MFCC_E_D", (3, 3), [[0, 1, 2], [3, 4, 5]]),
        ("MFCC_D", (4, 2), [[0, 1, 2, 3], [4, 5]]),
    ],
)
def test_stream_splitting(kind, widths, expected):
    assert [columns.tolist() for columns in stream_columns(ParameterKind.parse(kind), widths)] == expected


def test_a_folder_of_files_with_one_hmm_each(tmp_path):
    (tmp_path / "z_macros").write_text('~o <VECSIZE> 1 <USER> ~v "v" <VARIANCE> 1 2')
    for name in ("one", "two.hmm"):
        (tmp_path / name).write_text(
            f'<BeginHMM> <NumStates> 3 <State> 2 <Mean> 1 0 ~v "v" {TRANSP} <EndHMM>'
        )
    (tmp_path / "log").write_text("Reading one")
    export_model(import_model(tmp_path), tmp_path / "out")
    assert import_model(tmp_path / "out/MMF").hmm_names == ("one", "two")


def test_version_one_files(tmp_path):
    hmm = f"<BeginHMM> <VecSize> 1 <USER> <NumStates> 3 <State> 2 <Mean> 1 0 <Variance> 1 1 {TRANSP} <EndHMM>"
    assert from_text(tmp_path, f'#!MMF!#\n"x"\n{hmm}\n.\n"y"\n{hmm}\n.\n').hmm_names == ("x", "y")


def test_files_as_people_save_them(tmp_path):
    (tmp_path / "m.gz").write_bytes(
        gzip.compress(("\ufeff" + EVERY_MACRO.replace("\n", "\t\r\n\r\n")).encode())
    )
    assert import_model(tmp_path / "m.gz").hmm_names == ("a", "b")


@pytest.mark.parametrize(
    ("gaussian", "message"),
    [
        ("<NUMMIXES> 2 <DPROB> 1 2", ":4: discrete models"),
        ("<MEAN> 1 0 <VARIANCE> 1 -1", ":4: a variance is not a positive"),
        ("<MEAN> 1 nan <VARIANCE> 1 1", ":4: a mean is not a finite"),
        ("<MEAN> 2000000000 0", ":4: <MEAN> should have 2000000000 numbers but has 1"),
        ("<MEAN> 1 0,5 <VARIANCE> 1 1", ":4: <MEAN> is followed by something"),
        ("<MEAN> 2 0 0 <VARIANCE> 2 1 1", ":4: this mean is used in a stream of width 1"),
        ('~s "gone"', ':4: ~s "gone" is not defined'),
        ("<MEAN> 1 0 <INVCOVAR> 1 -1", ":4: <INVCOVAR> doesn't give a positive definite"),
        ("<MEAN> 1 0 <XFORM> 1 1 2 <GCONST> 0", ":4: only normalised <XFORM>"),
        ("<MEAN> 1 0", ":5: expected <VARIANCE>, but found <TRANSP>"),
        ("<BEGINANN>", ":4: <BEGINANN> is not a keyword"),
    ],
)
def test_errors_say_where(tmp_path, gaussian, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, one_hmm("<VECSIZE> 1 <USER>", gaussian))


def test_files_cut_short(shared, tmp_path):
    (tmp_path / "macros").touch()
    with pytest.raises(InputError, match="macros: the file is empty"):
        import_model([tmp_path / "macros", shared / "htk/models/mono/MMF.bin"])
    for name, place in (("MMF.gz", r"cut:\d+: "), ("MMF.bin", r"at byte \d+")):
        (tmp_path / "cut").write_bytes(content(shared / "htk/models/mono" / name)[:20000])
        with pytest.raises(InputError, match=place):
            import_model(tmp_path / "cut")


def test_a_missing_semi_tied_transform_is_named(shared, tmp_path):
    (tmp_path / "MMF").write_bytes((shared / "htk/models/stc/MMF").read_bytes())
    with pytest.raises(InputError, match='~a "SEMITIED" is not defined'):
        import_model(tmp_path / "MMF")
    assert (
        len(import_model(tmp_path / "MMF", transform_dirs=shared / "htk/models/stc").streams[0].spaces) == 1
    )


TIED = f"""~o <VECSIZE> 1 <USER>
<INPUTXFORM> <MMFIDMASK> * <USER> <LINXFORM> <VECSIZE> 1 <BLOCKINFO> 1 1 <BLOCK> 1 <XFORM> 1 1 2
~m "m1" <MEAN> 1 0 <INVCOVAR> 1 1 ~m "m2" <MEAN> 1 1 <XFORM> 1 1 1 ~m "m3" <MEAN> 1 2 <VARIANCE> 1 1
~h "a" <BEGINHMM> <NUMSTATES> 3 <STATE> 2 <NUMMIXES> 3 <TMIX> m 0.3*2 0.4 {TRANSP} <ENDHMM>"""


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("text", [EVERY_MACRO, TIED], ids=["macros", "tied"])
def test_damaged_sets_parse_or_raise_our_error(tmp_path, text, binary):
    export_model(from_text(tmp_path, text), tmp_path, binary=binary)
    opened = 0
    for data in mutations((tmp_path / "MMF").read_bytes(), 500):
        (tmp_path / "bad").write_bytes(data)
        with contextlib.suppress(WfstAsrError):
            opened += bool(import_model(tmp_path / "bad"))
    assert 0 < opened < 400


@pytest.mark.parametrize(("constant", "named"), [(3.224171, False), (1.837877, True)])
def test_a_gconst_that_disagrees_with_the_variances_is_named(tmp_path, caplog, constant, named):
    state = f"<STATE> 2 <MEAN> 1 0 <VARIANCE> 1 4\n<GCONST> {constant}"
    from_text(tmp_path, f'~o <VECSIZE> 1 <USER> ~h "a" <BEGINHMM> <NUMSTATES> 3 {state} {TRANSP} <ENDHMM>')
    assert ("set.mmf:2: <GCONST> is 1.83788 where the variances give 3.22417" in caplog.text) == named
    assert bool(caplog.text) == named
