"""HTK's HADAPT settings, as steps of adaptation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.htk.mmf.items import ItemFile
from wfst_asr.acoustic.htk.transform_reader import read_base_classes, read_regression_tree
from wfst_asr.adaptation.options import TransformOptions
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.features.htk_config import Value, for_modules, typed_setting

_KINDS = ("MLLRMEAN", "MLLRCOV", "CMLLR")
_PER_KIND = ("SPLITTHRESH", "ADAPTKIND", "BASECLASS", "REGTREE", "BLOCKSIZE")


def hadapt_steps(
    settings: Mapping[str, Value], model: Model, folders: Sequence[Path], *, kind: str | None = None
) -> list[TransformOptions]:
    """The steps that HERest would take: by maximum likelihood, with HTK's defaults.

    Class and tree files are looked for in `folders`. `kind` takes the place of TRANSKIND.
    """
    given = for_modules(settings, "HADAPT")
    name = (kind or str(given.get("TRANSKIND", "MLLRMEAN"))).upper()
    diagonal = name == "MLLRVAR" or (name == "MLLRMEAN" and typed_setting(given, "MLLRDIAGCOV", False))
    name = "MLLRMEAN" if name == "MLLRVAR" else name
    if name not in _KINDS:
        raise WfstAsrError(
            f"TRANSKIND must be one of {', '.join(_KINDS)} for a speaker's transform, not {name}"
        )
    given |= {key: given[name + key] for key in _PER_KIND if name + key in given}
    threshold, chosen = float(typed_setting(given, "SPLITTHRESH", 1000.0)), name.lower()
    options: dict[str, Any] = {
        "kind": chosen,
        "blocks": _blocks(given.get("BLOCKSIZE")),
        "bias": typed_setting(given, "USEBIAS", False),
        "classes": _classes(given, model, folders),
        "silence_weight": float(typed_setting(given, "ADAPTSIL", True)),
    }
    step = TransformOptions(**options, prior_count=0, class_prior_count=0, class_count=threshold)
    if str(given.get("ADAPTKIND", "")).upper() == "TREE":
        step = replace(step, least_count=threshold)
    return [step, replace(step, kind="mllrvar")] if diagonal else [step]


def _blocks(value: Value | None) -> Any:
    if value is None:
        return "full"
    words = str(value).split()
    sizes = [int(word) for word in words[1:] if word.isdecimal() and len(word) < 9]
    if (
        len(words) < 3
        or words[0].upper() != "INTVEC"
        or sizes[:1] != [len(words) - 2]
        or len(sizes) < len(words) - 1
    ):
        raise WfstAsrError(
            f'BLOCKSIZE must be a count and that many sizes, as in "IntVec 3 13 13 13", not {value}'
        )
    return tuple(sizes[1:])


def _classes(
    given: Mapping[str, Value], model: Model, folders: Sequence[Path]
) -> BaseClasses | RegressionTree | None:
    sort = str(given.get("ADAPTKIND", "BASE")).upper()
    if sort not in ("BASE", "TREE"):
        raise WfstAsrError(f"ADAPTKIND must be BASE or TREE, not {sort}")
    if sort == "TREE" and "REGTREE" not in given:
        raise WfstAsrError("ADAPTKIND = TREE needs a REGTREE")
    name = str(given["REGTREE"] if sort == "TREE" else given.get("BASECLASS", "global"))
    places = (folder / f"{name}{ending}" for folder in (*folders, Path()) for ending in ("", ".gz"))
    path = next((place for place in places if len(name) < 250 and place.is_file()), None)
    if path is None:
        if sort == "BASE" and name == "global":
            return None
        raise WfstAsrError(f"the config names {name}, which is not there; give its folder with --classes")
    return read_classes(path, model, folders)


def read_classes(path: StrPath, model: Model, folders: Sequence[Path] = ()) -> BaseClasses | RegressionTree:
    """HTK's file of a regression tree or of base classes."""
    if any(item.key == "~r" for item in ItemFile(Path(path)).items):
        return read_regression_tree(path, model, folders=folders)
    return read_base_classes(path, model)
