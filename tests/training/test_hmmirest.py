"""One iteration on HTK's model and lattices, against HMMIRest's logs and models."""

import re
from dataclasses import replace

import numpy as np
import pytest

from tests.acoustic import htk_reference
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.acoustic.htk.importing import import_model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import workers
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.htk_config import read_config
from wfst_asr.language.lexicon.dictionary import read_dictionary
from wfst_asr.lattice import read_all
from wfst_asr.search.lattice.forward_backward import Hmms, LatticeTrellis
from wfst_asr.search.lattice.marking import Marker
from wfst_asr.statistics.competitors import side_by_side
from wfst_asr.statistics.criteria import evidence
from wfst_asr.statistics.lattice_store import LatticeStore
from wfst_asr.statistics.options import Criterion
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.discriminative import iterate
from wfst_asr.training.hmmirest_config import hmmirest_settings, lattice_scales, wants_prior

ENTRY = re.compile(
    r"Data: (\S+)\.mfc\n.*\nT=(\d+), pr/fr=(\S+)\n"
    r"(\[\+num\])?.*\n.*\n(?:FLen=(\d+), AvCor=(\S+)\n)?.*fr=(\S+)"
)
AWAY = -100.0


@pytest.fixture(scope="module")
def model(shared):
    return htk_reference.load(shared, "ml", "MMF.bin")


@pytest.fixture(scope="module")
def speech(shared, model, tmp_path_factory):
    names = {lattice.name for lattice in read_all(shared / "htk/llf/num.LLF.gz")}
    paths = [
        path for path in sorted((shared / "htk/features/train50_mfcc_0").iterdir()) if path.stem in names
    ]
    features = FeatureSet.extract(
        [Utterance(path.stem, path, "all") for path in paths], model.front_end, tmp_path_factory.mktemp("an4")
    )
    return Speech(features, read_dictionary(shared / "htk/dict/hdecode.dict"))


def logged(shared, kind):
    rows = ENTRY.findall((shared / f"htk/results/hmmirest/{kind}.log").read_text())
    assert len(rows) == 30
    return {row[0]: row[1:] for row in rows}


def as_hmmirest(shared, folders):
    """Its denominators: with the numerator once more where it adds that, and no score on the first link."""
    numerators, denominators = ({one.name: one for one in read_all(shared / "htk" / f)} for f in folders)
    lattices = {}
    for name, (_, _, added, *_) in logged(shared, "mmi").items():
        pair = [numerators[name], denominators[name]]
        for side, lattice in enumerate(pair):
            # A numerator that is not added is made too unlikely to count in the denominator.
            first = -lattice.scales.word_penalty / lattice.scales.lm + (0 if added or side else AWAY)
            pair[side] = lattice.replace(lm=np.where(lattice.source == 0, first, lattice.lm))
        lattices[name] = side_by_side(*pair)
    return lattices


@pytest.mark.parametrize(
    ("kind", "folders"), [("mmi", ("disc/num", "disc/den")), ("mpe", ("llf/num.LLF.gz", "llf/den.LLF.gz"))]
)
def test_an_iteration_is_hmmirests(shared, model, speech, tmp_path, kind, folders):
    criterion, smoothing = hmmirest_settings(read_config(shared / f"htk/config/{kind}.cfg"))
    assert criterion.kind == kind
    lattices, hmms, scorer, gaps = as_hmmirest(shared, folders), Hmms(model), Scorer(model), []
    for name, (frames, above, added, length, correct, below) in logged(shared, kind).items():
        trellis = LatticeTrellis(lattices[name], hmms, scorer.scores(speech.features.load(name)))
        figures = evidence(trellis, criterion)[0]
        numerator = figures.numerator - (0 if added else AWAY)
        gaps.append(
            [numerator - int(frames) * float(above), figures.denominator - int(frames) * float(below)]
        )
        if kind == "mpe":
            assert figures.value == pytest.approx(float(correct), abs=0.001)
            assert abs(figures.length - int(length)) <= 1  # HMMIRest counts any one variant's phones.
    assert np.abs(gaps).max() < 0.005

    with workers(1):
        store = LatticeStore.make(speech, model, lambda one, _: lattices[one.name], tmp_path)
    unsmoothed = replace(smoothing, tau_weights=0, tau_transitions=0)
    ours = iterate(speech, model, store, criterion, unsmoothed).model
    folder = shared / "htk/results/hmmirest" / kind
    theirs = import_model(next(folder.glob("MMF*")), tied_list=shared / "htk/models/tiedlist.gz")

    def agreement(values):
        changes = [(values(one) - values(model)).ravel() for one in (ours, theirs)]
        return np.corrcoef(changes)[0, 1]

    assert agreement(lambda one: one.streams[0].means) > 0.999
    assert agreement(lambda one: np.log(one.streams[0].variances)) > 0.99
    assert agreement(lambda one: np.exp(one.transition_scores)) > 0.999
    # HMMIRest stops short of the weights that it seeks, and in MPE cancels less; see the docs.
    assert agreement(lambda one: one.streams[0].weights) > 0.7


