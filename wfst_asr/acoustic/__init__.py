"""The acoustic model, its scoring, context tying and transforms.

Names are imported on first use, so that decoding doesn't wait for the readers of HTK's formats.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "classes": ["BaseClasses", "RegressionTree"],
    "context": ["Context", "Silence"],
    "htk_export": ["PhoneNames", "export_model"],
    "htk_import": ["import_model"],
    "htk_transform_writer": ["write_base_classes", "write_regression_tree"],
    "htk_transforms": ["read_base_classes", "read_htk_transform", "read_regression_tree"],
    "model": ["Model"],
    "questions": ["Question", "read_questions", "write_questions"],
    "scoring": ["Scorer"],
    "stream": ["Stream"],
    "summary": ["summarize"],
    "tied_list": ["read_tied_list"],
    "transform": ["Transform"],
    "transform_folders": ["read_transforms", "write_transforms"],
    "trees": ["DecisionTree", "read_trees"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
