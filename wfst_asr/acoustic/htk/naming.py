"""What phones and HMMs are called in an exported model set.

HTK finds an HMM by a logical name such as `a-b+c`, which the model list ties to a physical name. Its tools
write physical names into label files and lattices, and read them back as logical ones. So each physical
name must be a logical name of the same HMM too.
"""

from collections.abc import Sequence

import numpy as np

from wfst_asr.acoustic.context import FINAL, INITIAL, Context
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.tied_list import join_name, split_name
from wfst_asr.base.errors import WfstAsrError

_SUFFIXES = {0: "_I", INITIAL: "_B", FINAL: "_E", INITIAL | FINAL: "_S"}


class PhoneNames:
    """What an exported set calls phones. HTK has no word positions, so these go into the names."""

    def __init__(self, context: Context) -> None:
        table, self.silence = context.table, context.silence
        self.independent = {p for n, p in enumerate(context.phones) if np.ptp(table[:, :, n]) == 0}
        """The phones that have one HMM in all contexts."""
        self.by_position = set(context.phones) - self.independent if (table != table[:1]).any() else set()
        """The phones whose names get a suffix for their position."""

    def name(self, phone: str, position: int) -> str:
        return phone + _SUFFIXES[position] if phone in self.by_position else phone

    def spoken(self, phones: Sequence[str]) -> tuple[str, ...]:
        """A pronunciation as HDecode needs it: with the suffixes, and without any pause at its end."""
        kept = list(phones)
        while kept and kept[-1] in (self.silence.short_pause, self.silence.phone):
            kept.pop()
        last = len(kept) - 1
        return tuple(self.name(p, INITIAL * (n == 0) | FINAL * (n == last)) for n, p in enumerate(kept))

    def variants(self, phones: Sequence[str]) -> list[tuple[str, ...]]:
        """A pronunciation as HVite needs it: with the suffixes, and once with each way to end a word."""
        if not (word := self.spoken(phones)):
            return [tuple(phones)]
        endings = dict.fromkeys([self.silence.short_pause, self.silence.phone or self.silence.short_pause])
        return [(*word, pause) if pause else word for pause in endings]


def used_hmms(model: Model) -> np.ndarray:
    """The numbers of the HMMs that some phone has in some context."""
    return np.flatnonzero(np.bincount(model.context.table.ravel() + 1)[1:])


def physical_names(model: Model) -> list[str]:
    """Each HMM's name in HTK's files.

    An HMM keeps its name, so that our labels and lattices serve HTK. It takes the first of its logical names
    instead if its own stands for another HMM too, or has a context that HTK must not learn of.
    """
    context, names, seen = model.context, list(model.hmm_names), set()
    context_free = _context_free(context)
    places = {phone: place for place, phone in enumerate((*context.phones, ""))}
    table = None if PhoneNames(context).by_position else context.full_table[0]

    def misleads(name: str, hmm: int) -> bool:
        left, phone, right = split_name(name)
        if context_free & {left, right}:
            return True
        if table is None or not (left or right) or not places.keys() >= {left, phone, right}:
            return False
        return table[places[left], places[phone], places[right]] != hmm

    unfit = []
    for hmm, name in enumerate(names):
        if name in seen or ("list" not in model.macros and misleads(name, hmm)):  # An imported set is sound.
            unfit.append(hmm)
        seen.add(name)
    if unfit:
        logical = logical_models(context).items()
        first = {hmm: name for name, hmm in reversed(logical) if name not in seen}
        for hmm in unfit:
            names[hmm] = first.get(hmm, f"unused_{hmm}")
    return names


def model_list(model: Model) -> dict[str, str]:
    """The physical name of each logical model."""
    names = physical_names(model)
    own = {names[hmm]: names[hmm] for hmm in used_hmms(model).tolist()}
    # Physical names may have phones that the logical ones have only with suffixes, and HVite refuses a phone
    # that has contexts unless it is also a context somewhere.
    for name in list(own) if PhoneNames(model.context).by_position else ():
        left, phone, right = split_name(name)
        own.setdefault(join_name(left and phone, phone, right and phone), name)
    return own | {name: names[hmm] for name, hmm in logical_models(model.context).items()}


def logical_models(context: Context) -> dict[str, int]:
    """The HMM of each name that HVite or HDecode may ask for."""
    names, silence, table = PhoneNames(context), context.silence, context.full_table
    inner = context.kind == "word-internal"
    units = [
        (names.name(phone, position), number, position if phone in names.by_position else None)
        for number, phone in enumerate(context.phones)
        for position in (_SUFFIXES if phone in names.by_position else [0])
    ]
    if len({name for name, _, _ in units}) < len(units):
        raise WfstAsrError("the suffixes _B, _I, _E and _S for word positions would give two phones one name")
    if context.kind != "monophone" and (bad := [name for name, _, _ in units if "-" in name or "+" in name]):
        raise WfstAsrError(
            f"HTK can't express contexts with the phone {bad[0]}, which has - or + in its name"
        )
    context_free = _context_free(context)
    pause = -1 if inner or not silence.phone else context.phones.index(silence.phone)

    def neighbours(position: int | None, edge: int, size: int) -> list[tuple[str, int]]:
        """The name and number of each phone that can stand on one side. The last entry is for none."""
        at_edge = position is not None and bool(position & edge)
        if size == 1 or (inner and at_edge):
            return [("", -1)]
        other_edge = (INITIAL | FINAL) ^ edge
        fits = [u for u in units if u[2] is None or position is None or bool(u[2] & other_edge) == at_edge]
        return [*((name, number) for name, number, _ in fits if name not in context_free), ("", -1)]

    models = {}
    for name, number, position in units:
        cells = table[position or 0, :, number]
        if name in names.independent:
            models[name] = int(cells[0, 0])
            # HDecode asks for every triphone by name, even of a phone that is the same in all contexts.
            if not suits_hdecode(context) or name in (silence.phone, silence.short_pause):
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
            pairs = zip(rights, row, strict=True)
            models.update({join_name(left, name, right): hmm for (right, _), hmm in pairs if hmm >= 0})
    return {name: hmm for name, hmm in models.items() if hmm >= 0}


def suits_hdecode(context: Context) -> bool:
    """HDecode takes only cross-word triphones, and has the names of the pauses built in."""
    _, lefts, _, rights = context.table.shape
    short_pause = context.silence.short_pause
    can_name_sp = short_pause == "sp" or (short_pause is None and "sp" not in context.phones)
    triphones = context.kind == "cross-word" and min(lefts, rights) > 1
    return triphones and context.silence.phone == "sil" and can_name_sp


def _context_free(context: Context) -> set[str]:
    """The pauses that are no context. HTK tells them by their never being one in the model list."""
    pauses = context.silence.short_pause, context.silence.phone if context.kind == "word-internal" else None
    return {pause for pause in pauses if pause}
