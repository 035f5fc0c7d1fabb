"""Stored files may come from anywhere: each either works or raises our error."""

import copy
import logging

import numpy as np
import pytest

from tests.graph.cases import DIMENSION, random_case, random_model
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.base import storage
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.graph.graph import ARC
from wfst_asr.recognizer.recognizer import Recognizer

FEATURES = np.random.default_rng(0).normal(size=(20, DIMENSION))
STRANGERS = [None, -1, 0, 7, 10**30, float("nan"), float("inf"), "text", [], [[1]], {}, True]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def places(node):
    """Every (container, key) of a tree."""
    for key in node if isinstance(node, dict) else range(min(len(node), 2)):
        if isinstance(node[key], tuple):
            node[key] = list(node[key])
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damaged(value, rng):
    if not isinstance(value, np.ndarray) or rng.random() < 0.1:
        return STRANGERS[rng.integers(len(STRANGERS))]
    if value.size and rng.random() < 0.6:
        whole = value.dtype.kind != "f"
        numbers = (
            [-1, -5, 0, 1, 3, 9, 40, 2**31 - 1] if whole else [np.nan, np.inf, -np.inf, 0, -1, 1e-45, 3e38]
        )
        value = value.copy()
        value.flat[rng.integers(value.size, size=2)] = np.array(rng.choice(numbers)).astype(value.dtype)
        return value
    others = [value[:0], value[1:], value[..., :-1], value[None], value.ravel(), value[::-1]]
    others += [value.astype(kind) for kind in (np.float64, np.int64, np.uint8)]
    return others[rng.integers(len(others))]


def mutants(tree, count):
    for seed in range(count):
        rng, mutant = np.random.default_rng(seed), copy.deepcopy(tree)
        found = list(places(mutant))
        odds = np.array([6.0 if isinstance(node[key], np.ndarray) else 1.0 for node, key in found])
        node, key = found[rng.choice(len(found), p=odds / odds.sum())]
        node[key] = damaged(node[key], rng)
        yield f"{seed}: {key}", mutant


def failures(tree, kind, use, path, count):
    """The mutants that raise another error than ours, and how many were refused."""
    wrong, refused = [], 0
    for name, mutant in mutants(tree, count):
        storage.save(path, kind, 1, mutant)
        try:
            use(path)
        except WfstAsrError:
            refused += 1
        except Exception as error:
            wrong.append(f"{name}: {error!r}"[:200])
    return wrong, refused


@pytest.mark.parametrize("seed", [0, 4])
def test_a_recognizer_with_a_valid_checksum_and_wrong_content(seed, tmp_path, caplog):
    caplog.set_level(logging.ERROR)

    def use(path):
        recognizer = Recognizer.load(path)
        recognizer.decode_features(FEATURES)
        recognizer.decode_features(FEATURES, lattice=True)

    tree = (
        random_case(seed).recognizer.with_settings(beam=30, max_active=20, lattice=2, look_ahead=1).to_tree()
    )
    wrong, refused = failures(tree, "recognizer", use, tmp_path / "file", 400)
    assert not wrong, "\n".join(wrong)
    assert refused > 200


def test_a_model_with_a_valid_checksum_and_wrong_content(tmp_path):
    known = random_case(1).recognizer

    def use(path):
        Recognizer.compile(Model.load(path), known.lexicon, known.language).decode_features(FEATURES)

    tree = random_model(0, streams=2, spaces=1).to_tree()
    wrong, refused = failures(tree, "model", use, tmp_path / "file", 400)
    assert not wrong, "\n".join(wrong)
    assert refused > 200


def test_a_graph_with_a_loop_that_takes_no_frame_is_refused(tmp_path):
    tree = copy.deepcopy(random_case(0).recognizer.to_tree())
    tree["graph"]["arcs"].view(ARC)[0] = (0, 0, -1.0)
    storage.save(tmp_path / "file", "recognizer", 1, tree)
    with pytest.raises(InputError, match="damaged"):
        Recognizer.load(tmp_path / "file")


def test_a_file_that_is_cut_short_or_has_a_wrong_byte_is_refused(tmp_path):
    path, rng = tmp_path / "file", np.random.default_rng(0)
    recognizer = random_case(4).recognizer
    recognizer.save(path)
    data, expected = path.read_bytes(), recognizer.decode_features(FEATURES)
    assert Recognizer.load(path).decode_features(FEATURES) == expected
    for place in [*range(0, 200, 3), *rng.integers(len(data), size=100)]:
        for content in (data[:place], data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :]):
            path.write_bytes(content)
            with pytest.raises(InputError):
                Recognizer.load(path)


def test_a_file_of_another_kind_or_a_later_version_is_named(tmp_path):
    model = random_model(0)
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="not a wfst-asr recognizer file but a model"):
        Recognizer.load(tmp_path / "model")
    storage.save(tmp_path / "model", "model", 99, model.to_tree())
    with pytest.raises(InputError, match="upgrade"):
        Model.load(tmp_path / "model")
