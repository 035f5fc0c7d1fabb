import pytest

from tests.experiment.small import write_corpus
from wfst_asr.base.parallel import workers
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.runner import run_recipe


@pytest.fixture(scope="session")
def small_corpus(tmp_path_factory):
    """A corpus with its `recipe.toml`. Copy it to change it."""
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def clean_run(small_corpus, tmp_path_factory):
    """The folder of that recipe, run once on one thread. Copy it to change it."""
    out = tmp_path_factory.mktemp("clean")
    with workers(1):
        run_recipe(read_recipe(small_corpus / "recipe.toml"), corpus=small_corpus, out=out)
    return out
