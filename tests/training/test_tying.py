from dataclasses import replace

import numpy as np
import pytest

from tests.acoustic.gaussian.test_scoring import state_scores
from tests.graph.cases import STATES, random_model
from tests.training.test_maximum_likelihood import evidence, statistics_of
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.training import share, split_streams, tie_mixtures, update

PHONE_OF_STATE = np.array([0, 0, 0, 1, 1, 2, 2])


def monophones(**options):
    """Three phones with states of their own."""
    model = random_model(3, **options)
    states = [[0, 1, 2], [3, 4, -1], [5, 6, -1]]
    matrices = tuple(np.diag([0, *[0.5] * n, 0]) + np.diag([1, *[0.5] * n], 1) for n in (3, 2, 2))
    silence = replace(model.context.silence, phone=None, short_pause=None, required_at_ends=False)
    context = replace(
        model.context, phones=("a", "b", "c"), table=np.arange(3).reshape(1, 1, 3, 1), silence=silence
    )
    parts = {"hmm_states": states, "hmm_transitions": np.arange(3), "hmm_names": context.phones}
    return replace(model, transitions=matrices, context=context, **parts)


def likelihoods(model, features, occupancies, iterations=4):
    curve = []
    for _ in range(iterations):
        statistics = statistics_of(model, features, occupancies)
        model = update(model, statistics)
        curve.append(statistics.log_likelihood)
    return model, np.array(curve)


def test_streams_of_single_gaussians_multiply_to_the_whole():
    model = monophones()
    one = replace(
        model.streams[0], offsets=np.arange(STATES + 1), gaussians=np.arange(STATES), weights=[1] * STATES
    )
    model, features = replace(model, streams=(one,)), evidence(model)[0]
    whole = state_scores(model, features)
    assert state_scores(split_streams(model, [2, 1, 2]), features) == pytest.approx(whole)
    assert state_scores(split_streams(model, [2, 3], [0.5, 0.5]), features) == pytest.approx(whole / 2)


@pytest.mark.parametrize("parameter", ["means", "variances"])
@pytest.mark.parametrize(
    ("level", "groups"),
    [("state", np.arange(STATES)), ("phone", PHONE_OF_STATE), ("global", 0 * PHONE_OF_STATE)],
)
def test_each_group_gets_one_parameter_and_keeps_it_in_training(parameter, level, groups):
    model = monophones(streams=2)
    data = evidence(model)
    model, curve = likelihoods(share(model, statistics_of(model, *data), parameter, level), *data)
    assert (np.diff(curve) > -1e-2).all()
    for stream in model.streams:
        index = (stream.mean_of if parameter == "means" else stream.variance_of)[stream.gaussians]
        pairs = set(zip(groups[stream.component_states()], index, strict=True))
        assert len(pairs) == len(getattr(stream, parameter)) == groups.max() + 1 == len(set(index))


def test_sharing_can_be_limited_to_some_phones_and_keeps_what_was_shared():
    model = monophones()
    data, phones = evidence(model), PHONE_OF_STATE[model.streams[0].component_states()]
    model = share(model, statistics_of(model, *data), "variances", "global", phones=["a", "c"])
    assert len(model.streams[0].variances) == 1 + (phones == 1).sum()
    model = share(model, statistics_of(model, *data), "variances", "state")
    assert len(model.streams[0].variances) == 1 + 2


@pytest.mark.parametrize(("level", "books"), [("global", 1), ("phone", 3)])
def test_tied_mixtures_share_a_codebook_and_train(level, books):
    model = monophones(streams=2)
    data = evidence(model)
    model = tie_mixtures(model, statistics_of(model, *data), [2, 1], level=level)
    for stream, size in zip(model.streams, [2, 1], strict=True):
        first = size * PHONE_OF_STATE * (books > 1)
        assert stream.gaussians.reshape(STATES, size).tolist() == (first[:, None] + np.arange(size)).tolist()
        assert stream.weights.reshape(STATES, size).sum(axis=1) == pytest.approx(1)
    assert (np.diff(likelihoods(model, *data)[1]) > 0).all()


def test_a_codebook_with_room_for_every_gaussian_loses_little():
    data = evidence(monophones())
    model, curve = likelihoods(monophones(), *data)
    tied = tie_mixtures(model, statistics_of(model, *data), 100)
    assert tied.gaussian_count == model.gaussian_count
    assert likelihoods(tied, *data)[1][-1] > curve[-1] - 0.1 * len(data[0])


def test_impossible_requests_are_refused():
    model = monophones()
    statistics = statistics_of(model, *evidence(model))
    for attempt, cause in [
        (lambda: split_streams(model, [2, 2]), "add up to 5"),
        (lambda: split_streams(model, [2, 3], [1]), "weight"),
        (lambda: split_streams(monophones(streams=2), [2, 3]), "already"),
        (lambda: split_streams(monophones(spaces=1), [2, 3]), "transforms"),
        (lambda: tie_mixtures(model, statistics, [4, 4]), "each of the 1 streams"),
        (lambda: share(model, statistics, "means", "word"), "level"),
        (lambda: share(model, statistics, "means", "state", phones=["zh"]), "zh"),
    ]:
        with pytest.raises(WfstAsrError, match=cause):
            attempt()
