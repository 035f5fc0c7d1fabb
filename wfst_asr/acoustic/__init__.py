"""The acoustic model, its scoring, context tying and transforms.

Names are imported on first use, so that decoding doesn't wait for the readers of HTK's formats.
"""

from wfst_asr.base.exports import lazy_exports

_MODULES = {
    "classes": ["BaseClasses", "RegressionTree"],
    "context": ["Context", "Silence"],
    "htk_export": ["PhoneNames", "export_model"],
    "htk_import": ["import_model"],
    "htk_transform_writer": ["write_base_classes", "write_regression_tree"],
    "htk_transforms": ["read_base_classes", "read_htk_transform", "read_regression_tree"],
    "model": ["Model"],
    "questions": ["Question", "read_questions", "write_questions"],
    "scoring": ["Scorer", "Scores"],
    "stream": ["Stream"],
    "summary": ["summarize"],
    "tied_list": ["read_tied_list"],
    "transform": ["Transform"],
    "transform_folders": ["read_transforms", "write_transforms"],
    "trees": ["DecisionTree", "read_trees"],
}

__all__, __getattr__ = lazy_exports(__name__, _MODULES)
