"""`train`, with the stored monophones and a little of the synthetic demo speech."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.experiment.small import DEMO, write_recordings
from wfst_asr.acoustic import Model
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.transform_folders import write_transforms
from wfst_asr.corpus.results import read_transcripts
from wfst_asr.lattice import read_all

MODEL = Path(__file__).parents[1] / "stored/v1/model"


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """Four utterances by each of two speakers."""
    folder = tmp_path_factory.mktemp("speech")
    write_recordings(folder, "dev", 2, 4)
    return folder


@pytest.fixture
def train(cli, speech, tmp_path):
    """Gives the criterion's values, or the messages if the command is meant to fail."""

    def run(*options, corpus=speech, dictionary=DEMO / "lexicon.txt", status=0):
        files = "--model", MODEL, "-o", tmp_path / "new", *(("--dict", dictionary) if dictionary else ())
        outcome = cli("train", corpus, *files, "--json", "--jobs", 1, *options)
        assert outcome.status == status, outcome.err
        return json.loads(outcome.out)["criterion"] if status == 0 else outcome.err

    return run


def with_long_transcripts(speech, folder, count):
    """A copy in which so many utterances have far more words than fit their audio."""
    shutil.copytree(speech, folder)
    for path in sorted(folder.rglob("*.txt"))[:count]:
        path.write_text(f"{path.read_text()} " * 30)
    return folder


@pytest.mark.parametrize(
    "options",
    ["ml", "map --tau 5", "mmi", "bmmi", "mpe", "mwe", "mpe --error frame", "mwe --error approximate"],
)
def test_each_criterion_rises(train, tmp_path, options):
    values = train("--criterion", *options.split(), "--iterations", 2)
    assert values[1] > values[0]
    assert Model.load(tmp_path / "new").tying == Model.load(MODEL).tying


def test_saved_lattices_give_the_same_model(train, tmp_path):
    options = "--criterion", "mpe", "--iterations", 1, "-u", "m"
    first = train(*options, "--save-lattices", tmp_path / "lattices")
    saved = (tmp_path / "new").read_bytes()
    assert train(*options, "--lattices", tmp_path / "lattices") == first
    assert (tmp_path / "new").read_bytes() == saved
    old, new = (Model.load(path).streams[0] for path in (MODEL, tmp_path / "new"))
    assert np.array_equal(old.variances, new.variances) and not np.array_equal(old.means, new.means)
    assert len(list(read_all(tmp_path / "lattices"))) == 8


def test_speakers_transforms_are_used(train, tmp_path):
    size = Model.load(MODEL).dimension
    for speaker, factor in (("dev01", 1.2), ("dev02", 1.0), ("other", 2.0)):
        write_transforms(
            {speaker: Transform.shared("cmllr", factor * np.eye(size, size + 1))}, tmp_path / speaker
        )
    options = "--criterion", "ml", "--transforms", tmp_path / "dev02"
    plain, adapted = train(*options), train(*options, "--transforms", tmp_path / "dev01")
    assert plain == pytest.approx(train("--criterion", "ml")) and adapted != pytest.approx(plain)
    assert "--speakers" in train("--criterion", "ml", "--transforms", tmp_path / "other", status=1)


@pytest.mark.parametrize(
    "options", ["", "--criterion ml --tau 3", "--criterion map --boost 1", "--criterion mmi -u x"]
)
def test_options_without_effect_are_refused(train, options):
    train(*options.split(), status=2)


@pytest.mark.parametrize("criterion", ["ml", "mpe"])
def test_a_dictionary_that_lacks_most_words_is_refused(train, tmp_path, criterion):
    (tmp_path / "few").write_text("".join((DEMO / "lexicon.txt").read_text().splitlines(True)[:40]))
    message = train("--criterion", criterion, dictionary=tmp_path / "few", status=1)
    assert "the dictionary lacks" in message and "the (" in message and not (tmp_path / "new").exists()


@pytest.mark.parametrize("criterion", ["ml", "mmi"])
def test_an_utterance_that_cannot_be_aligned_is_named_once(train, speech, tmp_path, criterion):
    corpus = with_long_transcripts(speech, tmp_path / "corpus", 1)
    message = train("--criterion", criterion, "--iterations", 2, corpus=corpus, status=1)
    assert message.count("dev01-01: the transcript needs") == 1 and (tmp_path / "new").exists()


@pytest.mark.parametrize("criterion", ["ml", "mmi"])
def test_no_model_is_made_if_most_cannot_be_aligned(train, speech, tmp_path, criterion):
    corpus = with_long_transcripts(speech, tmp_path / "corpus", 5)
    message = train("--criterion", criterion, corpus=corpus, status=1)
    assert "error: 5 of the 8 utterances" in message and not (tmp_path / "new").exists()


def test_training_and_alignment_from_phone_labels(cli, train, speech, tmp_path):
    """Labels that are read off a word alignment give its times back, and nearly all its likelihood."""
    system = "--model", MODEL, "--jobs", 1
    words = "--dict", DEMO / "lexicon.txt", "--force", "--level", "phone"
    assert cli("align", speech, *system, *words, "-o", tmp_path / "words.mlf").status == 0
    expected = {
        one.name: [(phone.label, phone.start, phone.end) for word in one.segments for phone in word.parts]
        for one in read_transcripts(tmp_path / "words.mlf")
    }
    lines = [" ".join([name, *(phone[0] for phone in phones)]) for name, phones in expected.items()]
    (tmp_path / "phones.txt").write_text("\n".join(lines))
    labels = "--labels", "--transcripts", tmp_path / "phones.txt"
    assert cli("align", speech, *system, *labels, "-o", tmp_path / "phones.json").status == 0
    aligned = read_transcripts(tmp_path / "phones.json")
    assert {one.name: [(s.label, s.start, s.end) for s in one.segments] for one in aligned} == expected
    values = train("--criterion", "ml", "--iterations", 2, *labels, dictionary=None)
    assert values[1] > values[0] == pytest.approx(train("--criterion", "ml")[0], abs=0.1)

    (tmp_path / "phones.txt").write_text("\n".join(lines) + " qq")
    assert "there is no model for qq" in train("--criterion", "ml", *labels, dictionary=None, status=1)
    assert "--labels" in train("--criterion", "mpe", *labels, dictionary=None, status=2)
    assert "--dict" in train("--criterion", "ml", dictionary=None, status=2)


def test_errors_are_exact_by_default_but_as_htk_has_them_with_a_config(train, tmp_path):
    (tmp_path / "config").write_text("MPE = TRUE\n")
    train("--criterion", "mmi", "--iterations", 1, "--save-lattices", tmp_path / "lattices")
    options = "--iterations", 1, "--lattices", tmp_path / "lattices"
    exact, approximate = (
        train("--criterion", "mpe", "--error", way, *options) for way in ("exact", "approximate")
    )
    assert train("--criterion", "mpe", *options) == exact != approximate
    assert train("-C", tmp_path / "config", *options) == approximate


def test_a_config_that_would_change_the_result_is_refused(train, tmp_path):
    (tmp_path / "config").write_text("MPE = TRUE\nLANGPROBSCALE = 0.5\n")
    assert "LANGPROBSCALE" in train("-C", tmp_path / "config", status=1)
