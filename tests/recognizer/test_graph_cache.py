"""The caches of compiled graphs: an experiment's, and the user's."""

import shutil
from pathlib import Path

import pytest

import wfst_asr
from wfst_asr.recognizer import graph_cache
from wfst_asr.recognizer.english import cache
from wfst_asr.recognizer.recognizer import Recognizer

STORED = Path(__file__).parents[1] / "stored/v1/recognizer"


@pytest.fixture
def made():
    return []


@pytest.fixture(params=["experiment", "user"])
def fetch(request, tmp_path, made):
    recognizer = Recognizer.load(STORED)

    def make():
        made.append(1)
        return recognizer if request.param == "user" else recognizer.graph

    if request.param == "user":
        return lambda: cache.cached("key", make, tmp_path / "cache")
    return lambda: graph_cache.cached_graph(tmp_path / "cache", "key", make)


def test_a_graph_of_another_compiler_is_not_reused(fetch, made, tmp_path, monkeypatch, request):
    for pattern in graph_cache.COMPILER_SOURCES:
        assert any(Path(wfst_asr.__file__).parent.glob(pattern)), f"{pattern} has moved"
    request.addfinalizer(graph_cache.compiler_fingerprint.cache_clear)
    monkeypatch.setattr(graph_cache, "__file__", str(tmp_path / "recognizer/graph_cache.py"))
    (tmp_path / "graph").mkdir()
    for source, count in (("old", 1), ("old", 1), ("new", 2)):
        (tmp_path / "graph/compiler.py").write_text(source)
        graph_cache.compiler_fingerprint.cache_clear()
        fetch()
        assert len(made) == count


def test_a_damaged_graph_is_compiled_again(fetch, made, tmp_path):
    fetch()
    (entry,) = tmp_path.glob("cache/[!.]*")
    good = entry.read_bytes()
    entry.write_bytes(good[:-9] + b"123456789")
    fetch()
    assert len(made) == 2 and entry.read_bytes() == good


def test_the_users_cache_deletes_only_what_it_wrote(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 1)
    shutil.copy(STORED, tmp_path / "recognizer-v1")
    (tmp_path / f"recognizer-{'a' * 32}").write_text("notes")
    (tmp_path / f"recognizer-{'b' * 32}").symlink_to(tmp_path / "recognizer-v1")
    (tmp_path / f"recognizer-{'c' * 32}").mkdir()
    own = set(tmp_path.iterdir())
    for key in "xyz":
        cache.cached(key, lambda: Recognizer.load(STORED), tmp_path)
    left = set(tmp_path.glob("recognizer-*"))
    assert own < left and len(left - own) == 1
