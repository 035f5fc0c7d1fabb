from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from tests.search.marked_cases import random_model
from tests.statistics.training_cases import training_set
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.discriminative import Retrained, discriminative_statistics
from wfst_asr.statistics.options import Criterion
from wfst_asr.training.discriminative import iterate, train_discriminatively
from wfst_asr.training.ebw import discriminative_update, ebw
from wfst_asr.training.maximum_likelihood import EVERYTHING, update
from wfst_asr.training.options import Smoothing

FREE = Smoothing(tau=0, tau_weights=0, tau_transitions=0, min_count=0, min_state_count=0)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return training_set(tmp_path_factory.mktemp("set"), random_model(0), count=20)


def statistics(case, model, kind="mpe"):
    return discriminative_statistics(case.speech, model, case.lattices, Criterion(kind), competing=True)


def assert_close(one, other, parameters=EVERYTHING, tolerance=1e-3):
    for name in parameters:
        ours, theirs = (
            np.exp(model.transition_scores) if name == "transitions" else getattr(model.streams[0], name)
            for model in (one, other)
        )
        np.testing.assert_allclose(ours, theirs, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("e", [0.0, 2.0])
def test_gaussians_follow_the_formula_with_the_least_safe_constant(case, e):
    model = random_model(0)
    sums, old = statistics(case, model, "mmi"), model.streams[0]
    new = ebw(model, *sums[:3], replace(FREE, e=e)).streams[0]
    above, below = sums.numerator.streams[0], sums.denominator.streams[0]
    for g in np.flatnonzero(above.counts > 0.01):

        def estimate(d, g=g):
            count = above.counts[g] - below.counts[g] + d
            mean = (above.sums[g] - below.sums[g] + d * old.means[g]) / count
            squares = above.squares[g] - below.squares[g] + d * (old.means[g] ** 2 + old.variances[g])
            return mean, squares / count - mean**2, count

        low, high = 0.0, 1e4
        for _ in range(60):
            _, variance, count = estimate(middle := (low + high) / 2)
            low, high = (low, middle) if count > 0 and variance.min() > 0 else (middle, high)
        mean, variance, _ = estimate(max(2 * high, e * below.counts[g]))
        np.testing.assert_allclose(new.means[g], mean, atol=1e-4)
        np.testing.assert_allclose(new.variances[g], np.maximum(variance, 0.01), atol=1e-4)


def test_weights_maximise_their_auxiliary_function(case):
    model = random_model(0)
    sums = statistics(case, model, "mmi")
    old, new = (one.streams[0].weights.reshape(-1, 2) for one in (model, ebw(model, *sums[:3], FREE)))
    above, below = (part.streams[0].component_counts.reshape(-1, 2) for part in sums[:2])
    for state in np.flatnonzero(above.sum(axis=1) > 1):

        def loss(weight, state=state):
            pair = np.array([weight, 1 - weight])
            return (below[state] * pair / old[state] - above[state] * np.log(pair)).sum()

        assert new[state, 0] == pytest.approx(minimize_scalar(loss, bounds=(0, 1)).x, abs=1e-4)


@pytest.mark.parametrize("kind", ["mmi", "bmmi", "mpe", "mwe"])
@pytest.mark.parametrize(
    "options", [{}, {"tying": "crossed", "spaces": 2}, {"tying": "mixtures", "streams": 2}]
)
def test_each_iteration_raises_the_criterion(case, kind, options):
    model, criterion = random_model(0, **options), Criterion(kind)
    smoothing = Smoothing(tau=5, centre="current", min_count=1)
    steps = train_discriminatively(case.speech, model, case.lattices, criterion, smoothing, iterations=5)
    assert (np.diff([step.figures.criterion for step in steps]) > 0).all()


@pytest.mark.parametrize("name", EVERYTHING)
def test_each_kind_of_parameter_raises_it_alone(case, name):
    model, smoothing = random_model(0, tying="crossed"), replace(FREE, parameters=(name,))
    first, second = train_discriminatively(
        case.speech, model, case.lattices, Criterion("mmi"), smoothing, iterations=2
    )
    assert second.figures.criterion > first.figures.criterion
    assert_close(first.model, model, set(EVERYTHING) - {name}, 0)


def test_strong_smoothing_gives_its_centre(case):
    # Every state is in use.
    states = np.append(np.arange(21) % 9, -1).reshape(11, 2)
    model, prior = replace(random_model(0), hmm_states=states), random_model(5)
    sums = statistics(case, model)
    strong = replace(FREE, tau=1e8, tau_weights=1e8, tau_transitions=1e8, mmi_tau=0)
    seen = sums.likelihood.streams[0].counts[:, None]

    def updated(prior=None, **changes):
        return discriminative_update(
            model, *sums[:3], replace(strong, **changes), competing=sums.competing, prior=prior
        )

    assert_close(updated(), update(model, sums.likelihood, min_count=0))
    assert_close(updated(centre="current"), model)
    mmi = statistics(case, model, "mmi")
    assert_close(updated(centre="mmi"), ebw(model, *mmi[:3], FREE), ("means", "variances"))
    assert_close(updated(prior), prior, ("means", "variances"))
    assert_close(updated(prior, prior_tau_weights=1e8, prior_tau_transitions=1e8), prior)
    means = (sums.likelihood.streams[0].sums + 25 * prior.streams[0].means) / (seen + 25)
    mixed = 0.75 * means + 0.25 * prior.streams[0].means
    np.testing.assert_allclose(updated(prior, prior_share=0.25).streams[0].means, mixed, atol=1e-3)
    np.testing.assert_allclose(
        updated(prior, prior_share=0.25, centre="mmi", mmi_tau=1e8).streams[0].means, mixed, atol=1e-3
    )


def test_what_has_little_data_is_kept(case):
    model = random_model(0)
    sums = statistics(case, model)
    counts = sums.likelihood.streams[0].counts
    new = discriminative_update(model, *sums[:3], Smoothing(min_count=np.median(counts), min_state_count=1e6))
    changed = (new.streams[0].means != model.streams[0].means).any(axis=1)
    np.testing.assert_array_equal(changed, counts >= np.median(counts))
    assert_close(new, model, ("weights", "transitions"), 1e-6)


def test_single_pass_retraining_follows_a_change_of_features(case):
    """With the features doubled and shifted, so is the whole update."""
    model = random_model(0)

    def doubled(one):
        stream = one.streams[0]
        stream = replace(stream, means=2 * stream.means + 1, variances=4 * stream.variances)
        return replace(one, streams=(stream,), projection=np.column_stack([2 * np.eye(4), np.ones(4)]))

    arguments = case.speech, model, case.lattices, Criterion()
    retrained = iterate(*arguments, target=Retrained(doubled(model), case.speech)).model
    assert_close(retrained, doubled(iterate(*arguments).model))


def test_settings_that_cannot_work_are_refused(case):
    arguments = case.speech, random_model(0), case.lattices
    with pytest.raises(WfstAsrError, match="same states"):
        iterate(*arguments, Criterion(), prior=random_model(0, streams=2))
    with pytest.raises(WfstAsrError, match="only MPE and MWE"):
        iterate(*arguments, Criterion("mmi"), Smoothing(centre="mmi"))
    for options in ({"tau": -1}, {"e": np.nan}, {"centre": "mpe"}, {"parameters": ("mean",)}):
        with pytest.raises(WfstAsrError):
            Smoothing(**options)
