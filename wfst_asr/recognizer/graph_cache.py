"""Compiled graphs in a folder, each named for its inputs and for the code that compiled it."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pynini
import xxhash

from wfst_asr.base import storage
from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath
from wfst_asr.base.guard import guarded
from wfst_asr.graph.graph import Graph

log = logging.getLogger(__name__)

COMPILER_SOURCES = (
    "graph/**/*.py",
    "fst/acceptors.py",
    "fst/arrays.py",
    "acoustic/context*.py",
    "language/**/acceptor.py",
    "recognizer/language.py",
)
"""The modules that decide which graph a model, a lexicon and a language give."""

_KIND, _VERSION = "graph", 1


@cache
def compiler_fingerprint() -> str:
    """A hash of the compiler's source, since a version number stays the same from one commit to the next."""
    package = Path(__file__).parents[1]
    digest = xxhash.xxh3_128(pynini.__version__.encode())
    for pattern in COMPILER_SOURCES:
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def cached_graph(folder: StrPath, inputs: Any, make: Callable[[], Graph]) -> Graph:
    """The graph that is stored for these `inputs`, if it is undamaged; or else `make()`, which is stored.

    `inputs` is anything that `storage.fingerprint` takes.
    """
    path = Path(folder, f"graph-{storage.fingerprint([compiler_fingerprint(), inputs])}")
    if path.exists():
        try:
            return storage.load(path, _KIND, _VERSION, Graph.from_tree)
        except InputError as error:
            log.warning("%s; compiling the graph again", error)
    graph = make()
    with guarded(False):  # A damaged entry was read, and is now replaced.
        storage.save(path, _KIND, _VERSION, graph.to_tree())
    return graph