def test_marks_are_hdecodes(shared, model, speech):
    """Its marked lattices are already split by context, and their words include trailing pauses."""
    marker, scorer = Marker(model, speech.lexicon), Scorer(model)
    for theirs in read_all(shared / "htk/disc/num", shared / "htk/disc/den"):
        if theirs.name == "cen1-mewl-b":
            continue  # HDecode put k-iy+sil where T needs t-iy+sil, which is another model.
        ours = marker.mark(theirs.replace(marks=None), scorer.scores(speech.features.load(theirs.name)))
        assert ours.link_count <= 1.1 * theirs.link_count
        assert ours.log_total(scale=0) == pytest.approx(theirs.log_total(scale=0))
        assert ours.info()["best_score"] == pytest.approx(theirs.info()["best_score"], abs=0.1)
        phones = [
            [(part.model, part.end) for word in one.best().segments for part in word.parts]
            for one in (ours, theirs)
        ]
        assert phones[0] == phones[1]


def settings(tmp_path, text, kind=None):
    (tmp_path / "config").write_text(text)
    return hmmirest_settings(read_config(tmp_path / "config"), kind)


def test_each_setting_reaches_its_option(tmp_path):
    criterion, smoothing = settings(
        tmp_path,
        "HMMIREST: MPE = T\nHFBLAT: PHONEMEE = F\nEXACTCORRECTNESS = TRUE\nLATPROBSCALE = 0.08\nE = 1.5\n"
        "ISMOOTHTAU = 2\nISMOOTHTAUT = 3\nISMOOTHTAUW = 4\nPRIORTAU = 5\n"
        "PRIORTAUT = 6\nPRIORTAUW = 7\nPRIORK = 0.5\nMMIPRIOR = T\nMMITAUI = 8\nHEREST: E = 9\n",
    )
    assert criterion == Criterion("mwe", "exact", 0.08)
    assert (smoothing.e, smoothing.tau, smoothing.tau_transitions, smoothing.tau_weights) == (1.5, 2, 3, 4)
    assert (smoothing.prior_tau, smoothing.prior_tau_transitions, smoothing.prior_tau_weights) == (5, 6, 7)
    assert (smoothing.prior_share, smoothing.centre, smoothing.mmi_tau) == (0.5, "mmi", 8)
    assert wants_prior(read_config(tmp_path / "config"))
    assert settings(tmp_path, "MPE = T", "bmmi")[0].kind == "bmmi"


def test_floors_counts_and_scales_reach_their_options(tmp_path):
    text = "MPE = T\nINSCORRECTNESS = 0.9\nMIXWEIGHTFLOOR = 2\nMINOCCWEIGHTS = 3\nHARC: LMSCALE = 12\n"
    criterion, smoothing = settings(tmp_path, text)
    assert criterion == Criterion("mpe", "approximate", insertion=-0.9)
    assert (smoothing.weight_floor, smoothing.min_state_count, smoothing.min_transition_count) == (
        2e-5,
        3,
        10,
    )
    assert lattice_scales(read_config(tmp_path / "config")) == {"lm_scale": 12}


@pytest.mark.parametrize(
    "line", ["PROBSCALE = 0.5", "HFBLAT: MEECONTEXT = T", "LATMASKDEN = */%%%%.*", "SUBCORRECTNESS = 0.5"]
)
def test_a_setting_that_would_change_the_result_is_refused_by_name(tmp_path, line):
    with pytest.raises(WfstAsrError, match=line.split()[-3]) as refusal:
        settings(tmp_path, f"MPE = T\nEXACTCORRECTNESS = T\nHCRIT = 1\n{line}")
    assert "HCRIT" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "E = T",
        "E = -1",
        "MPE = 2",
        "LATPROBSCALE = 0",
        "PRIORK = 2",
        "MPE = T\nEXACTCORRECTNESS = T\nINSCORRECTNESS = -0.9",
        "MMIPRIOR = T",
    ],
)
def test_bad_settings_are_refused(tmp_path, text):
    with pytest.raises(WfstAsrError):
        settings(tmp_path, text)
