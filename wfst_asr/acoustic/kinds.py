"""The kinds of acoustic model, and how a stored one of any kind is opened."""

import re
from importlib import import_module
from pathlib import Path
from typing import Annotated

from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base import storage
from wfst_asr.base.files import StrPath
from wfst_asr.base.storage import Tree
from wfst_asr.base.stored import Codec

MODEL_KINDS = {
    "model": ("gaussian.model", "Model"),
    "CTC model": ("ctc.model", "CtcModel"),
    "given scores": ("given", "GivenScores"),
    "network": ("neural.network", "NetworkModel"),
}
"""The module and class of each stored kind. They are imported when needed, for a quick start."""

_GAUSSIAN = "model"


def load_model(path: StrPath) -> AcousticModel:
    """Open a stored acoustic model of any kind, or one of transformers' CTC models by its name or folder."""
    if _is_pretrained(Path(path)):
        from wfst_asr.acoustic.ctc.model import CtcModel

        return CtcModel.pretrained(Path(path) if Path(path).is_dir() else Path(path).as_posix())
    kind = storage.kind_of(path) or ""
    return _class_of(kind if kind in MODEL_KINDS else _GAUSSIAN).load(path)


def model_to_tree(model: AcousticModel) -> Tree:
    return {"kind": model.file_format[0], "model": model.to_tree()}


def model_from_tree(tree: Tree) -> AcousticModel:
    if "kind" not in tree:  # Version 1 of recognizers and systems held Gaussian models only.
        tree = {"kind": _GAUSSIAN, "model": tree}
    return _class_of(tree["kind"]).from_tree(tree["model"])


AnyModel = Annotated[AcousticModel, Codec(model_to_tree, model_from_tree)]
"""The type of a stored field that may hold a model of any kind."""


def _is_pretrained(path: Path) -> bool:
    """A mistyped path, whose first part is a folder here, is never sent to the hub."""
    if path.is_dir():
        return (path / "config.json").is_file()
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", path.as_posix())) and not path.parent.exists()


def _class_of(kind: str) -> type[AcousticModel]:
    module, name = MODEL_KINDS[kind]
    return getattr(import_module(f"wfst_asr.acoustic.{module}"), name)
