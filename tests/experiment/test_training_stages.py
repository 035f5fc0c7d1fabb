"""What the training stages do with speech that they can't use."""

import shutil

import pytest

from tests.experiment.small import RECIPE
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import workers
from wfst_asr.experiment import read_recipe, run_recipe
from wfst_asr.experiment.job import read_record


@pytest.fixture
def corpus(small_corpus, tmp_path):
    return shutil.copytree(small_corpus, tmp_path / "corpus")


def run(corpus, until):
    (corpus / "recipe.toml").write_text(RECIPE[: RECIPE.index("[si]")])
    with workers(1):
        run_recipe(read_recipe(corpus / "recipe.toml"), corpus=corpus, out=corpus.parent / "out", until=until)


def lengthen_transcripts(corpus, count):
    for path in sorted((corpus / "train").rglob("*.txt"))[:count]:
        path.write_text(f"{path.read_text()} " * 30)


def test_a_lexicon_that_lacks_most_words_stops_the_first_stage(corpus):
    path = corpus / "lexicon.txt"
    path.write_text("".join(path.read_text().splitlines(True)[:40]))
    with pytest.raises(WfstAsrError, match="the dictionary lacks"):
        run(corpus, "mono")


def test_a_stage_stops_if_most_utterances_cannot_be_aligned(corpus):
    lengthen_transcripts(corpus, 50)
    with pytest.raises(WfstAsrError, match=r"\[mono\] .* utterances can't be used.* the transcript needs"):
        run(corpus, "mono")


def test_each_stage_records_the_utterances_that_it_skipped(corpus):
    lengthen_transcripts(corpus, 1)
    run(corpus, "tri")
    for name in ("mono", "tri"):
        (folder,) = corpus.parent.glob(f"out/stages/{name}-*")
        assert list(read_record(folder)["figures"]["failed"]) == ["train01-01"]
