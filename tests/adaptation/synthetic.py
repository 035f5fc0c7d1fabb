"""Random models, and frames drawn from them along known states."""

from dataclasses import replace

import numpy as np

from tests.acoustic.htk_reference import state_scores
from tests.acoustic.small_sets import random_model
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_file import HtkFeatures, write_htk
from wfst_asr.features.parameter_kind import ParameterKind
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.statistics.speech import Speech

STRUCTURES = ["plain", "streams", "tied mixtures", "shared", "spaces"]


def user_front_end(size=6):
    return FrontEnd(kind="user", coefficients=size, deltas=0, mean_norm="none")


def model_of(structure="plain", seed=0):
    """12 states over 6 values, with means far enough apart to determine a transform."""
    rng = np.random.default_rng(seed)
    model = random_model(
        seed, front_end=user_front_end(), columns=[[0, 2, 4], [1, 3, 5]] if structure == "streams" else None
    )
    changes = {
        "tied mixtures": {"gaussians": rng.permutation(24) % 12},
        "shared": {"mean_of": np.arange(24) % 20, "variance_of": np.arange(24) % 5},
        "spaces": {
            "spaces": np.eye(6, 7) + rng.normal(size=(2, 6, 7)) / 9,
            "space_of": np.arange(24) % 3 - 1,
        },
    }.get(structure, {})
    streams = [
        replace(s, means=2 * s.means, variances=rng.uniform(0.2, 2, s.variances.shape), **changes)
        for s in model.streams
    ]
    return replace(model, streams=tuple(streams))


def draw(model, count, rng):
    """(count,) states and their (count, 6) frames."""
    states, frames = rng.integers(0, model.state_count, count), np.zeros((count, model.dimension))
    for stream in model.streams:
        g = stream.gaussians[2 * states + (rng.random(count) > stream.weights[2 * states])]
        noise = rng.normal(size=(count, stream.dimension)) * np.sqrt(stream.variances[stream.variance_of[g]])
        spaces = np.concatenate([stream.spaces, [np.eye(stream.dimension, stream.dimension + 1)]])[
            stream.space_of[g]
        ]
        seen = stream.means[stream.mean_of[g]] + noise - spaces[:, :, -1]
        frames[:, stream.columns] = np.linalg.solve(spaces[:, :, :-1], seen[:, :, None])[:, :, 0]
    return states, frames


def feature_set(folder, frames):
    """One utterance for each speaker, with the speaker's name."""
    for name, own in frames.items():
        write_htk(folder / f"{name}.htk", HtkFeatures(own, ParameterKind.parse("USER"), 100_000))
    utterances = [Utterance(name, folder / f"{name}.htk", name) for name in frames]
    return FeatureSet.extract(utterances, user_front_end(own.shape[1]), folder / "features")


def speech_of(folder, models, count=20_000, seed=0, change=lambda frames: frames):
    """Speech and its true occupancies, from each speaker's model."""
    rng = np.random.default_rng(seed)
    drawn = {name: draw(model, count, rng) for name, model in models.items()}
    evidence = {
        name: Occupancies(
            np.arange(count, dtype=np.int32),
            states.astype(np.int32),
            np.ones(count, np.float32),
            np.zeros(16),
        )
        for name, (states, _) in drawn.items()
    }
    return Speech(feature_set(folder, {name: change(own) for name, (_, own) in drawn.items()})), evidence


def likelihood(speech, model, evidence, transforms=None):
    """Per frame, from the definitions, with the Jacobian of a square projection."""
    total = 0
    for name, own in evidence.items():
        adapted = transforms[name].apply(model) if transforms else model
        frames = speech.features.load(name)
        total += sum(
            state_scores(adapted, s, frames[own.states == s]).sum() for s in range(model.state_count)
        )
    jacobian = 0 if model.projection is None else np.linalg.slogdet(model.projection[:, :-1])[1]
    return total / speech.frame_count + jacobian
