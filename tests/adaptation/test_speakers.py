from dataclasses import replace

import numpy as np
import pytest

from tests.acoustic.small_sets import random_matrices
from tests.adaptation.synthetic import STRUCTURES, likelihood, model_of, speech_of
from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.adaptation.clusters import ClusterEstimator, estimate_clusters
from wfst_asr.adaptation.methods import method_from_tree, method_to_tree
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.adaptation.regression_classes import regression_tree
from wfst_asr.adaptation.speakers import estimate_transforms
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.scatter import weighted_scatter

KINDS = ["cmllr", "mllrmean", "mllrvar", "mllrcov"]


def unbiased(kind="cmllr", **options):
    return TransformOptions(kind, silence_weight=1, prior_count=0, class_prior_count=0, **options)


def known(kind, model, seed=1, parent=None):
    rng = np.random.default_rng(seed)
    matrices = [random_matrices(rng, 1, stream.dimension)[0] for stream in model.streams]
    for matrix in matrices:
        if kind == "mllrvar":
            matrix[:] = np.eye(*matrix.shape) * rng.uniform(0.6, 1.6, (len(matrix), 1))
        matrix[:, -1] *= 5 * (kind != "mllrcov")
    return Transform.shared(kind, *matrices, parent=parent)


def test_scatter_is_the_sum_of_outer_products():
    weights, left, right = np.random.default_rng(0).normal(size=(3, 500, 5))
    products = np.einsum("nk,na,nb->kab", weights, left, right)
    assert np.allclose(weighted_scatter(weights, left, right), (products + products.mT) / 2, atol=1e-3)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_known_transform_is_recovered_and_no_pass_lowers_the_likelihood(tmp_path, kind, structure):
    model = model_of(structure)
    truth = known(kind, model)
    speech, evidence = speech_of(tmp_path, {"s": truth.apply(model)})
    values = [likelihood(speech, model, evidence)]
    for _ in range(4):
        speech = replace(speech, transforms=estimate_transforms(speech, model, evidence, unbiased(kind)))
        values.append(likelihood(speech, model, evidence, speech.transforms))
    assert np.diff(values).min() > -1e-6
    assert values[-1] > likelihood(speech, model, evidence, {"s": truth}) - 1e-4
    assert speech.transforms["s"].parent is None
    for ours, theirs in zip(speech.transforms["s"].matrices, truth.matrices, strict=True):
        assert np.abs(ours - theirs).max() < 0.08


def test_a_child_is_estimated_in_its_parents_space(tmp_path):
    model = model_of()
    parent = known("cmllr", model, 2)
    truth = known("mllrmean", model, parent=parent)
    speech, evidence = speech_of(tmp_path, {"s": truth.apply(model)})
    speech = replace(speech, transforms={"s": parent})
    found = estimate_transforms(speech, model, evidence, unbiased("mllrmean", iterations=3))["s"]
    assert found.parent is parent
    assert np.abs(found.matrices[0] - truth.matrices[0]).max() < 0.05
    again = estimate_transforms(speech, model, evidence, unbiased(cascade=True, iterations=2))["s"]
    assert again.parent is parent


