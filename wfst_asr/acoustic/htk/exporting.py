"""Writing a model as an HTK system: model set, tied list and configs."""

from collections.abc import Iterator
from pathlib import Path

from wfst_asr.acoustic.context import Context
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.htk.mmf.items import Item
from wfst_asr.acoustic.htk.mmf.layout import restored_items, unpack_items, unpack_text
from wfst_asr.acoustic.htk.mmf.printing import format_items
from wfst_asr.acoustic.htk.mmf.writer import (
    has_full_covariances,
    model_items,
    skipped_short_pause,
)
from wfst_asr.acoustic.htk.naming import PhoneNames, model_list, suits_hdecode
from wfst_asr.acoustic.htk.transform_writer import TransformWriter
from wfst_asr.acoustic.tied_list import format_tied_list
from wfst_asr.base import files, guard
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_config import config_text, htk_kind, htk_obstacles

HTK_MAX_STREAMS = 4

_LEAST_HTK_WEIGHT = 1e-5
_OWN_FILES = ("MMF", "tiedlist", "config", "features.config")


def export_model(model: Model, folder: StrPath, *, binary: bool = False) -> list[str]:
    """Write `MMF`, `tiedlist`, `config`, `features.config` and any transform that the set refers to.

    `config` is for audio, if HTK can make the model's features, and `features.config` for feature files.
    An imported set keeps its macros and their order for as long as its tying is unchanged.
    Returns a note on each thing that HTK can't express, and on what to do about it.
    """
    folder = Path(folder)
    guard.will_write(*(folder / name for name in _OWN_FILES))
    try:
        items = restored_items(model) if htk_kind(model.front_end) == model.front_end.parameter_kind else None
        contents = _imported_files(model, items, binary) if items else _new_files(model, binary)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise WfstAsrError(f"the model's record of its HTK macros is damaged: {error}") from None
    if not items and not has_full_covariances(model) and model.has_spaces:
        TransformWriter(folder, model, binary=binary).write_spaces(model)
    for name, data in contents.items():
        files.write_bytes(folder / name, data)
    search = "".join(f"{line}\n" for line in _search_settings(model))
    files.write_text(folder / "config", _front_end_config(model.front_end, for_audio=True) + search)
    files.write_text(folder / "features.config", _front_end_config(model.front_end, for_audio=False) + search)
    return list(_notes(model, imported=bool(items)))


def _imported_files(model: Model, items: list[Item], binary: bool) -> dict[str, bytes]:
    contents = {
        files.file_name(Path(name).name): format_items(unpack_items(tree), binary=binary)
        for name, tree in model.macros["files"].items()
    }
    if clash := contents.keys() & set(_OWN_FILES):
        raise WfstAsrError(f"the set refers to a transform named {clash.pop()}, as one of its own files is")
    return contents | {
        "MMF": format_items(items, binary=binary),
        "tiedlist": unpack_text(model.macros["list"]).encode(),
    }


def _new_files(model: Model, binary: bool) -> dict[str, bytes]:
    listing, items = model_list(model), list(model_items(model, htk_kind(model.front_end)))
    if _needs_short_pause(model.context):
        listing["sp"] = "sp"
        items += skipped_short_pause(model)
    return {"MMF": format_items(items, binary=binary), "tiedlist": format_tied_list(listing).encode()}


def _needs_short_pause(context: Context) -> bool:
    return suits_hdecode(context) and not context.silence.short_pause


def _front_end_config(front_end: FrontEnd, *, for_audio: bool) -> str:
    if htk_obstacles(front_end):
        return f"TARGETKIND = USER\nTARGETRATE = {front_end.frame_ticks}\n"
    return config_text(front_end, for_audio=for_audio)


def _search_settings(model: Model) -> Iterator[str]:
    """What HVite, HDecode and HLRescore need to know of the set and of the dictionaries that go with it."""
    kind, (_, lefts, _, rights) = model.context.kind, model.context.table.shape
    if kind == "monophone":
        yield "ALLOWCXTEXP = F"
    else:
        yield from ("FORCECXTEXP = T", f"ALLOWXWRDEXP = {'T' if kind == 'cross-word' else 'F'}")
    if kind != "monophone" and lefts != rights:
        yield f"FORCE{'LEFT' if lefts > 1 else 'RIGHT'}BI = T"
    yield from ("STARTWORD = <s>", "ENDWORD = </s>")
    # HDecode's own scoring knows no transforms or full covariances, and stops at a weight of zero.
    if model.has_spaces or min(stream.weights.min() for stream in model.streams) <= _LEAST_HTK_WEIGHT:
        yield "USEHMODEL = T"


def _notes(model: Model, *, imported: bool) -> Iterator[str]:
    front_end, context = model.front_end, model.context
    if obstacles := htk_obstacles(front_end):
        yield (
            f"an HTK config can't express the front end's {' or '.join(obstacles)}, so the set takes USER "
            f"feature files of {front_end.dimension} values; `features --model` writes them"
        )
    elif front_end.mean_norm == "speaker":
        yield (
            "means were removed by speaker, while HTK's _Z removes them by file; "
            "`features --model` writes feature files without the speaker's mean"
        )
    if PhoneNames(context).by_position:
        yield (
            "HTK has no word positions, so phones end in _B, _I, _E or _S (first, inner, last or only "
            "phone), as they must in the dictionary; `model export --dict` writes one"
        )
    if len(model.streams) > HTK_MAX_STREAMS:
        yield f"HTK takes {HTK_MAX_STREAMS} streams unless it is built with a larger SMAX"
    if context.silence.garbage:
        yield f"HTK won't use {context.silence.garbage} for a word that the dictionary lacks"
    if imported or context.kind != "cross-word":
        return
    if not suits_hdecode(context) or len(model.streams) > 1:
        yield "HDecode needs triphones of one stream, and pauses named sil and sp; HVite can use this set"
    elif _needs_short_pause(context):
        yield "HDecode needs a short pause, so the set has an sp that is nearly always skipped"
