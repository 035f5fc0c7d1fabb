"""The methods that give a new model: semi-tying, HLDA, MAP, groups and single-pass retraining."""

from dataclasses import replace

import numpy as np
import pytest

from tests.acoustic.small_sets import random_matrices
from tests.adaptation.synthetic import STRUCTURES, feature_set, likelihood, model_of, speech_of
from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.adaptation.groups import group_models, select_models, two_groups
from wfst_asr.adaptation.heteroscedastic_lda import hlda
from wfst_asr.adaptation.map import map_update
from wfst_asr.adaptation.semi_tied import class_semi_tied, global_semi_tied
from wfst_asr.adaptation.single_pass import retrain, unadapted_model
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.training.maximum_likelihood import update


def rotations(count, size):
    return random_matrices(np.random.default_rng(3), count, size) * np.append(np.ones(size), 0)


def with_means(model, change):
    return replace(model, streams=tuple(replace(s, means=change(s.means)) for s in model.streams))


@pytest.mark.parametrize("structure", STRUCTURES[:4])
def test_global_semi_tying_finds_the_rotation(tmp_path, structure):
    model = model_of(structure)
    model = replace(model, stream_weights=np.ones_like(model.stream_weights))
    truth = Transform.shared("mllrcov", *(rotations(1, s.dimension)[0] for s in model.streams))
    speech, evidence = speech_of(tmp_path, {"s": truth.apply(model)})
    found, values = model, [likelihood(speech, model, evidence)]
    for _ in range(3):
        found = global_semi_tied(speech, found, evidence)
        values.append(likelihood(speech, found, evidence))
    assert np.diff(values).min() > -1e-5
    own = found.projection[np.ix_(found.streams[0].columns, model.streams[0].columns)]
    assert np.abs(own - truth.matrices[0][0, :, :-1]).max() < 0.04


def test_semi_tying_by_class_finds_each_rotation(tmp_path):
    model = model_of()
    classes = BaseClasses.for_model(model, [np.arange(24) // 12])
    truth = Transform("mllrcov", (rotations(2, 6),), [[0, 1]], classes).apply(model)
    speech, evidence = speech_of(tmp_path, {"s": truth}, 40_000)
    for _ in range(3):
        model = class_semi_tied(speech, model, evidence, classes)
    ours, theirs = (each.streams[0].spaces[each.streams[0].space_of] for each in (model, truth))
    assert np.abs(ours - theirs).max() < 0.04


@pytest.mark.parametrize("structure", STRUCTURES[:4])
def test_hlda_drops_the_directions_that_tell_nothing(tmp_path, structure):
    model = model_of(structure)
    size = model.streams[0].dimension
    useful = np.arange(size) % 3 != 1
    streams = [
        replace(s, means=s.means * useful, variances=np.where(useful, s.variances, 4)) for s in model.streams
    ]
    model, matrix = replace(model, streams=tuple(streams)), rotations(1, size)[0]
    mixed = Transform.shared("cmllr", *[matrix] * len(streams)).apply(model)
    speech, evidence = speech_of(tmp_path, {"s": mixed})
    found = hlda(speech, model, evidence, [useful.sum()] * len(streams), iterations=6)
    rows = found.projection[np.ix_(found.streams[0].columns, model.streams[0].columns)]
    shares = (rows @ np.linalg.inv(matrix[:, :-1])) ** 2
    assert found.dimension == 4 and shares[:, ~useful].sum() < 1e-3 * shares.sum()


@pytest.mark.parametrize("structure", STRUCTURES)
def test_map_runs_from_the_prior_to_maximum_likelihood(tmp_path, structure):
    model = model_of(structure)
    speech, evidence = speech_of(tmp_path, {"s": with_means(model, lambda means: means + 0.4)}, 5000)
    statistics = speech.statistics(model, evidence)
    ends = (map_update(model, statistics, tau=0), update(model, statistics, min_count=0))
    for ours, theirs in (ends, (map_update(model, statistics, tau=1e10), model)):
        for name in ("means", "variances", "weights"):
            assert np.allclose(getattr(ours.streams[0], name), getattr(theirs.streams[0], name), atol=1e-3)
    values = [likelihood(speech, map_update(model, statistics, tau=tau), evidence) for tau in (1e4, 300, 10)]
    assert likelihood(speech, model, evidence) < values[0] < values[1] < values[2]


def test_a_map_mean_is_the_weighted_average(tmp_path):
    model = model_of()
    speech, evidence = speech_of(tmp_path, {"s": model}, 200)
    statistics = speech.statistics(model, evidence)
    sums, old = statistics.streams[0], model.streams[0]
    new = map_update(model, statistics, tau=7, parameters=["means"]).streams[0]
    assert np.allclose(new.means, (7 * old.means + sums.sums) / (7 + sums.counts[:, None]), atol=1e-5)
    assert np.array_equal(new.variances, old.variances)


def test_groups_are_found_trained_and_selected(tmp_path):
    model = model_of()
    sides = {"f1": 0.4, "m1": -0.4, "f2": 0.5, "m2": -0.3}
    models = {name: with_means(model, lambda means, side=side: means + side) for name, side in sides.items()}
    speech, evidence = speech_of(tmp_path, models, 1500)
    groups = two_groups(speech, model, evidence)
    assert groups["f1"] == groups["f2"] != groups["m1"] == groups["m2"]
    trained = group_models(speech, model, evidence, {"f1": "f", "m1": "m"})
    assert select_models(speech, list(trained.values()), evidence) == {"f1": 0, "m1": 1, "f2": 0, "m2": 1}


@pytest.mark.parametrize("structure", STRUCTURES[:4])
def test_single_pass_retraining_follows_the_new_features(tmp_path, structure):
    model = model_of(structure)
    speech, evidence = speech_of(tmp_path / "old", {"s": model})
    frames = speech.features.load("s")
    new = retrain(speech, model, evidence, feature_set(tmp_path / "new", {"s": 3 * frames[:-1] + 5}))
    same = update(model, speech.statistics(model, evidence))
    used = np.unique(model.streams[0].mean_of[model.streams[0].gaussians])
    assert np.median(np.abs(new.streams[0].means - 3 * same.streams[0].means - 5)[used]) < 0.05
    with pytest.raises(WfstAsrError, match="frames"):
        retrain(speech, model, evidence, feature_set(tmp_path / "short", {"s": frames[:100]}))


def test_the_unadapted_twin_covers_all_the_speakers(tmp_path):
    model = model_of()
    shifts = {
        name: Transform.shared("cmllr", np.column_stack([np.eye(6), np.full(6, b)]))
        for name, b in (("a", 1), ("b", -3))
    }
    speech, evidence = speech_of(tmp_path, {name: shift.apply(model) for name, shift in shifts.items()})
    twin, own = (
        unadapted_model(replace(speech, transforms=shifts), model, evidence).streams[0],
        model.streams[0],
    )
    assert np.mean(twin.means - own.means) == pytest.approx(1, abs=0.05)
    assert np.mean(twin.variances - own.variances) == pytest.approx(4, abs=0.1)