def test_classes_get_their_own_transforms_or_back_off(tmp_path):
    model = model_of()
    classes = BaseClasses.for_model(model, [np.minimum(np.arange(24) // 11, 2)])
    matrices = random_matrices(np.random.default_rng(0), 3, 6)
    speech, evidence = speech_of(
        tmp_path, {"s": Transform("cmllr", (matrices,), [[0, 1, 2]], classes).apply(model)}
    )
    found = estimate_transforms(
        speech, model, evidence, unbiased(classes=classes, class_count=5000, iterations=3)
    )["s"]
    ours = found.matrices[0][found.assignment[0]]
    assert np.abs(ours[:2] - matrices[:2]).max() < 0.06
    options = unbiased(classes=classes, class_count=1e6)
    assert estimate_transforms(speech, model, evidence, options)["s"].assignment.tolist() == [[0, 0, 0]]


def test_blocks_and_bias_limit_the_matrix(tmp_path):
    model = model_of()
    speech, evidence = speech_of(tmp_path, {"s": known("cmllr", model).apply(model)}, 2000)
    found = estimate_transforms(speech, model, evidence, unbiased(blocks=(2, 4), bias=False))["s"]
    assert np.count_nonzero(found.matrices[0]) == 2 * 2 + 4 * 4
    with pytest.raises(WfstAsrError, match="don't fit"):
        estimate_transforms(speech, model, evidence, unbiased(blocks=(2, 3)))


@pytest.mark.parametrize("kind", KINDS)
def test_little_data_gives_a_diagonal_transform_or_none(tmp_path, kind):
    model, options = model_of(), TransformOptions(kind, silence_weight=1)
    speech, evidence = speech_of(tmp_path / "a", {"s": model}, 60)
    matrix = estimate_transforms(speech, model, evidence, options)["s"].matrices[0][0]
    assert np.count_nonzero(matrix[:, :-1]) == 6 and np.abs(matrix - np.eye(6, 7)).max() < 0.3
    speech, evidence = speech_of(tmp_path / "b", {"s": model}, 5)
    assert estimate_transforms(speech, model, evidence, options) == {}


def test_constant_features_give_no_wild_transform(tmp_path):
    model = model_of()
    speech, evidence = speech_of(tmp_path, {"s": model}, 1000, change=np.ones_like)
    assert estimate_transforms(speech, model, evidence, unbiased()) == {}
    found = estimate_transforms(speech, model, evidence, TransformOptions(silence_weight=1))["s"]
    assert np.abs(found.matrices[0]).max() < np.sqrt(1 + 1000 / TransformOptions.prior_count)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_regression_tree_covers_each_stream_with_silence_apart(tmp_path, structure):
    model = model_of(structure)
    tree = regression_tree(model, 4)
    assert tree.classes.count == 4 * len(model.streams) and tree.coverage()[0].all()
    if structure != "tied mixtures":
        silent = model.silence_states()[model.streams[0].component_states()]
        members = tree.classes.members[0]
        assert not set(members[silent]) & set(members[~silent])
    speech, evidence = speech_of(tmp_path, {"s": known("cmllr", model).apply(model)}, 5000)
    options = method_from_tree(method_to_tree(unbiased(classes=tree)))
    fine, coarse = (estimate_transforms(speech, model, evidence, each) for each in (options, unbiased()))
    assert likelihood(speech, model, evidence, fine) > likelihood(speech, model, evidence, coarse)
    assert regression_tree(model, 1000).classes.count <= model.gaussian_count


@pytest.mark.parametrize("structure", STRUCTURES)
def test_clusters_recover_the_direction_in_which_speakers_differ(tmp_path, structure):
    model, rng = model_of(structure), np.random.default_rng(0)
    classes = BaseClasses.for_model(model, [np.arange(24) // 2 % 2] * len(model.streams))
    offsets = [rng.normal(size=(2, stream.dimension, 1)) / 3 for stream in model.streams]

    def speaker(weight):
        eyes = np.tile(np.eye(offsets[0].shape[1]), (2, 1, 1))
        matrices = tuple(np.concatenate([eyes, weight * offset], axis=2) for offset in offsets)
        return Transform("cmllr", matrices, [[0, 1]] * len(offsets), classes)

    truth = {f"s{number}": speaker(weight) for number, weight in enumerate([-1.5, -0.5, 0.5, 1.5])}
    speech, evidence = speech_of(tmp_path, {name: each.apply(model) for name, each in truth.items()}, 3000)
    values = [likelihood(speech, model, evidence)]
    for _ in range(3):
        clusters, transforms, weights = estimate_clusters(speech, model, evidence, classes, 1)
        speech = replace(speech, transforms=transforms)
        values.append(likelihood(speech, model, evidence, transforms))
    assert np.diff(values).min() > -1e-5 and values[-1] > likelihood(speech, model, evidence, truth) - 1e-3
    assert abs(np.corrcoef(np.ravel(list(weights.values())), np.arange(4))[0, 1]) > 0.99
    estimator = ClusterEstimator(model, method_from_tree(method_to_tree(clusters)))
    anew = estimate_transforms(speech, model, evidence, estimator)["s0"]
    assert anew.parent is None and np.abs(anew.matrices[0] - truth["s0"].matrices[0]).max() < 0.1


@pytest.mark.parametrize("options", ["--class-count 5", "--kind mllrvar --blocks 2,3", "-C cfg --classes 8"])
def test_the_command_refuses_options_without_effect(cli, tmp_path, options):
    given = options.split()
    outcome = cli("adapt", tmp_path, "--model", "model", "--dict", "dict", "-o", tmp_path / "out", *given)
    assert outcome.status == 2 and given[-2] in outcome.err
