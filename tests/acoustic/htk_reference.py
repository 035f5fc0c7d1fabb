"""A plain scorer, and readers of HTK's output, that share no code with the product's."""

import gzip
import re

import numpy as np

from wfst_asr.acoustic.htk.importing import import_model


def load(shared, name, file=None, **options):
    """One of the AN4 model sets."""
    models = shared / "htk/models"
    triphones = name in ("ml", "stc", "hlda")
    path = next(p for p in (models / name / n for n in (file or "MMF.gz", "MMF", "MMF.bin")) if p.exists())
    return import_model(path, tied_list=models / ("tiedlist.gz" if triphones else "monolist"), **options)


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def state_scores(model, state, frames):
    """(T,) log likelihoods, straight from the definitions."""
    frames = np.asarray(frames, float)
    if model.projection is not None:
        frames = frames @ model.projection[:, :-1].T + model.projection[:, -1]
    total = 0
    for stream, weight in zip(model.streams, model.stream_weights[state], strict=True):
        terms = []
        for component in range(*stream.offsets[state : state + 2]):
            g, x, jacobian = stream.gaussians[component], frames[:, stream.columns], 0
            if stream.space_of[g] >= 0:
                space = stream.spaces[stream.space_of[g]].astype(float)
                x, jacobian = x @ space[:, :-1].T + space[:, -1], np.linalg.slogdet(space[:, :-1])[1]
            mean, variance = stream.means[stream.mean_of[g]], stream.variances[stream.variance_of[g]]
            density = -0.5 * ((x - mean) ** 2 / variance + np.log(2 * np.pi * variance)).sum(axis=1)
            if stream.weights[component] > 0:
                terms.append(np.log(stream.weights[component]) + jacobian + density)
        total = total + weight * np.logaddexp.reduce(terms)
    return total


def features(shared, utterance, size):
    data = (shared / f"htk/features/mfcc_0_d_a_z/{utterance}.htk").read_bytes()
    frames = np.frombuffer(data, ">f4", offset=12).reshape(-1, 39).astype(float)
    if size == 52:
        padded = np.pad(frames[:, 26:], ((2, 2), (0, 0)), "edge")
        frames = np.hstack([frames, (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10])
    return frames


def worst_error(shared, name, model_for):
    """The largest relative gap to HVite's state scores, along its own boundaries."""
    text = (shared / f"htk/results/align/{name}.mlf").read_text()
    errors = []
    for utterance, body in re.findall(r'"\*/(.*?)\.rec"\n(.*?)\n\.\n', text, re.DOTALL):
        model = model_for(utterance.split("-")[1])
        frames = features(shared, utterance, model.front_end.dimension)
        rows = [line.split() for line in body.splitlines()]
        for row, following in zip(rows, [*rows[1:], None], strict=True):
            if len(row) > 4:
                hmm = model.hmm_names.index(row[4])
            matrix = model.transitions[model.hmm_transitions[hmm]]
            start, end, place = int(row[0]) // 100000, int(row[1]) // 100000, int(row[2][1:]) - 1
            after = int(following[2][1:]) - 1 if following and len(following) == 4 else -1
            score = state_scores(model, model.hmm_states[hmm, place - 1], frames[start:end]).sum()
            score += (end - start - 1) * np.log(matrix[place, place]) + np.log(matrix[place, after])
            errors.append(abs(score / float(row[3]) - 1))
    assert len(errors) > 200
    return max(errors)
