"""Writing a model as an HTK system: model set, tied list and config."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from wfst_asr.acoustic.context import FINAL, INITIAL, Context
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.htk.item_lists import physical_names
from wfst_asr.acoustic.htk.mmf.items import Item
from wfst_asr.acoustic.htk.mmf.layout import restored_items, unpack_items, unpack_text
from wfst_asr.acoustic.htk.mmf.printing import format_items
from wfst_asr.acoustic.htk.mmf.writer import has_full_covariances, model_items
from wfst_asr.acoustic.htk.transform_writer import TransformWriter
from wfst_asr.acoustic.tied_list import format_tied_list, join_name
from wfst_asr.base import files
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.features.htk_config import config_text
from wfst_asr.features.parameter_kind import ParameterKind

HTK_MAX_STREAMS = 4

_MARKS = {0: "_I", INITIAL: "_B", FINAL: "_E", INITIAL | FINAL: "_S"}


def export_model(model: Model, folder: StrPath, *, binary: bool = False) -> list[str]:
    """Write `MMF`, `tiedlist`, `config` and any transform that the set refers to.

    An imported set keeps its macros and their order for as long as its tying is unchanged.
    Returns a note on each thing that HTK can't express, and on what to do about it.
    """
    folder = Path(folder)
    kind, config, notes = _front_end(model)
    try:
        items = restored_items(model) if kind == model.front_end.parameter_kind else None
        contents = _imported_files(model, items, binary) if items else _new_files(model, kind, binary)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise WfstAsrError(f"the model's record of its HTK macros is damaged: {error}") from None
    if not items and not has_full_covariances(model) and any(len(s.spaces) for s in model.streams):
        TransformWriter(folder, model, binary=binary).write_spaces(model)
    for name, data in (contents | {"config": (config + _context_config(model.context)).encode()}).items():
        files.write_bytes(folder / name, data)
    return notes + list(_notes(model, imported=bool(items)))


class PhoneNames:
    """What an exported set calls phones. HTK has no word positions, so these go into the names."""

    def __init__(self, context: Context) -> None:
        table, self.silence = context.table, context.silence
        self.independent = {p for n, p in enumerate(context.phones) if np.ptp(table[:, :, n]) == 0}
        self.marked = set(context.phones) - self.independent if (table != table[:1]).any() else set()

    def name(self, phone: str, position: int) -> str:
        return phone + _MARKS[position] if phone in self.marked else phone

    def variants(self, phones: Sequence[str]) -> list[tuple[str, ...]]:
        """A pronunciation as HVite needs it: marked, and once with each way to end a word."""
        pauses = (self.silence.short_pause, self.silence.phone)
        spoken = list(phones)
        while spoken and spoken[-1] in pauses:
            spoken.pop()
        if not spoken:
            return [tuple(phones)]
        last = len(spoken) - 1
        word = tuple(self.name(p, INITIAL * (n == 0) | FINAL * (n == last)) for n, p in enumerate(spoken))
        return list(
            dict.fromkeys((*word, pause) if pause else word for pause in (pauses[0], pauses[1] or pauses[0]))
        )


def logical_models(context: Context) -> dict[str, int]:
    """The HMM of each name that HTK may ask for."""
    names, silence, table = PhoneNames(context), context.silence, context.full_table
    inner = context.kind == "word-internal"
    units = [
        (names.name(phone, position), number, position if phone in names.marked else None)
        for number, phone in enumerate(context.phones)
        for position in (_MARKS if phone in names.marked else [0])
    ]
    if len({name for name, _, _ in units}) < len(units):
        raise WfstAsrError("marking word positions with _B, _I, _E and _S would give two phones one name")
    if context.kind != "monophone" and (bad := [name for name, _, _ in units if "-" in name or "+" in name]):
        raise WfstAsrError(
            f"HTK can't express contexts with the phone {bad[0]}, which has - or + in its name"
        )
    free = {silence.short_pause, silence.phone if inner else None}
    pause = -1 if inner or not silence.phone else context.phones.index(silence.phone)

    def neighbours(position: int | None, edge: int, size: int) -> list[tuple[str, int]]:
        """The units that can stand on one side, and last no unit."""
        at_edge = position is not None and bool(position & edge)
        if size == 1 or (inner and at_edge):
            return [("", -1)]
        other_edge = (INITIAL | FINAL) ^ edge
        fits = [u for u in units if u[2] is None or position is None or bool(u[2] & other_edge) == at_edge]
        return [*((name, number) for name, number, _ in fits if name not in free), ("", -1)]

    models = {}
    for name, number, position in units:
        cells = table[position or 0, :, number]
        if name in names.independent:
            models[name] = int(cells[0, 0])
            continue
        lefts = neighbours(position, INITIAL, context.table.shape[1])
        rights = neighbours(position, FINAL, context.table.shape[3])
        rows, columns = (np.array([index for _, index in side]) for side in (lefts, rights))
        hmms = cells[np.ix_(rows, columns)]
        # Across words, "none" is listed only where it differs from the pause.
        if pause >= 0 and len(lefts) > 1:
            hmms[-1, hmms[-1] == cells[pause, columns]] = -1
        if pause >= 0 and len(rights) > 1:
            hmms[hmms[:, -1] == cells[rows, pause], -1] = -1
        for (left, _), row in zip(lefts, hmms.tolist(), strict=True):
            models.update(
                {join_name(left, name, right): hmm for (right, _), hmm in zip(rights, row, strict=True)}
            )
    return {name: hmm for name, hmm in models.items() if hmm >= 0}


def _imported_files(model: Model, items: list[Item], binary: bool) -> dict[str, bytes]:
    contents = {
        files.file_name(Path(name).name): format_items(unpack_items(tree), binary=binary)
        for name, tree in model.macros["files"].items()
    }
    if clash := contents.keys() & {"MMF", "tiedlist", "config"}:
        raise WfstAsrError(f"the set refers to a transform named {clash.pop()}, as one of its own files is")
    return contents | {
        "MMF": format_items(items, binary=binary),
        "tiedlist": unpack_text(model.macros["list"]).encode(),
    }


def _new_files(model: Model, kind: ParameterKind, binary: bool) -> dict[str, bytes]:
    names = physical_names(model)
    listing = {name: names[hmm] for name, hmm in logical_models(model.context).items()}
    return {
        "MMF": format_items(model_items(model, kind), binary=binary),
        "tiedlist": format_tied_list(listing).encode(),
    }


def _front_end(model: Model) -> tuple[ParameterKind, str, list[str]]:
    front_end = model.front_end
    try:
        text = config_text(front_end)
    except WfstAsrError as error:
        note = (
            f"{error}, so the set takes USER feature files of {front_end.dimension} values from our front end"
        )
        return ParameterKind("USER"), "TARGETKIND = USER\n", [note]
    note = "means were removed by speaker; HTK's _Z removes them by file, unless given CMEANDIR and CMEANMASK"
    return front_end.parameter_kind, text, [note] * (front_end.mean_norm == "speaker")


def _context_config(context: Context) -> str:
    if context.kind == "monophone":
        return "ALLOWCXTEXP = F\n"
    lines = ["FORCECXTEXP = T", f"ALLOWXWRDEXP = {'T' if context.kind == 'cross-word' else 'F'}"]
    _, lefts, _, rights = context.table.shape
    if lefts != rights:
        lines.append(f"FORCE{'LEFT' if lefts > 1 else 'RIGHT'}BI = T")
    return "".join(f"{line}\n" for line in lines)


def _notes(model: Model, *, imported: bool) -> Iterator[str]:
    silence = model.context.silence
    if PhoneNames(model.context).marked:
        yield (
            "HTK has no word positions, so phones are marked _B, _I, _E or _S (first, inner, last or only "
            "phone), and the dictionary must be too; `model export --dict` writes one"
        )
    if len(model.streams) > HTK_MAX_STREAMS:
        yield f"HTK takes {HTK_MAX_STREAMS} streams unless it is built with a larger SMAX"
    if silence.garbage:
        yield f"HTK won't use {silence.garbage} for a word that the dictionary lacks"
    if (
        not imported
        and model.context.kind == "cross-word"
        and (silence.phone, silence.short_pause) != ("sil", "sp")
    ):
        yield "HDecode needs pause models named sil and sp, which this set lacks; HVite can use it"
