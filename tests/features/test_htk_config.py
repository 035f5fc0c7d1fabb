import contextlib
import random

import pytest

from tests.features.signals import babble
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.features import FrontEnd, config_text, for_modules, front_end_from_config, read_config

CODING = {"TARGETKIND": "MFCC_0", "TARGETRATE": 100000.0}


@pytest.fixture
def config(tmp_path):
    def read(text):
        (tmp_path / "main.cfg").write_bytes(text.encode())
        return read_config(tmp_path / "main.cfg")

    return read


def test_syntax(config, tmp_path):
    (tmp_path / "more settings").write_text("NUMCEPS = 9\nE=2.0\n")
    settings = config(
        '\ufeff# A comment\r\nnumceps\t= 8\r\n#include "more settings"\r\n\r\nHParm : UsePower=TRUE # why\r\n'
        "HMMIREST:TRACE = 3\nSTARTWORD = <s>\nCMEANMASK = '*/%%# \\'x'\nENDWORD = \"12\"\nTARGETRATE = 1E5\n"
    )
    assert settings == {
        **{"NUMCEPS": 9, "E": 2.0, "HPARM:USEPOWER": True, "HMMIREST:TRACE": 3, "STARTWORD": "<s>"},
        **{"CMEANMASK": "*/%%# 'x", "ENDWORD": "12", "TARGETRATE": 100000.0},
    }
    assert for_modules(settings, "HParm").keys() & {"USEPOWER", "TRACE"} == {"USEPOWER"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("NUMCEPS 12", "NAME = VALUE"),
        ('A = "b', "NAME = VALUE"),
        ('#include "none"', "missing"),
        ("ENORMALIZE = F", "ENORMALIZE; did you mean ENORMALISE"),
        ("hparm: numchannels = 26", "NUMCHANNELS; did you mean NUMCHANS"),
        ("HPRAM: NUMCHANS = 26", "HPRAM; did you mean HPARM"),
        ("COLOUR = red", "no setting named COLOUR"),
        ('#include "main.cfg"', "itself"),
    ],
)
def test_errors_give_the_line(config, line, cause):
    with pytest.raises(InputError, match=f"main.cfg:2: .*{cause}"):
        config(f"E = 1\n{line}\n")


def test_the_keys_of_other_tools_pass(config):
    text = "HREC: FORCEOUT = T\nNONUMESCAPES = T\nLPCALC: 3G_CUTOFF = 1\nHNTrainSGD: LEARNRATE = 0.1\n"
    assert len(config(text + "HNETFILTER = 'gunzip -c $'\n")) == 5


@pytest.mark.parametrize(
    ("options", "band"),
    [
        ({}, (20, 8000)),
        ({"sample_rate": 44100}, (20, 22049.99)),
        ({"low_hz": 0}, (-1, -1)),
        ({"sample_rate": 8000, "high_hz": 3400}, (20, 3400)),
    ],
)
def test_a_lofreq_has_a_hifreq_above_it_as_htk_demands(config, options, band):
    settings = config(config_text(FrontEnd(**options)))
    assert (settings["LOFREQ"], settings["HIFREQ"]) == band


def test_defaults_are_htks_and_a_models_kind_adds_qualifiers():
    front_end = front_end_from_config(
        CODING | {"HREC:NUMCHANS": 3, "ADDDITHER": 0.0}, "MFCC_D_A_Z_0", dimension=39
    )
    assert (front_end.window_ms, front_end.filters, front_end.power, front_end.sample_rate) == (
        25.6,
        20,
        False,
        None,
    )
    assert (front_end.deltas, front_end.mean_norm) == (2, "utterance")


@pytest.mark.parametrize(("period", "rate"), [(625, 16000), (226.7574, 44100), (227, 44100)])
def test_source_rate(period, rate):
    front_end = front_end_from_config(CODING | {"SOURCERATE": period})
    assert front_end.sample_rate == pytest.approx(rate, rel=2e-3)
    assert len(front_end.statics(babble(1, rate), rate)) == 98


@pytest.mark.parametrize(
    ("kind", "dimension"), [("MFCC_0_D_A_Z", 60), ("USER", 7), ("FBANK_E_N_D", 81), ("LPCEPSTRA_E_D", 26)]
)
def test_without_coding_settings_only_files_are_read(kind, dimension):
    front_end = front_end_from_config({}, kind, dimension=dimension)
    assert (front_end.dimension, str(front_end.parameter_kind)) == (dimension, kind)
    with pytest.raises(WfstAsrError, match="feature files"):
        front_end.statics(babble(), 16000)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            ("ADDDITHER", 1.0),
            ("CMEANDIR", "cmn"),
            ("V1COMPAT", True),
            ("HWAVEFILTER", "gunzip -c $"),
            ("WARPFREQ", 1.1),
        ],
        *[
            ("SOURCEFORMAT", "ESIG"),
            ("NUMCEPS", 12.5),
            ("NUMCHANS", "many"),
            ("USEPOWER", 3),
            ("TARGETKIND", "PLP_0"),
        ],
    ],
)
def test_what_cannot_be_done_is_named(name, value):
    with pytest.raises(WfstAsrError, match=name):
        front_end_from_config(CODING | {f"HPARM:{name}": value}, "MFCC_0_D")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"channel": 1, "raw_byte_order": "big"},
        {"kind": "plp", "sample_rate": 22050, "low_hz": 0, "high_hz": 8000, "deltas": 3, "third_window": 1},
        {
            "kind": "fbank",
            "energy": True,
            "drop_energy": True,
            "warp": 0.9,
            "warp_low_hz": 90,
            "warp_high_hz": 6000,
        },
    ],
)
def test_export_reads_back(config, options):
    front_end = FrontEnd(mean_norm="utterance", **{"high_hz": 8000} | options)
    assert front_end_from_config(config(config_text(front_end))) == front_end


def test_export_names_what_htk_lacks():
    with pytest.raises(WfstAsrError, match=r"splicing.*variance normalisation"):
        config_text(FrontEnd(splice=3, variance_norm="speaker"))
    assert "CMEANDIR" in config_text(FrontEnd())


def test_mutated_configs_work_or_raise_our_error(config):
    generator, samples, made = random.Random(0), babble(0.1), 0
    lines = config_text(FrontEnd(kind="plp", energy=True, mean_norm="none")).splitlines()
    values = [
        "0",
        "-1",
        "1",
        "2",
        "0.5",
        "999",
        "1e99",
        "1e-99",
        "T",
        "x",
        '"',
        "",
        "9" * 5000,
        "MFCC_A",
        "FBANK_N",
    ]
    for _ in range(400):
        mutated = list(lines)
        for place in generator.sample(range(len(lines)), generator.choice([1, 1, 2])):
            mutated[place] = f"{lines[place].split()[0]} = {generator.choice(values)}"
        with contextlib.suppress(WfstAsrError):
            front_end = front_end_from_config(config("\n".join(mutated)))
            assert front_end.finish(front_end.statics(samples, 16000)).shape[1] == front_end.dimension
            made += 1
    assert made > 10
