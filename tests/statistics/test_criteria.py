from dataclasses import replace

import numpy as np
import pytest

from tests.lattice.cases import random_lattice, routes
from tests.search.marked_cases import random_model
from tests.statistics.training_cases import enumerated, training_set
from wfst_asr.acoustic.gaussian.classes import BaseClasses
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.statistics.competitors import training_lattice, without_sentence
from wfst_asr.statistics.discriminative import discriminative_statistics
from wfst_asr.statistics.lattice_store import LatticeStore
from wfst_asr.statistics.options import Criterion

CRITERIA = [
    Criterion("mmi"),
    Criterion("bmmi", boost=0.3),
    Criterion("bmmi", "exact", boost=0.3),
    Criterion("mpe", "approximate", scale=0.2),
    Criterion("mpe", "approximate", insertion=-0.8),
    Criterion("mpe", "exact"),
    Criterion("mpe", "frame"),
    Criterion("mwe", "approximate"),
    Criterion("mwe", "exact"),
    Criterion("mpe", boost=0.25),
]


def slopes(model, numerator, denominator, scale, rng):
    """For each kind of parameter: the model moved by a step in a random direction, and the slope."""
    for number, stream in enumerate(model.streams):
        above, below = numerator.streams[number], denominator.streams[number]
        net = {name: scale * (value - getattr(below, name)) for name, value in vars(above).items()}
        counts, weights = net["counts"][:, None], model.stream_weights[0, number]
        means, variances = stream.means[stream.mean_of], stream.variances[stream.variance_of]
        scatter = net["squares"] - 2 * means * net["sums"] + counts * means**2
        gradients = {
            "means": ((net["sums"] - counts * means) / variances, stream.mean_of),
            "variances": ((scatter / variances - counts) / (2 * variances), stream.variance_of),
            "weights": (net["component_counts"] / stream.weights, slice(None)),
        }
        for name, (gradient, tying) in gradients.items():
            change = rng.uniform(-1, 1, getattr(stream, name).shape)

            def moved(step, name=name, change=change, number=number, stream=stream):
                streams = list(model.streams)
                streams[number] = replace(stream, **{name: getattr(stream, name) + step * change})
                return replace(model, streams=tuple(streams))

            yield moved, weights * (gradient * change[tying]).sum()
    changes = [rng.uniform(-1, 1, matrix.shape) for matrix in model.transitions]
    pairs = list(zip(model.transitions, changes, strict=True))
    yield (
        lambda step: replace(model, transitions=[matrix * np.exp(step * change) for matrix, change in pairs]),
        scale * (numerator.transitions - denominator.transitions) @ np.concatenate(changes, axis=None),
    )


def check(case, model, criterion):
    sums = discriminative_statistics(case.speech, model, case.lattices, criterion)
    assert sums.figures.value == pytest.approx(enumerated(case, model, criterion), abs=1e-4)
    assert sums.likelihood.frames == pytest.approx(case.speech.frame_count, rel=1e-4)
    sizes, step = [], 2e-3
    for moved, slope in slopes(model, *sums[:2], criterion.scale or 1 / 3, np.random.default_rng(0)):
        ahead, behind = (enumerated(case, moved(sign * step), criterion) for sign in (1, -1))
        assert slope == pytest.approx((ahead - behind) / (2 * step), rel=2e-3, abs=1e-3)
        sizes.append(abs(slope))
    assert np.median(sizes) > 0.01


@pytest.mark.parametrize("criterion", CRITERIA, ids=lambda criterion: f"{criterion.kind}-{criterion.error}")
def test_value_by_enumeration_and_gradient_by_finite_differences(tmp_path, criterion):
    model = random_model(1)
    check(training_set(tmp_path, model, seed=CRITERIA.index(criterion)), model, criterion)


@pytest.mark.parametrize(
    "options", [{"tying": "mixtures", "streams": 2}, {"tying": "crossed"}, {"spaces": 2}]
)
def test_the_gradient_with_streams_tying_and_semi_tied_classes(tmp_path, options):
    model = random_model(2, **options)
    model = replace(model, stream_weights=np.tile(model.stream_weights[0], (model.state_count, 1)))
    check(training_set(tmp_path, model), model, Criterion())


def test_the_gradient_under_a_projection(tmp_path):
    model, rng = random_model(3, streams=2), np.random.default_rng(0)
    model = replace(
        model,
        streams=model.streams[:1],
        stream_weights=np.ones((9, 1)),
        projection=rng.normal(0, 0.5, (2, 5)),
    )
    check(training_set(tmp_path, model), model, Criterion("mmi"))


@pytest.mark.parametrize("kinds", [["cmllr"], ["mllrmean"], ["cmllr", "mllrmean", "mllrvar", "mllrcov"]])
def test_the_gradient_under_speakers_transforms(tmp_path, kinds):
    model, rng, transforms = random_model(4), np.random.default_rng(0), {}
    classes = BaseClasses.for_model(model, [rng.integers(0, 3, model.gaussian_count)])
    for speaker in ("speaker0", "speaker1"):
        for kind in kinds:
            matrices = np.eye(4, 5) + rng.normal(0, 0.15, (2, 4, 5))
            transforms[speaker] = Transform(
                kind, (matrices,), [[0, 1, -1]], classes, parent=transforms.get(speaker)
            )
    case = training_set(tmp_path, model)
    check(case._replace(speech=replace(case.speech, transforms=transforms)), model, Criterion())


@pytest.mark.parametrize("seed", range(40))
def test_the_reference_is_in_the_denominator_once(seed):
    lattice = random_lattice(seed, nodes=6)
    every = routes(lattice)
    route = every[seed % len(every)]
    joined = training_lattice(lattice.select(np.array(route.links)), lattice)
    flags = joined.link_fields["reference"]
    found = sorted((one.ids, one.score, *set(flags[one.links].tolist())) for one in routes(joined))
    wanted = [(one.ids, one.score, one is route) for one in every if one.words != route.words or one is route]
    assert found == sorted(wanted)
    names = {n: lattice.marks.row(link) for link, n in enumerate(lattice.link_fields["id"])}
    assert all(joined.marks.row(link) == names[n] for link, n in enumerate(joined.link_fields["id"]))
    assert without_sentence(lattice, [*route.words, "Z"]) is lattice
    assert without_sentence(lattice.select(np.array(route.links)), route.words) is None


def test_a_bad_lattice_is_reported_and_skipped(tmp_path, caplog):
    model = random_model(0)
    speech, lattices = training_set(tmp_path, model, count=5)
    read = lattices.reader()

    def damaged(utterance, _):
        lattice = read(utterance.name)
        if utterance.name == "1":
            raise WfstAsrError("it is cut short")
        return {"2": lattice.replace(marks=None), "3": lattice.replace(link_fields=None)}.get(
            utterance.name, lattice
        )

    LatticeStore.make(speech, model, damaged, tmp_path / "damaged")
    sums = discriminative_statistics(speech, model, LatticeStore.open(tmp_path / "damaged"), Criterion())
    assert sorted(sums.failed) == ["1", "2", "3"] and "skipped 1: it is cut short" in caplog.text
    good = discriminative_statistics(speech.subset(["0", "4"]), model, lattices, Criterion())
    assert sums.figures == good.figures
    np.testing.assert_array_equal(sums.numerator.streams[0].sums, good.numerator.streams[0].sums)
    with pytest.raises(WfstAsrError, match="no utterance has a usable lattice"):
        discriminative_statistics(
            speech.subset(["2"]), model, LatticeStore.open(tmp_path / "damaged"), Criterion()
        )
