"""`train` and `lattice mark` on HTK's AN4 model, features and lattices."""

import json
import shutil

import pytest

from tests.acoustic import htk_reference
from wfst_asr.corpus.results import read_transcripts
from wfst_asr.lattice import read, read_all


@pytest.fixture(scope="module")
def folder(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("an4")
    htk_reference.load(shared, "ml", "MMF.bin").save(folder / "model")
    names = sorted(path.name.split(".")[0] for path in (shared / "htk/disc/num").iterdir())[:12]
    paths = [next((shared / "htk/features/train50_mfcc_0").glob(f"{name}.*")) for name in names]
    (folder / "train.scp").write_text("".join(f"{path}\n" for path in paths))
    return folder


@pytest.fixture
def train(cli, shared, folder, tmp_path):
    words = next((shared / "htk/labels").glob("train.words.mlf*"))

    def run(*options, model=folder / "model", status=0):
        outcome = cli(
            *("train", folder / "train.scp", "--transcripts", words, "--model", model, "--json", "--jobs", 1),
            *("--dict", shared / "htk/dict/hdecode.dict", "-o", tmp_path / "new", *options),
        )
        assert outcome.status == status, outcome.err
        return json.loads(outcome.out)["criterion"] if status == 0 else outcome.err

    return run


@pytest.mark.parametrize("name", ["stc", "hlda", "streams", "tmix", "tee"])
def test_other_kinds_of_model(train, shared, tmp_path, name):
    options = {"transform_dirs": [shared / "htk/xforms/classes"]} if name == "stc" else {}
    htk_reference.load(shared, name, **options).save(tmp_path / "other")
    values = train("--criterion", "mmi", "--iterations", 2, "--lattice-beam", 60, model=tmp_path / "other")
    assert values[1] > values[0]


def test_htks_lattices_and_config(train, shared, folder):
    """Numerators from the transcripts hold nearly all the probability that HTK's have."""
    given = "-C", shared / "htk/config/mmi.cfg", "--iterations", 1, "--lattices", shared / "htk/disc/den"
    theirs = train(*given, "--numerators", shared / "htk/llf/num.LLF.gz")
    ours = train(*given, "--lm", next((shared / "htk/lm").glob("weak.arpa*")))
    assert -0.003 < theirs[0] < 0 and ours[0] == pytest.approx(theirs[0], rel=0.1)
    assert train(*given, "--prior", folder / "model", "--criterion", "mpe")[0] > 0.9


def test_a_bad_lattice_is_named_and_the_rest_are_used(train, shared, tmp_path):
    shutil.copytree(shared / "htk/disc/den", tmp_path / "den", copy_function=shutil.copyfile)
    (tmp_path / "den/an180-mjjs2-b.lat").write_text("VERSION=1.0\nN=2 L=1\nI=0\n")
    message = train("--criterion", "mpe", "--lattices", tmp_path / "den", status=1)
    assert message.count("skipped an180-mjjs2-b") == 1 and (tmp_path / "new").exists()


def test_mark_gives_times_to_merged_lattices(cli, shared, folder, tmp_path):
    """HLRescore's merge leaves cycles, and times that run backwards."""
    cli(
        *("lattice", "mark", shared / "htk/lattices/det", "--model", folder / "model", "-o", tmp_path),
        *("--dict", shared / "htk/dict/hdecode.dict", "--input", shared / "htk/features/mfcc_0_d_a_z"),
    )
    theirs = {
        one.name: one.words
        for one in read_transcripts(next(shared.glob("htk/results/decode/ml.detlattice*")))
    }
    ours = {one.name: one.best().words for one in read_all(tmp_path) if one.marks}
    assert len(ours) == 5 and ours.items() <= theirs.items()


def test_mark(cli, shared, folder, tmp_path):
    """HDecode's lattices have no marks, and end with a `</s>` of one frame."""
    outcome = cli(
        *("lattice", "mark", shared / "htk/lattices/pruned", "--model", folder / "model", "-o", tmp_path),
        *("--dict", shared / "htk/dict/hdecode.dict", "--input", shared / "htk/features/mfcc_0_d_a_z"),
    )
    assert outcome.status == 1 and outcome.err.count("has no features") == 15
    assert len(list(tmp_path.iterdir())) == 5
    for marked in read_all(tmp_path):
        plain = read(shared / "htk/lattices/pruned", marked.name)
        assert marked.best().words == plain.best().words
        assert marked.info()["best_score"] == pytest.approx(plain.info()["best_score"], abs=1.5)
        assert marked.marks.duration[marked.marks.offsets[0] : marked.marks.offsets[1]].sum() > 0
