import contextlib
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from tests.acoustic.htk.test_export import assert_same_scores, round_trip
from tests.acoustic.htk_reference import content, load, state_scores, worst_error
from tests.acoustic.small_sets import EVERY_MACRO, from_text, mutations, random_matrices, random_model
from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.htk.transform_reader import read_base_classes, read_htk_transform, read_regression_tree
from wfst_asr.acoustic.htk.transform_writer import write_base_classes, write_regression_tree
from wfst_asr.acoustic.transform_folders import read_transforms, write_transforms
from wfst_asr.base.errors import InputError, WfstAsrError

KINDS = ["mllrmean", "mllrvar", "mllrcov", "cmllr"]


@pytest.fixture(scope="module")
def ml(shared):
    return load(shared, "ml", "MMF.bin")


def random_transform(model, kind, seed=0, parent=None):
    rng = np.random.default_rng(seed)
    classes = BaseClasses.for_model(model, [rng.integers(0, 3, s.gaussian_count) for s in model.streams], 3)
    matrices = tuple(random_matrices(rng, 2, stream.dimension) for stream in model.streams)
    return Transform(kind, matrices, np.tile([1, -1, 0], (len(matrices), 1)), classes, parent=parent)


@pytest.mark.parametrize("name", [*KINDS, "cmllrg", "cascade"])
def test_state_scores_are_hvites(shared, ml, tmp_path, name):
    transforms = read_transforms(shared / "htk/xforms" / name, ml)
    assert len(transforms) == 10
    write_transforms(
        {s: transforms[s] for s in ("fcaw", "marh")}, tmp_path, htk=True, model=ml, binary=name < "m"
    )
    for source in (transforms, read_transforms(tmp_path, ml)):
        assert worst_error(shared, name, lambda speaker, source=source: source[speaker].apply(ml)) < 1e-5


