"""The discriminative stage, on a little of the synthetic demo speech."""

import numpy as np
import pytest

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.parallel import workers
from wfst_asr.base.resources import resource
from wfst_asr.experiment.job import read_record
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.experiment.stages.discriminative import DiscriminativeStage

RECIPE = """
[corpus]
train = "test"
dev = "dev"
[lexicon]
file = "lexicon.txt"
[lm]
order = 1
[features]
[mono]
type = "monophones"
iterations = 8
[ml]
type = "decode"
tune = false
[mpe]
type = "discriminative"
iterations = 3
lattice_beam = 60
density = 100
[mpe-map]
type = "discriminative"
after = "ml"
lattices = "mpe"
prior = "mpe"
error = "approximate"
iterations = 2
select = false
"""


def test_it_keeps_the_best_iteration_and_shares_its_lattices(tmp_path):
    (tmp_path / "recipe.toml").write_text(RECIPE)
    with workers(1):
        results = run_recipe(
            read_recipe(tmp_path / "recipe.toml"), corpus=resource("data") / "demo", out=tmp_path
        )
    folders = {stage["name"]: tmp_path / stage["folder"] for stage in results["stages"]}
    plain, figures, mapped = (read_record(folders[name])["figures"] for name in ("ml", "mpe", "mpe-map"))
    errors = figures["curve"]["development errors"]
    assert errors[0] == pytest.approx(plain["dev"]["errors"], rel=0.1)
    assert errors[figures["iteration"]] == min(errors[1:]) < errors[0]
    for each in (figures, mapped):
        assert (np.diff(each["curve"]["MPE criterion"]) > 0).all()
    assert (folders["mpe"] / "lattices").is_dir() and not list(folders["mpe-map"].rglob("*.lats"))


@pytest.mark.parametrize(
    "setting",
    [{"mpe.tau": -1}, {"mpe.criterion": "smbr"}, {"mpe.prior": "mpe-map"}, {"mpe.lattices": "mono"}],
)
def test_bad_options_are_refused_before_anything_runs(tmp_path, setting):
    (tmp_path / "recipe.toml").write_text(RECIPE)
    with pytest.raises(WfstAsrError, match=r"\[mpe\]"):
        read_recipe(tmp_path / "recipe.toml", setting)


def test_a_stage_from_before_errors_were_exact_by_default_stays_finished():
    unset, exact = DiscriminativeStage(), DiscriminativeStage(error="exact")
    new = DiscriminativeStage(error="approximate").deciding_options()
    old = {name: value for name, value in new.items() if name != "insertion"}
    assert unset.deciding_options() == exact.deciding_options()
    assert unset.as_recorded(old).deciding_options() == new
    assert unset.as_recorded(new) is unset and exact.as_recorded(old) is exact
