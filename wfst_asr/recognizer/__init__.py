"""A compiled system and its passes. Each name is imported when it is first used, to keep start-up short."""

from importlib import import_module
from typing import Any

_MODULES = {
    "AcousticRescore": "restricted",
    "Adapt": "adaptive",
    "Audio": "passes",
    "Bundle": "bundle",
    "Consensus": "lattice_passes",
    "Decode": "decoding",
    "LatticeDecoder": "restricted",
    "Output": "passes",
    "Pass": "passes",
    "Recognizer": "recognizer",
    "Rescore": "lattice_passes",
    "Result": "recognizer",
    "Step": "system",
    "Stream": "streaming",
    "System": "system",
    "Transcriber": "transcribing",
    "align": "aligning",
    "marked": "given_lattices",
    "pronounce": "vocabulary",
    "read_language": "language",
    "read_lattices": "training_lattices",
    "recognize_lattices": "training_lattices",
    "with_adaptation": "adaptive",
    "within": "given_lattices",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