def test_binary_and_determinants(shared, ml, tmp_path):
    text, binary = (read_transforms(shared / "htk/xforms" / name, ml)["fcaw"] for name in ("cmllr", "binary"))
    np.testing.assert_allclose(text.matrices, binary.matrices, 1e-5, 1e-6)
    assert text.blocks == ((13, 13, 13),)
    for kind in ("cmllr", "mllrvar"):
        folder = shared / "htk/xforms" / kind
        write_transforms({"x": read_transforms(folder, ml)["fcaw"]}, tmp_path, htk=True, model=ml)
        files = (tmp_path / f"x.{kind}", folder / f"fcaw.{kind}.gz")
        ours, theirs = ([float(part.split()[0]) for part in content(f).split(b"<LOGDET>")[1:]] for f in files)
        np.testing.assert_allclose(ours, theirs, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_formulas_with_tied_parameters_and_a_parent(kind):
    model, rng = random_model(), np.random.default_rng(3)
    stream = replace(model.streams[0], mean_of=np.arange(24) % 5, variance_of=np.arange(24) % 3)
    model = replace(model, streams=(stream,))
    parent = random_transform(model, "cmllr", 1)
    transform, frames = random_transform(model, kind, 2, parent), rng.normal(size=(4, 6))
    adapted = transform.apply(model)
    for state in range(12):
        total = 0
        for g in (2 * state, 2 * state + 1):
            x, mean, variance, scale = frames, stream.means[g % 5], stream.variances[g % 3], stream.weights[g]
            for part in (parent, transform):
                if (chosen := part.assignment[0, part.classes.members[0][g]]) >= 0:
                    a, b = part.matrices[0][chosen, :, :-1], part.matrices[0][chosen, :, -1]
                    if part.kind in ("cmllr", "mllrcov"):
                        x, scale = x @ a.T + b, scale * abs(np.linalg.det(a))
                    mean = a @ mean + b if part.kind in ("mllrmean", "mllrcov") else mean
                    variance = variance * np.diag(a) if part.kind == "mllrvar" else variance
            total += scale * multivariate_normal(mean, variance).pdf(x)
        np.testing.assert_allclose(state_scores(adapted, state, frames), np.log(total), 1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_exported_transforms_fit_the_exported_model(tmp_path, kind):
    model, rng = random_model(projected=True, columns=[[0, 1], [2, 3, 4, 5]]), np.random.default_rng(0)
    model = Transform.shared("semit", *(random_matrices(rng, 1, size)[0] for size in (2, 4))).apply(model)
    transform = random_transform(model, "cmllr", 1, random_transform(model, kind))
    again = round_trip(model, tmp_path / "set")
    write_transforms({"s": transform}, tmp_path / "speakers", htk=True, model=model)
    assert_same_scores(
        transform.apply(model), read_transforms(tmp_path / "speakers", again)["s"].apply(again)
    )


def test_own_files_and_awkward_names(tmp_path):
    model = random_model()
    transform = random_transform(model, "mllrmean", 1, random_transform(model, "cmllr"))
    speakers = ["../up", "a.b", "é 1"]
    write_transforms(dict.fromkeys(speakers, transform), tmp_path / "out")
    found = read_transforms([tmp_path / "out"], model)
    assert sorted(found) == speakers and "other" not in found
    assert_same_scores(transform.apply(model), found["../up"].apply(model))
    with pytest.raises(InputError, match="made for a model with other states"):
        read_transforms(tmp_path / "out", random_model(5))["a.b"]


def test_a_global_transform_fits_any_model_of_its_size(tmp_path):
    transform = Transform.shared("cmllr", 2 * np.eye(6, 7))
    write_transforms({"s": transform}, tmp_path, htk=True)
    assert (
        read_transforms(tmp_path, random_model(7))["s"].apply(random_model(8)).streams[0].spaces[0, 0, 0] == 2
    )
    with pytest.raises(WfstAsrError, match="streams of size"):
        transform.apply(random_model(columns=[[0, 1]]))
    with pytest.raises(ValueError, match="singular"):
        Transform.shared("cmllr", np.zeros((2, 3)))


def test_a_speakers_files_in_one_folder(shared, ml, tmp_path):
    xforms = shared / "htk/xforms"
    for name in (
        "cascade/fcaw.cascade.gz",
        "cmllrg/fcaw.cmllrg.gz",
        "classes/rtree.base.gz",
        "classes/global",
    ):
        shutil.copy(xforms / name, tmp_path)
    (tmp_path / "empty.cascade").write_text("")
    found = read_transforms(tmp_path, ml)
    assert list(found) == ["empty", "fcaw"]
    assert [part.kind for part in found["fcaw"].chain()] == ["cmllr", "mllrmean"]
    with pytest.raises(InputError, match="cut short"):
        found["empty"]
    shutil.copy(xforms / "cmllr/fcaw.cmllr.gz", tmp_path)
    with pytest.raises(InputError, match="for one speaker"):
        read_transforms(tmp_path, ml)["fcaw"]
    with pytest.raises(InputError, match="no HMM named"):
        read_htk_transform(xforms / "cmllr/fcaw.cmllr.gz", load(shared, "mono"))


@pytest.mark.parametrize("binary", [False, True])
def test_regression_trees(shared, ml, tmp_path, binary):
    tree = read_regression_tree(shared / "htk/xforms/classes/rtree.tree", ml)
    assert tree.coverage()[0].all() and tree.coverage().sum() == 8 + 2 + 3 * 5 + 4 * 2
    write_regression_tree(tree, tmp_path / "r.tree", ml, binary=binary)
    again = RegressionTree.from_tree(read_regression_tree(tmp_path / "r.tree", ml).to_tree())
    assert np.array_equal(again.coverage(), tree.coverage())
    assert np.array_equal(again.classes.members, tree.classes.members)
    write_base_classes(BaseClasses(), tmp_path / "global", ml, binary=binary)
    assert read_base_classes(tmp_path / "global", ml).members is None


HTK_TRANSFORM = """~a "s.x"
<ADAPTKIND> BASE <BASECLASS> ~b "two" <XFORMSET> <XFORMKIND> MLLRMEAN <NUMXFORMS> 1
<LINXFORM> 1 <VECSIZE> 2 <OFFSET> <BIAS> 2 1 1 <BLOCKINFO> 1 2 <BLOCK> 1 <XFORM> 2 2 1 0 0 1
<XFORMWGTSET> <CLASSXFORM> 1 1 <CLASSXFORM> 2 0"""


def test_classes_inside_the_model_set_count_defunct_components(tmp_path):
    model = from_text(tmp_path, EVERY_MACRO)
    (tmp_path / "s.x").write_text(HTK_TRANSFORM)
    stream = read_transforms(tmp_path, model)["s"].apply(model).streams[0]
    assert stream.means[stream.mean_of[stream.gaussians[:2]]].tolist() == [[0.5, -0.5], [1.5, 0.5]]
    (tmp_path / "s.x").write_text(HTK_TRANSFORM.replace("<XFORMSET>", '<PARENTXFORM> ~a "s.x" <XFORMSET>'))
    with pytest.raises(InputError, match="its own parent"):
        read_transforms(tmp_path, model)["s"]


def test_damaged_files_parse_or_raise_our_error(tmp_path):
    model, path = from_text(tmp_path, EVERY_MACRO), tmp_path / "bad"
    classes = EVERY_MACRO[EVERY_MACRO.index("~b") :]
    opened = 0
    for text, read in ((classes + HTK_TRANSFORM, read_htk_transform), (classes, read_regression_tree)):
        for data in mutations(text.encode(), 400):
            path.write_bytes(data)
            with contextlib.suppress(WfstAsrError):
                opened += bool(read(path, model))
    assert 0 < opened < 600
